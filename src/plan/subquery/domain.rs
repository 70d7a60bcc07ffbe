//! Runs a subquery once for all distinct outer values, after Neumann and Kemper's "Unnesting Arbitrary Queries".
//!
//! Invariant: the rows of a pushed node with the tags `d` are exactly the rows of the node for the outer values `d`.

use std::sync::Arc;

use hashbrown::HashMap;

use super::{RowRange, join_groups, node_reads};
use crate::expr::{ColumnId, CompareOp, Expr, Op};
use crate::plan::condition::rename;
use crate::plan::copy::SharedRows;
use crate::plan::walk::{ColumnMap, ColumnSet, ids, passed};
use crate::plan::{Column, Join, JoinKind, Plan, PlanRef, Planner, SharedId};

/// A plan that is not correlated, and its columns that hold the outer values.
pub(super) struct Tagged {
    pub plan: PlanRef,
    pub tags: Vec<Column>,
}

/// The distinct values of the outer columns that a subquery reads.
pub(super) struct Domain<'a> {
    planner: &'a Planner,
    outer: Vec<Column>,
    outer_ids: ColumnSet,
    values: SharedRows,
    /// The tags of the definitions that turned out to be correlated.
    definitions: HashMap<SharedId, Vec<ColumnId>>,
}

fn exprs(columns: &[Column]) -> impl Iterator<Item = Expr> {
    columns.iter().map(Column::expr)
}

fn all_same(left: &[Column], right: &[Column]) -> Vec<Expr> {
    exprs(left).zip(exprs(right)).map(|(left, right)| Expr::compare(CompareOp::Same, left, right)).collect()
}

impl<'a> Domain<'a> {
    pub fn new(outer: Vec<Column>, outer_rows: &SharedRows, planner: &'a Planner) -> Self {
        let (input, names) = outer_rows.reader(planner);
        let keys = outer.iter().map(|column| (planner.column_like(column), rename(&column.expr(), &names))).collect();
        let values = SharedRows::new(&Arc::new(Plan::Aggregate { input, keys, aggregates: Vec::new() }), planner);
        Self { planner, outer_ids: ids(&outer).into_iter().collect(), outer, values, definitions: HashMap::new() }
    }

    pub fn around(self, body: PlanRef) -> PlanRef {
        self.values.around(body)
    }

    /// The terms that pair an outer row with its tagged rows.
    pub fn matching(&self, tags: &[Column]) -> Vec<Expr> {
        all_same(&self.outer, tags)
    }

    fn read(&self) -> Tagged {
        let (plan, _) = self.values.reader(self.planner);
        Tagged { tags: plan.columns(), plan }
    }

    fn new_tags(&self) -> Vec<Column> {
        self.outer.iter().map(|column| self.planner.column_like(column)).collect()
    }

    fn is_correlated(&self, plan: &Plan) -> bool {
        plan.contains(&|node| match node {
            Plan::Shared { id, .. } => self.definitions.contains_key(id),
            _ => node_reads(node, &self.outer_ids),
        })
    }

    fn names(&self, tags: &[Column]) -> ColumnMap<ColumnId> {
        ids(&self.outer).into_iter().zip(ids(tags)).collect()
    }

    /// `node` over its pushed input, reading the tags where it read outer columns.
    fn over(&self, node: &Plan, input: &Tagged) -> Plan {
        let mut node = Arc::unwrap_or_clone(node.with_inputs([input.plan.clone()]));
        node.rename_reads(&self.names(&input.tags));
        node
    }

    pub fn push(&mut self, plan: &PlanRef) -> Tagged {
        if !self.is_correlated(plan) {
            let Tagged { plan: values, tags } = self.read();
            return Tagged { plan: Join::new(JoinKind::Inner, plan.clone(), values, None).into_plan(), tags };
        }
        match &**plan {
            Plan::Join(join) => self.push_join(join),
            Plan::Aggregate { keys, .. } if keys.is_empty() => {
                let (values, groups) = (self.read(), self.push_groups(plan));
                let terms = all_same(&values.tags, &groups.tags);
                Tagged { plan: join_groups(values.plan, &groups.plan, terms, self.planner), tags: values.tags }
            }
            Plan::Aggregate { .. } => self.push_groups(plan),
            Plan::Limit { input, offset, count } => {
                let range = RowRange::new(input, *offset, *count, self.planner);
                let Tagged { plan, tags } = self.push(&range.input);
                Tagged { plan: range.of_each(plan, exprs(&tags).collect(), self.planner), tags }
            }
            Plan::Values { columns, rows } => {
                let values = self.read();
                let (input, columns, projections) = (values.plan.clone(), columns.clone(), rows.clone());
                self.carry_tags(&Plan::Expand { input, columns, projections }, values)
            }
            Plan::Union { columns, inputs } => {
                let (inputs, tags) = (inputs.iter().map(|input| self.push_branch(input)).collect(), self.new_tags());
                Tagged {
                    plan: Arc::new(Plan::Union { columns: [columns.clone(), tags.clone()].concat(), inputs }),
                    tags,
                }
            }
            Plan::With { id, definition, body } => {
                let mut definition = definition.clone();
                if self.is_correlated(&definition) {
                    let pushed = self.push(&definition);
                    self.definitions.insert(*id, ids(&pushed.tags));
                    definition = pushed.plan;
                }
                let body = self.push(body);
                Tagged { plan: plan.with_inputs([definition, body.plan]), tags: body.tags }
            }
            Plan::Shared { id, columns } => {
                let tags = self.new_tags();
                let more = tags.iter().cloned().zip(self.definitions[id].iter().copied());
                let columns = columns.iter().cloned().chain(more).collect();
                Tagged { plan: Arc::new(Plan::Shared { id: *id, columns }), tags }
            }
            Plan::Recursive { id, columns, seed, step, distinct } => {
                let tags = self.new_tags();
                self.definitions.insert(*id, ids(&tags));
                let (seed, step) = (self.push_branch(seed), self.push_branch(step));
                let columns = [columns.clone(), tags.clone()].concat();
                Tagged { plan: Arc::new(Plan::Recursive { id: *id, columns, seed, step, distinct: *distinct }), tags }
            }
            Plan::Scan(_) => unreachable!("scans get their filters after unnesting"),
            Plan::Filter { input, .. }
            | Plan::Project { input, .. }
            | Plan::Expand { input, .. }
            | Plan::Unnest { input, .. }
            | Plan::Window(crate::plan::Window { input, .. })
            | Plan::Sort { input, .. }
            | Plan::Repartition { input, .. } => {
                let input = self.push(input);
                self.carry_tags(plan, input)
            }
        }
    }

    /// Pushes through an aggregation by grouping on the tags too. No group comes of no rows.
    pub fn push_groups(&mut self, aggregate: &PlanRef) -> Tagged {
        let input = self.push(aggregate.inputs()[0]);
        self.carry_tags(aggregate, input)
    }

    /// Puts `node` over `input`, so that it yields the tags and keeps rows with different tags apart.
    fn carry_tags(&self, node: &Plan, input: Tagged) -> Tagged {
        let mut node = self.over(node, &input);
        let mut tags = input.tags.clone();
        match &mut node {
            Plan::Project { outputs, .. } => outputs.extend(passed(input.tags)),
            Plan::Window(window) => window.partition.extend(exprs(&input.tags)),
            Plan::Aggregate { keys, .. } => {
                tags = self.new_tags();
                keys.extend(tags.iter().cloned().zip(exprs(&input.tags)));
            }
            Plan::Expand { columns, projections, .. } => {
                tags = self.new_tags();
                columns.extend(tags.iter().cloned());
                projections.iter_mut().for_each(|projection| projection.extend(exprs(&input.tags)));
            }
            _ => {}
        }
        Tagged { plan: Arc::new(node), tags }
    }

    fn push_branch(&mut self, (plan, columns): &(PlanRef, Vec<ColumnId>)) -> (PlanRef, Vec<ColumnId>) {
        let Tagged { plan, tags } = self.push(plan);
        (plan, [columns.clone(), ids(&tags)].concat())
    }

    fn push_join(&mut self, join: &Join) -> Tagged {
        let on = |domain: &Self, tags: &[Column]| -> Vec<Expr> {
            join.conditions().iter().map(|term| rename(term, &domain.names(tags))).collect()
        };
        let is_right_correlated = self.is_correlated(&join.right);
        if join.kind == JoinKind::Inner && is_right_correlated && !self.is_correlated(&join.left) {
            let Tagged { plan, tags } = self.push(&join.right);
            return Tagged { plan: join.rebuilt(join.left.clone(), plan, on(self, &tags)).into_plan(), tags };
        }
        let Tagged { plan: left, tags } = self.push(&join.left);
        if join.kind != JoinKind::Full && !is_right_correlated {
            return Tagged { plan: join.rebuilt(left, join.right.clone(), on(self, &tags)).into_plan(), tags };
        }
        let right = self.push(&join.right);
        let plan = join.rebuilt(left, right.plan, [all_same(&tags, &right.tags), on(self, &tags)].concat()).into_plan();
        if join.kind != JoinKind::Full {
            return Tagged { plan, tags };
        }
        let either = exprs(&tags).zip(exprs(&right.tags)).map(|(left, right)| {
            let ty = left.ty.clone();
            Expr::new(Op::Coalesce, vec![left, right], ty)
        });
        let merged = self.new_tags();
        Tagged { plan: plan.extend(merged.iter().cloned().zip(either)), tags: merged }
    }
}
