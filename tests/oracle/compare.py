"""Whether two answers to a query are the same.

Floats are compared as the doubles that they spell, and all else as text, which also shows a decimal's scale. There are
two allowances. A column of the kind `approx` must agree to nine digits. Where rows are merged, either of two equal
values may stand for both: 0.0 or -0.0, `1 day` or `24:00:00`.
"""

import math
from collections import Counter

from .engines import Answer, Cells, Failure
from .queries import Query

# The only equal intervals that the tables spell in two ways.
TWINS = {"24:00:00": "1 day", "30 days": "1 month"}


def canonical(cell: str | None, kind: str, row_wise: bool) -> str | None:
    if cell is None:
        return None
    if kind in ("float", "real", "approx"):
        # This drops the sign of a NaN, which is the processor's choice.
        return repr(float(cell) if row_wise else float(cell) + 0.0)
    return TWINS.get(cell, cell) if kind == "span" and not row_wise else cell


def are_close(a: str | None, b: str | None) -> bool:
    return a == b or (a is not None and b is not None and math.isclose(float(a), float(b), rel_tol=1e-9, abs_tol=1e-9))


def unmatched(query: Query, left: list[Cells], right: list[Cells]) -> tuple[list[Cells], list[Cells]]:
    """The rows of each side that the other lacks."""
    counts = Counter(left), Counter(right)
    left, right = list((counts[0] - counts[1]).elements()), list((counts[1] - counts[0]).elements())
    if "approx" not in query.kinds:
        return left, right

    def exact(row: Cells) -> Cells:
        return tuple(cell for cell, kind in zip(row, query.kinds, strict=True) if kind != "approx")

    spare: dict[Cells, list[Cells]] = {}
    for row in right:
        spare.setdefault(exact(row), []).append(row)
    lacking = []
    for row in left:
        alike = spare.get(exact(row), [])
        if match := next((other for other in alike if all(map(are_close, row, other))), None):
            alike.remove(match)
        else:
            lacking.append(row)
    return lacking, [row for rows in spare.values() for row in rows]


def difference(query: Query, expected: Answer, actual: Answer) -> str | None:
    if isinstance(expected, Failure) or isinstance(actual, Failure):
        if isinstance(expected, Failure) and isinstance(actual, Failure) and not actual.is_fault:
            return None
        a, b = (it.message.strip()[:300] if isinstance(it, Failure) else str(it[:3])[:300] for it in (expected, actual))
        return f"expected {a}\nbut got  {b}"
    if expected == actual or (not query.order and Counter(expected) == Counter(actual)):
        return None
    flags = [query.row_wise] * len(query.kinds)
    left, right = ([tuple(map(canonical, row, query.kinds, flags)) for row in rows] for rows in (expected, actual))
    missing, extra = unmatched(query, left, right)
    if missing or extra:
        return f"expected {str(missing[:3])[:300]}\nbut got  {str(extra[:3])[:300]}"
    for place, (a_row, b_row) in enumerate(zip(left, right, strict=True)):
        if any(a_row[column] != b_row[column] for column in query.order):
            return f"expected {a_row} at row {place}\nbut got  {b_row}"
    return None
