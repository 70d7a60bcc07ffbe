//! Finds the cheapest tree over a join graph.
//!
//! Dynamic programming tries every pair of connected sets. While there are too
//! many pairs, the two units whose join is smallest are first merged for good.

use hashbrown::HashMap;

use super::cost::{self, Cost, Input, Method};
use super::graph::{Class, Condition, Graph, Set, is_subset, members};
use super::pairs::Pairs;
use crate::expr::{CompareOp, Expr, Op};
use crate::plan::estimate::{ColumnEstimate, Overlap, joined_rows, selectivity};
use crate::plan::walk::ColumnSet;
use crate::plan::{JoinHint, JoinKind, Plan, Planner, Side};
use crate::runtime::unwind_if_cancelled;
use crate::vector::Physical;

/// A pair takes about 100 ns to cost. The search may try one for so many rows that the joins will read...
const ROWS_FOR_A_PAIR: f64 = 1000.0;
/// ...within these bounds.
const PAIRS: (f64, f64) = (1500.0, 30_000.0);

/// The best way found to join a set of relations.
#[derive(Clone, Copy)]
pub struct Tree {
    input: Input,
    /// The left set, the right set, and the side to build; `None` for one relation.
    pub top: Option<(Set, Set, Side)>,
}

/// What the search needs to know of one operand of a key.
#[derive(Clone, Copy)]
struct Operand {
    estimate: ColumnEstimate,
    is_filterable: bool,
    is_integer: bool,
}

struct Judged<'a> {
    condition: &'a Condition,
    share: f64,
    operands: Option<[Operand; 2]>,
}

/// All that links the two sides of one join.
#[derive(Default)]
struct Link {
    keys: Vec<[ColumnEstimate; 2]>,
    is_filterable: [bool; 2],
    are_integers: bool,
    /// The share that passes the other conditions, if there are any.
    residual: Option<f64>,
    has_inequality: bool,
}

pub struct Search<'a> {
    graph: &'a Graph,
    /// In step with the members of each class.
    classes: Vec<Vec<Operand>>,
    conditions: Vec<Judged<'a>>,
    /// The conditions of each attached relation.
    attachments: Vec<Vec<Judged<'a>>>,
    trees: HashMap<Set, Tree>,
    neighbours: Vec<Set>,
}

impl<'a> Search<'a> {
    pub fn new(graph: &'a Graph, planner: &Planner) -> Self {
        let plan_of = |expr: &Expr| &graph.relations[members(graph.read_by(expr)).next().unwrap_or(0)].plan;
        let estimate = |expr: &Expr| planner.key_estimate(plan_of(expr), expr);
        let operand = |expr: &Expr| Operand {
            estimate: estimate(expr),
            is_filterable: cost::is_filterable(plan_of(expr), expr),
            is_integer: expr.ty.physical() == Physical::Int,
        };
        let judge = |condition: &'a Condition| Judged {
            condition,
            share: selectivity(std::slice::from_ref(&condition.term), &estimate),
            operands: condition.operands.map(|_| [0, 1].map(|at| operand(&condition.term.args[at]))),
        };
        let attachments = graph.relations.iter().map(|relation| {
            relation.attachment.iter().flat_map(|attachment| &attachment.conditions).map(judge).collect()
        });
        let class = |class: &Class| class.members.iter().map(|(_, expr)| operand(expr)).collect();
        let leaves = graph.relations.iter().enumerate().map(|(at, relation)| {
            let cost = Cost { fixed: 0.0, streamed: cost::streamed(&relation.plan, planner) };
            let input = Input { rows: planner.rows(&relation.plan), bytes: payload_bytes(graph, at), cost };
            (1 << at, Tree { input, top: None })
        });
        Self {
            graph,
            classes: graph.classes.iter().map(class).collect(),
            conditions: graph.conditions.iter().map(judge).collect(),
            attachments: attachments.collect(),
            trees: leaves.collect(),
            neighbours: graph.neighbours(),
        }
    }

    pub fn tree(&self, set: Set) -> Tree {
        self.trees[&set]
    }

    /// Joins each relation as soon as it is linked to the earlier ones, and builds the right side.
    pub fn as_written(&mut self) -> Set {
        let mut joined: Set = 1;
        while joined != self.graph.all() {
            let ready =
                members(self.graph.all() & !joined).filter(|next| self.graph.sides(joined, 1 << next).is_some());
            let next =
                ready.min_by_key(|&next| self.neighbours[next] & joined == 0).expect("the text has a valid order");
            let build = self.graph.hint(joined, 1 << next).and_then(JoinHint::side).unwrap_or(Side::Right);
            self.trees.insert(joined | 1 << next, Tree { top: Some((joined, 1 << next, build)), ..self.tree(joined) });
            joined |= 1 << next;
        }
        joined
    }

    pub fn cheapest(&mut self) -> Set {
        let mut units: Vec<Set> = members(self.graph.all()).map(|relation| 1 << relation).collect();
        let rows: f64 = units.iter().map(|&unit| self.tree(unit).input.rows).sum();
        let budget = (rows / ROWS_FOR_A_PAIR).clamp(PAIRS.0, PAIRS.1) as usize;
        while units.len() > 1 {
            if let Some(pairs) = Pairs::of(self.links(&units), budget) {
                let relations = |set: Set| members(set).map(|unit| units[unit]).sum();
                pairs.into_iter().for_each(|(a, b)| self.consider(relations(a), relations(b)));
                if self.trees.contains_key(&self.graph.all()) {
                    break;
                }
            }
            self.merge_smallest(&mut units);
        }
        self.graph.all()
    }

    fn reach(&self, set: Set) -> Set {
        members(set).fold(0, |reach, relation| reach | self.neighbours[relation])
    }

    /// For each unit, a bit for each that it may be joined to. Parts that no condition links get a link each, between
    /// their smallest units.
    fn links(&self, units: &[Set]) -> Vec<Set> {
        let linked =
            |reach: Set| (0..units.len()).filter(|&other| units[other] & reach != 0).map(|other| 1 << other).sum();
        let mut links: Vec<Set> = units.iter().map(|&unit| linked(self.reach(unit) & !unit)).collect();
        let mut by_size: Vec<_> = (0..units.len()).collect();
        let size =
            |unit: usize| (self.graph.attachment(units[unit]).is_some(), self.tree(units[unit]).input.rows as u128);
        by_size.sort_by_key(|&unit| size(unit));
        let (mut seen, mut previous) = (0, None::<usize>);
        for unit in by_size {
            if seen & 1 << unit != 0 {
                continue;
            }
            let mut new: Set = 1 << unit;
            while new != 0 {
                seen |= new;
                new = members(new).fold(0, |next, member| next | links[member]) & !seen;
            }
            if let Some(previous) = previous {
                links[unit] |= 1 << previous;
                links[previous] |= 1 << unit;
            }
            previous = if size(unit).0 { previous } else { Some(unit) };
        }
        links
    }

    /// Makes one unit of the two whose join yields the fewest rows; of unlinked ones only if there are no others.
    fn merge_smallest(&mut self, units: &mut Vec<Set>) {
        let reaches: Vec<_> = units.iter().map(|&unit| self.reach(unit)).collect();
        let all = (0..units.len()).flat_map(|b| (0..b).map(move |a| (a, b)));
        let valid = all.filter(|&(a, b)| self.graph.sides(units[a], units[b]).is_some());
        let (linked, unlinked): (Vec<_>, Vec<_>) = valid.partition(|&(a, b)| reaches[a] & units[b] != 0);
        let rows = |(a, b): (usize, usize)| {
            if !self.trees.contains_key(&(units[a] | units[b])) {
                self.consider(units[a], units[b]);
            }
            (self.tree(units[a] | units[b]).input.rows, a, b)
        };
        let candidates = if linked.is_empty() { unlinked } else { linked };
        let (_, a, b) =
            candidates.into_iter().map(rows).min_by(|x, y| x.0.total_cmp(&y.0)).expect("the text has a valid order");
        units[a] |= units.remove(b);
    }

    /// Costs the join of two sets with either side built, and keeps it if it is the best yet.
    fn consider(&mut self, a: Set, b: Set) {
        unwind_if_cancelled();
        let Some((left_set, right_set)) = self.graph.sides(a, b) else { return };
        let (Some(left), Some(right)) = (self.trees.get(&left_set), self.trees.get(&right_set)) else { return };
        let (left, right) = (left.input, right.input);
        let kind = self.graph.attachment(right_set).map_or(JoinKind::Inner, |attachment| attachment.kind);
        let (link, later) = self.link(left_set, right_set, [left.rows, right.rows]);
        let (overlap, residual) = (Overlap::of(&link.keys), link.residual.unwrap_or(1.0));
        let known = self.trees.get(&(a | b)).map(|tree| tree.input);
        let rows = known.map_or_else(
            || (joined_rows(kind, left.rows, right.rows, overlap, residual) * later).max(1.0),
            |known| known.rows,
        );
        let pairs = match kind {
            _ if link.keys.is_empty() => left.rows * right.rows * residual,
            JoinKind::Inner => rows / residual.max(1e-9),
            _ => left.rows * right.rows * overlap.pairs,
        };
        let cost_of = |build: Side| {
            let (built, probed) = if build == Side::Left { (left, right) } else { (right, left) };
            let passing = match build.other() {
                side if kind.keeps_unmatched(side) => 1.0,
                _ if link.keys.is_empty() && built.rows <= 1.0 => residual,
                side if link.is_filterable[usize::from(side == Side::Right)] => overlap.present(side),
                _ => 1.0,
            };
            (cost::join(built, probed, link.method(kind, build), passing, pairs), build)
        };
        let (cost, build) = match self.graph.hint(left_set, right_set).and_then(JoinHint::side) {
            Some(side) => cost_of(side),
            None => {
                std::cmp::min_by(cost_of(Side::Right), cost_of(Side::Left), |x, y| x.0.total().total_cmp(&y.0.total()))
            }
        };
        if known.is_none_or(|known| cost.total() < known.cost.total()) {
            let input = Input { rows, bytes: left.bytes + right.bytes, cost };
            self.trees.insert(a | b, Tree { input, top: Some((left_set, right_set, build)) });
        }
    }

    /// The link between two sets, and the share of the join's rows that passes the filters that come after it.
    fn link(&self, left: Set, right: Set, rows: [f64; 2]) -> (Link, f64) {
        let mut link = Link { are_integers: true, ..Link::default() };
        let due = self.conditions.iter().filter(|judged| self.graph.is_due(judged.condition, left, right));
        if self.graph.attachment(right).is_some() {
            self.attachments[right.trailing_zeros() as usize]
                .iter()
                .for_each(|judged| link.add(judged, [left, right], rows));
            return (link, due.map(|judged| judged.share).product());
        }
        for (at, class) in self.graph.classes.iter().enumerate() {
            if class.relations & left != 0 && class.relations & right != 0 {
                link.add_key([self.class_operand(at, left, right), self.class_operand(at, right, left)], rows);
            }
        }
        due.for_each(|judged| link.add(judged, [left, right], rows));
        (link, 1.0)
    }

    /// The member that stands for a class in `set` when that is joined to `other`. The columns of a compound key
    /// should come from one table; failing that, the largest is likely to be the one that is streamed.
    pub fn representative(&self, class: usize, set: Set, other: Set) -> usize {
        let members =
            self.graph.classes[class].members.iter().enumerate().filter(|(_, (relation, _))| set & 1 << relation != 0);
        let merit = |at: usize, relation: usize| {
            let is_key = |class: &&Class| class.relations & 1 << relation != 0 && class.relations & other != 0;
            (self.graph.classes.iter().filter(is_key).count(), self.classes[class][at].estimate.origin_rows as u64)
        };
        let best = members
            .map(|(at, (relation, _))| (at, *relation))
            .reduce(|a, b| std::cmp::max_by_key(a, b, |&(at, relation)| merit(at, relation)));
        best.expect("the class has a member in the set").0
    }

    /// Only the values that all members in the set have are left.
    fn class_operand(&self, class: usize, set: Set, other: Set) -> Operand {
        let chosen = self.representative(class, set, other);
        let mut operand = self.classes[class][chosen];
        for (at, (relation, _)) in self.graph.classes[class].members.iter().enumerate() {
            if at != chosen && set & 1 << relation != 0 {
                let other = &self.classes[class][at];
                operand.estimate = operand.estimate.matched_with(&other.estimate);
                operand.is_filterable |= other.is_filterable;
            }
        }
        operand
    }
}

impl Link {
    fn add_key(&mut self, operands: [Operand; 2], rows: [f64; 2]) {
        self.are_integers &= operands[0].is_integer;
        self.is_filterable = [0, 1].map(|side| self.is_filterable[side] || operands[side].is_filterable);
        self.keys.push([0, 1].map(|side| {
            let estimate = operands[side].estimate;
            ColumnEstimate { distinct: estimate.distinct.min(rows[side]), ..estimate }
        }));
    }

    fn add(&mut self, judged: &Judged, [left, right]: [Set; 2], rows: [f64; 2]) {
        match judged.condition.operands.zip(judged.operands) {
            Some(([a, b], [x, y])) if is_subset(a, left) && is_subset(b, right) => self.add_key([x, y], rows),
            Some(([a, b], [x, y])) if is_subset(b, left) && is_subset(a, right) => self.add_key([y, x], rows),
            _ => {
                use CompareOp::{Ge, Gt, Le, Lt};
                self.residual = Some(self.residual.unwrap_or(1.0) * judged.share);
                self.has_inequality |= matches!(judged.condition.term.op, Op::Compare(Lt | Le | Gt | Ge));
            }
        }
    }

    fn method(&self, kind: JoinKind, build: Side) -> Method {
        let is_existence_test = !kind.yields_pairs() && build == Side::Right && self.residual.is_none();
        match self.keys.len() {
            0 | 1 if is_existence_test && self.are_integers => Method::Bitmap,
            0 if self.has_inequality => Method::Ranges,
            0 => Method::AllPairs,
            _ => Method::Table,
        }
    }
}

/// The width of what a relation carries up: its columns, less those that seem to serve only a filter or a key.
fn payload_bytes(graph: &Graph, relation: usize) -> f64 {
    let plan = &graph.relations[relation].plan;
    let filters = if let Plan::Scan(scan) = &**plan { &scan.filters[..] } else { &[] };
    let keys =
        graph.classes.iter().flat_map(|class| &class.members).filter(|(at, _)| *at == relation).map(|(_, key)| key);
    let spent: ColumnSet = filters.iter().chain(keys).flat_map(Expr::columns).collect();
    cost::bytes(plan.columns().iter().filter(|column| !spent.contains(&column.id)))
}
