//! Writes the eight tables as Snappy Parquet, a row group on each core at a time.
//! Invariant: the folder appears whole or not at all.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::{fmt, thread};

use evenkeel::arrow::array::RecordBatchReader;
use indicatif::{ProgressBar, ProgressStyle};
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_writer::{ArrowColumnChunk, ArrowRowGroupWriterFactory, compute_leaves};
use parquet::basic::Compression;
use parquet::file::metadata::{KeyValue, ParquetMetaDataReader};
use parquet::file::properties::WriterProperties;
use tpchgen::generators as rows;
use tpchgen_arrow as batches;

use super::skew;
use crate::{Result, interrupt};

const ROW_GROUP_ROWS: f64 = 120_000.0;
/// The entry of a file's metadata that holds the exponent of its skew.
const SKEW_KEY: &str = "evenkeel.tpch.skew";

pub struct Table {
    pub name: &'static str,
    /// Rows at scale 1, roughly; 0 for a table of fixed size.
    base_rows: f64,
    /// Takes the scale, a part's number from 1, and the count of parts.
    part: fn(f64, i32, i32) -> Box<dyn RecordBatchReader>,
}

macro_rules! table {
    ($name:literal, $base_rows:literal, $rows:ident, $batches:ident) => {
        Table {
            name: $name,
            base_rows: $base_rows,
            part: |scale, part, parts| Box::new(batches::$batches::new(rows::$rows::new(scale, part, parts))),
        }
    };
}

pub const TABLES: [Table; 8] = [
    table!("region", 0.0, RegionGenerator, RegionArrow),
    table!("nation", 0.0, NationGenerator, NationArrow),
    table!("supplier", 1e4, SupplierGenerator, SupplierArrow),
    table!("customer", 1.5e5, CustomerGenerator, CustomerArrow),
    table!("part", 2e5, PartGenerator, PartArrow),
    table!("partsupp", 8e5, PartSuppGenerator, PartSuppArrow),
    table!("orders", 1.5e6, OrderGenerator, OrderArrow),
    table!("lineitem", 6e6, LineItemGenerator, LineItemArrow),
];

/// Which data a folder holds.
#[derive(Clone, Copy, PartialEq)]
pub struct Data {
    pub scale: f64,
    /// The exponent of the foreign keys' Zipf distribution.
    pub skew: Option<f64>,
}

impl fmt::Display for Data {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "scale {}", self.scale)?;
        self.skew.map_or(Ok(()), |exponent| write!(f, " skew {exponent}"))
    }
}

impl Data {
    pub fn folder_name(self) -> String {
        self.to_string().replace(' ', "-")
    }

    /// Makes `folder`, unless it holds the tables already. A folder with anything else in it is left alone.
    pub fn make_unless_present(self, folder: &Path) -> Result<()> {
        let Some(missing) = TABLES.iter().find(|table| !table.path(folder).exists()) else { return self.check(folder) };
        let shown = folder.display();
        if folder.is_file() || folder.read_dir().is_ok_and(|mut entries| entries.next().is_some()) {
            return Err(
                format!("'{shown}' exists but has no {}.parquet; give --data a new folder", missing.name).into()
            );
        }
        // Ctrl-C then waits for the unfinished files to be removed.
        interrupt::cancellable(|_| self.generate(folder))
            .map_err(|cause| format!("cannot generate TPC-H data in '{shown}': {cause}").into())
    }

    /// Reads past the engine, which would keep the footer.
    fn check(self, folder: &Path) -> Result<()> {
        let (shown, path) = (folder.display(), folder.join("supplier.parquet"));
        let footer = || -> Result<_> { Ok(ParquetMetaDataReader::new().parse_and_finish(&File::open(&path)?)?) };
        let footer = footer().map_err(|cause| format!("cannot read '{}': {cause}", path.display()))?;
        let (footer, scale) = (footer.file_metadata(), self.scale);
        let (found, expected) = (footer.num_rows(), rows::SupplierGenerator::calculate_row_count(scale, 1, 1));
        if found != expected {
            return Err(
                format!("'{shown}' has {found} suppliers, but scale {scale} has {expected}; check --scale").into()
            );
        }
        let entry = footer.key_value_metadata().into_iter().flatten().find(|entry| entry.key == SKEW_KEY);
        match entry.and_then(|entry| entry.value.as_ref()?.parse().ok()) {
            skew if skew == self.skew => Ok(()),
            Some(exponent) => Err(format!("'{shown}' was made with --skew {exponent}").into()),
            None => Err(format!("'{shown}' was made without --skew").into()),
        }
    }

    fn generate(self, folder: &Path) -> Result<()> {
        let folder = std::path::absolute(folder)?;
        let parent = folder.parent().unwrap_or(&folder);
        fs::create_dir_all(parent)?;
        let scratch = tempfile::Builder::new().prefix(".unfinished-").tempdir_in(parent)?;
        let style = ProgressStyle::with_template("Generating {msg:8} {wide_bar} {percent:>3}% {elapsed}")?;
        let progress = ProgressBar::new(TABLES.iter().map(|it| it.parts(self.scale) as u64).sum()).with_style(style);
        for table in &TABLES {
            progress.set_message(table.name);
            table.write(scratch.path(), self, &progress)?;
        }
        progress.finish_and_clear();
        Ok(fs::rename(scratch.path(), &folder)?)
    }
}

impl Table {
    pub fn path(&self, folder: &Path) -> PathBuf {
        folder.join(format!("{}.parquet", self.name))
    }

    fn parts(&self, scale: f64) -> i32 {
        (self.base_rows * scale / ROW_GROUP_ROWS).ceil().max(1.0) as i32
    }

    fn write(&self, folder: &Path, data: Data, progress: &ProgressBar) -> Result<()> {
        let scale = data.scale;
        let parts: Vec<i32> = (1..=self.parts(scale)).collect();
        let metadata = data.skew.map(|exponent| vec![KeyValue::new(SKEW_KEY.to_owned(), exponent.to_string())]);
        let properties =
            WriterProperties::builder().set_compression(Compression::SNAPPY).set_key_value_metadata(metadata).build();
        let schema = (self.part)(scale, 1, 1).schema();
        let writer = ArrowWriter::try_new(File::create(self.path(folder))?, schema, Some(properties))?;
        let (mut file, factory) = writer.into_serialized_writer()?;
        for wave in parts.chunks(thread::available_parallelism()?.get()) {
            if interrupt::is_pending() {
                return Err("cancelled".into());
            }
            thread::scope(|scope| -> Result<()> {
                let encoders: Vec<_> =
                    wave.iter().map(|part| scope.spawn(|| self.encode(data, *part, &factory))).collect();
                for encoder in encoders {
                    let chunks = encoder.join().map_err(|_| "the generator failed")??;
                    let mut group = file.next_row_group()?;
                    chunks.into_iter().try_for_each(|chunk| chunk.append_to_row_group(&mut group))?;
                    group.close()?;
                    progress.inc(1);
                }
                Ok(())
            })?;
        }
        Ok(file.into_inner()?.sync_all()?)
    }

    fn encode(&self, data: Data, part: i32, factory: &ArrowRowGroupWriterFactory) -> Result<Vec<ArrowColumnChunk>> {
        let mut writers = factory.create_column_writers(part as usize - 1)?;
        let mut random = fastrand::Rng::with_seed((self.base_rows as u64) << 32 | part as u64);
        for batch in (self.part)(data.scale, part, self.parts(data.scale)) {
            let batch = match data.skew {
                Some(exponent) => skew::apply(self.name, batch?, data.scale, exponent, &mut random)?,
                None => batch?,
            };
            for ((writer, field), column) in writers.iter_mut().zip(batch.schema_ref().fields()).zip(batch.columns()) {
                compute_leaves(field, column)?.iter().try_for_each(|leaf| writer.write(leaf))?;
            }
        }
        writers.into_iter().map(|writer| Ok(writer.close()?)).collect()
    }
}
