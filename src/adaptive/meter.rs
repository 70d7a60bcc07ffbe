//! The plan as it really ran: a tree of operators that count their rows and time.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use crate::runtime::{Cost, Counter};

/// One operator of the final plan.
#[derive(Clone, Debug, serde::Serialize)]
#[non_exhaustive]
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
    /// The most memory that it had reserved at one time.
    pub peak_memory_bytes: usize,
    /// The bytes of its rows that went to disk, as they were in memory.
    pub bytes_spilled: u64,
    /// Files that it did not open, since their paths or statistics ruled them out.
    pub files_pruned: u64,
    /// Row groups that it did not read.
    pub row_groups_pruned: u64,
    /// Rows of pages that it did not read.
    pub page_rows_pruned: u64,
    /// Rows that it tested and dropped.
    pub rows_filtered: u64,
    /// Its inputs.
    pub children: Vec<OperatorProfile>,
}

impl OperatorProfile {
    /// Its name, and for a leaf the first word of its detail, such as a table's name.
    pub(crate) fn title(&self) -> String {
        title(&self.name, &self.detail, self.children.is_empty())
    }
}

fn title(name: &str, detail: &str, is_leaf: bool) -> String {
    match detail.split_whitespace().next().filter(|_| is_leaf) {
        Some(subject) => format!("{name} {subject}"),
        None => name.to_owned(),
    }
}

pub struct Meter {
    pub name: String,
    detail: String,
    estimated_rows: Option<f64>,
    /// `None` if they are those of its input.
    rows: Option<AtomicU64>,
    pub cost: Cost,
    children: Vec<Arc<Meter>>,
}

impl Meter {
    /// The meter of the operator that is being lowered, which also has what was used for it so far.
    pub fn new(name: &str, detail: String, estimated_rows: Option<f64>, children: Vec<Arc<Meter>>) -> Arc<Self> {
        Self { name: name.into(), detail, estimated_rows, rows: Some(0.into()), cost: Cost::current(), children }
            .named()
    }

    /// A node that only says how the rows of `input` are read.
    pub fn label(name: &str, detail: String, input: &Arc<Meter>) -> Arc<Self> {
        let (cost, children) = (Cost::new(input.cost.is_metered()), vec![input.clone()]);
        Self { name: name.into(), detail, estimated_rows: None, rows: None, cost, children }.named()
    }

    /// A leaf for rows whose cost is shown elsewhere.
    pub fn unmetered(name: &str) -> Arc<Self> {
        let (detail, cost) = (String::new(), Cost::default());
        Self { name: name.into(), detail, estimated_rows: None, rows: None, cost, children: Vec::new() }.named()
    }

    fn named(self) -> Arc<Self> {
        self.cost.name(|| match self.children.is_empty() {
            true => self.title(),
            // The start of its detail tells one join of a stage from the next.
            false => format!("{} {}", self.name, &self.detail[..self.detail.floor_char_boundary(60)]).trim_end().into(),
        });
        Arc::new(self)
    }

    pub fn add_rows(&self, rows: usize) {
        if let Some(total) = &self.rows {
            total.fetch_add(rows as u64, Relaxed);
        }
    }

    pub fn title(&self) -> String {
        title(&self.name, &self.detail, self.children.is_empty())
    }

    pub fn profile(&self) -> OperatorProfile {
        let children: Vec<_> = self.children.iter().map(|child| child.profile()).collect();
        let rows_in: u64 = children.iter().map(|child| child.rows).sum();
        let rows = self.rows.as_ref().map_or(rows_in, |rows| rows.load(Relaxed));
        let counted = |counter| self.cost.counted(counter);
        OperatorProfile {
            name: self.name.clone(),
            detail: self.detail.clone(),
            estimated_rows: self.estimated_rows,
            rows,
            seconds: self.cost.seconds(),
            peak_memory_bytes: self.cost.peak_bytes(),
            bytes_spilled: counted(Counter::BytesSpilled),
            files_pruned: counted(Counter::FilesPruned),
            row_groups_pruned: counted(Counter::RowGroupsPruned),
            page_rows_pruned: counted(Counter::PageRowsPruned),
            rows_filtered: if self.name == "Filter" {
                rows_in.saturating_sub(rows)
            } else {
                counted(Counter::ScanRowsFiltered)
            },
            children,
        }
    }
}
