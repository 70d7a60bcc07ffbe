//! LIKE and the other tests for a piece of text.

use arrow::buffer::BooleanBuffer;
use memchr::memmem::Finder;

use super::call::Call;
use super::text::{find, is_char_start};
use super::{Entry, entry};
use crate::error::{Result, error};
use crate::expr::{CompareOp, Expr};
use crate::vector::DataType::*;
use crate::vector::simd::simd;
use crate::vector::{Scalar, Texts, View, mask};

pub const ENTRIES: &[Entry] = &[
    entry(
        "like like_escape(s text, pattern text, escape text?)",
        "LIKE: `%` matches any characters and `_` any one. | 'a_c' LIKE 'a!_%' ESCAPE '!' => true",
        like,
    ),
    entry(
        "ilike ilike_escape(s text, pattern text, escape text?)",
        "LIKE, ignoring case. | 'École' ILIKE 'é%' => true",
        |c| {
            let lowered = c.args.iter().map(|arg| c.bind("lower", [arg.clone()])).collect::<Result<_>>()?;
            like(c.with_args(lowered))
        },
    ),
    entry("contains(s text, part text)", "Whether `part` occurs in `s`. | contains('keel', 'ee') => true", |c| {
        has_piece(c, true, true, |text, part| find(text, part).is_some())
    }),
    entry(
        "starts_with prefix ^@(s text, part text)",
        "Whether `s` starts with `part`. | starts_with('keel', 'k') => true",
        |c| has_piece(c, false, true, <[u8]>::starts_with),
    ),
    entry(
        "ends_with suffix(s text, part text)",
        "Whether `s` ends with `part`. | ends_with('keel', 'k') => false",
        |c| has_piece(c, true, false, <[u8]>::ends_with),
    ),
];

fn like(c: Call) -> Result<Expr> {
    let escape = if c.args.len() > 2 { c.constant_text(2) } else { Some("") };
    let Some(tokens) = c.constant_text(1).zip(escape).and_then(|(pattern, escape)| tokens(pattern, escape).ok()) else {
        if c.args.len() == 2 {
            return c.each(Boolean, |row| tokens(row.text(1), "").is_ok_and(|tokens| walk(&tokens, row.bytes(0))));
        }
        return c.each(Boolean, |row| tokens(row.text(1), row.text(2)).map(|tokens| walk(&tokens, row.bytes(0))));
    };
    if let Some(whole) = tokens.iter().map(Token::byte).collect::<Option<Vec<u8>>>() {
        let whole = Expr::literal(Scalar::Bytes(whole.into()), Text);
        return Ok(Expr::compare(CompareOp::Eq, c.arg(0), whole).folded());
    }
    let pattern = Pattern::new(tokens);
    c.tests(move |texts| pattern.test(texts))
}

fn has_piece(c: Call, any_before: bool, any_after: bool, test: fn(&[u8], &[u8]) -> bool) -> Result<Expr> {
    let Some(piece) = c.constant_text(1) else {
        return c.each(Boolean, move |row| test(row.bytes(0), row.bytes(1)));
    };
    let tokens = any_before.then_some(Token::Any).into_iter().chain(piece.bytes().map(Token::Byte));
    let pattern = Pattern::new(tokens.chain(any_after.then_some(Token::Any)).collect());
    c.tests(move |texts| pattern.test(texts))
}

#[derive(Clone, Copy, PartialEq)]
enum Token {
    Byte(u8),
    /// `_`
    One,
    /// `%`
    Any,
}

impl Token {
    fn byte(&self) -> Option<u8> {
        if let Self::Byte(byte) = self { Some(*byte) } else { None }
    }
}

fn tokens(pattern: &str, escape: &str) -> Result<Vec<Token>> {
    if escape.chars().count() > 1 {
        return Err(error!(Value, "the escape '{escape}' is more than one character"));
    }
    let (mut tokens, mut chars) = (Vec::with_capacity(pattern.len()), pattern.chars());
    while let Some(next) = chars.next() {
        let escaped = escape.starts_with(next);
        let dangling = || error!(Value, "the pattern '{pattern}' ends with its escape character");
        match if escaped { chars.next().ok_or_else(dangling)? } else { next } {
            '%' if !escaped => tokens.push(Token::Any),
            '_' if !escaped => tokens.push(Token::One),
            plain => tokens.extend(plain.encode_utf8(&mut [0; 4]).bytes().map(Token::Byte)),
        }
    }
    Ok(tokens)
}

/// Matches any pattern. After a mismatch only the latest `%` need take one more character.
fn walk(tokens: &[Token], text: &[u8]) -> bool {
    let after_char = |at: usize| at + 1 + text[at + 1..].iter().take_while(|&&byte| !is_char_start(byte)).count();
    let (mut token, mut at, mut retry) = (0, 0, None);
    while at < text.len() {
        (token, at) = match (tokens.get(token), retry) {
            (Some(Token::Any), _) if token + 1 == tokens.len() => return true,
            (Some(Token::Any), _) => *retry.insert((token + 1, at)),
            (Some(Token::One), _) => (token + 1, after_char(at)),
            (Some(Token::Byte(byte)), _) if *byte == text[at] => (token + 1, at + 1),
            (_, Some((token, at))) => *retry.insert((token, after_char(at))),
            (_, None) => return false,
        };
    }
    tokens[token..].iter().all(|token| *token == Token::Any)
}

/// A pattern with at least one wildcard, as the runs of plain bytes between its wildcards.
struct Pattern {
    prefix: Vec<u8>,
    middles: Vec<Finder<'static>>,
    suffix: Vec<u8>,
    /// The whole pattern, if it has a `_` and so finding the runs is not enough.
    counted: Option<Vec<Token>>,
}

impl Pattern {
    fn new(tokens: Vec<Token>) -> Self {
        let runs = tokens.split(|token| token.byte().is_none());
        let mut runs = runs.map(|run| run.iter().filter_map(Token::byte).collect::<Vec<u8>>());
        let (prefix, suffix) = (runs.next().unwrap_or_default(), runs.next_back().unwrap_or_default());
        let middles = runs.filter(|run| !run.is_empty()).map(|run| Finder::new(&run).into_owned()).collect();
        Self { prefix, middles, suffix, counted: tokens.contains(&Token::One).then_some(tokens) }
    }

    #[inline]
    fn matches(&self, text: &[u8]) -> bool {
        // Comparing with nothing would still be a call.
        let text_after = if self.prefix.is_empty() { Some(text) } else { text.strip_prefix(&self.prefix[..]) };
        let inner = text_after
            .and_then(|rest| if self.suffix.is_empty() { Some(rest) } else { rest.strip_suffix(&self.suffix[..]) });
        let rest = inner.and_then(|inner| {
            self.middles.iter().try_fold(inner, |rest, run| Some(&rest[run.find(rest)? + run.needle().len()..]))
        });
        rest.is_some() && self.counted.as_ref().is_none_or(|tokens| walk(tokens, text))
    }

    fn test(&self, texts: &Texts) -> BooleanBuffer {
        let candidates = match self.middles.iter().max_by_key(|run| run.needle().len()) {
            Some(run) if self.prefix.is_empty() => rows_that_may_hold(texts, run),
            _ => {
                // A view holds the first four bytes.
                let known = self.prefix.len().min(4);
                let (start, bits) = (u128::of(&self.prefix[..known], 0, 0) >> 32, (1u64 << (8 * known)) - 1);
                mask::to_rows(
                    &simd!(mask::test(&texts.views, |view| (view >> 32) as u32 & bits as u32 == start as u32)),
                )
            }
        };
        mask::from_rows(candidates.into_iter().filter(|&row| self.matches(texts.get(row as usize))), texts.len())
    }
}

/// All rows that hold `run`, and perhaps others. Where values follow one another in a heap, as they do in a page of a
/// file, one search covers many of them.
fn rows_that_may_hold(texts: &Texts, run: &Finder) -> Vec<u32> {
    /// Searching this many unused bytes costs about as much as starting another search.
    const MAX_GAP: usize = 128;
    let (views, mut rows, mut first) = (&texts.views[..], Vec::new(), 0);
    while first < views.len() {
        if views[first].is_inline() {
            rows.extend((views[first].length() >= run.needle().len()).then_some(first as u32));
            first += 1;
            continue;
        }
        let (heap, mut end) = (views[first].heap(), views[first].offset());
        let neighbours = views[first..].iter().take_while(|view| {
            let follows = !view.is_inline() && view.heap() == heap && view.offset().wrapping_sub(end) <= MAX_GAP;
            end = if follows { view.offset() + view.length() } else { end };
            follows || view.is_inline()
        });
        let after = first + neighbours.count();
        let bytes = &texts.heaps[heap][..end];
        let find = |from: usize| run.find(&bytes[from..]).map_or(usize::MAX, |at| from + at);
        let mut hit = find(views[first].offset());
        for (row, view) in (first as u32..).zip(&views[first..after]) {
            if view.is_inline() {
                rows.extend((view.length() >= run.needle().len()).then_some(row));
            } else if hit < view.offset() + view.length() {
                rows.push(row);
                hit = find(view.offset() + view.length());
            }
        }
        first = after;
    }
    rows
}
