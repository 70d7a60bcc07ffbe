//! Gives names to the user's files, data and functions.
//! Invariant: what SQL created is never replaced or dropped here, and nor is what another session registered.

use std::path::Path;
use std::sync::Arc;

use arrow::array::{RecordBatch, RecordBatchReader};
use arrow::datatypes::SchemaRef;

use super::{ScalarFunction, Session};
use crate::error::{Error, Result, error};
use crate::sql;
use crate::storage::{ArrowTable, CatalogEntry, ReadOptions, SourceTable, StreamTable, TableSource};

impl Session {
    /// Names a file, a folder or a glob as a table. It is read again by each query.
    ///
    /// Each way to register a table replaces what this session registered under the name. The name of a table or view
    /// that SQL created is refused, unless it is the engine's and this is another session, which then hides it.
    pub fn register_path(&self, name: &str, path: impl AsRef<Path>) -> Result<()> {
        let path = path.as_ref();
        let text = path.to_str().ok_or_else(|| Error::io("register", path, "the path is not UTF-8"))?;
        self.register(name, CatalogEntry::Path { path: text.to_owned(), options: ReadOptions::default() })
    }

    /// Names Arrow batches as a table. Their buffers are shared, not copied, and do not count
    /// towards the memory limit.
    pub fn register_batches(
        &self,
        name: &str,
        schema: &SchemaRef,
        batches: impl IntoIterator<Item = RecordBatch>,
    ) -> Result<()> {
        self.register(name, CatalogEntry::Table(ArrowTable::new(Arc::clone(schema), batches.into_iter().collect())?))
    }

    /// Names a stream of Arrow batches as a table. It is read as queries need it, by the thread that runs
    /// the query or reads its result, and nothing is copied.
    ///
    /// The batches are kept for further scans as long as they fit an eighth of the memory limit. A longer stream can
    /// be scanned once, and a second scan is an error.
    pub fn register_stream(&self, name: &str, stream: impl RecordBatchReader + Send + 'static) -> Result<()> {
        self.register(name, CatalogEntry::Table(Arc::new(StreamTable::new(name, Box::new(stream))?)))
    }

    /// Names a source of the user's own as a table.
    pub fn register_source(&self, name: &str, source: impl TableSource) -> Result<()> {
        self.register(name, CatalogEntry::Table(Arc::new(SourceTable::new(name, Box::new(source))?)))
    }

    /// Forgets a table that this session registered, and says whether there was one. Queries that have begun keep it.
    pub fn deregister(&self, name: &str) -> Result<bool> {
        let state = self.state()?;
        let layer = state.catalog.layer(state.registers_temporarily);
        Ok(state.change(|| layer.get(name).filter(|it| !it.is_created()).and_then(|_| layer.remove(name))).is_some())
    }

    /// Lets SQL call `function`, in place of any that was registered under its name. Built-in names are refused.
    pub fn register_function(&self, function: ScalarFunction) -> Result<()> {
        let (state, function) = (self.state()?, Arc::new(function.checked()?));
        if sql::built_in_functions().any(|name| name == function.name) {
            return Err(error!(Sql, "\"{}\" is a built-in function; choose another name", function.name));
        }
        state.change(|| state.catalog.layer(state.registers_temporarily).add_function(function));
        Ok(())
    }

    /// Forgets a function that this session registered, and says whether there was one.
    pub fn deregister_function(&self, name: &str) -> Result<bool> {
        let state = self.state()?;
        Ok(state.change(|| state.catalog.layer(state.registers_temporarily).remove_function(name)).is_some())
    }

    fn register(&self, name: &str, entry: CatalogEntry) -> Result<()> {
        let state = self.state()?;
        // The first would be lost, and the second would hide the new table.
        let [own, temporary] = [state.registers_temporarily, true].map(|temporary| state.catalog.layer(temporary));
        let (is_refused, _unused) = state.change(|| {
            let is_refused = [own, temporary].iter().filter_map(|layer| layer.get(name)).any(|old| old.is_created());
            (is_refused, if is_refused { Some(entry) } else { own.replace(name, entry) })
        });
        if is_refused {
            return Err(error!(
                Sql,
                "a table or view named \"{name}\" was created by SQL; drop it first, or choose another name"
            ));
        }
        Ok(())
    }
}
