//! Regular expressions, in RE2's syntax.

use std::cell::RefCell;
use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;
use std::thread::ThreadId;

use arrow::buffer::BooleanBuffer;
use parking_lot::Mutex;
use regex::bytes::{CaptureLocations, Match, Regex, RegexBuilder};

use super::call::{Call, Shared, int_literal};
use super::text::is_char_start;
use super::{Entry, bind_struct, entry};
use crate::error::{Result, error};
use crate::expr::Expr;
use crate::expr::rows::{Builder, Output, Row};
use crate::vector::DataType::{self, *};
use crate::vector::{Lists, Vector};

pub const ENTRIES: &[Entry] = &[
    entry(
        "regexp_matches regexp_like(s text, pattern text, options text?)",
        "`~`: whether any part matches. The options are `i` (ignore case), `s` (`.` matches a line break) and `l` (plain text). | regexp_matches('Keel', '^k', 'i') => true",
        |c| test(c, false),
    ),
    entry(
        "regexp_full_match(s text, pattern text, options text?)",
        "SIMILAR TO: whether all of `s` matches. | regexp_full_match('keel', 'ke+') => false",
        |c| test(c, true),
    ),
    entry(
        "regexp_extract(s text, pattern text, group integer?, options text?)",
        "The first match or a group of it; empty if there is none. | regexp_extract('a-12', '-(\\d+)', 1) => 12",
        |mut c| {
            c.args.resize(c.args.len().max(3), int_literal(0));
            search(c, 3, Text, |searcher, row, out| {
                let found = match row.int(2) {
                    0 => searcher.regex.find(row.bytes(0)).map(|found| found.range()),
                    group => searcher.find_groups(row.bytes(0), 0).and_then(|_| searcher.group(group as usize)),
                };
                out.push_bytes(&row.bytes(0)[found.unwrap_or(0..0)]);
                Ok(())
            })
        },
    ),
    entry(
        "regexp_extract(s text, pattern text, names list, options text?)",
        "The groups as a struct. | regexp_extract('a1', '(.)(.)', ['x', 'y']) => {'x': a, 'y': 1}",
        |c| c.copying(extract_struct),
    ),
    entry(
        "regexp_extract_all(s text, pattern text, group integer?, options text?)",
        "Every match, or a group of each. | regexp_extract_all('a1 b22', '\\d+') => [1, 22]",
        |mut c| {
            c.args.resize(c.args.len().max(3), int_literal(0));
            search(c.fallible(), 3, List(Text.into()), |searcher, row, out| {
                if row.int(2) >= searcher.regex.captures_len() as i64 {
                    return Err(error!(Value, "the pattern has no group {}", row.int(2)));
                }
                // Unlike in the regex crate's iterators, an empty match may directly follow another match.
                let (text, mut from) = (row.bytes(0), 0);
                while let Some(found) = searcher.find_groups(text, from) {
                    if is_whole(row, &found) {
                        searcher.group(row.int(2) as usize).map(|group| &text[group]).push_to(out)?;
                    }
                    from = found.end() + usize::from(found.is_empty());
                }
                Ok(())
            })
        },
    ),
    entry(
        "regexp_replace(s text, pattern text, replacement text, options text?)",
        "Replaces the first match, or all with the option `g`. `\\1` is the first group. | regexp_replace('a1b2', '(\\d)', '<\\1>', 'g') => a<1>b<2>",
        |c| {
            let most = if c.constant_text(3).is_some_and(|options| options.contains('g')) { usize::MAX } else { 1 };
            search(c.fallible(), 3, Text, move |searcher, row, out| {
                replace(searcher, row, most, &mut out.draft).push_to(out)
            })
        },
    ),
    entry(
        "regexp_split_to_array string_split_regex str_split_regex(s text, pattern text, options text?)",
        "The parts between the matches; all of `s` if the pattern is NULL. | regexp_split_to_array('a1b22c', '\\d+') => [a, b, c]",
        |c| c.unless_second_is_null(|c| c.bind("list_value", [c.arg(0)]), |c| search(c, 2, List(Text.into()), split)),
    ),
    entry("regexp_escape(s text)", "A pattern that matches just `s`. | regexp_escape('a.b') => a\\.b", |c| {
        c.writes(Text, |row, out| {
            for &byte in row.bytes(0) {
                out.extend((byte.is_ascii() && !byte.is_ascii_alphanumeric() && byte != b'_').then_some(b'\\'));
                if byte == 0 { out.extend(b"x00") } else { out.push(byte) }
            }
        })
    }),
];

/// A pattern, and the groups of its last match.
struct Searcher {
    regex: Arc<Regex>,
    groups: CaptureLocations,
}

impl Searcher {
    fn new(regex: Arc<Regex>) -> Self {
        Self { groups: regex.capture_locations(), regex }
    }

    fn find_groups<'a>(&mut self, text: &'a [u8], from: usize) -> Option<Match<'a>> {
        (from <= text.len()).then(|| self.regex.captures_read_at(&mut self.groups, text, from))?
    }

    fn group(&self, number: usize) -> Option<Range<usize>> {
        self.groups.get(number).map(|(start, end)| start..end)
    }
}

/// An empty match may fall inside a character, and does not count there.
fn is_whole(row: Row, found: &Match) -> bool {
    row.bytes(0).get(found.start()).is_none_or(|&byte| is_char_start(byte))
}

/// An empty match at the start of a part ends that part after one character.
fn split(Searcher { regex, .. }: &mut Searcher, row: Row, out: &mut Builder) -> Result<()> {
    let (text, mut start) = (row.bytes(0), 0);
    if text.is_empty() && row.bytes(1).is_empty() {
        return Ok(());
    }
    while start < text.len() {
        let mut found = regex.find_at(text, start);
        while let Some(inside) = found.filter(|found| !is_whole(row, found)) {
            found = regex.find_at(text, inside.start() + 1);
        }
        let Some(found) = found else { break };
        let mut gap = found.range();
        if gap.end == start {
            let Some(next) = (start + 1..text.len()).find(|&at| is_char_start(text[at])) else { break };
            gap = next..next;
        }
        out.push_bytes(&text[start..gap.start]);
        start = gap.end;
    }
    text[start..].push_to(out)
}

/// Spells an RE2 pattern for the regex crate. In RE2 the Perl classes are ASCII, a brace that is no repetition is
/// plain text, and classes neither nest nor intersect.
fn translate(pattern: &str) -> String {
    let (mut out, mut rest, mut in_class) = (String::new(), pattern, false);
    // Moves what comes before `end` out of `rest`, and drops `end`.
    fn take_until<'a>(rest: &mut &'a str, end: &str) -> &'a str {
        let taken;
        (taken, *rest) = rest.split_once(end).unwrap_or((rest, ""));
        taken
    }
    let next_char = |rest: &mut &str| rest.chars().next().inspect(|first| *rest = &rest[first.len_utf8()..]);
    while let Some(next) = next_char(&mut rest) {
        match next {
            '\\' => match next_char(&mut rest) {
                Some('d') => out += "[0-9]",
                Some('D') => out += "[^0-9]",
                Some('w') => out += "[0-9A-Za-z_]",
                Some('W') => out += "[^0-9A-Za-z_]",
                Some('s') => out += r"[\t\n\f\r ]",
                Some('S') => out += r"[^\t\n\f\r ]",
                Some(boundary @ ('b' | 'B')) => out += &format!(r"(?-u:\{boundary})"),
                Some('Q') => out += &regex::escape(take_until(&mut rest, r"\E")),
                Some(name @ ('p' | 'P' | 'x')) if rest.starts_with('{') => {
                    out += &format!(r"\{name}{}}}", take_until(&mut rest, "}"))
                }
                Some(plain @ ('<' | '>')) => out.push(plain),
                other => out.extend(['\\'].into_iter().chain(other)),
            },
            '[' if in_class && rest.starts_with(':') && rest.contains(":]") => {
                out += &format!("[{}:]", take_until(&mut rest, ":]"))
            }
            '[' | '&' | '~' if in_class => out.extend(['\\', next]),
            '[' => {
                let opening = ["^]", "]", ""].into_iter().find(|opening| rest.starts_with(opening)).unwrap_or_default();
                out += &format!("[{opening}");
                (rest, in_class) = (&rest[opening.len()..], true);
            }
            '{' if !rest.starts_with(|c: char| c.is_ascii_digit()) => out += r"\{",
            _ => {
                in_class &= next != ']';
                out.push(next);
            }
        }
    }
    out
}

/// Compiles the second argument: once if it is constant, and else whenever it changes.
struct Patterns {
    options: String,
    whole: bool,
    constant: Option<Regex>,
    /// A regex's scratch space is quick to reach only for the thread that first used it.
    copies: Mutex<HashMap<ThreadId, Arc<Regex>>>,
}

impl Patterns {
    fn new(c: &Call, options_arg: usize, whole: bool) -> Result<Self> {
        let options = if options_arg < c.args.len() { c.constant_text(options_arg) } else { Some("") };
        let options = options.ok_or_else(|| c.needs_constant("options"))?.to_string();
        if let Some(unknown) = options.chars().find(|option| !"cilmnpsg \t\n".contains(*option)) {
            return Err(error!(Sql, "'{unknown}' is not an option of {}; use i, s, l or g", c.name));
        }
        let mut patterns = Self { options, whole, constant: None, copies: Mutex::default() };
        patterns.constant = c.constant_text(1).map(|pattern| patterns.compile(pattern)).transpose()?;
        Ok(patterns)
    }

    fn compile(&self, pattern: &str) -> Result<Regex> {
        let last_of = |options: &str| self.options.chars().rfind(|option| options.contains(*option));
        let build = |spelled: &str| {
            let mut builder = RegexBuilder::new(spelled);
            builder.case_insensitive(last_of("ci") == Some('i')).dot_matches_new_line(last_of("smnp") == Some('s'));
            builder.build().map_err(|cause| {
                let cause = cause.to_string();
                let cause = cause.lines().last().unwrap_or_default().trim_start_matches("error: ");
                error!(Value, "'{pattern}' is not a regular expression: {cause}")
            })
        };
        let spelled = if self.options.contains('l') { regex::escape(pattern) } else { translate(pattern) };
        let regex = build(&spelled)?;
        if self.whole { build(&format!(r"\A(?:{spelled})\z")) } else { Ok(regex) }
    }

    fn for_this_thread(&self) -> Option<Arc<Regex>> {
        let regex = self.constant.as_ref()?;
        Some(self.copies.lock().entry(std::thread::current().id()).or_insert_with(|| regex.clone().into()).clone())
    }
}

/// `each` pushes one value or, if `ty` is a list, its items.
fn search(
    c: Call,
    options_arg: usize,
    ty: DataType,
    each: impl Fn(&mut Searcher, Row, &mut Builder) -> Result<()> + Shared,
) -> Result<Expr> {
    let patterns = Patterns::new(&c, options_arg, false)?;
    search_with(c, patterns, ty, Box::new(each))
}

type Search = Box<dyn Fn(&mut Searcher, Row, &mut Builder) -> Result<()> + Send + Sync>;

fn search_with(c: Call, patterns: Patterns, ty: DataType, each: Search) -> Result<Expr> {
    /// How many compiled patterns are kept for a batch.
    const KEPT: usize = 64;
    c.fallible_if(patterns.constant.is_none()).kernel(ty.clone(), move |rows| {
        let (constant, compiled) =
            (patterns.for_this_thread().map(Searcher::new).map(RefCell::new), RefCell::new(HashMap::new()));
        let each = |row: Row, out: &mut Builder| {
            if let Some(searcher) = &constant {
                return each(&mut searcher.borrow_mut(), row, out);
            }
            let mut compiled = compiled.borrow_mut();
            if !compiled.contains_key(row.text(1)) {
                if compiled.len() == KEPT {
                    compiled.clear();
                }
                compiled.insert(row.text(1).to_string(), Searcher::new(patterns.compile(row.text(1))?.into()));
            }
            each(compiled.get_mut(row.text(1)).expect("it was just added"), row, out)
        };
        if ty.is_nested() { rows.build_lists(&ty, &each) } else { rows.build(ty.physical(), &each) }
    })
}

fn test(c: Call, whole: bool) -> Result<Expr> {
    let patterns = Patterns::new(&c, 2, whole)?;
    if patterns.constant.is_none() {
        return search_with(
            c,
            patterns,
            Boolean,
            Box::new(|searcher, row, out| searcher.regex.is_match(row.bytes(0)).push_to(out)),
        );
    }
    c.tests(move |texts| {
        let regex = patterns.for_this_thread().expect("the pattern is constant");
        BooleanBuffer::collect_bool(texts.len(), |row| regex.is_match(texts.get(row)))
    })
}

fn extract_struct(c: Call) -> Result<Expr> {
    let names = c.constant(2).filter(|names| !names.is_null() && c.ty(2) == List(Text.into()));
    let names = Vector::constant(names.ok_or_else(|| c.needs_constant("list of names"))?, c.ty(2).physical(), 1);
    let names = Lists::open(names.entries(), &c.ty(2))?.items;
    let names: Vec<_> = (0..names.len()).map(|at| names.scalar(at).as_str().unwrap_or_default().to_string()).collect();
    let groups = (1..=names.len() as i32).map(|group| {
        let mut args = c.args.clone();
        args[2] = int_literal(group);
        c.bind(c.name, args)
    });
    let groups = bind_struct(names, groups.collect::<Result<_>>()?)?;
    c.bind("if", [c.arg(0).null_test().folded(), Expr::null(Null), groups])
}

fn replace(searcher: &mut Searcher, row: Row, mut most: usize, out: &mut Vec<u8>) -> Result<()> {
    let (text, replacement) = (row.bytes(0), row.bytes(2));
    let (names_groups, mut from, mut last_end) = (replacement.contains(&b'\\'), 0, None);
    while most > 0 && from <= text.len() {
        let found = if names_groups { searcher.find_groups(text, from) } else { searcher.regex.find_at(text, from) };
        let Some(found) = found else { break };
        from = found.end() + usize::from(found.is_empty());
        if !is_whole(row, &found) || last_end == Some(found.end()) {
            continue;
        }
        out.extend_from_slice(&text[last_end.unwrap_or(0)..found.start()]);
        (last_end, most) = (Some(found.end()), most - 1);
        let mut rest = replacement.iter();
        row.allow(1, replacement.len())?;
        while let Some(&byte) = rest.next() {
            match (byte == b'\\').then(|| rest.next()) {
                None | Some(Some(b'\\')) => out.push(byte),
                Some(Some(digit @ b'0'..=b'9')) if usize::from(digit - b'0') < searcher.regex.captures_len() => {
                    let group = searcher.group((digit - b'0').into()).unwrap_or(0..0);
                    row.allow(1, group.len())?;
                    out.extend_from_slice(&text[group]);
                }
                _ => {
                    return Err(error!(
                        Value,
                        "in '{}', a backslash must come before a group's number or a backslash",
                        row.text(2)
                    ));
                }
            }
        }
    }
    out.extend_from_slice(&text[last_end.unwrap_or(0)..]);
    Ok(())
}
