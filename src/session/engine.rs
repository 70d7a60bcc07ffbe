//! The engine as its users hold it: settings, a catalog and a runtime.

use std::fmt;
use std::path::Path;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use parking_lot::{Mutex, RwLock};

use super::{Query, Rows};
use crate::error::{Error, Result};
use crate::runtime::{Context, Runtime, Topology};
use crate::settings::Settings;
use crate::storage::{ArrowTable, Catalog, CatalogEntry, ReadOptions};

/// A SQL engine with its own workers, memory limit, tables and settings.
///
/// Many threads can query it at once. Its workers stop when it and all its results have been dropped.
pub struct Engine {
    configuration: RwLock<Configuration>,
    pub(super) catalog: Catalog,
    /// Held while a name is given a new meaning, so that of two changes to one table neither is lost.
    pub(super) catalog_change: Mutex<()>,
}

struct Configuration {
    settings: Arc<Settings>,
    runtime: Runtime,
}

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
        let runtime = Runtime::new(&settings, Topology::detect())?;
        let configuration = RwLock::new(Configuration { settings: Arc::new(settings), runtime });
        Ok(Self { configuration, catalog: Catalog::default(), catalog_change: Mutex::new(()) })
    }

    /// Changes a setting for later statements, as `SET` does.
    pub fn set(&self, name: &str, value: &str) -> Result<()> {
        self.configure(|settings| settings.set(name, value))
    }

    /// Names a file, a folder or a glob as a table, in place of any of that name. It is read again by each query.
    pub fn register_path(&self, name: &str, path: impl AsRef<Path>) -> Result<()> {
        let path = path.as_ref();
        let text = path.to_str().ok_or_else(|| Error::io("register", path, "the path is not UTF-8"))?;
        self.register(name, CatalogEntry::Path { path: text.to_owned(), options: ReadOptions::default() });
        Ok(())
    }

    /// Names Arrow batches as a table, in place of any of that name. Their buffers are shared, not copied, and do not
    /// count towards the memory limit.
    pub fn register_batches(
        &self,
        name: &str,
        schema: &SchemaRef,
        batches: impl IntoIterator<Item = RecordBatch>,
    ) -> Result<()> {
        self.register(name, CatalogEntry::Table(ArrowTable::new(Arc::clone(schema), batches.into_iter().collect())?));
        Ok(())
    }

    fn register(&self, name: &str, entry: CatalogEntry) {
        let _change = self.catalog_change.lock();
        self.catalog.replace(name, entry);
    }

    /// Runs the statements of `sql` in turn, and returns the result of the last.
    pub fn sql(&self, sql: &str) -> Result<Rows> {
        self.query(sql).run()
    }

    /// Begins a query that takes parameters, or that can be cancelled.
    pub fn query<'a>(&'a self, sql: &'a str) -> Query<'a> {
        Query::new(self, sql)
    }

    /// Nothing changes if the new settings are refused.
    pub(super) fn configure(&self, change: impl FnOnce(&mut Settings) -> Result<()>) -> Result<()> {
        let mut configuration = self.configuration.write();
        let mut settings = Settings::clone(&configuration.settings);
        change(&mut settings)?;
        configuration.runtime.reconfigure(&settings)?;
        configuration.settings = Arc::new(settings);
        Ok(())
    }

    pub(super) fn context(&self) -> Arc<Context> {
        let configuration = self.configuration.read();
        configuration
            .runtime
            .context(Arc::new(Settings { started: jiff::Timestamp::now(), ..Settings::clone(&configuration.settings) }))
    }
}

impl fmt::Debug for Engine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Engine").field("tables", &self.catalog.names()).finish_non_exhaustive()
    }
}
