//! Statements that are parsed once and run many times.

use std::sync::Arc;

use super::kept_plan::PlanSlot;
use super::{Query, Rows, Session, Value};
use crate::error::Result;
use crate::runtime::catch_panic;
use crate::sql::{self, Parsed};

/// SQL that is ready to run many times, also from many threads at once. Made by [`Session::prepare`].
///
/// Each run sees the tables, files and settings of its own time. A query keeps its optimised plan until one of those
/// may have changed.
#[derive(Clone, Debug)]
pub struct Prepared {
    session: Session,
    script: Arc<Script>,
}

#[derive(Debug)]
pub(super) struct Script {
    pub statements: Vec<Parsed>,
    /// That of the last statement.
    pub plan: Arc<PlanSlot>,
}

impl Prepared {
    pub(super) fn new(session: &Session, sql: &str) -> Result<Self> {
        session.state()?;
        let statements = catch_panic(|| sql::parse(sql))?;
        Ok(Self { session: session.clone(), script: Arc::new(Script { statements, plan: Arc::default() }) })
    }

    /// How many values each run takes.
    pub fn parameter_count(&self) -> usize {
        self.script.statements.last().map_or(0, Parsed::parameters)
    }

    /// Begins one run.
    pub fn query(&self) -> Query {
        Query::of_script(&self.session, &self.script)
    }

    /// Begins one run, with the value of its first parameter.
    pub fn bind(&self, value: impl Into<Value>) -> Query {
        self.query().bind(value)
    }

    /// Runs a statement that has no parameters.
    pub fn run(&self) -> Result<Rows> {
        self.query().run()
    }
}
