//! Gives names to the user's files, data and functions.

use std::path::Path;
use std::sync::Arc;

use arrow::array::{RecordBatch, RecordBatchReader};
use arrow::datatypes::SchemaRef;

use super::{ScalarFunction, Session, tables};
use crate::error::{Error, Result, error};
use crate::sql;
use crate::storage::{ArrowTable, CatalogEntry, ReadOptions, SourceTable, StreamTable, TableSource};

impl Session {
    /// Names a file, a folder or a glob as a table, in place of any of that name. It is read again by each query.
    pub fn register_path(&self, name: &str, path: impl AsRef<Path>) -> Result<()> {
        let path = path.as_ref();
        let text = path.to_str().ok_or_else(|| Error::io("register", path, "the path is not UTF-8"))?;
        self.register(name, CatalogEntry::Path { path: text.to_owned(), options: ReadOptions::default() })
    }

    /// Names Arrow batches as a table, in place of any of that name. Their buffers are shared, not copied, and do not
    /// count towards the memory limit.
    pub fn register_batches(
        &self,
        name: &str,
        schema: &SchemaRef,
        batches: impl IntoIterator<Item = RecordBatch>,
    ) -> Result<()> {
        self.register(name, CatalogEntry::Table(ArrowTable::new(Arc::clone(schema), batches.into_iter().collect())?))
    }

    /// Names a stream of Arrow batches as a table, in place of any of that name. It is read as queries need it, by the
    /// thread that runs the query or reads its result, and nothing is copied.
    ///
    /// The batches are kept for further scans as long as they fit an eighth of the memory limit. A longer stream can
    /// be scanned once, and a second scan is an error.
    pub fn register_stream(&self, name: &str, stream: impl RecordBatchReader + Send + 'static) -> Result<()> {
        self.register(name, CatalogEntry::Table(Arc::new(StreamTable::new(name, Box::new(stream))?)))
    }

    /// Names a source of the user's own as a table, in place of any of that name.
    pub fn register_source(&self, name: &str, source: impl TableSource) -> Result<()> {
        self.register(name, CatalogEntry::Table(Arc::new(SourceTable::new(name, Box::new(source))?)))
    }

    /// Forgets a table or view, and says whether there was one. Queries that have begun keep it.
    pub fn deregister(&self, name: &str) -> Result<bool> {
        Ok(tables::remove(self.state()?, &[name.to_owned()]) > 0)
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

    /// Forgets a registered function, and says whether there was one.
    pub fn deregister_function(&self, name: &str) -> Result<bool> {
        let state = self.state()?;
        Ok(state.change(|| state.catalog.remove_function(name)).is_some())
    }

    fn register(&self, name: &str, entry: CatalogEntry) -> Result<()> {
        let state = self.state()?;
        state.change(|| state.catalog.layer(state.registers_temporarily).replace(name, entry));
        Ok(())
    }
}
