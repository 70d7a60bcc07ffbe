//! One table over many files. Columns are matched by name, in any letter case, and take a type that holds them all.
//!
//! For each file, every column of the whole is an expression: one of the file's own columns, perhaps cast, or a
//! constant. Putting these into a filter gives the filter for that file, and one that is constant prunes it.

use std::collections::{BTreeSet, VecDeque};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use hashbrown::HashMap;

use super::parts::{SAMPLE_PLACES, SAMPLE_ROWS, no_rows, unknown_statistics};
use super::text::type_of_words;
use super::{ColumnStatistics, ReadOptions, ScanRequest, Table, column_as, hive};
use crate::error::{Result, error, suggestion};
use crate::expr::{ColumnId, Expr, cast, common_type, evaluate_all};
use crate::runtime::{Context, Counter};
use crate::vector::{Batch, DataType, Field, Morsel, Scalar};

/// Small morsels are joined until they have this many batches' worth of rows, or are this many.
const GROUP_BATCHES: usize = 16;
const GROUP_MORSELS: usize = 16;

#[derive(Debug)]
pub struct ManyFiles {
    fields: Vec<Field>,
    files: Vec<Member>,
}

#[derive(Debug)]
struct Member {
    table: Arc<dyn Table>,
    /// By position in the whole, the columns that this file has. All others are NULL.
    columns: HashMap<usize, Source>,
}

#[derive(Debug)]
enum Source {
    Stored(usize),
    Constant(Scalar),
}

/// The columns found so far.
#[derive(Default)]
struct Union {
    fields: Vec<Field>,
    positions: HashMap<String, usize>,
}

impl Union {
    fn find(&self, name: &str) -> Option<usize> {
        self.positions.get(&name.to_lowercase()).copied()
    }

    fn add(&mut self, name: &str, ty: DataType) -> usize {
        self.positions.insert(name.to_lowercase(), self.fields.len());
        self.fields.push(Field::new(name, ty));
        self.fields.len() - 1
    }

    fn widen(&mut self, field: &Field, path: &Path) -> Result<usize> {
        let Some(position) = self.find(&field.name) else { return Ok(self.add(&field.name, field.ty.clone())) };
        let known = &mut self.fields[position].ty;
        *known = wider(known, &field.ty).ok_or_else(|| {
            error!(
                Format,
                "\"{}\" is {} in '{}', but {known} in the files before it",
                field.name,
                field.ty,
                path.display()
            )
        })?;
        Ok(position)
    }
}

/// A type that holds the values of both. Struct members are matched by name, and unlike scalars become text.
fn wider(a: &DataType, b: &DataType) -> Option<DataType> {
    match (a, b) {
        _ if a == b => Some(a.clone()),
        (DataType::Null, other) | (other, DataType::Null) => Some(other.clone()),
        (DataType::List(a), DataType::List(b)) => Some(DataType::List(wider(a, b)?.into())),
        (DataType::Map(a, x), DataType::Map(b, y)) => Some(DataType::Map(wider(a, b)?.into(), wider(x, y)?.into())),
        (DataType::Struct(a), DataType::Struct(b)) => {
            let mut members = a.to_vec();
            for member in b.iter() {
                match members.iter_mut().find(|known| known.name.eq_ignore_ascii_case(&member.name)) {
                    Some(known) => known.ty = wider(&known.ty, &member.ty)?,
                    None => members.push(member.clone()),
                }
            }
            Some(DataType::Struct(members.into()))
        }
        _ if a.is_nested() || b.is_nested() => None,
        (DataType::Text, DataType::Binary) | (DataType::Binary, DataType::Text) => None,
        // Single precision would round the other's values.
        (DataType::Float, other) | (other, DataType::Float) if other.is_numeric() => Some(DataType::Double),
        _ => Some(common_type(a, b).unwrap_or(DataType::Text)),
    }
}

impl ManyFiles {
    /// `tables` has one table for each path.
    pub fn combine(
        paths: &[PathBuf],
        tables: Vec<Arc<dyn Table>>,
        options: &ReadOptions,
        context: &Arc<Context>,
    ) -> Result<Arc<dyn Table>> {
        let (mut union, mut files) = (Union::default(), Vec::new());
        for (table, path) in tables.into_iter().zip(paths) {
            let stored = table.fields().iter().enumerate();
            let stored = stored.map(|(index, field)| Ok((union.widen(field, path)?, Source::Stored(index))));
            files.push(Member { columns: stored.collect::<Result<_>>()?, table });
        }
        if union.fields.is_empty() {
            return Err(error!(Format, "'{}' is empty, so its columns are not known", paths[0].display()));
        }
        if let Some(name) = &options.filename {
            if union.find(name).is_some() {
                return Err(error!(
                    Sql,
                    "the files have a column \"{name}\"; give another name, as in filename = 'source'"
                ));
            }
            let position = union.add(name, DataType::Text);
            for (file, path) in files.iter_mut().zip(paths) {
                file.columns.insert(position, Source::Constant(Scalar::text(&path.to_string_lossy())));
            }
        }
        if !options.ignore_partitions {
            add_partitions(&mut union, &mut files, paths, options, context)?;
        }
        Ok(match &files[..] {
            [only] if only.table.fields() == union.fields => only.table.clone(),
            _ => Arc::new(Self { fields: union.fields, files }),
        })
    }

    /// A column of the whole in terms of one file's columns.
    fn column_in(&self, file: &Member, column: usize, context: &Arc<Context>) -> Result<Expr> {
        let ty = &self.fields[column].ty;
        match file.columns.get(&column) {
            Some(&Source::Stored(index)) => column_as(index, &file.table.fields()[index].ty, ty, context),
            Some(Source::Constant(value)) => Ok(Expr::literal(value.clone(), ty.clone())),
            None => Ok(Expr::null(ty.clone())),
        }
    }

    /// The file's columns that `columns` need, and how to make `columns` from a batch of those.
    fn projection(&self, file: &Member, columns: &[usize], context: &Arc<Context>) -> Result<(Vec<usize>, Vec<Expr>)> {
        let outputs =
            columns.iter().map(|&column| self.column_in(file, column, context)).collect::<Result<Vec<_>>>()?;
        let layout: Vec<ColumnId> =
            outputs.iter().flat_map(Expr::columns).collect::<BTreeSet<_>>().into_iter().collect();
        let outputs = outputs.iter().map(|output| output.positioned(&layout)).collect();
        Ok((layout.iter().map(|id| id.0 as usize).collect(), outputs))
    }

    /// The filters in terms of one file's columns; `None` if no row of it can meet them.
    fn filters_in(&self, file: &Member, filters: &[Expr], context: &Arc<Context>) -> Result<Option<Vec<Expr>>> {
        let mut own = Vec::new();
        for filter in filters {
            let sources =
                filter.columns().into_iter().map(|id| Ok((id, self.column_in(file, id.0 as usize, context)?)));
            let sources = sources.collect::<Result<HashMap<_, _>>>()?;
            let filter = filter.replace(&mut |node| Some(sources[&node.as_column()?].clone()));
            let is_constant = filter.columns().is_empty() && !filter.is_volatile();
            // A failure is for the rows to raise, if any reach this filter.
            match is_constant.then(|| filter.evaluate_constant()) {
                Some(Ok(Scalar::Int(1))) => {}
                Some(Ok(_)) => return Ok(None),
                _ if super::pruning::may_match(&filter, |_| None) => own.push(filter),
                _ => return Ok(None),
            }
        }
        Ok(Some(own))
    }

    /// A few files from different parts of the table.
    fn spread(&self) -> impl Iterator<Item = &Member> {
        self.files.iter().step_by(self.files.len().div_ceil(SAMPLE_PLACES))
    }
}

/// Adds the columns that folders' names give. A file that has such a column itself keeps its own values.
fn add_partitions(
    union: &mut Union,
    files: &mut [Member],
    paths: &[PathBuf],
    options: &ReadOptions,
    context: &Arc<Context>,
) -> Result<()> {
    let mut partitions: Vec<(String, Vec<_>)> = Vec::new();
    for (file, path) in paths.iter().enumerate() {
        for (name, value) in hive::partition_of(path) {
            match partitions.iter_mut().find(|(known, _)| known.eq_ignore_ascii_case(&name)) {
                Some((_, values)) => values.push((file, value)),
                None => partitions.push((name, vec![(file, value)])),
            }
        }
    }
    let is_partition = |name: &str| partitions.iter().any(|(known, _)| known.eq_ignore_ascii_case(name));
    if let Some((name, _)) = options.partition_types.iter().find(|(name, _)| !is_partition(name)) {
        let near = suggestion(name, partitions.iter().map(|(name, _)| name.as_str()));
        return Err(error!(Sql, "hive_types names \"{name}\", which no folder gives{near}"));
    }
    for (name, values) in partitions {
        let given = options.partition_types.iter().find(|(given, _)| given.eq_ignore_ascii_case(&name));
        let position = union.find(&name).unwrap_or_else(|| match given {
            Some((_, ty)) => union.add(&name, ty.clone()),
            None if options.partitions_as_text => union.add(&name, DataType::Text),
            None => union.add(&name, type_of_words(values.iter().filter_map(|(_, value)| value.as_deref()))),
        });
        for (file, value) in values {
            let Some(value) = value.filter(|_| !files[file].columns.contains_key(&position)) else { continue };
            let value = cast(
                Expr::literal(Scalar::text(&value), DataType::Text),
                &union.fields[position].ty,
                &context.settings,
            );
            let value = value.and_then(|value| value.evaluate_constant());
            let value =
                value.map_err(|cause| error!(Format, "the \"{name}\" of '{}': {cause}", paths[file].display()))?;
            files[file].columns.insert(position, Source::Constant(value));
        }
    }
    Ok(())
}

impl Table for ManyFiles {
    fn fields(&self) -> &[Field] {
        &self.fields
    }

    fn rows(&self) -> f64 {
        self.files.iter().map(|file| file.table.rows()).sum()
    }

    fn statistics(&self, column: usize, context: &Arc<Context>) -> Result<ColumnStatistics> {
        let constants = self.files.iter().map(|file| match file.columns.get(&column) {
            Some(Source::Stored(_)) => None,
            Some(Source::Constant(value)) => Some(value),
            None => Some(&Scalar::Null),
        });
        if let Some(values) = constants.collect::<Option<BTreeSet<_>>>() {
            let bounds = values.iter().find(|value| !value.is_null()).zip(values.last());
            let bounds = bounds.map(|(&least, &greatest)| (least.clone(), greatest.clone()));
            return Ok(ColumnStatistics {
                bounds,
                distinct: Some(values.len() as f64),
                ..unknown_statistics(&self.fields[column])
            });
        }
        let mut known = Vec::new();
        for file in self.spread().chain(self.files.last()) {
            if let Some(id) = self.column_in(file, column, context)?.as_stored_column() {
                known.push((file.table.rows(), file.table.statistics(id.0 as usize, context)?));
            }
        }
        Ok(extrapolate(&known, self.rows()).unwrap_or_else(|| unknown_statistics(&self.fields[column])))
    }

    fn sample(&self, columns: &[usize], context: &Arc<Context>) -> Result<Batch> {
        let mut batches = vec![no_rows(&self.fields, columns)];
        for file in self.spread() {
            let (stored, outputs) = self.projection(file, columns, context)?;
            let batch = file.table.sample(&stored, context)?;
            let step = batch.rows().div_ceil(SAMPLE_ROWS / self.files.len().min(SAMPLE_PLACES)).max(1);
            let batch = batch.select((0..batch.rows() as u32).step_by(step).collect());
            batches.push(Batch::new(evaluate_all(&outputs, &batch)?, batch.rows()));
        }
        Ok(Batch::concat(&batches))
    }

    fn scan(self: Arc<Self>, request: ScanRequest, context: &Arc<Context>) -> Result<Vec<Box<dyn Morsel>>> {
        let mut groups = vec![Group::default()];
        for file in &self.files {
            let Some(filters) = self.filters_in(file, &request.filters, context)? else {
                context.counters.add(Counter::FilesPruned, 1);
                continue;
            };
            let (columns, outputs) = self.projection(file, &request.columns, context)?;
            let outputs: Outputs = outputs.into();
            for morsel in file.table.clone().scan(ScanRequest { columns, filters }, context)? {
                let last = &groups[groups.len() - 1];
                let rows = last.rows_left() + morsel.rows_left();
                if last.0.len() == GROUP_MORSELS || rows > GROUP_BATCHES * context.settings.batch_rows {
                    groups.push(Group::default());
                }
                groups.last_mut().expect("there is a group").0.push_back((morsel, outputs.clone()));
            }
        }
        Ok(groups.into_iter().filter(|group| !group.0.is_empty()).map(|group| Box::new(group) as _).collect())
    }
}

/// The statistics of `rows` rows, from those of some files with their row counts.
fn extrapolate(known: &[(f64, ColumnStatistics)], rows: f64) -> Option<ColumnStatistics> {
    let seen: f64 = known.iter().map(|(rows, _)| rows).sum();
    let (file_rows, largest) = known.iter().max_by(|a, b| a.0.total_cmp(&b.0)).filter(|_| seen > 0.0)?;
    let ranges: Vec<_> = known.iter().filter_map(|(_, file)| file.bounds.as_ref()).collect();
    let (least, greatest) = (ranges.iter().map(|range| &range.0), ranges.iter().map(|range| &range.1));
    let overlap = least.clone().max() <= greatest.clone().min();
    // Other files repeat the values of this one, unless it hardly repeats them itself or their ranges lie apart.
    let grown =
        |distinct: f64| if overlap && distinct < file_rows / 2.0 { distinct } else { distinct * rows / file_rows };
    Some(ColumnStatistics {
        bounds: least.min().cloned().zip(greatest.max().cloned()),
        distinct: largest.distinct.map(grown),
        nulls: known.iter().map(|(_, file)| file.nulls).sum::<Option<f64>>().map(|nulls| nulls * rows / seen),
        value_bytes: largest.value_bytes,
    })
}

/// Morsels that are read one after another, each with what makes the requested columns from its batches.
#[derive(Default)]
struct Group(VecDeque<(Box<dyn Morsel>, Outputs)>);
type Outputs = Arc<[Expr]>;

impl Morsel for Group {
    fn next(&mut self) -> Result<Option<Batch>> {
        while let Some((morsel, outputs)) = self.0.front_mut() {
            let Some(batch) = morsel.next()? else {
                self.0.pop_front();
                continue;
            };
            let plain = outputs.iter().map(|output| output.as_stored_column().map(|id| id.0 as usize));
            return Ok(Some(match plain.collect::<Option<Vec<_>>>() {
                Some(columns) => batch.project(&columns),
                None => Batch::new(evaluate_all(outputs, &batch)?, batch.rows()),
            }));
        }
        Ok(None)
    }

    fn split(&mut self) -> Option<Box<dyn Morsel>> {
        if self.0.len() > 1 {
            return Some(Box::new(Self(self.0.split_off(self.0.len() / 2))));
        }
        let (morsel, outputs) = self.0.front_mut()?;
        Some(Box::new(Self([(morsel.split()?, outputs.clone())].into())))
    }

    fn rows_left(&self) -> usize {
        self.0.iter().map(|(morsel, _)| morsel.rows_left()).sum()
    }
}
