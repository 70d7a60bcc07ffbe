//! Takes batches from all workers, and has each worker's rows sealed into a page every few MiB.
//!
//! Invariant: each accepted row is in exactly one place, a worker's staged rows or a page.

use std::sync::Arc;

use hashbrown::HashSet;
use parking_lot::Mutex;

use super::block::Staged;
use crate::error::Result;
use crate::runtime::{Context, PerWorker, Reservation, TimedLock};
use crate::vector::{Batch, Flat, Vector};

const MOST_STAGED_BYTES: usize = 32 << 20;
/// Less than this is sealed on the caller's thread at the end.
const PARALLEL_BYTES: usize = 256 << 10;
/// All workers' staged rows together may take this share of the memory limit.
const STAGING_SHARE: usize = 12;
/// What a row counts as even if it has no columns, so that a page's rows are bounded by its size.
const LEAST_ROW_BYTES: usize = 4;

/// The place of a batch in the order of its stage.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Sequence {
    /// Orders the tasks.
    pub lane: u64,
    /// Counts the batches of one task.
    pub index: u64,
}

#[derive(Default)]
struct Staging {
    parts: Vec<Staged>,
    rows: usize,
    bytes: usize,
    /// The heaps that the rows' text keeps in memory, by address, and their bytes.
    heaps: HashSet<usize>,
    heap_bytes: usize,
    reservation: Option<Reservation>,
    first: Sequence,
    next: Sequence,
}

type Seal<P> = Box<dyn Fn(&[Staged], &Context) -> Result<P> + Send + Sync>;

pub struct Stager<P> {
    page_bytes: usize,
    page_rows: usize,
    most_staged_bytes: usize,
    staging: PerWorker<Staging>,
    seal: Seal<P>,
    pages: Mutex<Vec<(Sequence, P)>>,
    owner: &'static str,
    context: Arc<Context>,
}

impl<P: Send> Stager<P> {
    /// A page is sealed once it has either size, or sooner if memory is short.
    pub fn new(
        owner: &'static str,
        page_bytes: usize,
        page_rows: usize,
        seal: impl Fn(&[Staged], &Context) -> Result<P> + Send + Sync + 'static,
        context: &Arc<Context>,
    ) -> Self {
        let (settings, affordable) = (&context.settings, context.memory.share() / STAGING_SHARE / context.workers());
        let is_forced = settings.force_spill || settings.force_split;
        Self {
            page_bytes: if is_forced { settings.batch_rows * 8 } else { page_bytes.min(affordable) },
            page_rows,
            most_staged_bytes: affordable.min(MOST_STAGED_BYTES),
            staging: PerWorker::new(context),
            seal: Box::new(seal),
            pages: Mutex::default(),
            owner,
            context: context.clone(),
        }
    }

    pub fn push(&self, batch: Batch, ids: Option<Vec<u16>>) -> Result<()> {
        self.staging.with(Staging::default, |staging| self.stage(staging, batch, ids))
    }

    /// Adds rows so that pages follow each other in the order of `sequence`.
    pub fn push_in_order(&self, batch: Batch, ids: Option<Vec<u16>>, sequence: Sequence) -> Result<()> {
        self.staging.with(Staging::default, |staging| {
            if staging.next != sequence {
                self.seal(staging)?;
            }
            if staging.parts.is_empty() {
                staging.first = sequence;
            }
            staging.next = Sequence { index: sequence.index + 1, ..sequence };
            self.stage(staging, batch, ids)
        })
    }

    fn stage(&self, staging: &mut Staging, batch: Batch, ids: Option<Vec<u16>>) -> Result<()> {
        let rows = batch.rows();
        if rows == 0 {
            return Ok(());
        }
        let spare_bytes = self.most_staged_bytes.saturating_sub(staging.heap_bytes) / batch.width().max(1);
        let (columns, sizes): (Vec<_>, Vec<_>) =
            batch.into_columns().iter().map(|column| column.packed().detached(spare_bytes)).unzip();
        let bytes = sizes.iter().sum::<usize>().max(rows * LEAST_ROW_BYTES);
        if rows > 1 && bytes > self.most_staged_bytes {
            let batch = Batch::new(columns.into_iter().map(Vector::shared).collect(), rows);
            return [0..rows / 2, rows / 2..rows].into_iter().try_for_each(|half| {
                self.stage(staging, batch.slice(half.start, half.len()), ids.as_ref().map(|ids| ids[half].to_vec()))
            });
        }
        let heaps =
            columns.iter().flat_map(|column| column.heaps()).filter(|heap| staging.heaps.insert(heap.as_ptr().addr()));
        staging.heap_bytes += heaps.map(|heap| heap.len()).sum::<usize>();
        staging.rows += rows;
        staging.bytes += bytes + size_of::<Staged>() + columns.len() * size_of::<Flat>();
        staging.parts.push(Staged { columns, rows, partitions: ids });
        match &mut staging.reservation {
            Some(reservation) => reservation.resize(staging.bytes)?,
            None => staging.reservation = Some(self.context.memory.reserve(self.owner, staging.bytes)?),
        }
        if staging.bytes >= self.page_bytes
            || staging.rows >= self.page_rows
            || staging.heap_bytes > 2 * self.most_staged_bytes
        {
            self.seal(staging)
        } else {
            Ok(())
        }
    }

    fn seal(&self, staging: &mut Staging) -> Result<()> {
        if staging.parts.is_empty() {
            return Ok(());
        }
        let page = (self.seal)(&staging.parts, &self.context)?;
        // The pages of one halved batch share a sequence, and the stable sort at the end keeps them in turn.
        self.pages.timed_lock().push((staging.first, page));
        *staging = Staging { first: staging.first, next: staging.next, ..Staging::default() };
        Ok(())
    }

    /// Seals what is still staged, once nobody pushes any more.
    pub fn finish(&self) -> Result<Vec<P>> {
        let mut rest = self.staging.take_all();
        rest.retain(|staging| !staging.parts.is_empty());
        if rest.iter().map(|staging| staging.bytes).sum::<usize>() < PARALLEL_BYTES {
            rest.iter_mut().try_for_each(|staging| self.seal(staging))?;
        } else {
            self.context
                .map(&format!("seal the pages of {}", self.owner), rest, |mut staging| self.seal(&mut staging))?;
        }
        let mut pages = std::mem::take(&mut *self.pages.timed_lock());
        pages.sort_by_key(|(sequence, _)| *sequence);
        Ok(pages.into_iter().map(|(_, page)| page).collect())
    }
}
