//! Text files: lines of CSV or JSON, perhaps compressed.
//!
//! Each piece is compressed apart, since a run of gzip members or zstd frames is itself a valid file.

use std::io::{self, Write};
use std::sync::Arc;

use super::csv::CsvEncoder;
use super::markdown::MarkdownEncoder;
use super::{Encoder, Output, WriteOptions};
use crate::error::{Result, error};
use crate::expr::cast::JsonEncoder;
use crate::runtime::{Context, check_cancelled, unwind_if_cancelled};
use crate::storage::format::{Compression, Format};
use crate::vector::{Batch, Field};

pub const PIECE_ROWS: usize = 1 << 15;

/// A way to write each row as a line.
pub enum Lines {
    Csv(Box<CsvEncoder>),
    Json(JsonEncoder),
    Markdown(MarkdownEncoder),
}

impl Lines {
    pub fn header(&self) -> Vec<u8> {
        let mut text = Vec::new();
        match self {
            Self::Csv(csv) => csv.header(&mut text),
            Self::Json(_) => {}
            Self::Markdown(markdown) => markdown.header(&mut text),
        }
        text
    }

    pub fn encode(&self, batches: &[Batch]) -> Result<Vec<u8>> {
        let mut text = Vec::new();
        for batch in batches {
            check_cancelled()?;
            match self {
                Self::Csv(csv) => csv.rows(batch, &mut text)?,
                Self::Json(json) => json.rows(batch, &mut text)?,
                Self::Markdown(markdown) => markdown.rows(batch, &mut text)?,
            }
        }
        Ok(text)
    }
}

pub struct TextEncoder {
    lines: Lines,
    compression: Compression,
    /// What each file starts with, compressed.
    header: Vec<u8>,
}

impl TextEncoder {
    pub fn new(fields: Vec<Field>, options: &WriteOptions, context: &Arc<Context>) -> Result<Self> {
        let lines = if options.format == Format::Csv {
            Lines::Csv(CsvEncoder::new(&fields, options.csv.clone(), context)?.into())
        } else {
            Lines::Json(JsonEncoder::new(&fields, &context.settings)?)
        };
        let header = if options.header { lines.header() } else { Vec::new() };
        Ok(Self { lines, compression: options.compression, header: compress(header, options.compression)? })
    }
}

fn compress(text: Vec<u8>, compression: Compression) -> Result<Vec<u8>> {
    const GZIP_STEP_BYTES: usize = 256 << 10;
    let compressed = match compression {
        Compression::None => return Ok(text),
        Compression::Zstd => zstd::bulk::compress(&text, zstd::DEFAULT_COMPRESSION_LEVEL),
        Compression::Gzip => {
            let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::default());
            let mut parts = text.chunks(GZIP_STEP_BYTES).inspect(|_| unwind_if_cancelled());
            parts.try_for_each(|part| encoder.write_all(part)).and_then(|()| encoder.finish())
        }
    };
    compressed.map_err(|cause| error!(Io, "cannot compress the output: {cause}"))
}

impl Encoder for TextEncoder {
    type Piece = Vec<u8>;
    type File = Output;

    fn piece_rows(&self) -> usize {
        PIECE_ROWS
    }

    fn encode(&self, batches: &[Batch]) -> Result<(Vec<u8>, u64)> {
        let piece = compress(self.lines.encode(batches)?, self.compression)?;
        let bytes = piece.len() as u64;
        Ok((piece, bytes))
    }

    fn empty_bytes(&self) -> u64 {
        self.header.len() as u64
    }

    fn begin(&self, mut output: Output) -> io::Result<Output> {
        self.append(&mut output, self.header.clone())?;
        Ok(output)
    }

    fn append(&self, file: &mut Output, piece: Vec<u8>) -> io::Result<()> {
        file.write_all(&piece)?;
        file.flush()
    }

    fn finish(&self, _: Output) -> io::Result<()> {
        Ok(())
    }
}
