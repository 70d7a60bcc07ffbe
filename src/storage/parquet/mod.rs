//! Reads one Parquet file. The `parquet` crate parses the footer and the indexes; pages are
//! decoded here, filter columns first and the others only for the rows that are left.
//!
//! Invariant: nothing in a file is trusted. A size, offset or code that does not fit is an error that names the file.

#[cfg(any(test, feature = "fuzz-checks"))]
pub mod checks;
mod codec;
mod column;
#[cfg(test)]
mod damage_tests;
mod expand;
mod footer;
mod group;
mod header;
mod hybrid;
mod layout;
mod leaf;
mod metadata;
mod nested;
mod padded;
mod page;
mod plain;
mod prune;
mod scan;
mod schema;
mod snappy;
mod source;
mod statistics;
mod table;
#[cfg(test)]
mod tests;
mod thrift;
mod zstd;

pub use table::ParquetTable;
#[cfg(feature = "kernel-benches")]
pub use {padded::Padded, snappy::decompress as decompress_snappy};

use crate::error::{Error, ErrorKind};

/// The file breaks the format. [`footer::ParquetFile::blame`] adds its name.
fn damaged(cause: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::Format, cause)
}
