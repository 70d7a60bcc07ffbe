//! Lowers a logical plan from the top down. Opening a node runs every stage that it must wait for, and gives the
//! stream of its rows, so each choice is made as late as it can be.

use std::sync::Arc;

use hashbrown::HashMap;

use super::demand::Demand;
use super::meter::Meter;
use super::outlet::OrderedReader;
use super::progress::without_pruned_rows;
use super::stream::{Stream, one_wave};
use crate::error::Result;
use crate::expr::{ColumnId, Expr, Op};
use crate::operator::{Expand, Filter, Project, Unnest};
use crate::plan::{Column, Plan, PlanRef, Planner, Scan, SharedId};
use crate::runtime::Context;
use crate::shuffle::{Sequence, Shuffle, ShuffleWriter};
use crate::storage::{ScanRequest, StoredTable};
use crate::vector::{Batch, BatchList, Field, Flat, Morsel};

/// The stored rows of a finished subplan.
#[derive(Clone)]
pub struct Finished {
    table: Arc<StoredTable>,
    columns: Vec<ColumnId>,
    meter: Arc<Meter>,
}

impl Finished {
    pub fn new(columns: &[Column], rows: Shuffle, meter: Arc<Meter>) -> Self {
        let fields = columns.iter().map(|column| Field::new(&*column.name, column.ty.clone())).collect();
        Self { table: Arc::new(StoredTable::new(fields, rows)), columns: ids(columns), meter }
    }

    pub fn is_read_by(&self, scan: &Scan) -> bool {
        std::ptr::addr_eq(Arc::as_ptr(&self.table), Arc::as_ptr(&scan.table))
    }

    /// A leaf that reads the rows. Each of its columns comes with its id in the subplan.
    pub fn leaf(&self, columns: impl IntoIterator<Item = (Column, ColumnId)>) -> Scan {
        let placed = |(column, id)| Some((column, self.columns.iter().position(|&own| own == id)?));
        let columns = columns.into_iter().filter_map(placed).collect();
        Scan { name: "finished stage".into(), table: self.table.clone(), columns, filters: Vec::new() }
    }
}

pub struct Coordinator {
    pub planner: Arc<Planner>,
    pub context: Arc<Context>,
    pub shared: HashMap<SharedId, Finished>,
    /// The operators behind each stored table that is now a leaf of the plan, until a scan shows them as its input.
    producers: HashMap<usize, Arc<Meter>>,
}

pub fn ids(columns: &[Column]) -> Vec<ColumnId> {
    columns.iter().map(|column| column.id).collect()
}

impl Coordinator {
    pub fn new(planner: Planner) -> Self {
        Self {
            context: planner.context.clone(),
            planner: Arc::new(planner),
            shared: HashMap::new(),
            producers: HashMap::new(),
        }
    }

    /// A coordinator for plans that are lowered later, while a stream runs.
    pub fn fork(&self) -> Self {
        let (planner, context) = (self.planner.clone(), self.context.clone());
        Self { planner, context, shared: self.shared.clone(), producers: HashMap::new() }
    }

    /// The rows of `plan`, with at least those of its columns that `demand` names.
    pub fn open(&mut self, plan: &PlanRef, demand: Demand) -> Result<Stream> {
        let context = self.context.clone();
        context.in_mode(|| context.new_cost().enter(|| self.lower(plan, demand)))
    }

    /// Opens `plan` in place of the node that is being opened, and with what that has used.
    pub(super) fn lower(&mut self, plan: &PlanRef, demand: Demand) -> Result<Stream> {
        stacker::maybe_grow(256 << 10, 4 << 20, || match &**plan {
            Plan::Scan(scan) => self.open_scan(plan, scan, demand),
            Plan::Values { columns, rows } => self.open_values(plan, columns, rows),
            Plan::Filter { input, predicate } => {
                let input = self.open(input, demand.and_reading([predicate]))?;
                let (filter, columns) = (Filter(predicate.positioned(&input.columns)), input.columns.clone());
                let meter = self.meter(plan, &[input.meter()]);
                Ok(input.then(filter, columns, meter))
            }
            Plan::Project { input, outputs } => self.open_project(plan, input, outputs, demand),
            Plan::Expand { input, columns, projections } => self.open_expand(plan, input, columns, projections),
            Plan::Unnest { input, lists } => self.open_unnest(plan, input, lists, demand),
            Plan::Join(join) => self.open_join(plan, join, demand),
            Plan::Aggregate { input, keys, aggregates } => self.open_aggregate(plan, input, keys, aggregates, demand),
            Plan::Window(window) => self.open_window(plan, window, demand),
            Plan::Sort { input, keys, limit } => {
                self.open_sort(plan, input, keys, 0..limit.unwrap_or(u64::MAX), demand)
            }
            Plan::Limit { input, offset, count } => match &**input {
                Plan::Sort { input: unsorted, keys, limit } => {
                    let ends = count.map(|count| offset.saturating_add(count)).into_iter().chain(*limit);
                    self.open_sort(input, unsorted, keys, *offset..ends.min().unwrap_or(u64::MAX), demand)
                }
                _ => self.open_limit(plan, input, *offset, *count, demand),
            },
            Plan::Union { columns, inputs } => self.open_union(plan, columns, inputs, demand),
            Plan::With { id, definition, body } => {
                let finished = self.finish(definition, &definition.columns(), "a shared subquery")?;
                let finished = self.produced(finished);
                self.shared.insert(*id, finished);
                let body = self.open(body, demand);
                self.shared.remove(id);
                body
            }
            Plan::Shared { id, columns } => self.open_scan(plan, &self.shared[id].leaf(columns.clone()), demand),
            Plan::Recursive { .. } => Ok(self.open_recursive(plan)),
            Plan::Repartition { input, kind, keys, partitions } => {
                self.open_repartition(plan, input, *kind, keys, *partitions, demand)
            }
        })
    }

    /// The meter of the operator that does what `plan`'s top node says.
    pub fn meter(&self, plan: &PlanRef, inputs: &[&Arc<Meter>]) -> Arc<Meter> {
        self.meter_named(plan.describe().0, plan, inputs)
    }

    pub fn meter_named(&self, name: &str, plan: &PlanRef, inputs: &[&Arc<Meter>]) -> Arc<Meter> {
        self.meter_detailed(name, plan.describe().1, plan, inputs)
    }

    pub fn meter_detailed(&self, name: &str, detail: String, plan: &PlanRef, inputs: &[&Arc<Meter>]) -> Arc<Meter> {
        let inputs = inputs.iter().map(|&input| input.clone()).collect();
        Meter::new(name, detail, Some(self.planner.estimate(plan).rows), inputs)
    }

    /// Runs a subplan to its end, and keeps the given columns of its rows, in order.
    pub fn finish(&mut self, plan: &PlanRef, columns: &[Column], owner: &'static str) -> Result<Finished> {
        let stream = self.open(plan, Demand::of(ids(columns)))?.arrange(&ids(columns));
        let meter = stream.meter().clone();
        Ok(Finished::new(columns, stream.store_in_order(owner)?, meter))
    }

    /// Notes who made the rows, so that the final plan shows it under their first scan.
    pub fn produced(&mut self, finished: Finished) -> Finished {
        self.producers.insert(Arc::as_ptr(&finished.table).addr(), finished.meter.clone());
        finished
    }

    /// The stream of stored rows that `meter`'s operator has made.
    pub fn stream_of(&self, rows: Shuffle, columns: Vec<ColumnId>, meter: Arc<Meter>) -> Stream {
        let context = self.context.clone();
        match rows.rows() {
            0 => Stream::empty(columns, meter, &self.context),
            _ => Stream::new(columns, one_wave(move || Ok(rows.morsels(&context))), meter, &self.context),
        }
    }

    fn open_scan(&mut self, plan: &PlanRef, scan: &Scan, demand: Demand) -> Result<Stream> {
        let find = |id: ColumnId| scan.columns.iter().find(|(column, _)| column.id == id);
        let runtime_filters = demand.filters.iter().filter_map(|pushed| {
            Some(Expr::predicate(Op::RuntimeFilter(pushed.filter.clone()), vec![find(pushed.column)?.0.expr()]))
        });
        let in_table = |id| ColumnId(find(id).expect("a scan has the columns that its filters read").1 as u32);
        let filters = scan.filters.iter().cloned().chain(runtime_filters).map(|term| term.rename_columns(in_table));
        let wanted = scan.columns.iter().filter(|(column, _)| demand.columns.contains(&column.id));
        let (columns, places): (Vec<_>, _) = wanted.map(|(column, place)| (column.id, *place)).unzip();
        let request = ScanRequest { columns: places, filters: filters.collect() };

        let producer = self.producers.remove(&Arc::as_ptr(&scan.table).addr());
        let (name, mut detail) = plan.describe();
        for pushed in &demand.filters {
            detail.extend(find(pushed.column).map(|(column, _)| format!(" {:?}({})", pushed.filter, column.name)));
        }
        let meter = Meter::new(name, detail, Some(self.planner.estimate(plan).rows), Vec::from_iter(producer));
        let waves = without_pruned_rows(scan.table.clone().waves(request, self.context.clone()), scan, &self.context);
        Ok(Stream::new(columns, waves, meter, &self.context))
    }

    fn open_values(&mut self, plan: &PlanRef, columns: &[Column], rows: &[Vec<Expr>]) -> Result<Stream> {
        let stream = Stream::empty(ids(columns), self.meter(plan, &[]), &self.context);
        if rows.is_empty() {
            return Ok(stream);
        }
        let vectors = columns.iter().enumerate().map(|(index, column)| {
            let values = rows.iter().map(|row| row[index].evaluate_constant()).collect::<Result<Vec<_>>>()?;
            Ok(Flat::from_scalars(&values, column.ty.physical()).into())
        });
        let batch = Batch::new(vectors.collect::<Result<_>>()?, rows.len());
        let morsel: Box<dyn Morsel> = Box::new(BatchList::new([batch], self.context.settings.batch_rows));
        Ok(stream.followed_by(one_wave(move || Ok(vec![morsel]))))
    }

    fn open_project(
        &mut self,
        plan: &PlanRef,
        input: &PlanRef,
        outputs: &[(Column, Expr)],
        demand: Demand,
    ) -> Result<Stream> {
        let wanted: Vec<_> = outputs.iter().filter(|(column, _)| demand.columns.contains(&column.id)).collect();
        let below = Demand::default().and_reading(wanted.iter().map(|(_, expr)| expr));
        let input = self.open(input, below.with_filters(demand.filters_through(outputs)))?;
        let exprs: Vec<_> = wanted.iter().map(|(_, expr)| expr.positioned(&input.columns)).collect();
        let meter = self.meter(plan, &[input.meter()]);
        Ok(input.then(Project::new(&exprs), wanted.iter().map(|(column, _)| column.id).collect(), meter))
    }

    fn open_expand(
        &mut self,
        plan: &PlanRef,
        input: &PlanRef,
        columns: &[Column],
        projections: &[Vec<Expr>],
    ) -> Result<Stream> {
        let input = self.open(input, Demand::default().and_reading(projections.iter().flatten()))?;
        let project = |exprs: &Vec<Expr>| {
            Project::new(&exprs.iter().map(|expr| expr.positioned(&input.columns)).collect::<Vec<_>>())
        };
        let (expand, meter) = (Expand(projections.iter().map(project).collect()), self.meter(plan, &[input.meter()]));
        Ok(input.then(expand, ids(columns), meter))
    }

    fn open_unnest(
        &mut self,
        plan: &PlanRef,
        input: &PlanRef,
        lists: &[(Column, Expr)],
        demand: Demand,
    ) -> Result<Stream> {
        let input = self.open(input, demand.and_reading(lists.iter().map(|(_, list)| list)))?;
        let columns = input.columns.iter().copied().chain(lists.iter().map(|(item, _)| item.id)).collect();
        let lists = lists.iter().map(|(_, list)| list.positioned(&input.columns)).collect();
        let meter = self.meter(plan, &[input.meter()]);
        Ok(input.then(Unnest { lists, batch_rows: self.context.settings.batch_rows }, columns, meter))
    }

    fn open_limit(
        &mut self,
        plan: &PlanRef,
        input: &PlanRef,
        offset: u64,
        count: Option<u64>,
        demand: Demand,
    ) -> Result<Stream> {
        // Dropping rows below a limit would change which rows it keeps.
        let input = self.open(input, demand.with_filters(Vec::new()))?;
        let (columns, meter) = (input.columns.clone(), self.meter(plan, &[input.meter()]));
        let end = count.map_or(u64::MAX, |count| offset.saturating_add(count));
        let writer = ShuffleWriter::new("LIMIT", 1, &self.context);
        let (mut reader, mut seen, mut sequence) = (OrderedReader::new(input, Some(end)), 0, Sequence::default());
        while seen < end
            && let Some(batch) = reader.next()?
        {
            let within = |row: u64| row.saturating_sub(seen).min(batch.rows() as u64) as usize;
            writer.push_in_order(batch.slice(within(offset), within(end) - within(offset)), None, sequence)?;
            seen += batch.rows() as u64;
            sequence.index += 1;
        }
        drop(reader);
        Ok(self.stream_of(writer.finish()?, columns, meter))
    }

    fn open_union(
        &mut self,
        plan: &PlanRef,
        columns: &[Column],
        inputs: &[(PlanRef, Vec<ColumnId>)],
        demand: Demand,
    ) -> Result<Stream> {
        let wanted: Vec<_> = (0..columns.len()).filter(|&place| demand.columns.contains(&columns[place].id)).collect();
        let mut parts = Vec::new();
        for (input, own) in inputs {
            let needed: Vec<_> = wanted.iter().map(|&place| own[place]).collect();
            let filters = demand.filters_on(|pushed| Some(own[columns.iter().position(|c| c.id == pushed.column)?]));
            parts.push(self.open(input, Demand::of(needed.iter().copied()).with_filters(filters))?.arrange(&needed));
        }
        let meter = self.meter(plan, &parts.iter().map(Stream::meter).collect::<Vec<_>>());
        Ok(Stream::chain(parts, wanted.iter().map(|&place| columns[place].id).collect(), meter, &self.context))
    }
}
