//! Rows of a window in memory, sorted by partition and order. A column is put in order when it is first read.

use std::sync::OnceLock;

use super::WindowSpec;
use super::top::leading_rows;
use crate::error::Result;
use crate::expr::{AggregateCall, Expr};
use crate::operator::aggregate::stored::group_rows;
use crate::operator::sort::{KeyColumn, key_columns, run_starts, sort_rows};
use crate::runtime::Reservation;
use crate::vector::{Batch, Vector, gather, mask};

/// Consecutive rows that belong together.
pub struct Runs {
    /// Where each run starts, and the last one ends.
    pub starts: Vec<u32>,
    of_row: OnceLock<Vec<u32>>,
}

impl Runs {
    fn new(columns: &[Vector], rows: usize) -> Self {
        Self { starts: run_starts(columns, rows), of_row: OnceLock::new() }
    }

    /// The start of each row's run, or with `ends` its end, plus `offset`.
    pub fn edges(&self, ends: bool, offset: i64) -> Vec<i64> {
        let (edges, rows) = (&self.starts[usize::from(ends)..], self.starts[self.starts.len() - 1] as usize);
        if self.starts.len() == 2 {
            return vec![i64::from(edges[0]) + offset; rows];
        }
        let of_row = self.of_row.get_or_init(|| {
            let mut runs = count_before(&self.starts[1..self.starts.len() - 1], rows);
            runs.remove(0);
            runs
        });
        of_row.iter().map(|&run| i64::from(edges[run as usize]) + offset).collect()
    }
}

/// For each number from 0 to `rows`, how many of the `marked` rows lie before it.
pub fn count_before(marked: &[u32], rows: usize) -> Vec<u32> {
    let (mut counts, mut total) = (vec![0; rows + 1], 0);
    marked.iter().for_each(|&row| counts[row as usize + 1] = 1);
    for count in &mut counts {
        total += *count;
        *count = total;
    }
    counts
}

/// The rows of `values` that are not NULL.
pub fn valid_rows(values: &Vector) -> Vec<u32> {
    values.nulls().map_or_else(|| (0..values.len() as u32).collect(), |valid| mask::to_rows(valid.inner()))
}

pub struct Sorted {
    rows: Batch,
    columns: Vec<OnceLock<Vector>>,
    /// The number of each row's partition, unless there is only one.
    ids: Option<Vector>,
    order_places: Vec<usize>,
    pub partitions: Runs,
    peers: OnceLock<Runs>,
    _memory: Reservation,
}

/// What is known of rows before they are sorted.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Contents {
    Partitions,
    OnePartition,
    Peers,
}

impl Sorted {
    pub fn new(mut rows: Batch, contents: Contents, spec: &WindowSpec, memory: Reservation) -> Self {
        let mut keys = Vec::new();
        if contents == Contents::Partitions && !spec.partition.is_empty() {
            let (mut ids, count, _) = group_rows(&rows, &spec.partition);
            if let Some(leading) = leading_rows(&rows, &ids, count, spec) {
                (ids, rows) = (gather::take(&ids, &leading), rows.select(leading));
            }
            keys.extend((count > 1).then(|| KeyColumn::of_ids(&ids)));
        }
        let mut ids = keys.first().map(|ids| Vector::shared(ids.flat.clone()));
        if contents != Contents::Peers {
            keys.extend(key_columns(&rows, &spec.order));
        }
        if !keys.is_empty() {
            let order = sort_rows(&keys, rows.rows());
            (ids, rows) = (ids.map(|ids| ids.take(&order)), rows.select(order));
        }
        Self {
            columns: vec![OnceLock::new(); rows.width()],
            partitions: Runs::new(ids.as_slice(), rows.rows()),
            order_places: spec.order.iter().map(|key| key.place).collect(),
            peers: OnceLock::new(),
            _memory: memory,
            rows,
            ids,
        }
    }

    pub fn rows(&self) -> usize {
        self.rows.rows()
    }

    pub fn batch(&self) -> &Batch {
        &self.rows
    }

    pub fn column(&self, place: usize) -> Vector {
        self.columns[place].get_or_init(|| self.rows.column(place)).clone()
    }

    /// The values of a column or a constant.
    pub fn values(&self, expr: &Expr) -> Result<Vector> {
        expr.as_column().map_or_else(|| expr.evaluate(&self.rows), |place| Ok(self.column(place.0 as usize)))
    }

    /// The values of several columns or constants.
    pub fn batch_of<'a>(&self, exprs: impl Iterator<Item = &'a Expr>) -> Result<Batch> {
        Ok(Batch::new(exprs.map(|expr| self.values(expr)).collect::<Result<_>>()?, self.rows()))
    }

    pub fn arguments(&self, call: &AggregateCall) -> Result<Batch> {
        self.batch_of(call.exprs())
    }

    /// The runs of rows with equal partition and order keys.
    pub fn peers(&self) -> &Runs {
        self.peers.get_or_init(|| {
            let order = self.order_places.iter().map(|&place| self.column(place));
            Runs::new(&self.ids.iter().cloned().chain(order).collect::<Vec<_>>(), self.rows())
        })
    }
}
