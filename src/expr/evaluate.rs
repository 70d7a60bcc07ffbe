//! Evaluates an expression over a batch.
//!
//! Invariant: a part that can fail meets only the rows that reach it, so a branch not taken raises no error.

use std::sync::Arc;

use arrow::buffer::BooleanBuffer;

use super::{Expr, Function, Op, arithmetic};
use crate::error::{Result, error};
use crate::runtime::check_cancelled;
use crate::vector::{Batch, Flat, Scalar, Shape, Vector, gather, mask};

impl Expr {
    /// One value for each row of `batch`. Column ids must be positions; see [`Expr::positioned`].
    pub fn evaluate(&self, batch: &Batch) -> Result<Vector> {
        let rows = batch.rows();
        match &self.op {
            Op::Column(position) => Ok(batch.column(position.0 as usize)),
            Op::Literal(value) => Ok(Vector::constant(value, self.ty.physical(), rows)),
            Op::Parameter(_) => Err(error!(Internal, "a parameter has no value yet")),
            Op::Retype => self.args[0].evaluate(batch),
            _ if rows == 0 => Ok(Flat::from_scalars(&[], self.ty.physical()).into()),
            Op::Arithmetic(op) => {
                let args = evaluate_all(&self.args, batch)?;
                on_entries(&args, rows, |args, _| arithmetic::apply(*op, &args[0], &args[1], self))
            }
            Op::Call(function) => call(function, &evaluate_all(&self.args, batch)?, rows),
            Op::Case => self.case(batch),
            Op::Coalesce => self.coalesce(batch),
            _ => Ok(self.truth(batch)?.into_vector()),
        }
    }

    /// The value of an expression that reads no column.
    pub fn evaluate_constant(&self) -> Result<Scalar> {
        Ok(self.evaluate(&Batch::new(Vec::new(), 1))?.scalar(0))
    }

    fn case(&self, batch: &Batch) -> Result<Vector> {
        let mut branches = Branches::new(batch);
        let (pairs, otherwise) = self.args.as_chunks::<2>();
        for [condition, result] in pairs {
            check_cancelled()?;
            let taken = condition.matches(&branches.open)?;
            branches.settle(&taken, result.evaluate(&branches.open.filter(&taken))?);
        }
        let rest = otherwise[0].evaluate(&branches.open)?;
        Ok(branches.finish(rest))
    }

    fn coalesce(&self, batch: &Batch) -> Result<Vector> {
        let mut branches = Branches::new(batch);
        let (last, earlier) = self.args.split_last().expect("COALESCE has an argument");
        for arg in earlier {
            let values = arg.evaluate(&branches.open)?;
            let Some(valid) = values.nulls() else { return Ok(branches.finish(values)) };
            branches.settle(valid.inner(), values.take(&mask::to_rows(valid.inner())));
        }
        let rest = last.evaluate(&branches.open)?;
        Ok(branches.finish(rest))
    }
}

pub fn evaluate_all(exprs: &[Expr], batch: &Batch) -> Result<Vec<Vector>> {
    exprs.iter().map(|expr| expr.evaluate(batch)).collect()
}

fn call(function: &Function, args: &[Vector], rows: usize) -> Result<Vector> {
    check_cancelled()?;
    if function.volatile { (function.kernel)(&flatten(args), rows) } else { on_entries(args, rows, &function.kernel) }
}

fn flatten(args: &[Vector]) -> Vec<Vector> {
    args.iter().map(|arg| if arg.is_constant() { arg.clone() } else { Vector::shared(arg.flat()) }).collect()
}

/// Runs `kernel` once if all arguments are constant, once an entry if all but one small dictionary are, and else
/// once a row.
fn on_entries(args: &[Vector], rows: usize, kernel: impl Fn(&[Vector], usize) -> Result<Vector>) -> Result<Vector> {
    let over = |len: usize| {
        let resized = args.iter().map(|arg| match arg.shape() {
            Shape::Constant => arg.take(&vec![0; len]),
            _ => Vector::shared(arg.entries().clone()),
        });
        kernel(&resized.collect::<Vec<_>>(), len).map(|result| result.flat())
    };
    let mut varying = args.iter().filter(|arg| !arg.is_constant());
    match (varying.next(), varying.next()) {
        (None, _) => return Ok(Vector::repeat(Arc::unwrap_or_clone(over(1)?), rows)),
        (Some(only), None) if only.has_few_entries() => {
            // The error may come from an entry that no row uses, so it is for the rows to raise it.
            if let Ok(entries) = over(only.entries().len()) {
                return Ok(only.with_entries(entries));
            }
        }
        _ => {}
    }
    kernel(&flatten(args), rows)
}

/// Gathers the result of a conditional, whose rows get their values from different expressions.
struct Branches {
    /// The rows that have no value yet, and their places in the whole batch.
    open: Batch,
    open_rows: Vec<u32>,
    parts: Vec<Arc<Flat>>,
    /// For each row, its place in the parts laid end to end.
    codes: Vec<u32>,
    entries: u32,
}

impl Branches {
    fn new(batch: &Batch) -> Self {
        let rows = batch.rows();
        let open_rows = (0..rows as u32).collect();
        Self { open: batch.clone(), open_rows, parts: Vec::new(), codes: vec![0; rows], entries: 0 }
    }

    /// Gives `values` to the open rows whose bit is set.
    fn settle(&mut self, taken: &BooleanBuffer, values: Vector) {
        if values.len() == 0 {
            return;
        }
        let is_first = self.parts.is_empty();
        let places = |rows: &[u32]| if is_first { rows.to_vec() } else { gather::take_numbers(&self.open_rows, rows) };
        let others = mask::to_rows(&!taken);
        let (settled, still_open) = (places(&mask::to_rows(taken)), places(&others));
        self.add(&settled, &values);
        (self.open, self.open_rows) = (self.open.select(others), still_open);
    }

    fn add(&mut self, rows: &[u32], values: &Vector) {
        let values = if values.has_few_entries() { values.clone() } else { Vector::shared(values.flat()) };
        let (first, all) = (self.entries, &mut self.codes[..]);
        match values.shape() {
            Shape::Constant => rows.iter().for_each(|&row| all[row as usize] = first),
            Shape::Flat => rows.iter().zip(first..).for_each(|(&row, code)| all[row as usize] = code),
            Shape::Dictionary(codes) => {
                rows.iter().zip(codes).for_each(|(&row, code)| all[row as usize] = first + code)
            }
        }
        self.entries += values.entries().len() as u32;
        self.parts.push(values.entries().clone());
    }

    /// Gives `rest` to all rows that are still open.
    fn finish(mut self, rest: Vector) -> Vector {
        if self.parts.is_empty() {
            return rest;
        }
        let open_rows = std::mem::take(&mut self.open_rows);
        self.add(&open_rows, &rest);
        let entries = Flat::concat(&self.parts.iter().map(|part| &**part).collect::<Vec<_>>());
        Vector::dictionary(Arc::new(entries), self.codes)
    }
}
