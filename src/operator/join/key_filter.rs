//! Sums up one key column of a build side as a runtime filter.

use std::sync::Arc;

use crate::error::Result;
use crate::expr::RuntimeFilter;
use crate::runtime::Context;
use crate::shuffle::Shuffle;
use crate::vector::{Bloom, KeyBitmap, KeyBitmapBuilder, Morsel, Scalar, Vector, hash, mask};

/// A bitmap of this size is made whatever the number of keys.
const FREE_BITMAP_BYTES: usize = 128 << 10;
/// Up to this much for each build row, a bitmap is no larger than a hash table with its keys and its Bloom filter.
const BITMAP_BYTES_PER_ROW: usize = 48;
/// A sparser one must fit the last-level cache, and be repaid by this many probe rows for each of its bytes.
const SPARSE_BITMAP_BYTES: usize = 16 << 20;
const PROBES_PER_SPARSE_BYTE: f64 = 2.0;
/// A Bloom filter is made only against this many probe rows for each build row.
const PROBES_PER_BLOOM_KEY: f64 = 3.0;
const MEMORY_SHARE: usize = 8;

/// The exact set of the column's values if they are integers that lie close enough, else a Bloom filter if it is
/// likely to pay. NULL is never in it.
pub fn key_filter(
    build: &Shuffle,
    column: usize,
    probe_rows: f64,
    context: &Arc<Context>,
) -> Result<Option<RuntimeFilter>> {
    let (rows, bounds) = (build.rows(), build.summary(column).bounds);
    let affordable = context.memory.unpinned_share() / MEMORY_SHARE;
    let sparse = SPARSE_BITMAP_BYTES.min((probe_rows / PROBES_PER_SPARSE_BYTE) as usize);
    let most_bytes = FREE_BITMAP_BYTES.max(rows * BITMAP_BYTES_PER_ROW).max(sparse).min(affordable);
    if let Some((least, greatest)) = bounds
        && KeyBitmap::bytes_for(least, greatest).is_some_and(|bytes| bytes <= most_bytes)
    {
        let bitmap = KeyBitmapBuilder::new(least, greatest, &context.memory)?;
        for_each_batch(build, column, context, |keys| bitmap.insert(&keys.flat().values))?;

        return Ok(Some(RuntimeFilter::Keys(Arc::new(bitmap.finish(&context.memory)?))));
    }
    if !context.settings.runtime_filters || rows as f64 * PROBES_PER_BLOOM_KEY > probe_rows || rows * 3 > affordable {
        return Ok(None);
    }
    let bloom = Bloom::new(rows, &context.memory)?;
    for_each_batch(build, column, context, |keys| {
        bloom.insert(&hash::hash_rows(std::slice::from_ref(keys), keys.len()))
    })?;
    Ok(Some(RuntimeFilter::Hashes { bloom, bounds: bounds.map(|(low, high)| (Scalar::Int(low), Scalar::Int(high))) }))
}

/// Visits the column's values that are not NULL, in parallel.
fn for_each_batch(
    build: &Shuffle,
    column: usize,
    context: &Arc<Context>,
    visit: impl Fn(&Vector) + Sync,
) -> Result<()> {
    context.map("gather the keys of a join", build.clone().pieces(), |piece| {
        let mut reader = piece.reader(context).of_columns(&[column]);
        while let Some(batch) = reader.next()? {
            let keys = batch.column(0);
            visit(&keys.nulls().map_or(keys.clone(), |valid| keys.take(&mask::to_rows(valid.inner()))));
        }
        Ok(())
    })?;
    Ok(())
}
