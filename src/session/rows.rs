//! A statement's result, read a batch at a time as Arrow or as text.

mod text;

use std::collections::VecDeque;
use std::fmt;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch, RecordBatchIterator, RecordBatchReader, StringViewArray};
use arrow::datatypes::{Schema, SchemaRef};
use arrow::error::ArrowError;

pub use self::text::Preview;
use super::running::Running;
use crate::error::Result;
use crate::expr::{Zone, format_vector};
use crate::profile::Profile;
use crate::runtime::{Context, InProcess, Progress, catch_panic};
use crate::settings::Settings;
use crate::storage::batch_of;
use crate::vector::{Batch, DataType, Field, Flat, Physical, Scalar, Vector, to_arrow};

/// What a statement's result is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ResultKind {
    /// Rows of data.
    Query,
    /// One cell of text, from EXPLAIN.
    Explain,
    /// No columns and no rows: the statement has had its effect.
    Command,
}

/// The result of a statement: an iterator over Arrow batches, none of them empty, that ends after an error.
///
/// A query runs only a little ahead of its reader, and dropping the result stops it.
pub struct Rows {
    kind: ResultKind,
    fields: Vec<Field>,
    schema: SchemaRef,
    work: InProcess<Work>,
    settings: Arc<Settings>,
    /// Rows that the statement made without a query.
    ready: Option<Batch>,
    /// The rest of a result that is registered batches as they are.
    untouched: VecDeque<RecordBatch>,
    /// The profile that EXPLAIN ANALYZE shows.
    explained: Option<Box<Profile>>,
    /// Seconds from the start of the statement to the end of the result, once it has ended.
    ended_at: Option<f64>,
}

struct Work {
    /// The statement's query. A command keeps it only for the profile.
    running: Option<Running>,
    context: Arc<Context>,
}

pub(super) fn schema_of(fields: &[Field]) -> SchemaRef {
    Arc::new(Schema::new(fields.iter().map(Field::to_arrow).collect::<Vec<_>>()))
}

impl Rows {
    fn new(kind: ResultKind, fields: Vec<Field>, context: Arc<Context>, running: Option<Running>) -> Self {
        let schema = schema_of(&fields);
        let ended_at = (kind == ResultKind::Command).then(|| context.seconds());
        context.progress().filter(|_| ended_at.is_some()).into_iter().for_each(Progress::finish);
        let settings = Arc::clone(&context.settings);
        Self {
            kind,
            fields,
            schema,
            work: InProcess::new(Work { running, context }),
            settings,
            ready: None,
            untouched: VecDeque::new(),
            explained: None,
            ended_at,
        }
    }

    pub(super) fn of_query(fields: Vec<Field>, context: Arc<Context>, running: Running) -> Self {
        Self::new(ResultKind::Query, fields, context, Some(running))
    }

    pub(super) fn of_command(context: Arc<Context>, finished: Option<Running>) -> Self {
        Self::new(ResultKind::Command, Vec::new(), context, finished)
    }

    pub(super) fn of_texts<const N: usize>(
        kind: ResultKind,
        context: Arc<Context>,
        names: [&str; N],
        rows: &[[String; N]],
    ) -> Self {
        let column = |index: usize| {
            let cells: Vec<_> = rows.iter().map(|row| Scalar::text(&row[index])).collect();
            Flat::from_scalars(&cells, Physical::Bytes).into()
        };
        let fields = names.map(|name| Field::new(name, DataType::Text)).into();
        Self {
            ready: Some(Batch::new((0..N).map(column).collect(), rows.len())),
            ..Self::new(kind, fields, context, None)
        }
    }

    pub(super) fn explaining(mut self, profile: Profile) -> Self {
        self.explained = Some(Box::new(profile));
        self
    }

    /// Whether the statement was a query, an EXPLAIN or a command.
    pub fn kind(&self) -> ResultKind {
        self.kind
    }

    /// The names and types of the columns.
    pub fn schema(&self) -> SchemaRef {
        Arc::clone(&self.schema)
    }

    /// The SQL types of the columns, as DESCRIBE names them.
    pub fn column_types(&self) -> Vec<String> {
        self.fields.iter().map(|field| field.ty.to_string()).collect()
    }

    /// The next batch, with every value as `CAST(value AS VARCHAR)` gives it.
    pub fn next_text(&mut self) -> Result<Option<TextBatch>> {
        let zone = Zone::named(&self.settings.time_zone)?;
        let columns = self.next_as(|values, ty| to_arrow(&format_vector(values, ty, &zone)?, &DataType::Text))?;
        Ok(columns.map(|columns| TextBatch { columns: columns.iter().map(|it| it.as_string_view().clone()).collect() }))
    }

    /// The same rows behind Arrow's reader trait. An error arrives as [`ArrowError::ExternalError`].
    pub fn into_reader(self) -> impl RecordBatchReader + Send + 'static {
        let schema = self.schema();
        RecordBatchIterator::new(
            self.map(|batch| batch.map_err(|error| ArrowError::ExternalError(error.into()))),
            schema,
        )
    }

    /// What the statement has done so far; all of it, once the result has been read to its end.
    pub fn profile(&self) -> Profile {
        if let Some(profile) = &self.explained {
            return Profile::clone(profile);
        }
        let Ok(Work { running, context }) = self.work.get() else { return Profile::default() };
        let seconds = self.ended_at.unwrap_or_else(|| context.seconds());
        match running {
            Some(running) => running.profile(context, seconds),
            None => Profile::new(context, seconds, String::new(), None),
        }
    }

    /// Runs the query to its end, and drops its rows.
    pub(super) fn drain(&mut self) -> Result<()> {
        while self.unless_ended(Self::next_batch)?.is_some() {}
        Ok(())
    }

    fn next_as(&mut self, convert: impl Fn(&Vector, &DataType) -> Result<ArrayRef>) -> Result<Option<Vec<ArrayRef>>> {
        self.unless_ended(|rows| {
            let Some(batch) = rows.next_batch()? else { return Ok(None) };
            let columns = batch.into_columns().into_iter().zip(&rows.fields);
            columns.map(|(values, field)| convert(&values, &field.ty)).collect::<Result<_>>().map(Some)
        })
    }

    fn next_batch(&mut self) -> Result<Option<Batch>> {
        let Work { running: Some(running), context } = self.work.get_mut()? else { return Ok(self.ready.take()) };
        context.check_thread()?;
        if let Some(batch) = self.untouched.pop_front() {
            context.check_cancelled()?;
            let (all, rows) = (batch.num_rows(), batch.num_rows().min(context.settings.batch_rows));
            if rows < all {
                self.untouched.push_front(batch.slice(rows, all - rows));
            }
            return batch_of(&batch.slice(0, rows), batch.num_columns()).map(Some);
        }
        loop {
            context.check_cancelled()?;
            match context.attend(|| running.next())? {
                Some(batch) if batch.rows() == 0 => {}
                next => return Ok(next),
            }
        }
    }

    fn next_arrow(&mut self) -> Result<Option<RecordBatch>> {
        let Work { running, context } = self.work.get_mut()?;
        self.untouched.extend(running.as_mut().and_then(|it| it.take_untouched(&self.schema)).unwrap_or_default());
        if let Some(batch) = self.untouched.pop_front() {
            return context.check_cancelled().map(|()| Some(batch));
        }
        let columns = self.next_as(to_arrow)?;
        Ok(columns.map(|columns| RecordBatch::try_new(self.schema(), columns)).transpose()?)
    }

    fn unless_ended<T>(&mut self, next: impl FnOnce(&mut Self) -> Result<Option<T>>) -> Result<Option<T>> {
        if self.ended_at.is_some() {
            return Ok(None);
        }
        let next = catch_panic(|| next(self));
        if !matches!(next, Ok(Some(_))) {
            let context = self.work.get().map(|work| &work.context).ok();
            self.ended_at = Some(context.map_or(0.0, |context| context.seconds()));
            context.and_then(|it| it.progress()).filter(|_| next.is_ok()).into_iter().for_each(Progress::finish);
        }
        next
    }
}

impl Iterator for Rows {
    type Item = Result<RecordBatch>;

    fn next(&mut self) -> Option<Result<RecordBatch>> {
        self.unless_ended(Self::next_arrow).transpose()
    }
}

impl fmt::Debug for Rows {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Rows").field("kind", &self.kind).field("fields", &self.fields).finish_non_exhaustive()
    }
}

/// Some rows of a result, as text. Made by [`Rows::next_text`].
#[derive(Clone, Debug)]
pub struct TextBatch {
    columns: Vec<StringViewArray>,
}

impl TextBatch {
    /// Its rows, each as its cells; NULL is `None`.
    pub fn rows(&self) -> impl ExactSizeIterator<Item = impl Iterator<Item = Option<&str>>> {
        let count = self.columns.first().map_or(0, |column| column.len());
        (0..count).map(|row| self.columns.iter().map(move |column| column.is_valid(row).then(|| column.value(row))))
    }
}
