"""Arrow types for readers that lack some."""

from __future__ import annotations

from collections.abc import Callable

import pyarrow as pa


def with_leaves(arrow: pa.DataType, change: Callable[[pa.DataType], pa.DataType]) -> pa.DataType:
    """The type with `change` applied to all in it that is not nested."""
    if pa.types.is_map(arrow):
        return pa.map_(with_leaves(arrow.key_type, change), with_leaves(arrow.item_type, change))
    if pa.types.is_list(arrow):
        return pa.list_(with_leaves(arrow.value_type, change))
    if pa.types.is_struct(arrow):
        return pa.struct([(field.name, with_leaves(field.type, change)) for field in arrow])
    return change(arrow)


def without_view(leaf: pa.DataType) -> pa.DataType:
    """Most of pyarrow's functions do not take text as views, and nor does Spark."""
    return {pa.string_view(): pa.string(), pa.binary_view(): pa.binary()}.get(leaf, leaf)
