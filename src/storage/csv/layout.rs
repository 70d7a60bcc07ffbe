//! How one file is laid out, and by that which lines are rows and what their fields hold.

use std::ops::Range;

use super::records::{Dialect, Records};
use crate::storage::options::TextOptions;
use crate::storage::text::{Evidence, Fault, Rules, Survey};

/// A guess at a row's start is tried on this many lines.
const TRIAL_LINES: usize = 8;
/// So many lines of notes may follow a row of totals.
const MOST_NOTES: usize = 100;
/// What spreadsheets call a row of totals, in lower case.
const TOTAL_LABELS: [&str; 10] = [
    "total",
    "totals",
    "grand total",
    "subtotal",
    "sub-total",
    "total général",
    "total general",
    "totale",
    "summe",
    "gesamtergebnis",
];

pub struct Layout {
    pub dialect: Dialect,
    pub names: Vec<String>,
    pub ends_lines_with_crlf: bool,
    /// A NULL may be in quotes, as it is when every field is.
    pub quoted_nulls: bool,
    /// Text that is not in quotes loses the spaces around it.
    pub trims: bool,
    pub options: TextOptions,
    pub rules: Rules,
}

/// What a survey learns of some rows.
pub struct Seen {
    pub columns: Vec<Evidence>,
    rows: usize,
    /// Of the last row that is no note: its label, if it seems to hold totals.
    last_label: Option<Option<String>>,
}

impl Seen {
    /// The label of a row of totals that ends the file, but for notes.
    pub fn totals(&self) -> Option<&str> {
        self.last_label.as_ref()?.as_deref().filter(|_| self.rows > 1)
    }
}

/// What a field holds.
pub struct Cell {
    /// Without quotes, but with escapes.
    pub bytes: Range<usize>,
    pub is_quoted: bool,
}

impl Dialect {
    #[inline(always)]
    pub fn cell(&self, text: &[u8], mut field: Range<usize>) -> Cell {
        // The byte at the end of a field is a delimiter or a line break, so even an empty one has a first byte.
        field.start += usize::from(self.padded && text[field.start] == b' ');
        if Some(text[field.start]) != self.quote {
            return Cell { bytes: field, is_quoted: false };
        }
        while text[field.end - 1] == b' ' {
            field.end -= 1;
        }
        Cell { bytes: field.start + 1..(field.end - 1).max(field.start + 1), is_quoted: true }
    }
}

/// The fields of one row, of which there are fewer than columns only under `null_padding`.
pub type Row = Range<u32>;

impl Layout {
    /// What tells if a field is a value just as it stands, as most are.
    #[inline(always)]
    pub fn plain_test(&self) -> impl Fn(&[u8]) -> bool + use<> {
        let (quote, has_null_words) = (self.dialect.quote.unwrap_or(b' '), !self.options.nulls.is_empty());
        #[inline(always)]
        move |field| match (field.first(), field.last()) {
            (Some(&first), Some(&last)) => !(has_null_words | (first == quote) | (first == b' ') | (last == b' ')),
            _ => false,
        }
    }

    /// The text of a field's value; `None` for NULL. Values that are not text lose the spaces around them.
    #[inline(always)]
    pub fn value(&self, text: &[u8], field: Range<usize>, is_text: bool) -> Option<Cell> {
        let mut cell = self.dialect.cell(text, field);
        let Range { start, end } = &mut cell.bytes;
        if (!is_text || self.trims && !cell.is_quoted)
            && (text[*start] == b' ' || *start < *end && text[*end - 1] == b' ')
        {
            *start += text[*start..*end].iter().take_while(|&&byte| byte == b' ').count();
            *end -= text[*start..*end].iter().rev().take_while(|&&byte| byte == b' ').count();
        }
        let may_be_null = !cell.is_quoted || self.quoted_nulls;
        let is_null = match &self.options.nulls[..] {
            [] => start == end && (may_be_null || !is_text),
            words => {
                start == end && !is_text
                    || may_be_null && words.iter().any(|word| word.as_bytes() == &text[*start..*end])
            }
        };
        (!is_null).then_some(cell)
    }

    /// The lines that are rows.
    pub fn rows(&self, text: &[u8], records: &Records) -> Result<Vec<Row>, Fault> {
        let (width, mut rows) = (self.names.len(), Vec::with_capacity(records.lines().len()));
        let broken = records.after_quote.unwrap_or(usize::MAX);
        for line in records.lines() {
            let bytes = records.bytes(line.clone());
            if bytes.end > broken {
                let remedy = "give escape if quotes are escaped in another way, or quote = '' if they are plain text";
                return Err(Fault::new(
                    bytes.start,
                    format_args!("text follows the closing quote of a field; {remedy}"),
                ));
            }
            let is_usual =
                line.len() == width && bytes.len() >= width && Some(text[bytes.start]) != self.options.comment;
            if is_usual || self.is_unusual_row(text, records, line.clone())? {
                rows.push(line.start as u32..line.end as u32);
            }
        }
        if self.options.skip_totals == Some(true) {
            rows.retain(|row| self.label_of_totals(text, records, row).is_none());
        }
        Ok(rows)
    }

    /// The row's first value, if that is a word for totals and all the others are numbers.
    fn label_of_totals<'a>(&self, text: &'a [u8], records: &Records, row: &Row) -> Option<&'a str> {
        let cells = row.clone().filter_map(|field| self.value(text, records.field(field as usize), false));
        let mut values = cells.map(|cell| &text[cell.bytes]).peekable();
        let label = str::from_utf8(values.next()?).ok()?;
        let is_label = TOTAL_LABELS.iter().any(|word| word.eq_ignore_ascii_case(label.trim_end_matches(':')));
        // As a spreadsheet shows them, perhaps with a currency or a percent sign.
        let is_number =
            |value: &[u8]| value.iter().any(u8::is_ascii_digit) && !value.iter().any(u8::is_ascii_alphabetic);
        (is_label && values.peek().is_some() && values.all(is_number)).then_some(label)
    }

    fn is_unusual_row(&self, text: &[u8], records: &Records, line: Range<usize>) -> Result<bool, Fault> {
        let (width, bytes) = (self.names.len(), records.bytes(line.clone()));
        if bytes.is_empty() {
            let after_return =
                bytes.start.checked_sub(1).map_or(self.ends_lines_with_crlf, |before| text[before] == b'\r');
            let is_line = !(after_return && text[bytes.start] == b'\n');
            // With one column, this is how a NULL is written.
            return Ok(width == 1 && is_line && self.options.skip_empty_rows != Some(true));
        }
        let is_empty = |field| text[records.field(field)].trim_ascii().is_empty();
        if Some(text[bytes.start]) == self.options.comment {
            Ok(false)
        } else if line.clone().all(is_empty) {
            let doubt = "the row has only delimiters, as both a spreadsheet's empty row and a row of NULLs have; give skip_empty_rows = true to pass over such rows, or false to read them as NULLs";
            let skip = self.options.skip_empty_rows.or((line.len() != width).then_some(true));
            skip.map(|skip| !skip && line.len() == width).ok_or_else(|| Fault::new(bytes.start, doubt))
        } else if line.len() > width && width > 1 && line.clone().skip(width).all(is_empty)
            || line.len() < width && self.options.null_padding
        {
            Ok(true)
        } else {
            let remedy = if line.len() < width { "null_padding, comment" } else { "quote" };
            let (found, delimiter) = (line.len(), self.dialect.delimiter.escape_ascii());
            Err(Fault::new(
                bytes.start,
                format_args!(
                    "expected {width} fields with '{delimiter}' between them, but found {found}; if the row is right, see the options delim, skip, {remedy}"
                ),
            ))
        }
    }
}

impl Survey for Layout {
    type Findings = Seen;

    fn no_findings(&self) -> Seen {
        Seen { columns: vec![Evidence::new(&self.rules); self.names.len()], rows: 0, last_label: None }
    }

    fn guess_start(&self, text: &[u8]) -> Option<usize> {
        let guess = |in_quotes| {
            let records = Records::find(text, self.dialect, in_quotes);
            let start = records.bytes(records.lines().next()?).end + 1;
            let lines = records.lines().skip(1).filter(|line| !records.bytes(line.clone()).is_empty());
            let fitting = lines.take(TRIAL_LINES).take_while(|line| line.len() == self.names.len()).count();
            Some((fitting, !in_quotes, start))
        };
        let (_, _, start) = guess(false).max(guess(true))?;
        // Not between the halves of a CRLF.
        Some(start + usize::from(text[start - 1] == b'\r' && *text.get(start)? == b'\n'))
    }

    fn index_bytes(&self, text: &[u8]) -> usize {
        Records::index_bytes(text, self.dialect.delimiter)
    }

    fn whole_records(&self, text: &[u8]) -> usize {
        Records::find(text, self.dialect, false).end()
    }

    fn inspect(&self, text: &[u8], findings: &mut Seen) -> Result<(usize, usize), Fault> {
        let records = Records::find(text, self.dialect, false);
        let rows = self.rows(text, &records)?;
        for (column, evidence) in findings.columns.iter_mut().enumerate().filter(|_| !self.options.all_varchar) {
            let (field_of, is_plain) = (records.fields_of(column), self.plain_test());
            for row in &rows {
                if evidence.is_text() {
                    break;
                }
                let value = match field_of(row) {
                    Some(field) if is_plain(&text[field.clone()]) => Some(field),
                    other => other.and_then(|field| self.value(text, field, false)).map(|cell| cell.bytes),
                };
                if let Some(value) = value {
                    evidence.admit(&text[value], &self.rules);
                }
            }
        }
        findings.rows += rows.len();
        let values =
            |row: &Row| row.clone().filter_map(|at| self.value(text, records.field(at as usize), false)).count();
        // A note, such as a source, has one value.
        if let Some(last) = rows.iter().rev().take(MOST_NOTES + 1).find(|row| values(row) > 1) {
            findings.last_label = Some(self.label_of_totals(text, &records, last).map(str::to_owned));
        }
        Ok((records.end(), rows.len()))
    }

    fn merge(&self, findings: &mut Seen, later: Seen) {
        findings.columns.iter_mut().zip(&later.columns).for_each(|(evidence, later)| evidence.merge(later));
        findings.rows += later.rows;
        findings.last_label = later.last_label.or(findings.last_label.take());
    }

    fn unfinished(&self) -> &'static str {
        "a quote is never closed; give quote = '' if quotes are plain text"
    }
}
