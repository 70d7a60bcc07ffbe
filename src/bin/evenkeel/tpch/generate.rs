//! Writes the eight tables as Snappy Parquet, a row group on each core at a time.
//! Invariant: the folder appears whole or not at all.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::thread;

use evenkeel::arrow::array::RecordBatchReader;
use indicatif::{ProgressBar, ProgressStyle};
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_writer::{ArrowColumnChunk, ArrowRowGroupWriterFactory, compute_leaves};
use parquet::basic::Compression;
use parquet::file::properties::WriterProperties;
use tpchgen::generators as rows;
use tpchgen_arrow as batches;

use crate::Result;

const ROW_GROUP_ROWS: f64 = 120_000.0;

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

/// Makes `folder`, unless it holds the tables already. A folder with anything else in it is left alone.
pub fn unless_present(folder: &Path, scale: f64) -> Result<()> {
    let Some(missing) = TABLES.iter().find(|table| !table.path(folder).exists()) else { return Ok(()) };
    let shown = folder.display();
    if folder.is_file() || folder.read_dir().is_ok_and(|mut entries| entries.next().is_some()) {
        return Err(format!("'{shown}' exists but has no {}.parquet; give --data a new folder", missing.name).into());
    }
    generate(folder, scale).map_err(|cause| format!("cannot generate TPC-H data in '{shown}': {cause}").into())
}

fn generate(folder: &Path, scale: f64) -> Result<()> {
    let folder = std::path::absolute(folder)?;
    let parent = folder.parent().unwrap_or(&folder);
    fs::create_dir_all(parent)?;
    let scratch = tempfile::Builder::new().prefix(".unfinished-").tempdir_in(parent)?;
    let style = ProgressStyle::with_template("Generating {msg:8} {wide_bar} {percent:>3}% {elapsed}")?;
    let progress = ProgressBar::new(TABLES.iter().map(|table| table.parts(scale) as u64).sum()).with_style(style);
    for table in &TABLES {
        progress.set_message(table.name);
        table.write(scratch.path(), scale, &progress)?;
    }
    progress.finish_and_clear();
    Ok(fs::rename(scratch.path(), &folder)?)
}

impl Table {
    pub fn path(&self, folder: &Path) -> PathBuf {
        folder.join(format!("{}.parquet", self.name))
    }

    fn parts(&self, scale: f64) -> i32 {
        (self.base_rows * scale / ROW_GROUP_ROWS).ceil().max(1.0) as i32
    }

    fn write(&self, folder: &Path, scale: f64, progress: &ProgressBar) -> Result<()> {
        let parts: Vec<i32> = (1..=self.parts(scale)).collect();
        let properties = WriterProperties::builder().set_compression(Compression::SNAPPY).build();
        let schema = (self.part)(scale, 1, 1).schema();
        let writer = ArrowWriter::try_new(File::create(self.path(folder))?, schema, Some(properties))?;
        let (mut file, factory) = writer.into_serialized_writer()?;
        for wave in parts.chunks(thread::available_parallelism()?.get()) {
            thread::scope(|scope| -> Result<()> {
                let encoders: Vec<_> =
                    wave.iter().map(|part| scope.spawn(|| self.encode(scale, *part, &factory))).collect();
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

    fn encode(&self, scale: f64, part: i32, factory: &ArrowRowGroupWriterFactory) -> Result<Vec<ArrowColumnChunk>> {
        let mut writers = factory.create_column_writers(part as usize - 1)?;
        for batch in (self.part)(scale, part, self.parts(scale)) {
            let batch = batch?;
            for ((writer, field), column) in writers.iter_mut().zip(batch.schema_ref().fields()).zip(batch.columns()) {
                compute_leaves(field, column)?.iter().try_for_each(|leaf| writer.write(leaf))?;
            }
        }
        writers.into_iter().map(|writer| Ok(writer.close()?)).collect()
    }
}
