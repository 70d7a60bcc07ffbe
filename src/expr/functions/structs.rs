//! Functions of structs and maps.

use std::collections::HashSet;

use super::call::{self, Call, Traits};
use super::list_args::*;
use super::{Entry, entry, lists};
use crate::error::{Result, error, suggestion};
use crate::expr::cast::member_named;
use crate::expr::coerce::unified_type;
use crate::expr::rows::Rows;
use crate::expr::{ColumnId, Expr, Op};
use crate::vector::DataType::{self, *};
use crate::vector::{Field, Lists, Scalar, Structs, Vector};

pub const ENTRIES: &[Entry] = &[
    entry("row(first any, others any*)", "A struct whose members have no names. | row(1, 'a') => (1, a)", |c| {
        bind_struct(vec![String::new(); c.args.len()], c.args)
    }),
    entry(
        "struct_extract list_extract array_extract(s struct, member any)",
        "`s.member` or `s['member']`: by name, or by position from 1. | struct_extract({'a': 1, 'b': 2}, 'b') => 2",
        struct_extract,
    ),
    entry("map()", "An empty map. | cardinality(map()) => 0", |c| {
        c.bind("map", [c.bind("list_value", [])?, c.bind("list_value", [])?])
    }),
    entry(
        "map(keys list, values list)",
        "A map. Its keys must differ and not be NULL. | map(['a'], [1]) => {a=1}",
        map,
    ),
    entry(
        "map_from_entries(entries list)",
        "A map from structs of a key and a value. | map_from_entries([row('a', 1)]) => {a=1}",
        |c| {
            let pair = match item_type(&c, 0) {
                Struct(pair) if pair.len() == 2 => pair,
                other => {
                    return Err(error!(Sql, "{} takes a list of structs with two members, not of {other}", c.name));
                }
            };
            c.copying(|c| {
                let part =
                    |at: usize| members(Call::new(c.name, c.args.clone(), c.settings).baking(at), at, &pair[at].ty);
                c.bind("map", [part(0)?, part(1)?])
            })
        },
    ),
    entry(
        "map_extract_value list_extract(m map, key any)",
        "`m[key]`; NULL if there is none. | map(['a'], [1])['a'] => 1",
        |c| look_up(c, DataType::clone, |rows, values, found, _| Ok(pick_items(rows, values, |row| found[row.index]))),
    ),
    entry(
        "map_extract element_at(m map, key any)",
        "The value in a list, or an empty list. | map_extract(map(['a'], [1]), 'b') => []",
        |c| {
            let listed: Found = |rows, values, found, ty| {
                pick_lists(rows, values, ty, &|row, picks| {
                    picks.extend(found[row.index]);
                    Ok(())
                })
            };
            c.unless_second_is_null(
                |c| c.bind("list_value", []),
                |c| look_up(c, |value| List(value.clone().into()), listed),
            )
        },
    ),
    entry(
        "map_contains contains(m map, key any)",
        "Whether it has the key. | map_contains(map(['a'], [1]), 'a') => true",
        |c| c.bind("list_contains", [c.bind("map_keys", [c.arg(0)])?, c.arg(1)]),
    ),
    entry("map_keys(m map)", "The keys. | map_keys(map(['a'], [1])) => [a]", |c| {
        let key = key_and_value(&c).0;
        members(c, 0, &key)
    }),
    entry("map_values(m map)", "The values. | map_values(map(['a'], [1])) => [1]", |c| {
        let value = key_and_value(&c).1;
        members(c, 1, &value)
    }),
    entry(
        "map_entries(m map)",
        "The keys and values as structs. | map_entries(map(['a'], [1])) => [{'key': a, 'value': 1}]",
        |c| {
            let (from, ty) = (c.ty(0), List(item_type(&c, 0).into()));
            c.kernel(ty.clone(), move |rows| Lists::open(&rows.args[0].flat(), &from)?.into_vector(&ty))
        },
    ),
    entry(
        "list_histogram(l list)",
        "How often each item occurs; NULL if all are NULL. | list_histogram([5, 4, NULL, 5]) => {4=1, 5=2}",
        histogram,
    ),
    entry("cardinality(m map)", "The number of entries. | cardinality(map(['a'], [1])) => 1", |c| {
        lists::length(c, UBigInt)
    }),
];

const PACK: &str = "struct_pack";

/// A struct of `args`. The names of a row value are empty.
pub fn bind_struct(names: Vec<String>, args: Vec<Expr>) -> Result<Expr> {
    let fields: Vec<_> = names.into_iter().zip(&args).map(|(name, arg)| Field::new(name, arg.ty.clone())).collect();
    let mut seen = HashSet::new();
    if let Some(twice) = fields.iter().find(|field| !field.name.is_empty() && !seen.insert(field.name.to_lowercase())) {
        return Err(error!(Sql, "a struct cannot have two members named \"{}\"", twice.name));
    }
    if fields.is_empty() {
        return Err(error!(Sql, "a struct needs at least one member"));
    }
    let (ty, traits) = (Struct(fields.into()), Traits { strict: false, ..Traits::PLAIN });
    let result = ty.clone();
    let pack = move |rows: &Rows| Structs { members: rows.args.to_vec(), nulls: None }.into_vector(&ty);
    Ok(call::node(PACK, "", traits, args, result, Box::new(pack)))
}

fn struct_extract(c: Call) -> Result<Expr> {
    let (ty, member) = (c.ty(0), c.constant(1).ok_or_else(|| c.needs_constant("member"))?);
    let Struct(fields) = &ty else { unreachable!("the signature asks for a struct") };
    let at = match member {
        Scalar::Int(position) if c.ty(1).is_integer() => (0..fields.len()).find(|&at| at as i128 + 1 == *position),
        _ => member.as_str().and_then(|name| member_named(fields, name)),
    };
    let at = at.ok_or_else(|| {
        let name = crate::expr::format_scalar(member, &c.ty(1));
        error!(Sql, "{ty} has no member \"{name}\"{}", suggestion(&name, fields.iter().map(|field| &field.name[..])))
    })?;
    if matches!(&c.args[0].op, Op::Call(function) if function.name == PACK) {
        return Ok(c.args[0].args[at].clone());
    }
    c.kernel(fields[at].ty.clone(), move |rows| Structs::member(&rows.args[0].flat(), &ty, at))
}

fn key_and_value(c: &Call) -> (DataType, DataType) {
    let Map(key, value) = c.ty(0) else { unreachable!("the signature asks for a map") };
    ((*key).clone(), (*value).clone())
}

/// The list of one member of each entry.
fn members(c: Call, at: usize, member: &DataType) -> Result<Expr> {
    let (from, ty) = (c.ty(0), List(member.clone().into()));
    c.kernel(ty.clone(), move |rows| {
        let lists = Lists::open(&rows.args[0].flat(), &from)?;
        Lists { items: lists.entries(&from)?.swap_remove(at), ..lists }.into_vector(&ty)
    })
}

fn map(c: Call) -> Result<Expr> {
    let (types, ty) = ([c.ty(0), c.ty(1)], Map(item_type(&c, 0).into(), item_type(&c, 1).into()));
    c.fallible().kernel(ty.clone(), move |rows| {
        let (keys, values) = (ListArg::open(rows, 0, &types[0])?, ListArg::open(rows, 1, &types[1])?);
        let (key_values, mut lengths, mut picks) = (keys.keys()?, Vec::new(), [Vec::new(), Vec::new()]);
        for row in 0..rows.len {
            let spans = if rows.is_valid(row) { [keys.span(row), values.span(row)] } else { [0..0, 0..0] };
            if spans[0].len() != spans[1].len() {
                return Err(error!(Value, "there are {} keys and {} values", spans[0].len(), spans[1].len()));
            }
            if key_values[spans[0].clone()].iter().collect::<HashSet<_>>().len() < spans[0].len() {
                return Err(error!(Value, "the keys must all differ"));
            }
            rows.row(row).allow(spans[0].len(), 2 * size_of::<u128>())?;
            lengths.push(spans[0].len());
            picks.iter_mut().zip(spans).for_each(|(picks, span)| picks.extend(span.map(|at| at as u32)));
        }
        let members = vec![keys.lists.items.take(&picks[0]), values.lists.items.take(&picks[1])];
        let entries = Structs { members, nulls: None }.into_vector(&ty.item().expect("the type is a map"))?;
        Lists::new(lengths, entries, rows.nulls.clone())?.into_vector(&ty)
    })
}

fn histogram(c: Call) -> Result<Expr> {
    let (from, ty) = (c.ty(0), Map(item_type(&c, 0).into(), UBigInt.into()));
    c.kernel(ty.clone(), move |rows| {
        let list = ListArg::open(rows, 0, &from)?;
        let (keys, mut lengths, mut picks, mut counts) = (list.keys()?, Vec::new(), Vec::new(), Vec::new());
        for row in 0..rows.len {
            let mut items: Vec<_> = list.span(row).filter(|&at| !keys[at].is_null()).collect();
            rows.row(row).allow(items.len().min(picks.len().saturating_sub(keys.len())), 2 * size_of::<u128>())?;
            items.sort_unstable_by_key(|&at| &keys[at]);
            let before = picks.len();
            for equal in items.chunk_by(|&a, &b| keys[a] == keys[b]) {
                picks.push(equal[0] as u32);
                counts.push(equal.len() as i64);
            }
            lengths.push(picks.len() - before);
        }
        let members = vec![list.lists.items.take(&picks), counts.into()];
        let entries = Structs { members, nulls: None }.into_vector(&ty.item().expect("the type is a map"))?;
        let nulls = lengths.iter().map(|&length| length > 0).collect();
        Lists::new(lengths, entries, Some(nulls))?.into_vector(&ty)
    })
}

/// Makes a result of the given type from the values of all entries, and the entry that each row found.
type Found = fn(&Rows, &Vector, &[Option<usize>], &DataType) -> Result<Vector>;

fn look_up(c: Call, result: fn(&DataType) -> DataType, finish: Found) -> Result<Expr> {
    let (key, value) = key_and_value(&c);
    let key = unified_type(&[Expr::column(ColumnId(0), key), c.arg(1)])?;
    let (result, ty) = (result(&value), Map(key.clone().into(), value.into()));
    c.cast_arg(0, &ty)?.cast_arg(1, &key)?.kernel(result.clone(), move |rows| {
        let maps = ListArg::open(rows, 0, &ty)?;
        let entries = maps.lists.entries(&ty)?;
        let (keys, wanted) = (keys(&entries[0], &key)?, keys(&rows.args[1], &key)?);
        let found: Vec<_> = (0..rows.len).map(|row| maps.span(row).find(|&at| keys[at] == wanted[row])).collect();
        finish(rows, &entries[1], &found, &result)
    })
}
