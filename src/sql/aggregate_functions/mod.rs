//! The aggregate functions by name, each spelled as calls of accumulators and an expression over their results.

mod statistics;

use crate::error::{Result, error};
use crate::expr::{
    AggregateCall, AggregateFunction, ArithmeticOp, CompareOp, Expr, Op, SortKey, Statistic, bind_case,
    bind_comparison, bind_function, cast, grouping_key, is_own_key,
};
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
    (&["min"], |call| call.extreme(AggregateFunction::Min)),
    (&["max"], |call| call.extreme(AggregateFunction::Max)),
    (&["any_value"], |call| call.any_value()),
    (&["bool_and", "every"], |call| call.pick(AggregateFunction::Min, call.argument_as(&DataType::Boolean)?)),
    (&["bool_or"], |call| call.pick(AggregateFunction::Max, call.argument_as(&DataType::Boolean)?)),
    (&["approx_count_distinct"], |call| call.count_distinct()),
    (&["product"], |call| call.accumulate(AggregateFunction::Product, vec![call.number()?], DataType::Double)),
    (&["bit_and"], |call| call.bitwise(AggregateFunction::BitAnd)),
    (&["bit_or"], |call| call.bitwise(AggregateFunction::BitOr)),
    (&["bit_xor"], |call| call.bitwise(AggregateFunction::BitXor)),
    (&["first", "arbitrary"], |call| call.of_rows(AggregateFunction::First, call.argument()?, Vec::new())),
    (&["last"], |call| call.of_rows(AggregateFunction::Last, call.argument()?, Vec::new())),
    (&["arg_min", "argmin", "min_by"], |call| call.at_extreme(false, true)),
    (&["arg_max", "argmax", "max_by"], |call| call.at_extreme(true, true)),
    (&["arg_min_null"], |call| call.at_extreme(false, false)),
    (&["arg_max_null"], |call| call.at_extreme(true, false)),
    (&["list", "array_agg"], |call| call.of_rows(AggregateFunction::List, call.argument()?, Vec::new())),
    (&["string_agg", "group_concat", "listagg"], |call| call.joined_text()),
    (&["histogram"], |call| {
        let list = call.of_rows(AggregateFunction::List, call.argument()?, Vec::new())?;
        bind_function("list_histogram", vec![list], call.settings)
    }),
    (&["mode"], |call| call.pick(AggregateFunction::Mode, grouping_key(call.argument()?))),
    (&["median"], |call| call.median()),
    (&["quantile_cont", "percentile_cont"], |call| call.quantile(true)),
    (&["quantile_disc", "percentile_disc", "quantile", "approx_quantile"], |call| call.quantile(false)),
    (&["var_samp", "variance"], |call| call.statistic(Statistic::Sample, vec![call.number()?])),
    (&["var_pop"], |call| call.statistic(Statistic::Population, vec![call.number()?])),
    (&["stddev_samp", "stddev"], |call| call.deviation(Statistic::Sample)),
    (&["stddev_pop"], |call| call.deviation(Statistic::Population)),
    (&["covar_samp"], |call| call.statistic(Statistic::Sample, call.number_pair()?)),
    (&["covar_pop"], |call| call.statistic(Statistic::Population, call.number_pair()?)),
    (&["corr"], |call| call.statistic(Statistic::Correlation, call.number_pair()?)),
    (&["regr_slope"], |call| call.statistic(Statistic::Slope, call.number_pair()?)),
    (&["regr_intercept"], |call| call.statistic(Statistic::Intercept, call.number_pair()?)),
    (&["regr_r2"], |call| call.statistic(Statistic::Determination, call.number_pair()?)),
    (&["regr_sxy"], |call| call.statistic(Statistic::Sum, call.number_pair()?)),
    (&["regr_sxx"], |call| call.of_pairs(1, |call| call.statistic(Statistic::Sum, vec![call.number()?]))),
    (&["regr_syy"], |call| call.of_pairs(0, |call| call.statistic(Statistic::Sum, vec![call.number()?]))),
    (&["regr_avgx"], |call| call.of_pairs(1, |call| call.average())),
    (&["regr_avgy"], |call| call.of_pairs(0, |call| call.average())),
    (&["regr_count"], |call| call.of_pairs(0, |call| cast(call.count()?, &DataType::UInteger, call.settings))),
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

    fn argument_pair(&self) -> Result<[Expr; 2]> {
        let args = self.request.args.clone().try_into();
        args.map_err(|args: Vec<_>| error!(Sql, "{} takes two arguments, not {}", self.name, args.len()))
    }

    fn as_double(&self, value: Expr) -> Result<Expr> {
        match value.ty.is_numeric() || value.ty == DataType::Null {
            true => cast(value, &DataType::Double, self.settings),
            false => Err(error!(Sql, "{} needs numbers, not {}", self.name, value.ty)),
        }
    }

    fn number(&self) -> Result<Expr> {
        self.as_double(self.argument()?)
    }

    fn number_pair(&self) -> Result<Vec<Expr>> {
        self.argument_pair()?.into_iter().map(|value| self.as_double(value)).collect()
    }

    /// `value`, or NULL in the rows that FILTER turns away.
    fn filtered(&self, value: Expr) -> Result<Expr> {
        let Some(filter) = &self.request.filter else { return Ok(value) };
        let otherwise = Expr::null(value.ty.clone());
        bind_case(vec![(filter.clone(), value)], otherwise, self.settings)
    }

    /// Calls a function that passes over NULLs and does not care for order.
    fn accumulate(&mut self, function: AggregateFunction, args: Vec<Expr>, ty: DataType) -> Result<Expr> {
        use AggregateFunction::{AnyValue, BitAnd, BitOr, Max, Min};
        let distinct = self.request.distinct && !matches!(function, Min | Max | AnyValue | BitAnd | BitOr);
        let args = args.into_iter().map(|arg| self.filtered(if distinct { grouping_key(arg) } else { arg }));
        let args = args.collect::<Result<_>>()?;
        (self.compute)(AggregateCall { distinct, ..AggregateCall::new(function, args, ty) })
    }

    /// Calls a function that sees NULLs and order, on the rows that meet the conditions.
    fn of_rows(&mut self, function: AggregateFunction, value: Expr, conditions: Vec<Expr>) -> Result<Expr> {
        let is_list = function == AggregateFunction::List;
        let ty = if is_list { DataType::List(value.ty.clone().into()) } else { value.ty.clone() };
        let counts = Expr::all(self.request.filter.iter().cloned().chain(conditions));
        let (distinct, order) = (self.request.distinct && is_list, self.order_for(&value)?);
        let args = vec![self.filtered(if distinct { grouping_key(value) } else { value })?, counts];
        (self.compute)(AggregateCall { function, args, distinct, order, ty })
    }

    fn order_for(&self, value: &Expr) -> Result<Vec<SortKey>> {
        let follows = |key: &SortKey| key.expr.columns().is_subset(&value.columns());
        if self.request.distinct && !self.request.order.iter().all(follows) {
            return Err(error!(Sql, "with DISTINCT, the ORDER BY of {} may read only its argument", self.name));
        }
        Ok(self.request.order.clone())
    }

    fn extreme(&mut self, function: AggregateFunction) -> Result<Expr> {
        let value = self.argument()?;
        if is_own_key(&value.ty) {
            return self.pick(function, value);
        }
        self.request.args.push(value);
        self.at_extreme(function == AggregateFunction::Max, true)
    }

    fn at_extreme(&mut self, descending: bool, skips_nulls: bool) -> Result<Expr> {
        let [value, key] = self.argument_pair()?;
        let needed = std::iter::once(&key).chain(skips_nulls.then_some(&value));
        let conditions = needed.map(|expr| expr.clone().null_test().negate()).collect();
        self.request.distinct = false;
        self.request.order.insert(0, SortKey { expr: grouping_key(key), descending, nulls_first: false });
        self.of_rows(AggregateFunction::First, value, conditions)
    }

    fn joined_text(&mut self) -> Result<Expr> {
        let comma = Expr::literal(Scalar::text(","), DataType::Text);
        let [value, separator] =
            if self.request.args.len() == 1 { [self.argument()?, comma] } else { self.argument_pair()? };
        let (order, separator) = (self.order_for(&value)?, self.constant(separator, &DataType::Text, "separator")?);
        let value =
            if separator.is_null() { Expr::null(DataType::Text) } else { cast(value, &DataType::Text, self.settings)? };
        let (args, distinct) =
            (vec![self.filtered(value)?, Expr::literal(separator, DataType::Text)], self.request.distinct);
        (self.compute)(AggregateCall {
            function: AggregateFunction::StringAgg,
            args,
            distinct,
            order,
            ty: DataType::Text,
        })
    }

    fn constant(&self, value: Expr, ty: &DataType, role: &str) -> Result<Scalar> {
        if !value.columns().is_empty() || value.is_volatile() {
            return Err(error!(Sql, "the {role} of {} must be a constant", self.name));
        }
        cast(value, ty, self.settings)?.evaluate_constant()
    }

    fn bitwise(&mut self, function: AggregateFunction) -> Result<Expr> {
        match self.argument()? {
            value if value.ty.is_integer() || value.ty == DataType::Null => self.pick(function, value),
            value => Err(error!(Sql, "{} needs integers, not {}", self.name, value.ty)),
        }
    }

    fn count_distinct(&mut self) -> Result<Expr> {
        self.request.distinct = true;
        self.accumulate(AggregateFunction::Count, vec![self.argument()?], DataType::BigInt)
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
        self.accumulate(AggregateFunction::Count, vec![value], DataType::BigInt)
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
        self.accumulate(AggregateFunction::Sum, vec![cast(value, &input, self.settings)?], total)
    }

    /// The mean of timestamps or times of the type `ty`, to their nearest tick.
    fn average_moment(&mut self, ty: &DataType) -> Result<Expr> {
        let settings = self.settings;
        let call = |name, args: &[&Expr]| bind_function(name, args.iter().copied().cloned().collect(), settings);
        let moment = self.argument_as(ty)?;
        let to_ticks = if *ty == DataType::TimestampNs { "epoch_ns" } else { "epoch_us" };
        let total = self.sum(call(to_ticks, &[&moment])?)?;
        let count = self.count()?;
        let half = call("//", &[&count, &Expr::literal(Scalar::Int(2), DataType::BigInt)])?;
        let rounds_up = bind_comparison(CompareOp::Gt, call("%", &[&total, &count])?, half, settings)?;
        let [mean, carry] =
            [call("//", &[&total, &count])?, rounds_up].map(|part| cast(part, &DataType::BigInt, settings));
        let mean = Expr::new(Op::Arithmetic(ArithmeticOp::Add), vec![mean?, carry?], ty.clone());
        // An infinite moment has no count of ticks, and outweighs all others.
        let mut infinities = Vec::new();
        for function in [AggregateFunction::Max, AggregateFunction::Min] {
            let extreme = self.pick(function, moment.clone())?;
            infinities.push((call(to_ticks, &[&extreme])?.null_test(), extreme));
        }
        bind_case(infinities, mean, settings)
    }

    /// The mean of each part of the intervals. What is left of the months goes to the days, and of those to the time.
    fn average_span(&mut self) -> Result<Expr> {
        if self.request.distinct {
            return Err(error!(Unsupported, "{} of intervals cannot take DISTINCT", self.name));
        }
        let (settings, span) = (self.settings, self.argument()?);
        let call = |name, args: &[&Expr]| bind_function(name, args.iter().copied().cloned().collect(), settings);
        let number = |value: i128| Expr::literal(Scalar::Int(value), DataType::BigInt);
        let months = call("+", &[&call("*", &[&call("year", &[&span])?, &number(12)])?, &call("month", &[&span])?])?;
        let days = call("+", &[&call("*", &[&months, &number(30)])?, &call("day", &[&span])?])?;
        // Each total also holds the greater parts, in its own unit.
        let totals = [
            ("to_months", months, 30),
            ("to_days", days, 86_400_000_000),
            ("to_microseconds", call("epoch_us", &[&span])?, 1),
        ];
        let (count, mut taken, mut parts) = (self.count()?, number(0), Vec::new());
        for (to_interval, amount, in_next_unit) in totals {
            let part = call("//", &[&call("-", &[&self.sum(amount)?, &call("*", &[&taken, &count])?])?, &count])?;
            taken = call("*", &[&call("+", &[&taken, &part])?, &number(in_next_unit)])?;
            parts.push(call(to_interval, &[&cast(part, &DataType::BigInt, settings)?])?);
        }
        call("+", &[&call("+", &[&parts[0], &parts[1]])?, &parts[2]])
    }

    fn average(&mut self) -> Result<Expr> {
        match self.argument()?.ty {
            DataType::Date => return self.average_moment(&DataType::Timestamp),
            ty @ (DataType::Timestamp | DataType::TimestampNs | DataType::Time) => return self.average_moment(&ty),
            DataType::Interval => return self.average_span(),
            DataType::TimestampTz => {
                let settings = self.settings;
                let in_utc = |moment| {
                    bind_function(
                        "timezone",
                        vec![Expr::literal(Scalar::text("UTC"), DataType::Text), moment],
                        settings,
                    )
                };
                self.request.args = vec![in_utc(self.argument()?)?];
                return in_utc(self.average_moment(&DataType::Timestamp)?);
            }
            _ => {}
        }
        let parts = [self.sum(self.argument()?)?, self.count()?];
        let parts = parts.into_iter().map(|part| cast(part, &DataType::Double, self.settings));
        bind_function("/", parts.collect::<Result<_>>()?, self.settings)
    }

    fn pick(&mut self, function: AggregateFunction, value: Expr) -> Result<Expr> {
        let ty = value.ty.clone();
        self.accumulate(function, vec![value], ty)
    }

    fn any_value(&mut self) -> Result<Expr> {
        if !self.request.order.is_empty() {
            let value = self.argument()?;
            return self.of_rows(AggregateFunction::First, value.clone(), vec![value.null_test().negate()]);
        }
        self.pick(AggregateFunction::AnyValue, self.argument()?)
    }
}
