//! The functions that give the value of another row.

use arrow::buffer::NullBuffer;

use super::chain::Marks;
use super::cursor::{Cursor, NOWHERE};
use super::frames::Frames;
use crate::error::Result;
use crate::expr::{WindowCall, WindowFunction};
use crate::vector::simd::simd;
use crate::vector::{Flat, Vector};

/// LAG and LEAD.
pub fn shifted(cursor: &mut Cursor, call: &WindowCall) -> Result<Vector> {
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
    let mut values = cursor.values_at(&call.args[0], &positions)?;
    if !call.args[2].as_literal().is_some_and(|default| default.is_null()) {
        let (both, rows) = (Vector::concat(&[values, cursor.own.values(&call.args[2])?]), positions.len() as u32);
        let picked = (0..).zip(&positions).map(|(row, &position)| if position == NOWHERE { rows + row } else { row });
        values = both.take(&picked.collect::<Vec<_>>());
    }
    let Some(valid) = cursor.own.values(&call.args[1])?.nulls() else { return Ok(values) };
    let values = values.flat();
    Ok(Flat::new(values.values.clone(), NullBuffer::union(values.nulls.as_ref(), Some(&valid))).into())
}

/// FIRST_VALUE, LAST_VALUE and NTH_VALUE.
pub fn of_frame(cursor: &mut Cursor, call: &WindowCall) -> Result<Vector> {
    let frames = Frames::new(cursor, &call.frame)?;
    let mut positions = match call.function {
        WindowFunction::FirstValue => step(cursor, call, frames.starts.clone(), std::iter::repeat(0))?,
        WindowFunction::LastValue => step(cursor, call, frames.ends.clone(), std::iter::repeat(-1))?,
        _ => step(cursor, call, frames.starts.clone(), cursor.counts(&call.args[1])?.into_iter().map(|nth| nth - 1))?,
    };
    keep_within(&mut positions, &frames);
    cursor.values_at(&call.args[0], &positions)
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
