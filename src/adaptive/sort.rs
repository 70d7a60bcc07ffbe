//! Lowers a sort: its input is stored, or thinned to the best rows, and then cut into ranges by what was sampled.

use std::ops::Range;
use std::sync::Arc;

use super::coordinator::Coordinator;
use super::demand::{Demand, PushedFilter};
use super::hot_keys::{key_values, shortened};
use super::meter::Meter;
use super::stream::{Stream, one_wave};
use crate::error::Result;
use crate::expr::{ColumnId, Expr, SortKey};
use crate::operator::sort::{HotGroup, Key, KeyedWriter, RangeSort, Sampler, Share, Sizing, TopN, sorted_morsels};
use crate::plan::PlanRef;
use crate::runtime::Context;
use crate::shuffle::{Sequence, Shuffle, ShuffleWriter};
use crate::vector::Batch;

const OWNER: &str = "a sort";

/// The expressions that an operator's input batches hold, each once.
#[derive(Default)]
pub struct Layout(pub Vec<Expr>);

impl Layout {
    /// Starts with the columns of `input` that `demand` names, and gives their ids too.
    pub fn carrying(input: &PlanRef, demand: &Demand) -> (Self, Vec<ColumnId>) {
        let wanted = input.columns().into_iter().filter(|column| demand.columns.contains(&column.id));
        let (exprs, ids) = wanted.map(|column| (column.expr(), column.id)).unzip();
        (Self(exprs), ids)
    }

    pub fn place(&mut self, expr: &Expr) -> usize {
        let stored = expr.as_stored_column();
        let same = |own: &Expr| own == expr || (stored.is_some() && own.as_stored_column() == stored);
        self.0.iter().position(same).unwrap_or_else(|| {
            self.0.push(expr.clone());
            self.0.len() - 1
        })
    }

    /// Makes `expr` read its place, unless it is a constant.
    pub fn refer(&mut self, expr: &mut Expr) {
        if expr.as_literal().is_none() {
            *expr = Expr::column(ColumnId(self.place(expr) as u32), expr.ty.clone());
        }
    }

    pub fn keys(&mut self, keys: &[SortKey]) -> Vec<Key> {
        keys.iter().map(|key| Key::new(self.place(&key.expr), key)).collect()
    }

    pub fn demand(&self) -> Demand {
        Demand::default().and_reading(&self.0)
    }
}

/// How an operator wants the rows of `input` dealt to its tasks.
pub struct Dealing<'a> {
    pub owner: &'static str,
    pub input: &'a PlanRef,
    pub layout: Layout,
    /// The places of the keys that say which rows belong together.
    pub group: Vec<usize>,
    /// Those keys, for the profile.
    pub names: String,
    /// Those among them that hold text which the operator can put back into a hot group's rows.
    pub implied: Vec<usize>,
    /// The order by which a hot group is cut.
    pub keys: Vec<Key>,
    pub stable: bool,
}

impl Dealing<'_> {
    /// Names a hot group among `rows` rows. The result is to be told what was done about it.
    pub fn describe<'a>(&self, hot: &HotGroup, rows: usize, context: &'a Context) -> impl FnOnce(&str) + use<'a> {
        let types = self.group.iter().map(|&place| &self.layout.0[place].ty).enumerate();
        let values = key_values(types.map(|(at, ty)| (shortened(hot.key.column(at).scalar(0), ty), ty)));
        let key =
            if self.group.is_empty() { "the only group".to_owned() } else { format!("{} = {values}", self.names) };
        let (share, owner) = (hot.rows.rows() as f64 * 100.0 / rows as f64, self.owner);
        move |done| {
            context.decide_on_hot_key(values, format!("{key} has {share:.1}% of the {rows} rows of {owner}: {done}"))
        }
    }
}

pub fn rows_of(share: &Share) -> &Shuffle {
    match share {
        Share::Groups(rows) => rows,
        Share::Hot(hot) => &hot.rows,
    }
}

impl Coordinator {
    /// Runs `stream` through `thin`, which is given each batch and its lane, into shares; see [`KeyedWriter::finish`].
    pub(super) fn deal(
        &self,
        stream: Stream,
        dealing: &Dealing,
        meter: &Arc<Meter>,
        thin: impl Fn(Batch, u64) -> Result<Batch> + Send + Sync + 'static,
    ) -> Result<(Vec<Share>, usize, RangeSort)> {
        let (expected, context) = (self.planner.estimate(dealing.input).rows as usize, self.context.clone());
        let (keys, sizing) = (dealing.keys.clone(), Sizing::new(expected, &context));
        let sort = RangeSort { keys, sizing, stable: dealing.stable, owner: dealing.owner, context };
        let writer = Arc::new(KeyedWriter::new(dealing.group.clone(), dealing.implied.clone(), sort, expected)?);
        let shared = writer.clone();
        let sink = move |batch, sequence: Sequence| shared.push(thin(batch, sequence.lane)?, sequence);
        stream.computing(&dealing.layout.0).run(Arc::new(sink), Some(meter))?;
        writer.finish()
    }

    /// The `wanted` places of the order, which end at `u64::MAX` if there is no limit.
    pub fn open_sort(
        &mut self,
        plan: &PlanRef,
        input: &PlanRef,
        order: &[SortKey],
        wanted: Range<u64>,
        demand: Demand,
    ) -> Result<Stream> {
        let place = |row: u64| usize::try_from(row).unwrap_or(usize::MAX);
        let wanted = place(wanted.start)..place(wanted.end);
        let (mut layout, columns) = Layout::carrying(input, &demand);
        let keys = layout.keys(order);
        if wanted.is_empty() {
            return Ok(Stream::empty(columns, self.meter(plan, &[]), &self.context));
        }
        let (rows, sample, meter) = if wanted.end <= TopN::MOST_ROWS && !keys.is_empty() {
            let bound = TopN::bound(order[0].descending);
            let pushable = self.context.settings.runtime_filters && !order[0].expr.ty.is_nested();
            let column = order[0].expr.as_stored_column().filter(|_| pushable);
            let filters = Vec::from_iter(column.map(|column| PushedFilter { column, filter: bound.clone() }));
            let stream = self.open(input, layout.demand().with_filters(filters))?;
            let meter = self.meter_named("TopN", plan, &[stream.meter()]);
            let top = Arc::new(TopN::new(keys.clone(), wanted.end, bound, &self.context));
            stream.computing(&layout.0).run(top.clone(), Some(&meter))?;
            (top.finish()?, None, meter)
        } else {
            // Dropping rows below a limit would change which rows it keeps.
            let filters = if wanted == (0..usize::MAX) { demand.filters } else { Vec::new() };
            let stream = self.open(input, layout.demand().with_filters(filters))?;
            let meter = self.meter(plan, &[stream.meter()]);
            let (rows, sample) = self.store_sampled(stream.computing(&layout.0), &keys, &meter)?;
            (rows, sample, meter)
        };
        let (sizing, context) = (Sizing::new(rows.rows(), &self.context), self.context.clone());
        let sort = Arc::new(RangeSort { keys, sizing, stable: false, owner: OWNER, context });
        let stretches = sort.cut(rows, sample, wanted.clone())?;
        if stretches.is_empty() {
            return Ok(Stream::empty(columns, meter, &self.context));
        }
        let morsels = sorted_morsels(&sort, stretches, wanted, columns.len());
        Ok(Stream::new(columns, one_wave(move || Ok(morsels)), meter, &self.context))
    }

    fn store_sampled(&self, stream: Stream, keys: &[Key], meter: &Arc<Meter>) -> Result<(Shuffle, Option<Batch>)> {
        let sampler = Sampler::new(keys.iter().map(|key| key.place).collect(), &self.context)?;
        let sink = Arc::new((ShuffleWriter::new(OWNER, 1, &self.context), sampler));
        let shared = sink.clone();
        let store = move |batch: Batch, _| {
            let (writer, sampler) = &*shared;
            sampler.offer(&batch)?;
            writer.push(batch, None)
        };
        stream.run(Arc::new(store), Some(meter))?;
        Ok((sink.0.finish()?, sink.1.finish()))
    }
}
