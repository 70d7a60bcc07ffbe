//! Takes values out of JSON text.
//!
//! A document is checked once; after that its values are found as slices of it, with nothing built.

use std::borrow::Cow;

use serde::de::IgnoredAny;

use super::call::{Call, text_literal};
use super::{Entry, entry};
use crate::error::{Result, error};
use crate::expr::Expr;
use crate::expr::cast::encode_json;
use crate::expr::cast::parse::{parse_float, parse_integer};
use crate::expr::rows::{Builder, Output, Row};
use crate::settings::Settings;
use crate::vector::DataType::{self, *};

pub const ENTRIES: &[Entry] = &[
    entry(
        "-> json_extract json_extract_path(json text, path any)",
        "The JSON at a key, an index from 0, a path like `$.a[0]` or a pointer like `/a/0`. A path with `*` gives a list. | json_extract('{\"a\": [1, \"x\"]}', '$.a[1]') => \"x\"",
        |c| at_path(c, Text, push_compact),
    ),
    entry(
        "->> json_extract_string json_extract_path_text(json text, path any)",
        "The same, with a string unquoted and null as NULL. | '{\"a\": \"x\"}' ->> 'a' => x",
        |c| {
            at_path(c, Text, |value, out| match value[0] {
                b'n' => None::<()>.push_to(out),
                b'"' => unquote(value)[..].push_to(out),
                _ => push_compact(value, out),
            })
        },
    ),
    entry("json(json text)", "The document without blanks. | json('[1, 2]') => [1,2]", |c| {
        c.bind("->", [c.arg(0), text_literal("$")])
    }),
    entry(
        "to_json(value any)",
        "The value as JSON; text becomes a string. | to_json(['a', NULL]) => [\"a\",null]",
        |c| encode_json(c.arg(0), c.settings),
    ),
    entry("json_valid(json text)", "Whether it is JSON. | json_valid('{') => false", |c| {
        c.each(Boolean, |row| document(row).is_ok())
    }),
    entry(
        "json_exists(json text, path any)",
        "Whether anything is at the path. | json_exists('{\"a\": null}', 'a') => true",
        |c| {
            c.copying(|c| {
                let unknown = Expr::any(c.args.iter().map(|arg| arg.clone().null_test()));
                c.bind("if", [unknown, Expr::null(Boolean), c.bind("->", c.args.clone())?.null_test().negate()])
            })
        },
    ),
    entry("json_type(json text, path any?)", "The kind of value. | json_type('[1]') => ARRAY", |c| {
        at_path(c, Text, |value, out| {
            match (value[0], parse_integer(value)) {
                (b'{', _) => "OBJECT",
                (b'[', _) => "ARRAY",
                (b'"', _) => "VARCHAR",
                (b'n', _) => "NULL",
                (b't' | b'f', _) => "BOOLEAN",
                (b'-', Some(int)) if i64::try_from(int).is_ok() => "BIGINT",
                (_, Some(int)) if u64::try_from(int).is_ok() => "UBIGINT",
                _ => "DOUBLE",
            }
            .push_to(out)
        })
    }),
    entry(
        "json_array_length(json text, path any?)",
        "The number of items; 0 for anything but an array. | json_array_length('[1, 2]') => 2",
        |c| at_path(c, UBigInt, |value, out| children(value, b'[').count().push_to(out)),
    ),
    entry(
        "json_keys(json text, path any?)",
        "The keys of an object. | json_keys('{\"b\": 1, \"a\": 2}') => [b, a]",
        |c| {
            let object = c.bind("->", [c.arg(0), c.args.get(1).cloned().unwrap_or(text_literal("$"))])?;
            if object.ty != Text {
                return Err(error!(Unsupported, "json_keys takes a path to one value"));
            }
            c.with_args(vec![object]).lists(Text, |row, keys| {
                children(row.bytes(0), b'{').step_by(2).try_for_each(|key| unquote(key)[..].push_to(keys))
            })
        },
    ),
];

/// Text is checked and stays as it is; any other value is encoded. If `lenient`, text that is not JSON gives NULL.
pub fn cast_to_json(value: Expr, lenient: bool, settings: &Settings) -> Result<Expr> {
    if value.ty != Text {
        return encode_json(value, settings);
    }
    let call = Call::new(if lenient { "try_cast_to_json" } else { "cast_to_json" }, vec![value], settings);
    call.fallible_if(!lenient).kernel(Text, move |rows| {
        rows.build(Text.physical(), &|row, out| match document(row) {
            Ok(_) => row.bytes(0).push_to(out),
            Err(_) if lenient => None::<()>.push_to(out),
            Err(cause) => Err(cause),
        })
    })
}

/// JSON as the text that a cast to `to` reads.
pub fn json_for_cast(json: Expr, to: &DataType, settings: &Settings) -> Result<Expr> {
    let value = super::bind_function("->>", vec![json, text_literal("$")], settings)?;
    if !to.is_nested() {
        return Ok(value);
    }
    // In the text of a list or struct a backslash only makes the next character plain.
    Call::new("json_for_cast", vec![value], settings).writes(Text, |row, out| {
        let mut rest = row.bytes(0);
        while let Some(at) = memchr::memchr(b'\\', rest) {
            let length = if rest.get(at + 1) == Some(&b'u') { 6 } else { 2 };
            let Some(escape) = rest.get(at..at + length) else { break };
            out.extend_from_slice(&rest[..at]);
            match serde_json::from_slice::<char>(&[b"\"", escape, b"\""].concat()) {
                Ok(control) if control.is_ascii_control() => out.push(control as u8),
                _ => out.extend_from_slice(escape),
            }
            rest = &rest[at + length..];
        }
        out.extend_from_slice(rest);
    })
}

fn document(row: Row<'_>) -> Result<&[u8]> {
    let start = || row.text(0).chars().take(60).collect::<String>();
    serde_json::from_slice::<IgnoredAny>(row.bytes(0))
        .map_err(|cause| error!(Value, "'{}' is not JSON: {cause}", start()))?;
    Ok(row.bytes(0).trim_ascii())
}

/// The length of the string, number, word or single mark that starts `text`.
fn token_length(text: &[u8]) -> usize {
    if text[0] != b'"' {
        return text.iter().take_while(|byte| byte.is_ascii_alphanumeric() || b"+-.".contains(byte)).count().max(1);
    }
    let mut at = 1;
    while let Some(found) = memchr::memchr2(b'"', b'\\', &text[at..]) {
        if text[at + found] == b'"' {
            return at + found + 1;
        }
        at += found + 2;
    }
    text.len()
}

/// The items of an array, or the keys and values of an object by turns; none unless `value` starts with `opening`.
fn children(value: &[u8], opening: u8) -> impl Iterator<Item = &[u8]> {
    let mut rest = if value[0] == opening { &value[1..value.len() - 1] } else { &[] };
    std::iter::from_fn(move || {
        rest = &rest[rest.iter().position(|byte| !byte.is_ascii_whitespace() && !b",:".contains(byte))?..];
        let (mut end, mut depth) = (0, 0);
        while end == 0 || depth > 0 {
            depth += i64::from(matches!(rest[end], b'[' | b'{')) - i64::from(matches!(rest[end], b']' | b'}'));
            end += token_length(&rest[end..]);
        }
        rest.split_off(..end)
    })
}

fn unquote(string: &[u8]) -> Cow<'_, [u8]> {
    let unescaped = string.contains(&b'\\').then(|| serde_json::from_slice::<String>(string).ok()).flatten();
    unescaped.map_or(Cow::Borrowed(&string[1..string.len() - 1]), |text| text.into_bytes().into())
}

/// Pushes `value` without blanks, and with its strings and fractions in their usual spelling.
fn push_compact(mut value: &[u8], out: &mut Builder) -> Result<()> {
    while !value.is_empty() {
        let (token, rest) = value.split_at(token_length(value));
        let respelled = match token[0] {
            b'"' if token.contains(&b'\\') => serde_json::from_slice::<String>(token).ok().map(serde_json::Value::from),
            b'-' | b'0'..=b'9' if token.iter().any(|byte| b".eE".contains(byte)) => {
                parse_float(token).filter(|float: &f64| float.is_finite()).map(serde_json::Value::from)
            }
            _ => None,
        };
        match respelled {
            Some(respelled) => out.draft.extend_from_slice(respelled.to_string().as_bytes()),
            None => out.draft.extend_from_slice(token),
        }
        value = rest.trim_ascii_start();
    }
    ().push_to(out)
}

#[derive(Clone, PartialEq)]
enum Step {
    Key(String),
    /// From 0, or from the end if negative.
    Index(i64),
    /// A part of a pointer, which names a key or an index.
    Either(String),
    /// All children of an array or of an object, by its opening bracket.
    All(u8),
}

fn steps(path: &str) -> Result<Vec<Step>> {
    if let Some(pointer) = path.strip_prefix('/') {
        return Ok(pointer.split('/').map(|part| Step::Either(part.replace("~1", "/").replace("~0", "~"))).collect());
    }
    let Some(mut rest) = path.strip_prefix('$') else {
        return Ok(if path.is_empty() { Vec::new() } else { vec![Step::Key(path.to_string())] });
    };
    let mut steps = Vec::new();
    while !rest.is_empty() {
        let step;
        (step, rest) =
            next_step(rest).ok_or_else(|| error!(Value, "cannot read the JSON path '{path}' from '{rest}' on"))?;
        steps.push(step);
    }
    Ok(steps)
}

fn next_step(path: &str) -> Option<(Step, &str)> {
    if let Some(rest) = path.strip_prefix(".\"") {
        return rest.split_once('"').map(|(key, rest)| (Step::Key(key.to_string()), rest));
    }
    if let Some(rest) = path.strip_prefix('.') {
        return match rest.split_at(rest.find(['.', '[']).unwrap_or(rest.len())) {
            ("" | "**", _) => None,
            ("*", rest) => Some((Step::All(b'{'), rest)),
            (key, rest) => Some((Step::Key(key.to_string()), rest)),
        };
    }
    let (index, rest) = path.strip_prefix('[')?.split_once(']')?;
    Some((if index == "*" { Step::All(b'[') } else { Step::Index(index.trim_start_matches('#').parse().ok()?) }, rest))
}

impl Step {
    /// Appends the values that this step leads to from `value`.
    fn follow<'a>(&self, value: &'a [u8], found: &mut Vec<&'a [u8]>) {
        let item = |index: i64| {
            let index = if index < 0 { children(value, b'[').count() as i64 + index } else { index };
            children(value, b'[').nth(index.try_into().ok()?)
        };
        let member = |key: &str| {
            let mut parts = children(value, b'{');
            std::iter::from_fn(|| parts.next().zip(parts.next())).find(|pair| *unquote(pair.0) == *key.as_bytes())
        };
        match self {
            Self::Index(index) => found.extend(item(*index)),
            Self::Either(index) if value[0] == b'[' => {
                found.extend(index.parse::<u32>().ok().and_then(|at| item(at.into())))
            }
            Self::Key(key) | Self::Either(key) => found.extend(member(key).map(|pair| pair.1)),
            Self::All(b'[') => found.extend(children(value, b'[')),
            Self::All(_) => found.extend(children(value, b'{').skip(1).step_by(2)),
        }
    }
}

fn find<'a>(row: Row<'a>, steps: &[Step]) -> Result<Vec<&'a [u8]>> {
    Ok(steps.iter().fold(vec![document(row)?], |values, step| {
        let mut found = Vec::new();
        values.into_iter().for_each(|value| step.follow(value, &mut found));
        found
    }))
}

/// `push` makes a result of type `ty` from the value at the path.
fn at_path(mut c: Call, ty: DataType, push: fn(&[u8], &mut Builder) -> Result<()>) -> Result<Expr> {
    c.args.resize(2, text_literal("$"));
    let is_index = c.ty(1).is_integer();
    if !is_index && !matches!(c.ty(1), Text | Null) {
        return Err(error!(Sql, "a JSON path is text or an integer, not {}", c.ty(1)));
    }
    let is_many = |steps: &[Step]| steps.iter().any(|step| matches!(step, Step::All(_)));
    let constant = c.constant_text(1).map(steps).transpose()?;
    if let Some(steps) = constant.clone().filter(|steps| is_many(steps)) {
        return c
            .fallible()
            .lists(ty, move |row, items| find(row, &steps)?.into_iter().try_for_each(|value| push(value, items)));
    }
    let physical = ty.physical();
    c.fallible().kernel(ty, move |rows| {
        rows.build(physical, &|row, out| {
            let steps = match &constant {
                Some(steps) => Cow::Borrowed(steps),
                None => Cow::Owned(if is_index { vec![Step::Index(row.int(1))] } else { steps(row.text(1))? }),
            };
            match find(row, &steps)?.first() {
                _ if is_many(&steps) => Err(error!(Value, "a JSON path with * must be a constant")),
                Some(value) => push(value, out),
                None => None::<()>.push_to(out),
            }
        })
    })
}
