//! The task that pushes one morsel through a pipeline into a sink.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::meter::Meter;
use crate::error::Result;
use crate::operator::{Appetite, Operator, Output, Sink};
use crate::runtime::{Cost, Step, Stopwatch, Task};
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

/// Where a part of a pipeline charges what it uses, and its rows if they are an operator's output.
#[derive(Clone)]
pub struct Charge {
    pub cost: Cost,
    pub rows: Option<Arc<Meter>>,
}

impl Charge {
    pub fn for_output_of(meter: &Arc<Meter>) -> Self {
        Self { cost: meter.cost.clone(), rows: Some(meter.clone()) }
    }

    /// For work that prepares or takes in the input of the operator that is being lowered.
    pub fn for_input() -> Self {
        Self { cost: Cost::current(), rows: None }
    }
}

pub struct Pipeline {
    pub source: Charge,
    pub operators: Vec<(Arc<dyn Operator>, Charge)>,
    pub sink: Arc<dyn Sink>,
    pub sink_charge: Charge,
    pub lanes: LaneCounter,
}

impl Pipeline {
    /// The source is part 0, and the operators and the sink follow it.
    fn charge(&self, part: usize) -> &Charge {
        part.checked_sub(1)
            .map_or(&self.source, |index| self.operators.get(index).map_or(&self.sink_charge, |it| &it.1))
    }
}

/// The rows and time of each part of a pipeline, which one task keeps to itself for a while: were every batch added
/// to the meters, many workers would queue for their cache lines.
struct Tally {
    pipeline: Arc<Pipeline>,
    /// Rows and ticks.
    parts: Vec<(usize, u64)>,
    watch: Stopwatch,
    steps: u32,
}

impl Tally {
    const STEPS_KEPT: u32 = 64;

    fn new(pipeline: &Arc<Pipeline>) -> Self {
        let parts = vec![(0, 0); pipeline.operators.len() + 2];
        Self { pipeline: pipeline.clone(), parts, watch: Stopwatch::start(), steps: 0 }
    }

    fn begin_step(&mut self) {
        self.steps += 1;
        if self.steps == Self::STEPS_KEPT {
            self.hand_over();
        }
        self.watch.lap();
    }

    /// Charges `part` the time since the last lap, unless its rows go on to more work for the same operator.
    fn lap(&mut self, part: usize, rows: usize) {
        self.parts[part].0 += rows;
        if rows == 0 || !self.pipeline.charge(part).cost.is_same(&self.pipeline.charge(part + 1).cost) {
            self.parts[part].1 += self.watch.lap();
        }
    }

    fn hand_over(&mut self) {
        let reading = self.watch.read();
        for (part, (rows, ticks)) in self.parts.iter_mut().map(std::mem::take).enumerate() {
            let charge = self.pipeline.charge(part);
            if ticks > 0 {
                charge.cost.add_time(reading.time_of(ticks));
            }
            charge.rows.iter().filter(|_| rows > 0).for_each(|meter| meter.add_rows(rows));
        }
        self.steps = 0;
    }
}

fn lap(tally: &mut Option<Tally>, part: usize, rows: usize) {
    tally.iter_mut().for_each(|tally| tally.lap(part, rows));
}

impl Drop for Tally {
    fn drop(&mut self) {
        self.hand_over();
    }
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
    /// `None` until the first step, and while metering is off.
    tally: Option<Tally>,
}

impl PipelineTask {
    pub fn new(pipeline: Arc<Pipeline>, morsel: Box<dyn Morsel>) -> Self {
        let lanes = pipeline.lanes.take();
        Self { lanes, pipeline, feeds: vec![Feed { morsel, entry: 0 }], pushed: 0, tally: None }
    }

    /// Drops the feeds after the first `kept`. A morsel may hand in its counts only then.
    fn end_feeds(&mut self, kept: usize) {
        for feed in self.feeds.drain(kept..) {
            self.pipeline.charge(feed.entry).cost.enter(|| drop(feed));
        }
    }

    fn push_through(&mut self, mut batch: Batch, entry: usize) -> Result<()> {
        for (index, (operator, charge)) in self.pipeline.operators.iter().enumerate().skip(entry) {
            if batch.rows() == 0 {
                return Ok(());
            }
            match charge.cost.enter(|| operator.apply(batch))? {
                Output::Batch(output) => batch = output,
                Output::Morsel(morsel) => {
                    lap(&mut self.tally, index + 1, 0);
                    self.feeds.push(Feed { morsel, entry: index + 1 });
                    return Ok(());
                }
            }
            lap(&mut self.tally, index + 1, batch.rows());
        }
        if batch.rows() > 0 {
            let sequence = Sequence { lane: self.lanes.start, index: self.pushed };
            self.pipeline.sink_charge.cost.enter(|| self.pipeline.sink.push(batch, sequence))?;
            self.pushed += 1;
            lap(&mut self.tally, self.pipeline.operators.len() + 1, 0);
        }
        Ok(())
    }
}

impl Drop for PipelineTask {
    fn drop(&mut self) {
        self.end_feeds(0);
    }
}

impl Task for PipelineTask {
    fn step(&mut self) -> Result<Step> {
        match self.pipeline.sink.appetite(self.lanes.start) {
            Appetite::More => {}
            Appetite::Later(ticket) => return Ok(Step::Wait(ticket)),
            Appetite::Enough => self.end_feeds(0),
        }
        let Some(feed) = self.feeds.last_mut() else {
            self.pipeline.sink.close(self.lanes.clone());
            return Ok(Step::Done);
        };
        let entry = feed.entry;
        if self.pipeline.source.cost.is_metered() {
            self.tally.get_or_insert_with(|| Tally::new(&self.pipeline)).begin_step();
        }
        let batch = self.pipeline.charge(entry).cost.enter(|| feed.morsel.next())?;
        lap(&mut self.tally, entry, batch.as_ref().map_or(0, Batch::rows));
        match batch {
            Some(batch) => self.push_through(batch, entry)?,
            None => self.end_feeds(self.feeds.len() - 1),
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
        Some(Box::new(Self { pipeline: self.pipeline.clone(), feeds: vec![feed], lanes, pushed: 0, tally: None }))
    }

    fn node(&self) -> Option<usize> {
        self.feeds.first()?.morsel.node()
    }
}
