//! Adjacent joins, taken apart into relations and the conditions between them.
//!
//! Inner joins may be done in any order. The right side of a left, semi, anti or mark join is one *attached*
//! relation: it is joined alone, at any point after the relations that its condition reads.

use std::ops::Range;

use crate::expr::{CompareOp, Expr, Op};
use crate::plan::condition::{is_risky, raises, stored};
use crate::plan::walk::ColumnMap;
use crate::plan::{Column, JoinHint, JoinKind, Plan, PlanRef, Planner, Side};

/// A bit for each relation.
pub type Set = u128;

/// Joins beyond this many relations are ordered apart.
const MAX_RELATIONS: usize = Set::BITS as usize;

pub fn members(mut set: Set) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let lowest = (set != 0).then(|| set.trailing_zeros() as usize)?;
        set &= set - 1;
        Some(lowest)
    })
}

pub fn is_subset(part: Set, whole: Set) -> bool {
    part & !whole == 0
}

pub struct Relation {
    pub plan: PlanRef,
    /// As for a join that has this relation on its right.
    pub hint: Option<JoinHint>,
    pub attachment: Option<Attachment>,
}

pub struct Attachment {
    pub kind: JoinKind,
    pub mark: Option<Column>,
    pub conditions: Vec<Condition>,
    /// The other relations that must be joined first.
    pub needs: Set,
}

pub struct Condition {
    pub term: Expr,
    /// The relations that it reads.
    pub reads: Set,
    /// Those and, if it is risky, all whose joins came before it as written.
    pub needs: Set,
    /// If it could be a key, the relations that each operand reads.
    pub operands: Option<[Set; 2]>,
}

/// Expressions that are all equal, each over one relation and no two over the same.
pub struct Class {
    pub relations: Set,
    pub members: Vec<(usize, Expr)>,
}

pub struct Graph {
    pub relations: Vec<Relation>,
    pub classes: Vec<Class>,
    /// In the order of evaluation.
    pub conditions: Vec<Condition>,
    /// The relations that are attached.
    pub attached: Set,
    owners: ColumnMap<usize>,
}

pub fn is_region(plan: &Plan) -> bool {
    match plan {
        Plan::Join(join) => join.kind != JoinKind::Full,
        Plan::Filter { input, predicate } => !predicate.is_volatile() && is_region(input),
        _ => false,
    }
}

/// A region as written. A range names the relations below the place where terms stood.
#[derive(Default)]
struct Parts {
    relations: Vec<(PlanRef, Option<JoinHint>)>,
    terms: Vec<(Expr, Range<usize>)>,
    attachments: Vec<(PlanRef, Range<usize>)>,
    /// The relations that the joins met so far will yield.
    promised: usize,
}

impl Parts {
    fn collect(&mut self, plan: &PlanRef) {
        let start = self.relations.len();
        match &**plan {
            _ if !is_region(plan) || self.promised + 1 == MAX_RELATIONS => self.relations.push((plan.clone(), None)),
            Plan::Filter { input, predicate } => {
                self.collect(input);
                self.add_terms(predicate.clone().conjuncts(), start);
            }
            Plan::Join(join) => {
                self.promised += 1;
                let hinted = join.hint.map(|hint| hint.side().unwrap_or(Side::Right));
                match hinted {
                    Some(Side::Left) => self.relations.push((join.left.clone(), join.hint.map(JoinHint::swapped))),
                    _ => self.collect(&join.left),
                }
                match hinted {
                    Some(Side::Right) => self.relations.push((join.right.clone(), join.hint)),
                    _ if join.kind == JoinKind::Inner => self.collect(&join.right),
                    _ => self.relations.push((join.right.clone(), None)),
                }
                match join.kind {
                    JoinKind::Inner => self.add_terms(join.conditions(), start),
                    _ => self.attachments.push((plan.clone(), start..self.relations.len())),
                }
            }
            _ => unreachable!("a region is made of filters and joins"),
        }
    }

    fn add_terms(&mut self, terms: Vec<Expr>, start: usize) {
        let scope = start..self.relations.len();
        self.terms.extend(terms.into_iter().map(|term| (term, scope.clone())));
    }
}

impl Graph {
    /// `prepare` orders the joins inside a relation.
    pub fn new(region: &PlanRef, planner: &Planner, prepare: &mut impl FnMut(&PlanRef) -> PlanRef) -> Self {
        let mut parts = Parts::default();
        parts.collect(region);
        let relations =
            parts.relations.iter().map(|(plan, hint)| Relation { plan: prepare(plan), hint: *hint, attachment: None });
        let mut relations: Vec<_> = relations.enumerate().collect();
        if planner.context.settings.optimizer {
            // Whatever order the text has, the search sees the same one.
            relations.sort_by(|(_, a), (_, b)| planner.rows(&b.plan).total_cmp(&planner.rows(&a.plan)));
        }
        let (mut places, mut owners) = (vec![0; relations.len()], ColumnMap::new());
        for (place, (written, relation)) in relations.iter().enumerate() {
            places[*written] = place;
            owners.extend(relation.plan.columns().iter().map(|column| (column.id, place)));
        }
        let relations = relations.into_iter().map(|(_, relation)| relation).collect();
        let mut graph = Self { relations, classes: Vec::new(), conditions: Vec::new(), attached: 0, owners };
        let set_of = |scope: Range<usize>| scope.map(|written| 1 << places[written]).sum();
        for (join, scope) in parts.attachments {
            graph.attach(&join, places[scope.end - 1], set_of(scope));
        }
        for (term, scope) in parts.terms {
            graph.add_term(term, set_of(scope));
        }
        graph
    }

    pub fn all(&self) -> Set {
        Set::MAX >> (MAX_RELATIONS - self.relations.len())
    }

    pub fn read_by(&self, expr: &Expr) -> Set {
        let mut set = 0;
        expr.walk(&mut |node| {
            set |= node.as_column().and_then(|id| self.owners.get(&id)).map_or(0, |owner| 1 << owner)
        });
        set
    }

    fn condition(&self, term: Expr, scope: Set) -> Condition {
        let reads = self.read_by(&term);
        let is_equality = matches!(term.op, Op::Compare(CompareOp::Eq | CompareOp::Same)) && !term.is_volatile();
        let operands = is_equality.then(|| [self.read_by(&term.args[0]), self.read_by(&term.args[1])]);
        let operands = operands.filter(|[a, b]| *a != 0 && *b != 0 && a & b == 0 && !raises(&term));
        let needs = if reads == 0 || (operands.is_none() && is_risky(&term)) { scope } else { reads };
        Condition { term, reads, needs, operands }
    }

    fn attach(&mut self, plan: &Plan, relation: usize, scope: Set) {
        let Plan::Join(join) = plan else { return };
        self.owners.extend(join.mark.as_ref().map(|mark| (mark.id, relation)));
        let conditions: Vec<_> = join.conditions().into_iter().map(|term| self.condition(term, scope)).collect();
        let needs = conditions.iter().fold(0, |needs, condition| needs | condition.needs) & !(1 << relation);
        self.relations[relation].attachment =
            Some(Attachment { kind: join.kind, mark: join.mark.clone(), conditions, needs });
        self.attached |= 1 << relation;
    }

    fn add_term(&mut self, term: Expr, scope: Set) {
        let condition = self.condition(term, scope);
        let is_plain = |set: Set| set.is_power_of_two() && set & self.attached == 0;
        match condition.operands {
            _ if is_plain(condition.needs) => self.filter(condition.needs.trailing_zeros() as usize, condition.term),
            Some([a, b]) if is_plain(a) && is_plain(b) && condition.term.op == Op::Compare(CompareOp::Eq) => {
                let first = self.class_of(a, &condition.term.args[0]);
                let second = self.class_of(b, &condition.term.args[1]);
                if first != second {
                    self.merge_classes(first.min(second), first.max(second));
                }
            }
            _ => self.conditions.push(condition),
        }
    }

    fn filter(&mut self, relation: usize, term: Expr) {
        self.relations[relation].plan = self.relations[relation].plan.filter(vec![term]);
    }

    fn class_of(&mut self, relations: Set, expr: &Expr) -> usize {
        let holds = |class: &Class| class.members.iter().any(|(_, member)| stored(member) == stored(expr));
        self.classes.iter().position(holds).unwrap_or_else(|| {
            self.classes.push(Class { relations, members: vec![(relations.trailing_zeros() as usize, expr.clone())] });
            self.classes.len() - 1
        })
    }

    fn merge_classes(&mut self, into: usize, from: usize) {
        for (relation, expr) in self.classes.remove(from).members {
            let class = &mut self.classes[into];
            class.relations |= 1 << relation;
            match class.members.iter().find(|(other, _)| *other == relation) {
                Some((_, same)) => {
                    let term = equality(same, &expr);
                    self.filter(relation, term);
                }
                None => class.members.push((relation, expr)),
            }
        }
    }

    pub fn attachment(&self, set: Set) -> Option<&Attachment> {
        let is_attached = set & self.attached != 0 && set.is_power_of_two();
        is_attached.then(|| self.relations[set.trailing_zeros() as usize].attachment.as_ref())?
    }

    /// The two sets as the left and the right side of a join, if they may be joined.
    pub fn sides(&self, a: Set, b: Set) -> Option<(Set, Set)> {
        match (self.attachment(a), self.attachment(b)) {
            (None, None) => Some((a, b)),
            (None, Some(attachment)) => is_subset(attachment.needs, a).then_some((a, b)),
            (Some(attachment), None) => is_subset(attachment.needs, b).then_some((b, a)),
            (Some(_), Some(_)) => None,
        }
    }

    /// Whether `condition` can first be applied when `left` and `right` are joined.
    pub fn is_due(&self, condition: &Condition, left: Set, right: Set) -> bool {
        let was_applied = |side: Set| is_subset(condition.needs, side) && self.attachment(side).is_none();
        is_subset(condition.needs, left | right) && !was_applied(left) && !was_applied(right)
    }

    /// The hint of a join, which only a relation that is one whole side can give.
    pub fn hint(&self, left: Set, right: Set) -> Option<JoinHint> {
        let of = |side: Set| self.relations[side.trailing_zeros() as usize].hint.filter(|_| side.is_power_of_two());
        of(right).into_iter().chain(of(left).map(JoinHint::swapped)).min_by_key(|hint| match hint {
            JoinHint::Broadcast(_) => 0,
            JoinHint::Merge => 1,
            JoinHint::ShuffleHash(_) => 2,
        })
    }

    /// For each relation, those that some condition links it to.
    pub fn neighbours(&self) -> Vec<Set> {
        let attachments = self.relations.iter().enumerate().filter_map(|(at, relation)| {
            let conditions = relation.attachment.as_ref()?.conditions.iter();
            Some(conditions.fold(1 << at, |reads, condition| reads | condition.reads))
        });
        let classes = self.classes.iter().map(|class| class.relations);
        let mut neighbours = vec![0; self.relations.len()];
        for linked in classes.chain(attachments).chain(self.conditions.iter().map(|condition| condition.reads)) {
            members(linked).for_each(|relation| neighbours[relation] |= linked & !(1 << relation));
        }
        neighbours
    }
}

/// Members of a class have one physical form, but perhaps not one type.
pub fn equality(a: &Expr, b: &Expr) -> Expr {
    let ty = if a.ty.int_range().1 >= b.ty.int_range().1 { &a.ty } else { &b.ty };
    let retyped = |expr| crate::plan::condition::retyped(expr, ty);
    Expr::compare(CompareOp::Eq, retyped(a), retyped(b))
}
