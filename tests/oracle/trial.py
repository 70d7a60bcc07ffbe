"""Runs a query in DuckDB, in evenkeel, and in evenkeel in another mode, and names the outcome."""

import re
from dataclasses import dataclass
from pathlib import Path

from .compare import difference
from .engines import Answer, DuckDB, Evenkeel, Failure
from .known import known_reason
from .queries import Query
from .tables import Table

MODES = [
    {"threads": "1"},
    {"threads": "5", "batch_rows": "7"},
    {"batch_rows": "3"},
    {"simd": "false"},
    {"optimizer": "false"},
    {"force_spill": "true"},
    {"force_split": "true", "batch_rows": "5"},
    {"constant_hash": "true"},
    {"join_strategy": "shuffled_hash", "force_split": "true"},
    {"join_strategy": "sort_merge"},
    {"estimate_scale": "100000"},
    {"estimate_scale": "5000", "broadcast_threshold": "-1"},
    {"preset": "spark", "shuffle_partitions": "3", "broadcast_threshold": "-1"},
]


@dataclass(frozen=True)
class Outcome:
    name: str
    # Given if and only if the query is a failure of the test.
    difference: str | None = None
    # The gist of an error that only one side gave.
    error: str = ""


def gist(answer: Answer) -> str:
    return re.sub(r"\d+|'.*?'|\".*?\"", "", answer.message.split("\n")[0]) if isinstance(answer, Failure) else ""


class Trial:
    def __init__(self, binary: Path, folder: Path, duck: DuckDB, mode: dict[str, str], zone: str) -> None:
        self.folder, self.duck, self.mode, self.zone = folder, duck, mode, zone
        self.plain = Evenkeel(binary, {"time_zone": zone})
        self.varied = Evenkeel(binary, {"time_zone": zone, **mode})
        self.files = 0

    def close(self) -> None:
        self.plain.close()
        self.varied.close()

    def load(self, tables: list[Table]) -> None:
        """DuckDB always reads loaded tables, so that a fault in either engine's files shows."""
        self.duck.load(f"SET TimeZone = '{self.zone}';" + "".join(table.create(table.name) for table in tables))
        self.plain.load("")
        setup = "".join(self.setup(table) for table in tables)
        self.plain.load(setup)
        self.varied.load(setup)

    def setup(self, table: Table) -> str:
        if not table.file:
            return table.create(table.name)
        self.files += 1
        (writer, options), path = table.file, self.folder / f"{self.files}.parquet"
        if writer == "duckdb":
            self.duck.connection.execute(f"COPY {table.name} TO '{path}' ({options})")
        elif isinstance(failure := self.plain.send(f"{table.create('f')} COPY f TO '{path}' ({options})"), Failure):
            raise RuntimeError(failure.message)
        return f"CREATE OR REPLACE VIEW {table.name} AS FROM '{path}';"

    def judge(self, query: Query) -> Outcome:
        expected, actual = self.duck.run(query.sql), self.plain.run(query.sql, len(query.kinds))
        outcome = self.against_duckdb(query, expected, actual)
        if outcome.difference:
            return outcome
        varied = self.varied.run(query.sql, len(query.kinds))
        if found := difference(query, actual, varied):
            return Outcome("DIFFERENT in another mode", found, gist(varied))
        return outcome

    def against_duckdb(self, query: Query, expected: Answer, actual: Answer) -> Outcome:
        found = difference(query, expected, actual)
        if not found:
            return Outcome(
                "same: both fail" if isinstance(actual, Failure) else "same rows" if actual else "same: no rows"
            )
        if isinstance(actual, Failure) and actual.is_fault:
            return Outcome("DIFFERENT: evenkeel crashes", found, gist(actual))
        if reason := known_reason(query, expected, actual):
            return Outcome(f"known: {reason}")
        if not difference(query, self.duck.run_unoptimised(query.sql), actual):
            return Outcome("known: DuckDB agrees once its optimiser is off")
        if isinstance(actual, Failure):
            return Outcome("DIFFERENT: only evenkeel fails", found, gist(actual))
        return Outcome(
            "DIFFERENT: only DuckDB fails" if isinstance(expected, Failure) else "DIFFERENT rows", found, gist(expected)
        )
