//! The catalog and table sources: Parquet, CSV, JSON, Arrow and loaded tables.

mod analyze;
mod arrow_table;
mod bit_packing;
mod catalog;
mod columns;
mod csv;
mod expansion;
mod filter_order;
mod format;
mod hive;
mod input;
mod ipc;
mod json;
mod listing;
mod loaded;
mod many_files;
mod open;
mod options;
mod parquet;
mod parts;
mod pipe;
pub mod pruning;
mod range;
mod sketch;
mod source;
mod stored;
mod stream;
mod table;
mod text;
mod windows;
mod write;

pub use analyze::Analyzed;
pub use arrow_table::{ArrowTable, batch_of};
#[cfg(feature = "kernel-benches")]
pub use bit_packing::Unpacker;
pub use catalog::{Catalog, CatalogEntry};
use columns::column_as;
pub use columns::unique_names;
#[cfg(feature = "kernel-benches")]
pub use csv::{Dialect, Records};
pub use filter_order::BatchFilter;
pub use loaded::{LoadedTable, Loader};
pub use open::{open_path, table_function, table_function_names};
pub use options::ReadOptions;
#[cfg(feature = "fuzz-checks")]
pub use parquet::checks;
#[cfg(feature = "kernel-benches")]
pub use parquet::{Padded, decompress_snappy};
pub use range::is_range;
pub use source::{SourceBatches, SourceTable, TableSource};
pub use stored::StoredTable;
pub use stream::StreamTable;
pub use table::{ColumnRule, ColumnStatistics, ScanRequest, Table, Waves};
pub use write::{TextFormat, WriteOptions, write_files, write_stream};
