//! Functions that choose among their arguments.

use super::call::{Call, text_literal};
use super::enclosed::attempt;
use super::{Entry, entry};
use crate::error::{Result, error};
use crate::expr::coerce::unify;
use crate::expr::{CompareOp, Expr, Op, bind_case, bind_comparison, compare, grouping_key};
use crate::vector::DataType::*;
use crate::vector::{Batch, Scalar, Vector};

pub const ENTRIES: &[Entry] = &[
    entry(
        "coalesce ifnull(first any, others any*)",
        "The first argument that is not NULL. | coalesce(NULL, 2, 3) => 2",
        coalesce,
    ),
    entry("nullif(a any, b any)", "NULL if `a` equals `b`, else `a`. | nullif(1, 1) => NULL", |c| {
        c.copying(|c| {
            let equal = bind_comparison(CompareOp::Eq, c.arg(0), c.arg(1), c.settings)?;
            bind_case(vec![(equal, Expr::null(c.ty(0)))], c.arg(0), c.settings)
        })
    }),
    entry("if(condition any, then any, otherwise any)", "As CASE WHEN. | if(1 < 2, 'yes', 'no') => yes", |c| {
        bind_case(vec![(c.arg(0), c.arg(1))], c.arg(2), c.settings)
    }),
    entry(
        "greatest(first any, others any*)",
        "The greatest argument that is not NULL. | greatest(1, NULL, 3) => 3",
        |c| extreme(c, CompareOp::Gt),
    ),
    entry("least(first any, others any*)", "The least argument that is not NULL. | least('b', 'a') => a", |c| {
        extreme(c, CompareOp::Lt)
    }),
    entry("error(message text)", "Fails the query, if a row reaches it. | if(true, 1, error('no')) => 1", |c| {
        c.each(Null, |row| Err::<bool, _>(error!(Value, "{}", row.text(0))))
    }),
    entry("try(value any)", "NULL for the rows where `value` fails. | try(1 // 0) => NULL", attempt),
    entry("typeof(value any)", "The name of the type. | typeof(1.5) => DECIMAL(2,1)", |c| {
        Ok(text_literal(&c.ty(0).to_string()))
    }),
];

fn coalesce(c: Call) -> Result<Expr> {
    let mut args = unify(c.args, c.settings)?;
    let ty = args[0].ty.clone();
    args.retain(|arg| !arg.as_literal().is_some_and(Scalar::is_null));
    args.truncate(args.iter().position(|arg| arg.as_literal().is_some()).map_or(usize::MAX, |at| at + 1));
    Ok(if args.len() > 1 { Expr::new(Op::Coalesce, args, ty) } else { args.pop().unwrap_or(Expr::null(ty)) })
}

fn extreme(c: Call, better: CompareOp) -> Result<Expr> {
    let args = unify(c.args.clone(), c.settings)?;
    let ty = args[0].ty.clone();
    let key = grouping_key(Expr::column(crate::expr::ColumnId(0), ty.clone()));
    c.with_args(args).seeing_nulls().kernel(ty, move |rows| {
        let key = |values: &Vector| key.evaluate(&Batch::new(vec![values.clone()], rows.len));
        rows.args[1..].iter().try_fold(rows.args[0].clone(), |best, next| {
            let mut wins = compare::apply(better, &key(next)?, &key(&best)?).into_matches();
            if let Some(valid) = best.nulls() {
                wins = &wins | &!valid.inner();
            }
            let picks = wins.iter().enumerate().map(|(row, wins)| (row + rows.len * usize::from(wins)) as u32);
            Ok(Vector::concat(&[best, next.clone()]).take(&picks.collect::<Vec<_>>()))
        })
    })
}
