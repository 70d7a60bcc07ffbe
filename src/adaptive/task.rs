//! The task that pushes one morsel through a pipeline into a sink.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Instant;

use super::meter::Meter;
use crate::error::Result;
use crate::operator::{Appetite, Operator, Output, Sink};
use crate::runtime::{Step, Task};
use crate::shuffle::Sequence;
use crate::vector::{Batch, Morsel};

/// The lanes of each morsel, which allow it to be halved 32 times.
const LANES: u64 = 1 << 32;

/// Hands out the lanes of one stream, in order.
#[derive(Clone, Default)]
pub struct LaneCounter(Arc<AtomicU64>);

impl LaneCounter {
    fn take(&self) -> Range<u64> {
        let first = self.0.fetch_add(LANES, Relaxed);
        first..first + LANES
    }
}

/// Where a step of a pipeline charges its time, and its rows if they are that operator's output.
#[derive(Clone)]
pub struct Charge {
    pub meter: Arc<Meter>,
    pub counts_rows: bool,
}

impl Charge {
    /// Charges the time since `clock`, and restarts it.
    fn lap(&self, rows: usize, clock: &mut Instant) {
        let now = Instant::now();
        self.meter.add(if self.counts_rows { rows } else { 0 }, now - *clock);
        *clock = now;
    }
}

pub struct Pipeline {
    pub source: Charge,
    pub operators: Vec<(Arc<dyn Operator>, Charge)>,
    pub sink: Arc<dyn Sink>,
    pub sink_charge: Option<Charge>,
    pub lanes: LaneCounter,
}

/// A morsel whose batches enter the pipeline at operator number `entry`.
struct Feed {
    morsel: Box<dyn Morsel>,
    entry: usize,
}

pub struct PipelineTask {
    pipeline: Arc<Pipeline>,
    /// The source first, then the unfinished output of operators further along. The last is read first.
    feeds: Vec<Feed>,
    /// This task's batches go in the first lane. The others are kept for the tasks that it may split off.
    lanes: Range<u64>,
    pushed: u64,
}

impl PipelineTask {
    pub fn new(pipeline: Arc<Pipeline>, morsel: Box<dyn Morsel>) -> Self {
        Self { lanes: pipeline.lanes.take(), pipeline, feeds: vec![Feed { morsel, entry: 0 }], pushed: 0 }
    }

    fn push_through(&mut self, mut batch: Batch, entry: usize, clock: &mut Instant) -> Result<()> {
        for (index, (operator, charge)) in self.pipeline.operators.iter().enumerate().skip(entry) {
            if batch.rows() == 0 {
                return Ok(());
            }
            match operator.apply(batch)? {
                Output::Batch(output) => batch = output,
                Output::Morsel(morsel) => {
                    charge.lap(0, clock);
                    self.feeds.push(Feed { morsel, entry: index + 1 });
                    return Ok(());
                }
            }
            charge.lap(batch.rows(), clock);
        }
        if batch.rows() > 0 {
            self.pipeline.sink.push(batch, Sequence { lane: self.lanes.start, index: self.pushed })?;
            self.pushed += 1;
            self.pipeline.sink_charge.iter().for_each(|charge| charge.lap(0, clock));
        }
        Ok(())
    }
}

impl Task for PipelineTask {
    fn step(&mut self) -> Result<Step> {
        match self.pipeline.sink.appetite(self.lanes.start) {
            Appetite::More => {}
            Appetite::Later(ticket) => return Ok(Step::Wait(ticket)),
            Appetite::Enough => self.feeds.clear(),
        }
        let Some(feed) = self.feeds.last_mut() else {
            self.pipeline.sink.close(self.lanes.clone());
            return Ok(Step::Done);
        };
        let (mut clock, entry) = (Instant::now(), feed.entry);
        let batch = feed.morsel.next()?;
        let maker = entry.checked_sub(1).map_or(&self.pipeline.source, |index| &self.pipeline.operators[index].1);
        maker.lap(batch.as_ref().map_or(0, Batch::rows), &mut clock);
        match batch {
            Some(batch) => self.push_through(batch, entry, &mut clock)?,
            None => drop(self.feeds.pop()),
        }
        Ok(Step::More)
    }

    fn split(&mut self) -> Option<Box<dyn Task>> {
        let middle = self.lanes.start.midpoint(self.lanes.end);
        let mut feeds = self.feeds.iter_mut().filter(|feed| feed.entry > 0 || middle > self.lanes.start);
        let feed = feeds.find_map(|feed| Some(Feed { morsel: feed.morsel.split()?, entry: feed.entry }))?;
        // The rest of a source comes right after this task. Of operators only a join splits, and it keeps no order.
        let lanes = match feed.entry {
            0 => middle..std::mem::replace(&mut self.lanes.end, middle),
            _ => self.pipeline.lanes.take(),
        };
        Some(Box::new(Self { pipeline: self.pipeline.clone(), feeds: vec![feed], lanes, pushed: 0 }))
    }

    fn node(&self) -> Option<usize> {
        self.feeds.first()?.morsel.node()
    }
}
