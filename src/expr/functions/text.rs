//! Functions of text. Lengths and positions count code points, from 1.

use std::ops::Range;

use memchr::memmem;
use unicode_normalization::UnicodeNormalization;
use unicode_normalization::char::is_combining_mark;

use super::call::{Call, text_literal};
use super::{Entry, entry};
use crate::error::{Result, error};
use crate::expr::rows::{Output, Row};
use crate::expr::{Expr, Op};
use crate::runtime::unwind_if_cancelled;
use crate::vector::DataType::*;
use crate::vector::simd::{self, simd};
use crate::vector::{MAX_TEXT_BYTES, Physical, Texts, View};

pub const ENTRIES: &[Entry] = &[
    entry("||(a any, b any)", "Joins two texts, blobs or lists; other types become text. | 'n' || 1 => n1", |c| {
        let ty = match (c.ty(0), c.ty(1)) {
            (List(_), List(_) | Null) | (Null, List(_)) => return super::lists::concat(c),
            (Binary, Binary) => Binary,
            _ => Text,
        };
        let c = c.cast_all(&ty)?;
        let parts = c.args.iter().flat_map(|arg| {
            if matches!(&arg.op, Op::Call(inner) if inner.name == "||") { arg.args.clone() } else { vec![arg.clone()] }
        });
        let parts = parts.collect();
        c.with_args(parts).writes(ty, |row, out| (0..row.width()).for_each(|arg| append(out, row.bytes(arg))))
    }),
    entry(
        "concat(first any, others any*)",
        "Joins the arguments that are not NULL. | concat('a', NULL, 1) => a1",
        |c| {
            if matches!(c.ty(0), List(_)) {
                return c.bind("list_concat", c.args.clone());
            }
            c.cast_all(&Text)?.seeing_nulls().writes(Text, |row, out| join(row, 0, b"", out))
        },
    ),
    entry(
        "concat_ws(separator text, first any, others any*)",
        "As concat, with a separator. | concat_ws('-', 1, NULL, 2) => 1-2",
        |c| {
            let joined = |arg: &Expr| {
                if matches!(arg.ty, List(_)) {
                    c.bind("array_to_string", [arg.clone(), c.arg(0)])
                } else {
                    Ok(arg.clone())
                }
            };
            let args = c.args.iter().map(joined).collect::<Result<_>>()?;
            c.with_args(args)
                .cast_all(&Text)?
                .seeing_nulls()
                .writes(Text, |row, out| (!row.is_null(0)).then(|| join(row, 1, row.bytes(0), out)))
        },
    ),
    entry("length len char_length character_length(s text)", "The number of characters. | length('žena') => 4", |c| {
        c.kernel(BigInt, |rows| {
            let values = rows.values(0);
            rows.result(match values.as_texts() {
                texts if texts.is_plainly_ascii() => byte_lengths(texts),
                texts => simd::collect(texts.iter().map(|text| char_count(text) as i32)),
            })
        })
    }),
    entry("strlen octet_length(s text)", "The number of bytes. | strlen('žena') => 5", byte_length),
    entry("octet_length(b blob)", "The number of bytes. | octet_length('\\xAA'::BLOB) => 1", byte_length),
    entry("bit_length(s text)", "The number of bits. | bit_length('ab') => 16", |c| {
        c.each(BigInt, |row| row.bytes(0).len() * 8)
    }),
    entry("lower lcase(s text)", "In lower case. | lower('ÉA') => éa", |c| {
        change_case(c, b'A', |c| c.to_lowercase().next())
    }),
    entry("upper ucase(s text)", "In upper case. | upper('éa') => ÉA", |c| {
        let upper = |c: char| {
            if c == 'ß' { Some('ẞ') } else { c.to_uppercase().next().filter(|_| c.to_uppercase().len() == 1) }
        };
        change_case(c, b'a', upper)
    }),
    entry(
        "strip_accents(s text)",
        "Without accents and other combining marks. | strip_accents('žéna') => zena",
        |c| {
            c.writes(Text, |row, out| match row.text(0) {
                text if text.is_ascii() => out.extend_from_slice(text.as_bytes()),
                text => out.extend(text.nfd().filter(|&c| !is_combining_mark(c)).nfc().collect::<String>().bytes()),
            })
        },
    ),
    entry(
        "substring substr(s text, start integer, length integer?)",
        "A part of `s`. A negative `start` counts from the end. | substring('evenkeel', 5, 3) => kee",
        substring,
    ),
    entry(
        "left(s text, n integer)",
        "The first `n` characters, or all but the last `-n`. | left('keel', -1) => kee",
        |c| c.slices(|text, row| 0..char_offset(text, from_either_end(text, row.int(1)))),
    ),
    entry(
        "right(s text, n integer)",
        "The last `n` characters, or all but the first `-n`. | right('keel', 3) => eel",
        |c| {
            c.slices(|text, row| match row.int(1) {
                0 => 0..0,
                count => char_offset(text, from_either_end(text, count.saturating_neg()))..text.len(),
            })
        },
    ),
    entry(
        "trim btrim(s text, characters text?)",
        "Without spaces, or those characters, at either end. | trim('xxaxx', 'x') => a",
        |c| c.slices(|text, row| trim(text, row, true, true)),
    ),
    entry("ltrim(s text, characters text?)", "As trim, at the start. | ltrim('  a') => a", |c| {
        c.slices(|text, row| trim(text, row, true, false))
    }),
    entry("rtrim(s text, characters text?)", "As trim, at the end. | rtrim('a.,', ',.') => a", |c| {
        c.slices(|text, row| trim(text, row, false, true))
    }),
    entry(
        "split_part(s text, separator text, n integer)",
        "The `n`th part, from the end if negative; empty if there is none. | split_part('a/b/c', '/', 2) => b",
        |c| c.slices(|text, row| split_part(text, row.bytes(1), row.int(2)).unwrap_or(0..0)),
    ),
    entry(
        "strpos instr position(s text, part text)",
        "Where `part` first occurs, or 0. | strpos('keel', 'e') => 2",
        |c| c.each(BigInt, |row| find(row.bytes(0), row.bytes(1)).map_or(0, |at| char_count(&row.bytes(0)[..at]) + 1)),
    ),
    entry(
        "replace(s text, old text, new text)",
        "With every `old` replaced. | replace('keel', 'e', 'o') => kool",
        |c| {
            let may_grow = c.constant_text(1).zip(c.constant_text(2)).is_none_or(|(old, new)| new.len() > old.len());
            if may_grow {
                return c.writes(Text, |row, out| {
                    let count = if row.bytes(1).is_empty() { 0 } else { split(row.bytes(0), row.bytes(1)).count() - 1 };
                    row.allow(count, row.bytes(2).len()).map(|()| replace(row, out))
                });
            }
            c.writes(Text, replace)
        },
    ),
    entry(
        "translate(s text, old text, new text)",
        "With each character of `old` replaced by its match in `new`, or dropped. | translate('keel', 'kl', 'f') => fee",
        |c| {
            c.each(Text, |row| {
                let (old, new) = (row.text(1), row.text(2));
                let swap = |c| old.chars().position(|known| known == c).map_or(Some(c), |at| new.chars().nth(at));
                row.text(0).chars().filter_map(swap).collect::<String>()
            })
        },
    ),
    entry("reverse(s text)", "The characters in reverse order. | reverse('keel') => leek", |c| {
        use unicode_segmentation::UnicodeSegmentation;
        c.each(Text, |row| row.text(0).graphemes(true).rev().collect::<String>())
    }),
    entry("repeat(s text, times integer)", "`s` several times over. | repeat('ab', 2) => abab", |c| {
        c.each(Text, |row| {
            let (text, times) = (row.bytes(0), row.int(1).max(0) as usize);
            row.allow(times, text.len()).map(|()| text.repeat(times))
        })
    }),
    entry(
        "lpad(s text, length integer, fill text?)",
        "Filled at the start, or cut, to `length`. | lpad('7', 3, '0') => 007",
        |c| pad(c, true),
    ),
    entry(
        "rpad(s text, length integer, fill text?)",
        "Filled at the end, or cut, to `length`. | rpad('a', 4, 'xy') => axyx",
        |c| pad(c, false),
    ),
    entry("ascii(s text)", "The first code point, or 0. | ascii('A') => 65", |c| {
        c.each(Integer, |row| row.text(0).chars().next().map_or(0, u32::from))
    }),
    entry("unicode ord(s text)", "The first code point, or -1. | unicode('é') => 233", |c| {
        c.each(Integer, |row| row.text(0).chars().next().map_or(-1, |first| first as i32))
    }),
    entry("chr(code integer)", "The character with that code point. | chr(233) => é", |c| {
        c.each(Text, |row| {
            let character = u32::try_from(row.int(0)).ok().and_then(char::from_u32);
            character.map(String::from).ok_or_else(|| error!(Value, "{} is not a code point", row.int(0)))
        })
    }),
    entry(
        "levenshtein editdist3(a text, b text)",
        "How many edits turn `a` into `b`. | levenshtein('keel', 'kale') => 3",
        |c| c.each(BigInt, |row| strsim::generic_levenshtein(&Letters(row.text(0)), &Letters(row.text(1)))),
    ),
    entry(
        "hamming mismatches(a text, b text)",
        "At how many places texts of one length differ. | hamming('keel', 'feel') => 1",
        |c| {
            c.each(BigInt, |row| {
                strsim::hamming(row.text(0), row.text(1)).map_err(|_| error!(Value, "the texts differ in length"))
            })
        },
    ),
    entry("jaro_similarity(a text, b text)", "Jaro likeness, from 0 to 1. | jaro_similarity('ab', 'cd') => 0.0", |c| {
        likeness(c, |a, b| strsim::generic_jaro(&Letters(a), &Letters(b)))
    }),
    entry(
        "jaro_winkler_similarity(a text, b text)",
        "Jaro-Winkler likeness. | jaro_winkler_similarity('ab', 'ab') => 1.0",
        |c| likeness(c, |a, b| strsim::generic_jaro_winkler(&Letters(a), &Letters(b))),
    ),
];

/// An empty text is like nothing, not even itself.
fn likeness(c: Call, measure: fn(&str, &str) -> f64) -> Result<Expr> {
    c.each(Double, move |row| if row.bytes(0).is_empty() { 0.0 } else { measure(row.text(0), row.text(1)) })
}

#[inline(always)]
pub fn is_char_start(byte: u8) -> bool {
    byte as i8 >= -0x40
}

#[inline]
pub fn char_count(text: &[u8]) -> usize {
    if text.is_ascii() { text.len() } else { text.iter().filter(|&&byte| is_char_start(byte)).count() }
}

/// The bytes that the first `chars` characters take up.
#[inline]
pub fn char_offset(text: &[u8], chars: usize) -> usize {
    let bytes = chars.min(text.len());
    if text[..bytes].is_ascii() {
        return bytes;
    }
    (0..text.len()).filter(|&at| is_char_start(text[at])).nth(chars).unwrap_or(text.len())
}

/// The bytes of the characters from `start` up to `end`, counted from 0.
#[inline]
pub fn char_range(text: &[u8], start: usize, end: usize) -> Range<usize> {
    let start_byte = char_offset(text, start);
    let rest = &text[start_byte..];
    let chars = end.saturating_sub(start);
    start_byte..start_byte + if chars >= rest.len() { rest.len() } else { char_offset(rest, chars) }
}

/// `count` characters from the start or, if negative, from the end.
#[inline]
fn from_either_end(text: &[u8], count: i64) -> usize {
    if count >= 0 { count as usize } else { char_count(text).saturating_sub(count.unsigned_abs() as usize) }
}

fn byte_length(c: Call) -> Result<Expr> {
    c.kernel(BigInt, |rows| rows.result(byte_lengths(rows.values(0).as_texts())))
}

fn byte_lengths(texts: &Texts) -> Vec<i32> {
    simd::collect(texts.views.iter().map(|view| view.length() as i32))
}

fn join(row: Row, first: usize, separator: &[u8], out: &mut Vec<u8>) {
    for (count, arg) in (first..row.width()).filter(|&arg| !row.is_null(arg)).enumerate() {
        append(out, if count > 0 { separator } else { b"" });
        append(out, row.bytes(arg));
    }
}

/// Stops once the text is too long to be a value, which is then refused.
#[inline(always)]
fn append(out: &mut Vec<u8>, part: &[u8]) {
    if out.len() <= MAX_TEXT_BYTES {
        out.extend_from_slice(part);
    }
}

/// The characters of a text, for a measure that goes through them once for each of another's, and so may take hours.
struct Letters<'a>(&'a str);

impl<'a> IntoIterator for &Letters<'a> {
    type Item = char;
    type IntoIter = std::str::Chars<'a>;

    fn into_iter(self) -> Self::IntoIter {
        unwind_if_cancelled();
        self.0.chars()
    }
}

/// The ASCII letters to change are the 26 from `first`.
fn change_case(c: Call, first: u8, change: fn(char) -> Option<char>) -> Result<Expr> {
    c.kernel(Text, move |rows| match change_ascii_case(rows.values(0).as_texts(), first) {
        Some(texts) => rows.result(texts),
        None => rows.build(Physical::Bytes, &|row, out| {
            let plain = |c: char| char::from(flip_case(c as u8, first));
            let changed = row.text(0).chars().map(|c| if c.is_ascii() { plain(c) } else { change(c).unwrap_or(c) });
            changed.collect::<String>().push_to(out)
        }),
    })
}

#[inline(always)]
fn flip_case(byte: u8, first: u8) -> u8 {
    if byte.wrapping_sub(first) < 26 { byte ^ 0x20 } else { byte }
}

/// Copies the texts to one heap, and changes that and the views in a pass each. `None` unless all are ASCII.
fn change_ascii_case(texts: &Texts, first: u8) -> Option<Texts> {
    let mut heap = Vec::with_capacity(Some(texts.heap_bytes()).filter(|&bytes| bytes <= MAX_TEXT_BYTES)?);
    let mut seen = 0;
    let views = simd::collect(texts.views.iter().map(|view| {
        let letters = (view & !u128::from(u32::MAX)).to_le_bytes();
        let changed = u128::from_le_bytes(letters.map(|byte| flip_case(byte, first))) | view.length() as u128;
        if view.is_inline() {
            seen |= changed;
            return changed;
        }
        heap.extend_from_slice(texts.bytes(view));
        changed.moved_to(0, (heap.len() - view.length()) as u32)
    }));
    simd!(heap.iter_mut().for_each(|byte| *byte = flip_case(*byte, first)));
    (seen.to_le_bytes().is_ascii() && heap.is_ascii())
        .then(|| Texts { views: views.into(), heaps: [heap.into()].into() })
}

fn substring(c: Call) -> Result<Expr> {
    let constant = |arg: usize| usize::try_from(c.constant(arg)?.as_int()?).ok();
    let length = if c.args.len() > 2 { constant(2) } else { Some(usize::MAX) };
    if let (Some(start @ 1..), Some(length)) = (constant(1), length) {
        return c.slices(move |text, _| char_range(text, start - 1, (start - 1).saturating_add(length)));
    }
    c.slices(|text, row| {
        let start = if row.int(1) < 0 { char_count(text) as i64 + row.int(1) } else { row.int(1) - 1 };
        let end = if row.has(2) { start.saturating_add(row.int(2)) } else { i64::MAX };
        char_range(text, start.min(end).max(0) as usize, start.max(end).max(0) as usize)
    })
}

#[inline(always)]
fn trim(text: &[u8], row: Row, at_start: bool, at_end: bool) -> Range<usize> {
    let plain = |byte: Option<&u8>| byte.is_none_or(|&byte| byte != b' ' && byte.is_ascii());
    if !row.has(1) && plain(text.first()) && plain(text.last()) {
        return 0..text.len();
    }
    let listed = row.has(1).then(|| row.text(1));
    let is_space = |c: char| c.is_whitespace() && !c.is_control() && !matches!(c, '\u{2028}' | '\u{2029}');
    let unwanted = |c: char| listed.map_or_else(|| is_space(c), |listed| listed.contains(c));
    let text = row.text(0);
    let text = if at_end { text.trim_end_matches(unwanted) } else { text };
    text.len() - if at_start { text.trim_start_matches(unwanted) } else { text }.len()..text.len()
}

/// Where `part` first occurs in `text`. In a short text, setting up a search would cost more than the search.
#[inline]
pub fn find(text: &[u8], part: &[u8]) -> Option<usize> {
    match part {
        [only] => memchr::memchr(*only, text),
        [first, .., last] if text.len() <= 128 => memchr::memchr_iter(*first, text)
            .find(|&at| text.get(at + part.len() - 1) == Some(last) && text[at..].starts_with(part)),
        _ => memmem::find(text, part),
    }
}

/// The parts of `text` between the separators; its characters if the separator is empty.
pub fn split<'a>(text: &'a [u8], separator: &'a [u8]) -> impl Iterator<Item = Range<usize>> + 'a {
    let mut next = Some(0);
    std::iter::from_fn(move || {
        let (start, rest) = (next?, &text[next?..]);
        let found = match separator {
            [] => Some(char_offset(rest, 1)).filter(|&end| end < rest.len()),
            _ => find(rest, separator),
        };
        next = found.map(|at| start + at + separator.len());
        Some(start..start + found.unwrap_or(rest.len()))
    })
}

#[inline]
fn split_part(text: &[u8], separator: &[u8], position: i64) -> Option<Range<usize>> {
    let index = if position < 0 { split(text, separator).count() as i64 + position } else { position - 1 };
    split(text, separator).nth(index.try_into().ok()?)
}

fn replace(row: Row, out: &mut Vec<u8>) {
    let (text, old) = (row.bytes(0), row.bytes(1));
    for part in split(text, old) {
        out.extend_from_slice(if part.start > 0 && !old.is_empty() { row.bytes(2) } else { b"" });
        out.extend_from_slice(&text[part]);
    }
}

fn pad(mut c: Call, at_start: bool) -> Result<Expr> {
    c.args.resize(3, text_literal(" "));
    c.writes(Text, move |row, out| {
        let (text, length, fill) = (row.bytes(0), row.int(1).max(0) as usize, row.bytes(2));
        let (text, missing) = (&text[..char_offset(text, length)], length.saturating_sub(char_count(text)));
        if missing > 0 && fill.is_empty() {
            return Err(error!(Value, "the fill is empty"));
        }
        let fill_chars = char_count(fill).max(1);
        row.allow(missing / fill_chars, fill.len())?;
        out.extend_from_slice(if at_start { b"" } else { text });
        (0..missing / fill_chars).for_each(|_| out.extend_from_slice(fill));
        out.extend_from_slice(&fill[..char_offset(fill, missing % fill_chars)]);
        out.extend_from_slice(if at_start { text } else { b"" });
        Ok(())
    })
}
