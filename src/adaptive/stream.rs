//! Rows that are ready to flow but have not started: sources, and the operators that their batches will pass.
//!
//! Lowering a streaming node only adds an operator. A node that must see all its input gives the stream a sink, and
//! that runs it as one or more stages.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::meter::Meter;
use super::progress::reporting;
use super::task::{Charge, LaneCounter, Pipeline, PipelineTask};
use crate::error::Result;
use crate::expr::{ColumnId, Expr};
use crate::operator::{Operator, Output, Project, Sink};
use crate::runtime::{Context, Job, Step, Task};
use crate::shuffle::{Shuffle, ShuffleWriter};
use crate::vector::{Batch, Morsel};

/// A stage with no more input than this starts on the caller's thread, since waking a worker takes about as long.
const TINY_ROWS: usize = 8 << 10;
/// If it turns out longer than this, the workers take over.
const TINY_TIME: Duration = Duration::from_micros(500);

pub type Wave = Vec<Box<dyn Morsel>>;
/// Waves of morsels. Each is asked for once the one before has ended, on the coordinator's thread, so making it may
/// run stages of its own.
pub type Source = Box<dyn Iterator<Item = Result<Wave>> + Send>;

/// A source of one wave, made when it is needed.
pub fn one_wave(make: impl FnOnce() -> Result<Wave> + Send + 'static) -> Source {
    Box::new(std::iter::once_with(make))
}

struct Branch {
    source: Source,
    meter: Arc<Meter>,
    operators: Vec<(Arc<dyn Operator>, Charge)>,
}

pub struct Stream {
    /// What the batches hold, in order.
    pub columns: Vec<ColumnId>,
    /// They run one after another. With none, the stream is known to be empty.
    branches: VecDeque<Branch>,
    meter: Arc<Meter>,
    lanes: LaneCounter,
    context: Arc<Context>,
}

impl Stream {
    pub fn empty(columns: Vec<ColumnId>, meter: Arc<Meter>, context: &Arc<Context>) -> Self {
        Self { columns, branches: VecDeque::new(), meter, lanes: LaneCounter::default(), context: context.clone() }
    }

    pub fn new(columns: Vec<ColumnId>, source: Source, meter: Arc<Meter>, context: &Arc<Context>) -> Self {
        Self::empty(columns, meter, context).followed_by(source)
    }

    pub fn is_known_empty(&self) -> bool {
        self.branches.is_empty()
    }

    /// The top operator so far.
    pub fn meter(&self) -> &Arc<Meter> {
        &self.meter
    }

    pub fn context(&self) -> &Arc<Context> {
        &self.context
    }

    /// Adds more rows of the top operator, after those that there are.
    pub fn followed_by(mut self, source: Source) -> Self {
        self.branches.push_back(Branch { source, meter: self.meter.clone(), operators: Vec::new() });
        self
    }

    /// The rows of `parts`, which hold the same values in the same places, one after another.
    pub fn chain(parts: Vec<Stream>, columns: Vec<ColumnId>, meter: Arc<Meter>, context: &Arc<Context>) -> Self {
        let mut all = Self::empty(columns.clone(), meter.clone(), context);
        all.branches = parts.into_iter().flat_map(|part| part.branches).collect();
        let every_column = Rearrange((0..columns.len()).collect());
        all.then(every_column, columns, meter)
    }

    /// Has each wave read by at most `tasks` tasks, each of which takes neighbouring morsels in turn.
    pub fn with_most_tasks(mut self, tasks: usize, meter: Arc<Meter>) -> Self {
        let merge = move |wave: Wave| {
            let (each, mut morsels) = (wave.len().div_ceil(tasks.max(1)), wave.into_iter().peekable());
            let next =
                || morsels.peek().is_some().then(|| Box::new(InTurn(morsels.by_ref().take(each).collect())) as _);
            std::iter::from_fn(next).collect::<Wave>()
        };
        let merged =
            |branch: Branch| Branch { source: Box::new(branch.source.map(move |wave| wave.map(merge))), ..branch };
        self.branches = self.branches.into_iter().map(merged).collect();
        let columns = self.columns.clone();
        self.then(Rearrange((0..columns.len()).collect()), columns, meter)
    }

    /// Adds the operator that `meter` stands for.
    pub fn then(mut self, operator: impl Operator + 'static, columns: Vec<ColumnId>, meter: Arc<Meter>) -> Self {
        self.meter = meter;
        self.with_step(Arc::new(operator), columns, true)
    }

    /// Adds an operator that leaves the batches as they are.
    pub fn passing(self, operator: impl Operator + 'static) -> Self {
        let columns = self.columns.clone();
        self.with_step(Arc::new(operator), columns, false)
    }

    fn with_step(mut self, operator: Arc<dyn Operator>, columns: Vec<ColumnId>, counts_rows: bool) -> Self {
        let charge = if counts_rows { Charge::for_output_of(&self.meter) } else { Charge::for_input() };
        self.branches.iter_mut().for_each(|branch| branch.operators.push((operator.clone(), charge.clone())));
        Self { columns, ..self }
    }

    /// Keeps just these columns, in this order.
    pub fn arrange(self, columns: &[ColumnId]) -> Self {
        if self.columns == columns {
            return self;
        }
        let places = columns.iter().map(|&column| self.place_of(column)).collect();
        self.with_step(Arc::new(Rearrange(places)), columns.to_vec(), false)
    }

    /// Makes the batches hold `exprs`, ready for a sink or an operator that goes by position. The stream's column ids
    /// mean nothing afterwards.
    pub fn computing(self, exprs: &[Expr]) -> Self {
        if let Some(columns) = exprs.iter().map(Expr::as_stored_column).collect::<Option<Vec<_>>>() {
            return self.arrange(&columns);
        }
        let positioned: Vec<_> = exprs.iter().map(|expr| expr.positioned(&self.columns)).collect();
        self.with_step(Arc::new(Project::new(&positioned)), Vec::new(), false)
    }

    fn place_of(&self, column: ColumnId) -> usize {
        let place = column.position_in(&self.columns);
        place.unwrap_or_else(|| panic!("{column:?} is not among the columns {:?} of {}", self.columns, self.meter.name))
    }

    /// Runs the stream to its end. With a `meter`, which names the stage, the sink works for the operator that is
    /// being lowered; with none, for the stream's top operator.
    pub fn run(mut self, sink: Arc<dyn Sink>, meter: Option<&Arc<Meter>>) -> Result<()> {
        while let Some(job) = self.start_wave(&sink, meter)? {
            job.map_or(Ok(()), |job| job.wait())?;
        }
        Ok(())
    }

    /// Runs the stream into pages that keep its order.
    pub fn store_in_order(self, owner: &'static str) -> Result<Shuffle> {
        let cost = self.meter.cost.clone();
        let writer = Arc::new(cost.enter(|| ShuffleWriter::new(owner, 1, &self.context)));
        let shared = writer.clone();
        self.run(Arc::new(move |batch, sequence| shared.push_in_order(batch, None, sequence)), None)?;
        cost.enter(|| writer.finish())
    }

    /// Starts the next stage, and gives its job unless it has ended already; `None` once the stream has ended.
    pub fn start_wave(&mut self, sink: &Arc<dyn Sink>, meter: Option<&Arc<Meter>>) -> Result<Option<Option<Job>>> {
        while let Some(branch) = self.branches.front_mut() {
            self.context.check_cancelled()?;
            let next = self.context.in_mode(|| branch.meter.cost.enter(|| branch.source.next()));
            let Some(mut wave) = next.transpose()? else {
                self.branches.pop_front();
                continue;
            };
            if let Some(progress) = self.context.progress() {
                wave = reporting(wave, progress);
            }
            let name = format!("{} -> {}", branch.meter.title(), meter.unwrap_or(&self.meter).name);
            let pipeline = Arc::new(Pipeline {
                source: Charge::for_output_of(&branch.meter),
                operators: branch.operators.clone(),
                sink: sink.clone(),
                sink_charge: meter
                    .map_or_else(|| Charge { cost: self.meter.cost.clone(), rows: None }, |_| Charge::for_input()),
                lanes: self.lanes.clone(),
            });
            let is_tiny = wave.iter().map(|morsel| morsel.rows_left()).sum::<usize>() <= TINY_ROWS;
            let task = |morsel| Box::new(PipelineTask::new(pipeline.clone(), morsel)) as Box<dyn Task>;
            let mut tasks: Vec<_> = wave.into_iter().map(task).collect();
            if is_tiny && !tasks.is_empty() && !self.context.settings.force_split {
                // The tasks charge their own time, so that of the map goes to no operator.
                tasks = self.context.new_cost().enter(|| self.context.map(&name, vec![tasks], run_briefly))?.remove(0);
            }
            return Ok(Some((!tasks.is_empty()).then(|| self.context.launch(&name, tasks))));
        }
        Ok(None)
    }
}

/// Steps the tasks in turn for a short while, and gives back those that have not ended.
fn run_briefly(tasks: Vec<Box<dyn Task>>) -> Result<Vec<Box<dyn Task>>> {
    let (mut tasks, started) = (VecDeque::from(tasks), Instant::now());
    while let Some(task) = tasks.front_mut().filter(|_| started.elapsed() < TINY_TIME) {
        match task.step()? {
            Step::More => {}
            Step::Done => drop(tasks.pop_front()),
            Step::Wait(_) => break,
        }
    }
    Ok(tasks.into())
}

struct InTurn(VecDeque<Box<dyn Morsel>>);

impl Morsel for InTurn {
    fn next(&mut self) -> Result<Option<Batch>> {
        while let Some(first) = self.0.front_mut() {
            match first.next()? {
                None => drop(self.0.pop_front()),
                batch => return Ok(batch),
            }
        }
        Ok(None)
    }

    fn rows_left(&self) -> usize {
        self.0.iter().map(|morsel| morsel.rows_left()).sum()
    }
}

struct Rearrange(Vec<usize>);

impl Operator for Rearrange {
    fn apply(&self, batch: Batch) -> Result<Output> {
        Ok(Output::Batch(batch.project(&self.0)))
    }
}
