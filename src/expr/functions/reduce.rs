//! `list_reduce`, which folds each list with a lambda.

use super::enclosed::enclose;
use super::list_args::{ListArg, pick_items};
use crate::error::{Result, error};
use crate::expr::rows::Rows;
use crate::expr::{ColumnId, Expr};
use crate::vector::{Batch, Scalar, Vector};

pub const REDUCE_FUNCTIONS: [&str; 3] = ["list_reduce", "array_reduce", "reduce"];

/// `args` are a list and perhaps a first total, which is otherwise the first item. `body` gives the next total, and
/// reads the total, the item and the item's position as the columns `parameters`.
pub fn bind_reduce(args: Vec<Expr>, parameters: [ColumnId; 3], body: Expr) -> Expr {
    let (from, own) = (args[0].ty.clone(), args.len());
    enclose("list_reduce", (args, &parameters), &body, body.ty.clone(), move |body, rows| {
        let list = ListArg::open(rows, 0, &from)?;
        let nulls = rows.args[0].nulls();
        let live: Vec<_> =
            (0..rows.len as u32).filter(|&row| nulls.as_ref().is_none_or(|it| it.is_valid(row as usize))).collect();
        if own == 2 {
            return fold(body, &list, &rows.args[own..], rows.args[1].take(&live), live, 0, rows.len);
        }
        if live.iter().any(|&row| list.span(row as usize).is_empty()) {
            return Err(error!(Value, "an empty list needs a third argument, the value to start from"));
        }
        let first = pick_items(&Rows::new(&rows.args[..1], rows.len, true), &list.lists.items, |row| {
            list.span(row.index).next()
        });
        fold(body, &list, &rows.args[own..], first.take(&live), live, 1, rows.len)
    })
}

/// Takes one step in all the lists that have items left, until none has. `totals` belong to the rows `live`, and hold
/// `taken` items each. The other rows give NULL.
fn fold(
    body: &Expr,
    list: &ListArg,
    outer: &[Vector],
    mut totals: Vector,
    mut live: Vec<u32>,
    mut taken: usize,
    rows: usize,
) -> Result<Vector> {
    let mut results = vec![Vector::constant(&Scalar::Null, body.ty.physical(), 1)];
    let (mut places, mut finished) = (vec![0; rows], 0);
    while !live.is_empty() {
        let (going, ended): (Vec<u32>, Vec<u32>) =
            (0..live.len() as u32).partition(|&at| list.span(live[at as usize] as usize).len() > taken);
        for &at in &ended {
            finished += 1;
            places[live[at as usize] as usize] = finished;
        }
        results.extend((!ended.is_empty()).then(|| totals.take(&ended)));
        live = going.iter().map(|&at| live[at as usize]).collect();
        let items: Vec<_> = live.iter().map(|&row| (list.span(row as usize).start + taken) as u32).collect();
        taken += 1;
        let own = [totals.take(&going), list.lists.items.take(&items), vec![taken as i32; live.len()].into()];
        let columns = own.into_iter().chain(outer.iter().map(|arg| arg.take(&live))).collect();
        if !live.is_empty() {
            totals = body.evaluate(&Batch::new(columns, live.len()))?;
        }
    }
    Ok(Vector::concat(&results).take(&places))
}
