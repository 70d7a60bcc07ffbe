//! Remembers the groups of keys that have few possible values, by position: dictionary codes, and integers from a
//! narrow range. It is only a cache in front of the stored keys, so it can be dropped whenever the keys change shape.

use std::sync::Arc;

use crate::vector::simd::simd;
use crate::vector::{Flat, Shape, Vector, gather, mask};

const UNKNOWN: u32 = u32::MAX;
const CLAIMED: u32 = u32::MAX - 1;
/// Clearing this many slots costs about as much as hashing one row.
const SLOTS_PER_ROW: usize = 32;
/// So few slots stay in the first-level cache.
const SMALL: usize = 4096;

/// How one key's values become the numbers `0..size`.
#[derive(Clone)]
enum Domain {
    Codes(Arc<Flat>),
    /// The last number stands for NULL.
    Ints {
        least: i64,
        size: usize,
    },
}

impl Domain {
    fn of(key: &Vector, most: usize) -> Option<Self> {
        if !matches!(key.shape(), Shape::Flat) {
            return Some(Self::Codes(key.entries().clone()));
        }
        key.entries().values.width()?;
        let (least, greatest) = key.entries().int_bounds().unwrap_or_default();
        Self::ints(least, greatest, most)
    }

    fn ints(least: i128, greatest: i128, most: usize) -> Option<Self> {
        i64::try_from(greatest).ok()?;
        let least = i64::try_from(least).ok()?;
        Some(Self::Ints {
            least,
            size: usize::try_from(greatest - i128::from(least) + 2).ok().filter(|&size| size <= most)?,
        })
    }

    fn size(&self) -> usize {
        match self {
            Self::Codes(entries) => entries.len(),
            Self::Ints { size, .. } => *size,
        }
    }

    fn bounds(&self) -> Option<(i128, i128)> {
        let Self::Ints { least, size } = *self else { return None };
        Some((least.into(), i128::from(least) + size as i128 - 2))
    }

    fn covers(&self, other: &Self) -> bool {
        match (self, other, self.bounds().zip(other.bounds())) {
            (Self::Codes(own), Self::Codes(theirs), _) => Arc::ptr_eq(own, theirs),
            (.., Some((own, theirs))) => own.0 <= theirs.0 && theirs.1 <= own.1,
            _ => false,
        }
    }

    /// A domain for the values of `self` and `earlier`, with a margin for those not yet seen.
    fn widened(&self, earlier: Option<&Self>, most: usize) -> Self {
        let wider = self.bounds().zip(earlier.and_then(Self::bounds)).and_then(|(own, earlier)| {
            let (least, greatest) = (own.0.min(earlier.0), own.1.max(earlier.1));
            let margin = (greatest - least) / 16;
            Self::ints(least - margin, greatest + margin, most)
        });
        earlier.filter(|earlier| earlier.covers(self)).cloned().or(wider).unwrap_or_else(|| self.clone())
    }

    fn numbers(&self, key: &Vector) -> arrow::buffer::ScalarBuffer<u32> {
        let Self::Ints { least, size } = *self else {
            return if let Shape::Dictionary(codes) = key.shape() { codes.clone() } else { vec![0; key.len()].into() };
        };
        key.entries().offsets_from(least.into(), size as u32 - 1).into()
    }
}

pub struct DirectSlots {
    domains: Vec<Domain>,
    groups: Vec<u32>,
    /// How many slots have a group.
    learnt: usize,
    most_slots: usize,
    /// Rows seen, less what clearing the slots has cost. It keeps keys that never settle from being cached.
    credit: usize,
    batches_to_skip: u32,
}

impl DirectSlots {
    pub fn new(most_slots: usize) -> Self {
        Self { domains: Vec::new(), groups: Vec::new(), learnt: 0, most_slots, credit: 0, batches_to_skip: 0 }
    }

    pub fn bytes(&self) -> usize {
        self.groups.capacity() * size_of::<u32>()
    }

    pub fn is_small(&self) -> bool {
        !self.domains.is_empty()
            && self.groups.len() <= SMALL
            && self.domains.iter().all(|domain| domain.size() < SMALL / 8)
    }

    pub fn forget(&mut self) {
        self.domains.clear();
    }

    /// Whether keys that have no group here have none at all, where there are so many `groups`. Two codes may stand
    /// for one value, but two integers never do.
    pub fn knows_all(&self, groups: usize) -> bool {
        self.learnt == groups && self.has_only_integers()
    }

    fn has_only_integers(&self) -> bool {
        self.domains.iter().all(|domain| matches!(domain, Domain::Ints { .. }))
    }

    /// The slot of each row; `None` if these keys are better hashed. `stored` gives the keys of the `groups` so far.
    pub fn codes(
        &mut self,
        keys: &[Vector],
        rows: usize,
        groups: usize,
        stored: impl FnOnce() -> Vec<Vector>,
    ) -> Option<Vec<u32>> {
        self.credit += rows;
        if self.batches_to_skip > 0 || self.fit(keys).is_none() {
            self.batches_to_skip = self.batches_to_skip.checked_sub(1).unwrap_or(4);
            return None;
        }
        if self.learnt == 0 && (1..self.credit).contains(&groups) && self.has_only_integers() {
            self.credit -= groups;
            let stored = stored();
            if self.needed(&stored).is_some_and(|needed| self.covers(&needed)) {
                self.learn(&self.slots_of(&stored), &Vec::from_iter(0..groups as u32));
            }
        }
        Some(self.slots_of(keys))
    }

    fn needed(&self, keys: &[Vector]) -> Option<Vec<Domain>> {
        keys.iter().map(|key| Domain::of(key, self.most_slots)).collect()
    }

    fn covers(&self, needed: &[Domain]) -> bool {
        !self.domains.is_empty() && self.domains.iter().zip(needed).all(|(own, needed)| own.covers(needed))
    }

    fn slots_of(&self, keys: &[Vector]) -> Vec<u32> {
        let mut codes = self.domains[0].numbers(&keys[0]).to_vec();
        for (domain, key) in self.domains.iter().zip(keys).skip(1) {
            let (numbers, size) = (domain.numbers(key), domain.size() as u32);
            simd!(codes.iter_mut().zip(numbers.iter()).for_each(|(code, number)| *code = *code * size + number));
        }
        codes
    }

    /// Makes the domains cover `keys`, starting afresh if they did not.
    fn fit(&mut self, keys: &[Vector]) -> Option<()> {
        let needed = self.needed(keys)?;
        if self.covers(&needed) {
            return Some(());
        }
        let wider =
            needed.iter().enumerate().map(|(key, domain)| domain.widened(self.domains.get(key), self.most_slots));
        let domains: Vec<_> = wider.collect();
        let slots = domains.iter().try_fold(1usize, |slots, domain| slots.checked_mul(domain.size()));
        let slots = slots.filter(|&slots| slots <= self.most_slots)?;
        self.credit = self.credit.checked_sub(slots / SLOTS_PER_ROW)?;
        (self.domains, self.learnt) = (domains, 0);
        self.groups.clear();
        self.groups.resize(slots, UNKNOWN);
        Some(())
    }

    /// The group of each code, and the first row of each code whose group is unknown. Those must then be learnt.
    pub fn look_up(&mut self, codes: &[u32]) -> (Vec<u32>, Vec<u32>) {
        let ids = gather::take(&self.groups, codes);
        let mut unknown = mask::to_rows(&simd!(mask::test(&ids, |id| id == UNKNOWN)));
        let mut firsts = 0;
        for index in 0..unknown.len() {
            let row = unknown[index];
            unknown[firsts] = row;
            firsts +=
                usize::from(std::mem::replace(&mut self.groups[codes[row as usize] as usize], CLAIMED) == UNKNOWN);
        }
        unknown.truncate(firsts);
        (ids, unknown)
    }

    pub fn learn(&mut self, codes: &[u32], ids: &[u32]) {
        self.learnt += codes.len();
        codes.iter().zip(ids).for_each(|(&code, &id)| self.groups[code as usize] = id);
    }
}
