"""Wraps a function over pyarrow arrays for the engine, which passes and takes tables."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import pyarrow as pa

from . import _native
from ._arrow import with_leaves, without_view
from ._errors import NotSupportedError
from ._result import Result


def register(
    session: _native.Session,
    name: str,
    function: Callable[..., Any],
    parameters: Sequence[str | pa.DataType],
    returns: str | pa.DataType,
    volatile: bool,
) -> None:
    if not callable(function) or isinstance(parameters, str) or not parameters:
        raise TypeError("register_function takes a name, a function, a list of one or more types, and a type")
    types = [_arrow_type(session, given) for given in (returns, *parameters)]

    def compute(arguments: _native.Batches) -> object:
        columns = pa.RecordBatchReader.from_stream(arguments).read_next_batch().columns
        return pa.Table.from_arrays([_to_array(function(*columns), types[0])], [""])

    signature = pa.Table.from_batches([], pa.schema([("", arrow) for arrow in types]))
    session.register_function(name, compute, signature, volatile)


def _arrow_type(session: _native.Session, given: str | pa.DataType) -> pa.DataType:
    if isinstance(given, str):
        given = pa.schema(Result(session.run(f"select cast(null as {given})", None, None))).types[0]
        given = with_leaves(given, without_view)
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
        values = pa.array(values, arrow if pa.types.is_nested(arrow) or pa.types.is_uint64(arrow) else None)
    return values.cast(arrow)
