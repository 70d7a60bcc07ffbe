"""Turns the rarer kinds of parameter into the built-in types that the engine reads."""

import datetime
import enum
import os
import sys
from typing import Any


def plain(value: Any) -> object:
    numpy, pandas = sys.modules.get("numpy"), sys.modules.get("pandas")
    if isinstance(value, bytearray | memoryview):
        return bytes(value)
    if isinstance(value, set | frozenset | range):
        return list(value)
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, enum.Enum):
        return value.value
    if pandas and value is pandas.NA:
        return None
    if numpy and isinstance(value, numpy.datetime64 | numpy.timedelta64):
        return _moment(numpy, value)
    if numpy and isinstance(value, numpy.ndarray):
        return list(value) if value.ndim else value[()]
    if numpy and isinstance(value, numpy.bool_ | numpy.integer | numpy.float16 | numpy.float32):
        return value.item()
    if pandas and isinstance(value, pandas.Series | pandas.Index):
        return value.tolist()
    for method in ("as_py", "to_pylist", "to_list"):
        if hasattr(value, method):
            return getattr(value, method)()
    raise TypeError(f"a parameter cannot be of the type {type(value).__name__}")


def _moment(numpy: Any, value: Any) -> object:
    """numpy gives a bare count for what Python's own types might not hold."""
    item = value.item()
    if not isinstance(item, int):
        return item
    micros = value.astype("M8[us]" if isinstance(value, numpy.datetime64) else "m8[us]")
    if micros == value and isinstance(micros.item(), datetime.datetime | datetime.timedelta):
        return micros.item()
    raise TypeError(f"Python's datetime module cannot hold the parameter {value!r}; pass a pandas Timestamp")
