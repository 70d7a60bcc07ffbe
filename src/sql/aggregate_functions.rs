//! The aggregate functions by name, each spelled as calls of accumulators and an expression over their results.

use crate::error::{Result, error};
use crate::expr::{AggregateCall, AggregateFunction, Expr, SortKey, bind_case, bind_function, cast, grouping_key};
use crate::settings::Settings;
use crate::vector::{DataType, MAX_PRECISION, Scalar};

/// A use of an aggregate function in a query, grouped or over a window.
pub struct AggregateRequest {
    /// Empty for `count(*)`.
    pub args: Vec<Expr>,
    pub distinct: bool,
    pub order: Vec<SortKey>,
    pub filter: Option<Expr>,
}

impl AggregateRequest {
    pub fn plain(args: Vec<Expr>) -> Self {
        Self { args, distinct: false, order: Vec::new(), filter: None }
    }
}

/// Arranges for a call to be computed, once however often it is asked for, and gives its result.
pub type Compute<'a> = &'a mut dyn FnMut(AggregateCall) -> Result<Expr>;

struct Spelling<'a> {
    name: &'a str,
    request: AggregateRequest,
    settings: &'a Settings,
    compute: Compute<'a>,
}

type Spell = fn(&mut Spelling) -> Result<Expr>;

const FUNCTIONS: &[(&[&str], Spell)] = &[
    (&["count", "count_star"], |call| call.count()),
    (&["count_if", "countif"], |call| call.sum(call.argument_as(&DataType::Boolean)?)),
    (&["sum"], |call| call.sum(call.argument()?)),
    (&["avg", "mean"], |call| call.average()),
    (&["min"], |call| call.pick(AggregateFunction::Min, call.argument()?)),
    (&["max"], |call| call.pick(AggregateFunction::Max, call.argument()?)),
    (&["any_value"], |call| call.any_value()),
    (&["bool_and", "every"], |call| call.pick(AggregateFunction::Min, call.argument_as(&DataType::Boolean)?)),
    (&["bool_or"], |call| call.pick(AggregateFunction::Max, call.argument_as(&DataType::Boolean)?)),
];

pub fn aggregate_names() -> impl Iterator<Item = &'static str> {
    FUNCTIONS.iter().flat_map(|(names, _)| names.iter().copied())
}

/// `name` is in lower case.
pub fn bind_aggregate(name: &str, request: AggregateRequest, settings: &Settings, compute: Compute) -> Result<Expr> {
    let known = FUNCTIONS.iter().find(|(names, _)| names.contains(&name));
    let (_, spell) = known.ok_or_else(|| error!(Sql, "there is no aggregate function \"{name}\""))?;
    spell(&mut Spelling { name, request, settings, compute })
}

impl Spelling<'_> {
    fn argument(&self) -> Result<Expr> {
        match &self.request.args[..] {
            [only] => Ok(only.clone()),
            args => Err(error!(Sql, "{} takes one argument, not {}", self.name, args.len())),
        }
    }

    fn argument_as(&self, ty: &DataType) -> Result<Expr> {
        cast(self.argument()?, ty, self.settings)
    }

    /// Calls an accumulator that passes over NULLs and does not care for order.
    fn accumulate(&mut self, function: AggregateFunction, mut value: Expr, ty: DataType) -> Result<Expr> {
        let distinct = self.request.distinct && matches!(function, AggregateFunction::Count | AggregateFunction::Sum);
        if distinct {
            value = grouping_key(value);
        }
        if let Some(filter) = &self.request.filter {
            let otherwise = Expr::null(value.ty.clone());
            value = bind_case(vec![(filter.clone(), value)], otherwise, self.settings)?;
        }
        (self.compute)(AggregateCall { distinct, ..AggregateCall::new(function, vec![value], ty) })
    }

    fn count(&mut self) -> Result<Expr> {
        let value = match self.request.args.is_empty() {
            true => Expr::literal(Scalar::Int(1), DataType::Integer),
            false => self.argument()?,
        };
        let every_row = self.request.filter.is_none() && !self.request.distinct;
        if every_row && value.as_literal().is_some_and(|value| !value.is_null()) {
            return (self.compute)(AggregateCall::new(AggregateFunction::Count, Vec::new(), DataType::BigInt));
        }
        self.accumulate(AggregateFunction::Count, value, DataType::BigInt)
    }

    fn sum(&mut self, value: Expr) -> Result<Expr> {
        let (input, total) = match &value.ty {
            DataType::Boolean | DataType::Null => (DataType::Integer, DataType::HugeInt),
            DataType::Float | DataType::Double => (DataType::Double, DataType::Double),
            ty @ DataType::Decimal { scale, .. } => {
                (ty.clone(), DataType::Decimal { precision: MAX_PRECISION, scale: *scale })
            }
            ty if ty.is_integer() => (ty.clone(), DataType::HugeInt),
            ty => return Err(error!(Sql, "{} needs numbers, not {ty}", self.name)),
        };
        self.accumulate(AggregateFunction::Sum, cast(value, &input, self.settings)?, total)
    }

    fn average(&mut self) -> Result<Expr> {
        let parts = [self.sum(self.argument()?)?, self.count()?];
        let parts = parts.into_iter().map(|part| cast(part, &DataType::Double, self.settings));
        bind_function("/", parts.collect::<Result<_>>()?, self.settings)
    }

    fn pick(&mut self, function: AggregateFunction, value: Expr) -> Result<Expr> {
        let ty = value.ty.clone();
        self.accumulate(function, value, ty)
    }

    fn any_value(&mut self) -> Result<Expr> {
        if !self.request.order.is_empty() {
            return Err(error!(Unsupported, "any_value with ORDER BY is not supported"));
        }
        self.pick(AggregateFunction::AnyValue, self.argument()?)
    }
}
