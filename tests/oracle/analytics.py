"""Random aggregate and window calls whose results do not depend on the order in which rows arrive."""

import re

from .expressions import Expressions, Scope
from .grammar import AGGREGATES

# With OVER, DuckDB takes first and last for first_value and last_value.
NOT_IN_WINDOWS = re.compile(r"WITHIN|^=first|^=last")


class Analytics:
    """Calls over the rows of `scope`. The columns `unique` tell those rows apart; there may be none."""

    def __init__(self, expressions: Expressions, scope: Scope, unique: list[str]) -> None:
        self.expressions, self.choices = expressions, expressions.choices
        self.scope, self.unique = scope, unique
        self.specifications: list[tuple[str, str]] = []

    def aggregate(self, kind: str, in_window: bool = False) -> str:
        forms = AGGREGATES.get(kind, []) + ([] if kind == "approx" else AGGREGATES["T"])
        form = self.choices.one_of([form for form in forms if not (in_window and NOT_IN_WINDOWS.search(form.text))])
        call = self.expressions.fill(form, kind, self.scope, 1)
        return call + self.choices.maybe(15, lambda: f" FILTER (WHERE {self.expressions.condition(self.scope, 1)})")

    def key(self) -> str:
        """Not a bare literal, which would be taken for a position."""
        column = self.choices.one_of(self.scope.columns)
        return self.expressions.compound(column.kind, self.scope, 1) if self.choices.chance(20) else column.sql

    def order(self, least: int) -> list[str]:
        return self.choices.several(least, 2, lambda: self.expressions.sort_key(self.key()))

    def window(self, kind: str) -> str:
        """Calls often share their keys, so that the engine evaluates them together."""
        if self.choices.chance(50) or not self.specifications:
            keys = ", ".join(self.choices.several(0, 2, self.key))
            self.specifications.append((keys and f"PARTITION BY {keys}", ", ".join(self.order(1))))
        partition, order = self.choices.one_of(self.specifications)
        call, rest = (
            self.by_position(kind, order) if self.choices.chance(55) and self.unique else self.by_peers(kind, order)
        )
        return f"{call} OVER ({f'{partition} {rest}'.strip()})"

    def special(self, section: str, kind: str) -> str:
        return self.expressions.fill(self.choices.one_of(AGGREGATES[section]), kind, self.scope, 1)

    def by_position(self, kind: str, order: str) -> tuple[str, str]:
        order = f"ORDER BY {order}, {', '.join(self.unique)}"
        roll = self.choices.below(4)
        if roll == 0 and kind == "key":
            return self.special("numbering", kind), order
        if roll <= 1 and kind != "approx":
            return self.special("offset", kind), order
        call = self.special("positional", kind) if roll == 2 and kind != "approx" else self.aggregate(kind, True)
        return call, f"{order} {self.frame('ROWS', 'count')}"

    def by_peers(self, kind: str, order: str) -> tuple[str, str]:
        roll = self.choices.below(6)
        if roll >= 4 and kind in ("key", "approx"):
            return self.special("ranking" if kind == "key" else "share", kind), f"ORDER BY {order}"
        call = self.aggregate(kind, True)
        if roll <= 1:
            return call, f"ORDER BY {order}" if roll else ""
        ranged = [column for column in self.scope.columns if column.kind in DISTANCES]
        if roll % 2 or not ranged:
            return call, f"ORDER BY {order} {self.frame('GROUPS', 'distance')}"
        column = self.choices.one_of(ranged)
        return call, f"ORDER BY {self.expressions.sort_key(column.sql)} {self.frame('RANGE', DISTANCES[column.kind])}"

    def frame(self, unit: str, distance: str) -> str:
        start, end = self.choices.one_of(FRAMES)
        a, b = (self.expressions.word(distance, self.scope) for _ in range(2))
        return f"{unit} BETWEEN {start.format(a)} AND {end.format(b)}"


DISTANCES = {"key": "distance", "money": "fraction", "real": "fraction", "date": "period", "stamp": "period"}
BOUNDS = ["UNBOUNDED PRECEDING", "{} PRECEDING", "CURRENT ROW", "{} FOLLOWING", "UNBOUNDED FOLLOWING"]
FRAMES = [(start, end) for place, start in enumerate(BOUNDS[:-1]) for end in BOUNDS[max(place, 1) :]]
