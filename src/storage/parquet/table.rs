//! One Parquet file as a table.

use std::fmt;
use std::path::Path;
use std::sync::Arc;

use super::footer::ParquetFile;
use super::{scan, statistics};
use crate::error::Result;
use crate::runtime::Context;
use crate::storage::{ColumnStatistics, ScanRequest, Table};
use crate::vector::{Batch, Field, Morsel};

/// It holds the file's footer, but no descriptor.
pub struct ParquetTable {
    file: ParquetFile,
}

impl ParquetTable {
    pub fn open(path: impl AsRef<Path>, context: &Arc<Context>) -> Result<Self> {
        Ok(Self { file: ParquetFile::new(path.as_ref(), context)? })
    }
}

impl fmt::Debug for ParquetTable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "'{}'", self.file.path.display())
    }
}

impl Table for ParquetTable {
    fn fields(&self) -> &[Field] {
        &self.file.footer.fields
    }

    fn rows(&self) -> f64 {
        self.file.footer.rows as f64
    }

    fn statistics(&self, column: usize, context: &Arc<Context>) -> Result<ColumnStatistics> {
        Ok(self.file.footer.statistics[column]
            .get_or_init(|| statistics::describe(&self.file, column, context))
            .clone())
    }

    fn sample(&self, columns: &[usize], context: &Arc<Context>) -> Result<Batch> {
        statistics::sample(&self.file, columns, context)
    }

    fn scan(self: Arc<Self>, request: ScanRequest, context: &Arc<Context>) -> Result<Vec<Box<dyn Morsel>>> {
        Ok(scan::morsels(&self.file, request, context))
    }
}
