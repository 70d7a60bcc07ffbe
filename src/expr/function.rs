//! A scalar function or cast, bound to its argument types and ready to run.

use std::fmt;
use std::hash::{Hash, Hasher};

use crate::error::Result;
use crate::vector::Vector;

/// Computes a function for a number of rows. The arguments are flat or constant, have that many rows, and may hold
/// nested values in either form.
pub type Kernel = Box<dyn Fn(&[Vector], usize) -> Result<Vector> + Send + Sync>;

/// Two functions are equal if their names are: with equal arguments and result types they compute the same.
pub struct Function {
    pub name: String,
    pub kernel: Kernel,
    /// A NULL in any argument makes the result NULL.
    pub strict: bool,
    /// Some arguments make it fail, so it must not meet rows that a guard has turned away.
    pub fallible: bool,
    /// Equal arguments may give different results.
    pub volatile: bool,
}

impl fmt::Debug for Function {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)
    }
}

impl PartialEq for Function {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name && (!self.volatile || std::ptr::eq(self, other))
    }
}

impl Eq for Function {}

impl Hash for Function {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.name.hash(state);
    }
}
