"""Random queries that have exactly one right answer.

LIMIT and DISTINCT ON come with an order on every column. A column of the kind `approx`, whose last digits depend on
the order of a sum or on the maths library, is made only in the outermost select list, where nothing reads it.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

from .analytics import Analytics
from .choices import Choices, Node
from .expressions import Column, Expressions, Scope
from .grammar import SCALARS
from .sources import Relation, Sources, select_list
from .tables import Table
from .values import BY_KIND

Kinds = list[str] | None

SET_OPERATIONS = ["UNION ALL", "UNION ALL", "UNION", "EXCEPT", "EXCEPT ALL", "INTERSECT", "INTERSECT ALL"]
# Each kind as often as it has forms, so that all forms are tried alike.
ROW_WISE_KINDS = [kind for kind in [*BY_KIND, "approx"] for _ in range(3 + len(SCALARS.get(kind, [])))]


@dataclass(frozen=True)
class Query:
    sql: str
    kinds: list[str]
    # The columns that the result is ordered by.
    order: list[int]
    # No rows are merged, so even the spelling of equal values is certain.
    row_wise: bool
    tree: Node
    forms: frozenset[str]


class Generator:
    def __init__(self, choices: Choices, tables: list[Table]) -> None:
        self.choices = choices
        self.expressions = Expressions(choices)
        self.sources = Sources(self.expressions, tables, self.query, self.scope)

    def statement(self) -> Query:
        row_wise = self.choices.chance(25)
        order: list[int] = []
        relation = self.row_wise() if row_wise else self.query([], self.choices.one_of([1, 1, 2]), None, outermost=True)
        # A FLOAT can have two shortest spellings, which read as different doubles.
        if floats := [f"c{n}::DOUBLE AS c{n}" for n, kind in enumerate(relation.kinds) if kind == "float"]:
            relation = Relation(f"SELECT * REPLACE ({', '.join(floats)}) FROM ({relation.sql})", relation.kinds)
        if not row_wise:
            exact = [n for n, kind in enumerate(relation.kinds) if kind != "approx"]
            if self.choices.chance(25) and exact:
                order = self.choices.several(1, 3, lambda: self.choices.one_of(exact))
                keys = ", ".join(self.expressions.sort_key(f"c{n}") for n in order)
                relation = Relation(f"FROM ({relation.sql}) ORDER BY {keys}", relation.kinds)
        return Query(relation.sql, relation.kinds, order, row_wise, self.choices.tree, frozenset(self.expressions.used))

    def row_wise(self) -> Relation:
        """Functions of each row of a table. All rows reach the outermost call, so there a failure is certain."""
        source = self.sources.table()
        scope = Scope(source.columns, row_wise=True)

        def item() -> Column:
            kind = self.choices.one_of(ROW_WISE_KINDS)
            sql = self.expressions.compound(kind, scope, self.choices.one_of([1, 1, 2]), self.choices.chance(8))
            return Column(f"typeof({sql})", "text") if self.choices.chance(5) else Column(sql, kind)

        columns = [Column(source.unique[0], "key"), *self.choices.several(1, 7, item)]
        return Relation(f"SELECT {select_list(columns)} FROM {source.sql}", [column.kind for column in columns])

    def scope(self, columns: list[Column], depth: int) -> Scope:
        return Scope(
            columns, subquery=(lambda kind, scope: self.subquery(kind, scope, depth - 1)) if depth > 0 else None
        )

    def subquery(self, kind: str, scope: Scope, depth: int) -> str:
        room = self.sources.room
        self.sources.room = max(room, 40)
        outer = [] if self.choices.chance(25) else scope.columns
        if kind == "test":
            sql = self.subquery_test(replace(scope, subquery=None), outer, depth)
        elif kind == "texts" and self.choices.chance(60):
            sql = f"ARRAY(FROM ({self.query(outer, depth, ['text']).sql}) ORDER BY {self.expressions.sort_key('c0')})"
        elif self.choices.chance(35):
            order = self.expressions.sort_key("c0")
            sql = f"(FROM ({self.query(outer, depth, [kind]).sql}) ORDER BY {order} LIMIT 1)"
        else:
            sql = f"({self.select(outer, depth, [kind], 'total').sql})"
        self.sources.room = room
        return sql

    def subquery_test(self, scope: Scope, outer: list[Column], depth: int) -> str:
        if self.choices.chance(40):
            return f"({self.choices.one_of(['', 'NOT '])}EXISTS ({self.query(outer, depth).sql}))"
        if self.choices.chance(20):
            a, b = (self.expressions.any(scope, 0) for _ in range(2))
            negation = self.expressions.word("not", scope)
            # DuckDB refuses this with a correlated subquery.
            return f"(({a.sql}, {b.sql}) {negation} IN ({self.query([], depth, [a.kind, b.kind]).sql}))"
        value = self.expressions.any(scope, 1)
        test = self.expressions.word("quantified", scope)
        return f"({value.sql} {test} ({self.query(outer, depth, [value.kind]).sql}))"

    def query(self, outer: list[Column], depth: int, kinds: Kinds = None, outermost: bool = False) -> Relation:
        def choose() -> Relation:
            roll = self.choices.below(100)
            if roll < 70 or (depth == 0 and roll >= 84):
                shape = self.choices.one_of(["plain"] * 5 + ["grouped"] * 3 + ["windowed"] * 2 + ["total"])
                return self.select(outer, depth, kinds, shape, outermost)
            if roll < 84:
                return self.arranged(outer, depth, kinds)
            if roll < 93:
                return self.set_operation(outer, depth, kinds)
            return self.with_common(lambda: self.query(outer, depth, kinds), depth)

        return self.choices.part("select", choose)

    def arranged(self, outer: list[Column], depth: int, kinds: Kinds) -> Relation:
        """With DISTINCT, DISTINCT ON or LIMIT."""
        inner = self.select(outer, depth, kinds, self.choices.one_of(["plain", "plain", "grouped", "windowed"]))
        order = "ORDER BY " + ", ".join(self.expressions.sort_key(f"{n + 1}") for n in range(len(inner.kinds)))
        rest, limit = inner.sql.removeprefix("SELECT "), self.expressions.word("limit", Scope([]))
        forms = [
            f"SELECT DISTINCT {rest}",
            f"{inner.sql} {order} {limit}",
            f"SELECT DISTINCT {rest} {order} {limit}",
            f"SELECT DISTINCT ON (c0) * FROM ({inner.sql}) {order}",
            f"{inner.sql} ORDER BY {self.expressions.sort_key('ALL')} {limit}",
        ]
        return Relation(self.choices.one_of(forms), inner.kinds)

    def set_operation(self, outer: list[Column], depth: int, kinds: Kinds) -> Relation:
        room = self.sources.room
        left = self.query(outer, depth - 1, kinds)
        room, self.sources.room = self.sources.room, room
        right = self.query(outer, depth - 1, left.kinds)
        self.sources.room = min(room, self.sources.room)
        operation = self.choices.one_of(SET_OPERATIONS)
        if operation.startswith("UNION") and self.choices.chance(20):
            names = [f"c{n}" for n in reversed(range(len(left.kinds))) if n == 0 or self.choices.chance(70)]
            return Relation(
                f"({left.sql}) {operation} BY NAME (SELECT {', '.join(names)} FROM ({right.sql}))", left.kinds
            )
        return Relation(f"({left.sql}) {operation} ({right.sql})", left.kinds)

    def with_common(self, body: Callable[[], Relation], depth: int) -> Relation:
        name, room = f"w{next(self.sources.names)}", self.sources.room
        self.sources.room = start = min(room, 400)
        if self.choices.chance(25):
            head, common = f"RECURSIVE {name} AS", self.recursive(name)
        else:
            head = f"{name} AS{self.choices.one_of(['', ' MATERIALIZED', ' NOT MATERIALIZED'])}"
            common = self.query([], depth - 1)
        self.sources.common.append((Relation(name, common.kinds), start // self.sources.room))
        self.sources.room = room
        query = body()
        self.sources.common.pop()
        return Relation(f"FROM (WITH {head} ({common.sql}) FROM ({query.sql}))", query.kinds)

    def recursive(self, name: str) -> Relation:
        """Each step raises c0 and joins on a unique column, so it ends and does not grow."""
        first, step = self.sources.table(), self.sources.table()
        value = self.expressions.make("key", Scope([*step.columns, Column(f"{name}.c1", "key")]), 1)
        start = (
            f"SELECT 0 AS c0, {self.expressions.make('key', Scope(first.columns), 1)}::BIGINT AS c1 FROM {first.sql}"
        )
        join = f"{name} {self.choices.one_of(['JOIN', 'LEFT JOIN'])} {step.sql} ON {step.unique[0]} = {name}.c1"
        more = f"SELECT c0 + 1, ({value} % 20)::BIGINT FROM {join} WHERE c0 < {self.choices.below(4)}"
        return Relation(f"{start} {self.choices.one_of(['UNION ALL', 'UNION'])} {more}", ["key", "key"])

    def select(self, outer: list[Column], depth: int, kinds: Kinds, shape: str, outermost: bool = False) -> Relation:
        choices, expressions = self.choices, self.expressions
        source = self.sources.clause(outer, depth)
        rows = scope = self.scope(source.columns * 2 + outer, depth)
        tests = [choices.maybe(80 if outer else 0, lambda: expressions.link(source.columns, outer))]
        tests.append(choices.maybe(35, lambda: expressions.condition(rows)))
        where = " AND ".join(filter(None, tests))
        tail = where and f" WHERE {where}"
        # An aggregate of outer columns alone would belong to the outer query.
        analytics = Analytics(expressions, Scope(source.columns), source.unique)
        if shape == "windowed":
            scope = replace(scope, call=lambda kind: "" if choices.chance(30) else analytics.window(kind))
        elif shape != "plain":
            scope, grouping = self.grouping(analytics, shape)
            tail += grouping

        def item(kind: str | None = None) -> Column:
            kind = kind or (
                "approx" if choices.chance(15) and outermost and shape != "plain" else expressions.kind(rows)
            )
            return Column(expressions.make(kind, scope, 2), kind)

        columns = choices.several(1, 4, item) if kinds is None else [item(kind) for kind in kinds]
        if shape == "grouped" and kinds is None:
            columns += choices.several(0, 2, lambda: choices.one_of(scope.columns))
        if shape == "total":
            # Without an aggregate there would be a row for each row of the source.
            tail += " HAVING count(*) >= 0" + choices.maybe(10, lambda: f" AND {expressions.condition(scope, 1)}")
        elif shape == "grouped":
            tail += choices.maybe(20, lambda: f" HAVING {expressions.condition(scope, 1)}")
        elif shape == "windowed":
            tail += choices.maybe(20, lambda: f" QUALIFY {analytics.window('key')} {expressions.word('top', rows)}")
        return Relation(f"SELECT {select_list(columns)} FROM {source.sql}{tail}", [column.kind for column in columns])

    def grouping(self, analytics: Analytics, shape: str) -> tuple[Scope, str]:
        choices = self.choices

        def key() -> Column:
            column = choices.one_of(analytics.scope.columns)
            if choices.chance(20):
                form = choices.one_of(SCALARS.get(f"{column.kind}group", SCALARS["group"]))
                return Column(
                    form.text.replace("$1", column.sql), column.kind if "IS NULL" not in form.text else "bool"
                )
            return column

        if shape == "total":
            return Scope([], call=analytics.aggregate, can_try=False), ""
        keys = list(dict.fromkeys(choices.several(1, 3, key)))
        names = [column.sql for column in keys]
        clause, roll = ", ".join(names), choices.below(10)
        if roll >= 7:
            sets = choices.several(1, 3, lambda: f"({', '.join(name for name in names if choices.chance(50))})")
            clause = [f"ROLLUP ({clause})", f"CUBE ({clause})", f"GROUPING SETS (({clause}), {', '.join(sets)})"][
                roll - 7
            ]
            keys.append(Column(f"grouping({', '.join(names)})", "key"))
        return Scope(keys, call=analytics.aggregate, can_try=False), f" GROUP BY {clause}"
