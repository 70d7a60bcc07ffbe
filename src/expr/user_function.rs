//! Calls a user's function over Arrow arrays. Invariant: whatever it does wrong becomes an error of its query.

use std::fmt;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef};
use arrow::compute::{CastOptions, cast_with_options};
use arrow::datatypes::{DataType as Arrow, Field};

use super::{Expr, Function, Op, cast};
use crate::error::{BoxError, Result, error};
use crate::runtime::{as_if_on_worker, call_user};
use crate::settings::Settings;
use crate::vector::{DataType, Vector, from_arrow, to_arrow};

pub type ArrowKernel = Box<dyn Fn(&[ArrayRef], usize) -> Result<ArrayRef, BoxError> + Send + Sync>;

pub struct UserFunction {
    pub name: String,
    parameters: Vec<(Arrow, DataType)>,
    result: (Arrow, DataType),
    volatile: bool,
    compute: ArrowKernel,
}

impl UserFunction {
    pub fn new(
        name: String,
        parameters: Vec<Arrow>,
        result: Arrow,
        volatile: bool,
        compute: ArrowKernel,
    ) -> Result<Self> {
        if !name.starts_with(char::is_alphabetic) || !name.chars().all(|c| c.is_alphanumeric() || c == '_') {
            return Err(error!(Sql, "a function's name is a letter and then letters, digits or _, not \"{name}\""));
        }
        let typed = |arrow: Arrow| DataType::from_arrow(&Field::new(&name, arrow.clone(), true)).map(|ty| (arrow, ty));
        let (parameters, result) = (parameters.into_iter().map(typed).collect::<Result<_>>()?, typed(result)?);
        Ok(Self { name, parameters, result, volatile, compute })
    }

    /// A call, with each argument cast to the type of its parameter.
    pub fn bind(self: Arc<Self>, args: Vec<Expr>, settings: &Settings) -> Result<Expr> {
        if args.len() != self.parameters.len() {
            return Err(error!(Sql, "{self:?} takes {} arguments, not {}", self.parameters.len(), args.len()));
        }
        let args = args.into_iter().zip(&self.parameters).map(|(arg, (_, ty))| cast(arg, ty, settings));
        let args = args.collect::<Result<_>>()?;
        let (name, volatile, ty) = (self.name.clone(), self.volatile, self.result.1.clone());
        let kernel = Box::new(move |args: &[Vector], rows| self.call(args, rows));
        Ok(Expr::new(Op::Call(Arc::new(Function { name, kernel, strict: false, fallible: true, volatile })), args, ty))
    }

    fn call(&self, args: &[Vector], rows: usize) -> Result<Vector> {
        let args = args.iter().zip(&self.parameters).map(|(arg, (arrow, ty))| Ok(exactly(to_arrow(arg, ty)?, arrow)?));
        let args = args.collect::<Result<Vec<_>>>()?;
        let result = call_user(format_args!("the function {}", self.name), || {
            let result = as_if_on_worker(|| (self.compute)(&args, rows))?;
            if result.len() != rows {
                return Err(format!("it returned {} values for {rows} rows", result.len()).into());
            }
            Ok(exactly(result, &self.result.0)?)
        });
        from_arrow(&result?)
    }
}

fn exactly(array: ArrayRef, ty: &Arrow) -> arrow::error::Result<ArrayRef> {
    let strict = CastOptions { safe: false, ..CastOptions::default() };
    if array.data_type() == ty { Ok(array) } else { cast_with_options(&array, ty, &strict) }
}

impl fmt::Debug for UserFunction {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let parameters: Vec<_> = self.parameters.iter().map(|(_, ty)| ty.to_string()).collect();
        write!(f, "{}({})", self.name, parameters.join(", "))
    }
}
