//! The names that queries can read from. Names match in any letter case and keep the case they were created in.

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::RwLock;

use super::{Analyzed, ReadOptions, Table};
use crate::error::{Result, error};

/// What a name stands for.
#[derive(Clone, Debug)]
pub enum CatalogEntry {
    Table(Arc<dyn Table>),
    /// A query that is bound again wherever it is used. The aliases rename its first columns.
    View {
        sql: String,
        aliases: Vec<String>,
    },
    /// Files that are opened again at each query.
    Path {
        path: String,
        options: ReadOptions,
    },
}

#[derive(Debug, Default)]
pub struct Catalog {
    /// By lower-case name.
    entries: RwLock<BTreeMap<String, (String, CatalogEntry)>>,
    pub analyzed: Arc<Analyzed>,
}

impl Catalog {
    pub fn get(&self, name: &str) -> Option<CatalogEntry> {
        self.entries.read().get(&name.to_lowercase()).map(|(_, entry)| entry.clone())
    }

    /// Fails if the name is taken.
    pub fn create(&self, name: &str, entry: CatalogEntry) -> Result<()> {
        let mut entries = self.entries.write();
        if let Some((taken, _)) = entries.get(&name.to_lowercase()) {
            return Err(error!(Sql, "a table or view named \"{taken}\" already exists"));
        }
        entries.insert(name.to_lowercase(), (name.to_owned(), entry));
        Ok(())
    }

    /// Creates the name, or gives it a new meaning.
    pub fn replace(&self, name: &str, entry: CatalogEntry) {
        self.entries.write().insert(name.to_lowercase(), (name.to_owned(), entry));
    }

    /// Drops the name, and returns what it stood for.
    pub fn remove(&self, name: &str) -> Option<CatalogEntry> {
        self.entries.write().remove(&name.to_lowercase()).map(|(_, entry)| entry)
    }

    /// Every name, in alphabetical order.
    pub fn names(&self) -> Vec<String> {
        self.entries.read().values().map(|(name, _)| name.clone()).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_match_in_any_case() {
        let view = |sql: &str| CatalogEntry::View { sql: sql.into(), aliases: Vec::new() };
        let catalog = Catalog::default();
        catalog.create("Trips", view("select 1")).unwrap();
        assert!(catalog.create("TRIPS", view("select 2")).unwrap_err().to_string().contains("\"Trips\" already"));
        catalog.replace("tRips", view("select 3"));
        assert!(matches!(catalog.get("trips"), Some(CatalogEntry::View { sql, .. }) if sql == "select 3"));
        assert_eq!(catalog.names(), ["tRips"]);
        assert!(catalog.remove("TRIPS").is_some() && catalog.get("trips").is_none());
    }
}
