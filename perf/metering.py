#!/usr/bin/env python3
"""Measures what the always-on counters cost on TPC-H.

One process runs each query with metering on, off, off and on, or the other way round, so that the machine's drift
falls on both alike. A round does that for every query, and gives the geometric mean of their ratios.
"""

import argparse
import math
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

END = "end of the result"


class Engine:
    """The command line, which runs each statement as it arrives."""

    def __init__(self, process: subprocess.Popen[str]) -> None:
        assert process.stdin and process.stdout
        self.statements, self.rows = process.stdin, process.stdout

    def seconds(self, sql: str) -> float:
        started = time.perf_counter()
        self.statements.write(f"{sql}\n; select '{END}';\n")
        self.statements.flush()
        if f"{END}\n" not in self.rows:
            raise SystemExit(f"evenkeel stopped at: {sql}")
        return time.perf_counter() - started

    def log_ratio(self, sql: str, first: bool) -> float:
        """The logarithm of the time with metering over the time without."""
        self.seconds(sql)
        totals = {True: 0.0, False: 0.0}
        for metering in (first, not first, not first, first):
            self.seconds(f"set metering = {metering}")
            totals[metering] += self.seconds(sql)
        return math.log(totals[True] / totals[False])


def tpch_queries(binary: str, scale: str, data: Path) -> list[str]:
    """Makes the data too, if it is missing."""
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run([binary, "tpch", "--scale", scale, "--data", data, "--export", folder], check=True)
        return [path.read_text() for path in sorted(Path(folder).glob("*.sql"))]


def measure(binary: str, data: Path, queries: list[str], rounds: int) -> list[float]:
    command = [binary, "--format", "csv", "--no-header"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, cwd=data) as process:
        engine = Engine(process)
        for table in data.glob("*.parquet"):
            engine.seconds(f"create view {table.stem} as from '{table.name}'")
        return [statistics.mean(engine.log_ratio(sql, turn % 2 == 0) for sql in queries) for turn in range(rounds)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--binary", type=Path, default=Path(__file__).parent.parent / "target/release/evenkeel")
    parser.add_argument("--scale", default="1")
    parser.add_argument("--data", type=Path, help="folder of the Parquet files (default: tpch-data/scale-SCALE)")
    parser.add_argument("--rounds", type=int, default=30)
    options = parser.parse_args()
    if not options.binary.is_file():
        parser.error(f"there is no {options.binary}; run cargo build --release, or give --binary")
    if options.rounds < 10:
        parser.error("the margin of error needs at least 10 rounds")
    binary, data = str(options.binary.resolve()), options.data or Path(f"tpch-data/scale-{options.scale}")
    ratios = measure(binary, data, tpch_queries(binary, options.scale, data), options.rounds)
    cost, margin = math.expm1(statistics.mean(ratios)), 2 * statistics.stdev(ratios) / math.sqrt(len(ratios))
    print(f"Metering costs {cost:+.2%}, give or take {margin:.2%} (two standard errors, {len(ratios)} rounds).")


if __name__ == "__main__":
    main()
