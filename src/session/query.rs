//! SQL text with its parameters, on its way to being run.

use std::sync::Arc;

use arrow::array::{ArrayRef, Datum, Scalar as ArrowScalar};

use super::{Canceller, Engine, Rows, statement};
use crate::error::{Error, Result};
use crate::expr::Expr;
use crate::plan::Planner;
use crate::runtime::catch_panic;
use crate::sql::{self, Parsed};
use crate::vector::{DataType, Scalar, from_arrow};

/// SQL that has not run yet. Made by [`Engine::query`].
#[derive(Debug)]
#[must_use = "a query does nothing until it is run"]
pub struct Query<'a> {
    engine: &'a Engine,
    sql: &'a str,
    parameters: Vec<Expr>,
    canceller: Option<Canceller>,
}

impl<'a> Query<'a> {
    pub(super) fn new(engine: &'a Engine, sql: &'a str) -> Self {
        Self { engine, sql, parameters: Vec::new(), canceller: None }
    }

    /// Gives the next parameter, `?` or `$1` and so on, its value. Parameters belong to the last statement.
    pub fn bind(mut self, value: impl Into<Value>) -> Self {
        self.parameters.push(value.into().0);
        self
    }

    /// Lets `canceller` stop the query, also while its result is being read.
    pub fn cancel_with(mut self, canceller: &Canceller) -> Self {
        self.canceller = Some(canceller.clone());
        self
    }

    /// Runs the statements in turn, and returns the result of the last. If that is a query, its work is done as the
    /// result is read.
    pub fn run(self) -> Result<Rows> {
        catch_panic(|| {
            let statements = sql::parse(self.sql)?;
            let Some((last, earlier)) = statements.split_last() else {
                return Ok(Rows::of_command(self.engine.context(), None));
            };
            for parsed in earlier {
                self.start(parsed, &[])?.drain()?;
            }
            self.start(last, &self.parameters)
        })
    }

    fn start(&self, parsed: &Parsed, parameters: &[Expr]) -> Result<Rows> {
        let mut planner = Planner::new(self.engine.context());
        planner.analyzed = Arc::clone(&self.engine.catalog.analyzed);
        if let Some(canceller) = &self.canceller {
            canceller.watch(&planner.context);
        }
        planner.context.check_cancelled()?;
        let statement = sql::bind(parsed, &self.engine.catalog, parameters, &planner)?;
        statement::run(self.engine, statement, planner)
    }
}

/// The value of a parameter. It is made from a Rust number, `bool`, text or bytes, an `Option` of one, or, for any
/// other type, an Arrow [`Scalar`](arrow::array::Scalar).
#[derive(Clone, Debug)]
pub struct Value(Expr);

macro_rules! values_from {
    ($($rust:ty => $sql:ident by $scalar:expr,)+) => {$(
        impl From<$rust> for Value {
            fn from(value: $rust) -> Self {
                Self(Expr::literal($scalar(value.into()), DataType::$sql))
            }
        }
    )+};
}

values_from! {
    bool => Boolean by Scalar::Int,
    i32 => Integer by Scalar::Int,
    i64 => BigInt by Scalar::Int,
    u32 => UInteger by Scalar::Int,
    u64 => UBigInt by Scalar::Int,
    f32 => Float by Scalar::Float,
    f64 => Double by Scalar::Float,
    &str => Text by Scalar::text,
    &[u8] => Binary by Scalar::Bytes,
}

impl From<String> for Value {
    fn from(text: String) -> Self {
        text.as_str().into()
    }
}

impl<T: Into<Value>> From<Option<T>> for Value {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self(Expr::null(DataType::Null)), Into::into)
    }
}

impl TryFrom<ArrowScalar<ArrayRef>> for Value {
    type Error = Error;

    fn try_from(scalar: ArrowScalar<ArrayRef>) -> Result<Self> {
        let field = arrow::datatypes::Field::new("parameter", scalar.get().0.data_type().clone(), true);
        let ty = DataType::from_arrow(&field)?;
        Ok(Self(Expr::literal(from_arrow(&scalar.into_inner())?.scalar(0), ty)))
    }
}
