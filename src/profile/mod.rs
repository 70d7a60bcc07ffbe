//! What a statement did, as data, as the text of EXPLAIN, and as JSON.

mod text;

use std::collections::BTreeMap;

use serde::Serialize;

pub use text::unfinished_plan;

use crate::adaptive::OperatorProfile;
use crate::runtime::{Context, Decision, StageRecord};

/// The record of one statement. It displays as the text of EXPLAIN ANALYZE, and serialises as its JSON.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Profile {
    /// Time from the start of the statement to its last row.
    pub seconds: f64,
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
}

impl Profile {
    pub(crate) fn new(
        context: &Context,
        seconds: f64,
        initial_plan: String,
        final_plan: Option<OperatorProfile>,
    ) -> Self {
        Self {
            seconds,
            workers: context.workers(),
            peak_memory_bytes: context.memory.peak(),
            initial_plan,
            final_plan,
            stages: context.stages(),
            decisions: context.decisions(),
            counters: context.counters.iter().filter(|(_, count)| *count > 0).collect(),
        }
    }
}
