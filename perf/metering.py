#!/usr/bin/env python3
"""Measures what the always-on counters cost on TPC-H.

One process runs each query in pairs, with metering on and off, in alternating order, so that the machine's drift falls
on both alike. A query's cost is the median of its pairs' ratios, which a disturbed run does not move. The result is the
geometric mean over the queries.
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
        times = {}
        for metering in (first, not first):
            self.seconds(f"set metering = {metering}")
            times[metering] = self.seconds(sql)
        return math.log(times[True] / times[False])

    def log_ratios(self, sql: str, pairs: int) -> list[float]:
        self.seconds(sql)
        return [self.log_ratio(sql, pair % 2 == 0) for pair in range(pairs)]


def margin_of_median(values: list[float]) -> float:
    """Half the width of its 95% interval, as in a box plot's notch."""
    low, _, high = statistics.quantiles(values)
    return 1.57 * (high - low) / math.sqrt(len(values))


def tpch_queries(binary: str, scale: str, data: Path) -> list[str]:
    """Makes the data too, if it is missing."""
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run([binary, "tpch", "--scale", scale, "--data", data, "--export", folder], check=True)
        return [path.read_text() for path in sorted(Path(folder).glob("*.sql"))]


def measure(binary: str, data: Path, queries: list[str], pairs: int) -> list[list[float]]:
    command = [binary, "--format", "csv", "--no-header"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, cwd=data) as process:
        engine = Engine(process)
        for table in data.glob("*.parquet"):
            engine.seconds(f"create view {table.stem} as from '{table.name}'")
        return [engine.log_ratios(sql, pairs) for sql in queries]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--binary", type=Path, default=Path(__file__).parent.parent / "target/release/evenkeel")
    parser.add_argument("--scale", default="1")
    parser.add_argument("--data", type=Path, help="folder of the Parquet files (default: tpch-data/scale-SCALE)")
    parser.add_argument("--pairs", type=int, default=100, help="for each query")
    options = parser.parse_args()
    if not options.binary.is_file():
        parser.error(f"there is no {options.binary}; run cargo build --release, or give --binary")
    if options.pairs < 10:
        parser.error("the margin of error needs at least 10 pairs")
    binary, data = str(options.binary.resolve()), options.data or Path(f"tpch-data/scale-{options.scale}")
    ratios = measure(binary, data, tpch_queries(binary, options.scale, data), options.pairs)
    cost = math.expm1(statistics.mean(map(statistics.median, ratios)))
    margin = math.hypot(*map(margin_of_median, ratios)) / len(ratios)
    print(f"Metering costs {cost:+.2%}, give or take {margin:.2%} (95%, {options.pairs} pairs of each query).")


if __name__ == "__main__":
    main()
