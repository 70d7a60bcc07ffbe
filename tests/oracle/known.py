"""Differences that are no fault of evenkeel. docs/random-queries.md gives the reason for each."""

from .compare import difference
from .engines import Answer, Cells, Failure
from .queries import Query

NOT_IMPLEMENTED = [
    "Unimplemented type for mark join",
]


def without_nan_signs(rows: list[Cells]) -> list[Cells]:
    return [tuple(cell and cell.replace("-nan", "nan") for cell in row) for row in rows]


def known_reason(query: Query, expected: Answer, actual: Answer) -> str | None:
    if isinstance(actual, Failure):
        return None
    if not isinstance(expected, Failure):
        return None if difference(query, without_nan_signs(expected), actual) else "DuckDB writes the sign of a NaN"
    if expected.is_fault:
        return "DuckDB has an internal error"
    return "DuckDB does not implement it" if any(text in expected.message for text in NOT_IMPLEMENTED) else None
