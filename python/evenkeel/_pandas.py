"""Between pandas and Arrow. No value changes on the way, except that NaN and NaT, pandas' missing values, are NULL."""

from __future__ import annotations

from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from . import _native, _objects
from ._errors import DataError

# A decimal of this many digits survives the way to a double and back.
_DOUBLE_DIGITS = 15
_ROWS_PER_THREAD = 100_000


def to_table(frame: pd.DataFrame) -> pa.Table:
    """The frame's columns, after those levels of its index that have names of their own."""
    levels = [name for name in frame.index.names if name is not None and name not in frame.columns]
    columns = [(name, frame.index.get_level_values(name)) for name in levels] + list(frame.items())
    if not columns:
        return pa.table({"": pa.nulls(len(frame))}).select([])
    fields, arrays = zip(*(_to_column(str(name), column) for name, column in columns), strict=True)
    return pa.Table.from_arrays(list(arrays), schema=pa.schema(fields))


def _to_column(name: str, column: Any) -> tuple[pa.Field, pa.Array | pa.ChunkedArray]:
    """A column with no SQL type only holds its place, so that it fails no query but those that read it."""
    try:
        array = _to_array(column)
    except (pa.ArrowException, OverflowError, TypeError, ValueError) as cause:
        reason = f"it has no one SQL type ({cause}); convert it first, as with astype(str), or leave it out"
        return pa.field(name, pa.string(), metadata={"evenkeel:unreadable": reason}), pa.repeat("", len(column))
    return pa.field(name, array.type), array


def _to_array(column: Any) -> pa.Array | pa.ChunkedArray:
    dtype = column.dtype
    if isinstance(dtype, pd.PeriodDtype):
        raise TypeError("it holds periods, of which to_timestamp() gives the starts")
    if isinstance(dtype, pd.CategoricalDtype):
        codes, entries = column.array.codes, _to_array(dtype.categories)
        entries = entries.combine_chunks() if isinstance(entries, pa.ChunkedArray) else entries
        return pa.DictionaryArray.from_arrays(pa.array(codes.copy(), mask=codes < 0), entries)
    if pd.api.types.is_object_dtype(dtype) and pd.api.types.infer_dtype(column) != "string":
        return _objects.to_array(column.to_numpy(), nan_is_null=True)
    # pyarrow looks for NaN a value at a time, and numpy many times as fast.
    plain = isinstance(dtype, np.dtype) and dtype.kind == "f" and len(column) > 0
    if plain and not np.isnan(column.to_numpy().min()):
        array = pa.array(column.to_numpy())
    else:
        array = pa.array(column, from_pandas=True)
    if isinstance(array, pa.ChunkedArray) or not pa.types.is_primitive(array.type):
        return array
    # While the column lives, pandas copies its values before it writes to them: so the buffers keep it alive.
    buffers = [part and pa.foreign_buffer(part.address, part.size, (part, column)) for part in array.buffers()]
    return pa.Array.from_buffers(array.type, len(array), buffers, array.null_count, array.offset)


def to_frame(batches: _native.Batches) -> pd.DataFrame:
    table = pa.RecordBatchReader.from_stream(batches).read_all()
    threads = min(pa.cpu_count(), table.num_rows // _ROWS_PER_THREAD)
    if threads > 1:
        # pyarrow lets the GIL go. Text is the most work, so it is shared out by rows.
        step = -(-table.num_rows // threads)
        with ThreadPoolExecutor(threads) as pool:
            parts = pool.map(_with_plain_text, [table.slice(first, step) for first in range(0, table.num_rows, step)])
            columns = list(pool.map(_to_named_series, table.column_names, pa.concat_tables(parts).columns))
    else:
        columns = list(map(_to_named_series, table.column_names, _with_plain_text(table).columns))
    return pd.DataFrame(dict(zip(table.column_names, columns, strict=True)), copy=False)


def _with_plain_text(table: pa.Table) -> pa.Table:
    columns = [it.cast(pa.large_string()) if pa.types.is_string_view(it.type) else it for it in table.columns]
    return pa.Table.from_arrays(columns, table.column_names)


def _to_named_series(name: str, column: pa.ChunkedArray) -> Any:
    try:
        return _to_series(column)
    except (OverflowError, TypeError, ValueError) as cause:
        raise DataError(f'cannot hand over the column "{name}": {cause}; cast it to VARCHAR') from cause


def _to_series(column: pa.ChunkedArray) -> Any:
    if pa.types.is_decimal(column.type):
        return _from_decimals(column)
    if pa.types.is_nested(column.type) or isinstance(column.type, pa.BaseExtensionType):
        return pd.Series(column.to_pylist(maps_as_pydicts="strict"), dtype=object)
    if column.null_count and (pa.types.is_integer(column.type) or pa.types.is_boolean(column.type)):
        nullable = pd.array(np.empty(0, column.type.to_pandas_dtype())).dtype
        return column.to_pandas(types_mapper=lambda _: nullable)
    series = column.to_pandas(date_as_object=False)
    # A single chunk is shared, and so cannot be written to.
    return series.copy() if column.num_chunks == 1 else series


def _from_decimals(column: pa.ChunkedArray) -> Any:
    """Integers or doubles if they can hold every value, and otherwise `Decimal` objects."""
    scale = column.type.scale
    units = pa.chunked_array([chunk.view(pa.decimal128(38, 0)) for chunk in column.chunks], pa.decimal128(38, 0))
    try:
        units = units.cast(pa.int64())
    except pa.ArrowInvalid:
        return column.to_pandas()
    if scale == 0:
        return _to_series(units)
    extremes = pc.min_max(units).as_py().values()
    if scale > _DOUBLE_DIGITS or any(abs(extreme or 0) >= 10**_DOUBLE_DIGITS for extreme in extremes):
        return column.to_pandas()
    return units.to_pandas() / 10**scale
