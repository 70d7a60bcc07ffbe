//! Reads one Parquet file. The `parquet` crate parses the footer and decodes nested columns and rare encodings; flat
//! columns are decoded here, filter columns first and the others only for the rows that are left.
//!
//! Invariant: nothing in a file is trusted. A size, offset or code that does not fit is an error that names the file.

mod arrow_column;
mod codec;
mod column;
mod footer;
mod group;
mod header;
mod hybrid;
mod layout;
mod padded;
mod page;
mod plain;
mod prune;
mod scan;
mod snappy;
mod source;
mod statistics;
mod table;
#[cfg(test)]
mod tests;
mod thrift;
mod unpack;

pub use table::ParquetTable;

use crate::error::{Error, ErrorKind};

/// The file breaks the format. [`footer::ParquetFile::blame`] adds its name.
fn damaged(cause: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::Format, cause)
}
