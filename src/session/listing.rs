//! Lists what a session's statements can name.

use arrow::datatypes::SchemaRef;

use super::{Session, tables};
use crate::error::Result;
use crate::runtime::catch_panic;
use crate::settings::SETTINGS;
use crate::sql;

/// A setting, and its value in one session.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct SettingInfo {
    /// Its own name.
    pub name: &'static str,
    /// Its names in other engines, which work too.
    pub aliases: &'static [&'static str],
    /// Its value, as text that `SET` accepts.
    pub value: String,
    /// What it does.
    pub description: &'static str,
    /// Whether all sessions of an engine have one value.
    pub engine_wide: bool,
}

impl Session {
    /// The tables and views, in alphabetical order.
    pub fn table_names(&self) -> Result<Vec<String>> {
        Ok(self.state()?.catalog.names())
    }

    /// The columns of a table or view. Files behind it are opened, and no query runs.
    pub fn table_schema(&self, name: &str) -> Result<SchemaRef> {
        let state = self.state()?;
        let query = catch_panic(|| tables::whole(state, name, &state.planner(|_| ())))?;
        Ok(super::rows::schema_of(&query.fields()))
    }

    /// Every setting, in the order of `SHOW ALL`.
    pub fn settings(&self) -> Result<Vec<SettingInfo>> {
        let values = self.state()?.settings();
        let described = SETTINGS.iter().map(|setting| SettingInfo {
            name: setting.name,
            aliases: setting.aliases,
            value: setting.value(&values),
            description: setting.doc,
            engine_wide: setting.is_engine_wide(),
        });
        Ok(described.collect())
    }

    /// The scalar, aggregate, window, table and registered functions, in alphabetical order.
    pub fn function_names(&self) -> Result<Vec<String>> {
        let built_in = sql::built_in_functions().chain(crate::storage::table_function_names());
        let words = built_in.filter(|name| name.starts_with(char::is_alphabetic)).map(str::to_owned);
        let mut names: Vec<_> = words.chain(self.state()?.catalog.function_names()).collect();
        names.sort_unstable();
        names.dedup();
        Ok(names)
    }
}
