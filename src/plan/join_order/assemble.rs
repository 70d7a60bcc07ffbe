//! Makes a plan of the tree that the search chose. Each condition goes to the first join at which it is due.

use super::graph::{Graph, Set, equality};
use super::search::Search;
use crate::expr::Expr;
use crate::plan::condition::split_keys;
use crate::plan::{Join, JoinKind, PlanRef};

pub fn assemble(graph: &Graph, search: &Search, set: Set) -> PlanRef {
    let Some((left_set, right_set, build)) = search.tree(set).top else {
        return graph.relations[set.trailing_zeros() as usize].plan.clone();
    };
    let (left, right) = (assemble(graph, search, left_set), assemble(graph, search, right_set));
    let due = graph.conditions.iter().filter(|condition| graph.is_due(condition, left_set, right_set));
    let due = due.map(|condition| condition.term.clone());
    let (kind, mark, on, after): (_, _, Vec<Expr>, Vec<Expr>) = match graph.attachment(right_set) {
        Some(attachment) => {
            let on = attachment.conditions.iter().map(|condition| condition.term.clone());
            (attachment.kind, attachment.mark.clone(), on.collect(), due.collect())
        }
        None => {
            let classes = graph.classes.iter().enumerate();
            let spanning =
                classes.filter(|(_, class)| class.relations & left_set != 0 && class.relations & right_set != 0);
            let keys = spanning.map(|(at, class)| {
                let member = |side| &class.members[search.representative(at, side, set & !side)].1;
                equality(member(left_set), member(right_set))
            });
            (JoinKind::Inner, None, keys.chain(due).collect(), Vec::new())
        }
    };
    let (keys, residual) = split_keys(on, &left.column_set());
    let hint = graph.hint(left_set, right_set);
    Join { kind, left, right, keys, residual, mark, build, hint, dependent: false }.into_plan().filter(after)
}
