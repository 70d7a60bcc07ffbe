"""Random expressions of a given kind."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache
from typing import NamedTuple

from .choices import Choices
from .grammar import SCALARS, WORDS, Form
from .values import BY_KIND, KINDS, TAME, quote

SLOT = re.compile(r"\$([A-Za-z]+|\d)")


class Column(NamedTuple):
    sql: str
    kind: str


@dataclass(frozen=True)
class Scope:
    """What an expression may be made of."""

    columns: list[Column]
    # Makes an aggregate or a window call of a kind, or gives "".
    call: Callable[[str], str] | None = None
    subquery: Callable[[str, Scope], str] | None = None
    # False above an aggregate, which try() may not hold.
    can_try: bool = True
    row_wise: bool = False

    def of_kind(self, kind: str) -> list[str]:
        return [column.sql for column in self.columns if column.kind in (kind, TAME.get(kind))]


@cache
def forms_of(kind: str, can_try: bool, row_wise: bool) -> list[Form]:
    forms = SCALARS.get(kind, []) + ([] if kind == "approx" else SCALARS["T"])
    # DuckDB's greatest and least order intervals otherwise than its < does, and turn -0.0 into 0.0.
    if kind == "span" or (row_wise and kind in ("float", "real")):
        forms = [form for form in forms if not form.text.startswith(("greatest", "least"))]
    return [form for form in forms if (can_try or not form.can_fail) and (row_wise or not form.row_wise_only)]


class Expressions:
    def __init__(self, choices: Choices) -> None:
        self.choices = choices
        # The forms used, by which one failure is told from another.
        self.used: set[str] = set()

    def kind(self, scope: Scope) -> str:
        """Mostly a kind that some column has."""
        if self.choices.chance(15) or not scope.columns:
            return self.choices.one_of(KINDS)
        return self.choices.one_of(scope.columns).kind

    def any(self, scope: Scope, depth: int) -> Column:
        kind = self.kind(scope)
        return Column(self.make(kind, scope, depth), kind)

    def make(self, kind: str, scope: Scope, depth: int) -> str:
        def choose() -> str:
            roll = self.choices.below(100)
            if scope.call and (roll < 65 or kind == "approx") and (call := scope.call(kind)):
                return call
            if kind == "approx" or (depth > 0 and 55 <= roll < 94):
                return self.compound(kind, scope, depth)
            if depth > 0 and roll >= 94 and scope.subquery:
                return scope.subquery(kind, scope)
            return self.leaf(kind, scope)

        return self.choices.part(kind, choose)

    def leaf(self, kind: str, scope: Scope) -> str:
        columns = scope.of_kind(kind)
        return self.literal(kind) if self.choices.chance(15) or not columns else self.choices.one_of(columns)

    def literal(self, kind: str) -> str:
        type_ = self.choices.one_of(BY_KIND[kind])
        value = self.choices.one_of(type_.notable)
        roll = self.choices.below(100)
        if roll >= 95:
            return type_.literal(None)
        if roll < 80 and kind in ("key", "bool"):
            return f"({value})" if value.startswith("-") else value
        return quote(value) if roll < 80 and kind == "text" else type_.literal(value)

    def compound(self, kind: str, scope: Scope, depth: int, may_fail: bool = False) -> str:
        form = self.choices.one_of(forms_of(kind, scope.can_try, scope.row_wise))
        if not form.can_fail:
            return self.fill(form, kind, scope, depth - 1)
        sql = self.fill(form, kind, replace(scope, call=None, subquery=None), depth - 1)
        return sql if may_fail else f"try({sql})"

    def fill(self, form: Form, kind: str, scope: Scope, depth: int) -> str:
        self.used.add(form.text)
        is_generic = form in SCALARS["T"] or form.text.startswith("=")
        free = kind if is_generic or "$T" not in form.text else self.kind(scope)
        made: list[str] = []

        def slot(match: re.Match[str]) -> str:
            name = match[1]
            if name.isdigit():
                return made[int(name) - 1]
            if name in WORDS:
                return self.word(name, scope)
            made.append(self.literal(free) if name == "L" else self.make(free if name == "T" else name, scope, depth))
            return made[-1]

        return SLOT.sub(slot, form.text.removeprefix("="))

    def word(self, name: str, scope: Scope) -> str:
        def choose() -> str:
            text = self.choices.one_of(WORDS[name]).text.replace("(nothing)", "")
            return SLOT.sub(lambda m: self.word(m[1], scope) if m[1] in WORDS else self.make(m[1], scope, 0), text)

        return self.choices.part(name, choose)

    def condition(self, scope: Scope, depth: int = 2) -> str:
        """A condition of the shapes that the optimiser looks for, more often than `make` would give one."""

        def choose() -> str:
            roll = self.choices.below(100)
            if roll < 40 or depth == 0:
                return self.fill(self.choices.one_of(SCALARS["test"]), "bool", scope, min(depth, 1))
            if roll < 60:
                joint = self.choices.one_of([" AND ", " OR ", " OR "])
                return f"({joint.join(self.choices.several(2, 3, lambda: self.condition(scope, depth - 1)))})"
            if roll < 65:
                return f"(NOT {self.condition(scope, depth - 1)})"
            if roll < 68:
                shared, left, right = (self.condition(scope, 0) for _ in range(3))
                return f"(({shared} AND {left}) OR ({right} AND {shared}))"
            if roll >= 78 and scope.subquery:
                return scope.subquery("test", scope)
            return self.compound("bool", scope, depth)

        return self.choices.part("condition", choose)

    def link(self, left: list[Column], right: list[Column]) -> str:
        """A comparison of one side with the other."""

        def choose() -> str:
            if not left:
                return "true"
            keys = [column for column in left if column.kind == "key"]
            kind = self.choices.one_of(left if self.choices.chance(35) or not keys else keys).kind
            if not Scope(right).of_kind(kind):
                kind = "key"
            a, b = (self.make(kind, Scope(side), int(self.choices.chance(25))) for side in (left, right))
            return f"({a} {self.word('link', Scope([]))} {b})"

        return self.choices.part("link", choose)

    def sort_key(self, sql: str) -> str:
        return f"{sql} {self.word('direction', Scope([]))}".rstrip()
