"""Queries that DuckDB cannot answer, known by its message. docs/random-queries.md gives the reason for each."""

from .engines import Answer, Failure

NOT_IMPLEMENTED = [
    "Unimplemented type for mark join",
]


def known_reason(expected: Answer, actual: Answer) -> str | None:
    if not isinstance(expected, Failure) or isinstance(actual, Failure):
        return None
    if expected.is_fault:
        return "DuckDB has an internal error"
    return "DuckDB does not implement it" if any(text in expected.message for text in NOT_IMPLEMENTED) else None
