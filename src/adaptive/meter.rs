//! The plan as it really ran: a tree of operators that count their rows and time.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

/// One operator of the final plan.
#[derive(Clone, Debug, serde::Serialize)]
pub struct OperatorProfile {
    /// The kind of operator, such as `BroadcastHashJoin`.
    pub name: String,
    /// What it worked on: keys, conditions or columns.
    pub detail: String,
    /// The rows that the optimiser expected.
    pub estimated_rows: Option<f64>,
    /// The rows that it yielded.
    pub rows: u64,
    /// Its own time, summed over workers.
    pub seconds: f64,
    /// Its inputs.
    pub children: Vec<OperatorProfile>,
}

pub struct Meter {
    pub name: String,
    detail: String,
    estimated_rows: Option<f64>,
    rows: AtomicU64,
    nanos: AtomicU64,
    children: Vec<Arc<Meter>>,
}

impl Meter {
    pub fn new(name: &str, detail: String, estimated_rows: Option<f64>, children: Vec<Arc<Meter>>) -> Arc<Self> {
        Arc::new(Self { name: name.into(), detail, estimated_rows, rows: 0.into(), nanos: 0.into(), children })
    }

    /// A node that only says how the rows of `input` are read.
    pub fn label(name: &str, detail: String, input: &Arc<Meter>) -> Arc<Self> {
        let label = Self::new(name, detail, None, vec![input.clone()]);
        label.rows.store(input.rows.load(Relaxed), Relaxed);
        label
    }

    pub fn add(&self, rows: usize, time: Duration) {
        self.rows.fetch_add(rows as u64, Relaxed);
        self.nanos.fetch_add(time.as_nanos() as u64, Relaxed);
    }

    /// Its name, and the first word of its detail, such as a table's name.
    pub fn title(&self) -> String {
        match self.detail.split_whitespace().next().filter(|_| self.children.is_empty()) {
            Some(subject) => format!("{} {subject}", self.name),
            None => self.name.clone(),
        }
    }

    pub fn profile(&self) -> OperatorProfile {
        OperatorProfile {
            name: self.name.clone(),
            detail: self.detail.clone(),
            estimated_rows: self.estimated_rows,
            rows: self.rows.load(Relaxed),
            seconds: self.nanos.load(Relaxed) as f64 / 1e9,
            children: self.children.iter().map(|child| child.profile()).collect(),
        }
    }
}
