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
use crate::runtime::{Job, Memory, Reservation, Signal, TimedLock};
use crate::shuffle::Sequence;
use crate::vector::{Batch, Vector};

const BYTES_PER_WORKER: usize = 16 << 20;
const MEMORY_SHARE: usize = 16;
/// What a batch costs besides its values, so that batches with no columns are bounded too.
const BATCH_OVERHEAD: usize = 1 << 10;

#[derive(Default)]
struct Lane {
    /// Each batch, in one or more parts.
    batches: VecDeque<(VecDeque<Batch>, Reservation)>,
    bytes: usize,
    rows_seen: u64,
    /// The lane that follows, once this one is closed.
    next: Option<u64>,
}

#[derive(Default)]
struct Lanes {
    open: BTreeMap<u64, Lane>,
    /// What wakes each parked task, by its lane.
    parked: BTreeMap<u64, Arc<Signal>>,
    head: u64,
    bytes: usize,
}

struct Outlet {
    lanes: Mutex<Lanes>,
    capacity: usize,
    /// The reader will take no more rows than this.
    wanted_rows: u64,
    filled: Arc<Signal>,
    workers: usize,
    memory: Memory,
}

impl Sink for Outlet {
    fn push(&self, batch: Batch, sequence: Sequence) -> Result<()> {
        let rows = batch.rows();
        let (columns, sizes): (Vec<_>, Vec<_>) = batch.into_columns().iter().map(|column| column.detached(0)).unzip();
        let (bytes, batch) =
            (sizes.iter().sum::<usize>(), Batch::new(columns.iter().cloned().map(Vector::shared).collect(), rows));
        // Text that many rows share is held once, but the reader copies it for each: so it gets few rows at a time.
        let held = columns
            .iter()
            .map(|column| rows * size_of::<u128>() + column.heaps().iter().map(|heap| heap.len()).sum::<usize>());
        let reservation = self.memory.reserve("buffered results", bytes.min(held.sum()) + BATCH_OVERHEAD)?;
        let step = rows.div_ceil(bytes / self.capacity + 1);
        let parts = (0..rows).step_by(step).map(|start| batch.slice(start, step.min(rows - start))).collect();
        let mut lanes = self.lanes.timed_lock();
        let is_head = lanes.head == sequence.lane;
        lanes.bytes += reservation.bytes();
        let lane = lanes.open.entry(sequence.lane).or_default();
        lane.bytes += reservation.bytes();
        lane.rows_seen += rows as u64;
        lane.batches.push_back((parts, reservation));
        drop(lanes);
        if is_head {
            self.filled.notify();
        }
        Ok(())
    }

    fn appetite(&self, lane: u64) -> Appetite {
        let mut lanes = self.lanes.timed_lock();
        let (own_bytes, rows_seen) = lanes.open.get(&lane).map_or((0, 0), |lane| (lane.bytes, lane.rows_seen));
        if rows_seen >= self.wanted_rows {
            Appetite::Enough
        } else if lanes.bytes < self.capacity || (lane == lanes.head && own_bytes < self.capacity / 4) {
            Appetite::More
        } else {
            Appetite::Later(lanes.parked.entry(lane).or_default().ticket())
        }
    }

    fn close(&self, closed: Range<u64>) {
        self.lanes.timed_lock().open.entry(closed.start).or_default().next = Some(closed.end);
        self.filled.notify();
    }
}

impl Outlet {
    /// The next batch in order, if it has been made.
    fn pop(&self) -> Option<Batch> {
        let mut guard = self.lanes.timed_lock();
        let lanes = &mut *guard;
        let batch = loop {
            let Some(lane) = lanes.open.get_mut(&lanes.head) else { break None };
            if let Some((parts, reservation)) = lane.batches.front_mut() {
                let (part, bytes) = (parts.pop_front(), reservation.bytes());
                if parts.is_empty() {
                    lane.batches.pop_front();
                    (lane.bytes, lanes.bytes) = (lane.bytes - bytes, lanes.bytes - bytes);
                }
                break part;
            }
            let Some(next) = lane.next else { break None };
            lanes.open.remove(&lanes.head);
            lanes.head = next;
        };
        // Only the earliest are woken: the others would find no room, and park again.
        let waking = match lanes.bytes < self.capacity / 2 {
            true => self.workers + 1,
            false => usize::from(batch.is_none() && lanes.parked.contains_key(&lanes.head)),
        };
        let woken: Vec<_> = std::iter::from_fn(|| lanes.parked.pop_first()).take(waking).collect();
        drop(guard);
        woken.iter().for_each(|(_, signal)| signal.notify());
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
                .min(context.memory.share() / MEMORY_SHARE)
                .max(BATCH_OVERHEAD),
            wanted_rows: wanted_rows.unwrap_or(u64::MAX),
            filled: Arc::default(),
            workers: context.workers(),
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
            let Some(job) = self.stream.start_wave(&(self.outlet.clone() as Arc<dyn Sink>), None)? else {
                return Ok(None);
            };
            self.job = job.inspect(|job| job.on_done(self.outlet.filled.clone()));
        }
    }
}
