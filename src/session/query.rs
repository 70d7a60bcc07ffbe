//! SQL with its parameters and limits, on its way to being run.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::prepared::Script;
use super::state::State;
use super::statement::OnFailure;
use super::{BatchStream, Canceller, Rows, Session, Value, statement};
use crate::error::Result;
use crate::expr::Expr;
use crate::plan::Planner;
use crate::profile::Profile;
use crate::runtime::{Progress, catch_panic};
use crate::sql::{self, Parsed};

/// SQL that has not run yet. Made by [`Session::query`] and [`Prepared::query`](crate::Prepared::query).
#[derive(Debug)]
#[must_use = "a query does nothing until it is run"]
pub struct Query {
    session: Session,
    sql: Sql,
    parameters: Vec<Expr>,
    cancellers: Vec<Canceller>,
    timeout: Option<Duration>,
    memory_limit: Option<usize>,
    progress: Option<Progress>,
}

#[derive(Debug)]
enum Sql {
    Text(String),
    Prepared(Arc<Script>),
}

impl Query {
    pub(super) fn of_text(session: &Session, sql: &str) -> Self {
        Self::new(session, Sql::Text(sql.to_owned()))
    }

    pub(super) fn of_script(session: &Session, script: &Arc<Script>) -> Self {
        Self::new(session, Sql::Prepared(Arc::clone(script)))
    }

    fn new(session: &Session, sql: Sql) -> Self {
        let (parameters, cancellers, timeout, memory_limit, progress) = Default::default();
        Self { session: session.clone(), sql, parameters, cancellers, timeout, memory_limit, progress }
    }

    /// Gives the next parameter, `?` or `$1` and so on, its value. Parameters belong to the last statement.
    pub fn bind(mut self, value: impl Into<Value>) -> Self {
        self.parameters.push(value.into().0);
        self
    }

    /// Lets `canceller` stop the query, also while its result is being read.
    pub fn cancel_with(mut self, canceller: &Canceller) -> Self {
        self.cancellers.push(canceller.clone());
        self
    }

    /// Fails the query with [`ErrorKind::TimedOut`](crate::ErrorKind::TimedOut) unless its last row has been read this
    /// long after it was run.
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout: Some(timeout), ..self }
    }

    /// Caps the query's part of the engine's memory, in place of the setting `query_memory_limit`. It spills to stay
    /// within the cap.
    pub fn memory_limit(self, bytes: usize) -> Self {
        Self { memory_limit: Some(bytes), ..self }
    }

    /// Keeps `progress` up to date, for another thread to poll. Each statement starts it from zero.
    pub fn report_to(self, progress: &Progress) -> Self {
        Self { progress: Some(progress.clone()), ..self }
    }

    /// Runs the statements in turn, and returns the result of the last. If that is a query, its work is done as the
    /// result is read.
    pub fn run(self) -> Result<Rows> {
        self.run_with(None)
    }

    /// As [`run`](Self::run). If that fails while a plan runs, as a CREATE TABLE AS may, `failed` is first given the
    /// statement's profile.
    pub fn run_noting_failure(self, failed: impl Fn(Profile)) -> Result<Rows> {
        self.run_with(Some(&failed))
    }

    fn run_with(self, failed: OnFailure) -> Result<Rows> {
        let state = self.session.state()?;
        let deadline = self.timeout.and_then(|timeout| Instant::now().checked_add(timeout));
        catch_panic(|| match &self.sql {
            Sql::Text(text) => self.run_all(state, &sql::parse(text)?, deadline, failed),
            Sql::Prepared(script) => self.run_all(state, &script.statements, deadline, failed),
        })
    }

    /// As [`run`](Self::run), under any executor and without blocking it. Dropping the future stops the query.
    pub async fn run_async(self) -> Result<BatchStream> {
        self.session.state()?;
        let canceller = Canceller::default();
        let query = self.cancel_with(&canceller);
        BatchStream::start(canceller, || query.run()).await
    }

    fn run_all(
        &self,
        state: &State,
        statements: &[Parsed],
        deadline: Option<Instant>,
        failed: OnFailure,
    ) -> Result<Rows> {
        let start = |parsed: &Parsed, parameters| {
            let planner = self.planner(state, deadline)?;
            let context = Arc::clone(&planner.context);
            context.note_sql(&parsed.text);
            context.attend(|| {
                statement::run(state, sql::bind(parsed, &state.catalog, parameters, &planner)?, planner, failed)
            })
        };
        let Some((last, earlier)) = statements.split_last() else {
            return Ok(Rows::of_command(self.planner(state, deadline)?.context, None));
        };
        for parsed in earlier {
            statement::drain(&mut start(parsed, &[])?, failed)?;
        }
        let Sql::Prepared(script) = &self.sql else { return start(last, &self.parameters) };
        let changes = state.plans().changes();
        let planner = self.planner(state, deadline)?;
        planner.context.note_sql(&last.text);
        Arc::clone(&planner.context).attend(|| script.plan.run(state, changes, last, &self.parameters, planner, failed))
    }

    fn planner(&self, state: &State, deadline: Option<Instant>) -> Result<Planner> {
        let planner =
            state.planner(|settings| settings.query_memory_limit = self.memory_limit.or(settings.query_memory_limit));
        let context = &planner.context;
        context.check_thread()?;
        self.cancellers.iter().for_each(|canceller| canceller.watch(context));
        deadline.into_iter().for_each(|deadline| context.end_by(deadline));
        self.progress.iter().for_each(|progress| context.report_to(progress));
        context.check_cancelled()?;
        Ok(planner)
    }
}
