//! Cuts a stream of SQL into statements, handing each on as soon as its `;` has arrived.

use std::io::{self, BufRead};

use crate::error::{Result, error};
use crate::sql::{MAX_STATEMENT_BYTES, blank_length, statement_end};

/// The statements of a script, read as they are needed. A `;` in quotes or a comment ends nothing, and the last
/// statement needs none.
#[derive(Debug)]
pub struct Statements<R> {
    /// `None` once it has ended or failed.
    input: Option<R>,
    /// Input up to its latest `;`, of which the first `taken` bytes have been handed on.
    text: String,
    taken: usize,
    /// Input after that, which may end inside a character.
    tail: Vec<u8>,
}

/// A step of a script for a shell. Made by [`Statements::steps`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ScriptStep {
    /// The line on which it starts, counted from 1.
    pub line: usize,
    /// The character of that line at which it starts, counted from 1.
    pub column: usize,
    /// A statement or, if it starts with a dot, a command to the shell.
    pub text: String,
}

impl<R: BufRead> Statements<R> {
    /// Reads from `input`; for a text, pass its bytes.
    pub fn new(input: R) -> Self {
        Self { input: Some(input), text: String::new(), taken: 0, tail: Vec::new() }
    }

    /// Reads as a shell does: what starts with a dot ends with its line, and comments between steps are left out.
    pub fn steps(mut self) -> impl Iterator<Item = Result<ScriptStep>> {
        let mut next = (1, 1);
        let pieces = std::iter::from_fn(move || self.next_piece(true));
        let steps = pieces.map(move |piece| {
            let piece = piece?;
            let (blank, text) = piece.split_at(blank_length(&piece));
            let (line, column) = place_after(next, blank);
            next = place_after((line, column), text);
            Ok((!text.is_empty()).then(|| ScriptStep { line, column, text: text.to_owned() }))
        });
        steps.filter_map(Result::transpose)
    }

    fn next_piece(&mut self, has_commands: bool) -> Option<Result<String>> {
        loop {
            let rest = &self.text[self.taken..];
            let end = match has_commands.then(|| blank_length(rest)).filter(|&start| rest[start..].starts_with('.')) {
                Some(start) => rest[start..].find('\n').map(|length| start + length),
                None => statement_end(rest),
            };
            if let Some(end) = end {
                self.taken += end;
                return Some(Ok(rest[..end].to_owned()));
            }
            let Some(input) = self.input.take() else {
                self.taken = self.text.len();
                return (!rest.trim().is_empty()).then(|| Ok(rest.to_owned()));
            };
            if let Err(error) = self.read_more(input) {
                self.taken = self.text.len();
                return Some(Err(error));
            }
        }
    }

    /// Adds to `text` as far as another `;`, or the end of the input.
    fn read_more(&mut self, mut input: R) -> Result<()> {
        self.text.drain(..std::mem::take(&mut self.taken));
        loop {
            if self.text.len() + self.tail.len() > MAX_STATEMENT_BYTES {
                return Err(error!(Sql, "the statement is longer than the limit of {} MiB", MAX_STATEMENT_BYTES >> 20));
            }
            let arrived = match input.fill_buf() {
                Ok([]) => return self.take_tail(),
                Err(cause) if cause.kind() == io::ErrorKind::Interrupted => continue,
                arrived => arrived.map_err(|cause| error!(Io, "cannot read the SQL: {cause}"))?,
            };
            let end = memchr::memrchr(b';', arrived).map(|last| last + 1);
            let used = end.unwrap_or(arrived.len());
            self.tail.extend_from_slice(&arrived[..used]);
            input.consume(used);
            if end.is_some() {
                self.take_tail()?;
                self.input = Some(input);
                return Ok(());
            }
        }
    }

    fn take_tail(&mut self) -> Result<()> {
        self.text += str::from_utf8(&self.tail).map_err(|cause| error!(Sql, "the SQL is not UTF-8 text: {cause}"))?;
        self.tail.clear();
        Ok(())
    }
}

/// The line and column at which `text` ends, given those at which it starts.
fn place_after((line, column): (usize, usize), text: &str) -> (usize, usize) {
    match text.rsplit_once('\n') {
        Some((earlier, last)) => (line + earlier.matches('\n').count() + 1, last.chars().count() + 1),
        None => (line, column + text.trim_start_matches('\u{feff}').chars().count()),
    }
}

impl<R: BufRead> Iterator for Statements<R> {
    type Item = Result<String>;

    fn next(&mut self) -> Option<Result<String>> {
        self.next_piece(false)
    }
}
