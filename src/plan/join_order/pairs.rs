//! Lists every pair of disjoint, connected sets of units that are linked to each other: DPccp, after Moerkotte and
//! Neumann.

use super::graph::{Set, members};

pub struct Pairs {
    links: Vec<Set>,
    found: Vec<(Set, Set)>,
    budget: usize,
}

impl Pairs {
    /// Smaller unions first; `None` if there are more than `budget`.
    pub fn of(links: Vec<Set>, budget: usize) -> Option<Vec<(Set, Set)>> {
        let units = links.len();
        // Even a chain, which has the fewest, has this many.
        if (units * units * units - units) / 6 > budget {
            return None;
        }
        let mut pairs = Self { links, found: Vec::new(), budget };
        for unit in (0..units).rev() {
            pairs.add_partners(1 << unit)?;
            pairs.grow(1 << unit, up_to(unit), None)?;
        }
        pairs.found.sort_by_key(|(a, b)| (a | b).count_ones());
        Some(pairs.found)
    }

    fn frontier(&self, set: Set, excluded: Set) -> Set {
        members(set).fold(0, |frontier, unit| frontier | self.links[unit]) & !excluded
    }

    /// Visits the connected supersets of `set`: as partners of `first`, or else as first halves.
    fn grow(&mut self, set: Set, excluded: Set, first: Option<Set>) -> Option<()> {
        let frontier = self.frontier(set, excluded);
        let mut more = frontier;
        while more != 0 {
            match first {
                Some(first) => self.add(first, set | more)?,
                None => self.add_partners(set | more)?,
            }
            self.grow(set | more, excluded | frontier, first)?;
            more = (more - 1) & frontier;
        }
        Some(())
    }

    fn add_partners(&mut self, first: Set) -> Option<()> {
        let excluded = first | up_to(first.trailing_zeros() as usize);
        let frontier = self.frontier(first, excluded);
        for unit in members(frontier) {
            self.add(first, 1 << unit)?;
            self.grow(1 << unit, excluded | (frontier & up_to(unit)), Some(first))?;
        }
        Some(())
    }

    fn add(&mut self, first: Set, second: Set) -> Option<()> {
        self.found.push((first, second));
        (self.found.len() <= self.budget).then_some(())
    }
}

/// The units from the first to this one.
fn up_to(unit: usize) -> Set {
    Set::MAX >> (Set::BITS as usize - 1 - unit)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn count(units: usize, linked: impl Fn(usize, usize) -> bool) -> Option<usize> {
        let links = (0..units).map(|a| (0..units).filter(|&b| a != b && linked(a, b)).map(|b| 1 << b).sum());
        Pairs::of(links.collect(), 10_000).map(|pairs| pairs.len())
    }

    #[test]
    fn counts_agree_with_the_closed_forms() {
        assert_eq!(count(8, |a, b| a.abs_diff(b) == 1), Some((512 - 8) / 6));
        assert_eq!(count(8, |a, b| a == 3 || b == 3), Some(7 * 64));
        assert_eq!(count(8, |_, _| true), Some(3025));
        assert_eq!(count(30, |_, _| true), None);
    }
}
