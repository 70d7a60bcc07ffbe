//! The functions that give the value of another row.

use arrow::buffer::NullBuffer;

use super::chain::Marks;
use super::cursor::{Cursor, NOWHERE};
use super::frames::Frames;
use crate::error::Result;
use crate::expr::{WindowCall, WindowFunction};
use crate::vector::simd::simd;
use crate::vector::{Flat, Vector};

pub fn applies_to(call: &WindowCall) -> bool {
    use WindowFunction::{FirstValue, LastValue, NthValue};
    is_shift(call) || matches!(call.function, FirstValue | LastValue | NthValue)
}

/// The results of a call, from the values at its [`positions`] if they were `gathered` already.
pub fn of_other_rows(cursor: &mut Cursor, call: &WindowCall, gathered: Option<Vector>) -> Result<Vector> {
    let positions = positions(cursor, call)?;
    let values = gathered.map_or_else(|| cursor.values_at(&call.args[0], &positions), Ok)?;
    if is_shift(call) { with_defaults(cursor, call, &positions, values) } else { Ok(values) }
}

/// Where the value of each row's result lies.
pub fn positions(cursor: &mut Cursor, call: &WindowCall) -> Result<Vec<i64>> {
    if is_shift(call) { shifted(cursor, call) } else { in_frame(cursor, call) }
}

fn is_shift(call: &WindowCall) -> bool {
    matches!(call.function, WindowFunction::Lag | WindowFunction::Lead)
}

/// LAG and LEAD.
fn shifted(cursor: &mut Cursor, call: &WindowCall) -> Result<Vec<i64>> {
    let sign = if call.function == WindowFunction::Lag { -1 } else { 1 };
    let (offsets, mut positions) = (cursor.counts(&call.args[1])?, cursor.positions(0));
    if call.ignore_nulls {
        // Forward, the count starts after the row itself.
        let from: Vec<_> =
            positions.iter().zip(&offsets).map(|(own, offset)| own + i64::from(sign * offset > 0)).collect();
        let steps = offsets.iter().map(|offset| sign * offset - i64::from(sign * offset > 0));
        let found = step(cursor, call, from, steps)?;
        for ((position, found), _) in positions.iter_mut().zip(found).zip(&offsets).filter(|(_, offset)| **offset != 0)
        {
            *position = found;
        }
    } else {
        simd!(positions.iter_mut().zip(&offsets).for_each(|(position, offset)| *position += sign * offset));
    }
    keep_within(&mut positions, &Frames { starts: cursor.partition_edges(false), ends: cursor.partition_edges(true) });
    Ok(positions)
}

fn with_defaults(cursor: &Cursor, call: &WindowCall, positions: &[i64], mut values: Vector) -> Result<Vector> {
    if !call.args[2].as_literal().is_some_and(|default| default.is_null()) {
        let (both, rows) = (Vector::concat(&[values, cursor.own.values(&call.args[2])?]), positions.len() as u32);
        let picked = (0..).zip(positions).map(|(row, &position)| if position == NOWHERE { rows + row } else { row });
        values = both.take(&picked.collect::<Vec<_>>());
    }
    let Some(valid) = cursor.own.values(&call.args[1])?.nulls() else { return Ok(values) };
    let values = values.flat();
    Ok(Flat::new(values.values.clone(), NullBuffer::union(values.nulls.as_ref(), Some(&valid))).into())
}

/// FIRST_VALUE, LAST_VALUE and NTH_VALUE.
fn in_frame(cursor: &mut Cursor, call: &WindowCall) -> Result<Vec<i64>> {
    let frames = Frames::new(cursor, &call.frame)?;
    let mut positions = match call.function {
        WindowFunction::FirstValue => step(cursor, call, frames.starts.clone(), std::iter::repeat(0))?,
        WindowFunction::LastValue => step(cursor, call, frames.ends.clone(), std::iter::repeat(-1))?,
        _ => step(cursor, call, frames.starts.clone(), cursor.counts(&call.args[1])?.into_iter().map(|nth| nth - 1))?,
    };
    keep_within(&mut positions, &frames);
    Ok(positions)
}

/// Goes from the first row that the call does not ignore at or after each position, by so many such rows.
fn step(
    cursor: &mut Cursor,
    call: &WindowCall,
    mut from: Vec<i64>,
    steps: impl Iterator<Item = i64>,
) -> Result<Vec<i64>> {
    let marks = Marks::NotNull(call.args[0].clone());
    if call.ignore_nulls {
        from = cursor.marks_before(&marks, &from)?;
    }
    from.iter_mut().zip(steps).for_each(|(from, step)| *from += step);
    if call.ignore_nulls { cursor.marked_positions(&marks, &from) } else { Ok(from) }
}

fn keep_within(positions: &mut [i64], frames: &Frames) {
    simd!(for ((position, &start), &end) in positions.iter_mut().zip(&frames.starts).zip(&frames.ends) {
        *position = if (start <= *position) & (*position < end) { *position } else { NOWHERE };
    });
}
