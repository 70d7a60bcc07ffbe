//! Hands a stream's batches to one reader, in order, while workers make them in parallel.
//!
//! Invariant: the lane that the reader is at never waits for room that later lanes have taken, so the query always
//! moves, and what is buffered stays bounded however slow the reader is.

use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;
use std::sync::Arc;

use parking_lot::Mutex;

use super::stream::Stream;
use crate::error::Result;
use crate::operator::{Appetite, Sink};
use crate::runtime::{Job, Memory, Reservation, Signal};
use crate::shuffle::Sequence;
use crate::vector::{Batch, Vector};

const BYTES_PER_WORKER: usize = 16 << 20;
const MEMORY_SHARE: usize = 16;
/// What a batch costs besides its values, so that batches with no columns are bounded too.
const BATCH_OVERHEAD: usize = 1 << 10;

#[derive(Default)]
struct Lane {
    batches: VecDeque<(Batch, Reservation)>,
    bytes: usize,
    rows_seen: u64,
    /// The lane that follows, once this one is closed.
    next: Option<u64>,
}

#[derive(Default)]
struct Lanes {
    open: BTreeMap<u64, Lane>,
    head: u64,
    bytes: usize,
}

struct Outlet {
    lanes: Mutex<Lanes>,
    capacity: usize,
    /// The reader will take no more rows than this.
    wanted_rows: u64,
    filled: Arc<Signal>,
    drained: Arc<Signal>,
    memory: Memory,
}

impl Sink for Outlet {
    fn push(&self, batch: Batch, sequence: Sequence) -> Result<()> {
        let rows = batch.rows();
        let (columns, sizes): (Vec<_>, Vec<_>) = batch.into_columns().iter().map(Vector::detached).unzip();
        let reservation = self.memory.reserve("buffered results", sizes.iter().sum::<usize>() + BATCH_OVERHEAD)?;
        let mut lanes = self.lanes.lock();
        let is_head = lanes.head == sequence.lane;
        lanes.bytes += reservation.bytes();
        let lane = lanes.open.entry(sequence.lane).or_default();
        lane.bytes += reservation.bytes();
        lane.rows_seen += rows as u64;
        lane.batches.push_back((Batch::new(columns.into_iter().map(Vector::shared).collect(), rows), reservation));
        drop(lanes);
        if is_head {
            self.filled.notify();
        }
        Ok(())
    }

    fn appetite(&self, lane: u64) -> Appetite {
        let lanes = self.lanes.lock();
        let (own_bytes, rows_seen) = lanes.open.get(&lane).map_or((0, 0), |lane| (lane.bytes, lane.rows_seen));
        if rows_seen >= self.wanted_rows {
            Appetite::Enough
        } else if lanes.bytes < self.capacity || (lane == lanes.head && own_bytes < self.capacity / 4) {
            Appetite::More
        } else {
            // The reader takes the lock before it notifies, so this ticket cannot be late.
            Appetite::Later(self.drained.ticket())
        }
    }

    fn close(&self, closed: Range<u64>) {
        self.lanes.lock().open.entry(closed.start).or_default().next = Some(closed.end);
        self.filled.notify();
    }
}

impl Outlet {
    /// The next batch in order, if it has been made.
    fn pop(&self) -> Option<Batch> {
        let mut guard = self.lanes.lock();
        let lanes = &mut *guard;
        let was_half_full = lanes.bytes >= self.capacity / 2;
        let batch = loop {
            let Some(lane) = lanes.open.get_mut(&lanes.head) else { break None };
            if let Some((batch, reservation)) = lane.batches.pop_front() {
                lane.bytes -= reservation.bytes();
                lanes.bytes -= reservation.bytes();
                break Some(batch);
            }
            let Some(next) = lane.next else { break None };
            lanes.open.remove(&lanes.head);
            lanes.head = next;
        };
        let has_room = batch.is_none() || (was_half_full && lanes.bytes < self.capacity / 2);
        drop(guard);
        if has_room {
            self.drained.notify();
        }
        batch
    }
}

pub struct OrderedReader {
    /// Dropped first, which stops its tasks.
    job: Option<Job>,
    stream: Stream,
    outlet: Arc<Outlet>,
}

impl OrderedReader {
    pub fn new(stream: Stream, wanted_rows: Option<u64>) -> Self {
        let context = stream.context();
        let outlet = Outlet {
            lanes: Mutex::default(),
            capacity: (context.workers() * BYTES_PER_WORKER)
                .min(context.memory.limit() / MEMORY_SHARE)
                .max(BATCH_OVERHEAD),
            wanted_rows: wanted_rows.unwrap_or(u64::MAX),
            filled: Arc::default(),
            drained: Arc::default(),
            memory: context.memory.clone(),
        };
        Self { job: None, stream, outlet: Arc::new(outlet) }
    }

    pub fn next(&mut self) -> Result<Option<Batch>> {
        loop {
            self.stream.context().check_cancelled()?;
            let ticket = self.outlet.filled.ticket();
            if let Some(job) = self.job.take_if(|job| job.is_done()) {
                job.wait()?;
            }
            if let Some(batch) = self.outlet.pop() {
                return Ok(Some(batch));
            }
            if self.job.is_some() {
                ticket.block();
                continue;
            }
            self.job = self.stream.start_wave(&(self.outlet.clone() as Arc<dyn Sink>), None)?;
            match &self.job {
                Some(job) => job.on_done(self.outlet.filled.clone()),
                None => return Ok(self.outlet.pop()),
            }
        }
    }
}
