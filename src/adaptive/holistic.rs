//! Lowers an aggregation with a holistic call: the rows themselves are dealt by group, and hot groups are set apart.

use std::sync::Arc;

use super::coordinator::Coordinator;
use super::demand::Demand;
use super::hot_keys::group_names;
use super::sort::{Dealing, Layout, rows_of};
use super::stream::{Stream, one_wave};
use crate::error::Result;
use crate::expr::{AggregateCall, AggregateFunction, Expr};
use crate::operator::aggregate::stored::StoredAggregate;
use crate::operator::sort::{Deferred, Share};
use crate::plan::{Column, Plan, PlanRef};

impl Coordinator {
    pub(super) fn open_holistic(
        &mut self,
        plan: &PlanRef,
        input: &PlanRef,
        keys: &[(Column, Expr)],
        aggregates: &[&(Column, AggregateCall)],
        demand: Demand,
    ) -> Result<Stream> {
        let columns =
            keys.iter().map(|(key, _)| key.id).chain(aggregates.iter().map(|(column, _)| column.id)).collect();
        let mut layout = Layout::default();
        let group: Vec<_> = keys.iter().map(|(_, key)| layout.place(key)).collect();
        let mut calls: Vec<_> = aggregates.iter().map(|(_, call)| call.clone()).collect();
        calls.iter_mut().flat_map(AggregateCall::exprs_mut).for_each(|expr| layout.refer(expr));
        let stream = self.open(input, layout.demand().with_filters(demand.filters_through(keys)))?;
        let (meter, context) = (self.meter_named("HolisticAggregate", plan, &[stream.meter()]), self.context.clone());

        let (stable, names) = (calls.iter().any(follows_input), group_names(keys, &input.columns()));
        let dealing = Dealing {
            implied: Vec::new(),
            owner: "an aggregate",
            input,
            layout,
            group: group.clone(),
            names,
            keys: Vec::new(),
            stable,
        };
        let (shares, rows, sort) = self.deal(stream, &dealing, &meter, |batch, _| Ok(batch))?;
        context.note_partitions(dealing.owner, || {
            let pieces = shares.iter().flat_map(|share| match share {
                Share::Groups(rows) => vec![rows.clone()],
                Share::Hot(hot) => hot.rows.clone().pieces(),
            });
            let before = shares.iter().map(|share| rows_of(share).bytes() as u64);
            (before.collect(), pieces.map(|piece| piece.bytes() as u64).collect())
        });
        let aggregate = Arc::new(StoredAggregate { keys: group, calls, sort });
        let mut wave = Vec::new();
        for share in shares {
            wave.push(match share {
                Share::Groups(rows) => aggregate.of_whole_groups(rows),
                Share::Hot(hot) => {
                    dealing.describe(&hot, rows, &context)("aggregated by all workers");
                    let result = aggregate.of_large_group(hot.key, &hot.rows)?;
                    Deferred::morsel(1, &context, move || Ok(result))
                }
            });
        }
        if wave.is_empty() && !keys.is_empty() {
            return Ok(Stream::empty(columns, meter, &context));
        }
        if wave.is_empty() {
            wave.push(Deferred::morsel(1, &context, move || aggregate.of_no_rows()));
        }
        Ok(Stream::new(columns, one_wave(move || Ok(wave)), meter, &context))
    }
}

/// Whether a call's result shows the order of its input.
fn follows_input(call: &AggregateCall) -> bool {
    use AggregateFunction::{First, Last, List, StringAgg};
    matches!(call.function, First | Last | List | StringAgg) && call.order.is_empty()
}

/// Whether a call cannot be computed from the states of each worker's rows. FIRST and LAST can, unless their input
/// was sorted for them.
pub fn needs_rows(call: &AggregateCall, mut input: &Plan) -> bool {
    while let Plan::Project { input: below, .. }
    | Plan::Filter { input: below, .. }
    | Plan::Limit { input: below, .. } = input
    {
        input = below;
    }
    call.function.is_holistic() || (follows_input(call) && matches!(input, Plan::Sort { .. }))
}
