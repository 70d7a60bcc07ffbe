//! Joins one partition of two shuffles, or one slice of it.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::AcqRel};

use super::probe::Matches;
use super::{JoinSpec, JoinTable, Method, Side};
use crate::error::Result;
use crate::runtime::Context;
use crate::shuffle::Shuffle;
use crate::vector::{Batch, Morsel};

enum Table {
    Unbuilt {
        spec: Arc<JoinSpec>,
        build: Side,
        method: Method,
        rows: Shuffle,
        context: Arc<Context>,
    },
    /// With the count of morsels that are still probing it. The last of them yields the build rows that count alone.
    Shared(Arc<JoinTable>, Arc<AtomicUsize>),
    Released,
}

pub struct PartitionJoin {
    table: Table,
    probe_rows: Option<Box<dyn Morsel>>,
    /// Read from the end: the matches of the latest probe batch, or at last the unpaired build rows.
    output: Vec<Box<dyn Morsel>>,
    may_split: bool,
}

impl PartitionJoin {
    /// One task that builds its own table. `sides` are by [`Side`].
    pub fn whole(
        spec: &Arc<JoinSpec>,
        build: Side,
        method: Method,
        sides: [Shuffle; 2],
        context: &Arc<Context>,
    ) -> Box<dyn Morsel> {
        let (rows, probe_rows) = (sides[build as usize].clone(), sides[build.other() as usize].clone().reader(context));
        let table = Table::Unbuilt { spec: spec.clone(), build, method, rows, context: context.clone() };
        Box::new(Self {
            table,
            probe_rows: Some(Box::new(probe_rows)),
            output: Vec::new(),
            may_split: context.settings.adaptive,
        })
    }

    /// A task for each slice of the probe side, of which there is at least one, all sharing `table`.
    pub fn slices(table: &Arc<JoinTable>, slices: Vec<Shuffle>, context: &Arc<Context>) -> Vec<Box<dyn Morsel>> {
        let probing = Arc::new(AtomicUsize::new(slices.len()));
        let slice = |slice: Shuffle| -> Box<dyn Morsel> {
            let table = Table::Shared(table.clone(), probing.clone());
            let may_split = context.settings.adaptive;
            Box::new(Self { table, probe_rows: Some(Box::new(slice.reader(context))), output: Vec::new(), may_split })
        };
        slices.into_iter().map(slice).collect()
    }

    /// Moves on when there is no output to read; false at the end.
    fn advance(&mut self) -> Result<bool> {
        self.table = match std::mem::replace(&mut self.table, Table::Released) {
            Table::Released => return Ok(false),
            Table::Unbuilt { spec, build, method, rows, context } => {
                Table::Shared(JoinTable::new(&spec, build, method, rows, &[], &context)?, Arc::new(1.into()))
            }
            Table::Shared(table, probing) => {
                match self.probe_rows.as_mut().map(|rows| rows.next()).transpose()?.flatten() {
                    Some(batch) => {
                        self.output.push(Box::new(Matches::new(&table, batch)));
                        Table::Shared(table, probing)
                    }
                    None => {
                        if probing.fetch_sub(1, AcqRel) == 1 {
                            self.output = table.unpaired();
                        }
                        Table::Released
                    }
                }
            }
        };
        Ok(true)
    }
}

impl Morsel for PartitionJoin {
    fn next(&mut self) -> Result<Option<Batch>> {
        while let Some(output) = self.output.last_mut() {
            match output.next()? {
                Some(batch) => return Ok(Some(batch)),
                None => drop(self.output.pop()),
            }
        }
        Ok(self.advance()?.then(|| Batch::new(Vec::new(), 0)))
    }

    fn split(&mut self) -> Option<Box<dyn Morsel>> {
        match &self.table {
            _ if !self.may_split => None,
            Table::Unbuilt { .. } => None,
            Table::Released if self.output.len() > 1 => Some(self.output.remove(0)),
            Table::Released => self.output.last_mut()?.split(),
            Table::Shared(table, probing) => {
                let probe_rows = self.probe_rows.as_mut().and_then(|rows| rows.split());
                let output = if probe_rows.is_some() { Vec::new() } else { vec![self.output.last_mut()?.split()?] };
                probing.fetch_add(1, AcqRel);
                Some(Box::new(Self {
                    table: Table::Shared(table.clone(), probing.clone()),
                    probe_rows,
                    output,
                    may_split: true,
                }))
            }
        }
    }

    fn rows_left(&self) -> usize {
        let to_build = if let Table::Unbuilt { rows, .. } = &self.table { rows.rows() } else { 0 };
        to_build + self.probe_rows.iter().chain(&self.output).map(|morsel| morsel.rows_left()).sum::<usize>()
    }
}
