//! Operators that need no state: each output row comes from one input row.

use std::sync::Arc;

use arrow::array::{Array, AsArray, UInt32Array};

use super::{Operator, Output};
use crate::error::Result;
use crate::expr::{Expr, evaluate_all};
use crate::vector::{Batch, Morsel, from_arrow, to_arrow};

pub struct Filter(pub Expr);

impl Operator for Filter {
    fn apply(&self, batch: Batch) -> Result<Output> {
        Ok(Output::Batch(batch.filter(&self.0.matches(&batch)?)))
    }
}

pub struct Project {
    outputs: Vec<Expr>,
    /// The inputs that are read at all; `outputs` count within these.
    inputs: Vec<usize>,
}

impl Project {
    pub fn new(outputs: &[Expr]) -> Self {
        let read: std::collections::BTreeSet<_> = outputs.iter().flat_map(Expr::columns).collect();
        let read: Vec<_> = read.into_iter().collect();
        let inputs = read.iter().map(|position| position.0 as usize).collect();
        Self { outputs: outputs.iter().map(|output| output.positioned(&read)).collect(), inputs }
    }

    fn project(&self, batch: &Batch) -> Result<Batch> {
        Ok(Batch::new(evaluate_all(&self.outputs, &batch.project(&self.inputs).compact())?, batch.rows()))
    }
}

impl Operator for Project {
    fn apply(&self, batch: Batch) -> Result<Output> {
        self.project(&batch).map(Output::Batch)
    }
}

/// Yields each batch once for each projection.
pub struct Expand(pub Arc<[Project]>);

impl Operator for Expand {
    fn apply(&self, batch: Batch) -> Result<Output> {
        Ok(Output::Morsel(Box::new(Expansion { batch: batch.compact(), projections: self.0.clone(), done: 0 })))
    }
}

struct Expansion {
    batch: Batch,
    projections: Arc<[Project]>,
    done: usize,
}

impl Morsel for Expansion {
    fn next(&mut self) -> Result<Option<Batch>> {
        let Some(projection) = self.projections.get(self.done) else { return Ok(None) };
        self.done += 1;
        projection.project(&self.batch).map(Some)
    }

    fn rows_left(&self) -> usize {
        self.batch.rows() * (self.projections.len() - self.done)
    }
}

/// Repeats each row for the items of its lists, which it adds as columns.
pub struct Unnest {
    pub lists: Vec<Expr>,
    pub batch_rows: usize,
}

impl Operator for Unnest {
    fn apply(&self, batch: Batch) -> Result<Output> {
        let list = |expr: &Expr| Ok(to_arrow(&expr.evaluate(&batch)?, &expr.ty)?.as_list::<i32>().clone());
        let lists = self.lists.iter().map(list).collect::<Result<_>>()?;
        Ok(Output::Morsel(Box::new(Items { batch, lists, row: 0, item: 0, batch_rows: self.batch_rows })))
    }
}

struct Items {
    batch: Batch,
    lists: Vec<arrow::array::ListArray>,
    /// The next row to yield, and the next of its items.
    row: usize,
    item: usize,
    batch_rows: usize,
}

fn item_count(list: &arrow::array::ListArray, row: usize) -> usize {
    if list.is_valid(row) { list.value_length(row) as usize } else { 0 }
}

impl Morsel for Items {
    fn next(&mut self) -> Result<Option<Batch>> {
        let mut places = Vec::new();
        while self.row < self.batch.rows() && places.len() < self.batch_rows {
            if self.lists.iter().any(|list| self.item < item_count(list, self.row)) {
                places.push((self.row, self.item));
                self.item += 1;
            } else {
                (self.row, self.item) = (self.row + 1, 0);
            }
        }
        if places.is_empty() {
            return Ok(None);
        }
        let mut columns = self.batch.select(places.iter().map(|&(row, _)| row as u32).collect()).into_columns();
        for list in &self.lists {
            let index = |&(row, item): &(usize, usize)| {
                (item < item_count(list, row)).then(|| list.value_offsets()[row] as u32 + item as u32)
            };
            let indices: UInt32Array = places.iter().map(index).collect();
            columns.push(from_arrow(&arrow::compute::take(list.values(), &indices, None)?)?);
        }
        Ok(Some(Batch::new(columns, places.len())))
    }

    fn rows_left(&self) -> usize {
        self.batch.rows() - self.row
    }
}
