"""Polars' own types, as the nearest that Arrow has."""

from __future__ import annotations

from typing import Any

import polars as pl

from ._errors import DataError, NotSupportedError


def in_arrow_types(frame: pl.DataFrame) -> pl.DataFrame:
    changed = [(name, new) for name, old in frame.schema.items() if (new := _arrow_type(name, old)) != old]
    return frame.with_columns(_cast(frame[name], new) for name, new in changed) if changed else frame


def _cast(column: pl.Series, dtype: Any) -> pl.Series:
    try:
        return column.cast(dtype)
    except pl.exceptions.PolarsError as cause:
        raise DataError(f'the column "{column.name}" has an integer of more than 38 digits: {cause}') from cause


def _arrow_type(column: str, dtype: Any) -> Any:
    if isinstance(dtype, pl.List):
        return pl.List(_arrow_type(column, dtype.inner))
    if isinstance(dtype, pl.Array):
        return pl.Array(_arrow_type(column, dtype.inner), dtype.size)
    if isinstance(dtype, pl.Struct):
        return pl.Struct({field.name: _arrow_type(column, field.dtype) for field in dtype.fields})
    if dtype == pl.Object:
        raise NotSupportedError(f'the column "{column}" holds Python objects; convert it or leave it out')
    if dtype == pl.Null:
        # Polars exports it with a buffer that Arrow's format does not allow.
        return pl.Int32
    return pl.Decimal(38, 0) if str(dtype) in ("Int128", "UInt128") else dtype
