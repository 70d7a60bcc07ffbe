//! The names that queries can read from. Names match in any letter case and keep the case they were created in.

use std::any::Any;
use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::RwLock;

use super::pipe::Pipes;
use super::{Analyzed, LoadedTable, ReadOptions, Table};
use crate::error::{Result, error};
use crate::expr::UserFunction;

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

impl CatalogEntry {
    /// Whether SQL made it, so that the engine has the only copy. All else was registered.
    pub fn is_created(&self) -> bool {
        match self {
            Self::Table(table) => (&**table as &dyn Any).is::<LoadedTable>(),
            Self::View { .. } => true,
            Self::Path { .. } => false,
        }
    }
}

/// One session's names: its temporary ones, which hide those of the engine.
#[derive(Debug, Default)]
pub struct Catalog {
    temporary: Layer,
    shared: Arc<Layer>,
    pub analyzed: Arc<Analyzed>,
    pub pipes: Arc<Pipes>,
}

/// Both maps are by lower-case name.
#[derive(Debug, Default)]
pub struct Layer {
    entries: RwLock<BTreeMap<String, (String, CatalogEntry)>>,
    functions: RwLock<BTreeMap<String, Arc<UserFunction>>>,
}

impl Catalog {
    /// The same engine's names, with no temporary ones.
    pub fn for_session(&self) -> Self {
        Self {
            temporary: Layer::default(),
            shared: Arc::clone(&self.shared),
            analyzed: Arc::clone(&self.analyzed),
            pipes: Arc::clone(&self.pipes),
        }
    }

    pub fn layer(&self, temporary: bool) -> &Layer {
        if temporary { &self.temporary } else { &self.shared }
    }

    fn layers(&self) -> impl Iterator<Item = &Layer> {
        [&self.temporary, &*self.shared].into_iter()
    }

    /// The layer that gives the name its meaning, if any does.
    pub fn layer_of(&self, name: &str) -> &Layer {
        self.layer(self.temporary.get(name).is_some())
    }

    pub fn get(&self, name: &str) -> Option<CatalogEntry> {
        self.layers().find_map(|layer| layer.get(name))
    }

    /// Drops the name, and returns what it stood for.
    pub fn remove(&self, name: &str) -> Option<CatalogEntry> {
        self.layers().find_map(|layer| layer.remove(name))
    }

    /// Every name, in alphabetical order.
    pub fn names(&self) -> Vec<String> {
        let mut names = BTreeMap::new();
        for layer in [&*self.shared, &self.temporary] {
            names.extend(layer.entries.read().iter().map(|(key, (name, _))| (key.clone(), name.clone())));
        }
        names.into_values().collect()
    }

    /// `name` is in lower case.
    pub fn function(&self, name: &str) -> Option<Arc<UserFunction>> {
        self.layers().find_map(|layer| layer.functions.read().get(name).cloned())
    }

    pub fn function_names(&self) -> Vec<String> {
        self.layers().flat_map(|layer| Vec::from_iter(layer.functions.read().keys().cloned())).collect()
    }
}

impl Layer {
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

    /// Creates the name, or gives it a new meaning and returns the old.
    pub fn replace(&self, name: &str, entry: CatalogEntry) -> Option<CatalogEntry> {
        self.entries.write().insert(name.to_lowercase(), (name.to_owned(), entry)).map(|(_, old)| old)
    }

    pub fn remove(&self, name: &str) -> Option<CatalogEntry> {
        self.entries.write().remove(&name.to_lowercase()).map(|(_, entry)| entry)
    }

    pub fn remove_function(&self, name: &str) -> Option<Arc<UserFunction>> {
        self.functions.write().remove(&name.to_lowercase())
    }

    /// Returns the function that it displaces.
    pub fn add_function(&self, function: Arc<UserFunction>) -> Option<Arc<UserFunction>> {
        self.functions.write().insert(function.name.clone(), function)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_match_in_any_case() {
        let view = |sql: &str| CatalogEntry::View { sql: sql.into(), aliases: Vec::new() };
        let catalog = Catalog::default();
        catalog.layer(false).create("Trips", view("select 1")).unwrap();
        assert!(
            catalog
                .layer(false)
                .create("TRIPS", view("select 2"))
                .unwrap_err()
                .to_string()
                .contains("\"Trips\" already")
        );
        catalog.layer(false).replace("tRips", view("select 3"));
        assert!(matches!(catalog.get("trips"), Some(CatalogEntry::View { sql, .. }) if sql == "select 3"));
        assert_eq!(catalog.names(), ["tRips"]);
        assert!(catalog.remove("TRIPS").is_some() && catalog.get("trips").is_none());
    }
}
