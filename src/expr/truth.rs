//! Evaluates conditions to bit masks, in three-valued logic.

use arrow::buffer::{BooleanBuffer, NullBuffer};

use super::{Expr, Op, compare, in_list};
use crate::error::Result;
use crate::runtime::check_cancelled;
use crate::vector::simd::simd;
use crate::vector::{Batch, Flat, Int, Vector, gather, mask, with_ints};

/// Gathering a row costs about as much as testing this many in place.
const GATHER_COST: usize = 8;

/// The rows for which a condition is true, and those for which it is false. For the rest it is NULL.
pub(super) struct Truth {
    yes: BooleanBuffer,
    no: BooleanBuffer,
}

impl Truth {
    /// The bits of `holds` count only where `nulls` has a value.
    pub fn new(holds: BooleanBuffer, nulls: Option<NullBuffer>) -> Self {
        let fails = !&holds;
        match nulls {
            None => Self { yes: holds, no: fails },
            Some(valid) => Self { yes: &holds & valid.inner(), no: &fails & valid.inner() },
        }
    }

    /// Tests each entry of `operand`, or each row where that is less work.
    fn of_entries(operand: &Vector, test: impl FnOnce(&Flat) -> BooleanBuffer) -> Self {
        let operand = operand.simple();
        Self::new(operand.spread(&test(operand.entries())), operand.nulls())
    }

    fn negated(self) -> Self {
        Self { yes: self.no, no: self.yes }
    }

    pub fn into_matches(self) -> BooleanBuffer {
        self.yes
    }

    pub fn into_vector(self) -> Vector {
        Flat::new(mask::to_flags(&self.yes), Some(NullBuffer::new(&self.yes | &self.no))).into()
    }
}

impl Expr {
    /// The rows of `batch` for which this condition is true.
    pub fn matches(&self, batch: &Batch) -> Result<BooleanBuffer> {
        Ok(self.truth(batch)?.yes)
    }

    pub(super) fn truth(&self, batch: &Batch) -> Result<Truth> {
        let arg = |index: usize| self.args[index].evaluate(batch);
        Ok(match &self.op {
            _ if batch.rows() == 0 => Truth::new(BooleanBuffer::new_unset(0), None),
            Op::And => conjunction(&self.args, batch, |truth| truth)?,
            Op::Or => conjunction(&self.args, batch, Truth::negated)?.negated(),
            Op::Not => self.args[0].truth(batch)?.negated(),
            Op::Compare(op) => compare::apply(*op, &arg(0)?, &arg(1)?),
            Op::IsNull => {
                let valid = arg(0)?.nulls().map_or_else(|| mask::filled(true, batch.rows()), NullBuffer::into_inner);
                Truth::new(valid, None).negated()
            }
            Op::InList(list) => Truth::of_entries(&arg(0)?, |values| in_list::contains(list, values)),
            Op::RuntimeFilter(filter) => Truth::new(filter.admits(&arg(0)?), None),
            _ => Truth::of_entries(
                &self.evaluate(batch)?,
                |flags| with_ints!(&flags.values, ints => simd!(mask::test(ints, |flag| flag.cast::<i32>() != 0))),
            ),
        })
    }

    /// Whether testing a row costs no more than gathering it would.
    fn is_cheap(&self) -> bool {
        !self.contains(&|node| matches!(node.op, Op::Call(_) | Op::Arithmetic(_) | Op::Case | Op::RuntimeFilter(_)))
    }
}

/// The AND of the terms, each seen through `sign`. By De Morgan's law it serves for OR too.
fn conjunction(terms: &[Expr], batch: &Batch, sign: fn(Truth) -> Truth) -> Result<Truth> {
    let rows = batch.rows();
    let mut all = sign(terms[0].truth(batch)?);
    for term in &terms[1..] {
        check_cancelled()?;
        let undecided = rows - mask::count(&all.no);
        if undecided == 0 {
            break;
        }
        let next = if undecided == rows || (term.is_cheap() && undecided * GATHER_COST > rows) {
            sign(term.truth(batch)?)
        } else {
            let places = mask::to_rows(&!&all.no);
            let few = sign(term.truth(&batch.select(places.clone()))?);
            let widen = |bits: &BooleanBuffer| mask::from_rows(gather::take(&places, &mask::to_rows(bits)), rows);
            Truth { yes: widen(&few.yes), no: widen(&few.no) }
        };
        all = Truth { yes: &all.yes & &next.yes, no: &all.no | &next.no };
    }
    Ok(all)
}
