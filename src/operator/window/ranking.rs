//! The functions of a row's place in its partition.

use super::chain::Marks;
use super::cursor::Cursor;
use crate::error::{Result, error};
use crate::expr::{WindowCall, WindowFunction};
use crate::vector::simd::simd;
use crate::vector::{Flat, Values, Vector};

fn minus(mut values: Vec<i64>, others: &[i64], plus: i64) -> Vec<i64> {
    simd!(values.iter_mut().zip(others).for_each(|(value, other)| *value += plus - other));
    values
}

pub fn rank(cursor: &mut Cursor, call: &WindowCall) -> Result<Vector> {
    let starts = cursor.partition_edges(false);
    let sizes = |cursor: &Cursor, plus| minus(cursor.partition_edges(true), &starts, plus);
    let shares = |parts: Vec<i64>, wholes: Vec<i64>| {
        Values::floats(parts.into_iter().zip(wholes).map(|(part, whole)| part as f64 / whole.max(1) as f64).collect())
    };
    Ok(match call.function {
        WindowFunction::RowNumber => minus(cursor.positions(1), &starts, 0).into(),
        WindowFunction::Rank => minus(cursor.peer_edges(false), &starts, 1).into(),
        WindowFunction::DenseRank => {
            let before = cursor.marks_before(&Marks::PeerStarts, &starts)?;
            minus(cursor.marks_before(&Marks::PeerStarts, &cursor.positions(1))?, &before, 0).into()
        }
        WindowFunction::PercentRank => shares(minus(cursor.peer_edges(false), &starts, 0), sizes(cursor, -1)).into(),
        WindowFunction::CumeDist => shares(minus(cursor.peer_edges(true), &starts, 0), sizes(cursor, 0)).into(),
        _ => {
            let (buckets, nulls) = (cursor.counts(&call.args[0])?, cursor.own.values(&call.args[0])?.nulls());
            let is_valid = |row| nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row));
            if buckets.iter().enumerate().any(|(row, &buckets)| buckets <= 0 && is_valid(row)) {
                return Err(error!(Value, "the argument of ntile must be greater than zero"));
            }
            let rows = minus(cursor.positions(0), &starts, 0).into_iter().zip(sizes(cursor, 0)).zip(buckets);
            let tiles: Vec<_> = rows.map(|((row, size), buckets)| tile(row, size, buckets.clamp(1, size))).collect();
            Flat::new(tiles, nulls).into()
        }
    })
}

/// The first buckets have one row more than the others.
fn tile(row: i64, size: i64, buckets: i64) -> i64 {
    let (small, larger) = (size / buckets, size % buckets);
    1 + if row < larger * (small + 1) { row / (small + 1) } else { (row - larger) / small }
}
