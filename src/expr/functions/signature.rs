//! Reads the signatures of the registry, and fits arguments to them.
//!
//! A signature is `name alias...(parameter kind, ...)`. A kind that ends in `?` is optional, and one that ends in
//! `*` takes any number of arguments.

use super::dates::whole_micros;
use crate::expr::cast::{cast, is_nanos, is_zoned};
use crate::expr::coerce::is_text_literal;
use crate::expr::{Expr, number_literal};
use crate::settings::Settings;
use crate::vector::DataType;

#[derive(Clone, Copy)]
pub struct Signature(pub &'static str);

impl Signature {
    pub fn names(self) -> impl Iterator<Item = &'static str> {
        self.0.split('(').next().unwrap_or_default().split(' ')
    }

    pub fn is_named(self, name: &str) -> bool {
        self.0.contains(name) && self.names().any(|known| known == name)
    }

    pub fn parameters(self) -> &'static str {
        self.0.split_once('(').map_or("", |(_, rest)| rest.trim_end_matches(')'))
    }

    /// The arguments cast to the kinds of their parameters, and how far they were from them.
    pub fn fit(self, args: &[Expr], settings: &Settings) -> Option<(u32, Vec<Expr>)> {
        let kinds: Vec<_> =
            self.parameters().split_terminator(", ").filter_map(|text| text.rsplit(' ').next()).collect();
        if args.len() < kinds.iter().filter(|kind| !kind.ends_with(['?', '*'])).count() {
            return None;
        }
        let (mut distance, mut fitted) = (0, Vec::new());
        for (at, arg) in args.iter().enumerate() {
            let kind = kinds.get(at).or(kinds.last().filter(|kind| kind.ends_with('*')))?;
            let (step, arg) = fit(arg, kind.trim_end_matches(['?', '*']), settings)?;
            distance += step;
            fitted.push(arg);
        }
        Some((distance, fitted))
    }
}

fn fit(arg: &Expr, kind: &str, settings: &Settings) -> Option<(u32, Expr)> {
    use DataType::*;
    let ty = &arg.ty;
    // Whether the type is of the kind, whether it is cast to it unasked, and the type that it is cast to.
    let (exact, near, target) = match kind {
        "any" => (true, false, Null),
        "text" => (*ty == Text, *ty == Uuid, Text),
        "bytes" => (matches!(ty, Text | Binary), false, Text),
        "blob" => (*ty == Binary, false, Binary),

        "integer" => (ty.is_integer(), false, Integer),

        "number" => (ty.is_numeric(), false, Integer),
        "double" => (*ty == Double, ty.is_numeric(), Double),
        "date" => (*ty == Date, false, Date),
        "time" => (*ty == Time, false, Time),
        "timestamp_ns" => (is_nanos(ty), false, TimestampNs),
        "timestamp" if is_nanos(ty) => return Some((1, whole_micros(arg.clone()))),
        "timestamp" => {
            let target = if is_zoned(ty) { TimestampTz } else { Timestamp };
            (*ty == target, *ty == Date, target)
        }
        "interval" => (*ty == Interval, false, Interval),
        "list" => (matches!(ty, List(_)), false, List(Null.into())),
        "map" => (matches!(ty, Map(..)), false, Map(Null.into(), Null.into())),
        "struct" => return matches!(ty, Struct(_)).then(|| (0, arg.clone())),
        _ => unreachable!("{kind} is not a kind of parameter"),
    };
    if exact {
        return Some((0, arg.clone()));
    }
    if near || *ty == Null {
        return Some((1, cast(arg.clone(), &target, settings).ok()?));
    }
    if !is_text_literal(arg) || target.is_nested() {
        return None;
    }
    if target.is_numeric() {
        let (step, number) = fit(&number_literal(arg.as_literal()?.as_str()?.trim()).ok()?, kind, settings)?;
        return Some((3 + step, number));
    }
    // A date would drop the time of day, if the text has one.
    let distance = if target == Date { 5 } else { 3 };
    Some((distance, cast(arg.clone(), &target, settings).ok().filter(|read| read.as_literal().is_some())?))
}
