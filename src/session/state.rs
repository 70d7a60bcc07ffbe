//! What a session owns, and what it shares with the others of its engine.
//! Invariant: names and settings change only through [`State::change`].

use std::sync::Arc;

use parking_lot::{Mutex, RwLock};

use super::kept_plan::KeptPlans;
use crate::error::Result;
use crate::plan::Planner;
use crate::runtime::{Runtime, Topology, Usage};
use crate::settings::Settings;
use crate::storage::Catalog;

pub struct State {
    /// The temporary names, over the engine's.
    pub catalog: Catalog,
    /// Only the engine's copy of the engine-wide ones counts.
    settings: RwLock<Settings>,
    /// Whether what is registered here is temporary.
    pub registers_temporarily: bool,
    engine: Arc<Shared>,
}

struct Shared {
    configuration: RwLock<Configuration>,
    /// Held while a name is given a new meaning, so that of two changes to one table neither is lost.
    changing: Mutex<()>,
    plans: KeptPlans,
}

struct Configuration {
    settings: Settings,
    runtime: Runtime,
}

impl State {
    /// The first session of a new engine.
    pub fn start(settings: Settings) -> Result<Self> {
        let runtime = Runtime::new(&settings, Topology::detect())?;
        let configuration = RwLock::new(Configuration { settings: settings.clone(), runtime });
        Ok(Self {
            catalog: Catalog::default().for_session(),
            settings: settings.into(),
            registers_temporarily: false,
            engine: Arc::new(Shared { configuration, changing: Mutex::default(), plans: KeptPlans::default() }),
        })
    }

    pub fn sibling(&self) -> Self {
        Self {
            catalog: self.catalog.for_session(),
            settings: self.settings().into(),
            registers_temporarily: true,
            engine: Arc::clone(&self.engine),
        }
    }

    pub fn settings(&self) -> Settings {
        self.settings_under(&self.engine.configuration.read())
    }

    pub fn usage(&self) -> Usage {
        self.engine.configuration.read().runtime.usage()
    }

    fn settings_under(&self, configuration: &Configuration) -> Settings {
        let mut settings = self.settings.read().clone();
        settings.take_engine_wide(&configuration.settings);
        settings
    }

    /// Nothing changes if the new settings are refused.
    pub fn configure(&self, change: impl FnOnce(&mut Settings) -> Result<()>) -> Result<()> {
        self.change(|| {
            let mut configuration = self.engine.configuration.write();
            let mut settings = self.settings_under(&configuration);
            change(&mut settings)?;
            configuration.runtime.reconfigure(&settings)?;
            configuration.settings.take_engine_wide(&settings);
            *self.settings.write() = settings;
            Ok(())
        })
    }

    /// Makes one change at a time. Return what it displaces: dropping that may run a user's code, so no lock is held.
    pub fn change<T>(&self, change: impl FnOnce() -> T) -> T {
        let alone = self.engine.changing.lock();
        let (outcome, stale) = (change(), self.engine.plans.discard());
        drop((alone, stale));
        outcome
    }

    pub fn plans(&self) -> &KeptPlans {
        &self.engine.plans
    }

    /// The planner, and so the context, of a new statement.
    pub fn planner(&self, adjust: impl FnOnce(&mut Settings)) -> Planner {
        let configuration = self.engine.configuration.read();
        let mut settings = self.settings_under(&configuration);
        adjust(&mut settings);
        let mut planner = Planner::new(configuration.runtime.context(Arc::new(settings)));
        planner.analyzed = Arc::clone(&self.catalog.analyzed);
        planner
    }
}
