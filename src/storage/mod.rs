//! The catalog and table sources: Parquet, CSV, JSON, Arrow and loaded tables.

mod catalog;
mod filter_order;
mod input;
mod open;
pub mod pruning;
mod stored;
mod table;

pub use catalog::{Catalog, CatalogEntry};
pub use filter_order::BatchFilter;
pub use open::{ReadOptions, open_path};
pub use stored::StoredTable;
pub use table::{ColumnStatistics, ScanRequest, Table};
