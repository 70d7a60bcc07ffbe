//! What a statement did, as data, as the text of EXPLAIN, and as JSON, a page, a trace or a flamegraph.

mod duration;
mod findings;
#[cfg(feature = "flamegraph")]
mod flamegraph;
mod projection;
mod report;
#[cfg(feature = "flamegraph")]
mod sampler;
mod spread;
mod text;
mod trace;
mod words;

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use serde::Serialize;

#[cfg(feature = "flamegraph")]
pub use flamegraph::Flamegraph;
pub use projection::Projection;
#[cfg(feature = "flamegraph")]
pub use sampler::Sampler;
pub use text::unfinished_plan;

use crate::adaptive::OperatorProfile;
use crate::runtime::{Context, Decision, MemorySample, PartitionRecord, StageRecord, TaskRecord};
use crate::settings::Settings;

/// The record of one statement. It displays as the text of EXPLAIN ANALYZE, and serialises as its JSON.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Profile {
    /// The statement's text.
    pub sql: String,
    /// Time from the start of the statement to its last row.
    pub seconds: f64,
    /// The part of that in which it waited for other statements to leave it enough of the memory limit.
    pub queued_seconds: f64,
    /// The number of workers.
    pub workers: usize,
    /// The most memory that the statement had reserved at one time.
    pub peak_memory_bytes: usize,
    /// The optimiser's plan before anything was measured; empty if the statement has no plan.
    pub initial_plan: String,
    /// The operators that ran.
    pub final_plan: Option<OperatorProfile>,
    /// The stages, in the order they began.
    pub stages: Vec<StageRecord>,
    /// The adaptive choices, in the order they were made.
    pub decisions: Vec<Decision>,
    /// The counts of events that took place, by name.
    pub counters: BTreeMap<&'static str, u64>,
    /// The sizes of each shuffle's partitions, before and after they were split and coalesced.
    pub partitions: Vec<PartitionRecord>,
    /// Reserved and spilled bytes over time.
    pub memory: Vec<MemorySample>,
    /// The time that the recorded tasks would take on 8, 32 and 128 cores; empty if there are none.
    pub projections: Vec<Projection>,
    #[serde(skip)]
    settings: Arc<Settings>,
}

impl Profile {
    pub(crate) fn new(
        context: &Context,
        seconds: f64,
        initial_plan: String,
        final_plan: Option<OperatorProfile>,
    ) -> Self {
        let stages = context.stages();
        Self {
            sql: context.sql().to_owned(),
            seconds,
            queued_seconds: context.queued_seconds(),
            workers: context.workers(),
            peak_memory_bytes: context.memory.peak(),
            initial_plan,
            final_plan,
            projections: projection::project(&stages, seconds),
            stages,
            decisions: context.decisions(),
            counters: context.counters.iter().filter(|(_, count)| *count > 0).collect(),
            partitions: context.partitions(),
            memory: context.memory.history(),
            settings: Arc::clone(&context.settings),
        }
    }

    /// A few plain sentences on what limited the statement, and which setting would help.
    pub fn findings(&self) -> Vec<String> {
        findings::of(self)
    }

    /// The report: one HTML page, with no scripts, that needs nothing else.
    pub fn to_html(&self) -> String {
        report::Page(self).to_string()
    }

    /// The tasks, decisions and memory in the Trace Event Format, which is JSON that Perfetto opens.
    pub fn to_trace(&self) -> String {
        trace::of(self)
    }

    /// An SVG picture of the workers' timelines in some runs, each under its title, on one scale of time.
    pub fn timelines_svg(runs: &[(&str, &Profile)]) -> String {
        report::Timelines(runs).to_string()
    }

    fn tasks(&self) -> impl Iterator<Item = &TaskRecord> {
        self.stages.iter().flat_map(|stage| &stage.tasks)
    }

    /// The first of each set of decisions that read the same, with their number.
    fn folded_decisions(&self) -> Vec<(&Decision, usize)> {
        let (mut places, mut folded) = (HashMap::new(), Vec::new());
        for decision in &self.decisions {
            let place = *places.entry((decision.rule, &decision.detail)).or_insert_with(|| {
                folded.push((decision, 0));
                folded.len() - 1
            });
            folded[place].1 += 1;
        }
        folded
    }

    /// The setting that bounded the statement's memory, and its value.
    fn memory_limit(&self) -> (&'static str, u64) {
        match self.settings.query_memory_limit.filter(|bytes| *bytes < self.settings.memory_limit) {
            Some(bytes) => ("query_memory_limit", bytes as u64),
            None => ("memory_limit", self.settings.memory_limit as u64),
        }
    }

    fn spilled_bytes(&self) -> u64 {
        self.counters.get("bytes_spilled").copied().unwrap_or(0)
    }

    /// The operators of the final plan from the top down, each with its depth.
    fn operators(&self) -> impl Iterator<Item = (usize, &OperatorProfile)> {
        let mut pending = Vec::from_iter(self.final_plan.iter().map(|root| (0, root)));
        std::iter::from_fn(move || {
            let (depth, operator) = pending.pop()?;
            pending.extend(operator.children.iter().rev().map(|child| (depth + 1, child)));
            Some((depth, operator))
        })
    }

    /// The share of the workers' time that was spent in tasks.
    fn busy_share(&self) -> f64 {
        (self.tasks().map(spread::running_seconds).sum::<f64>() / (self.seconds * self.workers as f64)).min(1.0)
    }
}
