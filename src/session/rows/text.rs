//! A result as text: all of it for programs, or its two ends for people.

use std::collections::VecDeque;
use std::io;
use std::sync::Arc;

use arrow::array::AsArray;

use super::{ResultKind, Rows, TextBatch};
use crate::error::Result;
use crate::expr::{Zone, format_vector};
use crate::storage::{TextFormat, write_stream};
use crate::vector::{Batch, DataType, to_arrow};

/// The first and last rows of a result, as text. Made by [`Rows::preview`].
#[derive(Clone, Debug)]
pub struct Preview {
    /// Each column's name and SQL type.
    pub columns: Vec<(String, String)>,
    /// The first rows and then the last, none of them twice. NULL is `None`.
    pub rows: Vec<Vec<Option<String>>>,
    /// The number of rows in the whole result.
    pub count: u64,
}

impl Rows {
    /// Writes the remaining rows, encoding them on all workers. A command writes nothing.
    /// A query's error arrives wrapped in [`io::Error::other`]; if it comes before any row, nothing is written.
    pub fn write_text(&mut self, mut out: impl io::Write, format: TextFormat) -> io::Result<()> {
        if self.kind == ResultKind::Command {
            return Ok(());
        }
        let (fields, context) = (self.fields.clone(), Arc::clone(&self.work.get().map_err(io::Error::other)?.context));
        write_stream(&fields, &mut || self.unless_ended(Self::next_batch), format, &mut out, &context)
    }

    /// Runs the query to its end, and keeps only its `first` and `last` rows, with at most `letters` characters of
    /// each value. The rows between them are counted, and never turned into text.
    pub fn preview(&mut self, first: usize, last: usize, letters: usize) -> Result<Preview> {
        let (mut rows, mut count) = (Vec::new(), 0);
        let (mut tail, mut tail_rows) = (VecDeque::<Batch>::new(), 0);
        while let Some(batch) = self.unless_ended(Self::next_batch)? {
            count += batch.rows() as u64;
            let leading = batch.rows().min(first - rows.len());
            if leading > 0 {
                rows.extend(self.cells(batch.slice(0, leading), letters)?);
            }
            let trailing = last.min(batch.rows() - leading);
            tail.push_back(batch.slice(batch.rows() - trailing, trailing));
            tail_rows += trailing;
            while let Some(passed) = tail.pop_front_if(|oldest| oldest.rows() == 0 || tail_rows - oldest.rows() >= last)
            {
                tail_rows -= passed.rows();
            }
        }
        let mut surplus = tail_rows.saturating_sub(last);
        for batch in tail {
            rows.extend(self.cells(batch, letters)?.into_iter().skip(std::mem::take(&mut surplus)));
        }
        let columns = self.fields.iter().map(|field| (field.name.clone(), field.ty.to_string())).collect();
        Ok(Preview { columns, rows, count })
    }

    fn cells(&self, batch: Batch, letters: usize) -> Result<Vec<Vec<Option<String>>>> {
        let zone = Zone::named(&self.settings.time_zone)?;
        let columns = batch.into_columns().into_iter().zip(&self.fields).map(|(values, field)| {
            Ok(to_arrow(&format_vector(&values, &field.ty, &zone)?, &DataType::Text)?.as_string_view().clone())
        });
        let text = TextBatch { columns: columns.collect::<Result<_>>()? };
        let cut = |cell: &str| cell.chars().take(letters).collect();
        Ok(text.rows().map(|row| row.map(|cell| cell.map(cut)).collect()).collect())
    }
}
