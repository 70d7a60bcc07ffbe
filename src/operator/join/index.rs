//! Decides where each build row goes, and finds the candidates of each probe row.

use std::ops::Range;
use std::sync::Arc;

use arrow::buffer::{BooleanBuffer, NullBuffer};

use super::directory::{Directory, tag_of};
use super::sorted::{MergeIndex, RangeIndex, order_keys};
use super::{JoinSpec, Side};
use crate::error::Result;
use crate::runtime::{Context, unwind_if_cancelled};
use crate::vector::simd::{self, simd};
use crate::vector::{Batch, KeyBitmap, gather, hash, mask};

/// Ranges of build rows that may match some probe rows. None is empty, and the probe rows ascend.
#[derive(Default)]
pub struct Candidates {
    pub rows: Vec<u32>,
    pub starts: Vec<u32>,
    /// `None` if each range is one row.
    pub ends: Option<Vec<u32>>,
}

impl FromIterator<(u32, Range<usize>)> for Candidates {
    fn from_iter<I: IntoIterator<Item = (u32, Range<usize>)>>(ranges: I) -> Self {
        let ranges = ranges.into_iter().filter(|(_, range)| !range.is_empty());
        let (rows, starts, ends) = ranges.map(|(row, range)| (row, range.start as u32, range.end as u32)).collect();
        Self { rows, starts, ends: Some(ends) }
    }
}

/// The blocks of a build side, in groups that one task handles.
pub type Blocks = [Vec<Batch>];
/// The row of the table that each row of each block becomes.
pub type Places = Vec<Vec<Vec<u32>>>;

pub enum Index {
    /// Key number `key` is found by its rank in a bitmap. Without a directory, that rank is its only row.
    Dense {
        key: usize,
        bitmap: Arc<KeyBitmap>,
        directory: Option<Directory>,
    },
    Hashed {
        directory: Directory,
        last_slot: u32,
    },
    Merge(MergeIndex),
    Range(RangeIndex),
    /// Each of this many build rows is a candidate.
    All(usize),
}

fn key_hashes(spec: &JoinSpec, side: Side, batch: &Batch) -> Vec<u64> {
    let keys: Vec<_> = spec.key_places(side).into_iter().map(|place| batch.column(place)).collect();
    hash::hash_rows(&keys, batch.rows())
}

fn hash_slots(hashes: &[u64], last_slot: u32) -> Vec<u32> {
    simd!(simd::collect(hashes.iter().map(|&hash| hash as u32 & last_slot)))
}

/// The columns of `side` in the first inequality that bounds the build side from above, and from below.
fn bounding_places(spec: &JoinSpec, build: Side, side: Side) -> [Option<usize>; 2] {
    [build, build.other()].map(|lesser| {
        spec.inequalities.iter().find(|bound| bound.lesser == lesser).map(|bound| bound.places[side as usize])
    })
}

fn set_rows(bits: Option<BooleanBuffer>, rows: usize) -> Vec<u32> {
    bits.map_or_else(|| (0..rows as u32).collect(), |bits| mask::to_rows(&bits))
}

fn each_block<T: Send>(
    stage: &str,
    blocks: &Blocks,
    context: &Arc<Context>,
    of: impl Fn(&Batch) -> T + Sync,
) -> Result<Vec<Vec<T>>> {
    context.map(stage, blocks.iter().collect(), |group| Ok(group.iter().map(&of).collect()))
}

/// Deals one place for each row, in the order of the blocks, back to the blocks.
fn dealt(blocks: &Blocks, places: impl IntoIterator<Item = u32>) -> Places {
    let mut places = places.into_iter();
    blocks
        .iter()
        .map(|group| group.iter().map(|block| places.by_ref().take(block.rows()).collect()).collect())
        .inspect(|_| unwind_if_cancelled())
        .collect()
}

/// Finishes a directory into which each block's rows were counted, as their slots and ranks.
fn placed(
    directory: &mut Directory,
    counted: Vec<Vec<(Vec<u32>, Vec<u32>)>>,
    context: &Arc<Context>,
) -> Result<Places> {
    directory.finish(context)?;
    let place = |(slots, mut ranks): (Vec<u32>, Vec<u32>)| {
        directory.place(&slots, &mut ranks);
        ranks
    };
    context.map("place the rows of a join table", counted, |group| Ok(group.into_iter().map(place).collect()))
}

impl Index {
    pub fn dense(
        key: usize,
        place: usize,
        bitmap: Arc<KeyBitmap>,
        blocks: &Blocks,
        context: &Arc<Context>,
    ) -> Result<(Self, Places)> {
        let ranks = |block: &Batch| {
            let keys = block.column(place).flat();
            let mut ranks = bitmap.ranks(&bitmap.offsets(&keys.values));
            // NULLs get a slot of their own, which no probe row finds.
            keys.nulls
                .iter()
                .for_each(|valid| (!valid.inner()).set_indices().for_each(|row| ranks[row] = bitmap.len() as u32));
            ranks
        };
        if blocks.iter().flatten().map(Batch::rows).sum::<usize>() == bitmap.len() {
            let places = each_block("place the rows of a join table", blocks, context, ranks)?;
            return Ok((Self::Dense { key, bitmap, directory: None }, places));
        }
        let mut directory = Directory::new(bitmap.len() + 1, context)?;
        let counted = each_block("count the keys of a join table", blocks, context, |block| {
            let slots = ranks(block);
            let ranks = directory.add(&slots, |_| 0);
            (slots, ranks)
        })?;
        let places = placed(&mut directory, counted, context)?;
        Ok((Self::Dense { key, bitmap, directory: Some(directory) }, places))
    }

    pub fn hashed(
        spec: &JoinSpec,
        build: Side,
        blocks: &Blocks,
        is_hot: bool,
        context: &Arc<Context>,
    ) -> Result<(Self, Places)> {
        /// Few rows get up to this many slots, so that a probe seldom meets another key.
        const SPARE_SLOTS: usize = 16 << 10;
        /// Where most probes are for one key, its slot stays cached, and they would all pay for a neighbour in it.
        const SPARE_SLOTS_IF_HOT: usize = 1 << 20;
        let rows: usize = blocks.iter().flatten().map(Batch::rows).sum();
        let spare = match is_hot {
            true => (rows * 32).min(SPARE_SLOTS_IF_HOT).min(context.memory.share() / 256),
            false => (rows * 8).min(SPARE_SLOTS),
        };
        let slots = rows.max(spare).next_power_of_two();
        let (mut directory, last_slot) = (Directory::new(slots, context)?, (slots - 1) as u32);
        let counted = each_block("hash the keys of a join table", blocks, context, |block| {
            let hashes = key_hashes(spec, build, block);
            let slots = hash_slots(&hashes, last_slot);
            let ranks = directory.add(&slots, |row| tag_of(hashes[row]));
            (slots, ranks)
        })?;
        let places = placed(&mut directory, counted, context)?;
        Ok((Self::Hashed { directory, last_slot }, places))
    }

    pub fn merge(spec: &JoinSpec, build: Side, blocks: &Blocks) -> (Self, Places) {
        let hashes: Vec<_> = each_of(blocks).flat_map(|block| key_hashes(spec, build, block)).collect();
        let (index, places) = MergeIndex::new(&hashes);
        (Self::Merge(index), dealt(blocks, places))
    }

    pub fn keyless(spec: &JoinSpec, build: Side, blocks: &Blocks) -> (Self, Places) {
        let [low, high] = bounding_places(spec, build, build);
        let Some((low, high)) = low.or(high).zip(high.or(low)) else {
            return (Self::All(blocks.iter().flatten().map(Batch::rows).sum()), dealt(blocks, 0..));
        };
        let keys = |place| {
            let mut keys = Vec::with_capacity(blocks.iter().flatten().map(Batch::rows).sum());
            each_of(blocks).for_each(|block| keys.extend(order_keys(&block.column(place))));
            keys
        };
        let (index, places) = RangeIndex::new(&keys(low), &keys(high));
        (Self::Range(index), dealt(blocks, places))
    }

    /// The key whose equality the index itself makes sure of.
    pub fn exact_key(&self) -> Option<usize> {
        if let Self::Dense { key, .. } = self { Some(*key) } else { None }
    }

    pub fn candidates(&self, spec: &JoinSpec, probe: Side, batch: &Batch) -> Candidates {
        match self {
            Self::Dense { key, bitmap, directory } => {
                let (offsets, found) = find(bitmap, batch, spec.keys[*key].places[probe as usize]);
                let rows = mask::to_rows(&found);
                let starts =
                    bitmap.ranks(&if rows.len() == offsets.len() { offsets } else { gather::take(&offsets, &rows) });
                match directory {
                    None => Candidates { rows, starts, ends: None },
                    Some(directory) => directory.ranges(rows, &starts),
                }
            }
            Self::Hashed { directory, last_slot } => {
                let hashes = key_hashes(spec, probe, batch);
                directory.tagged_ranges(&hash_slots(&hashes, *last_slot), &hashes, spec.matchable(probe, batch))
            }
            Self::Merge(index) => {
                index.candidates(set_rows(spec.matchable(probe, batch), batch.rows()), &key_hashes(spec, probe, batch))
            }
            Self::Range(index) => {
                let columns =
                    bounding_places(spec, probe.other(), probe).map(|place| place.map(|place| batch.column(place)));
                let [a, b] = columns.each_ref().map(|column| column.as_ref().and_then(|column| column.nulls()));
                let rows =
                    set_rows(NullBuffer::union(a.as_ref(), b.as_ref()).map(NullBuffer::into_inner), batch.rows());
                let [ceilings, floors] = columns.map(|column| column.as_ref().map(order_keys));
                index.candidates(&rows, ceilings.as_deref(), floors.as_deref())
            }
            Self::All(build_rows) => (0..batch.rows() as u32).map(|row| (row, 0..*build_rows)).collect(),
        }
    }
}

/// The offset of each row's key in the bitmap, and whether it is there.
pub fn find(bitmap: &KeyBitmap, batch: &Batch, place: usize) -> (Vec<u32>, BooleanBuffer) {
    let keys = batch.column(place).flat();
    let offsets = bitmap.offsets(&keys.values);
    let found = bitmap.contains_offsets(&offsets);
    (offsets, keys.nulls.as_ref().map_or(found.clone(), |valid| &found & valid.inner()))
}

/// For a pass over a whole side on one thread, which is too long to wait for.
fn each_of(blocks: &Blocks) -> impl Iterator<Item = &Batch> {
    blocks.iter().flatten().inspect(|_| unwind_if_cancelled())
}
