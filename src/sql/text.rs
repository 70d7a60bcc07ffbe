//! SQL as text: where a statement ends, and how an error points at a place in it.

use memchr::memmem;
use sqlparser::tokenizer::Location;

use crate::error::Error;

const PLACE_HEADING: &str = "\n  at line ";

/// The length of the first statement with its `;`, or `None` if the text holds no `;` outside quotes and comments.
pub fn statement_end(text: &str) -> Option<usize> {
    let bytes = text.as_bytes();
    let mut at = 0;
    loop {
        let rest = &bytes[at..];
        at += match rest {
            [] => return None,
            [b';', ..] => return Some(at + 1),
            [quote @ (b'\'' | b'"'), inside @ ..] => memchr::memchr(*quote, inside)? + 2,
            [b'e' | b'E', b'\'', inside @ ..] => escaped_string_length(inside)? + 2,
            [b'-', b'-', ..] => memchr::memchr(b'\n', rest)?,
            [b'/', b'*', ..] => comment_length(rest)?,
            [b'$', ..] => dollar_string_length(rest)?,
            _ => rest.iter().take_while(|&&byte| is_word_byte(byte) || byte == b'$').count().max(1),
        };
    }
}

/// The length of the spaces and whole comments that the text starts with.
pub fn blank_length(text: &str) -> usize {
    let mut rest = text;
    loop {
        rest = rest.trim_start_matches(|letter: char| letter.is_whitespace() || letter == '\u{feff}');
        let comment = match rest.as_bytes() {
            [b'-', b'-', ..] => Some(rest.find('\n').unwrap_or(rest.len())),
            [b'/', b'*', ..] => comment_length(rest.as_bytes()),
            _ => None,
        };
        let Some(length) = comment else { return text.len() - rest.len() };
        rest = &rest[length..];
    }
}

fn is_word_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || byte == b'_' || !byte.is_ascii()
}

fn escaped_string_length(inside: &[u8]) -> Option<usize> {
    let mut at = 0;
    loop {
        at += match inside.get(at..)? {
            [b'\\', ..] | [b'\'', b'\'', ..] => 2,
            [b'\'', ..] => return Some(at + 1),
            _ => 1,
        };
    }
}

/// Comments nest.
fn comment_length(text: &[u8]) -> Option<usize> {
    let (mut at, mut depth) = (2, 1);
    while depth > 0 {
        (at, depth) = match text.get(at..at + 2)? {
            b"/*" => (at + 2, depth + 1),
            b"*/" => (at + 2, depth - 1),
            _ => (at + 1, depth),
        };
    }
    Some(at)
}

/// The length of `$tag$...$tag$`, or of a parameter such as `$1`.
fn dollar_string_length(text: &[u8]) -> Option<usize> {
    let name_end = 1 + text[1..].iter().take_while(|&&byte| is_word_byte(byte)).count();
    if text.get(name_end) != Some(&b'$') {
        return Some(name_end);
    }
    let (tag, inside) = text.split_at(name_end + 1);
    Some(memmem::find(inside, tag)? + 2 * tag.len())
}

/// The byte offset of a place. The parser puts the end of the text on line 0.
pub fn offset(text: &str, place: Location) -> usize {
    let Some(lines_before) = (place.line as usize).checked_sub(1) else { return text.len() };
    let line_start: usize = text.split_inclusive('\n').take(lines_before).map(str::len).sum();
    let column = text[line_start..].char_indices().nth((place.column as usize).saturating_sub(1));
    column.map_or(text.len(), |(at, _)| line_start + at)
}

pub fn is_placed(error: &Error) -> bool {
    error.to_string().contains(PLACE_HEADING)
}

/// Adds the line of `text` with a caret under `place`, unless the error already points somewhere.
pub fn point_at(error: Error, text: &str, place: Location) -> Error {
    const SHOWN_EACH_SIDE: usize = 60;
    if is_placed(&error) {
        return error;
    }
    let (before, after) = text.split_at(offset(text, place));
    let line = before.matches('\n').count() + 1;
    let before = before.rsplit('\n').next().unwrap_or_default();
    let column = before.chars().count() + 1;
    let plain = |letter: char| if letter.is_control() { ' ' } else { letter };
    let before: String = before.chars().skip(column.saturating_sub(SHOWN_EACH_SIDE)).map(plain).collect();
    let after: String = after.lines().next().unwrap_or_default().chars().take(SHOWN_EACH_SIDE).map(plain).collect();
    let indent = " ".repeat(before.chars().count());
    Error::new(
        error.kind(),
        format_args!("{error}{PLACE_HEADING}{line}, column {column}:\n  {before}{after}\n  {indent}^"),
    )
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::error::error;

    #[test]
    fn a_statement_ends_at_the_first_bare_semicolon() {
        for first in [
            "select 1;",
            "select ';', 'it''s;', \"a;b\";",
            "select 1 -- not here;\n;",
            "select /* a /* b; */ c; */ 1;",
            r"select e'\';', e'a''\';', date'\';",
            "select $$;$$, $x$ $$; $x$, $1, a$b$;",
        ] {
            assert_eq!(statement_end(&format!("{first} select 2;")), Some(first.len()), "{first}");
            for cut in 0..first.len() {
                assert_eq!(statement_end(&first[..cut]), None, "{}", &first[..cut]);
            }
        }
    }

    #[test]
    fn the_caret_counts_characters_and_is_added_once() {
        let text = "select 1,\n\t'é', oops\nfrom t";
        let error = point_at(error!(Sql, "bad"), text, Location::new(2, 7));
        let error = point_at(error, text, Location::new(1, 1));
        assert_eq!(error.to_string(), "bad\n  at line 2, column 7:\n   'é', oops\n        ^");
    }
}
