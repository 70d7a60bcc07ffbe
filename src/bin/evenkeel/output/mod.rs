//! Writes results to standard output, for people or for programs. Invariant: no control character of the data reaches
//! a terminal, in any format.

mod printable;
mod progress;
mod table;

use std::fmt::Display;
use std::fs::File;
use std::io::{self, BufWriter, IsTerminal, Write};
use std::os::fd::AsFd;

use evenkeel::{Profile, Progress, Query, ResultKind, Rows, TextFormat};

use self::printable::printable_lines;
pub use self::printable::{is_printable, printable};
use self::progress::ProgressBar;
use self::table::Layout;
use crate::{Error, Result, interrupt};

const BUFFER_BYTES: usize = 64 << 10;
/// Unless told otherwise, a table shows all of so many rows, and of more only the two ends.
const WHOLE_ROWS: usize = 100;
const END_ROWS: usize = 20;

#[derive(Clone, clap::Args)]
#[group(skip)]
pub struct Options {
    /// How results are written
    #[arg(long, value_enum, ignore_case = true, default_value_t = Format::Table)]
    pub format: Format,
    /// Leave out the column names
    #[arg(long)]
    pub no_header: bool,
    /// Most rows that a table shows; 0 shows all [default: all of 100, else 40]
    #[arg(long, value_name = "N")]
    pub max_rows: Option<usize>,
    /// Width that tables are cut to; 0 cuts nothing [default: the window's]
    #[arg(long, value_name = "N")]
    pub max_width: Option<usize>,
    /// In CSV, put ' before text that a spreadsheet would run as a formula
    #[arg(long)]
    escape_formulas: bool,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Format {
    /// Aligned columns
    #[value(alias = "box")]
    Table,
    /// Each value on a line of its own, uncut
    Line,
    /// Every row; NULL is an empty field, and an empty text is ""
    Csv,
    /// The same, with tabs
    Tsv,
    /// One array of objects
    Json,
    /// An object on each line
    #[value(alias = "ndjson", alias = "jsonlines")]
    Jsonl,
    /// A table in GitHub's Markdown
    #[value(alias = "md")]
    Markdown,
}

pub struct Output {
    pub options: Options,
    out: BufWriter<Stdout>,
}

/// Standard output, without the search for line ends that `io::Stdout` makes in all that it writes.
struct Stdout {
    file: File,
    is_terminal: bool,
    /// Shown until the first of the result is.
    bar: Option<ProgressBar>,
}

impl Write for Stdout {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if !self.is_terminal {
            return interrupt::unless_pending(|| self.file.write_all(bytes)).map(|()| bytes.len());
        }
        self.bar = None;
        // A terminal is slow, and a piece of a result would keep it busy long after Ctrl-C.
        for part in printable_lines(&String::from_utf8_lossy(bytes)).as_bytes().chunks(BUFFER_BYTES) {
            interrupt::unless_pending(|| self.file.write_all(part))?;
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Output {
    pub fn new(options: Options) -> io::Result<Self> {
        let file = File::from(io::stdout().as_fd().try_clone_to_owned()?);
        Ok(Self {
            options,
            out: BufWriter::with_capacity(BUFFER_BYTES, Stdout { is_terminal: file.is_terminal(), file, bar: None }),
        })
    }

    /// Runs a statement and writes its result, with a progress bar until then if a terminal shows both.
    pub fn run(&mut self, mut query: Query, written: impl FnOnce(&Rows), failed: impl Fn(Profile)) -> Result<()> {
        let stdout = self.out.get_mut();
        if stdout.is_terminal && io::stderr().is_terminal() && std::env::var("TERM").is_ok_and(|name| name != "dumb") {
            let progress = Progress::default();
            query = query.report_to(&progress);
            stdout.bar = Some(ProgressBar::start(progress)?);
        }
        let result = query.run_noting_failure(failed).map_err(Error::from).and_then(|mut rows| {
            let result = self.write(&mut rows, self.options.max_rows);
            written(&rows);
            result
        });
        self.out.get_mut().bar = None;
        result
    }

    /// Shows every row.
    pub fn listing(&mut self, rows: &mut Rows) -> Result<()> {
        self.write(rows, Some(0))
    }

    pub fn text(&mut self, text: &str) -> Result<()> {
        writeln!(self.out, "{}", printable_lines(text))?;
        Ok(self.out.flush()?)
    }

    fn write(&mut self, rows: &mut Rows, max_rows: Option<usize>) -> Result<()> {
        let Options { format, no_header, escape_formulas, .. } = self.options;
        let text_format = match (rows.kind(), format) {
            (ResultKind::Command, _) => return Ok(()),
            (ResultKind::Explain, Format::Table | Format::Line) => return self.plan(rows),
            (_, Format::Table | Format::Line) => return self.for_people(rows, max_rows),
            (_, Format::Csv | Format::Tsv) => {
                TextFormat::Csv { header: !no_header, tabs: format == Format::Tsv, escape_formulas }
            }
            (_, Format::Json) => TextFormat::Json,
            (_, Format::Jsonl) => TextFormat::JsonLines,
            (_, Format::Markdown) => TextFormat::Markdown { header: !no_header },
        };
        let written = rows.write_text(&mut self.out, text_format);
        Ok(written.and(self.out.flush())?)
    }

    fn plan(&mut self, rows: &mut Rows) -> Result<()> {
        let cells = rows.preview(usize::MAX, 0, usize::MAX)?.rows;
        cells.iter().flatten().flatten().try_for_each(|cell| self.text(cell.trim_end()))
    }

    fn for_people(&mut self, rows: &mut Rows, max_rows: Option<usize>) -> Result<()> {
        let (whole, first, last) = match max_rows {
            None => (WHOLE_ROWS, END_ROWS, END_ROWS),
            Some(0) => (usize::MAX, usize::MAX, 0),
            Some(rows) => (rows, rows.div_ceil(2), rows / 2),
        };
        let is_table = self.options.format == Format::Table;
        let width = self.width().filter(|_| is_table).unwrap_or(usize::MAX);
        // Accents and joined emoji take several characters for one place.
        let mut preview = rows.preview(whole - last, last, width.saturating_mul(8))?;
        let gap = (preview.count > whole as u64).then(|| {
            preview.rows.drain(first..whole - last);
            first
        });
        let numeric = rows.schema().fields().iter().map(|field| field.data_type().is_numeric()).collect();
        let layout = Layout { preview, numeric, gap, header: !self.options.no_header };
        self.text(&if is_table { layout.table(width) } else { layout.lines() })
    }

    fn width(&self) -> Option<usize> {
        self.options.max_width.or_else(window_width).filter(|&width| width > 0)
    }
}

/// Writes a line to standard error. Messages quote data, so they too are made safe.
pub fn note(message: impl Display) {
    writeln!(io::stderr(), "{}", printable_lines(&message.to_string())).ok();
}

/// Whether the reader has all that it wants, as `head` does.
pub fn is_closed_pipe(error: &Error) -> bool {
    error.downcast_ref().map(io::Error::kind) == Some(io::ErrorKind::BrokenPipe)
}

fn window_width() -> Option<usize> {
    Some(rustix::termios::tcgetwinsize(io::stdout()).ok()?.ws_col.into()).filter(|&width| width > 0)
}
