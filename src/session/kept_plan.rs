//! The optimised plans that prepared queries keep between runs.
//! Invariant: no plan is kept past a change to any name or setting, so none is stale and none holds a dropped table.

use std::fmt;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;

use super::running::Running;
use super::stack::Stack;
use super::state::State;
use super::statement::OnFailure;
use super::{Rows, statement};
use crate::error::Result;
use crate::expr::Expr;
use crate::plan::{self, PlanRef, Planner, PlannerMemory};
use crate::sql::{self, Gaps, Parsed, Statement};
use crate::vector::Field;

/// Over more rows than this, a plan made for the very values of its parameters repays the making.
const MOST_ROWS_FOR_GAPS: f64 = 100_000.0;

/// Where one prepared statement keeps its plan.
#[derive(Default)]
pub struct PlanSlot(Mutex<Option<Arc<KeptPlan>>>);

pub struct KeptPlan {
    /// `None` only while this is dropped.
    plan: Option<(PlanRef, PlannerMemory)>,
    stack: Stack,
    gaps: Gaps,
    fields: Vec<Field>,
}

/// The slots of an engine that hold a plan.
#[derive(Default)]
pub struct KeptPlans(Mutex<Slots>);

#[derive(Default)]
struct Slots {
    changes: u64,
    filled: Vec<Weak<PlanSlot>>,
}

impl KeptPlans {
    /// Ask before reading any name or setting for a plan.
    pub fn changes(&self) -> u64 {
        self.0.lock().changes
    }

    /// Empties every slot. Drop the result with no lock held.
    pub fn discard(&self) -> Vec<Arc<KeptPlan>> {
        let mut slots = self.0.lock();
        slots.changes += 1;
        slots.filled.drain(..).filter_map(|slot| slot.upgrade()?.0.lock().take()).collect()
    }

    /// Keeps the plan unless something has changed since it was begun, and returns the one that it displaces.
    fn keep(&self, changes: u64, slot: &Arc<PlanSlot>, plan: &Arc<KeptPlan>) -> Option<Arc<KeptPlan>> {
        let mut slots = self.0.lock();
        if slots.changes != changes {
            return None;
        }
        let displaced = slot.0.lock().replace(Arc::clone(plan));
        if displaced.is_none() {
            if slots.filled.len() == slots.filled.capacity() {
                slots.filled.retain(|slot| slot.strong_count() > 0);
            }
            slots.filled.push(Arc::downgrade(slot));
        }
        displaced
    }
}

impl PlanSlot {
    /// Runs `parsed` by the plan that is kept, or by a new one. `changes` was read before `planner` was made.
    pub fn run(
        self: &Arc<Self>,
        state: &State,
        changes: u64,
        parsed: &Parsed,
        values: &[Expr],
        planner: Planner,
        failed: OnFailure,
    ) -> Result<Rows> {
        let (kept, settings) = (self.0.lock().clone(), &planner.context.settings);
        if let Some(kept) = kept
            && let Some(fillings) = kept.gaps.fillings(values, settings)
        {
            return Ok(kept.start(&fillings, planner));
        }
        let (query, gaps) = match sql::bind_for_reuse(parsed, &state.catalog, values, &planner)? {
            (Statement::Query(query), Some(gaps)) => (query, gaps),
            (statement, _) => return statement::run(state, statement, planner, failed),
        };
        let (fields, fillings) = (query.fields(), gaps.first_fillings());
        let (plan, gaps) = Stack::for_plan(&query.plan).run(|| -> Result<_> {
            let (plan, gaps) = match gaps.is_lasting && query.plan.scanned_rows() <= MOST_ROWS_FOR_GAPS {
                true => (query.plan, gaps),
                false => (plan::fill_gaps(&{ query.plan }, &fillings, |_, _| ()), gaps.filled(values)),
            };
            Ok((plan::optimize(plan, &planner)?, gaps))
        })?;
        let stack = Stack::for_plan(&plan);
        if !gaps.is_lasting {
            let context = Arc::clone(&planner.context);
            return Ok(Rows::of_query(fields, context, Running::of_optimized(plan, stack, planner)));
        }
        let memory = stack.run(|| planner.memory_of(&plan));
        let kept = Arc::new(KeptPlan { plan: Some((plan, memory)), stack, gaps, fields });
        state.plans().keep(changes, self, &kept);
        Ok(kept.start(&fillings, planner))
    }
}

impl KeptPlan {
    fn start(&self, fillings: &[Expr], mut planner: Planner) -> Rows {
        let (plan, memory) = self.plan.as_ref().expect("it is taken only on drop");
        let plan = self.stack.run(|| {
            planner.recall(memory);
            plan::fill_gaps(plan, fillings, |old, new| planner.estimate_alike(old, new))
        });
        let context = Arc::clone(&planner.context);
        Rows::of_query(self.fields.clone(), context, Running::of_optimized(plan, self.stack, planner))
    }
}

impl Drop for KeptPlan {
    fn drop(&mut self) {
        self.stack.run(|| self.plan = None);
    }
}

impl fmt::Debug for PlanSlot {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("PlanSlot").finish_non_exhaustive()
    }
}
