//! The states of an aggregate over many ranges of the same rows.
//!
//! Counts and exact sums are differences of running totals. Sums of floats, minima and maxima slide on two stacks,
//! which never subtract. Anything else, and ranges that go backwards, read a tree of the accumulator's states if
//! they overlap.

use arrow::buffer::NullBuffer;

use super::sorted::{count_before, valid_rows};
use crate::error::Result;
use crate::expr::{AggregateCall, AggregateFunction};
use crate::operator::aggregate::{Groups, accumulator, seeded};
use crate::operator::sort::{Key, KeyColumn};
use crate::vector::simd::{self, simd};
use crate::vector::{Batch, Flat, Int, Values, Vector, mask};

/// So many ranges walk the tree together.
const TREE_QUERIES: usize = 4096;

/// Ranges of rows, one for each result.
#[derive(Clone)]
pub struct Spans {
    pub starts: Vec<u32>,
    pub ends: Vec<u32>,
}

impl Spans {
    pub fn len(&self) -> usize {
        self.starts.len()
    }

    #[inline(always)]
    pub fn iter(&self) -> impl ExactSizeIterator<Item = (usize, usize)> {
        self.starts.iter().zip(&self.ends).map(|(&start, &end)| (start as usize, end as usize))
    }

    pub fn go_forward(&self) -> bool {
        let rises = |edges: &[u32]| simd!(edges.iter().zip(&edges[1..]).fold(true, |all, (a, b)| all & (a <= b)));
        rises(&self.starts) && rises(&self.ends)
    }

    pub fn mostly_repeat(&self) -> bool {
        let changes = |edges: &[u32]| simd!(edges.iter().zip(&edges[1..]).map(|(a, b)| u32::from(a != b)).sum::<u32>());
        self.len() > 1 && 2 * (changes(&self.starts) + changes(&self.ends) + 1) as usize <= self.len()
    }

    /// The spans without neighbours that repeat, and the number among them of each original one.
    pub fn without_repeats(&self) -> (Self, Vec<u32>) {
        let mut kept = Self { starts: Vec::new(), ends: Vec::new() };
        let numbers = self.starts.iter().zip(&self.ends).map(|(start, end)| {
            if kept.starts.last() != Some(start) || kept.ends.last() != Some(end) {
                kept.starts.push(*start);
                kept.ends.push(*end);
            }
            kept.len() as u32 - 1
        });
        let numbers = numbers.collect();
        (kept, numbers)
    }

    /// How many of `values` in each span are not NULL.
    pub fn counts(&self, values: Option<&Vector>) -> Vec<i64> {
        let Some(values) = values.filter(|values| values.nulls().is_some()) else {
            return simd!(simd::collect(self.iter().map(|(start, end)| (end - start) as i64)));
        };
        let before = count_before(&valid_rows(values), values.len());
        self.iter().map(|(start, end)| i64::from(before[end] - before[start])).collect()
    }
}

/// The state of `call` over each span of `args`, which hold its expressions.
pub fn fold(call: &AggregateCall, args: Batch, spans: &Spans) -> Result<Vec<Vector>> {
    let rows = args.rows();
    let args = args.into_columns();
    if call.function == AggregateFunction::Count {
        return Ok(vec![spans.counts(args.first()).into()]);
    }
    if let Some(values) = fold_directly(&call.function, &args[0], spans) {
        let valid = simd!(mask::test(&spans.counts(args.first()), |count| count > 0));
        return Ok(vec![Flat::new(values, Some(NullBuffer::new(valid))).into()]);
    }
    let (distinct, numbers) = spans.without_repeats();
    if distinct.ends.iter().zip(distinct.starts.iter().skip(1)).all(|(end, next)| end <= next) {
        return Ok(fold_apart(call, &args, &distinct)?.select(numbers).into_columns());
    }
    let mut leaves = accumulator(call);
    leaves.update(Groups { ids: &Vec::from_iter(0..rows as u32), count: rows }, &args)?;
    fold_states(call, Batch::new(leaves.take_states(rows)?, rows), spans)
}

/// Spans that share no row are groups.
fn fold_apart(call: &AggregateCall, args: &[Vector], spans: &Spans) -> Result<Batch> {
    let (mut rows, mut ids, count) = (Vec::new(), Vec::new(), spans.len());
    for (id, (start, end)) in (0..).zip(spans.iter()) {
        rows.extend(start as u32..end as u32);
        ids.resize(rows.len(), id);
    }
    let mut groups = seeded(call, count)?;
    if !rows.is_empty() {
        groups.update(Groups { ids: &ids, count }, &args.iter().map(|arg| arg.take(&rows)).collect::<Vec<_>>())?;
    }
    Ok(Batch::new(groups.take_states(count)?, count))
}

/// The results of states that [`fold`] gave.
pub fn finish(call: &AggregateCall, mut states: Vec<Vector>) -> Result<Vector> {
    use AggregateFunction::{Count, Max, Min, Sum};
    let may_overflow = call.function == Sum && matches!(states[0].entries().values, Values::I128(_));
    if matches!(call.function, Count | Sum | Min | Max) && !may_overflow {
        return Ok(states.remove(0));
    }
    let (count, mut all) = (states[0].len(), accumulator(call));
    all.merge(Groups { ids: &Vec::from_iter(0..count as u32), count }, &states)?;
    all.finish(count)
}

fn fold_directly(function: &AggregateFunction, values: &Vector, spans: &Spans) -> Option<Values> {
    use AggregateFunction::{Max, Min, Sum};
    let flat = values.flat();
    match (function, &flat.values) {
        (Sum, Values::I32(ints)) => Some(differences::<_, i64>(ints, &flat, spans)),
        (Sum, Values::I64(ints)) => {
            let bits = simd!(ints.iter().fold(0, |all, int| all | int.magnitude())).magnitude_bits();
            let fits = (ints.len() as u128) << bits <= i64::MAX as u128;
            Some(if fits {
                differences::<_, i64>(ints, &flat, spans)
            } else {
                differences::<_, i128>(ints, &flat, spans)
            })
        }
        (Sum, Values::Float(floats)) if spans.go_forward() => {
            let present = flat.nulls.as_ref().map(|valid| {
                valid.iter().zip(floats).map(|(valid, &float)| if valid { float } else { 0.0 }).collect::<Vec<_>>()
            });
            Some(Values::floats(slide(present.as_deref().unwrap_or(floats), spans, 0.0, |a, b| a + b)))
        }
        (Min | Max, _) if spans.go_forward() => {
            let keys = KeyColumn::new(values, Key { descending: *function == Max, ..Key::ascending(0) });
            Some(values.take(&least_rows(&keys, spans)).flat().values.clone())
        }
        _ => None,
    }
}

/// The sum of all `ints` must fit `S`.
fn differences<T: Int, S: Int>(ints: &[T], flat: &Flat, spans: &Spans) -> Values {
    let (mut before, mut total) = (Vec::with_capacity(ints.len() + 1), S::from(0));
    before.push(total);
    before.extend(ints.iter().enumerate().map(|(row, int)| {
        total = total.add_wrapping(if flat.is_valid(row) { int.cast() } else { S::from(0) });
        total
    }));
    spans.iter().map(|(start, end)| before[end].sub_wrapping(before[start])).collect::<Vec<S>>().into()
}

/// The row that comes first by `keys` in each span, or any row if the span is empty.
fn least_rows(keys: &KeyColumn, spans: &Spans) -> Vec<u32> {
    if matches!(keys.flat.values, Values::I32(_) | Values::I64(_)) {
        // A NULL shares its code with the last value of the type, and must lose to that.
        let is_null = |row: usize| i128::from(!keys.flat.is_valid(row)) << 32;
        let words = keys
            .coarse(&[])
            .into_iter()
            .enumerate()
            .map(|(row, code)| i128::from(code) << 33 | is_null(row) | row as i128);
        let least = slide(&words.collect::<Vec<_>>(), spans, i128::MAX << 32 & i128::MAX, i128::min);
        return least.into_iter().map(|word| word as u32).collect();
    }
    let first = |a: Option<u32>, b: Option<u32>| match (a, b) {
        (Some(a), Some(b)) => Some(if keys.compare(b as usize, keys, a as usize).is_lt() { b } else { a }),
        _ => a.or(b),
    };
    let rows: Vec<_> = (0..keys.flat.len() as u32).map(Some).collect();
    slide(&rows, spans, None, first).into_iter().map(|row| row.unwrap_or(0)).collect()
}

/// Folds spans that go forward. Each is a stored suffix that ends at `middle`, and a running fold from there on.
fn slide<T: Copy>(values: &[T], spans: &Spans, neutral: T, combine: impl Fn(T, T) -> T) -> Vec<T> {
    let mut suffixes = vec![neutral; values.len() + 1];
    let (mut middle, mut reached, mut running) = (0, 0, neutral);
    let folded = spans.iter().map(|(start, end)| {
        if start > middle {
            (middle, reached, running) = (end, end, neutral);
            let mut suffix = neutral;
            for (slot, &value) in suffixes[start..end].iter_mut().zip(&values[start..end]).rev() {
                suffix = combine(value, suffix);
                *slot = suffix;
            }
        }
        while reached < end {
            (running, reached) = (combine(running, values[reached]), reached + 1);
        }
        combine(suffixes[start], running)
    });
    folded.collect()
}

/// Merges the `states` in each span, from left to right.
pub fn fold_states(call: &AggregateCall, states: Batch, spans: &Spans) -> Result<Vec<Vector>> {
    let (spans, numbers) = spans.without_repeats();
    let longest = spans.iter().map(|(start, end)| end - start).max().unwrap_or(0);
    let mut levels = vec![states];
    while 1 << levels.len() <= longest {
        let (below, mut pairs) = (&levels[levels.len() - 1], accumulator(call));
        let (ids, count) = (Vec::from_iter((0..below.rows() as u32).map(|row| row / 2)), below.rows().div_ceil(2));
        pairs.merge(Groups { ids: &ids, count }, &below.clone().into_columns())?;
        levels.push(Batch::new(pairs.take_states(count)?, count));
    }
    let chunks = spans.starts.chunks(TREE_QUERIES).zip(spans.ends.chunks(TREE_QUERIES));
    let parts = chunks.map(|(starts, ends)| walk_tree(call, &levels, starts.to_vec(), ends.to_vec()));
    Ok(Batch::concat(&parts.collect::<Result<Vec<_>>>()?).select(numbers).into_columns())
}

fn walk_tree(call: &AggregateCall, levels: &[Batch], mut starts: Vec<u32>, mut ends: Vec<u32>) -> Result<Batch> {
    let count = starts.len();
    let (mut lefts, mut rights) = (Vec::new(), Vec::new());
    for level in levels {
        let (mut left, mut right): ((Vec<_>, Vec<_>), (Vec<_>, Vec<_>)) = Default::default();
        for (id, (start, end)) in (0..).zip(starts.iter_mut().zip(&mut ends)) {
            if *start < *end && *start % 2 == 1 {
                left.extend([(id, *start)]);
                *start += 1;
            }
            if *start < *end && *end % 2 == 1 {
                *end -= 1;
                right.extend([(id, *end)]);
            }
            (*start, *end) = (*start / 2, *end / 2);
        }
        lefts.push((left.0, level.select(left.1)));
        rights.push((right.0, level.select(right.1)));
    }
    let mut merged = seeded(call, count)?;
    for (ids, states) in lefts.into_iter().chain(rights.into_iter().rev()).filter(|(ids, _)| !ids.is_empty()) {
        merged.merge(Groups { ids: &ids, count }, &states.into_columns())?;
    }
    Ok(Batch::new(merged.take_states(count)?, count))
}
