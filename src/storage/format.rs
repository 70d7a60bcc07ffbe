//! File formats and stream compressions, and how a file's name tells them.

use std::path::Path;

use crate::error::{Result, error, suggestion};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Format {
    Parquet,
    Csv,
    Json,
    Arrow,
}

const FORMATS: &[(&str, Format)] = &[
    ("parquet", Format::Parquet),
    ("parq", Format::Parquet),
    ("pq", Format::Parquet),
    ("csv", Format::Csv),
    ("tsv", Format::Csv),
    ("tab", Format::Csv),
    ("json", Format::Json),
    ("jsonl", Format::Json),
    ("ndjson", Format::Json),
    ("arrow", Format::Arrow),
    ("arrows", Format::Arrow),
    ("feather", Format::Arrow),
    ("ipc", Format::Arrow),
];

impl Format {
    pub fn named(name: &str) -> Result<Self> {
        choose("format", name, FORMATS)
    }

    pub fn of_name(path: &Path) -> Option<Self> {
        let extension = format_extension(path)?;
        FORMATS.iter().find(|(name, _)| *name == extension).map(|(_, format)| *format)
    }

    pub fn extension(self) -> &'static str {
        match self {
            Self::Parquet => "parquet",
            Self::Csv => "csv",
            Self::Json => "json",
            Self::Arrow => "arrow",
        }
    }
}

/// The compression of a whole text file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Compression {
    None,
    Gzip,
    Zstd,
}

impl Compression {
    pub fn named(name: &str) -> Result<Self> {
        let known = [("none", Self::None), ("uncompressed", Self::None), ("gzip", Self::Gzip), ("zstd", Self::Zstd)];
        choose("compression", name, &known)
    }

    pub fn of_name(path: &Path) -> Self {
        match extension(path).as_deref() {
            Some("gz" | "gzip") => Self::Gzip,
            Some("zst" | "zstd") => Self::Zstd,
            _ => Self::None,
        }
    }

    /// By the first bytes, which cannot start UTF-8 text.
    pub fn of_start(bytes: &[u8]) -> Self {
        match bytes {
            [0x1F, 0x8B, ..] => Self::Gzip,
            [0x28, 0xB5, 0x2F, 0xFD, ..] => Self::Zstd,
            _ => Self::None,
        }
    }

    pub fn suffix(self) -> &'static str {
        match self {
            Self::None => "",
            Self::Gzip => ".gz",
            Self::Zstd => ".zst",
        }
    }
}

fn extension(path: &Path) -> Option<String> {
    Some(path.extension()?.to_string_lossy().to_lowercase())
}

/// The extension in lower case, apart from that of a compression.
pub fn format_extension(path: &Path) -> Option<String> {
    match Compression::of_name(path) {
        Compression::None => extension(path),
        _ => extension(Path::new(path.file_stem()?)),
    }
}

pub fn names_tabs(path: &Path) -> bool {
    matches!(format_extension(path).as_deref(), Some("tsv" | "tab"))
}

/// The value that has this name, in any letter case.
pub fn choose<T: Copy>(what: &str, name: &str, known: &[(&str, T)]) -> Result<T> {
    let found = known.iter().find(|(known, _)| known.eq_ignore_ascii_case(name));
    found.map(|(_, value)| *value).ok_or_else(|| {
        let names: Vec<_> = known.iter().map(|(name, _)| *name).collect();
        let near = suggestion(name, names.iter().copied());
        error!(Sql, "unknown {what} \"{name}\" (known: {}){near}", names.join(", "))
    })
}
