//! Changes to the catalog. Invariant: a change happens whole, after its rows are ready, or not at all.

use std::any::Any;
use std::sync::Arc;

use super::state::State;
use crate::error::{Result, error};
use crate::plan::{Plan, Planner};
use crate::runtime::Context;
use crate::sql::{self, NewName, OnExisting, Query, Statement};
use crate::storage::{CatalogEntry, LoadedTable, StreamTable, Table};

pub fn create(state: &State, new: &NewName, make: impl FnOnce() -> Result<CatalogEntry>) -> Result<()> {
    let (layer, name) = (state.catalog.layer(new.temporary), &new.name);
    if new.on_existing == OnExisting::Keep && layer.get(name).is_some() {
        return Ok(());
    }
    let entry = make()?;
    match new.on_existing {
        OnExisting::Fail => state.change(|| layer.create(name, entry))?,
        OnExisting::Replace => drop(state.change(|| layer.replace(name, entry))),
        // Another thread may have taken the name meanwhile.
        OnExisting::Keep => drop(state.change(|| layer.create(name, entry))),
    }
    Ok(())
}

pub fn append(state: &State, name: &str, more: &LoadedTable, context: &Arc<Context>) -> Result<()> {
    state.change(|| {
        let layer = state.catalog.layer_of(name);
        let table = match layer.get(name) {
            Some(CatalogEntry::Table(table)) if table.fields() == more.fields() => table,
            _ => return Err(error!(Sql, "the table \"{name}\" was dropped or replaced during the INSERT")),
        };
        let Some(stored) = (&*table as &dyn Any).downcast_ref::<LoadedTable>() else {
            return Err(error!(
                Sql,
                "\"{name}\" is registered Arrow data; to add rows, first copy it with CREATE TABLE AS"
            ));
        };
        layer.replace(name, CatalogEntry::Table(Arc::new(stored.followed_by(more, context)?)));
        Ok(())
    })
}

pub fn remove(state: &State, names: &[String]) {
    state.change(|| names.iter().filter_map(|name| state.catalog.remove(name)).collect::<Vec<_>>());
}

/// The query that reads all of a table or view.
pub fn whole(state: &State, name: &str, planner: &Planner) -> Result<Query> {
    let text = format!("from \"{}\"", name.replace('"', "\"\""));
    match sql::bind(&sql::parse(&text)?[0], &state.catalog, &[], planner)? {
        Statement::Query(query) => Ok(query),
        _ => unreachable!("FROM begins a query"),
    }
}

/// Gathers the statistics of a table, of those that a view reads or, with no name, of all. Streams have none.
pub fn analyze(state: &State, name: Option<String>, planner: &Planner) -> Result<()> {
    for name in name.map_or_else(|| state.catalog.names(), |name| vec![name]) {
        let (plan, mut tables) = (whole(state, &name, planner)?.plan, Vec::new());
        plan.walk(&mut |node| tables.extend(if let Plan::Scan(scan) = &**node { Some(&scan.table) } else { None }));
        tables.retain(|table| !(&***table as &dyn Any).is::<StreamTable>());
        tables.into_iter().try_for_each(|table| state.catalog.analyzed.analyze(table, &planner.context))?;
    }
    // Kept plans were made without these statistics.
    state.change(|| Ok(()))
}
