//! What the line editor must know of SQL: when an entry is finished, how it is coloured, and how it could go on.

use std::borrow::Cow;

use evenkeel::{Engine, Statements};
use rustyline::completion::{Completer, Pair};
use rustyline::highlight::{CmdKind, Highlighter};
use rustyline::hint::Hinter;
use rustyline::validate::{ValidationContext, ValidationResult, Validator};
use rustyline::{Context, Helper};

use super::complete::complete;
use super::tokens::{Kind, tokens};
use crate::names;

/// A longer entry is not coloured, since each key would draw all of it again.
const MOST_COLOURED_BYTES: usize = 8 << 10;

pub struct Editing<'a> {
    pub engine: &'a Engine,
}

/// The command that people mean by a word that they know from other shells.
pub fn command_for_word(entry: &str) -> Option<&'static str> {
    match entry.trim().trim_end_matches(';').to_lowercase().as_str() {
        "quit" | "exit" | "\\q" => Some(".quit"),
        "help" | "?" | "\\?" => Some(".help"),
        _ => None,
    }
}

fn is_finished(entry: &str) -> bool {
    // With a line break added, only a statement that was ended by its semicolon has one last.
    let last = Statements::new(format!("{entry}\n").as_bytes()).steps().map_while(Result::ok).last();
    last.is_none_or(|step| step.text.starts_with('.') || step.text.ends_with(';')) || command_for_word(entry).is_some()
}

impl Helper for Editing<'_> {}

impl Hinter for Editing<'_> {
    type Hint = String;
}

impl Validator for Editing<'_> {
    fn validate(&self, entry: &mut ValidationContext) -> rustyline::Result<ValidationResult> {
        Ok(if is_finished(entry.input()) { ValidationResult::Valid(None) } else { ValidationResult::Incomplete })
    }
}

impl Completer for Editing<'_> {
    type Candidate = Pair;

    fn complete(&self, entry: &str, cursor: usize, _: &Context) -> rustyline::Result<(usize, Vec<Pair>)> {
        Ok(complete(self.engine, entry, cursor))
    }
}

impl Highlighter for Editing<'_> {
    fn highlight<'a>(&self, entry: &'a str, _: usize) -> Cow<'a, str> {
        if entry.starts_with('.') || entry.len() > MOST_COLOURED_BYTES {
            return entry.into();
        }
        let coloured = tokens(entry).into_iter().map(|token| {
            let colour = match token.kind {
                Kind::Word if names::is_keyword(token.text) => "32",
                Kind::Text | Kind::Number => "33",
                Kind::Unfinished if token.text.starts_with('\'') => "33",
                Kind::Comment => "2",
                _ => return token.text.to_owned(),
            };
            format!("\x1b[{colour}m{}\x1b[0m", token.text)
        });
        coloured.collect()
    }

    fn highlight_char(&self, entry: &str, _: usize, change: CmdKind) -> bool {
        change == CmdKind::Other && entry.len() <= MOST_COLOURED_BYTES
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_entry_ends_with_a_bare_semicolon_or_a_command() {
        for entry in
            ["", " -- note", "select 1;", "select 1; /* ; */ -- note", ".read it's", "select 1;\n.tables", "exit"]
        {
            assert!(is_finished(entry), "{entry}");
        }
        for entry in
            ["select 1", "select ';", "select 1 -- ;", "select 1; select", "/* ;", "select 1\n.5", ".tables\nfrom t"]
        {
            assert!(!is_finished(entry), "{entry}");
        }
    }
}
