"""Wraps a function over pyarrow arrays for the engine, which passes and takes tables."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from datetime import date, datetime, time, timedelta
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from . import _native, _objects
from ._arrow import with_leaves, without_view
from ._errors import NotSupportedError
from ._result import Result

_SQL_NAMES: dict[type, str] = {
    bool: "BOOLEAN",
    int: "BIGINT",
    float: "DOUBLE",
    str: "VARCHAR",
    bytes: "BLOB",
    date: "DATE",
    time: "TIME",
    datetime: "TIMESTAMP",
    timedelta: "INTERVAL",
}


def register(
    session: _native.Session,
    name: str,
    function: Callable[..., Any],
    parameters: Sequence[str | type | pa.DataType],
    returns: str | type | pa.DataType,
    volatile: bool,
) -> None:
    if not callable(function) or not isinstance(parameters, list | tuple) or not parameters:
        raise TypeError("register_function takes a name, a function, a list of one or more types, and a type")
    types = [_arrow_type(session, given) for given in (returns, *parameters)]

    def compute(arguments: _native.Batches) -> object:
        columns = pa.RecordBatchReader.from_stream(arguments).read_next_batch().columns
        return pa.Table.from_arrays([_to_array(function(*columns), types[0])], [""])

    signature = pa.Table.from_batches([], pa.schema([("", arrow) for arrow in types]))
    session.register_function(name, compute, signature, volatile)


def _arrow_type(session: _native.Session, given: str | type | pa.DataType) -> pa.DataType:
    if isinstance(given, type):
        given = _SQL_NAMES.get(given, given)
    if isinstance(given, str):
        given = pa.schema(Result(session.run(f"select cast(null as {given})", None, None))).types[0]
        given = with_leaves(given, without_view)
    if not isinstance(given, pa.DataType):
        known = ", ".join(kind.__name__ for kind in _SQL_NAMES)
        raise TypeError(
            f'a type is a SQL name such as "DECIMAL(9,2)[]", a pyarrow type or one of {known}; not {given!r}'
        )
    with_leaves(given, _refuse_extension)
    return given


def _refuse_extension(leaf: pa.DataType) -> pa.DataType:
    if isinstance(leaf, pa.BaseExtensionType):
        raise NotSupportedError(f"a function cannot take or give the type {leaf.extension_name}; declare VARCHAR")
    return leaf


def _to_array(values: Any, arrow: pa.DataType) -> pa.Array | pa.ChunkedArray:
    """The cast refuses to lose digits, which making the array in that type would not."""
    if isinstance(values, str | bytes):
        raise TypeError("it must give a value for each row, not one text")
    if hasattr(values, "__arrow_c_stream__"):
        values = pa.chunked_array(values)
    elif not isinstance(values, pa.Array):
        values = _from_python(values, arrow)
    answer = values.cast(arrow)
    _refuse_rounding(values, answer)
    return answer


def _from_python(values: Any, arrow: pa.DataType) -> pa.Array | pa.ChunkedArray:
    leaf = arrow
    while pa.types.is_list(leaf):
        leaf = leaf.value_type
    if pa.types.is_nested(leaf) or (leaf != arrow and pa.types.is_uint64(leaf)):
        # Only the type tells maps from structs, and pairs from lists.
        return pa.array(values, arrow)
    if getattr(values, "dtype", "O") != "O":
        return pa.array(values)
    return _objects.to_array(list(values), nan_is_null=hasattr(values, "isna"))


def _refuse_rounding(given: Any, answer: Any) -> None:
    """The losses that pyarrow's cast lets pass."""
    old, new = given.type, answer.type
    if old == new:
        return
    if pa.types.is_struct(old) and pa.types.is_struct(new):
        for name in set(old.names) & set(new.names):
            _refuse_rounding(pc.struct_field(given, [name]), pc.struct_field(answer, [name]))
    elif hasattr(old, "value_field") and hasattr(new, "value_field"):
        _refuse_rounding(pc.list_flatten(given), pc.list_flatten(answer))
    elif pa.types.is_floating(old) and pa.types.is_decimal(new):
        # A float's last bits are not digits: 0.1 + 0.2 is 0.3.
        exact, noise = given.cast(pa.float64()), 1e-15 if old == pa.float64() else 2e-7
        error = pc.abs(pc.subtract(exact, answer.cast(pa.float64())))
        _refuse_any(given, pc.greater(error, pc.multiply(pc.abs(exact), noise)), new)
    elif pa.types.is_timestamp(old) and pa.types.is_date(new):
        _refuse_any(given, pc.not_equal(given, pc.floor_temporal(given, unit="day")), new)


def _refuse_any(given: Any, changed: Any, arrow: pa.DataType) -> None:
    if lost := given.filter(changed):
        raise ValueError(f"{lost[0]} would lose digits as {arrow}; round it first")
