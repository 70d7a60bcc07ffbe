//! What joins and aggregations cost, in nanoseconds of one core.
//!
//! A finished build side filters the scans of its probe side. So a cost has two parts: what a join further up can
//! still shrink that way, and what is spent whatever follows.

use crate::expr::{ColumnId, Expr};
use crate::plan::{Column, Plan, PlanRef, Planner};
use crate::vector::Physical;

/// Tables with fewer rows than the first stay in cache, and those with more than the second miss it every time.
const CACHED_ROWS: (f64, f64) = (50e3, 2e6);

/// The same for groups, which each worker has its own table of.
const CACHED_GROUPS: (f64, f64) = (10e3, 200e3);

const DECODE_BYTE: f64 = 0.12;
pub const BUILD_ROW: f64 = 12.0;
const BUILD_BYTE: f64 = 0.4;
const BUILD_BITMAP: f64 = 3.0;
const PROBE: (f64, f64) = (2.0, 8.0);
const GROUP: (f64, f64) = (2.0, 15.0);
const GROUP_KEY: f64 = 1.2;
/// With few groups, texts tend to come as dictionary codes.
const GROUP_TEXT_KEY: f64 = 25.0;
const FEW_GROUPS: f64 = 2000.0;
const EMIT_BYTE: f64 = 0.1;
const RANGE_SEARCH: f64 = 25.0;

/// The share of unwanted rows that gets past a runtime filter. It also makes selective joins come first, in case a
/// filter is not made.
const FILTER_LEAK: f64 = 0.03;

#[derive(Clone, Copy, Debug, Default)]
pub struct Cost {
    pub fixed: f64,
    pub streamed: f64,
}

impl Cost {
    pub fn total(self) -> f64 {
        self.fixed + self.streamed
    }
}

/// One input of a join.
#[derive(Clone, Copy, Debug)]
pub struct Input {
    pub rows: f64,
    pub bytes: f64,
    pub cost: Cost,
}

/// How a join finds its matches.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Method {
    Table,
    /// Only whether a key occurs matters.
    Bitmap,
    Ranges,
    AllPairs,
}

fn by_size(rows: f64, (few, many): (f64, f64), (cached, missed): (f64, f64)) -> f64 {
    let misses = ((rows - few) / (many - few)).clamp(0.0, 1.0);
    cached + (missed - cached) * misses.sqrt()
}

pub fn probe(table_rows: f64) -> f64 {
    by_size(table_rows, CACHED_ROWS, PROBE)
}

/// For each row that is aggregated.
pub fn group<'a>(groups: f64, keys: impl IntoIterator<Item = &'a Column>) -> f64 {
    let each_key = |key: &Column| match key.ty.physical() {
        Physical::Bytes if groups > FEW_GROUPS => GROUP_TEXT_KEY,
        _ => GROUP_KEY,
    };
    let keys: f64 = keys.into_iter().map(each_key).sum();
    if keys == 0.0 { 0.0 } else { by_size(groups, CACHED_GROUPS, GROUP) + keys }
}

/// `passing` is the share of probe rows that the build side's filter lets through, and `pairs` the matches found.
pub fn join(build: Input, probed: Input, method: Method, passing: f64, pairs: f64) -> Cost {
    let stored = BUILD_ROW + build.bytes * BUILD_BYTE;
    // Probe rows are copied only if they match more than once.
    let copied = build.bytes + if pairs > 1.5 * probed.rows * passing { probed.bytes } else { 0.0 };
    let emitted = pairs * (1.0 + copied * EMIT_BYTE);
    let passing = passing + (1.0 - passing) * FILTER_LEAK;
    let (each_built, each_probed, emitted) = match method {
        _ if build.rows <= 1.0 => (stored, 1.0, 0.0),
        Method::Table => (stored, probe(build.rows), emitted),
        Method::Bitmap => (BUILD_BITMAP, 1.0, 0.0),
        Method::Ranges => (stored + RANGE_SEARCH, RANGE_SEARCH, emitted),
        Method::AllPairs => (stored, build.rows * PROBE.0, emitted),
    };
    Cost {
        fixed: build.cost.total() + build.rows * each_built + probed.cost.fixed,
        streamed: (probed.cost.streamed + probed.rows * each_probed) * passing + emitted,
    }
}

/// By type alone, so that no table has to be asked.
pub fn bytes<'a>(columns: impl IntoIterator<Item = &'a Column>) -> f64 {
    columns.into_iter().map(|column| if column.ty.physical() == Physical::Bytes { 32.0 } else { 8.0 }).sum()
}

/// The work in `plan` that a filter on its rows can save.
pub fn streamed(plan: &PlanRef, planner: &Planner) -> f64 {
    let below = || plan.inputs().into_iter().map(|input| streamed(input, planner)).sum::<f64>();
    match &**plan {
        Plan::Scan(_) | Plan::Shared { .. } => planner.rows(plan) * bytes(plan.defined()) * DECODE_BYTE,
        Plan::Aggregate { input, keys, .. } => {
            below() + planner.rows(input) * group(planner.rows(plan), keys.iter().map(|(key, _)| key))
        }
        Plan::Join(join) => {
            streamed(join.input(join.build.other()), planner)
                + planner.rows(plan) * probe(planner.rows(join.input(join.build)))
        }
        Plan::With { body, .. } => streamed(body, planner),
        _ => below(),
    }
}

/// Whether a filter on this key gets down to a scan.
pub fn is_filterable(plan: &Plan, key: &Expr) -> bool {
    key.as_stored_column().is_some_and(|id| reaches_scan(plan, id))
}

fn reaches_scan(plan: &Plan, id: ColumnId) -> bool {
    match plan {
        Plan::Scan(_) | Plan::Shared { .. } => true,
        Plan::Filter { input, .. } | Plan::Repartition { input, .. } | Plan::With { body: input, .. } => {
            reaches_scan(input, id)
        }
        Plan::Project { input, outputs } | Plan::Aggregate { input, keys: outputs, .. } => {
            outputs.iter().any(|(column, expr)| column.id == id && is_filterable(input, expr))
        }
        Plan::Join(join) => [&join.left, &join.right].into_iter().any(|side| side.yields(id) && reaches_scan(side, id)),
        Plan::Union { columns, inputs } => {
            let place = columns.iter().position(|column| column.id == id);
            place.is_some_and(|at| inputs.iter().any(|(input, ids)| reaches_scan(input, ids[at])))
        }
        _ => false,
    }
}
