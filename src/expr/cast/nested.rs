//! Casts of lists, structs and maps: among themselves, to text and from text.

use std::borrow::Cow;

use arrow::buffer::NullBuffer;

use super::{Caster, format_vector};
use crate::error::Result;
use crate::expr::calendar::Zone;
use crate::expr::rows::Builder;
use crate::vector::{DataType, Field, Flat, Lists, Physical, Scalar, Structs, Texts, Vector};

/// For each member of `to`, the member of `from` that fills it: by name, or by position if `from` has no names.
pub(super) fn sources(from: &[Field], to: &[Field]) -> Option<Vec<Option<usize>>> {
    if is_unnamed(from) || is_unnamed(to) {
        return (from.len() == to.len()).then(|| (0..to.len()).map(Some).collect());
    }
    let sources: Vec<_> = to.iter().map(|field| member_named(from, &field.name)).collect();
    sources.iter().any(Option::is_some).then_some(sources)
}

/// Whether these are the members of a row value, such as `(1, 'a')`.
pub fn is_unnamed(fields: &[Field]) -> bool {
    fields.iter().all(|field| field.name.is_empty())
}

pub fn member_named(fields: &[Field], name: &str) -> Option<usize> {
    let exact = fields.iter().position(|field| field.name == name);
    exact.or_else(|| fields.iter().position(|field| field.name.eq_ignore_ascii_case(name)))
}

pub(super) fn convert(caster: &Caster, flat: &Flat, from: &DataType, to: &DataType) -> Result<Vector> {
    if let (DataType::Struct(old), DataType::Struct(new)) = (from, to) {
        let structs = Structs::open(flat, from)?;
        let members = sources(old, new).expect("the cast was checked").into_iter().zip(new.iter());
        let members = members.map(|(source, field)| match source {
            Some(at) => caster.convert(&structs.members[at], &old[at].ty, &field.ty),
            None => Ok(Vector::constant(&Scalar::Null, field.ty.physical(), flat.len())),
        });
        return Structs { members: members.collect::<Result<_>>()?, nulls: structs.nulls }.into_vector(to);
    }
    if let DataType::Struct(fields) = from {
        return as_map(caster, Structs::open(flat, from)?, fields, to);
    }
    let (old, new) = from.item().zip(to.item()).expect("the cast was checked");
    let lists = Lists::open(flat, from)?.compact()?;
    Lists { items: caster.convert(&lists.items, &old, &new)?, ..lists }.into_vector(to)
}

/// The members' names become keys, which is how JSON holds a map.
fn as_map(caster: &Caster, structs: Structs, fields: &[Field], to: &DataType) -> Result<Vector> {
    let (DataType::Map(key, value), Some(entry)) = (to, to.item()) else { unreachable!("the cast was checked") };
    let rows = structs.members[0].len();
    let is_valid = |row: usize| structs.nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row));
    let places = |of: &dyn Fn(usize, usize) -> usize| -> Vec<u32> {
        let valid_rows = (0..rows).filter(|&row| is_valid(row));
        valid_rows.flat_map(|row| (0..fields.len()).map(move |member| of(row, member) as u32)).collect()
    };
    let names: Texts = fields.iter().map(|field| field.name.as_bytes()).collect();
    let keys = caster.convert(&Flat::new(names, None).into(), &DataType::Text, key)?;
    let values = structs.members.iter().zip(fields).map(|(member, field)| caster.convert(member, &field.ty, value));
    let values = Vector::concat(&values.collect::<Result<Vec<_>>>()?);
    let members =
        vec![keys.take(&places(&|_, member| member)), values.take(&places(&|row, member| member * rows + row))];
    let lengths = (0..rows).map(|row| if is_valid(row) { fields.len() } else { 0 });
    Lists::new(lengths, Structs { members, nulls: None }.into_vector(&entry)?, structs.nulls.clone())?.into_vector(to)
}

/// Text in quotes, with a backslash before each quote and backslash.
fn write_quoted(out: &mut Vec<u8>, text: &[u8]) {
    out.push(b'\'');
    for &byte in text {
        if matches!(byte, b'\'' | b'\\') {
            out.push(b'\\');
        }
        out.push(byte);
    }
    out.push(b'\'');
}

/// Each value as it is written inside another: quoted if it could be misread, and NULL as a word.
fn format_inner(vector: &Vector, ty: &DataType, zone: &Zone) -> Result<Texts> {
    let texts = format_vector(vector, ty, zone)?.flat();
    let inner = texts.values.as_texts().iter().enumerate().map(|(row, text)| {
        let odd = text.is_empty() || text.trim_ascii() != text || text.eq_ignore_ascii_case(b"null");
        if !texts.is_valid(row) {
            Cow::Borrowed(&b"NULL"[..])
        } else if !ty.is_nested() && (odd || text.iter().any(|byte| b"\"'(),:=[\\]{}".contains(byte))) {
            let mut quoted = Vec::new();
            write_quoted(&mut quoted, text);
            Cow::Owned(quoted)
        } else {
            Cow::Borrowed(text)
        }
    });
    Ok(inner.collect())
}

pub(super) fn format(flat: &Flat, ty: &DataType, zone: &Zone) -> Result<Vector> {
    let enclose = |ends: &[u8; 2], parts: Vec<Vec<u8>>| [&ends[..1], &parts.join(&b", "[..]), &ends[1..]].concat();
    let rows = 0..flat.len();
    let texts: Texts = match ty {
        DataType::Struct(fields) => {
            let members = Structs::open(flat, ty)?.members;
            let members = members.iter().zip(fields.iter()).map(|(member, field)| {
                let mut label = Vec::new();
                if !is_unnamed(fields) {
                    write_quoted(&mut label, field.name.as_bytes());
                    label.extend_from_slice(b": ");
                }
                Ok((label, format_inner(member, &field.ty, zone)?))
            });
            let members = members.collect::<Result<Vec<_>>>()?;
            let parts = |row| members.iter().map(|(label, texts)| [label, texts.get(row)].concat()).collect();
            rows.map(|row| enclose(if is_unnamed(fields) { b"()" } else { b"{}" }, parts(row))).collect()
        }
        DataType::Map(key, value) => {
            let maps = Lists::open(flat, ty)?;
            let pair = maps.entries(ty)?;
            let (keys, values) = (format_inner(&pair[0], key, zone)?, format_inner(&pair[1], value, zone)?);
            let entry = |at| [keys.get(at), b"=", values.get(at)].concat();
            rows.map(|row| enclose(b"{}", maps.span(row).map(entry).collect())).collect()
        }
        _ => {
            let lists = Lists::open(flat, ty)?;
            let items = format_inner(&lists.items, &ty.item().expect("the type is a list"), zone)?;
            rows.map(|row| enclose(b"[]", lists.span(row).map(|at| items.get(at).to_vec()).collect())).collect()
        }
    };
    Ok(Flat::new(texts, flat.nulls.clone()).into())
}

/// Cuts `text` at each `separator` that is outside quotes and brackets; `None` if these do not pair up.
fn split_outside(text: &[u8], separator: u8) -> Option<Vec<&[u8]>> {
    let (mut parts, mut start, mut depth, mut quote, mut escaped) = (Vec::new(), 0, 0usize, None, false);
    for (at, &byte) in text.iter().enumerate() {
        match byte {
            _ if escaped => escaped = false,
            b'\\' if quote.is_some() => escaped = true,
            _ if quote.is_some() => quote = quote.filter(|&open| open != byte),
            b'\'' | b'"' => quote = Some(byte),
            b'[' | b'{' | b'(' => depth += 1,
            b']' | b'}' | b')' => depth = depth.checked_sub(1)?,
            _ if byte == separator && depth == 0 => {
                parts.push(&text[start..at]);
                start = at + 1;
            }
            _ => {}
        }
    }
    parts.push(&text[start..]);
    (depth == 0 && quote.is_none()).then_some(parts)
}

/// The parts between the commas of `[...]`, `{...}` or `(...)`.
fn enclosed<'a>(text: &'a [u8], ends: &[u8; 2]) -> Option<Vec<&'a [u8]>> {
    let inner = text.trim_ascii().strip_prefix(&ends[..1])?.strip_suffix(&ends[1..])?.trim_ascii();
    if inner.is_empty() { Some(Vec::new()) } else { split_outside(inner, b',') }
}

fn key_and_value(text: &[u8], separator: u8) -> Option<[&[u8]; 2]> {
    let key = split_outside(text, separator)?[0];
    Some([key, text.get(key.len() + 1..)?])
}

/// The text that a part stands for; `None` for NULL.
fn unquote(part: &[u8]) -> Option<Cow<'_, [u8]>> {
    match part.trim_ascii() {
        [open @ (b'\'' | b'"'), inner @ .., close] if open == close => {
            let mut bytes = inner.iter().copied();
            Some(
                std::iter::from_fn(|| bytes.next().and_then(|b| if b == b'\\' { bytes.next() } else { Some(b) }))
                    .collect(),
            )
        }
        bare => (!bare.eq_ignore_ascii_case(b"null")).then_some(bare.into()),
    }
}

/// The parts of one value, child after child and item after item.
fn parts<'a>(text: &'a [u8], ty: &DataType) -> Option<Vec<&'a [u8]>> {
    match ty {
        DataType::Struct(fields) => {
            if let Some(row) = enclosed(text, b"()") {
                return (row.len() == fields.len()).then_some(row);
            }
            let mut members = vec![&b"NULL"[..]; fields.len()];
            for member in enclosed(text, b"{}")? {
                let [name, value] = key_and_value(member, b':')?;
                members[member_named(fields, std::str::from_utf8(&unquote(name)?).ok()?)?] = value;
            }
            Some(members)
        }
        DataType::Map(..) => {
            let entries = enclosed(text, b"{}")?.into_iter().map(|entry| key_and_value(entry, b'='));
            Some(entries.collect::<Option<Vec<_>>>()?.concat())
        }
        _ => enclosed(text, b"[]"),
    }
}

/// Text that is not of the right shape gives NULL.
pub(super) fn parse(caster: &Caster, flat: &Flat, ty: &DataType) -> Result<Vector> {
    let child_types: Vec<&DataType> = match ty {
        DataType::Struct(fields) => fields.iter().map(|field| &field.ty).collect(),
        DataType::Map(key, value) => vec![key, value],
        DataType::List(item) => vec![item],
        _ => unreachable!("{ty} is not nested"),
    };
    let mut children: Vec<_> = child_types.iter().map(|_| Builder::new(Physical::Bytes, flat.len())).collect();
    let (mut lengths, mut valid) = (Vec::new(), Vec::new());
    let missing = vec![&b"NULL"[..]; if matches!(ty, DataType::Struct(_)) { children.len() } else { 0 }];
    for (row, text) in flat.values.as_texts().iter().enumerate() {
        let parts = flat.is_valid(row).then(|| parts(text, ty)).flatten();
        valid.push(parts.is_some());
        let parts = parts.as_ref().unwrap_or(&missing);
        lengths.push(parts.len() / children.len());
        for (at, part) in parts.iter().enumerate() {
            let child = &mut children[at % child_types.len()];
            match unquote(part) {
                Some(text) => child.push_bytes(&text),
                None => child.push_null(),
            }
        }
    }
    let members =
        children.into_iter().zip(child_types).map(|(texts, ty)| caster.convert(&texts.finish(), &DataType::Text, ty));
    let (mut members, nulls) = (members.collect::<Result<Vec<_>>>()?, Some(NullBuffer::from(valid)));
    let items = match (ty, ty.item()) {
        (DataType::Map(..), Some(entry)) => Structs { members, nulls: None }.into_vector(&entry)?,
        (_, Some(_)) => members.remove(0),
        (_, None) => return Structs { members, nulls }.into_vector(ty),
    };
    Lists::new(lengths, items, nulls)?.into_vector(ty)
}
