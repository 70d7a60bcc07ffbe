//! Lowers a window: one stage deals its rows by partition, and the next sorts and evaluates each share.

use std::sync::Arc;

use super::coordinator::Coordinator;
use super::demand::Demand;
use super::hot_keys::key_names;
use super::sort::{Dealing, Layout, rows_of};
use super::stream::{Stream, one_wave};
use crate::error::Result;
use crate::expr::{AggregateFunction, Expr, FrameUnit, WindowCall, WindowFunction};
use crate::operator::sort::Share;
use crate::operator::window::{Chain, TopPerGroup, WindowSpec, distances, morsels};
use crate::plan::{PlanRef, Window};
use crate::vector::DataType;

const OWNER: &str = "a window";

impl Coordinator {
    pub(super) fn open_window(&mut self, plan: &PlanRef, window: &Window, demand: Demand) -> Result<Stream> {
        let wanted: Vec<_> = window.calls.iter().filter(|(column, _)| demand.columns.contains(&column.id)).collect();
        if wanted.is_empty() {
            return self.open(&window.input, demand);
        }
        let (mut layout, mut columns) = Layout::carrying(&window.input, &demand);
        let spec = Arc::new(WindowSpec {
            width: columns.len(),
            partition: window.partition.iter().map(|key| layout.place(key)).collect(),
            order: layout.keys(&window.order),
            calls: wanted.iter().map(|(_, call)| placed(call, &mut layout)).collect(),
            top: window.top.map(|top| usize::try_from(top).unwrap_or(usize::MAX)),
        });
        columns.extend(wanted.iter().map(|(column, _)| column.id));
        // A filter on a partition key drops whole partitions, which changes no other row's results.
        let on_partition = |id| window.partition.iter().any(|key| key.as_stored_column() == Some(id));
        let filters = demand.filters_on(|pushed| Some(pushed.column).filter(|&id| on_partition(id)));
        let stream = self.open(&window.input, layout.demand().with_filters(filters))?;
        let (meter, context) = (self.meter(plan, &[stream.meter()]), self.context.clone());

        let (keys, stable) = (spec.order.clone(), spec.order.is_empty());
        let names = key_names(&window.partition, &window.input.columns());
        let implied = spec.only_partitioning().filter(|&place| layout.0[place].ty == DataType::Text).collect();
        let dealing = Dealing {
            implied,
            owner: OWNER,
            input: &window.input,
            layout,
            group: spec.partition.clone(),
            names,
            keys,
            stable,
        };
        let top = TopPerGroup::new(&spec, &context);
        let (shares, rows, sort) = self.deal(stream, &dealing, &meter, move |batch, lane| top.thin(batch, lane))?;
        let can_cut = spec.calls.iter().all(|call| spec.method(call).is_some())
            && wanted.iter().all(|(_, call)| bounds_follow_key(call, window));
        let (before, mut chains) = (shares.iter().map(|share| rows_of(share).bytes() as u64).collect(), Vec::new());
        for share in shares {
            chains.push(match share {
                Share::Groups(rows) => Chain::whole(&spec, rows, &context),
                Share::Hot(hot) if can_cut => {
                    let note = dealing.describe(&hot, rows, &context);
                    let chain = Chain::cut(&spec, hot, &sort)?;
                    note(&format!("cut into {} ranges that all workers share", chain.pieces.len()));
                    chain
                }
                Share::Hot(hot) => {
                    dealing.describe(&hot, rows, &context)(
                        "left to one worker, since a call needs all its rows in memory",
                    );
                    Chain::uncut(&spec, hot, &context)
                }
            });
        }
        let pieces = chains.iter().flat_map(|chain| &chain.pieces);
        context.note_partitions(OWNER, || (before, pieces.map(|piece| piece.bytes()).collect()));
        let wave = morsels(chains);
        if wave.is_empty() {
            return Ok(Stream::empty(columns, meter, &context));
        }
        Ok(Stream::new(columns, one_wave(move || Ok(wave)), meter, &context))
    }
}

fn placed(call: &WindowCall, layout: &mut Layout) -> WindowCall {
    let mut call = call.clone();
    if call.function == WindowFunction::Aggregate(AggregateFunction::AnyValue) {
        (call.function, call.ignore_nulls) = (WindowFunction::FirstValue, true);
    }
    call.exprs_mut().for_each(|expr| layout.refer(expr));
    call
}

/// Whether the bounds of a RANGE frame read nothing but the order key, and so move on with it.
fn bounds_follow_key(call: &WindowCall, window: &Window) -> bool {
    let follows = |bound: &Expr| bound.columns().is_subset(&window.order[0].expr.columns());
    call.frame.unit != FrameUnit::Range || distances(call).all(follows)
}
