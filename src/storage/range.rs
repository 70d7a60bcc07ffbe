//! The tables of `range` and `generate_series`: evenly spaced integers or timestamps.

use std::any::Any;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{RecordBatch, TimestampMicrosecondArray};

use super::parts::{Decoded, Parts, PartsTable};
use super::{ArrowTable, ColumnStatistics, Table};
use crate::error::{Result, error};
use crate::expr::calendar::{add_interval, interval_micros};
use crate::expr::{Expr, Zone, cast};
use crate::runtime::Context;
use crate::vector::simd::{self, simd};
use crate::vector::{Batch, DataType, Field, Int, Interval, Scalar, Values, Width, with_width};

const PART_ROWS: usize = 4096;
const MOST_CALENDAR_STEPS: usize = 1_000_000;

struct Steps {
    first: i128,
    step: i128,
    rows: usize,
}

/// `inclusive` says whether the end itself may be among the values.
pub fn range_table(name: &str, args: &[Expr], inclusive: bool, context: &Arc<Context>) -> Result<Arc<dyn Table>> {
    let is_integer = |arg: &Expr| arg.ty.is_integer() || arg.ty == DataType::Null;
    let ty = match args {
        [_] | [_, _] | [_, _, _] if args.iter().all(is_integer) => DataType::BigInt,
        [start, end, step] if matches!(step.ty, DataType::Interval | DataType::Text) => {
            if [&start.ty, &end.ty].contains(&&DataType::TimestampTz) {
                DataType::TimestampTz
            } else {
                DataType::Timestamp
            }
        }
        _ => return Err(error!(Sql, "{name} takes one to three integers, or two timestamps and an interval")),
    };
    let types = [&ty, &ty, if ty == DataType::BigInt { &ty } else { &DataType::Interval }];
    let values = args
        .iter()
        .zip(types)
        .map(|(arg, ty)| Ok(cast(arg.clone(), ty, &context.settings)?.evaluate_constant()?.as_int()));
    let (first, end, mut step) = match values.collect::<Result<Option<Vec<_>>>>()?.as_deref() {
        Some(&[end]) => (0, end, 1),
        Some(&[first, end]) => (first, end, 1),
        Some(&[first, end, step]) => (first, end, step),
        _ => return Ok(PartsTable::shared(vec![Field::new(name, ty)], Steps { first: 0, step: 1, rows: 0 })),
    };
    if step == 0 {
        return Err(error!(Value, "the step of {name} cannot be 0"));
    }
    let field = Field::new(name, ty);
    if field.ty != DataType::BigInt {
        let span = Interval::unpack(step);
        if span.months != 0 || span.days != 0 && field.ty == DataType::TimestampTz {
            return calendar_steps(&field, first as i64..end as i64, span, inclusive, context);
        }
        step = interval_micros(span);
    }
    let distance = (end - first) * step.signum() + i128::from(inclusive);
    let rows = usize::try_from((distance.max(0) as u128).div_ceil(step.unsigned_abs().max(1)));
    let rows = rows.ok().filter(|&rows| rows <= isize::MAX as usize);
    let rows = rows.ok_or_else(|| error!(Value, "{name} would have too many rows"))?;
    Ok(PartsTable::shared(vec![field], Steps { first, step, rows }))
}

/// Months, and days in a time zone, vary in length, so each value is found from the one before.
fn calendar_steps(
    field: &Field,
    ends: Range<i64>,
    step: Interval,
    inclusive: bool,
    context: &Arc<Context>,
) -> Result<Arc<dyn Table>> {
    let parts = [step.months.into(), step.days.into(), step.micros];
    let direction = if parts.iter().all(|&part| part >= 0) { 1 } else { -1 };
    if direction < 0 && parts.iter().any(|&part| part > 0) {
        return Err(error!(Value, "the parts of the step of {} must have one sign", field.name));
    }
    let zone = if field.ty == DataType::TimestampTz { Zone::named(&context.settings.time_zone)? } else { Zone::UTC };
    let steps = std::iter::successors(Some(ends.start), |&value| add_interval(value, step, &zone));
    let is_within = |&value: &i64| (i128::from(ends.end) - i128::from(value)) * direction + i128::from(inclusive) > 0;
    let values: Vec<_> = steps.take_while(is_within).take(MOST_CALENDAR_STEPS + 1).collect();
    if values.len() > MOST_CALENDAR_STEPS {
        return Err(error!(
            Value,
            "{} would have over {MOST_CALENDAR_STEPS} steps of months or local days", field.name
        ));
    }
    let values = TimestampMicrosecondArray::from(values).with_data_type(field.ty.to_arrow());
    let batch = RecordBatch::try_from_iter([(&field.name, Arc::new(values) as _)])?;
    ArrowTable::new(batch.schema(), vec![batch])
}

impl Steps {
    fn bounds(&self, rows: Range<usize>) -> (i128, i128) {
        let [a, b] = [rows.start, rows.end - 1].map(|row| self.first + self.step * row as i128);
        (a.min(b), a.max(b))
    }

    fn rows_of(&self, parts: Range<usize>) -> Range<usize> {
        self.rows.min(parts.start * PART_ROWS)..self.rows.min(parts.end * PART_ROWS)
    }
}

/// Whether `range` or `generate_series` made the table.
pub fn is_range(table: &dyn Table) -> bool {
    (table as &dyn Any).is::<PartsTable<Steps>>()
}

impl Parts for Steps {
    type Cursor = ();
    type Raw = ();

    fn count(&self) -> usize {
        self.rows.div_ceil(PART_ROWS)
    }

    fn rows(&self, parts: Range<usize>) -> usize {
        self.rows_of(parts).len()
    }

    fn statistics(&self, _: usize) -> Option<ColumnStatistics> {
        let bounds = (self.rows > 0).then(|| self.bounds(0..self.rows));
        let bounds = bounds.map(|(least, greatest)| (Scalar::Int(least), Scalar::Int(greatest)));
        Some(ColumnStatistics { bounds, distinct: Some(self.rows as f64), nulls: Some(0.0), value_bytes: 8.0 })
    }

    fn open(&self, _: usize, _: &[usize]) -> Result<()> {
        Ok(())
    }

    fn fetch(&self, (): &mut (), _: usize, _: &Arc<Context>) -> Result<()> {
        Ok(())
    }

    fn decode(&self, (): (), part: usize, _: &[usize], context: &Arc<Context>) -> Result<Decoded> {
        let rows = self.rows_of(part..part + 1);
        let (least, greatest) = self.bounds(rows.clone());
        let values: Values = with_width!(Width::holding(least, greatest), T => {
            let (first, step) = (T::truncate(self.first + self.step * rows.start as i128), T::truncate(self.step));
            simd!(simd::collect((0..rows.len() as i32).map(|row| first.add_wrapping(step.mul_wrapping(T::from(row)))))).into()
        });
        Ok(Decoded::of_batch(Batch::new(vec![values.into()], rows.len()), None, context))
    }
}
