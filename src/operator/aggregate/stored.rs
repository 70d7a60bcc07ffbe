//! Aggregates stored rows, as holistic calls need: many whole groups in one task, or one large group on all workers.

use std::ops::Range;
use std::sync::Arc;

use super::accumulator::{Groups, accumulator, seeded};
use super::groups::GroupIds;
use super::holistic::{collected, counted_rows, mode_rows, of_filled_groups, of_groups};
use super::pick::order_keys;
use super::quantile;
use crate::error::Result;
use crate::expr::{AggregateCall, AggregateFunction, Expr, Quantiles};
use crate::operator::sort::{
    Deferred, Key, RangeSort, Stretch, key_columns, load, owned, run_starts, sort_rows, sorted_morsels,
};
use crate::runtime::{Context, Reservation};
use crate::shuffle::Shuffle;
use crate::vector::{Batch, Morsel, Scalar, Vector};

/// The result of each call follows the keys.
pub struct StoredAggregate {
    /// The places of the keys in the stored rows.
    pub keys: Vec<usize>,
    /// Their expressions are constants, or columns by place.
    pub calls: Vec<AggregateCall>,
    /// Has no keys of its own.
    pub sort: RangeSort,
}

fn arguments(call: &AggregateCall, batch: &Batch) -> Result<Vec<Vector>> {
    call.exprs().map(|expr| expr.evaluate(batch)).collect()
}

impl StoredAggregate {
    /// The results of groups that lie wholly in `rows`, which fit one task.
    pub fn of_whole_groups(self: &Arc<Self>, rows: Shuffle) -> Box<dyn Morsel> {
        let (this, context) = (self.clone(), &self.sort.context);
        Deferred::morsel(rows.rows(), context, move || {
            let (batch, memory) = load(&rows, this.sort.owner, &this.sort.context)?;
            let (ids, count, mut columns) = group_rows(&batch, &this.keys);
            for call in &this.calls {
                columns.push(of_filled_groups(call, arguments(call, &batch)?, Groups { ids: &ids, count })?);
            }
            Ok((Batch::new(columns, count), memory))
        })
    }

    /// The one row that an aggregation with no keys gives for no input.
    pub fn of_no_rows(&self) -> Result<(Batch, Reservation)> {
        let result = |call: &AggregateCall| {
            let args = call.exprs().map(|expr| Vector::constant(&Scalar::Null, expr.ty.physical(), 0));
            of_groups(call, args.collect(), Groups { ids: &[], count: 1 })
        };
        let row = Batch::new(self.calls.iter().map(result).collect::<Result<_>>()?, 1);
        Ok((row, self.sort.context.memory.reserve(self.sort.owner, 0)?))
    }

    /// The one row of results for a group of any size, and the memory that it holds.
    pub fn of_large_group(&self, key: Batch, rows: &Shuffle) -> Result<(Batch, Reservation)> {
        let (mut columns, mut memory) = (key.into_columns(), self.sort.context.memory.reserve(self.sort.owner, 0)?);
        let plain: Vec<_> = self.calls.iter().filter(|call| !call.function.is_holistic()).collect();
        let mut plain = accumulate(&plain, rows, &self.sort)?.into_iter();
        for call in &self.calls {
            let result = match call.function.is_holistic() {
                true => of_large_group(call, rows, &self.sort)?,
                false => plain.next().expect("each plain call has a result"),
            };
            memory.resize(memory.bytes() + result.entries().bytes())?;
            columns.push(result);
        }
        Ok((Batch::new(columns, 1), memory))
    }
}

/// The group of each row by the columns at `places`, the number of groups, and their keys.
pub fn group_rows(batch: &Batch, places: &[usize]) -> (Vec<u32>, usize, Vec<Vector>) {
    const STEP: usize = 4096;
    let keys = batch.project(places);
    let forms: Vec<_> = keys.slice(0, 0).into_columns().iter().map(Vector::physical).collect();
    let (mut groups, mut ids) = (GroupIds::new(&forms, batch.rows()), Vec::with_capacity(batch.rows()));
    for start in (0..batch.rows()).step_by(STEP) {
        let rows = STEP.min(batch.rows() - start);
        ids.extend(groups.assign(&keys.slice(start, rows).into_columns(), rows));
        if start == 0 && groups.len() * 4 > rows {
            groups.make_room(batch.rows() / 2);
        }
    }
    (ids, groups.len(), groups.take_keys())
}

/// The results of calls that have accumulators, over all `rows`.
fn accumulate(calls: &[&AggregateCall], rows: &Shuffle, sort: &RangeSort) -> Result<Vec<Vector>> {
    let pieces = if calls.is_empty() { Vec::new() } else { rows.clone().pieces() };
    let states =
        sort.context.map("aggregate a hot group", pieces, |piece| states_of_stored(calls, piece, &sort.context))?;
    let result = |(index, call): (usize, &&AggregateCall)| merged(call, states.iter().map(|states| &states[index]));
    calls.iter().enumerate().map(result).collect()
}

/// The state of each call over stored rows, of which only the columns that the calls need are read.
pub fn states_of_stored(calls: &[&AggregateCall], rows: Shuffle, context: &Arc<Context>) -> Result<Vec<Batch>> {
    let read = Vec::from_iter(calls.iter().flat_map(|call| call.exprs()).flat_map(Expr::columns));
    let mut calls: Vec<AggregateCall> = calls.iter().map(|&call| call.clone()).collect();
    calls.iter_mut().flat_map(AggregateCall::exprs_mut).for_each(|expr| *expr = expr.positioned(&read));
    let places: Vec<_> = read.iter().map(|place| place.0 as usize).collect();
    let mut rows = rows.reader(context).of_columns(&places);
    let mut accumulators: Vec<_> = calls.iter().map(accumulator).collect();
    while let Some(batch) = rows.next()? {
        let ids = vec![0; batch.rows()];
        for (call, accumulator) in calls.iter().zip(&mut accumulators) {
            accumulator.update(Groups { ids: &ids, count: 1 }, &arguments(call, &batch)?)?;
        }
    }
    accumulators.iter_mut().map(|accumulator| Ok(Batch::new(accumulator.take_states(1)?, 1))).collect()
}

fn merged<'a>(call: &AggregateCall, states: impl Iterator<Item = &'a Batch>) -> Result<Vector> {
    let mut all = seeded(call, 1)?;
    for state in states {
        all.merge(Groups { ids: &[0], count: 1 }, &state.clone().into_columns())?;
    }
    all.finish(1)
}

/// The result of a holistic or DISTINCT call over stored rows of any size.
pub fn of_large_group(call: &AggregateCall, rows: &Shuffle, sort: &RangeSort) -> Result<Vector> {
    let by = |keys| Arc::new(RangeSort { keys, ..sort.clone() });
    if let (AggregateFunction::Quantile(quantiles), Some(place), false) =
        (&call.function, call.args[0].as_column(), call.distinct)
    {
        return large_quantiles(call, quantiles, rows, &by(vec![Key::ascending(place.0 as usize)]));
    }
    // From here on the rows hold just the call's expressions.
    let mut rows = sort.rewrite(rows.clone(), 1, |batch| {
        let args = Batch::new(arguments(call, &batch)?, batch.rows());
        Ok((counted_rows(call, &args).map_or(args.clone(), |counted| args.select(counted)), None))
    })?;
    let mut own = AggregateCall { distinct: false, ..call.clone() };
    for (place, expr) in (0..).zip(own.exprs_mut()).filter(|(place, expr)| *place == 0 || expr.as_literal().is_none()) {
        *expr = Expr::column(crate::expr::ColumnId(place), expr.ty.clone());
    }
    if call.distinct {
        rows = distinct_rows(rows, &by((0..call.args.len()).map(Key::ascending).collect()))?;
    }
    match &call.function {
        function if !function.is_holistic() => Ok(accumulate(&[&own], &rows, sort)?.remove(0)),
        _ if rows.rows() == 0 => Ok(Vector::constant(&Scalar::Null, call.ty.physical(), 1)),
        AggregateFunction::Quantile(_) => of_large_group(&own, &rows, sort),
        AggregateFunction::Mode => large_mode(rows, &by(vec![Key::ascending(0)])),
        _ => {
            // The result is as large as its values, and is copied as it is built.
            let _memory = sort.context.memory.reserve("a list or text of a whole group", rows.bytes() * 2)?;
            let (count, sort) = (rows.rows(), by(order_keys(call)));
            let values = values_at(&sort, sort.cut(rows, None, 0..count)?, 0..count, 0)?;
            collected(call, values, &[count])
        }
    }
}

/// One column at the `wanted` places of the order.
fn values_at(sort: &Arc<RangeSort>, stretches: Vec<Stretch>, wanted: Range<usize>, place: usize) -> Result<Vector> {
    let parts =
        sort.context.map("sort a hot group", sorted_morsels(sort, stretches, wanted, place + 1), |mut rows| {
            let batches = std::iter::from_fn(|| rows.next().transpose());
            batches.map(|batch| Ok(owned(batch?.project(&[place])).0.column(0))).collect::<Result<Vec<_>>>()
        })?;
    Ok(Vector::concat(&parts.concat()))
}

fn large_quantiles(
    call: &AggregateCall,
    quantiles: &Quantiles,
    rows: &Shuffle,
    sort: &Arc<RangeSort>,
) -> Result<Vector> {
    let (place, mut count) = (sort.keys[0].place, rows.rows());
    if rows.summary(place).nulls > 0 {
        let counting =
            AggregateCall::new(AggregateFunction::Count, vec![call.args[0].clone()], crate::vector::DataType::BigInt);
        count = accumulate(&[&counting], rows, sort)?[0].scalar(0).as_int().unwrap_or(0) as usize;
    }
    if count == 0 {
        return Ok(Vector::constant(&Scalar::Null, call.ty.physical(), 1));
    }
    let readings = quantile::readings(quantiles, &[count]);
    let places = || readings.iter().flat_map(|reading| reading.places);
    let stretches =
        sort.cut(rows.clone(), None, places().min().unwrap_or(0)..places().max().map_or(0, |last| last + 1))?;
    let nothing = Vector::constant(&Scalar::Null, call.args[0].ty.physical(), 0);
    let mut sides = [vec![nothing.clone()], vec![nothing]];
    for reading in &readings {
        let [from, to] = reading.places;
        let values = values_at(sort, stretches.clone(), from.min(to)..from.max(to) + 1, place)?;
        sides.iter_mut().zip(reading.places).for_each(|(side, at)| side.push(values.slice(at - from.min(to), 1)));
    }
    quantile::results(call, quantiles, &[count], &readings, sides.map(|side| Vector::concat(&side)))
}

/// One row of a stretch in which all keys are equal, or else all its rows.
fn load_values(stretch: &Stretch, sort: &RangeSort) -> Result<(Batch, Option<Reservation>)> {
    match stretch.all_equal {
        true => Ok((stretch.rows.clone().reader(&sort.context).next()?.expect("a stretch has rows").slice(0, 1), None)),
        false => load(&stretch.rows, sort.owner, &sort.context).map(|(batch, memory)| (batch, Some(memory))),
    }
}

fn large_mode(rows: Shuffle, sort: &RangeSort) -> Result<Vector> {
    let best =
        sort.context.map("count the values of a hot group", sort.cut(rows, None, 0..usize::MAX)?, |stretch| {
            let (batch, _memory) = load_values(&stretch, sort)?;
            let (rows, counts) = mode_rows(&batch.column(0), Groups { ids: &vec![0; batch.rows()], count: 1 });
            let count = if stretch.all_equal { stretch.rows.rows() } else { counts[0] as usize };
            Ok((count, owned(batch.select(rows)).0.column(0)))
        })?;
    Ok(best.into_iter().rev().max_by_key(|(count, _)| *count).expect("there are rows").1)
}

/// One row for each value of the sort's keys.
fn distinct_rows(rows: Shuffle, sort: &RangeSort) -> Result<Shuffle> {
    let writer = crate::shuffle::ShuffleWriter::new(sort.owner, 1, &sort.context);
    sort.context.map("find the distinct values of a hot group", sort.cut(rows, None, 0..usize::MAX)?, |stretch| {
        let (batch, _memory) = load_values(&stretch, sort)?;
        let sorted = batch.select(sort_rows(&key_columns(&batch, &sort.keys), batch.rows()));
        let keys: Vec<_> = sort.keys.iter().map(|key| sorted.column(key.place)).collect();
        let mut firsts = run_starts(&keys, sorted.rows());
        firsts.pop();
        writer.push(sorted.select(firsts), None)
    })?;
    writer.finish()
}
