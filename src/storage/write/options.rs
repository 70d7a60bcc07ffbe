//! The options of `COPY ... TO`, checked before any work is done.

use std::path::PathBuf;

use parquet::basic::{BrotliLevel, Compression as Codec, GzipLevel, ZstdLevel};

use crate::error::{Result, error};
use crate::settings::parse_size;
use crate::storage::format::{Compression, Format, choose, format_extension, names_tabs};
use crate::storage::options::OptionValue;

/// What to do when the target folder already holds data.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Existing {
    Refuse,
    Append,
    ReplacePartitions,
}

/// How values are spelled in CSV.
#[derive(Clone, Debug)]
pub struct CsvStyle {
    pub delimiter: u8,
    pub quote: u8,
    pub null: String,
    /// Puts an apostrophe before text that a spreadsheet would run as a formula.
    pub escape_formulas: bool,
}

impl Default for CsvStyle {
    fn default() -> Self {
        Self { delimiter: b',', quote: b'"', null: String::new(), escape_formulas: false }
    }
}

/// Where and how rows are written.
#[derive(Clone, Debug)]
pub struct WriteOptions {
    pub(super) path: PathBuf,
    pub(super) format: Format,
    pub(super) compression: Compression,
    pub(super) codec: Codec,
    pub(super) row_group_rows: usize,
    pub(super) csv: CsvStyle,
    pub(super) header: bool,
    pub(super) partition_by: Vec<String>,
    pub(super) write_partition_columns: bool,
    pub(super) file_bytes: Option<u64>,
    pub(super) existing: Existing,
}

#[derive(Clone, Copy, PartialEq)]
enum Name {
    Format,
    Compression,
    CompressionLevel,
    RowGroupSize,
    Header,
    Delimiter,
    Quote,
    Null,
    EscapeFormulas,
    PartitionBy,
    WritePartitionColumns,
    FileSize,
    Existing(Existing),
}

const NAMES: &[(&str, Name)] = &[
    ("format", Name::Format),
    ("compression", Name::Compression),
    ("codec", Name::Compression),
    ("compression_level", Name::CompressionLevel),
    ("row_group_size", Name::RowGroupSize),
    ("header", Name::Header),
    ("delimiter", Name::Delimiter),
    ("delim", Name::Delimiter),
    ("sep", Name::Delimiter),
    ("quote", Name::Quote),
    ("null", Name::Null),
    ("nullstr", Name::Null),
    ("escape_formulas", Name::EscapeFormulas),
    ("partition_by", Name::PartitionBy),
    ("write_partition_columns", Name::WritePartitionColumns),
    ("file_size_bytes", Name::FileSize),
    ("append", Name::Existing(Existing::Append)),
    ("overwrite_partitions", Name::Existing(Existing::ReplacePartitions)),
];

impl Name {
    fn applies_to(self, format: Format) -> bool {
        match self {
            Self::CompressionLevel | Self::RowGroupSize => format == Format::Parquet,
            Self::Header | Self::Delimiter | Self::Quote | Self::Null | Self::EscapeFormulas => format == Format::Csv,
            Self::Compression => format != Format::Arrow,
            _ => true,
        }
    }
}

impl WriteOptions {
    /// Each option is a name and its values; a flag may have none.
    pub fn new(path: impl Into<PathBuf>, options: Vec<(String, Vec<String>)>) -> Result<Self> {
        let known = |(name, values): (String, _)| Ok((choose("option", &name, NAMES)?, OptionValue::new(name, values)));
        let options = options.into_iter().map(known).collect::<Result<Vec<_>>>()?;
        let given = |wanted| options.iter().find(|(name, _)| *name == wanted).map(|(_, value)| value);
        let mut this = Self::for_path(path.into(), given(Name::Format))?;
        let level = given(Name::CompressionLevel).map(OptionValue::count).transpose()?;
        if level.is_some() && given(Name::Compression).is_none() {
            return Err(error!(Sql, "COMPRESSION_LEVEL needs COMPRESSION zstd, gzip or brotli"));
        }
        for (name, value) in &options {
            if !name.applies_to(this.format) {
                return Err(error!(
                    Sql,
                    "the option {} does not apply to {} files",
                    value.name,
                    this.format.extension()
                ));
            }
            this.set(*name, value, level)?;
        }
        this.check()?;
        Ok(this)
    }

    fn for_path(path: PathBuf, format: Option<&OptionValue>) -> Result<Self> {
        let named = format.map(OptionValue::text).transpose()?;
        let format = match (named, Format::of_name(&path), format_extension(&path).as_deref()) {
            (Some(name), ..) => Format::named(name)?,
            (None, Some(format), _) => format,
            (None, None, None | Some("txt")) => Format::Csv,
            _ => {
                return Err(error!(
                    Sql,
                    "the name '{}' tells no format; add FORMAT parquet, csv, json or arrow",
                    path.display()
                ));
            }
        };
        let tabs = names_tabs(&path) || named.is_some_and(|name| name.eq_ignore_ascii_case("tsv"));
        Ok(Self {
            format,
            compression: Compression::of_name(&path),
            codec: Codec::SNAPPY,
            row_group_rows: 122_880,
            csv: CsvStyle { delimiter: if tabs { b'\t' } else { b',' }, ..CsvStyle::default() },
            header: true,
            partition_by: Vec::new(),
            write_partition_columns: false,
            file_bytes: None,
            existing: Existing::Refuse,
            path,
        })
    }

    fn set(&mut self, name: Name, value: &OptionValue, level: Option<usize>) -> Result<()> {
        match name {
            Name::Format | Name::CompressionLevel => {}
            Name::Compression if self.format == Format::Parquet => self.codec = codec(value.text()?, level)?,
            Name::Compression => self.compression = Compression::named(value.text()?)?,
            Name::RowGroupSize => self.row_group_rows = value.count()?.clamp(1, 1 << 30),
            Name::Header => self.header = value.flag()?,
            Name::Delimiter => self.csv.delimiter = value.byte()?,
            Name::Quote => self.csv.quote = value.byte()?,
            Name::Null => self.csv.null = value.text()?.into(),
            Name::EscapeFormulas => self.csv.escape_formulas = value.flag()?,
            Name::PartitionBy => self.partition_by.clone_from(&value.items),
            Name::WritePartitionColumns => self.write_partition_columns = value.flag()?,
            Name::FileSize => {
                self.file_bytes = Some(parse_size(value.text()?).ok_or_else(|| value.wants("a size such as '128MB'"))?)
            }
            Name::Existing(_) if !value.flag()? => {}
            Name::Existing(existing) if self.existing == Existing::Refuse => self.existing = existing,
            Name::Existing(_) => return Err(error!(Sql, "give only one of APPEND and OVERWRITE_PARTITIONS")),
        }
        Ok(())
    }

    fn check(&self) -> Result<()> {
        let CsvStyle { delimiter, quote, null, .. } = &self.csv;
        if delimiter == quote || null.bytes().any(|byte| [*delimiter, *quote, b'\n', b'\r'].contains(&byte)) {
            return Err(error!(Sql, "DELIMITER, QUOTE, NULL and the line break must not share a character"));
        }
        if self.compression != Compression::None && matches!(self.format, Format::Parquet | Format::Arrow) {
            return Err(error!(
                Sql,
                "only CSV and JSON files are compressed as a whole, as '{}' asks",
                self.path.display()
            ));
        }
        Ok(())
    }

    /// Whether the target is a folder of files, and not one file.
    pub(super) fn is_folder(&self) -> bool {
        !self.partition_by.is_empty() || self.file_bytes.is_some() || self.existing != Existing::Refuse
    }

    pub(super) fn extension(&self) -> String {
        let tabs = self.format == Format::Csv && self.csv.delimiter == b'\t';
        format!("{}{}", if tabs { "tsv" } else { self.format.extension() }, self.compression.suffix())
    }
}

fn codec(name: &str, level: Option<usize>) -> Result<Codec> {
    let known = [
        ("snappy", Codec::SNAPPY),
        ("zstd", Codec::ZSTD(ZstdLevel::default())),
        ("gzip", Codec::GZIP(GzipLevel::default())),
        ("brotli", Codec::BROTLI(BrotliLevel::default())),
        ("lz4", Codec::LZ4_RAW),
        ("lz4_raw", Codec::LZ4_RAW),
        ("uncompressed", Codec::UNCOMPRESSED),
        ("none", Codec::UNCOMPRESSED),
    ];
    let codec = choose("compression", name, &known)?;
    let Some(level) = level else { return Ok(codec) };
    let small = u8::try_from(level).unwrap_or(u8::MAX);
    let levelled = match codec {
        Codec::ZSTD(_) => ZstdLevel::try_new(small.into()).ok().map(Codec::ZSTD),
        Codec::GZIP(_) => GzipLevel::try_new(small.into()).ok().map(Codec::GZIP),
        Codec::BROTLI(_) => BrotliLevel::try_new(small.into()).ok().map(Codec::BROTLI),
        _ => None,
    };
    levelled.ok_or_else(|| error!(Sql, "{name} has no COMPRESSION_LEVEL {level}"))
}
