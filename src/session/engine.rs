//! The engine and its sessions as their users hold them.

use std::fmt;
use std::ops::Deref;
use std::sync::Arc;

use super::state::State;
use super::{Prepared, Query, Rows};
use crate::error::Result;
use crate::runtime::{InProcess, Usage};
use crate::settings::Settings;

/// A SQL engine with its own workers, memory limit and tables.
///
/// It is also its own first [`Session`], whose methods it has. Clones are the same engine, and many threads can query
/// it at once. Its threads stop when it, its sessions, its prepared statements and its results have all been dropped.
#[derive(Clone, Debug)]
pub struct Engine(Session);

impl Engine {
    /// Starts an engine with the default settings.
    pub fn new() -> Result<Self> {
        Self::start(Settings::default())
    }

    /// Starts an engine with settings given by name and value, as `SET` takes them. They apply in order.
    pub fn with_settings(values: impl IntoIterator<Item = (impl AsRef<str>, impl AsRef<str>)>) -> Result<Self> {
        let mut settings = Settings::default();
        values.into_iter().try_for_each(|(name, value)| settings.set(name.as_ref(), value.as_ref()))?;
        Self::start(settings)
    }

    fn start(settings: Settings) -> Result<Self> {
        Ok(Self(Session(Arc::new(InProcess::new(State::start(settings)?)))))
    }

    /// The memory and the spill files that the engine holds now.
    pub fn usage(&self) -> Usage {
        self.state().map(State::usage).unwrap_or_default()
    }

    /// Opens another session, which begins with the settings that the engine has now.
    pub fn session(&self) -> Session {
        // In a forked child every use fails alike, so this session serves.
        self.state().map_or_else(|_| self.0.clone(), |first| Session(Arc::new(InProcess::new(first.sibling()))))
    }
}

impl Deref for Engine {
    type Target = Session;

    fn deref(&self) -> &Session {
        &self.0
    }
}

/// One user's view of an [`Engine`]: its own settings and temporary tables, over the engine's tables and workers.
///
/// What is registered with the engine is seen by every session. What is registered with another session is temporary:
/// it is seen by that session alone, hides anything else of its name, and goes with it. Clones are the same session.
#[derive(Clone)]
pub struct Session(Arc<InProcess<State>>);

impl Session {
    /// Runs the statements of `sql` in turn, and returns the result of the last.
    pub fn sql(&self, sql: &str) -> Result<Rows> {
        self.query(sql).run()
    }

    /// Begins a query that takes parameters or limits, or is to be cancelled, watched or awaited.
    pub fn query(&self, sql: &str) -> Query {
        Query::of_text(self, sql)
    }

    /// Parses `sql` once, to be run many times.
    pub fn prepare(&self, sql: &str) -> Result<Prepared> {
        Prepared::new(self, sql)
    }

    /// Changes a setting for later statements, as `SET` does. Those that are
    /// [engine-wide](crate::SettingInfo::engine_wide) change for every session.
    pub fn set(&self, name: &str, value: &str) -> Result<()> {
        self.state()?.configure(|settings| settings.set(name, value))
    }

    pub(super) fn state(&self) -> Result<&State> {
        self.0.get()
    }
}

impl fmt::Debug for Session {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Session").field("tables", &self.table_names().unwrap_or_default()).finish_non_exhaustive()
    }
}
