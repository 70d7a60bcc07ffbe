//! Numbers the distinct keys of an aggregation, in order of first appearance.
//!
//! Four steps, each of which hands only some rows to the next: runs of equal keys are cut to their first row; keys that
//! keep ascending are new; keys with few possible values are looked up by position; what is left is hashed. Groups
//! that were known to be new enter the hash table only if it is ever asked.

use super::direct::DirectSlots;
use crate::expr::same_values;
use crate::runtime::Pulse;
use crate::vector::simd::{prefetch, simd};
use crate::vector::{CACHED_BYTES, GrowingColumn, Int, Physical, Vector, gather, hash, mask, with_ints};

/// How many rows at the start of a batch tell whether its keys come in runs.
const RUN_SAMPLE: usize = 64;
/// Runs are looked for in only one batch in so many while there are none.
const RUN_PATIENCE: u32 = 8;
const LEAST_SLOTS: usize = 256;

pub struct GroupIds {
    keys: Vec<GrowingColumn>,
    count: usize,
    /// Of the groups that are in the slots, which come first.
    hashes: Vec<u64>,
    /// Open addressing. A slot is empty (0), or has 32 bits of the hash above the group's id plus one.
    slots: Vec<u64>,
    /// The last group's first integer key, while that has only ascended.
    greatest: Option<i128>,
    direct: DirectSlots,
    batches_until_run_check: u32,
    /// The rows that were left after runs were cut.
    lookups: usize,
}

#[inline(always)]
fn tag(hash: u64) -> u64 {
    hash >> 16 << 32
}

impl GroupIds {
    pub fn new(keys: &[Physical], direct_slots: usize) -> Self {
        Self {
            keys: keys.iter().map(|&physical| GrowingColumn::new(physical)).collect(),
            count: 0,
            hashes: Vec::new(),
            greatest: Some(i128::MIN),
            slots: Vec::new(),
            direct: DirectSlots::new(direct_slots),
            batches_until_run_check: 0,
            lookups: 0,
        }
    }

    /// With no keys there is always exactly one group.
    pub fn len(&self) -> usize {
        if self.keys.is_empty() { 1 } else { self.count }
    }

    pub fn lookups(&self) -> usize {
        self.lookups
    }

    pub fn bytes(&self) -> usize {
        let own = (self.hashes.capacity() + self.slots.capacity()) * size_of::<u64>();
        own + self.direct.bytes() + self.keys.iter().map(GrowingColumn::bytes).sum::<usize>()
    }

    /// The key of each group. No groups are left afterwards.
    pub fn take_keys(&mut self) -> Vec<Vector> {
        if !self.hashes.is_empty() {
            self.hashes.clear();
            self.slots.fill(0);
        }
        (self.count, self.greatest) = (0, Some(i128::MIN));
        self.direct.forget();
        self.lookups = 0;
        self.keys.iter_mut().map(|key| key.take().into()).collect()
    }

    /// The group of each row. New keys get new groups.
    pub fn assign(&mut self, keys: &[Vector], rows: usize) -> Vec<u32> {
        if keys.is_empty() {
            return vec![0; rows];
        }
        let Some(starts) = self.run_starts(keys, rows) else { return self.look_up(keys, rows) };
        let first_rows: Vec<_> =
            std::iter::once(0).chain(mask::to_rows(&starts).into_iter().map(|row| row + 1)).collect();
        let firsts: Vec<_> = keys.iter().map(|key| key.take(&first_rows)).collect();
        let by_run = self.look_up(&firsts, first_rows.len());
        let (mut ids, mut run) = (Vec::with_capacity(rows), 0);
        ids.push(by_run[0]);
        ids.extend(mask::to_bytes(&starts).into_iter().map(|starts_run| {
            run += usize::from(starts_run);
            by_run[run]
        }));
        ids
    }

    /// For each row but the first, whether its key differs from the one before; `None` if most do.
    fn run_starts(&mut self, keys: &[Vector], rows: usize) -> Option<arrow::buffer::BooleanBuffer> {
        if rows <= RUN_SAMPLE || self.batches_until_run_check > 0 {
            self.batches_until_run_check = self.batches_until_run_check.saturating_sub(1);
            return None;
        }
        let repeats = |len: usize| {
            let of_key = keys.iter().map(|key| same_values(&key.slice(1, len), &key.slice(0, len)));
            of_key.reduce(|a, b| &a & &b).expect("there is a key")
        };
        // Few groups are found quicker by position than by comparing neighbours.
        if self.direct.is_small() || repeats(RUN_SAMPLE).count_set_bits() * 3 < RUN_SAMPLE {
            self.batches_until_run_check = RUN_PATIENCE;
            return None;
        }
        Some(!&repeats(rows - 1))
    }

    fn look_up(&mut self, keys: &[Vector], rows: usize) -> Vec<u32> {
        self.lookups += rows;
        if let Some(ids) = self.ascending(keys, rows) {
            return ids;
        }
        let stored = || self.keys.iter_mut().map(|key| key.copy().into()).collect();
        let Some(codes) = self.direct.codes(keys, rows, self.count, stored) else {
            return self.hash_look_up(keys, rows);
        };
        let (ids, unknown) = self.direct.look_up(&codes);
        if unknown.is_empty() {
            return ids;
        }
        let new_keys: Vec<_> = keys.iter().map(|key| key.take(&unknown)).collect();
        let new_ids = match self.direct.knows_all(self.count) {
            true => self.append(&new_keys).collect(),
            false => self.hash_look_up(&new_keys, unknown.len()),
        };
        self.direct.learn(&gather::take(&codes, &unknown), &new_ids);
        self.direct.look_up(&codes).0
    }

    /// The groups of rows whose first integer key goes on ascending. The first row may be of the last group.
    fn ascending(&mut self, keys: &[Vector], rows: usize) -> Option<Vec<u32>> {
        let greatest = self.greatest.take()?;
        let key = keys.iter().find(|key| key.physical() == Physical::Int).filter(|key| key.nulls().is_none())?.flat();
        let (first, last) = with_ints!(&key.values, ints => {
            let ends = (ints.first()?.wide(), ints.last()?.wide());
            simd!(ints.iter().zip(&ints[1..]).fold(true, |all, (key, next)| all & (key < next))).then_some(ends)?
        });
        let is_known = first <= greatest;
        if is_known {
            let last_group = [self.count.checked_sub(1)? as u32];
            let mut columns = self.keys.iter_mut().zip(keys);
            let is_last =
                columns.all(|(stored, key)| stored.same_as(&key.slice(0, 1).flat().packed(), &last_group).value(0));
            is_last.then_some(())?;
        }
        let known = usize::from(is_known);
        let new = self.append(&keys.iter().map(|key| key.slice(known, rows - known)).collect::<Vec<_>>());
        self.greatest = Some(last);
        Some((new.start - known as u32..new.end).collect())
    }

    /// Makes a group of each row, without hashing it.
    fn append(&mut self, keys: &[Vector]) -> std::ops::Range<u32> {
        self.keys.iter_mut().zip(keys).for_each(|(stored, key)| stored.append(&key.flat().packed()));
        let first = self.count as u32;
        self.count += keys[0].len();
        first..self.count as u32
    }

    /// Takes the first group with the row's tag, then checks the keys column by column. The rare row whose key
    /// differs goes round again, passing over one more group with that tag.
    fn hash_look_up(&mut self, keys: &[Vector], rows: usize) -> Vec<u32> {
        if self.hashes.len() < self.count {
            let stored: Vec<_> = self.keys.iter_mut().map(|key| key.copy().into()).collect();
            let room = std::mem::take(&mut self.slots).len() / 2;
            self.hashes = hash::hash_rows(&stored, self.count);
            self.make_room(room.saturating_sub(self.count).max(rows));
        }
        self.make_room(rows);
        let keys: Vec<_> = keys.iter().map(Vector::simple).collect();
        let hashes = hash::hash_rows(&keys, rows);
        let (mut ids, mut wrong) = self.try_groups(&keys, &hashes, 0);
        let mut passed = 0;
        while !wrong.is_empty() {
            passed += 1;
            let keys: Vec<_> = keys.iter().map(|key| key.take(&wrong)).collect();
            let (next_ids, still_wrong) = self.try_groups(&keys, &gather::take(&hashes, &wrong), passed);
            wrong.iter().zip(next_ids).for_each(|(&row, id)| ids[row as usize] = id);
            wrong = gather::take(&wrong, &still_wrong);
        }
        ids
    }

    /// The likely group of each row, and the rows for which it proved wrong.
    fn try_groups(&mut self, keys: &[Vector], hashes: &[u64], passed: usize) -> (Vec<u32>, Vec<u32>) {
        let (ids, new_rows) = self.probe(hashes, passed);
        self.hashes.extend(new_rows.iter().map(|&row| hashes[row as usize]));
        self.count = self.hashes.len();
        let mut same = mask::filled(true, ids.len());
        for (stored, key) in self.keys.iter_mut().zip(keys) {
            let key = key.flat();
            if new_rows.len() == ids.len() {
                stored.append(&key);
            } else {
                stored.append(&key.take(&new_rows));
                same = &same & &stored.same_as(&key, &ids);
            }
        }
        (ids, mask::to_rows(&!&same))
    }

    fn probe(&mut self, hashes: &[u64], passed: usize) -> (Vec<u32>, Vec<u32>) {
        let (slots, first_new) = (&mut self.slots[..], self.hashes.len());
        let (last, is_large) = (slots.len() - 1, size_of_val(slots) > CACHED_BYTES);
        let (mut ids, mut new_rows, mut added) = (vec![0; hashes.len()], vec![0; hashes.len() + 1], 0);
        for (row, &hash) in hashes.iter().enumerate() {
            if is_large {
                prefetch(slots, hashes.get(row + 16).map_or(0, |&ahead| ahead as usize & last));
            }
            let (mut at, mut to_pass) = (hash as usize & last, passed);
            // "Empty" and "found" leave by one branch, because which of them it will be cannot be predicted.
            while (slots[at] != 0) & ((slots[at] ^ tag(hash)) >> 32 != 0 || to_pass > 0) {
                to_pass -= usize::from((slots[at] ^ tag(hash)) >> 32 == 0);
                at = (at + 1) & last;
            }
            let is_new = slots[at] == 0;
            slots[at] = std::hint::select_unpredictable(is_new, tag(hash) | (first_new + added + 1) as u64, slots[at]);
            ids[row] = slots[at] as u32 - 1;
            new_rows[added] = row as u32;
            added += usize::from(is_new);
        }
        new_rows.truncate(added);
        (ids, new_rows)
    }

    /// Makes sure that `more` new groups would leave the slots at most half full; a quarter while they are cached.
    pub fn make_room(&mut self, more: usize) {
        let groups = self.hashes.len() + more;
        let sparse = (groups * 4).next_power_of_two().clamp(LEAST_SLOTS, CACHED_BYTES / size_of::<u64>());
        let wanted = (groups * 2).next_power_of_two().max(sparse);
        if wanted <= self.slots.len() {
            return;
        }
        self.slots = vec![0; wanted];
        let mut pulse = Pulse::default();
        for (id, &hash) in self.hashes.iter().enumerate() {
            pulse.beat();
            prefetch(&self.slots, self.hashes.get(id + 16).map_or(0, |&ahead| ahead as usize & (wanted - 1)));
            let mut at = hash as usize & (wanted - 1);
            while self.slots[at] != 0 {
                at = (at + 1) & (wanted - 1);
            }
            self.slots[at] = tag(hash) | (id + 1) as u64;
        }
    }
}
