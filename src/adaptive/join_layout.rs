//! Turns a join of the plan into positions: what each side's batches hold, and what the operator does with them.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::aggregate::place_in;
use super::demand::{Demand, PushedFilter};
use super::hot_keys::{Notes, key_names, watched};
use super::stream::Stream;
use crate::expr::{ColumnId, CompareOp, Expr, Op};
use crate::operator::join::{Inequality, JoinSpec, KeyPair};
use crate::operator::{JoinKind, Side};
use crate::plan::{Column, Join};
use crate::runtime::Context;

pub const SIDES: [Side; 2] = [Side::Left, Side::Right];

pub struct JoinLayout {
    pub spec: Arc<JoinSpec>,
    /// What the join yields.
    pub columns: Vec<ColumnId>,
    /// By side: the columns that are needed of it, and what its batches hold, which starts with those.
    pub inputs: [Vec<Column>; 2],
    pub exprs: [Vec<Expr>; 2],
    offered: [BTreeSet<ColumnId>; 2],
    hot_keys: [Arc<Notes>; 2],
}

impl JoinLayout {
    pub fn new(join: &Join, demand: &Demand, context: &Arc<Context>) -> Self {
        let all = SIDES.map(|side| join.input(side).columns());
        let offered = all.each_ref().map(|columns| columns.iter().map(|column| column.id).collect::<BTreeSet<_>>());
        let is_yielded =
            |side: Side, id| demand.columns.contains(&id) && (side == Side::Left || join.kind.yields_pairs());
        let in_residual = join.residual.as_ref().map(Expr::columns).unwrap_or_default();
        let inputs = SIDES.map(|side| {
            let is_key = |id| join.keys.iter().any(|key| key.side(side).as_stored_column() == Some(id));
            let is_needed = |id| is_yielded(side, id) || in_residual.contains(&id) || is_key(id);
            all[side as usize].iter().filter(|column| is_needed(column.id)).cloned().collect::<Vec<_>>()
        });
        let mut exprs = inputs.each_ref().map(|columns| columns.iter().map(Column::expr).collect::<Vec<_>>());
        let mut place = |side: Side, expr: &Expr| {
            let stored = inputs[side as usize].iter().position(|column| Some(column.id) == expr.as_stored_column());
            stored.unwrap_or_else(|| place_in(&mut exprs[side as usize], expr))
        };
        let key_pair = |key: &crate::plan::JoinKey| KeyPair {
            places: SIDES.map(|side| place(side, key.side(side))),
            nulls_match: key.nulls_match,
        };
        let keys: Vec<_> = join.keys.iter().map(key_pair).collect();
        let terms = join.residual.clone().filter(|_| keys.is_empty()).map(Expr::conjuncts).unwrap_or_default();
        let inequalities = terms.iter().filter_map(|term| inequality(term, &offered)).map(|(operands, lesser)| {
            Inequality { places: SIDES.map(|side| place(side, operands[side as usize])), lesser }
        });
        let inequalities = inequalities.collect();

        let mut spec =
            JoinSpec::new(join.kind, exprs.each_ref().map(|exprs| exprs.iter().map(|expr| expr.ty.clone()).collect()));
        let placed =
            |side: Side| inputs[side as usize].iter().enumerate().map(move |(at, column)| (side, at, column.id));
        let in_pair: Vec<_> =
            SIDES.into_iter().flat_map(placed).map(|(side, at, id)| (side, id, spec.in_pair(side, at))).collect();
        let position =
            |id| in_pair.iter().find(|column| column.1 == id).expect("the residual reads the join's inputs").2;
        spec.residual =
            join.residual.as_ref().map(|residual| residual.rename_columns(|id| ColumnId(position(id) as u32)));
        let yielded = in_pair.iter().filter(|&&(side, id, _)| is_yielded(side, id)).map(|&(_, id, at)| (id, at));
        let mark = join.mark.iter().map(|mark| (mark.id, exprs[0].len() + exprs[1].len()));
        let (columns, output) = yielded.chain(mark).unzip();
        (spec.keys, spec.inequalities, spec.output) = (keys, inequalities, output);
        let hot_keys = SIDES.map(|side| notes(&spec, side, context));
        Self { spec: Arc::new(spec), columns, inputs, exprs, offered, hot_keys }
    }

    /// One side's rows, in the batches that the operator expects.
    pub fn input(&self, side: Side, stream: Stream, join: &Join) -> Stream {
        let exprs = &self.exprs[side as usize];
        let names = || key_names(join.keys.iter().map(|key| key.side(side)), &join.input(side).columns());
        watched(stream.computing(exprs), exprs, self.spec.key_places(side), names, self.hot_keys[side as usize].clone())
    }

    /// Tells the profile that the join is shuffled, and found no partition to split.
    pub fn note_unsplit(&self) {
        let remedy = "they are joined like any others, since no partition is split as skewed";
        self.hot_keys.iter().for_each(|notes| notes.change_remedy(remedy));
    }

    /// What the join asks of one side, with the filters from above that may be applied there.
    pub fn demand_of(&self, side: Side, join: &Join, above: &Demand) -> Demand {
        let filters = above.filters_on(|pushed| self.counterpart(side, join, pushed));
        Demand::default().and_reading(&self.exprs[side as usize]).with_filters(filters)
    }

    fn counterpart(&self, side: Side, join: &Join, pushed: &PushedFilter) -> Option<ColumnId> {
        if self.offered[side as usize].contains(&pushed.column) {
            // Without the row, its partner comes out padded with NULLs, which the filter's maker must then drop.
            let pads = join.kind.keeps_unmatched(side.other());
            return (!pads || !pushed.filter.admits_null()).then_some(pushed.column);
        }
        // A row that fails here can match only rows of the other side that fail too.
        let crosses = join.kind == JoinKind::Inner || (side == Side::Right && join.kind != JoinKind::Full);
        let key =
            join.keys.iter().find(|key| crosses && key.side(side.other()).as_stored_column() == Some(pushed.column))?;
        key.side(side).as_stored_column()
    }
}

/// What the profile says of one side's hot keys.
fn notes(spec: &JoinSpec, side: Side, context: &Arc<Context>) -> Arc<Notes> {
    let strict = (0..spec.keys.len()).filter(|&key| !spec.keys[key].nulls_match).collect();
    let unmatchable = match spec.keeps_unmatched(side) {
        true => "they match nothing, and are dealt out to all workers to be kept unmatched",
        false => "they match nothing, and are dropped",
    };
    Notes::new("they are joined by all workers through one shared table", (strict, unmatchable), context)
}

/// The operands of a comparison between the two sides, by side, and the side that must be the lesser.
fn inequality<'a>(term: &'a Expr, offered: &[BTreeSet<ColumnId>; 2]) -> Option<([&'a Expr; 2], Side)> {
    let (lesser, greater) = match term.op {
        _ if term.is_volatile() => return None,
        Op::Compare(CompareOp::Lt | CompareOp::Le) => (&term.args[0], &term.args[1]),
        Op::Compare(CompareOp::Gt | CompareOp::Ge) => (&term.args[1], &term.args[0]),
        _ => return None,
    };
    let reads_only = |expr: &Expr, side: Side| {
        let columns = expr.columns();
        !columns.is_empty() && columns.is_subset(&offered[side as usize])
    };
    let side = SIDES.into_iter().find(|&side| reads_only(lesser, side) && reads_only(greater, side.other()))?;
    Some((if side == Side::Left { [lesser, greater] } else { [greater, lesser] }, side))
}
