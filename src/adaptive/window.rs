//! Lowers a window.

use super::coordinator::Coordinator;
use super::demand::Demand;
use super::stream::Stream;
use crate::error::{Result, error};
use crate::plan::{PlanRef, Window};

impl Coordinator {
    pub fn open_window(&mut self, _plan: &PlanRef, _window: &Window, _demand: Demand) -> Result<Stream> {
        Err(error!(Unsupported, "window functions are not supported"))
    }
}
