//! Changes to the catalog. Invariant: a change happens whole, after its rows are ready, or not at all.

use std::any::Any;
use std::sync::Arc;

use super::Engine;
use crate::error::{Result, error};
use crate::plan::{Plan, Planner};
use crate::sql::{self, OnExisting, Statement};
use crate::storage::{CatalogEntry, StoredTable, Table};

pub fn create(
    engine: &Engine,
    name: &str,
    on_existing: OnExisting,
    make: impl FnOnce() -> Result<CatalogEntry>,
) -> Result<()> {
    if on_existing == OnExisting::Keep && engine.catalog.get(name).is_some() {
        return Ok(());
    }
    let entry = make()?;
    let _change = engine.catalog_change.lock();
    match on_existing {
        OnExisting::Fail => engine.catalog.create(name, entry)?,
        OnExisting::Replace => engine.catalog.replace(name, entry),
        // Another thread may have taken the name meanwhile.
        OnExisting::Keep => drop(engine.catalog.create(name, entry)),
    }
    Ok(())
}

pub fn append(engine: &Engine, name: &str, more: &StoredTable) -> Result<()> {
    let _change = engine.catalog_change.lock();
    let table = match engine.catalog.get(name) {
        Some(CatalogEntry::Table(table)) if table.fields() == more.fields() => table,
        _ => return Err(error!(Sql, "the table \"{name}\" was dropped or replaced during the INSERT")),
    };
    let Some(stored) = (&*table as &dyn Any).downcast_ref::<StoredTable>() else {
        return Err(error!(
            Sql,
            "\"{name}\" is registered Arrow data; to add rows, first copy it with CREATE TABLE AS"
        ));
    };
    engine.catalog.replace(name, CatalogEntry::Table(Arc::new(stored.followed_by(more))));
    Ok(())
}

pub fn remove(engine: &Engine, names: &[String]) {
    let _change = engine.catalog_change.lock();
    names.iter().for_each(|name| drop(engine.catalog.remove(name)));
}

/// Gathers the statistics of a table, of those that a view reads or, with no name, of all.
pub fn analyze(engine: &Engine, name: Option<String>, planner: &Planner) -> Result<()> {
    for name in name.map_or_else(|| engine.catalog.names(), |name| vec![name]) {
        let text = format!("from \"{}\"", name.replace('"', "\"\""));
        let Statement::Query(query) = sql::bind(&sql::parse(&text)?[0], &engine.catalog, &[], planner)? else {
            continue;
        };
        let mut tables = Vec::new();
        query
            .plan
            .walk(&mut |node| tables.extend(if let Plan::Scan(scan) = &**node { Some(&scan.table) } else { None }));
        tables.into_iter().try_for_each(|table| engine.catalog.analyzed.analyze(table, &planner.context))?;
    }
    Ok(())
}
