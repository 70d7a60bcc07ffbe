//! Parses a block of JSON records into one flat list of tokens, which point into the text. Numbers stay as they are
//! written, so no digit is lost before a column's type is known.

use std::borrow::Cow;
use std::ops::Range;

use crate::storage::text::Fault;

const MOST_DEPTH: usize = 64;
/// What a token takes at most, in a list that doubles.
pub const TOKEN_BYTES: usize = 2 * size_of::<Token>();

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Null,
    Boolean,
    Number,
    String,
    EscapedString,
    Array,
    /// Its keys and values follow in turn.
    Object,
}

#[derive(Clone, Copy)]
struct Token {
    kind: Kind,
    start: u32,
    end: u32,
    /// The token after this one and all inside it.
    next: u32,
}

pub struct Tape<'a> {
    text: &'a [u8],
    tokens: Vec<Token>,
    /// The first token of each whole record.
    pub records: Vec<u32>,
    /// The length of those records.
    pub end: usize,
    /// Whether the array around the records has ended.
    pub is_closed: bool,
}

enum Stop {
    /// The text ends within a record.
    Unfinished,
    Expected(&'static str, usize),
    TooDeep,
}

impl<'a> Tape<'a> {
    /// `in_array` says that the records are the items of one array.
    pub fn parse(text: &'a [u8], in_array: bool) -> Result<Self, Fault> {
        let tokens = Vec::with_capacity(text.len().min(1 << 20) / 8);
        let mut tape = Self { text, tokens, records: Vec::new(), end: 0, is_closed: false };
        loop {
            let (start, first) = (tape.skip_space(tape.end), tape.tokens.len() as u32);
            tape.end = start;
            let parsed = match text.get(start) {
                None => return Ok(tape),
                Some(b',') if in_array => Ok(start + 1),
                Some(b']') if in_array && !std::mem::replace(&mut tape.is_closed, true) => Ok(start + 1),
                Some(_) if tape.is_closed => Err(Stop::Expected("nothing after the array", start)),
                Some(b'{') => tape.value(start, 0).inspect(|_| tape.records.push(first)),
                Some(_) => Err(Stop::Expected("an object for each row", start)),
            };
            tape.end = match parsed {
                Ok(end) => end,
                Err(Stop::Unfinished) => return Ok(tape),
                Err(Stop::TooDeep) => {
                    return Err(Fault::new(start, format_args!("the row nests more than {MOST_DEPTH} deep")));
                }
                Err(Stop::Expected(what, at)) => {
                    let found = String::from_utf8_lossy(&text[at..text.len().min(at + 20)]);
                    return Err(Fault::new(
                        start,
                        format_args!("malformed JSON: expected {what}, but found {found:?}"),
                    ));
                }
            };
        }
    }

    /// At least the number of tokens in `text`: one mark outside the strings comes with each.
    pub fn most_tokens(text: &[u8]) -> usize {
        let (mut marks, mut at) = (0, 0);
        while let Some(byte) = text.get(at) {
            marks += usize::from(matches!(byte, b'{' | b'}' | b'[' | b',' | b':'));
            at += 1;
            if *byte == b'"' {
                let Ok((_, end)) = end_of_string(text, at) else { break };
                at = end + 1;
            }
        }
        marks
    }

    #[inline(always)]
    fn skip_space(&self, mut at: usize) -> usize {
        while matches!(self.text.get(at), Some(b' ' | b'\n' | b'\r' | b'\t')) {
            at += 1;
        }
        at
    }

    /// The next byte that is not space, and its offset.
    #[inline(always)]
    fn peek(&self, at: usize) -> Result<(u8, usize), Stop> {
        let at = self.skip_space(at);
        self.text.get(at).map(|&byte| (byte, at)).ok_or(Stop::Unfinished)
    }

    #[inline(always)]
    fn push(&mut self, kind: Kind, bytes: Range<usize>) {
        self.tokens.push(Token {
            kind,
            start: bytes.start as u32,
            end: bytes.end as u32,
            next: self.tokens.len() as u32 + 1,
        });
    }

    /// Each of these parses what starts at `at`, and returns its end.
    #[inline(always)]
    fn value(&mut self, at: usize, depth: usize) -> Result<usize, Stop> {
        match self.peek(at)? {
            (b'"', at) => self.string(at),
            (b'{', at) => self.container(Kind::Object, b'}', at, depth),
            (b'[', at) => self.container(Kind::Array, b']', at, depth),
            (_, at) => self.word(at),
        }
    }

    fn container(&mut self, kind: Kind, closing: u8, start: usize, depth: usize) -> Result<usize, Stop> {
        if depth == MOST_DEPTH {
            return Err(Stop::TooDeep);
        }
        let token = self.tokens.len();
        self.push(kind, start..start);
        let (mut byte, mut at) = self.peek(start + 1)?;
        while byte != closing {
            if kind == Kind::Object {
                let end =
                    if byte == b'"' { self.string(at) } else { Err(Stop::Expected("a key in double quotes", at)) }?;
                (byte, at) = self.peek(end)?;
                at = if byte == b':' { at + 1 } else { return Err(Stop::Expected("a colon", at)) };
            }
            let end = self.value(at, depth + 1)?;
            (byte, at) = match self.peek(end)? {
                (b',', comma) => self.peek(comma + 1)?,
                (byte, at) if byte == closing => (byte, at),
                (_, at) => return Err(Stop::Expected("a comma or a closing bracket", at)),
            };
        }
        (self.tokens[token].end, self.tokens[token].next) = (at as u32 + 1, self.tokens.len() as u32);
        Ok(at + 1)
    }

    #[inline(always)]
    fn string(&mut self, start: usize) -> Result<usize, Stop> {
        let (kind, at) = end_of_string(self.text, start + 1)?;
        self.push(kind, start + 1..at);
        Ok(at + 1)
    }

    #[inline(always)]
    fn word(&mut self, start: usize) -> Result<usize, Stop> {
        let rest = &self.text[start..];
        let len = rest.iter().position(|&byte| matches!(byte, b',' | b'}' | b']' | ..=b' ')).ok_or(Stop::Unfinished)?;
        let kind = match &rest[..len] {
            number if is_number(number) => Kind::Number,
            b"null" => Kind::Null,
            b"true" | b"false" => Kind::Boolean,
            // Not JSON, but what Python and DuckDB write.
            word if is_not_finite(word) => Kind::Number,
            _ => return Err(Stop::Expected("a value", start)),
        };
        self.push(kind, start..start + len);
        Ok(start + len)
    }

    #[inline(always)]
    pub fn kind(&self, token: u32) -> Kind {
        self.tokens[token as usize].kind
    }

    /// Where a value is written, without a string's quotes.
    #[inline(always)]
    pub fn span(&self, token: u32) -> Range<usize> {
        let Token { start, end, .. } = self.tokens[token as usize];
        start as usize..end as usize
    }

    /// A string's contents, or the JSON of any other value.
    #[inline(always)]
    pub fn text(&self, token: u32) -> Result<Cow<'a, [u8]>, Fault> {
        let span = self.span(token);
        if self.kind(token) != Kind::EscapedString {
            return Ok(self.text[span].into());
        }
        let decoded = serde_json::from_slice::<String>(&self.text[span.start - 1..=span.end]);
        decoded
            .map(|text| text.into_bytes().into())
            .map_err(|_| Fault::new(span.start, "malformed JSON: a string has an invalid escape"))
    }

    /// The items of an array, or the keys of an object, each of which has its value as the next token.
    #[inline(always)]
    pub fn inside(&self, token: u32) -> impl Iterator<Item = u32> {
        let Token { kind, next: end, .. } = self.tokens[token as usize];
        let (mut next, key) = (token + 1, u32::from(kind == Kind::Object));
        std::iter::from_fn(move || {
            (next < end).then(|| {
                let item = next;
                next = self.tokens[(item + key) as usize].next;
                item
            })
        })
    }
}

/// The kind and the closing quote of the string whose contents start `at`.
#[inline(always)]
fn end_of_string(text: &[u8], mut at: usize) -> Result<(Kind, usize), Stop> {
    let mut kind = Kind::String;
    loop {
        at += text.get(at..).and_then(find_special).ok_or(Stop::Unfinished)?;
        match text[at] {
            b'"' => return Ok((kind, at)),
            b'\\' => (at, kind) = (at + 2, Kind::EscapedString),
            _ => return Err(Stop::Expected("a closing quote", at)),
        }
    }
}

/// The first quote, backslash or line feed. Most strings are short, so the first words are tested in place.
#[inline(always)]
fn find_special(text: &[u8]) -> Option<usize> {
    const ONES: u64 = u64::from_le_bytes([1; 8]);
    for (index, &word) in text.as_chunks::<8>().0.iter().take(4).enumerate() {
        let unlike = |byte: u8| u64::from_le_bytes(word) ^ (ONES * u64::from(byte));
        let zeros = |bytes: u64| bytes.wrapping_sub(ONES) & !bytes;
        let found = (zeros(unlike(b'"')) | zeros(unlike(b'\\')) | zeros(unlike(b'\n'))) & (ONES << 7);
        if found != 0 {
            return Some(index * 8 + found.trailing_zeros() as usize / 8);
        }
    }
    memchr::memchr3(b'"', b'\\', b'\n', text)
}

pub fn is_not_finite(word: &[u8]) -> bool {
    matches!(word, b"NaN" | b"Infinity" | b"-Infinity")
}

#[inline(always)]
fn is_number(word: &[u8]) -> bool {
    fn after_digits(text: &[u8]) -> Option<&[u8]> {
        let digits = text.iter().take_while(|byte| byte.is_ascii_digit()).count();
        (digits > 0).then(|| &text[digits..])
    }
    let whole = after_digits(word.strip_prefix(b"-").unwrap_or(word));
    let fraction = whole.and_then(|rest| rest.strip_prefix(b".").map_or(Some(rest), after_digits));
    match fraction {
        Some([b'e' | b'E', b'+' | b'-', digits @ ..] | [b'e' | b'E', digits @ ..]) => after_digits(digits) == Some(&[]),
        rest => rest == Some(&[]),
    }
}
