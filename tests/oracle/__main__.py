"""Runs rounds of random queries. A round's tables, queries and mode follow from its seed alone."""

import argparse
import sys
from collections import Counter
from contextlib import closing
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory

from .choices import Choices
from .engines import DuckDB
from .queries import Generator, Query
from .shrink import Shrinker
from .tables import Table, random_tables
from .trial import MODES, Outcome, Trial

QUERIES_IN_A_ROUND = 100
ZONES = ["UTC", "UTC", "UTC", "America/New_York"]


def scene(seed: int) -> tuple[list[Table], dict[str, str], str]:
    """A round's tables, mode and time zone."""
    mode = MODES[seed % len(MODES)]
    # When all keys collide, time grows with the square of their number.
    most_copies = 20 if "constant_hash" in mode else 150
    return random_tables(Random(seed), most_copies), mode, ZONES[seed % len(ZONES)]


class Run:
    def __init__(self, binary: Path, tries: int) -> None:
        self.binary, self.tries = binary, tries
        self.duck = DuckDB()
        self.counts: Counter[str] = Counter()
        self.shown: list[tuple[Outcome, Query]] = []

    def was_shown(self, outcome: Outcome, query: Query) -> bool:
        """Whether a small case had the same error, or no error and only forms that this query has too."""
        alike = (small for its, small in self.shown if (its.name, its.error) == (outcome.name, outcome.error))
        return any(outcome.error or (small.forms and small.forms <= query.forms) for small in alike)

    def round(self, seed: int) -> None:
        tables, mode, zone = scene(seed)
        with TemporaryDirectory() as folder, closing(Trial(self.binary, Path(folder), self.duck, mode, zone)) as trial:
            trial.load(tables)
            for number in range(QUERIES_IN_A_ROUND):
                query = Generator(Choices(Random(f"{seed}.{number}")), tables).statement()
                outcome = trial.judge(query)
                self.counts[outcome.name] += 1
                if not outcome.difference:
                    continue
                title = f"-- {outcome.name}: seed {seed}, query {number}, {zone}, {mode}"
                if self.was_shown(outcome, query):
                    print(f"{title}; like an earlier one\n", flush=True)
                    continue
                shrinker = Shrinker(trial, tables, query, outcome, self.tries)
                print(f"{title}\n{shrinker.shrink()}\n", flush=True)
                self.shown.append((outcome, shrinker.query))
                trial.load(tables)


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m tests.oracle", description=__doc__)
    parser.add_argument("binary", type=Path, help="the evenkeel program")
    parser.add_argument("--seed", type=int, default=0, help="of the first round; later rounds count up from it")
    parser.add_argument(
        "--queries", type=int, default=len(MODES) * QUERIES_IN_A_ROUND, help="rounded up to whole rounds"
    )
    parser.add_argument("--shrink", type=int, default=150, metavar="TRIES", help="most tries at a smaller query")
    arguments = parser.parse_args()
    run, seed = Run(arguments.binary, arguments.shrink), arguments.seed
    try:
        while run.counts.total() < arguments.queries:
            run.round(seed)
            seed += 1
    finally:
        for name, count in run.counts.most_common():
            print(f"{count:>8}  {name}")
        print(f"{run.counts.total():>8}  queries compared; to go on, pass --seed {seed}")
    return 1 if run.shown else 0


if __name__ == "__main__":
    sys.exit(main())
