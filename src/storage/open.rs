//! Opens the files that a path names as a table.

use std::sync::Arc;

use super::Table;
use crate::error::{Result, error};
use crate::runtime::Context;

/// How to read files, where the user says.
#[derive(Clone, Debug, Default)]
pub struct ReadOptions {}

pub fn open_path(path: &str, _options: &ReadOptions, _context: &Arc<Context>) -> Result<Arc<dyn Table>> {
    Err(error!(Unsupported, "cannot read '{path}': its format is not known"))
}
