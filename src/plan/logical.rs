//! The nodes of a logical plan.
//!
//! Invariant: a column id is defined by one node, and keeps its meaning through every rewrite and through the run.
//! Nodes find their input columns by id, so the order of a node's columns matters only at the root.

use std::sync::Arc;

use crate::expr::{AggregateCall, ColumnId, Expr, SortKey, WindowCall};
pub use crate::operator::{JoinKind, Side};
use crate::storage::Table;
use crate::vector::DataType;

pub type PlanRef = Arc<Plan>;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Column {
    pub id: ColumnId,
    /// For people only; names need not be unique.
    pub name: Arc<str>,
    pub ty: DataType,
}

impl Column {
    /// The name of a computed key that the query gave none.
    pub const UNNAMED_KEY: &str = "key";

    pub fn expr(&self) -> Expr {
        Expr::column(self.id, self.ty.clone())
    }

    /// This column as an output that repeats the input column `id`.
    pub fn renaming(&self, id: ColumnId) -> (Self, Expr) {
        (self.clone(), Expr::column(id, self.ty.clone()))
    }
}

/// Names rows that are computed once and read in several places.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct SharedId(pub u32);

#[derive(Clone, Debug)]
pub enum Plan {
    Scan(Scan),
    /// Rows of expressions that read no input. With no rows it is the empty relation.
    Values {
        columns: Vec<Column>,
        rows: Vec<Vec<Expr>>,
    },
    Filter {
        input: PlanRef,
        predicate: Expr,
    },
    /// An output that is just an input column may keep that column's id.
    Project {
        input: PlanRef,
        outputs: Vec<(Column, Expr)>,
    },
    /// Each input row yields one row for each projection, as grouping sets need.
    Expand {
        input: PlanRef,
        columns: Vec<Column>,
        projections: Vec<Vec<Expr>>,
    },
    /// Adds the items of lists, one a row; shorter lists are padded with NULL.
    Unnest {
        input: PlanRef,
        lists: Vec<(Column, Expr)>,
    },
    Join(Join),
    /// With no keys it yields exactly one row. With no aggregates it is DISTINCT.
    Aggregate {
        input: PlanRef,
        keys: Vec<(Column, Expr)>,
        aggregates: Vec<(Column, AggregateCall)>,
    },
    Window(Window),
    /// `limit` says that only so many of the first rows are wanted.
    Sort {
        input: PlanRef,
        keys: Vec<SortKey>,
        limit: Option<u64>,
    },
    Limit {
        input: PlanRef,
        offset: u64,
        count: Option<u64>,
    },
    /// UNION ALL. Each input comes with the ids of its columns that become `columns`.
    Union {
        columns: Vec<Column>,
        inputs: Vec<(PlanRef, Vec<ColumnId>)>,
    },
    /// Computes `definition` once, for the `Shared` nodes in `body`.
    With {
        id: SharedId,
        definition: PlanRef,
        body: PlanRef,
    },
    /// Reads the rows named by an enclosing `With` or `Recursive`. Each column comes with its id in the definition.
    Shared {
        id: SharedId,
        columns: Vec<(Column, ColumnId)>,
    },
    /// The rows of `seed`, then those of `step` over the newest rows (read as `Shared`, by the ids of `columns`)
    /// until there are none. With `distinct`, a row that was seen before is not new.
    Recursive {
        id: SharedId,
        columns: Vec<Column>,
        seed: (PlanRef, Vec<ColumnId>),
        step: (PlanRef, Vec<ColumnId>),
        distinct: bool,
    },
    /// A partitioning hint. It changes how rows are dealt to tasks, and never which rows there are.
    Repartition {
        input: PlanRef,
        kind: RepartitionKind,
        keys: Vec<Expr>,
        partitions: Option<usize>,
    },
}

/// A table, or the stored result of a finished stage.
#[derive(Clone, Debug)]
pub struct Scan {
    pub name: Arc<str>,
    pub table: Arc<dyn Table>,
    /// Each column with its position in the table's fields.
    pub columns: Vec<(Column, usize)>,
    /// Conditions on `columns`, in the order that [`crate::storage::ScanRequest`] describes.
    pub filters: Vec<Expr>,
}

/// A pair of rows matches if all keys are equal and the residual is true.
#[derive(Clone, Debug)]
pub struct Join {
    pub kind: JoinKind,
    pub left: PlanRef,
    pub right: PlanRef,
    pub keys: Vec<JoinKey>,
    pub residual: Option<Expr>,
    /// The boolean column that a mark join adds.
    pub mark: Option<Column>,
    /// The side that is collected first and made a table. Every kind can be built from either side.
    pub build: Side,
    pub hint: Option<JoinHint>,
    /// `right` reads columns of `left`. Unnesting removes every such join before anything else sees the plan.
    pub dependent: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct JoinKey {
    pub left: Expr,
    pub right: Expr,
    /// NULL matches NULL, as in `IS NOT DISTINCT FROM`.
    pub nulls_match: bool,
}

/// A strategy that the user asked for, strongest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum JoinHint {
    Broadcast(Side),
    Merge,
    ShuffleHash(Side),
}

impl JoinHint {
    /// The side to build.
    pub fn side(self) -> Option<Side> {
        match self {
            Self::Broadcast(side) | Self::ShuffleHash(side) => Some(side),
            Self::Merge => None,
        }
    }

    /// The same wish, for the join with its inputs swapped.
    pub fn swapped(self) -> Self {
        match self {
            Self::Broadcast(side) => Self::Broadcast(side.other()),
            Self::ShuffleHash(side) => Self::ShuffleHash(side.other()),
            Self::Merge => Self::Merge,
        }
    }
}

/// Adds a column for each call.
#[derive(Clone, Debug)]
pub struct Window {
    pub input: PlanRef,
    pub partition: Vec<Expr>,
    pub order: Vec<SortKey>,
    pub calls: Vec<(Column, WindowCall)>,
    /// A filter above drops every row whose rank in its partition is greater than this, so they may be left out.
    pub top: Option<u64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum RepartitionKind {
    Repartition,
    Rebalance,
    Coalesce,
}

fn defined<T>(pairs: &[(Column, T)]) -> impl Iterator<Item = Column> {
    pairs.iter().map(|(column, _)| column.clone())
}

impl Join {
    /// A join on `condition`, whose keys the optimiser has yet to find.
    pub fn new(kind: JoinKind, left: PlanRef, right: PlanRef, condition: Option<Expr>) -> Self {
        let (keys, build) = (Vec::new(), Side::Right);
        Self { kind, left, right, keys, residual: condition, mark: None, build, hint: None, dependent: false }
    }

    pub fn input(&self, side: Side) -> &PlanRef {
        match side {
            Side::Left => &self.left,
            Side::Right => &self.right,
        }
    }
}

impl JoinKey {
    pub fn side(&self, side: Side) -> &Expr {
        match side {
            Side::Left => &self.left,
            Side::Right => &self.right,
        }
    }
}

impl Plan {
    /// The columns that the node yields.
    pub fn columns(&self) -> Vec<Column> {
        match self {
            Self::Scan(scan) => defined(&scan.columns).collect(),
            Self::Values { columns, .. }
            | Self::Expand { columns, .. }
            | Self::Union { columns, .. }
            | Self::Recursive { columns, .. } => columns.clone(),
            Self::Filter { input, .. }
            | Self::Sort { input, .. }
            | Self::Limit { input, .. }
            | Self::Repartition { input, .. }
            | Self::With { body: input, .. } => input.columns(),
            Self::Project { outputs, .. } => defined(outputs).collect(),
            Self::Unnest { input, lists } => input.columns().into_iter().chain(defined(lists)).collect(),
            Self::Join(join) => {
                let right = if join.kind.yields_pairs() { join.right.columns() } else { Vec::new() };
                join.left.columns().into_iter().chain(right).chain(join.mark.clone()).collect()
            }
            Self::Aggregate { keys, aggregates, .. } => defined(keys).chain(defined(aggregates)).collect(),
            Self::Window(window) => window.input.columns().into_iter().chain(defined(&window.calls)).collect(),
            Self::Shared { columns, .. } => defined(columns).collect(),
        }
    }
}
