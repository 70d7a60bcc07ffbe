"""Arrow arrays of Python objects. pyarrow takes the type from the first, and bends the rest to it without a word."""

from __future__ import annotations

import math
import numbers
from collections import defaultdict
from collections.abc import Iterable
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from typing import Any

import pyarrow as pa

_MOST_DIGITS = 38
_MOST_LEVELS = 64
# The first that fits is a value's kind.
_KINDS = (bool, numbers.Integral, Decimal, float, str, bytes, datetime, date, time, timedelta, list, dict)
# By name, since numpy and pandas may not be there.
_LIKE: dict[str, type] = {
    **dict.fromkeys(("bytearray", "memoryview"), bytes),
    **dict.fromkeys(("bool", "bool_"), bool),
    **dict.fromkeys(("float16", "float32"), float),
    **dict.fromkeys(("tuple", "set", "ndarray"), list),
}
_NULLS = ("NoneType", "NAType", "NaTType")


def to_array(values: Any, *, nan_is_null: bool = False) -> pa.Array | pa.ChunkedArray:
    """The values exactly, or an exception. Dates among datetimes become midnights, as in SQL."""
    kinds = _kinds(values, nan_is_null)
    if kinds == {date, datetime}:
        values, kinds = [datetime.combine(it, time()) if type(it) is date else it for it in values], {datetime}
    _check(values, kinds, nan_is_null, 0)
    try:
        return pa.array(values, from_pandas=nan_is_null)
    except OverflowError:
        if kinds != {numbers.Integral}:
            raise ValueError("it has an integer of more than 64 bits inside or beside other values") from None
    integers = [int(it) if isinstance(it, numbers.Integral) else None for it in values]
    if any(abs(it) >= 10**_MOST_DIGITS for it in integers if it):
        raise ValueError(f"it has an integer of more than {_MOST_DIGITS} digits")
    return pa.array(integers, pa.decimal128(_MOST_DIGITS, 0))


def _kinds(values: Iterable[Any], nan_is_null: bool) -> set[type]:
    classes = {it for it in set(map(type, values)) if it.__name__ not in _NULLS}
    kinds = {_LIKE.get(it.__name__) or next((kind for kind in _KINDS if issubclass(it, kind)), it) for it in classes}
    if nan_is_null and float in kinds and len(kinds) > 1:
        return _kinds((it for it in values if not (isinstance(it, float) and math.isnan(it))), False)
    return kinds


def _check(values: Iterable[Any], kinds: set[type], nan_is_null: bool, level: int) -> None:
    if level > _MOST_LEVELS:
        raise ValueError(f"it is nested more than {_MOST_LEVELS} levels deep")
    if len(kinds) > 1 and kinds not in ({numbers.Integral, float}, {numbers.Integral, Decimal}):
        names = sorted("int" if kind is numbers.Integral else kind.__name__ for kind in kinds)
        raise ValueError(f"it mixes {' and '.join(names)}")
    if kinds & {datetime, time, timedelta}:
        _check_moments([it for it in values if isinstance(it, tuple(kinds)) and type(it).__name__ not in _NULLS])
    elif kinds & {list, dict}:
        for inner in _insides(values):
            _check(inner, _kinds(inner, nan_is_null), nan_is_null, level + 1)


def _insides(values: Iterable[Any]) -> Iterable[list[Any]]:
    """The items of all the lists, or each member of all the dicts."""
    insides = defaultdict(list)
    for value in values:
        if isinstance(value, dict):
            for name, member in value.items():
                insides[name].append(member)
        # A numpy array that does not hold objects has one type.
        elif isinstance(value, Iterable) and getattr(value, "dtype", "O") == "O":
            insides[None].extend(value)
    return insides.values()


def _check_moments(moments: list[Any]) -> None:
    zoned = {getattr(it, "tzinfo", None) is not None for it in moments}
    if len(zoned) > 1:
        raise ValueError("it mixes times with and without a zone")
    if True in zoned and isinstance(moments[0], time):
        raise ValueError("a time of day with a zone has no SQL type")
    if any(getattr(it, "nanosecond", 0) or getattr(it, "nanoseconds", 0) for it in moments):
        raise ValueError("its objects would lose their nanoseconds")
