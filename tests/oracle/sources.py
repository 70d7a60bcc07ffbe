"""Random FROM clauses."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import count

from .expressions import Column, Expressions, Scope
from .tables import Table
from .values import KINDS

# The most rows that the tables of a query may have when multiplied.
ROOM = 30_000
JOINS = ["JOIN", "JOIN", "JOIN", "LEFT JOIN", "LEFT JOIN", "RIGHT JOIN", "FULL JOIN", "SEMI JOIN", "ANTI JOIN"]
# The kinds of lists, each with that of its items.
LISTS = [("ints", "key"), ("texts", "text")]


@dataclass(frozen=True)
class Relation:
    """A query, or the name of one. Its columns are c0, c1 and so on."""

    sql: str
    kinds: list[str]


@dataclass(frozen=True)
class Source:
    sql: str
    columns: list[Column]
    # Columns that together tell the rows apart; none if that is not known.
    unique: list[str]


def select_list(columns: list[Column]) -> str:
    return ", ".join(f"{column.sql} AS c{n}" for n, column in enumerate(columns))


class Sources:
    def __init__(
        self,
        expressions: Expressions,
        tables: list[Table],
        query: Callable[[list[Column], int], Relation],
        scope: Callable[[list[Column], int], Scope],
    ) -> None:
        self.expressions, self.choices = expressions, expressions.choices
        self.tables, self.query, self.scope = tables, query, scope
        self.names = (f"a{n}" for n in count())
        self.room = ROOM
        # The common table expressions in reach, each with a bound on its rows.
        self.common: list[tuple[Relation, int]] = []

    def take_room(self, rows: int) -> None:
        self.room = max(1, self.room // max(1, rows))

    def table(self) -> Source:
        fitting = [table for table in self.tables if table.size <= self.room] or self.tables[-1:]
        table, alias = self.choices.one_of(fitting), next(self.names)
        self.take_room(table.size)
        columns = [Column(f"{alias}.{name}", type_.kind) for name, type_ in table.columns.items()]
        return Source(f"{table.name} {alias}", columns[1:3] + columns, [f"{alias}.id"])

    def named(self, sql: str, kinds: list[str]) -> Source:
        alias = next(self.names)
        columns = [Column(f"{alias}.c{n}", kind) for n, kind in enumerate(kinds)]
        return Source(f"{sql} {alias}({', '.join(f'c{n}' for n in range(len(kinds)))})", columns, [])

    def derived(self, outer: list[Column], depth: int) -> Source:
        relation = self.query(outer, depth - 1)
        if not self.choices.chance(15):
            return self.named(f"({relation.sql})", relation.kinds)
        # Rows that tie on every column are alike, so it does not matter which gets which number.
        number = f"row_number() OVER (ORDER BY {', '.join(f'c{n}' for n in range(len(relation.kinds)))})"
        source = self.named(f"(SELECT *, {number} FROM ({relation.sql}))", [*relation.kinds, "key"])
        return Source(source.sql, source.columns, [source.columns[-1].sql])

    def values(self) -> Source:
        kinds = self.choices.several(1, 3, lambda: self.choices.one_of(KINDS))
        rows = self.choices.several(1, 4, lambda: ", ".join(map(self.expressions.literal, kinds)))
        self.take_room(len(rows))
        return self.named(f"(VALUES ({'), ('.join(rows)}))", kinds)

    def using(self) -> Source:
        left, right = self.table(), self.table()
        join = self.choices.one_of(JOINS)
        names = self.choices.one_of([["k"], ["id"], ["s"], ["k", "s"]])
        columns = [Column(name, "text" if name == "s" else "key") for name in names]
        sides = left.columns + ([] if join.startswith(("SEMI", "ANTI")) else right.columns)
        columns += self.choices.several(1, 3, lambda: self.choices.one_of(sides))
        query = f"(SELECT {select_list(columns)} FROM {left.sql} {join} {right.sql} USING ({', '.join(names)}))"
        return self.named(query, [column.kind for column in columns])

    def unnested(self) -> Source:
        """Lists in one select list are unnested side by side."""
        table = self.table()
        self.take_room(4)

        def items() -> Column:
            kind, item = self.choices.one_of(LISTS)
            return Column(f"unnest({self.expressions.make(kind, Scope(table.columns), 1)})", item)

        columns = [*self.choices.several(1, 2, items), self.choices.one_of(table.columns)]
        return self.named(f"(SELECT {select_list(columns)} FROM {table.sql})", [column.kind for column in columns])

    def item(self, outer: list[Column], depth: int) -> Source:
        def choose() -> Source:
            roll = self.choices.below(100)
            common = [(relation, rows) for relation, rows in self.common if rows <= 10 * self.room]
            if common and roll >= 35:
                relation, rows = self.choices.one_of(common)
                self.take_room(rows)
                return self.named(relation.sql, relation.kinds)
            if 59 <= roll < 62:
                return self.unnested()
            if 62 <= roll < 90 and depth > 0:
                return self.derived(outer, depth)
            if 90 <= roll < 93 and depth > 0:
                joined = self.join(self.table(), outer, 0)
                return Source(f"({joined.sql})", joined.columns, joined.unique)
            if 93 <= roll < 96:
                return self.using()
            if 96 <= roll < 98:
                self.take_room(6)
                return self.named(self.expressions.word("series", Scope([])), ["key"])
            return self.values() if roll >= 98 else self.table()

        return self.choices.part("source", choose)

    def lateral(self, left: Source, outer: list[Column], depth: int) -> Source:
        if self.choices.chance(25):
            kind, item = self.choices.one_of(LISTS)
            items = self.expressions.make(kind, Scope(left.columns), 1)
            ordinality, kinds = self.choices.one_of([("", [item]), (" WITH ORDINALITY", [item, "key"])])
            right = self.named(f"unnest({items}){ordinality}", kinds)
        else:
            right = self.derived(left.columns + outer, depth)
        joints = ["CROSS JOIN LATERAL {}", "LEFT JOIN LATERAL {} ON true", "JOIN LATERAL {} ON {}"]
        joint = self.choices.one_of(joints).format(right.sql, self.expressions.link(left.columns, right.columns))
        return Source(f"{left.sql} {joint}", left.columns + right.columns, [])

    def join(self, left: Source, outer: list[Column], depth: int) -> Source:
        roll = self.choices.below(100)
        if roll >= 88 and depth > 0:
            return self.lateral(left, outer, depth)
        join = "CROSS JOIN" if 82 <= roll < 88 else self.choices.one_of(JOINS)
        right = self.item(outer, depth)
        sql = f"{left.sql} {join} {right.sql}"
        if join != "CROSS JOIN":
            scope = self.scope(left.columns + right.columns, 0 if join == "FULL JOIN" else depth)
            sql += f" ON {self.expressions.link(left.columns, right.columns)}"
            joint = self.choices.one_of([" AND "] * 5 + [" OR "])
            sql += self.choices.maybe(20, lambda: joint + self.expressions.link(left.columns, right.columns))
            sql += self.choices.maybe(20, lambda: joint + self.expressions.condition(scope, 1))
        if join.startswith(("SEMI", "ANTI")):
            return Source(sql, left.columns, left.unique)
        unique = left.unique + right.unique if left.unique and right.unique else []
        return Source(sql, left.columns + right.columns, unique)

    def clause(self, outer: list[Column], depth: int) -> Source:
        def choose() -> Source:
            if self.choices.chance(45 if depth > 0 else 15) and self.room > 20:
                return self.join(self.clause(outer, depth), outer, depth)
            return self.item(outer, depth)

        return self.choices.part("from", choose)
