"""Between pandas and Arrow. No value changes on the way, except that NaN and NaT, pandas' missing values, are NULL."""

from __future__ import annotations

from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from . import _native
from ._errors import DataError

# A decimal of this many digits survives the way to a double and back.
_DOUBLE_DIGITS = 15
_ROWS_PER_THREAD = 100_000


def to_table(frame: pd.DataFrame) -> pa.Table:
    """The frame's columns, after those levels of its index that have names of their own."""
    levels = [name for name in frame.index.names if name is not None and name not in frame.columns]
    columns = [(name, frame.index.get_level_values(name)) for name in levels] + list(frame.items())
    return pa.Table.from_arrays([_to_array(*column) for column in columns], [str(name) for name, _ in columns])


def _to_array(name: object, column: Any) -> pa.Array | pa.ChunkedArray:
    # pyarrow looks for NaN a value at a time, and numpy many times as fast.
    plain = isinstance(column.dtype, np.dtype) and column.dtype.kind == "f" and len(column) > 0
    try:
        if plain and not np.isnan(column.to_numpy().min()):
            array = pa.array(column.to_numpy())
        else:
            array = pa.array(column, from_pandas=True)
    except (pa.ArrowException, OverflowError) as cause:
        raise DataError(f'the column "{name}" has no one SQL type ({cause}); convert it with astype') from cause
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
            columns = list(pool.map(_to_series, pa.concat_tables(parts).columns))
    else:
        columns = [_to_series(column) for column in _with_plain_text(table).columns]
    return pd.DataFrame(dict(zip(table.column_names, columns, strict=True)), copy=False)


def _with_plain_text(table: pa.Table) -> pa.Table:
    columns = [it.cast(pa.large_string()) if pa.types.is_string_view(it.type) else it for it in table.columns]
    return pa.Table.from_arrays(columns, table.column_names)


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
