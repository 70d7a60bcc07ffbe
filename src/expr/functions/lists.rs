//! Functions of lists. Positions count from 1, and negative ones from the end.

use std::collections::{BTreeSet, HashSet};
use std::ops::Range;

use super::call::{Call, Shared, int_literal, text_literal};
use super::list_args::*;
use super::text::{char_count, char_range, split};
use super::{Entry, entry};
use crate::error::{Result, error};
use crate::expr::calendar::{add_interval, interval_micros, is_infinite};
use crate::expr::coerce::{decimal, unified_type};
use crate::expr::rows::{Builder, Output, Row};
use crate::expr::{Expr, Zone, cast};
use crate::vector::DataType::{self, *};
use crate::vector::{Flat, Lists, MAX_PRECISION, Physical, Scalar, Vector};

pub const ENTRIES: &[Entry] = &[
    entry(
        "list_value list_pack array_value(items any*)",
        "`[a, b]`: a list of the arguments. | [1, 2.5] => [1.0, 2.5]",
        list_value,
    ),
    entry(
        "list_extract list_element array_extract(l list, position integer)",
        "`l[position]`; NULL if there is none. | [4, 5, 6][-1] => 6",
        |c| {
            let (ty, item) = (c.ty(0), item_type(&c, 0));
            c.kernel(item, move |rows| {
                let list = ListArg::open(rows, 0, &ty)?;
                Ok(pick_items(rows, &list.lists.items, |row| nth(list.span(row.index), row.int(1))))
            })
        },
    ),
    entry(
        "list_extract array_extract(s text, position integer)",
        "One character. | list_extract('keel', 1) => k",
        |c| c.slices(|text, row| nth(0..char_count(text), row.int(1)).map_or(0..0, |at| char_range(text, at, at + 1))),
    ),
    entry(
        "list_slice array_slice(l list, first integer, last integer, step integer?)",
        "`l[first:last]`, both included. | [4, 5, 6][2:3] => [5, 6]",
        |c| {
            choose(c.fallible(), |list, row, picks| {
                let (first, last, step) = (row.int(1), row.int(2), if row.has(3) { row.int(3) } else { 1 });
                let stride = step.unsigned_abs() as usize;
                match step {
                    0 => return Err(error!(Value, "the step cannot be zero")),
                    1.. => picks.extend(slice(list, first, last).step_by(stride)),
                    _ => picks.extend(slice(list, last, first).rev().step_by(stride)),
                }
                Ok(())
            })
        },
    ),
    entry(
        "list_slice array_slice(s text, first integer, last integer)",
        "Some characters. | list_slice('keel', 2, 3) => ee",
        |c| {
            c.slices(|text, row| {
                let chars = slice(0..char_count(text), row.int(1), row.int(2));
                char_range(text, chars.start, chars.end)
            })
        },
    ),
    entry("length len array_length(l list)", "The number of items. | len([1, NULL]) => 2", |c| length(c, BigInt)),
    entry("list_first(l list)", "The first item. | list_first([4, 5]) => 4", |c| {
        c.bind("list_extract", [c.arg(0), int_literal(1)])
    }),
    entry("list_last(l list)", "The last item. | list_last([4, 5]) => 5", |c| {
        c.bind("list_extract", [c.arg(0), int_literal(-1)])
    }),
    entry(
        "list_concat list_cat array_concat array_cat(first list, others list*)",
        "The items of all the lists that are not NULL. | list_concat([1], NULL, [2]) => [1, 2]",
        |c| concat(c.seeing_nulls()),
    ),
    entry(
        "list_append array_append array_push_back(l list, item any)",
        "With one more at the end. | list_append([1], 2) => [1, 2]",
        |c| {
            let c = unify_with_item(c, 0, 1)?;
            c.bind("list_concat", [c.arg(0), c.bind("list_value", [c.arg(1)])?])
        },
    ),
    entry(
        "list_prepend array_prepend(item any, l list)",
        "With one more at the start. | list_prepend(0, [1]) => [0, 1]",
        |c| {
            let c = unify_with_item(c, 1, 0)?;
            c.bind("list_concat", [c.bind("list_value", [c.arg(0)])?, c.arg(1)])
        },
    ),
    entry(
        "list_contains list_has array_contains array_has contains(l list, item any)",
        "Whether the item is among them. Not even NULL is in an empty list. | list_contains([1, 2], 2) => true",
        |c| {
            find(c, Boolean, |row, length, position, out| {
                let is_known = !row.is_null(0) && (!row.is_null(1) || length == 0);
                is_known.then_some(position.is_some()).push_to(out)
            })
        },
    ),
    entry(
        "list_position list_indexof array_position array_indexof(l list, item any)",
        "Where the item first is, or NULL. | list_position([4, 5], 5) => 2",
        |c| find(c, Integer, |_, _, position, out| position.map(|at| at + 1).push_to(out)),
    ),
    entry(
        "list_has_any array_has_any &&(a list, b list)",
        "Whether they share an item. | list_has_any([1, 2], [2, 3]) => true",
        |c| compare_sets(c, |a, b| !a.is_disjoint(b)),
    ),
    entry(
        "list_has_all array_has_all @>(a list, b list)",
        "Whether `a` has every item of `b`. | list_has_all([1, 2], [2]) => true",
        |c| compare_sets(c, |a, b| a.is_superset(b)),
    ),
    entry(
        "list_intersect array_intersect(a list, b list)",
        "The distinct items of `a` that `b` has; none if `b` is NULL. | list_intersect([1, 2, 2], [2, 3]) => [2]",
        |c| c.unless_second_is_null(|c| c.bind("list_value", []), intersect),
    ),
    entry("list_reverse array_reverse(l list)", "In reverse order. | list_reverse([1, 2]) => [2, 1]", |c| {
        choose(c, |list, _, picks| {
            picks.extend(list.rev());
            Ok(())
        })
    }),
    entry(
        "list_sort array_sort(l list, order text?, nulls text?)",
        "Sorted 'ASC' or 'DESC', with 'NULLS LAST' or 'NULLS FIRST'. | list_sort([2, NULL, 1]) => [1, 2, NULL]",
        sort,
    ),
    entry(
        "list_reverse_sort array_reverse_sort(l list, nulls text?)",
        "Sorted descending. | list_reverse_sort([1, 2]) => [2, 1]",
        |mut c| {
            c.args.insert(1, text_literal("DESC"));
            sort(c)
        },
    ),
    entry(
        "list_distinct array_distinct(l list)",
        "Without repeats or NULLs. | list_distinct([1, NULL, 1]) => [1]",
        |c| {
            rearrange(c, |items, picks| {
                let mut seen = HashSet::new();
                picks.retain(|&at| !items[at].is_null() && seen.insert(&items[at]));
            })
        },
    ),
    entry("list_unique array_unique(l list)", "How many of those there are. | list_unique([1, 1, 2]) => 2", |c| {
        let distinct = c.bind("list_distinct", [c.arg(0)])?;
        length(c.with_args(vec![distinct]), UBigInt)
    }),
    entry("flatten(lists list)", "The items of a list of lists. | flatten([[1], [2, 3]]) => [1, 2, 3]", flatten),
    entry("list_min(l list)", "The least item. | list_min([2, NULL, 1]) => 1", |c| first_sorted(c, "list_sort")),
    entry("list_max(l list)", "The greatest item. | list_max([2, NULL, 1]) => 2", |c| {
        first_sorted(c, "list_reverse_sort")
    }),
    entry("list_count(l list)", "How many items are not NULL. | list_count([2, NULL]) => 1", |c| {
        reduce(c, BigInt, |items, list, _, out| list.filter(|&at| items.is_valid(at)).count().push_to(out))
    }),
    entry("list_sum(l list)", "The sum of the items. | list_sum([1, 2]) => 3", sum),
    entry("list_avg(l list)", "Their mean. | list_avg([1, 2]) => 1.5", |c| {
        c.copying(|c| c.bind("/", [c.bind("list_sum", [c.arg(0)])?, c.bind("list_count", [c.arg(0)])?]))
    }),
    entry(
        "list_aggregate list_aggr array_aggregate(l list, name text)",
        "One of those five, by name. | list_aggregate([1, 2], 'max') => 2",
        |c| {
            let name = c
                .constant_text(1)
                .map(str::to_lowercase)
                .filter(|name| ["min", "max", "count", "sum", "avg"].contains(&&name[..]));
            let name =
                name.ok_or_else(|| error!(Unsupported, "{} takes 'min', 'max', 'count', 'sum' or 'avg'", c.name))?;
            c.bind(&format!("list_{name}"), [c.arg(0)])
        },
    ),
    entry(
        "array_to_string(l list, separator text)",
        "Joins the items that are not NULL. | array_to_string([1, NULL, 2], '-') => 1-2",
        |c| {
            reduce(c.cast_arg(0, &List(Text.into()))?.fallible(), Text, |items, list, row, out| {
                let parts: Vec<_> =
                    list.clone().filter(|&at| items.is_valid(at)).map(|at| items.values.as_texts().get(at)).collect();
                row.allow(parts.len(), row.bytes(1).len())
                    .map(|()| (parts.len() == list.len() || !parts.is_empty()).then(|| parts.join(row.bytes(1))))
                    .push_to(out)
            })
        },
    ),
    entry(
        "string_split str_split string_to_array split(s text, separator text)",
        "The parts between the separators; all of `s` if that is NULL. | string_split('a,b', ',') => [a, b]",
        |c| {
            let parts = |row: Row, items: &mut Builder| {
                // An empty separator gives the characters, and an empty text has none.
                let parts = split(row.bytes(0), row.bytes(1));
                let mut parts = parts.filter(|part| !part.is_empty() || !row.bytes(1).is_empty());
                parts.try_for_each(|part| row.bytes(0)[part].push_to(items))
            };
            c.unless_second_is_null(|c| c.bind("list_value", [c.arg(0)]), |c| c.lists(Text, parts))
        },
    ),
    entry(
        "range(start integer, stop integer?, step integer?)",
        "The numbers up to `stop`; from 0 if only that is given. | range(3) => [0, 1, 2]",
        |c| numbers(c, 0),
    ),
    entry(
        "generate_series(start integer, stop integer?, step integer?)",
        "The same, with `stop` included. | generate_series(3, 1, -1) => [3, 2, 1]",
        |c| numbers(c, 1),
    ),
    entry(
        "range(start timestamp, stop timestamp, step interval)",
        "The timestamps up to `stop`. | len(range(DATE '2024-01-01', DATE '2024-02-01', INTERVAL 1 DAY)) => 31",
        |c| timestamps(c, false),
    ),
    entry(
        "generate_series(start timestamp, stop timestamp, step interval)",
        "The same, with `stop` included. | len(generate_series(DATE '2024-01-01', DATE '2024-02-01', INTERVAL 1 DAY)) => 32",
        |c| timestamps(c, true),
    ),
];

fn nth(mut list: Range<usize>, position: i64) -> Option<usize> {
    let skipped = position.unsigned_abs().checked_sub(1)? as usize;
    if position > 0 { list.nth(skipped) } else { list.nth_back(skipped) }
}

fn slice(list: Range<usize>, first: i64, last: i64) -> Range<usize> {
    let len = list.len() as i64;
    let start = if first < 0 { len + first } else { first - 1 }.clamp(0, len);
    let end = if last < 0 { len + last + 1 } else { last }.clamp(start, len);
    list.start + start as usize..list.start + end as usize
}

fn list_value(c: Call) -> Result<Expr> {
    let item = unified_type(&c.args)?;
    let ty = List(item.clone().into());
    c.cast_all(&item)?.seeing_nulls().kernel(ty.clone(), move |rows| {
        let none = Flat::from_scalars(&[], item.physical()).into();
        let items = if rows.args.is_empty() { none } else { Vector::concat(rows.args) };
        pick_lists(rows, &items, &ty, &|row, picks| {
            picks.extend((0..row.width()).map(|arg| arg * rows.len + row.index));
            Ok(())
        })
    })
}

pub fn length(c: Call, result: DataType) -> Result<Expr> {
    let ty = c.ty(0);
    c.kernel(result, move |rows| {
        let list = ListArg::open(rows, 0, &ty)?;
        rows.result((0..rows.len).map(|row| list.span(row).len() as i32).collect::<Vec<_>>())
    })
}

/// A list of items of the first argument, chosen by their places.
fn choose(c: Call, pick: fn(Range<usize>, Row, &mut Vec<usize>) -> Result<()>) -> Result<Expr> {
    let ty = c.ty(0);
    c.kernel(ty.clone(), move |rows| {
        let list = ListArg::open(rows, 0, &ty)?;
        pick_lists(rows, &list.lists.items, &ty, &|row, picks| pick(list.span(row.index), row, picks))
    })
}

/// A list of items of the first argument: `keep` gets the keys of all items, and the places of one list's.
fn rearrange(c: Call, keep: impl Fn(&[Scalar], &mut Vec<usize>) + Shared) -> Result<Expr> {
    let ty = c.ty(0);
    c.kernel(ty.clone(), move |rows| {
        let list = ListArg::open(rows, 0, &ty)?;
        let keys = list.keys()?;
        pick_lists(rows, &list.lists.items, &ty, &|row, picks| {
            picks.extend(list.span(row.index));
            keep(&keys, picks);
            Ok(())
        })
    })
}

/// One value from the items of the first argument.
fn reduce(c: Call, result: DataType, each: fn(&Flat, Range<usize>, Row, &mut Builder) -> Result<()>) -> Result<Expr> {
    let (ty, physical) = (c.ty(0), result.physical());
    c.kernel(result, move |rows| {
        let list = ListArg::open(rows, 0, &ty)?;
        let items = list.lists.items.flat();
        rows.build(physical, &|row, out| each(&items, list.span(row.index), row, out))
    })
}

pub fn concat(c: Call) -> Result<Expr> {
    let ty = unified_type(&c.args)?;
    c.cast_all(&ty)?.fallible().kernel(ty.clone(), move |rows| {
        let lists = (0..rows.args.len()).map(|arg| ListArg::open(rows, arg, &ty)).collect::<Result<Vec<_>>>()?;
        let items: Vec<_> = lists.iter().map(|list| list.lists.items.clone()).collect();
        pick_lists(rows, &Vector::concat(&items), &ty, &|row, picks| {
            lists.iter().fold(0, |before, list| {
                picks.extend(list.span(row.index).map(|at| before + at));
                before + list.lists.items.len()
            });
            Ok(())
        })
    })
}

/// `each` is given the length of the list, and where the item first is.
fn find(c: Call, result: DataType, each: fn(Row, usize, Option<usize>, &mut Builder) -> Result<()>) -> Result<Expr> {
    let c = unify_with_item(c, 0, 1)?;
    let (ty, item) = (c.ty(0), c.ty(1));
    c.seeing_nulls().kernel(result, move |rows| {
        let (list, wanted) = (ListArg::open(rows, 0, &ty)?, keys(&rows.args[1], &item)?);
        let items = list.keys()?;
        rows.build(Physical::Int, &|row, out| {
            let items = &items[list.span(row.index)];
            each(row, items.len(), items.iter().position(|item| *item == wanted[row.index]), out)
        })
    })
}

fn set_of(items: &[Scalar]) -> BTreeSet<&Scalar> {
    items.iter().filter(|item| !item.is_null()).collect()
}

fn compare_sets(c: Call, test: for<'a> fn(&BTreeSet<&'a Scalar>, &BTreeSet<&'a Scalar>) -> bool) -> Result<Expr> {
    let ty = unified_type(&c.args)?;
    c.cast_all(&ty)?.kernel(Boolean, move |rows| {
        let (a, b) = (ListArg::open(rows, 0, &ty)?, ListArg::open(rows, 1, &ty)?);
        let (in_a, in_b) = (a.keys()?, b.keys()?);
        rows.build(Physical::Int, &|row, out| {
            test(&set_of(&in_a[a.span(row.index)]), &set_of(&in_b[b.span(row.index)])).push_to(out)
        })
    })
}

fn intersect(c: Call) -> Result<Expr> {
    let ty = unified_type(&c.args)?;
    c.cast_all(&ty)?.kernel(ty.clone(), move |rows| {
        let (a, b) = (ListArg::open(rows, 0, &ty)?, ListArg::open(rows, 1, &ty)?);
        let (in_a, in_b) = (a.keys()?, b.keys()?);
        pick_lists(rows, &a.lists.items, &ty, &|row, picks| {
            let mut unseen = set_of(&in_b[b.span(row.index)]);
            picks.extend(a.span(row.index).filter(|&at| unseen.remove(&in_a[at])));
            Ok(())
        })
    })
}

fn sort(c: Call) -> Result<Expr> {
    let choice = |arg: usize, default: &str, other: &str| match c.constant_text(arg) {
        Some(word) if word.eq_ignore_ascii_case(other) => Ok(true),
        word if arg >= c.args.len() || word.is_some_and(|word| word.eq_ignore_ascii_case(default)) => Ok(false),
        _ => Err(error!(Sql, "{} takes '{default}' or '{other}' there", c.name)),
    };
    let (descending, nulls_first) = (choice(1, "ASC", "DESC")?, choice(2, "NULLS LAST", "NULLS FIRST")?);
    rearrange(c, move |items, picks| {
        picks.sort_by(|&a, &b| {
            let (a, b) = (&items[a], &items[b]);
            let nulls = (a.is_null() != nulls_first).cmp(&(b.is_null() != nulls_first));
            nulls.then_with(|| if descending { b.cmp(a) } else { a.cmp(b) })
        });
    })
}

fn first_sorted(c: Call, sort: &str) -> Result<Expr> {
    c.bind("list_first", [c.bind(sort, [c.arg(0)])?])
}

fn flatten(c: Call) -> Result<Expr> {
    let (outer, ty) = (c.ty(0), item_type(&c, 0));
    match ty {
        List(_) => c.kernel(ty.clone(), move |rows| {
            let list = ListArg::open(rows, 0, &outer)?;
            let inner = Lists::open(&list.lists.items.flat(), &ty)?;
            pick_lists(rows, &inner.items, &ty, &|row, picks| {
                picks.extend(list.span(row.index).flat_map(|at| inner.span(at)));
                Ok(())
            })
        }),
        Null => c.bind("list_distinct", [c.arg(0)]),
        _ => Err(error!(Sql, "flatten takes a list of lists, not {outer}")),
    }
}

fn sum(c: Call) -> Result<Expr> {
    let item = item_type(&c, 0);
    if item.physical() == Physical::Float {
        return reduce(c, Double, |items, list, _, out| {
            list.filter(|&at| items.is_valid(at))
                .map(|at| items.values.as_floats()[at])
                .reduce(|a, b| a + b)
                .push_to(out)
        });
    }
    if !item.is_numeric() && !matches!(item, Null | Boolean) {
        return Err(error!(Sql, "{} takes a list of numbers, not {}", c.name, c.ty(0)));
    }
    let ty = if matches!(item, Decimal { .. }) { decimal(MAX_PRECISION, item.scale()) } else { HugeInt };
    reduce(c.fallible(), ty, |items, list, _, out| {
        let mut values = list.filter_map(|at| items.scalar(at).as_int());
        let Some(first) = values.next() else { return None::<i128>.push_to(out) };
        let total = values.try_fold(first, i128::checked_add).filter(cast::within(&decimal(MAX_PRECISION, 0)));
        total.ok_or_else(|| error!(Value, "overflow: the sum has more than {MAX_PRECISION} digits")).push_to(out)
    })
}

/// `past` is 1 if the stop is included.
fn numbers(c: Call, past: i128) -> Result<Expr> {
    c.cast_all(&BigInt)?.fallible().lists(BigInt, move |row, items| {
        let (start, stop) = if row.has(1) { (row.wide(0), row.wide(1)) } else { (0, row.wide(0)) };
        let step = if row.has(2) { row.wide(2) } else { 1 };
        let reach = ((stop - start) * step.signum() + past).max(0) as u128;
        let count = if step == 0 { 0 } else { reach.div_ceil(step.unsigned_abs()) };
        row.allow(count.try_into().unwrap_or(usize::MAX), size_of::<i128>())?;
        (0..count as i128).try_for_each(|at| (start + at * step).push_to(items))
    })
}

fn timestamps(c: Call, with_stop: bool) -> Result<Expr> {
    let ty = unified_type(&c.args[..2])?;
    let mut c = c.cast_arg(0, &ty)?.cast_arg(1, &ty)?;
    let zone: Zone = c.zone_of(0)?;
    c.fallible().lists(ty, move |row, items| {
        let (mut next, stop, step) = (Some(row.int(0)), row.int(1), row.interval(2));
        let signs = [step.months.signum().into(), step.days.signum().into(), step.micros.signum()];
        if is_infinite(row.int(0)) || is_infinite(stop) || (signs.contains(&1) && signs.contains(&-1)) {
            return Err(error!(Value, "the bounds must be finite, and the parts of the step of one sign"));
        }
        let direction = interval_micros(step).cmp(&0);
        while let Some(at) =
            next.filter(|at| direction.is_ne() && (stop.cmp(at) == direction || (with_stop && *at == stop)))
        {
            row.allow(1, size_of::<i128>()).map(|()| at).push_to(items)?;
            next = add_interval(at, step, &zone);
        }
        Ok(())
    })
}
