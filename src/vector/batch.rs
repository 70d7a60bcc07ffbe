//! Rows in columns, with one selection.

use arrow::buffer::{BooleanBuffer, ScalarBuffer};

use super::{Scalar, Vector, gather, mask};

/// A few thousand rows. A filter only narrows the selection; a column is gathered when someone asks for it.
#[derive(Clone, Debug)]
pub struct Batch {
    columns: Vec<Vector>,
    /// The rows of `columns` that are in the batch, in order and perhaps repeated; `None` for all of them.
    selection: Option<ScalarBuffer<u32>>,
    rows: usize,
}

impl Batch {
    /// The row count is given apart because a batch may have no columns.
    pub fn new(columns: Vec<Vector>, rows: usize) -> Self {
        debug_assert!(columns.iter().all(|column| column.len() == rows));
        Self { columns, selection: None, rows }
    }

    pub fn rows(&self) -> usize {
        self.rows
    }

    pub fn width(&self) -> usize {
        self.columns.len()
    }

    /// The selected rows of one column. Under a selection each call gathers them again.
    pub fn column(&self, index: usize) -> Vector {
        match &self.selection {
            None => self.columns[index].clone(),
            Some(rows) => self.columns[index].take(rows),
        }
    }

    /// The value in the nth selected row.
    pub fn scalar(&self, column: usize, row: usize) -> Scalar {
        self.columns[column].scalar(self.selection.as_ref().map_or(row, |rows| rows[row] as usize))
    }

    /// The selected rows of every column.
    pub fn into_columns(self) -> Vec<Vector> {
        match &self.selection {
            None => self.columns,
            Some(rows) => self.columns.iter().map(|column| column.take(rows)).collect(),
        }
    }

    /// The same rows without a selection.
    pub fn compact(self) -> Self {
        let rows = self.rows;
        Self::new(self.into_columns(), rows)
    }

    /// Keeps the given columns, in that order.
    pub fn project(&self, columns: &[usize]) -> Self {
        let columns = columns.iter().map(|&index| self.columns[index].clone()).collect();
        Self { columns, selection: self.selection.clone(), rows: self.rows }
    }

    /// Keeps the given rows, in that order.
    pub fn select(&self, rows: Vec<u32>) -> Self {
        let rows = match &self.selection {
            None => rows,
            Some(earlier) => gather::take_numbers(earlier, &rows),
        };
        Self { columns: self.columns.clone(), rows: rows.len(), selection: Some(rows.into()) }
    }

    /// Keeps the rows whose bit is set.
    pub fn filter(&self, keep: &BooleanBuffer) -> Self {
        debug_assert_eq!(keep.len(), self.rows);
        if mask::count(keep) == self.rows { self.clone() } else { self.select(mask::to_rows(keep)) }
    }

    pub fn slice(&self, offset: usize, rows: usize) -> Self {
        match &self.selection {
            None => Self::new(self.columns.iter().map(|column| column.slice(offset, rows)).collect(), rows),
            Some(all) => Self { columns: self.columns.clone(), selection: Some(all.slice(offset, rows)), rows },
        }
    }
}
