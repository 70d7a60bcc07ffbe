//! Works out a file's delimiter, title lines and header from its first lines.
//!
//! A line is passed over as a title only if it cannot be a row or the header. The survey then holds every other line
//! to the layout, so a wrong guess ends in an error.

use std::cmp::Reverse;
use std::ops::Range;

use super::layout::{Cell, Layout};
use super::padding::{is_aligned, spellings_that_differ_in_spaces};
use super::records::{Dialect, Records};
use super::unescape::unescape;
use crate::error::{Result, error};
use crate::expr::cast::parse::parse_float;
use crate::runtime::Context;
use crate::storage::format::names_tabs;
use crate::storage::options::TextOptions;
use crate::storage::text::{Evidence, Fault, Rules, TextFile, reserve_if_long};
use crate::storage::unique_names;

const SAMPLE_LINES: usize = 256;
const FEWEST_SAMPLE_LINES: usize = 16;
const SAMPLE_BYTES: [usize; 3] = [32 << 10, 1 << 20, 16 << 20];
const MOST_COLUMNS: usize = 100_000;
const USUAL_DELIMITERS: [u8; 4] = *b",\t;|";
/// Words that stand for a missing value, and so do not suggest a header.
const PLACEHOLDERS: [&str; 10] = ["", "-", "?", "na", "n/a", "#n/a", "nan", "null", "none", "\\n"];

/// A line that is not blank.
struct Line {
    bytes: Range<usize>,
    cells: Vec<Vec<u8>>,
    /// The number of cells up to the last that holds something.
    used: usize,
    is_all_quoted: bool,
    /// Each cell, as it stands in the text.
    spaced: Vec<Cell>,
}

/// The first lines of a file, split by one dialect.
struct Sample {
    dialect: Dialect,
    lines: Vec<Line>,
    /// The most cells that a line uses.
    used: usize,
}

/// The layout, and the offset of the first row.
pub fn sniff(file: &TextFile, options: &TextOptions, context: &Context) -> Result<(Layout, u64)> {
    let (mut text, mut skipped, mut sample, mut _index) = Default::default();
    let rules = Rules::new(options)?;
    for bytes in SAMPLE_BYTES {
        text = file.read(0, bytes)?;
        let tried = USUAL_DELIMITERS.into_iter().chain(options.delimiter);
        let index_bytes = || tried.map(|delimiter| Records::index_bytes(&text, delimiter)).fold(0, usize::max);
        _index = reserve_if_long(&text, index_bytes, context)?;
        let delimiter;
        (skipped, delimiter) = preface(&text, options);
        let split_by = |delimiter| best_sample(&text[skipped..], delimiter, names_tabs(&file.path), options);
        let (given, marks) = (options.delimiter.or(delimiter), [options.decimal_separator, options.thousands]);
        let best = split_by(given);
        let is_one_column = given.is_none() && marks.contains(&Some(b',')) && best.splits_numbers(&rules);
        sample = Some(if is_one_column { split_by(Some(b';')) } else { best });
        if text.len() < bytes || sample.as_ref().is_some_and(|sample| sample.lines.len() >= FEWEST_SAMPLE_LINES) {
            break;
        }
    }
    let sample: Sample = sample.expect("a size was tried");
    if sample.lines.is_empty()
        && (text.len() == SAMPLE_BYTES[2]
            || Records::find(&text[skipped..], sample.dialect, false).end() < text.len() - skipped)
    {
        return Err(
            file.explain(Fault::new(skipped, "the first row does not end within 16 MiB, or a quote is never closed"))
        );
    }
    let first = if options.skip.is_some() { 0 } else { sample.titles(&rules, options) };
    let refused = |cause: String| error!(Format, "'{}': {cause}", file.path.display());
    if let Some(doubt) = sample.doubt(&text[skipped..], first, &rules, options) {
        return Err(refused(doubt));
    }
    let header = sample.lines.get(first).filter(|_| {
        options.header.unwrap_or_else(|| options.skip_units == Some(true) || sample.has_header(first, &rules, options))
    });
    let units = sample.lines.get(first + 1).filter(|_| header.is_some() && options.skip_units == Some(true));
    let rows =
        sample.lines.get(first + usize::from(header.is_some()) + usize::from(units.is_some())..).unwrap_or_default();
    let trims = options.trim.map_or_else(|| trims(&text[skipped..], header, rows, &rules).map_err(refused), Ok)?;
    let start = match (units.or(header), sample.lines.get(first)) {
        (Some(header), _) => after_line(&text, skipped + header.bytes.end),
        (None, Some(row)) if first > 0 => skipped + row.bytes.start,
        (None, Some(_)) => skipped,
        (None, None) => text.len(),
    };
    Fault::unless_utf8(&text[..start]).map_err(|fault| file.explain(fault))?;
    let names = sample.names(first, header, options).map_err(refused)?;
    let all_quoted =
        header.or(sample.lines.get(first + 1)).is_some() && sample.lines[first..].iter().all(|line| line.is_all_quoted);
    let layout = Layout {
        dialect: sample.dialect,
        names,
        ends_lines_with_crlf: sample
            .lines
            .first()
            .is_some_and(|line| text[skipped + line.bytes.end..].starts_with(b"\r\n")),
        quoted_nulls: options.allow_quoted_nulls.unwrap_or(all_quoted),
        trims,
        options: options.clone(),
        rules,
    };
    Ok((layout, start as u64))
}

/// Whether the spaces around texts are padding. They are part of the texts unless the file shows otherwise.
fn trims(text: &[u8], header: Option<&Line>, rows: &[Line], rules: &Rules) -> Result<bool, String> {
    let lines: Vec<_> = header.into_iter().chain(rows).map(|line| &line.spaced[..]).collect();
    if header.is_some() && is_aligned(text, &lines) {
        return Ok(true);
    }
    let is_text = |value: &[u8]| !is_typed(value, rules);
    match spellings_that_differ_in_spaces(text, &lines[lines.len() - rows.len()..], is_text) {
        None => Ok(false),
        Some([one, other]) => Err(format!(
            "a column has both '{one}' and '{other}'; give trim = true if the spaces around texts are padding, or false to keep them"
        )),
    }
}

fn is_placeholder(cell: &[u8]) -> bool {
    PLACEHOLDERS.iter().any(|word| word.as_bytes().eq_ignore_ascii_case(cell))
}

fn after_line(text: &[u8], end: usize) -> usize {
    end + if text[end..].starts_with(b"\r\n") { 2 } else { 1 }
}

/// The length of the byte-order mark, the lines to skip and Excel's `sep=` line, and the delimiter that this gives.
fn preface(text: &[u8], options: &TextOptions) -> (usize, Option<u8>) {
    let mut at = if text.starts_with("\u{feff}".as_bytes()) { 3 } else { 0 };
    for _ in 0..options.skip.unwrap_or(0).min(text.len()) {
        at = memchr::memchr2(b'\n', b'\r', &text[at..]).map_or(text.len(), |end| after_line(text, at + end));
    }
    match text[at..] {
        [b's', b'e', b'p', b'=', delimiter @ (b',' | b';' | b'|' | b'\t'), b'\r' | b'\n', ..] => {
            (after_line(text, at + 5), Some(delimiter))
        }
        _ => (at, None),
    }
}

fn best_sample(text: &[u8], delimiter: Option<u8>, prefer_tabs: bool, options: &TextOptions) -> Sample {
    let quote = options.quote.unwrap_or(Some(b'"'));
    let escape = options.escape.flatten().filter(|&escape| Some(escape) != quote);
    let usual = if prefer_tabs { *b"\t,;|" } else { USUAL_DELIMITERS };
    let candidates = delimiter.as_ref().map_or(&usual[..], std::slice::from_ref);
    let samples = candidates.iter().enumerate().filter(|&(index, &delimiter)| index == 0 || text.contains(&delimiter));
    let samples = samples.map(|(index, &delimiter)| {
        let dialect = Dialect { delimiter, quote, escape, padded: false };
        let sample = Sample::new(text, Dialect { padded: is_padded(text, dialect), ..dialect }, options);
        let (width, agreeing) = sample.usual_width();
        // A delimiter that splits the lines differently, or only a few of them, is more likely part of the text.
        let agreeing = if index == 0 || 2 * agreeing > sample.lines.len() { agreeing } else { 0 };
        let is_decimal_mark = delimiter == b',' && sample.splits_only_digits();
        let is_named = prefer_tabs && index == 0;
        ((agreeing, is_named, agreeing > 0 && !is_decimal_mark, width * agreeing, Reverse(index)), sample)
    });
    samples.max_by_key(|(score, _)| *score).expect("there is a candidate").1
}

/// Whether a space follows every delimiter that has anything but a quote after it.
fn is_padded(text: &[u8], dialect: Dialect) -> bool {
    let records = Records::find(text, Dialect { padded: true, ..dialect }, false);
    let fields =
        records.lines().take(SAMPLE_LINES).flat_map(|line| line.skip(1)).map(|field| &text[records.field(field)]);
    let mut fields = fields.filter(|field| field.first().is_some_and(|&first| Some(first) != dialect.quote)).peekable();
    dialect.delimiter != b' ' && fields.peek().is_some() && fields.all(|field| field[0] == b' ')
}

/// Whether the line's numbers are years in steps of one, as in `country,2023,2024`.
fn names_years(line: &Line) -> bool {
    let numbers: Vec<f64> = line.cells.iter().filter_map(|cell| parse_float(cell)).collect();
    let are_years = numbers.len() > 1 && numbers.iter().all(|year| (1900.0..2100.0).contains(year));
    are_years && numbers.windows(2).all(|pair| (pair[1] - pair[0]).abs() == 1.0)
}

fn is_typed(cell: &[u8], rules: &Rules) -> bool {
    let mut evidence = Evidence::new(rules);
    evidence.admit(cell, rules);
    evidence.is_typed()
}

impl Sample {
    fn new(text: &[u8], dialect: Dialect, options: &TextOptions) -> Self {
        let records = Records::find(text, dialect, false);
        let line = |fields: Range<usize>| {
            let bytes = records.bytes(fields.clone());
            if text[bytes.clone()].iter().all(|&byte| byte == b' ') || Some(text[bytes.start]) == options.comment {
                return None;
            }
            let cells = fields.take(MOST_COLUMNS + 1).map(|field| dialect.cell(text, records.field(field)));
            let spaced: Vec<_> = cells.clone().collect();
            let is_all_quoted = spaced.iter().all(|cell| cell.is_quoted);
            let cells = cells.map(|cell| {
                let mut value = text[cell.bytes].to_vec();
                let len = if cell.is_quoted { unescape(&mut value, dialect) } else { value.len() };
                value[..len].trim_ascii().to_vec()
            });
            let cells: Vec<_> = cells.collect();
            let used = cells.iter().rposition(|cell| !cell.is_empty()).map_or(0, |last| last + 1);
            Some(Line { bytes, cells, used, is_all_quoted, spaced })
        };
        let mut cells = 0;
        let lines = records.lines().filter_map(line).take(SAMPLE_LINES).take_while(|line| {
            cells += line.cells.len();
            cells <= 4 * MOST_COLUMNS
        });
        let lines: Vec<_> = lines.collect();
        Self { dialect, used: lines.iter().map(|line| line.used).max().unwrap_or(0), lines }
    }

    /// The number of cells, apart from those that delimiters at the end of every line add.
    fn width(&self, line: &Line) -> usize {
        line.cells.len().min(self.used.max(2))
    }

    /// The most common width above 1, and the number of lines that have it.
    fn usual_width(&self) -> (usize, usize) {
        let widths = || self.lines.iter().map(|line| self.width(line)).filter(|&width| width > 1);
        let counted = widths().map(|width| (width, widths().filter(|&other| other == width).count()));
        counted.rev().max_by_key(|(_, count)| *count).unwrap_or((1, 0))
    }

    fn splits_only_digits(&self) -> bool {
        let is_digit = |byte: Option<&u8>| byte.is_some_and(u8::is_ascii_digit);
        let mut pairs = self.lines.iter().skip(1).flat_map(|line| line.cells.windows(2));
        self.lines.len() > 1 && pairs.all(|pair| is_digit(pair[0].last()) && is_digit(pair[1].first()))
    }

    /// Whether each line is one number with commas in it, apart from a header of one field.
    fn splits_numbers(&self, rules: &Rules) -> bool {
        let is_number = |line: &Line| {
            !line.cells[0].first().is_some_and(u8::is_ascii_alphabetic) && is_typed(&line.cells.join(&b','), rules)
        };
        let Some((top, below)) = self.lines.split_first() else { return false };
        let is_split = self.dialect.delimiter == b',' && self.used > 1;
        is_split && (top.cells.len() == 1 || is_number(top)) && below.iter().all(is_number)
    }

    /// Why the header or the first row may be elsewhere, with the options that settle it.
    fn doubt(&self, text: &[u8], first: usize, rules: &Rules, options: &TextOptions) -> Option<String> {
        self.doubt_of_start(text, first, rules, options).or_else(|| {
            let is_open = options.header.is_none() && options.skip_units.is_none() && options.names.is_empty();
            let unit = self.unit_below(first, rules, options).filter(|_| is_open && !options.all_varchar)?;
            Some(format!(
                "the line below the header has '{}' where the others have numbers or dates; give skip_units = true if it names units, or false if it is a row",
                String::from_utf8_lossy(unit)
            ))
        })
    }

    /// A word that alone keeps a column from having a type, if the line below the header has nothing but words.
    fn unit_below(&self, header: usize, rules: &Rules, options: &TextOptions) -> Option<&[u8]> {
        let [above, line, below @ ..] = self.lines.get(header..)? else { return None };
        if above.cells.iter().chain(&line.cells).any(|cell| is_typed(cell, rules)) {
            return None;
        }
        let is_value = |cell: &&Vec<u8>| !cell.is_empty() && !options.nulls.iter().any(|null| null.as_bytes() == *cell);
        let mut words = line.cells.iter().enumerate().filter(|(_, cell)| is_value(cell) && !is_placeholder(cell));
        let unit = words.find(|(column, _)| {
            let mut evidence = Evidence::new(rules);
            let values = below.iter().filter_map(|row| row.cells.get(*column)).filter(is_value);
            values.for_each(|value| evidence.admit(value, rules));
            evidence.is_typed()
        });
        unit.map(|(_, cell)| &cell[..])
    }

    fn doubt_of_start(&self, text: &[u8], first: usize, rules: &Rules, options: &TextOptions) -> Option<String> {
        let (line, above) = (self.lines.get(first)?, &self.lines[..first]);
        if first == 0 && line.cells.len() == 1 && !options.null_padding && self.splits_numbers(rules) {
            return Some("the first line has one field, and the commas below it may be part of numbers; give decimal_separator = ',' or thousands = ',' without delim if they are, or skip = 1 if that line is a title".into());
        }
        if options.skip.is_some()
            || options.skip_units.is_some()
            || self.heads_typed_columns(first, rules, options).is_some()
        {
            return None;
        }
        let lines_above = |line: &Line| {
            let ends = |at: &usize| text[*at] == b'\n' || text[*at] == b'\r' && text[at + 1] != b'\n';
            (0..line.bytes.start).filter(ends).count()
        };
        let adjoins = above.last().is_some_and(|title| after_line(text, title.bytes.end) == line.bytes.start);
        if adjoins && above.iter().all(|title| title.cells.len() == 1) {
            return Some(format!(
                "the first line may be a title, or the header of one column whose values hold '{}'; give skip = {} for a title, or for one column a delim that the file does not hold",
                self.dialect.delimiter.escape_ascii(),
                lines_above(line)
            ));
        }
        let remarks = self.lines[first..].iter().take_while(|line| line.cells[0].starts_with(b"#")).count();
        let next = first + remarks.max(1);
        let rival =
            self.lines.get(next).filter(|rival| !rival.cells[..rival.used].iter().any(|it| is_placeholder(it)))?;
        let is_open = options.header.is_none() && options.names.is_empty();
        (is_open && self.heads_typed_columns(next, rules, options) == Some(true)).then(|| {
            let skip = lines_above(rival);
            format!(
                "line {} has words where the lines below have numbers, dates or the like; give skip = {skip} if it is the header, skip_units = true if it names units, or header = true if it is a row",
                skip + 1
            )
        })
    }

    /// The number of lines above the table.
    fn titles(&self, rules: &Rules, options: &TextOptions) -> usize {
        let (width, agreeing) = self.usual_width();
        let in_table = |line: &Line| self.width(line) == width;
        let used = self.lines.iter().filter(|line| in_table(line)).map(|line| line.used).max().unwrap_or(0);
        let filled = |line: &Line| line.cells.iter().filter(|cell| !cell.is_empty()).count();
        let is_full = |line: &Line| in_table(line) && line.used == used && 2 * filled(line) > used;
        let Some(first) = self.lines.iter().position(is_full) else { return 0 };
        let above = &self.lines[..first];
        // Spreadsheets pad a title with delimiters.
        let is_title = |line: &Line| line.used <= 1 && (!in_table(line) || width > 2 || line.used == 0);
        let is_words = !self.lines[first].cells.iter().any(|cell| is_typed(cell, rules));
        let is_short =
            |line: &Line| !in_table(line) || is_title(line) || filled(line) <= width.div_ceil(2).max(2) && is_words;
        let has_titles = match self.heads_typed_columns(first, rules, options) {
            Some(true) => above.iter().all(is_short),
            None => above.iter().all(is_title) && agreeing > first.max(1),
            Some(false) => options.header == Some(false) && above.iter().all(|line| !in_table(line)),
        };
        if has_titles && !options.null_padding { first } else { 0 }
    }

    /// Whether a line has text where the lines below have another type; `None` if they have only text.
    fn heads_typed_columns(&self, first: usize, rules: &Rules, options: &TextOptions) -> Option<bool> {
        let (line, below) = self.lines[first..].split_first()?;
        if names_years(line) && below.first().is_some_and(|row| !names_years(row)) {
            return Some(true);
        }
        let is_value = |cell: &&Vec<u8>| !cell.is_empty() && !options.nulls.iter().any(|null| null.as_bytes() == *cell);
        let verdicts = line.cells.iter().enumerate().filter_map(|(column, head)| {
            let mut evidence = Evidence::new(rules);
            let values =
                below.iter().filter(|row| row.cells.len() >= line.used).filter_map(|row| row.cells.get(column));
            values.filter(is_value).for_each(|value| evidence.admit(value, rules));
            (evidence.is_typed() && is_value(&head)).then(|| {
                evidence.admit(head, rules);
                evidence.is_text()
            })
        });
        verdicts.reduce(|a, b| a || b)
    }

    fn has_header(&self, first: usize, rules: &Rules, options: &TextOptions) -> bool {
        let cells = &self.lines[first].cells;
        let is_named = |cell: &Vec<u8>| options.names.iter().any(|name| name.as_bytes().eq_ignore_ascii_case(cell));
        self.heads_typed_columns(first, rules, options).unwrap_or_else(|| match self.lines.len() - first {
            _ if !options.names.is_empty() => cells.iter().any(is_named),
            // Delimiters alone name nothing, and may be a row of NULLs.
            _ if cells.len() > 1 && self.lines[first].used == 0 => false,
            1 => !cells.iter().any(|cell| is_typed(cell, rules)),
            _ => true,
        })
    }

    fn names(&self, first: usize, header: Option<&Line>, options: &TextOptions) -> Result<Vec<String>, String> {
        let Some(line) = self.lines.get(first) else { return Ok(options.names.clone()) };
        let used = self.lines[first..].iter().map(|line| line.used).max().unwrap_or(0);
        let width = match header {
            _ if options.names_are_all => options.names.len(),
            _ if options.null_padding => line.cells.len().max(used),
            Some(header) => header.cells.len().min(used.max(2)),
            None => line.cells.len(),
        };
        if width > MOST_COLUMNS || width < options.names.len() {
            let most = if width > MOST_COLUMNS {
                format!("more than {MOST_COLUMNS}")
            } else {
                format!("fewer than the {} named", options.names.len())
            };
            return Err(format!("it has {most} columns"));
        }
        let digits = (width.max(2) - 1).ilog10() as usize + 1;
        Ok(unique_names((0..width).map(|column| {
            let head = header.and_then(|header| header.cells.get(column)).filter(|head| !head.is_empty());
            let name = options.names.get(column).cloned().or(head.map(|head| String::from_utf8_lossy(head).into()));
            name.unwrap_or_else(|| format!("column{column:0digits$}"))
        })))
    }
}
