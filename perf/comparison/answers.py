"""Compares an engine's rows with the true ones, whose values carry their types."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date, datetime
from decimal import Decimal

Row = Sequence[object]
FIELD = re.compile(r'(?:"((?:[^"]|"")*)"|([^,\n]*))([,\n])')


@dataclass
class Answer:
    rows: Sequence[Row]
    names: list[str]


@dataclass(frozen=True)
class Tolerance:
    """Two numbers agree if either bound holds."""

    relative: float
    absolute: float
    covers_decimals: bool

    def typed(self, value: object, like: object) -> object:
        """`value`, which may be text, as the kind of value that `like` is. Only floats are compared loosely."""
        if value is None:
            return None
        if isinstance(like, bool):
            return str(value).lower()
        has_fraction = isinstance(like, Decimal) and "." in str(like)
        if isinstance(like, float) or (has_fraction and self.covers_decimals):
            return float(str(value))
        if isinstance(like, int | Decimal):
            return Decimal(str(value))
        return datetime.fromisoformat(str(value)) if isinstance(like, date) else str(value)

    def close(self, ours: object, true: object) -> bool:
        if isinstance(ours, float) and isinstance(true, float):
            both_nan = math.isnan(ours) and math.isnan(true)
            return both_nan or math.isclose(ours, true, rel_tol=self.relative, abs_tol=self.absolute)
        return ours == true

    def same_bag(self, ours: list[Row], truth: list[Row]) -> bool:
        groups: dict[Row, tuple[list[list[float]], list[list[float]]]] = {}
        for side, rows in enumerate((ours, truth)):
            for row in rows:
                exact = tuple(float if isinstance(value, float) else value for value in row)
                groups.setdefault(exact, ([], []))[side].append([value for value in row if isinstance(value, float)])
        return all(self.same_floats(*sides) for sides in groups.values())

    def same_floats(self, ours: list[list[float]], truth: list[list[float]]) -> bool:
        if len(ours) != len(truth):
            return False
        # Floats that nearly tie can sort either way, so a row that misses looks for its twin among the other misses.
        misses = [pair for pair in zip(sorted(ours), sorted(truth), strict=True) if not all(map(self.close, *pair))]
        spare = [true for _, true in misses]
        for row, _ in misses:
            twin = next((true for true in spare if all(map(self.close, row, true))), None)
            if twin is None:
                return False
            spare.remove(twin)
        return True


STRICT = Tolerance(1e-9, 1e-9, covers_decimals=False)
# Engines keep different numbers of places when they multiply or divide decimals.
LENIENT = Tolerance(1e-4, 0.01, covers_decimals=True)


def parse_csv(text: str) -> list[list[str | None]]:
    """An empty field is NULL; an empty text is quoted."""
    rows: list[list[str | None]] = [[]]
    for field in FIELD.finditer(text):
        rows[-1].append(field[2] or None if field[1] is None else field[1].replace('""', '"'))
        if field[3] == "\n":
            rows.append([])
    return rows[:-1]


def outermost(sql: str) -> str:
    """In lower case, without anything that is in brackets."""
    sql = " ".join(sql.lower().split())
    while (fewer := re.sub(r"\([^()]*\)", "[]", sql)) != sql:
        sql = fewer
    return sql


def sort_columns(sql: str, names: list[str]) -> tuple[list[int], bool]:
    """The leading ORDER BY keys that are output columns, and whether they are all of its keys."""
    clause = re.search(r"order by (.*?)(?: limit .*)?$", outermost(sql))
    names = [name.lower() for name in names]
    columns: list[int] = []
    for item in clause[1].split(",") if clause else []:
        key = re.sub(r"( asc| desc)?( nulls \w+)?$", "", item.strip()).strip('"')
        if not key.isdigit() and names.count(key) != 1:
            return columns, False
        columns.append(int(key) - 1 if key.isdigit() else names.index(key))
    return columns, bool(clause)


def agrees(answer: Answer, true: Answer, sql: str, tolerance: Tolerance) -> bool:
    """The same rows, in the order that ORDER BY asks for. Rows that tie at the edge of a LIMIT may differ."""
    if len(answer.rows) != len(true.rows) or any(len(row) != len(true.names) for row in answer.rows):
        return False
    likes = [next((value for value in column if value is not None), None) for column in zip(*true.rows, strict=True)]
    try:
        ours: list[Row] = [list(map(tolerance.typed, row, likes)) for row in answer.rows]
        truth: list[Row] = [list(map(tolerance.typed, row, likes)) for row in true.rows]
    except (ValueError, ArithmeticError):
        return False
    columns, are_all_keys = sort_columns(sql, true.names)

    def tie(one: Row, other: Row) -> bool:
        return all(tolerance.close(one[column], other[column]) for column in columns)

    if not all(map(tie, ours, truth)):
        return False
    limit = re.search(r" limit (\d+)", outermost(sql))
    if are_all_keys and limit and int(limit[1]) == len(truth) > 0:
        tied = sum(tie(row, truth[-1]) for row in truth)
        if tied > 1:
            ours, truth = ours[:-tied], truth[:-tied]
    return tolerance.same_bag(ours, truth)
