//! A scalar function as its user describes it.

use std::fmt;

use arrow::array::ArrayRef;
use arrow::datatypes::DataType;

use crate::error::{BoxError, Result};
use crate::expr::{ArrowKernel, UserFunction};

/// A function over Arrow arrays, for [`Session::register_function`](crate::Session::register_function).
pub struct ScalarFunction {
    name: String,
    parameters: Vec<DataType>,
    result: DataType,
    volatile: bool,
    compute: ArrowKernel,
}

impl ScalarFunction {
    /// `compute` is given an array of exactly the declared type for each parameter, NULLs included, and the number of
    /// rows. It returns a value for each row, which is cast to `result` if its type differs.
    ///
    /// Workers call it, several at once. An error or a panic in it fails only the query, with
    /// [`ErrorKind::External`](crate::ErrorKind::External).
    pub fn new(
        name: &str,
        parameters: impl IntoIterator<Item = DataType>,
        result: DataType,
        compute: impl Fn(&[ArrayRef], usize) -> Result<ArrayRef, BoxError> + Send + Sync + 'static,
    ) -> Self {
        let (name, parameters) = (name.to_lowercase(), parameters.into_iter().collect());
        Self { name, parameters, result, volatile: false, compute: Box::new(compute) }
    }

    /// Says that equal arguments may give different results. Otherwise one call may stand for many rows, and for many
    /// runs of a prepared statement.
    #[must_use]
    pub fn volatile(self) -> Self {
        Self { volatile: true, ..self }
    }

    pub(super) fn checked(self) -> Result<UserFunction> {
        UserFunction::new(self.name, self.parameters, self.result, self.volatile, self.compute)
    }
}

impl fmt::Debug for ScalarFunction {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}({:?}) -> {}", self.name, self.parameters, self.result)
    }
}
