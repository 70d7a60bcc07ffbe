//! One Parquet file as a table.

use std::collections::VecDeque;
use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::footer::ParquetFile;
use super::{scan, statistics};
use crate::error::Result;
use crate::runtime::Context;
use crate::storage::input::{LocalFile, Version};
use crate::storage::{ColumnStatistics, ScanRequest, Table};
use crate::vector::{Batch, Field, Morsel};

/// A statement holds on to footers until they take this part of the memory limit.
const FOOTER_SHARE: usize = 8;

/// It holds no descriptor.
pub struct ParquetTable(Held);

enum Held {
    Footer(ParquetFile),
    /// The footer is read again whenever it is needed.
    Outline {
        path: PathBuf,
        version: Version,
        fields: Vec<Field>,
        rows: usize,
    },
}

impl ParquetTable {
    pub fn open(path: impl AsRef<Path>, context: &Arc<Context>) -> Result<Self> {
        let (path, has_room) = (path.as_ref(), context.memory.held() <= context.memory.limit() / FOOTER_SHARE);
        let file = ParquetFile::new(&LocalFile::open(path)?, path, context)?;
        if has_room {
            return Ok(Self(Held::Footer(file)));
        }
        let (version, fields, rows) = (file.footer.version.clone(), file.footer.fields.clone(), file.footer.rows);
        Ok(Self(Held::Outline { path: file.path, version, fields, rows }))
    }

    fn file(&self, context: &Context) -> Result<ParquetFile> {
        match &self.0 {
            Held::Footer(file) => Ok(file.clone()),
            Held::Outline { path, version, .. } => ParquetFile::new(&LocalFile::reopen(path, version)?, path, context),
        }
    }
}

impl fmt::Debug for ParquetTable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (Held::Footer(ParquetFile { path, .. }) | Held::Outline { path, .. }) = &self.0;
        write!(f, "'{}'", path.display())
    }
}

impl Table for ParquetTable {
    fn fields(&self) -> &[Field] {
        match &self.0 {
            Held::Footer(file) => &file.footer.fields,
            Held::Outline { fields, .. } => fields,
        }
    }

    fn rows(&self) -> f64 {
        match &self.0 {
            Held::Footer(file) => file.footer.rows as f64,
            Held::Outline { rows, .. } => *rows as f64,
        }
    }

    fn statistics(&self, column: usize, context: &Arc<Context>) -> Result<ColumnStatistics> {
        let file = self.file(context)?;
        let kept = &file.footer.statistics[column];
        if let Some(known) = kept.get() {
            return Ok(known.clone());
        }
        let described = statistics::describe(&file, column, context);
        // A cancellation cuts the survey short, and later statements must not plan from that.
        context.check_cancelled()?;
        Ok(kept.get_or_init(|| described).clone())
    }

    fn sample(&self, columns: &[usize], context: &Arc<Context>) -> Result<Batch> {
        statistics::sample(&self.file(context)?, columns, context)
    }

    fn scan(self: Arc<Self>, request: ScanRequest, context: &Arc<Context>) -> Result<Vec<Box<dyn Morsel>>> {
        Ok(match &self.0 {
            Held::Footer(file) => scan::morsels(file, request, context),
            Held::Outline { .. } => {
                vec![Box::new(WholeFile { unopened: Some((self, request, context.clone())), morsels: VecDeque::new() })]
            }
        })
    }
}

/// The morsels of a file whose footer is read when their turn comes.
struct WholeFile {
    unopened: Option<(Arc<ParquetTable>, ScanRequest, Arc<Context>)>,
    morsels: VecDeque<Box<dyn Morsel>>,
}

impl Morsel for WholeFile {
    fn next(&mut self) -> Result<Option<Batch>> {
        if let Some((table, request, context)) = self.unopened.take() {
            self.morsels = scan::morsels(&table.file(&context)?, request, &context).into();
        }
        while let Some(morsel) = self.morsels.front_mut() {
            match morsel.next()? {
                None => self.morsels.pop_front(),
                batch => return Ok(batch),
            };
        }
        Ok(None)
    }

    fn split(&mut self) -> Option<Box<dyn Morsel>> {
        match self.morsels.len() {
            ..=1 => self.morsels.front_mut()?.split(),
            len => Some(Box::new(Self { unopened: None, morsels: self.morsels.split_off(len / 2) })),
        }
    }

    fn rows_left(&self) -> usize {
        let unopened = self.unopened.as_ref().map_or(0, |(table, ..)| table.rows() as usize);
        unopened + self.morsels.iter().map(|morsel| morsel.rows_left()).sum::<usize>()
    }
}
