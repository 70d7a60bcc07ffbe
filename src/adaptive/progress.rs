//! Counts the rows that a plan's stages read, for a query whose progress is watched.

use super::stream::{Source, Wave};
use crate::error::Result;
use crate::plan::{Plan, PlanRef, Planner, Scan};
use crate::runtime::{Context, Progress};
use crate::vector::{Batch, Morsel};

/// The rows of the plan's tables, and of what it will store and read again.
pub fn expected_rows(plan: &PlanRef, planner: &Planner) -> f64 {
    let mut rows = 0.0;
    plan.walk(&mut |node| {
        rows += match &**node {
            Plan::Scan(scan) => scan.table.rows(),
            Plan::Aggregate { .. } | Plan::Sort { .. } | Plan::Window(_) | Plan::Shared { .. } => {
                planner.estimate(node).rows
            }
            _ => 0.0,
        }
    });
    rows
}

/// The same wave, reporting as it is read.
pub fn reporting(wave: Wave, progress: &Progress) -> Wave {
    let rows = rows_in(&wave);
    progress.begin(rows, rows);
    wave.into_iter().map(|morsel| Box::new(Reporting { morsel, progress: progress.clone() }) as _).collect()
}

/// The same waves of a scan. Rows that its only wave leaves out are no longer expected.
pub fn without_pruned_rows(waves: Source, scan: &Scan, context: &Context) -> Source {
    let Some(progress) = context.progress().filter(|_| waves.size_hint().1 == Some(1)).cloned() else { return waves };
    let all = scan.table.rows();
    Box::new(
        waves.inspect(move |wave| wave.iter().for_each(|wave| progress.begin(0.0, (all - rows_in(wave)).max(0.0)))),
    )
}

fn rows_in(wave: &Wave) -> f64 {
    wave.iter().map(|morsel| morsel.rows_left() as f64).sum()
}

struct Reporting {
    morsel: Box<dyn Morsel>,
    progress: Progress,
}

impl Morsel for Reporting {
    fn next(&mut self) -> Result<Option<Batch>> {
        let before = self.morsel.rows_left();
        let batch = self.morsel.next()?;
        let left = if batch.is_some() { self.morsel.rows_left() } else { 0 };
        self.progress.advance(before.saturating_sub(left) as f64);
        Ok(batch)
    }

    fn split(&mut self) -> Option<Box<dyn Morsel>> {
        Some(Box::new(Self { morsel: self.morsel.split()?, progress: self.progress.clone() }))
    }

    fn rows_left(&self) -> usize {
        self.morsel.rows_left()
    }

    fn node(&self) -> Option<usize> {
        self.morsel.node()
    }
}
