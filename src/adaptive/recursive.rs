//! Runs a recursive CTE: its step is lowered again for each round, over the rows of the round before. A round runs
//! only when its rows are asked for, so a LIMIT ends an endless recursion.

use std::sync::Arc;

use super::coordinator::{Coordinator, Finished, ids};
use super::demand::Demand;
use super::meter::Meter;
use super::partitions::reshuffle;
use super::stream::{Stream, Wave};
use crate::error::Result;
use crate::expr::{ColumnId, Expr};
use crate::plan::{Column, Join, JoinKey, JoinKind, Plan, PlanRef, Side};
use crate::shuffle::Shuffle;

const OWNER: &str = "a recursive CTE";
/// Rounds with fewer rows than this are stored together, or each would be a page that every later round must visit.
const SMALL_ROWS: usize = 32 << 10;

impl Coordinator {
    pub(super) fn open_recursive(&mut self, plan: &PlanRef) -> Stream {
        let rounds = Rounds { coordinator: self.fork(), plan: plan.clone(), has_begun: false, seen: Vec::new() };
        Stream::new(ids(&plan.columns()), Box::new(rounds), self.meter(plan, &[]), &self.context)
    }
}

struct Rounds {
    coordinator: Coordinator,
    plan: PlanRef,
    has_begun: bool,
    /// The rows of all rounds so far, if each row is to come only once.
    seen: Vec<Shuffle>,
}

impl Rounds {
    fn run_next(&mut self) -> Result<Option<Wave>> {
        let (plan, context) = (self.plan.clone(), self.coordinator.context.clone());
        let Plan::Recursive { id, columns, seed, step, distinct } = &*plan else { unreachable!("it is recursive") };
        let (mut input, mut own) = if std::mem::replace(&mut self.has_begun, true) { step } else { seed }.clone();
        if *distinct {
            (input, own) = self.new_rows_of(input, &own, columns);
        }
        let stream = self.coordinator.open(&input, Demand::of(own.iter().copied()))?.arrange(&own);
        let rows = stream.store_in_order(OWNER)?;
        if rows.rows() == 0 {
            return Ok(None);
        }
        if *distinct {
            self.remember(rows.clone())?;
        }
        self.coordinator.shared.insert(*id, finished(columns, rows.clone()));
        Ok(Some(rows.morsels(&context)))
    }

    /// Joins the newest rows with older ones of no greater number, so each row is copied only a few times.
    fn remember(&mut self, mut rows: Shuffle) -> Result<()> {
        while let Some(older) = self.seen.pop_if(|older| older.rows() <= rows.rows() && rows.rows() < SMALL_ROWS) {
            let both = Shuffle::chain(&[older, rows]);
            rows = reshuffle(OWNER, both, 1, &self.coordinator.context, |writer, batch| writer.push(batch, None))?;
        }
        self.seen.push(rows);
        Ok(())
    }

    /// The distinct rows of `input`'s columns `own` that have not been seen.
    fn new_rows_of(&self, input: PlanRef, own: &[ColumnId], columns: &[Column]) -> (PlanRef, Vec<ColumnId>) {
        let [new, old] =
            [(); 2].map(|()| columns.iter().map(|like| self.coordinator.planner.column_like(like)).collect::<Vec<_>>());
        let keys = new.iter().zip(own).map(|(column, &id)| (column.clone(), Expr::column(id, column.ty.clone())));
        let left = Arc::new(Plan::Aggregate { input, keys: keys.collect(), aggregates: Vec::new() });
        let seen = finished(&old, Shuffle::chain(&self.seen));
        let right = Arc::new(Plan::Scan(seen.leaf(old.iter().map(|column| (column.clone(), column.id)))));
        let keys =
            new.iter().zip(&old).map(|(new, old)| JoinKey { left: new.expr(), right: old.expr(), nulls_match: true });
        // Built from the new rows, whose keys then prune the pages of the old ones.
        let join = Join { keys: keys.collect(), build: Side::Left, ..Join::new(JoinKind::Anti, left, right, None) };
        (Arc::new(Plan::Join(join)), ids(&new))
    }
}

fn finished(columns: &[Column], rows: Shuffle) -> Finished {
    Finished::new(columns, rows, Meter::unmetered(OWNER))
}

impl Iterator for Rounds {
    type Item = Result<Wave>;

    fn next(&mut self) -> Option<Self::Item> {
        self.run_next().transpose()
    }
}
