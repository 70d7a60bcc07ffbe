//! Streams probe rows past a join table.

use std::ops::Range;
use std::sync::Arc;

use super::index::{Candidates, find};
use super::{JoinSpec, JoinTable, Side};
use crate::error::Result;
use crate::operator::{Operator, Output};
use crate::vector::{Batch, KeyBitmap, Morsel, gather, mask};

/// The rest of a probe batch is given to an idle worker if it will yield more batches of pairs than this.
const BATCHES_WORTH_SHARING: usize = 16;
/// Short ranges are written this many pairs at a time, so that their lengths cause no branch.
const BURST: usize = 4;
/// In a range longer than this, it pays to pass over build rows whose match is already known.
const LONG_RANGE: u32 = 32;

pub enum Probe {
    Table(Arc<JoinTable>),
    /// The right side's keys alone answer a join that only asks whether a left row has a match.
    Keys(Arc<JoinSpec>, Arc<KeyBitmap>),
}

impl Probe {
    /// The probe that needs no table, if there is one.
    pub fn of_keys(spec: &Arc<JoinSpec>, build: Side, bitmaps: &[Option<Arc<KeyBitmap>>]) -> Option<Self> {
        let [Some(bitmap)] = bitmaps else { return None };
        let asks_existence = !spec.yields_pairs && spec.residual.is_none() && !spec.marks(build);
        asks_existence.then(|| Self::Keys(spec.clone(), bitmap.clone()))
    }
}

impl Operator for Probe {
    fn apply(&self, batch: Batch) -> Result<Output> {
        Ok(match self {
            Self::Table(table) => Output::Morsel(Box::new(Matches::new(table, batch))),
            Self::Keys(spec, bitmap) => {
                let (_, found) = find(bitmap, &batch, spec.keys[0].places[Side::Left as usize]);
                Output::Batch(spec.yield_alone(Side::Left, &batch, &found))
            }
        })
    }
}

/// What one probe batch yields: its pairs, a batch at a time, and then its rows that count alone.
pub(super) struct Matches {
    table: Arc<JoinTable>,
    batch: Batch,
    pending: Candidates,
    cursor: usize,
    /// How many candidates of one probe row are tried before the next row's. Where one match settles a row, this
    /// starts small and doubles with each round.
    stride: usize,
    /// The probe rows that have a match, if the join asks.
    settled: Vec<bool>,
    /// The probe rows that are still to be yielded alone by this morsel.
    own_rows: Range<usize>,
}

impl Matches {
    pub fn new(table: &Arc<JoinTable>, batch: Batch) -> Self {
        let (spec, probe, rows) = (&table.spec, table.build.other(), batch.rows());
        let stops_early = !spec.yields_pairs && spec.marks(probe);
        Self {
            pending: table.index.candidates(spec, probe, &batch),
            cursor: 0,
            stride: if stops_early { 2 } else { usize::MAX },
            settled: vec![false; if spec.marks(probe) { rows } else { 0 }],
            own_rows: 0..if spec.marks(probe) { rows } else { 0 },
            table: table.clone(),
            batch,
        }
    }

    /// The next candidate pairs, as probe rows and build rows.
    fn next_pairs(&mut self) -> (Vec<u32>, Vec<u32>) {
        let Candidates { rows, starts, ends } = &mut self.pending;
        let Some(ends) = ends else { return (std::mem::take(rows), std::mem::take(starts)) };
        let most = 2 * self.table.batch_rows;
        let (mut probe_rows, mut build_rows, mut len) = (vec![0; most + BURST], vec![0; most + BURST], 0);
        let mut at = self.cursor;
        let known = self.table.marks.as_ref().filter(|_| !self.table.spec.yields_pairs);
        while at < rows.len() && len < most {
            // Most ranges are a row or two, and need none of the care below.
            if known.is_none()
                && self.stride == usize::MAX
                && len + BURST <= most
                && ends[at] - starts[at] <= BURST as u32
            {
                let ranges = rows[at..].iter().zip(&starts[at..]).zip(&ends[at..]);
                for ((&row, &first), &end) in ranges {
                    let count = (end - first) as usize;
                    if count > BURST || len + BURST > most {
                        break;
                    }
                    probe_rows[len..len + BURST].copy_from_slice(&[row; BURST]);
                    build_rows[len..len + BURST].copy_from_slice(&[first, first + 1, first + 2, first + 3]);
                    (at, len) = (at + 1, len + count);
                }
                continue;
            }
            if let Some(marks) = known.filter(|_| ends[at] - starts[at] > LONG_RANGE) {
                starts[at] = marks.next_unset(starts[at], ends[at]);
                (probe_rows[len], build_rows[len]) = (rows[at], starts[at]);
                if starts[at] < ends[at] {
                    (starts[at], len) = (starts[at] + 1, len + 1);
                    continue;
                }
            }
            let wanted = ((ends[at] - starts[at]) as usize).min(self.stride);
            let taken = wanted.min(most - len);
            for done in (0..taken).step_by(BURST) {
                let first = starts[at] + done as u32;
                probe_rows[len + done..][..BURST].fill(rows[at]);
                build_rows[len + done..][..BURST].copy_from_slice(&[first, first + 1, first + 2, first + 3]);
            }
            starts[at] += taken as u32;
            len += taken;
            at += usize::from(taken == wanted);
        }
        self.cursor = at;
        probe_rows.truncate(len);
        build_rows.truncate(len);
        (probe_rows, build_rows)
    }

    /// Drops the probe rows that are settled or have no candidates left.
    fn start_next_round(&mut self) {
        let Candidates { rows, starts, ends } = std::mem::take(&mut self.pending);
        if let Some(ends) = ends.filter(|_| self.stride < usize::MAX) {
            let ranges =
                rows.into_iter().zip(starts.into_iter().zip(ends).map(|(start, end)| start as usize..end as usize));
            self.pending = ranges.filter(|(row, _)| !self.settled[*row as usize]).collect();
            self.stride = (self.stride * 2).min(2 * self.table.batch_rows);
        }
        self.cursor = 0;
    }

    /// The probe batch's rows in pairs. If each has exactly one pair, nothing need be gathered.
    fn paired(&self, probe_rows: &[u32]) -> Batch {
        let is_identity = probe_rows.len() == self.batch.rows()
            && probe_rows.iter().zip(0..).fold(true, |all, (&row, at)| all & (row == at));
        if is_identity { self.batch.clone() } else { self.batch.select(probe_rows.to_vec()) }
    }

    fn mark(&mut self, probe_rows: &[u32], build_rows: &[u32]) {
        if !self.settled.is_empty() {
            probe_rows.iter().for_each(|&row| self.settled[row as usize] = true);
        }
        self.table.marks.iter().for_each(|marks| marks.set(build_rows));
    }
}

impl Morsel for Matches {
    fn next(&mut self) -> Result<Option<Batch>> {
        if self.cursor >= self.pending.rows.len() {
            self.start_next_round();
        }
        let table = self.table.clone();
        if self.pending.rows.is_empty() {
            let own = std::mem::take(&mut self.own_rows);
            let matched = (!own.is_empty()).then(|| mask::test(&self.settled[own.clone()], |matched| matched));
            let rows = || self.batch.slice(own.start, own.len());
            return Ok(matched.map(|matched| table.spec.yield_alone(table.build.other(), &rows(), &matched)));
        }
        let (mut probe_rows, mut build_rows) = self.next_pairs();
        if let Some(condition) = &table.condition {
            let pairs = table.pairs(&condition.columns, &self.paired(&probe_rows), build_rows.clone());
            let holds = condition.test.matches(&pairs)?;
            if mask::count(&holds) < holds.len() {
                let kept = mask::to_rows(&holds);
                (probe_rows, build_rows) = (gather::take(&probe_rows, &kept), gather::take(&build_rows, &kept));
            }
        }
        self.mark(&probe_rows, &build_rows);
        Ok(Some(match table.spec.yields_pairs {
            true => table.pairs(&table.spec.output, &self.paired(&probe_rows), build_rows),
            false => Batch::new(Vec::new(), 0),
        }))
    }

    fn split(&mut self) -> Option<Box<dyn Morsel>> {
        let left = self.rows_left();
        let Candidates { rows, starts, ends: Some(ends) } = &mut self.pending else { return None };
        if left < BATCHES_WORTH_SHARING * self.table.batch_rows {
            return None;
        }
        let mut kept = 0;
        let middle = (self.cursor..rows.len()).find(|&at| {
            kept += (ends[at] - starts[at]) as usize;
            kept >= left / 2
        })?;
        let (mut cut, mut own_rows) = (rows.partition_point(|&row| row <= rows[middle]), 0..0);
        if self.settled.is_empty() {
            // Nothing is noted of probe rows, so even one row's range can be cut in two.
            let half = starts[middle].midpoint(ends[middle]);
            cut = middle + 1;
            if half > starts[middle] {
                rows.insert(cut, rows[middle]);
                starts.insert(cut, half);
                ends.insert(middle, half);
            }
        } else if !self.own_rows.is_empty() {
            let first = *rows.get(cut)? as usize;
            own_rows = first..std::mem::replace(&mut self.own_rows.end, first);
        }
        rows.get(cut)?;
        let pending =
            Candidates { rows: rows.split_off(cut), starts: starts.split_off(cut), ends: Some(ends.split_off(cut)) };
        let (table, batch, settled) = (self.table.clone(), self.batch.clone(), self.settled.clone());
        Some(Box::new(Self { table, batch, pending, cursor: 0, stride: self.stride, settled, own_rows }))
    }

    fn rows_left(&self) -> usize {
        let Some(ends) = &self.pending.ends else { return self.pending.rows.len() };
        ends.iter().zip(&self.pending.starts).skip(self.cursor).map(|(end, start)| (end - start) as usize).sum()
    }
}
