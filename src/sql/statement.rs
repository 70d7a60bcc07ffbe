//! A bound statement: what the session is asked to do.

use crate::plan::PlanRef;
use crate::storage::ColumnRule;
use crate::vector::Field;

/// A plan whose columns are the result's, in order.
#[derive(Clone, Debug)]
pub struct Query {
    pub plan: PlanRef,
    pub names: Vec<String>,
}

impl Query {
    pub fn fields(&self) -> Vec<Field> {
        self.names.iter().zip(self.plan.columns()).map(|(name, column)| Field::new(name, column.ty)).collect()
    }
}

/// What CREATE does if the name is taken.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OnExisting {
    Fail,
    Replace,
    Keep,
}

/// The name that CREATE makes.
#[derive(Clone, Debug)]
pub struct NewName {
    pub name: String,
    /// Only its session sees it.
    pub temporary: bool,
    pub on_existing: OnExisting,
}

#[derive(Clone, Debug)]
pub enum Statement {
    /// Also DESCRIBE, SUMMARIZE and SHOW TABLES.
    Query(Query),
    /// `statement` is a query, or a CREATE TABLE, INSERT or COPY.
    Explain {
        analyze: bool,
        json: bool,
        statement: Box<Statement>,
    },
    /// `sql` is the text of the query, and `aliases` rename its first columns.
    CreateView {
        name: NewName,
        sql: String,
        aliases: Vec<String>,
    },
    /// A table declared by its columns has a query with no rows. `rules` has one entry for each column.
    CreateTable {
        name: NewName,
        query: Query,
        rules: Vec<ColumnRule>,
    },
    /// The query has the table's columns and types, fills in defaults and fails on a forbidden NULL.
    Insert {
        table: String,
        query: Query,
    },
    /// Each name is that of an entry of the kind asked for: missing ones are refused, or left out under IF EXISTS.
    Drop {
        names: Vec<String>,
    },
    Set {
        name: String,
        value: String,
    },
    Reset {
        name: String,
    },
    /// `SHOW name`, or `SET name` as Spark spells it.
    ShowSetting {
        name: String,
    },
    ShowAll,
    /// With no name, every table.
    Analyze {
        table: Option<String>,
    },
    /// Each option is its name in lower case, and its words.
    Copy {
        query: Query,
        path: String,
        options: Vec<(String, Vec<String>)>,
    },
}
