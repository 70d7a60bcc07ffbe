//! Carries comparisons with constants across the equalities of a join: from `a = b` and `a < 5` follows `b < 5`.

use hashbrown::HashSet;

use crate::expr::{ColumnId, CompareOp, Expr, Op};
use crate::plan::condition::{reads_only, retyped, stored, substitute, tested_column};
use crate::plan::walk::{ColumnMap, ColumnSet};
use crate::plan::{Column, Join, JoinKind, Plan};

/// The columns of one input of a join, and the terms on their way into it.
type Input<'a> = (&'a ColumnSet, &'a mut Vec<Expr>);

/// Adds terms that every row with a match meets, to each side whose other rows are of no use.
pub fn derive(join: &Join, on: &[Expr], left: Input, right: Input) {
    if !on.iter().any(|term| equated(term).is_some()) {
        return;
    }
    let mut known: Vec<_> = on.iter().chain(&*left.1).chain(&*right.1).filter(|term| is_fact(term)).cloned().collect();
    known.extend(facts(&join.left).into_iter().chain(facts(&join.right)));
    let (equalities, mut tests): (Vec<_>, Vec<_>) = known.into_iter().partition(|term| equated(term).is_some());
    let pairs: Vec<_> = equalities.iter().filter_map(equated).flat_map(|(a, b)| [(a, b), (b, a)]).collect();
    let given = tests.len();
    let mut seen: HashSet<_> = tests.iter().map(meaning).collect();
    let mut next = 0;
    while let Some(test) = tests.get(next).cloned() {
        for (_, other) in pairs.iter().filter(|(column, _)| column.as_column() == tested_column(&test)) {
            let derived = applied_to(&test, other);
            if seen.insert(meaning(&derived)) {
                tests.push(derived);
            }
        }
        next += 1;
    }
    for test in tests.drain(given..) {
        if reads_only(&test, right.0) {
            right.1.push(test);
        } else if reads_only(&test, left.0) && matches!(join.kind, JoinKind::Inner | JoinKind::Semi) {
            left.1.push(test);
        }
    }
}

fn equated(term: &Expr) -> Option<(&Expr, &Expr)> {
    let [a, b] = term.args.as_slice() else { return None };
    let (a, b) = (stored(a), stored(b));
    (term.op == Op::Compare(CompareOp::Eq) && a.as_column().and(b.as_column()).is_some()).then_some((a, b))
}

fn is_fact(term: &Expr) -> bool {
    tested_column(term).is_some() || equated(term).is_some()
}

fn applied_to(test: &Expr, column: &Expr) -> Expr {
    let mut test = test.clone();
    test.args[0] = retyped(column, &test.args[0].ty);
    test
}

/// What a test says, whatever the types in which it says it.
fn meaning(test: &Expr) -> (Option<ColumnId>, Op, Option<Op>) {
    (tested_column(test), test.op.clone(), test.args.get(1).map(|constant| constant.op.clone()))
}

/// Some terms that all rows of `plan` meet.
fn facts(plan: &Plan) -> Vec<Expr> {
    let among = |terms: Vec<Expr>| terms.into_iter().filter(is_fact);
    match plan {
        Plan::Scan(scan) => among(scan.filters.clone()).collect(),
        Plan::Filter { input, predicate } => among(predicate.clone().conjuncts()).chain(facts(input)).collect(),
        Plan::Project { input, outputs } | Plan::Aggregate { input, keys: outputs, .. } => {
            renamed_facts(input, outputs)
        }
        Plan::Join(join) => match join.kind {
            JoinKind::Inner => among(join.conditions()).chain(facts(&join.left)).chain(facts(&join.right)).collect(),
            JoinKind::Full => Vec::new(),
            _ => facts(&join.left),
        },
        Plan::Sort { input, .. } | Plan::Limit { input, .. } | Plan::With { body: input, .. } => facts(input),
        Plan::Window(window) => facts(&window.input),
        _ => Vec::new(),
    }
}

fn renamed_facts(input: &Plan, outputs: &[(Column, Expr)]) -> Vec<Expr> {
    let renamed: Vec<_> =
        outputs.iter().filter_map(|(column, expr)| Some((expr.as_column()?, column.expr()))).collect();
    let values: ColumnMap<&Expr> = renamed.iter().map(|(id, column)| (*id, column)).collect();
    let sources = values.keys().copied().collect();
    facts(input).iter().filter(|fact| reads_only(fact, &sources)).map(|fact| substitute(fact, &values)).collect()
}
