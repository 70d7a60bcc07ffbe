//! Runs a recursive CTE: its step is lowered again for each round, over the rows of the round before.

use std::sync::Arc;

use super::coordinator::{Coordinator, Finished, ids};
use super::demand::Demand;
use super::meter::Meter;
use super::stream::Stream;
use crate::error::Result;
use crate::expr::ColumnId;
use crate::plan::{Column, Join, JoinKey, JoinKind, Plan, PlanRef, Side};
use crate::shuffle::Shuffle;

const OWNER: &str = "a recursive CTE";

impl Coordinator {
    pub(super) fn open_recursive(&mut self, plan: &PlanRef) -> Result<Stream> {
        let Plan::Recursive { id, columns, seed, step, distinct } = &**plan else {
            unreachable!("the caller matched it")
        };
        let (mut rounds, mut meters) = (Vec::new(), Vec::new());
        loop {
            let (mut input, mut own) = if rounds.is_empty() { seed.clone() } else { step.clone() };
            if *distinct {
                (input, own) = self.new_rows_of(input, &own, columns, Shuffle::chain(&rounds));
            }
            let stream = self.open(&input, Demand::of(own.iter().copied()))?.arrange(&own);
            let meter = stream.meter().clone();
            let rows = stream.store_in_order(OWNER)?;
            // The final plan shows the seed and the last round.
            meters.truncate(1);
            meters.push(meter.clone());
            if rows.rows() == 0 {
                break;
            }
            self.shared.insert(*id, Finished::new(columns, rows.clone(), meter));
            rounds.push(rows);
        }
        self.shared.remove(id);
        let meter = self.meter(plan, &meters.iter().collect::<Vec<_>>());
        Ok(self.stream_of(Shuffle::chain(&rounds), ids(columns), meter))
    }

    /// The distinct rows of `input`'s columns `own` that are not among `seen`.
    fn new_rows_of(
        &self,
        input: PlanRef,
        own: &[ColumnId],
        columns: &[Column],
        seen: Shuffle,
    ) -> (PlanRef, Vec<ColumnId>) {
        let fresh =
            || columns.iter().map(|column| self.planner.column(&column.name, column.ty.clone())).collect::<Vec<_>>();
        let (new, old) = (fresh(), fresh());
        let keys =
            new.iter().zip(own).map(|(column, &id)| (column.clone(), crate::expr::Expr::column(id, column.ty.clone())));
        let left = Arc::new(Plan::Aggregate { input, keys: keys.collect(), aggregates: Vec::new() });
        let seen = Finished::new(&old, seen, Meter::new(OWNER, String::new(), None, Vec::new()));
        let right = Arc::new(Plan::Scan(seen.leaf(old.iter().map(|column| (column.clone(), column.id)))));
        let keys =
            new.iter().zip(&old).map(|(new, old)| JoinKey { left: new.expr(), right: old.expr(), nulls_match: true });
        // Built from the new rows, whose keys then prune the pages of the old ones.
        let join = Join { keys: keys.collect(), build: Side::Left, ..Join::new(JoinKind::Anti, left, right, None) };
        (Arc::new(Plan::Join(join)), ids(&new))
    }
}
