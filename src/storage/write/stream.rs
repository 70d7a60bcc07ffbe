//! Writes rows as text to a stream, such as standard output, with the encoders that COPY uses and on every worker.

use std::io::{self, Write};
use std::sync::Arc;

use super::csv::CsvEncoder;
use super::markdown::MarkdownEncoder;
use super::text::{Lines, PIECE_ROWS};
use super::waves::{Waves, cut};
use super::{CsvStyle, with_unique_names};
use crate::error::Result;
use crate::expr::cast::JsonEncoder;
use crate::runtime::Context;
use crate::vector::{Batch, Field};

/// Fewer rows are encoded sooner than another worker wakes.
const LEAST_PIECE_ROWS: usize = 2048;

/// How [`Rows::write_text`](crate::Rows::write_text) writes a result.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum TextFormat {
    /// As `COPY` writes it: NULL is an empty field, and an empty text is `""`.
    Csv {
        /// Whether the first line names the columns.
        header: bool,
        /// Whether tabs part the fields, not commas.
        tabs: bool,
        /// Puts `'` before text that a spreadsheet would run as a formula.
        escape_formulas: bool,
    },
    /// One array, with an object for each row.
    Json,
    /// An object for each row, on a line of its own.
    JsonLines,
    /// A table in GitHub's Markdown.
    Markdown {
        /// Whether the table has its head. Without, the rows can continue another table.
        header: bool,
    },
}

impl TextFormat {
    /// The encoder, and what comes before the first row.
    fn lines(self, fields: &[Field], context: &Arc<Context>) -> Result<(Lines, Vec<u8>)> {
        let (lines, header) = match self {
            Self::Csv { header, tabs, escape_formulas } => {
                let delimiter = if tabs { b'\t' } else { b',' };
                let style = CsvStyle { delimiter, escape_formulas, ..CsvStyle::default() };
                (Lines::Csv(CsvEncoder::new(fields, style, context)?.into()), header)
            }
            Self::Json | Self::JsonLines => {
                (Lines::Json(JsonEncoder::new(&with_unique_names(fields), &context.settings)?), false)
            }
            Self::Markdown { header } => (Lines::Markdown(MarkdownEncoder::new(fields, context)?), header),
        };
        let start = match self {
            Self::Json => b"[".into(),
            _ if header => lines.header(),
            _ => Vec::new(),
        };
        Ok((lines, start))
    }
}

/// Writes all batches that `next` gives, never cutting a character between two writes. The engine's errors are wrapped
/// in [`io::Error::other`].
pub fn write_stream(
    fields: &[Field],
    next: &mut dyn FnMut() -> Result<Option<Batch>>,
    format: TextFormat,
    out: &mut dyn Write,
    context: &Arc<Context>,
) -> io::Result<()> {
    let (lines, mut start) = format.lines(fields, context).map_err(io::Error::other)?;
    let (workers, is_array) = (context.workers(), format == TextFormat::Json);
    let encode = |batches: Vec<Batch>| lines.encode(&batches).map(|text| if is_array { as_items(&text) } else { text });
    let mut waves = Waves::new("output", next, PIECE_ROWS * workers, context).map_err(io::Error::other)?;
    let mut has_rows = false;
    while let Some((wave, _reserved)) = waves.next().map_err(io::Error::other)? {
        let pieces = match wave.rows {
            ..=LEAST_PIECE_ROWS => encode(wave.batches).map(|piece| vec![piece]),
            rows => context.map("encode", cut(wave.batches, rows.div_ceil(2 * workers).max(LEAST_PIECE_ROWS)), encode),
        };
        for piece in pieces.map_err(io::Error::other)? {
            out.write_all(&std::mem::take(&mut start))?;
            out.write_all(&piece[usize::from(is_array && !has_rows)..])?;
            has_rows = true;
        }
    }
    out.write_all(&start)?;
    out.write_all(match (is_array, has_rows) {
        (true, true) => b"\n]\n",
        (true, false) => b"]\n",
        (false, _) => b"",
    })
}

/// Starts each line with a comma and a line break, in place of the break at its end.
fn as_items(lines: &[u8]) -> Vec<u8> {
    let (mut items, mut start) = (Vec::with_capacity(lines.len() + lines.len() / 8), 0);
    for end in memchr::memchr_iter(b'\n', lines) {
        items.extend_from_slice(b",\n");
        items.extend_from_slice(&lines[start..end]);
        start = end + 1;
    }
    items
}
