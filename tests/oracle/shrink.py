"""Makes a failing query and its tables smaller, for as long as it fails in the same way."""

import re
from collections.abc import Iterator
from dataclasses import replace

from .choices import Choices, Node
from .queries import Generator, Query
from .tables import Table
from .trial import Outcome, Trial


def simpler(node: Node) -> Iterator[tuple[list[int], list[Node]]]:
    """Other contents for a node, the boldest first."""
    yield [], []
    for inner in node.walk():
        if inner is not node and inner.label == node.label:
            yield inner.picks, inner.children
    if node.label == "list" and node.picks[0]:
        for place in range(len(node.children)):
            yield [node.picks[0] - 1], node.children[:place] + node.children[place + 1 :]
    for place, pick in enumerate(node.picks):
        if pick:
            yield [*node.picks[:place], 0, *node.picks[place + 1 :]], node.children


class Shrinker:
    def __init__(self, trial: Trial, tables: list[Table], query: Query, outcome: Outcome, tries: int) -> None:
        self.trial, self.tables, self.query, self.outcome, self.tries = trial, tables, query, outcome, tries
        self.seen = {query.sql}

    def still_fails(self, query: Query) -> bool:
        self.tries -= 1
        outcome = self.trial.judge(query)
        if (outcome.name, outcome.error) == (self.outcome.name, self.outcome.error):
            self.query, self.outcome = query, outcome
        return self.outcome is outcome

    def simplify(self, node: Node) -> bool:
        tree, before = self.query.tree, (node.picks, node.children)
        for contents in list(simpler(node)):
            node.picks, node.children = contents
            query = Generator(Choices(tree), self.tables).statement()
            node.picks, node.children = before
            if len(query.sql) < len(self.query.sql) and query.sql not in self.seen and self.tries > 0:
                self.seen.add(query.sql)
                if self.still_fails(query):
                    return True
        return False

    def shrink_query(self) -> None:
        length = None
        while length != len(self.query.sql):
            length, place = len(self.query.sql), 0
            while self.tries > 0 and place < len(nodes := list(self.query.tree.walk())):
                place += not self.simplify(nodes[place])

    def adopt(self, place: int, table: Table) -> bool:
        tables = [*self.tables[:place], table, *self.tables[place + 1 :]]
        self.trial.load(tables)
        if self.still_fails(self.query):
            self.tables = tables
        return self.tables is tables

    def shrink_table(self, place: int) -> None:
        table = self.tables[place]
        keep = [name in ("id", "k") or bool(re.search(rf"\b{name}\b", self.query.sql)) for name in table.columns]
        columns = {name: type_ for (name, type_), kept in zip(table.columns.items(), keep, strict=True) if kept}
        rows = [[cell for cell, kept in zip(row, keep, strict=True) if kept] for row in table.rows]
        self.adopt(place, replace(table, columns=columns, rows=rows))
        if table.copies > 1:
            self.adopt(place, replace(self.tables[place], copies=1))
        step = len(rows)
        while (step := (step + 1) // 2 if step > 1 else 0) and self.tries > 0:
            for start in reversed(range(0, len(self.tables[place].rows), step)):
                rows = self.tables[place].rows
                if self.tries > 0 and len(rows) > step:
                    self.adopt(place, replace(self.tables[place], rows=rows[:start] + rows[start + step :]))

    def shrink(self) -> str:
        """The small case, as a script with comments. The trial is left with other tables loaded."""
        tries = self.tries
        self.shrink_query()
        self.tables = [table for table in self.tables if re.search(rf"\b{table.name}\b", self.query.sql)]
        self.tries = tries // 3
        for place in range(len(self.tables)):
            self.shrink_table(place)
        lines = []
        for table in self.tables:
            origin = f" -- read from a file by {table.file[0]}: {table.file[1]}" if table.file else ""
            lines.append(table.create(table.name) + origin)
        lines += [f"{self.query.sql};", *(f"-- {line}" for line in (self.outcome.difference or "").splitlines())]
        return "\n".join(lines)
