//! Spells the measures of spread, regression and quantiles.

use super::{Spell, Spelling};
use crate::error::{Result, error};
use crate::expr::{AggregateFunction, Expr, Quantiles, Statistic, bind_case, bind_function, cast, grouping_key};
use crate::vector::{DataType, Flat, Lists, Physical, Scalar};

/// The type in which values of `ty` are interpolated, if they can be.
fn continuous_type(ty: &DataType) -> Option<DataType> {
    match ty {
        DataType::Date => Some(DataType::Timestamp),
        _ if ty.is_integer() || *ty == DataType::Null => Some(DataType::Double),
        DataType::Time | DataType::Interval => Some(ty.clone()),
        _ => (ty.is_numeric() || ty.is_timestamp()).then(|| ty.clone()),
    }
}

impl Spelling<'_> {
    pub(super) fn statistic(&mut self, statistic: Statistic, args: Vec<Expr>) -> Result<Expr> {
        self.accumulate(AggregateFunction::Statistic(statistic), args, DataType::Double)
    }

    pub(super) fn deviation(&mut self, variance: Statistic) -> Result<Expr> {
        bind_function("sqrt", vec![self.statistic(variance, vec![self.number()?])?], self.settings)
    }

    /// A function of one of two arguments, over the rows where neither is NULL.
    pub(super) fn of_pairs(&mut self, kept: usize, spell: Spell) -> Result<Expr> {
        if self.request.distinct {
            return Err(error!(Unsupported, "{} cannot take DISTINCT", self.name));
        }
        self.request.args = self.number_pair()?;
        let is_paired = self.request.args.remove(1 - kept).null_test().negate();
        self.request.filter = Some(Expr::all(self.request.filter.take().into_iter().chain([is_paired])));
        spell(self)
    }

    pub(super) fn median(&mut self) -> Result<Expr> {
        let value = self.argument()?;
        let continuous = continuous_type(&value.ty).is_some();
        self.quantiles(
            value,
            Quantiles { fractions: vec![0.5f64.to_bits()], continuous, descending: false, as_list: false },
        )
    }

    pub(super) fn quantile(&mut self, continuous: bool) -> Result<Expr> {
        let [value, fractions] = self.argument_pair()?;
        let as_list = matches!(fractions.ty, DataType::List(_));
        let fractions = self.fractions(fractions, as_list)?;
        // Negative fractions count from the greatest value.
        let negative = fractions.iter().any(|&fraction| fraction < 0.0);
        if negative && fractions.iter().any(|&fraction| fraction > 0.0) {
            return Err(error!(Sql, "the fractions of {} must all have the same sign", self.name));
        }
        let descending = negative != self.request.order.first().is_some_and(|key| key.descending);
        let fractions = fractions.into_iter().map(|fraction| fraction.abs().to_bits()).collect();
        self.quantiles(value, Quantiles { fractions, continuous, descending, as_list })
    }

    fn fractions(&self, given: Expr, as_list: bool) -> Result<Vec<f64>> {
        let ty = if as_list { DataType::List(DataType::Double.into()) } else { DataType::Double };
        let mut fractions = vec![self.constant(given, &ty, "fraction")?];
        if as_list && !fractions[0].is_null() {
            let items = Lists::open(&Flat::from_scalars(&fractions, Physical::Bytes), &ty)?.items;
            fractions = (0..items.len()).map(|item| items.scalar(item)).collect();
        }
        let checked = |fraction| match fraction {
            Scalar::Float(fraction) if fraction.abs() <= 1.0 => Some(fraction),
            _ => None,
        };
        let fractions: Option<Vec<_>> = fractions.into_iter().map(checked).collect();
        let fractions = fractions.filter(|fractions| !fractions.is_empty());
        fractions.ok_or_else(|| error!(Sql, "{} needs a fraction from -1 to 1, or a list of them", self.name))
    }

    /// Sorts pairs of a value's key and the value, so that the result is one of the values given.
    fn quantile_by_key(&mut self, value: Expr, quantiles: Quantiles) -> Result<Expr> {
        let pair = bind_function("row", vec![grouping_key(value.clone()), value.clone()], self.settings)?;
        let ty = pair.ty.clone();
        let pair = bind_case(vec![(value.null_test(), Expr::null(ty.clone()))], pair, self.settings)?;
        let picked = self.accumulate(AggregateFunction::Quantile(quantiles), vec![pair], ty)?;
        bind_function("struct_extract", vec![picked, Expr::literal(Scalar::Int(2), DataType::Integer)], self.settings)
    }

    fn quantiles(&mut self, mut value: Expr, quantiles: Quantiles) -> Result<Expr> {
        if quantiles.continuous {
            let ty = continuous_type(&value.ty);
            let ty =
                ty.ok_or_else(|| error!(Sql, "{} needs numbers, times or intervals, not {}", self.name, value.ty))?;
            value = cast(value, &ty, self.settings)?;
        }
        if !quantiles.continuous && !quantiles.as_list && !crate::expr::is_own_key(&value.ty) {
            return self.quantile_by_key(value, quantiles);
        }
        let ty = if quantiles.as_list { DataType::List(value.ty.clone().into()) } else { value.ty.clone() };
        self.accumulate(AggregateFunction::Quantile(quantiles), vec![grouping_key(value)], ty)
    }
}
