//! Lowers a join. The build side is collected and measured first; all else is decided from that.

use std::sync::Arc;

use super::coordinator::{Coordinator, Finished};
use super::demand::{Demand, PushedFilter};
use super::join_layout::JoinLayout;
use super::meter::Meter;
use super::partitions::{operator_budget, partition_count, partition_sizes};
use super::rules::join_choice::{BuildSize, Strategy, choose, hinted_side};
use super::shuffled_join::{ShuffledJoin, collect_side};
use super::stream::{Stream, one_wave};
use crate::error::Result;
use crate::expr::{Expr, RuntimeFilter};
use crate::operator::join::{JoinTable, Method, Probe, key_filter};
use crate::operator::{JoinKind, Project, Side};
use crate::plan::{Join, Plan, PlanRef, reorder};
use crate::runtime::{Counter, format_bytes};
use crate::shuffle::Shuffle;
use crate::vector::{KeyBitmap, Physical};

/// Joins are ordered again when a build side is this many times larger than estimated, or that much squared smaller.
const SURPRISE_FACTOR: f64 = 6.0;
/// Below this many rows, no order is bad enough to repay planning again.
const SURPRISING_ROWS: f64 = 50_000.0;
/// The stored rows of one partition whose table still fits the second-level cache.
const PARTITION_BYTES: usize = 512 << 10;

/// A join whose build side has been collected.
struct Built<'a> {
    plan: &'a PlanRef,
    join: &'a Join,
    layout: JoinLayout,
    side: Side,
    rows: Shuffle,
    meter: Arc<Meter>,
    planned: Strategy,
    partitions: usize,
}

impl Built<'_> {
    /// The values by side, given that of the build side first.
    fn by_side<T>(&self, build: T, probe: T) -> [T; 2] {
        if self.side == Side::Left { [build, probe] } else { [probe, build] }
    }

    /// The name of a join that ran tells its strategy, so its type leads the detail.
    fn detail(&self, build: Side) -> String {
        let (planned, detail) = Plan::Join(Join { build, ..self.join.clone() }).describe();
        format!("{} {detail}", planned.trim_end_matches("Join"))
    }
}

impl Coordinator {
    pub(super) fn open_join(&mut self, plan: &PlanRef, join: &Join, demand: Demand) -> Result<Stream> {
        let layout = JoinLayout::new(join, &demand, &self.context);
        // Without keys, only a probe row can stop at its first match.
        let side = if join.keys.is_empty() && !join.kind.yields_pairs() { Side::Right } else { join.build };
        let side = hinted_side(join.hint).unwrap_or(side);
        let below = layout.demand_of(side, join, &demand);
        let was_filtered = !below.filters.is_empty();
        let stream = self.open(join.input(side), below)?;
        let meter = stream.meter().clone();

        let (rows, bytes) = self.estimated_size(join, &layout, side);
        let partitions = partition_count(bytes as f64, PARTITION_BYTES, &self.context);
        let size = BuildSize { partitions, ..self.build_size(join, &layout, side, rows, bytes) };
        let planned =
            if join.keys.is_empty() { Strategy::Broadcast } else { choose(join.hint, size, &self.context.settings) };
        let ways = if planned == Strategy::Broadcast { 1 } else { partitions };
        let rows = collect_side(layout.input(side, stream, join), &layout.spec, side, ways)?;
        let built = Built { plan, join, layout, side, rows, meter, planned, partitions };

        if self.context.settings.adaptive {
            if built.rows.rows() == 0 && !join.kind.keeps_unmatched(side.other()) {
                self.context.decide(
                    "empty_input",
                    format!("{} has no rows, so the other side of its join is not run", built.meter.title()),
                );
                let meter = self.meter_detailed("EmptyJoin", built.detail(side), plan, &[&built.meter]);
                return Ok(Stream::empty(built.layout.columns, meter, &self.context));
            }
            if built.rows.rows() == 1 && join.keys.is_empty() && join.kind == JoinKind::Inner {
                return self.open_with_constants(built, demand);
            }
            if let Some(replanned) = self.replan(&built, was_filtered)? {
                drop(built);
                return self.lower(&replanned, demand);
            }
        }
        self.open_probe(built, demand)
    }

    fn estimated_size(&self, join: &Join, layout: &JoinLayout, side: Side) -> (usize, usize) {
        let rows = self.planner.estimate(join.input(side)).rows.min(1e15);
        let value_bytes = |expr: &Expr| {
            if expr.ty.physical() == Physical::Bytes {
                self.planner.estimate_bytes(join.input(side), expr)
            } else {
                6.0
            }
        };
        (rows as usize, (rows * layout.exprs[side as usize].iter().map(value_bytes).sum::<f64>()) as usize)
    }

    fn build_size(&self, join: &Join, layout: &JoinLayout, side: Side, rows: usize, bytes: usize) -> BuildSize {
        BuildSize {
            bytes: bytes as u64,
            fits: JoinTable::bytes_needed(&layout.spec, Method::Hash, rows, bytes) <= operator_budget(&self.context),
            other_side_bytes: self.estimated_size(join, layout, side.other()).1 as u64,
            ..BuildSize::default()
        }
    }

    fn measured_size(&self, built: &Built, side: Side, rows: &Shuffle) -> BuildSize {
        let sizes = (rows.partitions() > 1)
            .then(|| partition_sizes(&rows.block_sizes(&self.context.settings), rows.partitions()));
        BuildSize {
            is_measured: true,
            partitions: built.partitions,
            largest_partition: sizes.iter().flatten().copied().max(),
            fill: sizes.map(|sizes| sizes.iter().filter(|&&size| size > 0).count() as f64 / sizes.len() as f64),
            ..self.build_size(built.join, &built.layout, side, rows.rows(), rows.bytes())
        }
    }

    /// The join with its build side as a finished leaf and ordered again, if the estimate was far off.
    fn replan(&mut self, built: &Built, was_filtered: bool) -> Result<Option<PlanRef>> {
        let (join, side) = (built.join, built.side);
        let estimated = self.planner.estimate(join.input(side)).rows;
        let actual = self.planner.scaled(built.rows.rows() as f64);
        let is_surprise =
            actual > estimated * SURPRISE_FACTOR || (!was_filtered && actual * SURPRISE_FACTOR.powi(2) < estimated);
        let columns = &built.layout.inputs[side as usize];
        let has_all_columns = columns.len() == built.layout.exprs[side as usize].len();
        if !is_surprise
            || actual.max(estimated) < SURPRISING_ROWS
            || !has_all_columns
            || join.hint.is_some()
            || !self.context.settings.optimizer
        {
            return Ok(None);
        }
        let finished = self.produced(Finished::new(columns, built.rows.clone(), built.meter.clone()));
        let leaf = Arc::new(Plan::Scan(finished.leaf(columns.iter().map(|column| (column.clone(), column.id)))));
        let [left, right] = built.by_side(leaf.clone(), join.input(side.other()).clone());
        let replanned = reorder(&Arc::new(Plan::Join(Join { left, right, ..join.clone() })), &self.planner)?;
        let is_same = matches!(&*replanned, Plan::Join(new) if matches!(&**new.input(new.build), Plan::Scan(scan) if finished.is_read_by(scan)));
        if is_same {
            return Ok(None);
        }
        let title = built.meter.title();
        self.context.decide(
            "reorder",
            format!("{title} gave {actual} rows, not {estimated:.0}, so the joins that have not run are ordered again"),
        );
        Ok(Some(replanned))
    }

    /// A join with a single row is a filter with constants, which a scan can prune by.
    fn open_with_constants(&mut self, built: Built, demand: Demand) -> Result<Stream> {
        let (row, columns) = (built.rows.load(&self.context)?.remove(0), &built.layout.inputs[built.side as usize]);
        let constant = |id| {
            let place = columns.iter().position(|column| column.id == id)?;
            Some(Expr::literal(row.column(place).scalar(0), columns[place].ty.clone()))
        };
        let mut probe = built.join.input(built.side.other()).clone();
        if let Some(residual) = &built.join.residual {
            let predicate = residual.replace(&mut |node| constant(node.as_column()?));
            probe = Arc::new(match &*probe {
                Plan::Scan(scan) => Plan::Scan(crate::plan::Scan {
                    filters: [scan.filters.clone(), predicate.conjuncts()].concat(),
                    ..scan.clone()
                }),
                _ => Plan::Filter { input: probe, predicate },
            });
        }
        let stream = self.open(&probe, built.layout.demand_of(built.side.other(), built.join, &demand))?;
        let passed =
            |id| built.layout.inputs.iter().flatten().find(|column| column.id == id).map(|column| column.expr());
        let output = |&id| {
            constant(id).or_else(|| Some(passed(id)?.positioned(&stream.columns))).expect("the join has the column")
        };
        let project = Project::new(&built.layout.columns.iter().map(output).collect::<Vec<_>>());
        let meter = self.meter_detailed(
            "SingleRowJoin",
            built.detail(built.side),
            built.plan,
            &built.by_side(&built.meter, stream.meter()),
        );
        Ok(stream.then(project, built.layout.columns, meter))
    }

    /// Adds a filter for each key to what is asked of the probe side, and gives the keys' bitmaps.
    fn add_key_filters(&self, built: &Built, demand: &mut Demand) -> Result<Vec<Option<Arc<KeyBitmap>>>> {
        let (join, probe) = (built.join, built.side.other());
        let may_drop = self.context.settings.runtime_filters && !join.kind.keeps_unmatched(probe);
        let mut bitmaps = Vec::new();
        for (key, place) in join.keys.iter().zip(built.layout.spec.key_places(built.side)) {
            let column = key.side(probe).as_stored_column().filter(|_| may_drop);
            let probe_rows = if column.is_some() { self.planner.estimate(join.input(probe)).rows } else { 0.0 };
            let is_wanted =
                (column.is_some() || join.keys.len() == 1) && !(key.nulls_match && built.rows.summary(place).nulls > 0);
            let filter = if is_wanted { key_filter(&built.rows, place, probe_rows, &self.context)? } else { None };
            bitmaps.push(if let Some(RuntimeFilter::Keys(bitmap)) = &filter { Some(bitmap.clone()) } else { None });
            demand
                .filters
                .extend(column.zip(filter).map(|(column, filter)| PushedFilter { column, filter: Arc::new(filter) }));
        }
        Ok(bitmaps)
    }

    fn open_probe(&mut self, built: Built, demand: Demand) -> Result<Stream> {
        let (join, spec, probe_side) = (built.join, built.layout.spec.clone(), built.side.other());
        let mut below = built.layout.demand_of(probe_side, join, &demand);
        let bitmaps = self.add_key_filters(&built, &mut below)?;
        let probe = built.layout.input(probe_side, self.open(join.input(probe_side), below)?, join);
        let context = self.context.clone();
        if probe.is_known_empty() && !join.kind.keeps_unmatched(built.side) {
            let meter = self.meter_detailed(
                "EmptyJoin",
                built.detail(built.side),
                built.plan,
                &built.by_side(&built.meter, probe.meter()),
            );
            return Ok(Stream::empty(built.layout.columns, meter, &context));
        }
        let keys_only = Probe::of_keys(&spec, built.side, &bitmaps);
        let mut size = self.measured_size(&built, built.side, &built.rows);
        size.fits |= keys_only.is_some();
        if self.strategy(&built, size) != Strategy::Broadcast {
            drop((bitmaps, keys_only));
            return self.open_shuffled(built, probe, &demand);
        }
        context.counters.add(Counter::BroadcastJoins, 1);
        let name = match (join.keys.is_empty(), spec.inequalities.is_empty()) {
            (false, _) => "BroadcastHashJoin",
            (true, false) => "BroadcastRangeJoin",
            (true, true) => "BroadcastNestedLoopJoin",
        };
        let meter = self.meter_detailed(
            name,
            built.detail(built.side),
            built.plan,
            &built.by_side(&built.meter, probe.meter()),
        );
        if let Some(keys_only) = keys_only {
            return Ok(probe.then(keys_only, built.layout.columns, meter));
        }
        let table = JoinTable::new(&spec, built.side, Method::Hash, built.rows, &bitmaps, &context)?;
        let stream = probe.then(Probe::Table(table.clone()), built.layout.columns, meter);
        Ok(if spec.marks(built.side) { stream.followed_by(one_wave(move || Ok(table.unpaired()))) } else { stream })
    }

    /// The strategy for the measured build side. With adaptivity off it changes only to stay within memory.
    fn strategy(&self, built: &Built, size: BuildSize) -> Strategy {
        let settings = &self.context.settings;
        let strategy = match built.planned {
            _ if built.join.keys.is_empty() => {
                if size.fits {
                    Strategy::Broadcast
                } else {
                    Strategy::ShuffledHash
                }
            }
            Strategy::Broadcast if !settings.adaptive && size.fits => built.planned,
            Strategy::ShuffledHash | Strategy::SortMerge if !settings.adaptive => built.planned,
            _ => choose(built.join.hint, size, settings),
        };
        if strategy != built.planned {
            let (title, bytes, planned) = (built.meter.title(), format_bytes(size.bytes), built.planned);
            let fit = if size.fits { "fits" } else { "does not fit" };
            self.context.decide(
                "join_switch",
                format!("{planned:?} to {strategy:?}: {title} gave {bytes}, whose table {fit} in memory"),
            );
        }
        strategy
    }

    fn open_shuffled(&mut self, built: Built, probe: Stream, demand: &Demand) -> Result<Stream> {
        let (context, spec, join) = (self.context.clone(), &built.layout.spec, built.join);
        let (probe_side, probe_meter) = (built.side.other(), probe.meter().clone());
        let partitions = match built.rows.partitions() {
            _ if join.keys.is_empty() => 1,
            1 => partition_count(built.rows.bytes() as f64, PARTITION_BYTES, &context),
            planned => planned,
        };
        let probe_rows = collect_side(probe, spec, probe_side, partitions)?;
        let build_size = BuildSize {
            other_side_bytes: probe_rows.bytes() as u64,
            fits: false,
            ..self.measured_size(&built, built.side, &built.rows)
        };
        let probe_size = self.measured_size(&built, probe_side, &probe_rows);
        let settings = &context.settings;
        let is_swapped =
            settings.adaptive && join.hint.is_none() && choose(None, probe_size, settings) == Strategy::Broadcast;
        let method = match if settings.adaptive { choose(join.hint, build_size, settings) } else { built.planned } {
            Strategy::SortMerge if !is_swapped && !join.keys.is_empty() => Method::Merge,
            _ => Method::Hash,
        };
        let is_relied_on = !join.keys.is_empty()
            && super::join_layout::SIDES.iter().any(|&side| {
                join.keys
                    .iter()
                    .all(|key| key.side(side).as_stored_column().is_some_and(|id| demand.grouped_by.contains(&id)))
            });
        let mut source =
            ShuffledJoin::new(spec, join.kind, method, built.side, hinted_side(join.hint).is_none(), &context);
        let mut meters = built.by_side(built.meter.clone(), probe_meter.clone());
        let sides = built.by_side(built.rows.clone(), probe_rows);
        let detail = built.detail(if is_swapped { probe_side } else { built.side });
        let Built { plan, layout, rows, .. } = built;
        drop(rows);
        let name = if is_swapped {
            let bytes = format_bytes(probe_size.bytes);
            context.decide(
                "join_switch",
                format!("the build side is swapped: {} gave only {bytes}, so it is broadcast", probe_meter.title()),
            );
            context.counters.add(Counter::BroadcastJoins, 1);
            source.add_broadcast(sides, probe_side);
            "BroadcastHashJoin".to_owned()
        } else {
            let (name, counter) = match method {
                Method::Hash | Method::HashOfHotKey => ("ShuffledHashJoin", Counter::ShuffledHashJoins),
                Method::Merge => ("SortMergeJoin", Counter::SortMergeJoins),
            };
            context.counters.add(counter, 1);
            let reads = source.add_partitions(sides, partitions, is_relied_on)?;
            meters = super::join_layout::SIDES.map(|side| reads.meter(side, &meters[side as usize]));
            if reads.is_skewed.contains(&true) {
                format!("{name}(skew=true)")
            } else {
                layout.note_unsplit();
                name.to_owned()
            }
        };
        let meter = self.meter_detailed(&name, detail, plan, &meters.each_ref());
        Ok(Stream::new(layout.columns, Box::new(source), meter, &context))
    }
}
