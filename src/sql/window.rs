//! Binds calls with OVER: their window, their frame and their arguments.

use sqlparser::ast::{self, NamedWindowExpr, WindowFrameBound, WindowFrameUnits, WindowType};

use super::aggregate_functions::bind_aggregate;
use super::binder::{Binder, bigint, unsupported};
use super::calls::{Call, no_such_function};
use super::names::same;
use super::steps::{Step, WindowStep};
use crate::error::{Result, error, suggestion};
use crate::expr::{self, Expr, Frame, FrameBound, FrameUnit, SortKey, WindowCall, WindowFunction};
use crate::vector::{DataType, Scalar};

/// Each with the least and the most arguments that it takes.
const FUNCTIONS: &[(&str, WindowFunction, usize, usize)] = &[
    ("row_number", WindowFunction::RowNumber, 0, 0),
    ("rank", WindowFunction::Rank, 0, 0),
    ("dense_rank", WindowFunction::DenseRank, 0, 0),
    ("rank_dense", WindowFunction::DenseRank, 0, 0),
    ("percent_rank", WindowFunction::PercentRank, 0, 0),
    ("cume_dist", WindowFunction::CumeDist, 0, 0),
    ("ntile", WindowFunction::Ntile, 1, 1),
    ("lag", WindowFunction::Lag, 1, 3),
    ("lead", WindowFunction::Lead, 1, 3),
    ("first_value", WindowFunction::FirstValue, 1, 1),
    ("first", WindowFunction::FirstValue, 1, 1),
    ("last_value", WindowFunction::LastValue, 1, 1),
    ("last", WindowFunction::LastValue, 1, 1),
    ("nth_value", WindowFunction::NthValue, 2, 2),
];

const DEFAULT_FRAME: Frame =
    Frame { unit: FrameUnit::Range, start: FrameBound::Unbounded, end: FrameBound::CurrentRow };

pub fn window_function_names() -> impl Iterator<Item = &'static str> {
    FUNCTIONS.iter().map(|(name, ..)| *name)
}

pub fn row_number() -> WindowCall {
    let (function, frame) = (WindowFunction::RowNumber, DEFAULT_FRAME);
    WindowCall {
        function,
        args: Vec::new(),
        order: Vec::new(),
        frame,
        distinct: false,
        ignore_nulls: false,
        ty: DataType::BigInt,
    }
}

/// A window with what it inherits from named ones filled in.
#[derive(Clone, Copy)]
struct Specification<'a> {
    partition: &'a [ast::Expr],
    order: &'a [ast::OrderByExpr],
    frame: Option<&'a ast::WindowFrame>,
}

/// A definition sees only those before it, so there are no cycles.
fn named<'a>(name: &ast::Ident, defined: &'a [ast::NamedWindowDefinition]) -> Result<Specification<'a>> {
    super::limits::check_depth(defined.len())?;
    let Some(at) = defined.iter().position(|window| same(&window.0.value, &name.value)) else {
        let known = defined.iter().map(|window| window.0.value.as_str());
        return Err(error!(Sql, "there is no window \"{}\"{}", name.value, suggestion(&name.value, known)));
    };
    match &defined[at].1 {
        NamedWindowExpr::NamedWindow(other) => named(other, &defined[..at]),
        NamedWindowExpr::WindowSpec(own) => specified(own, &defined[..at]),
    }
}

fn specified<'a>(own: &'a ast::WindowSpec, defined: &'a [ast::NamedWindowDefinition]) -> Result<Specification<'a>> {
    let mut window =
        Specification { partition: &own.partition_by, order: &own.order_by, frame: own.window_frame.as_ref() };
    let Some(name) = &own.window_name else { return Ok(window) };
    let base = named(name, defined)?;
    if (!window.partition.is_empty() && !base.partition.is_empty())
        || (!window.order.is_empty() && !base.order.is_empty())
        || (window.frame.is_some() && base.frame.is_some())
    {
        return Err(error!(Sql, "a window can add to \"{}\" only the clauses that it lacks", name.value));
    }
    window.partition = if base.partition.is_empty() { window.partition } else { base.partition };
    window.order = if base.order.is_empty() { window.order } else { base.order };
    window.frame = window.frame.or(base.frame);
    Ok(window)
}

impl<'a> Binder<'a> {
    pub fn window_call(&mut self, call: &Call<'a>, over: &'a WindowType) -> Result<Expr> {
        let window = match over {
            WindowType::NamedWindow(name) => named(name, self.scope().windows)?,
            WindowType::WindowSpec(own) => specified(own, self.scope().windows)?,
        };
        let partition: Vec<_> = self.exprs(window.partition)?.into_iter().map(expr::grouping_key).collect();
        let mut order = self.sort_keys(window.order)?;
        let frame = window.frame.map_or(Ok(DEFAULT_FRAME), |frame| self.frame(frame, &mut order))?;
        let step = |call| WindowStep { partition: partition.clone(), order: order.clone(), call };
        let own = FUNCTIONS.iter().find(|(name, ..)| *name == call.name);
        if let Some(entry) = own.filter(|_| !call.is_aggregate() || call.check_plain().is_ok()) {
            let bound = self.plain_window_call(call, entry, frame)?;
            return self.window_column(&call.name, step(bound));
        }
        if !call.is_aggregate() {
            let scalar = expr::function_names().any(|name| name == call.name);
            return Err(if scalar {
                error!(Sql, "{} cannot take OVER", call.name)
            } else {
                no_such_function(&call.name)
            });
        }
        let request = self.aggregate_request(call)?;
        bind_aggregate(&call.name, request, self.settings, &mut |part| {
            let (function, frame) = (WindowFunction::Aggregate(part.function), frame.clone());
            let bound = WindowCall {
                function,
                args: part.args,
                order: part.order,
                frame,
                distinct: part.distinct,
                ignore_nulls: false,
                ty: part.ty,
            };
            self.window_column(&call.name, step(bound))
        })
    }

    fn window_column(&mut self, name: &str, window: WindowStep) -> Result<Expr> {
        let steps = &self.scope().steps;
        let keys = window.partition.iter().chain(window.order.iter().map(|key| &key.expr));
        let reads = steps.reach(keys.chain(window.call.exprs()));
        if reads.into_iter().any(|id| matches!(steps.waiting_for(id), Some(Step::Window(..)))) {
            return Err(error!(Sql, "a window function cannot be used in another; put the inner one in a subquery"));
        }
        let earlier = steps.waiting().find_map(|step| match step {
            Step::Window(column, other) if **other == window => Some(column.expr()),
            _ => None,
        });
        let column = self.planner.column(name, window.call.ty.clone());
        Ok(earlier.unwrap_or_else(|| self.step(column, |column| Step::Window(column, Box::new(window)))))
    }

    fn plain_window_call(
        &mut self,
        call: &Call<'a>,
        (name, function, least, most): &(&str, WindowFunction, usize, usize),
        frame: Frame,
    ) -> Result<WindowCall> {
        use WindowFunction::*;
        call.check_plain()?;
        let given = self.positional_args(call)?;
        if !(*least..=*most).contains(&given.len()) {
            let range = if least == most { least.to_string() } else { format!("{least} to {most}") };
            return Err(error!(Sql, "{name} takes {range} arguments, not {}", given.len()));
        }
        let ty = match function {
            PercentRank | CumeDist => DataType::Double,
            RowNumber | Rank | DenseRank | Ntile => DataType::BigInt,
            _ => given[0].ty.clone(),
        };
        // What stands in for a missing argument also shows the type of a given one.
        let defaults = [Expr::null(ty.clone()), bigint(1), Expr::null(ty.clone())].into_iter().take(*most);
        let mut given = given.into_iter();
        let args = defaults.map(|default| given.next().map_or(Ok(default.clone()), |arg| self.cast(arg, &default.ty)));
        let frame = if matches!(function, FirstValue | LastValue | NthValue) { frame } else { DEFAULT_FRAME };
        let (function, args) = (function.clone(), args.collect::<Result<_>>()?);
        Ok(WindowCall {
            function,
            args,
            order: Vec::new(),
            frame,
            distinct: false,
            ignore_nulls: call.ignore_nulls,
            ty,
        })
    }

    /// The bounds of a RANGE frame are compared with the sort key, which is cast to their type if need be.
    fn frame(&mut self, frame: &'a ast::WindowFrame, order: &mut [SortKey]) -> Result<Frame> {
        use WindowFrameBound::{CurrentRow, Following, Preceding};
        let (start, end) = (&frame.start_bound, frame.end_bound.as_ref().unwrap_or(&CurrentRow));
        if matches!(
            (start, end),
            (Following(None), _) | (_, Preceding(None)) | (Following(_), CurrentRow | Preceding(_))
        ) || matches!((start, end), (CurrentRow, Preceding(_)))
        {
            return Err(error!(Sql, "a frame cannot start at {start} and end at {end}"));
        }
        let unit = match frame.units {
            WindowFrameUnits::Rows => FrameUnit::Rows,
            WindowFrameUnits::Range => FrameUnit::Range,
            WindowFrameUnits::Groups => FrameUnit::Groups,
        };
        let mut frame = Frame { unit, start: self.bound(start, unit, order)?, end: self.bound(end, unit, order)? };
        if let (FrameUnit::Range, [key]) = (unit, order) {
            let mut values = vec![&mut key.expr];
            for bound in [&mut frame.start, &mut frame.end] {
                if let FrameBound::Preceding(value) | FrameBound::Following(value) = bound {
                    values.push(value);
                }
            }
            let unified = expr::unify(values.iter().map(|value| Expr::clone(value)).collect(), self.settings)?;
            values.into_iter().zip(unified).for_each(|(value, unified)| *value = unified);
        }
        Ok(frame)
    }

    fn bound(&mut self, bound: &'a WindowFrameBound, unit: FrameUnit, order: &mut [SortKey]) -> Result<FrameBound> {
        let (distance, preceding) = match bound {
            WindowFrameBound::CurrentRow => return Ok(FrameBound::CurrentRow),
            WindowFrameBound::Preceding(None) | WindowFrameBound::Following(None) => return Ok(FrameBound::Unbounded),
            WindowFrameBound::Preceding(Some(distance)) => (self.expr(distance)?, true),
            WindowFrameBound::Following(Some(distance)) => (self.expr(distance)?, false),
        };
        let negative = match distance.as_literal() {
            Some(Scalar::Null) => true,
            Some(Scalar::Int(value)) => distance.ty.is_numeric() && *value < 0,
            Some(Scalar::Float(value)) => *value < 0.0,
            _ => false,
        };
        if negative {
            return Err(error!(Sql, "the distance of a frame's bound cannot be negative or NULL"));
        }
        let value = match (unit, order) {
            (FrameUnit::Range, [key]) => {
                key.expr = self.pinned(key.expr.clone());
                // Room for the bound of a key that lies near the end of its type's range.
                let start = match &key.expr.ty {
                    DataType::UBigInt => self.cast(key.expr.clone(), &DataType::HugeInt)?,
                    ty if ty.is_integer() && *ty != DataType::HugeInt => {
                        self.cast(key.expr.clone(), &DataType::BigInt)?
                    }
                    DataType::Time => return Err(unsupported("a RANGE distance over times of day")),
                    _ => key.expr.clone(),
                };
                expr::grouping_key(
                    self.call(if preceding == key.descending { "+" } else { "-" }, vec![start, distance])?,
                )
            }
            (FrameUnit::Range, _) => {
                return Err(error!(Sql, "a RANGE frame with a distance needs exactly one ORDER BY key"));
            }
            _ => self.cast(distance, &DataType::BigInt)?,
        };
        Ok(if preceding { FrameBound::Preceding(value) } else { FrameBound::Following(value) })
    }
}
