//! The catalog and table sources: Parquet, CSV, JSON, Arrow and loaded tables.

mod table;

pub use table::{ColumnStatistics, ScanRequest, Table};
