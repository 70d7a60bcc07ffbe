"""Decides how an object is read as a table: in place, as a stream, or anew for each scan."""

from __future__ import annotations

import os
import sys
from collections.abc import Sized
from typing import Any

from . import _native


def register(session: _native.Session, name: str, data: Any) -> None:
    if isinstance(data, str | os.PathLike):
        session.register_path(name, os.fspath(data))
    elif _is(data, "polars", "LazyFrame"):
        like = _exportable(data.clear().collect())
        session.register_source(name, lambda names: _exportable(_select(data, names).collect()), like)
    elif _is(data, "pyarrow.dataset", "Dataset"):
        session.register_source(name, lambda names: data.scanner(names).to_reader(), data.schema.empty_table())
    elif _is(data, "pyarrow", "RecordBatchReader"):
        session.register_stream(name, data, data.schema.empty_table())
    elif callable(data):
        session.register_source(name, lambda _: _exportable(data()), _exportable(data()))
    elif _is(data, "pandas", "DataFrame") or _is(data, "polars", "DataFrame") or _is_arrow_in_memory(data):
        session.register_batches(name, _exportable(data))
    else:
        session.register_stream(name, _exportable(data), None)


def _is(data: object, module: str, kind: str) -> bool:
    """Imports nothing: an object of a library's class proves that the library is loaded."""
    return isinstance(data, getattr(sys.modules.get(module), kind, ()))


def _is_arrow_in_memory(data: object) -> bool:
    return isinstance(data, Sized) and type(data).__module__.partition(".")[0] in ("pyarrow", "arro3", "nanoarrow")


def _select(frame: Any, names: list[str]) -> Any:
    """By position, since Polars reads some names as patterns."""
    return frame.select(sys.modules["polars"].nth([frame.collect_schema().names().index(name) for name in names]))


def _exportable(data: Any) -> object:
    if _is(data, "pandas", "DataFrame"):
        from . import _pandas

        return _pandas.to_table(data)
    if _is(data, "polars", "DataFrame"):
        from . import _polars

        return _polars.in_arrow_types(data)
    if not hasattr(data, "__arrow_c_stream__"):
        raise TypeError(f"a table is a frame, a path or has __arrow_c_stream__, and is not a {type(data).__name__}")
    return data
