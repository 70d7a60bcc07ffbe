//! Cuts a stream of SQL into statements, handing each on as soon as its `;` has arrived.

use std::io::{self, BufRead};

use crate::error::{Result, error};
use crate::sql::{MAX_STATEMENT_BYTES, statement_end};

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

impl<R: BufRead> Statements<R> {
    /// Reads from `input`; for a text, pass its bytes.
    pub fn new(input: R) -> Self {
        Self { input: Some(input), text: String::new(), taken: 0, tail: Vec::new() }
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

impl<R: BufRead> Iterator for Statements<R> {
    type Item = Result<String>;

    fn next(&mut self) -> Option<Result<String>> {
        loop {
            let rest = &self.text[self.taken..];
            if let Some(end) = statement_end(rest) {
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
}
