"""Runs a workload on evenkeel and its peers, checks every answer against DuckDB's, and writes a table and a chart."""

import argparse
import dataclasses
import importlib.metadata
import json
import os
import platform
import re
import subprocess
import sys
from functools import partial
from pathlib import Path

import psutil

from . import chart, workloads
from .answers import LENIENT, STRICT
from .engines import Evenkeel, Peer
from .measure import measure, true_answers
from .peers import PEERS, Setup
from .results import OURS, Comparison

TARGET = Path(__file__).resolve().parents[2] / "target"


def names(text: str) -> list[str]:
    return [name.strip().lower() for name in text.split(",") if name.strip()]


def arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="perf/compare", description=__doc__)
    add = parser.add_argument
    add("workload", nargs="?", default="tpch", help="tpch (the default), keys, music, or a suite's .sql file")
    add("--scale", type=float, default=1, help="size of the data (default: 1)")
    add("--seed", type=int, default=1, help="draws TPC-H's parameters, or a suite's data (default: 1)")
    add("--skew", type=float, metavar="Z", help="give TPC-H's foreign keys a Zipf distribution")
    add("--only", default="", metavar="PART,..", help="run the queries whose names hold one of these")
    add("--peers", type=names, default=list(PEERS), metavar="NAME,..", help=f"some of {','.join(PEERS)}")
    add("--loaded", action="store_true", help="each engine first loads the tables into its own form")
    add("--memory-mib", type=int, metavar="N", help="each engine's memory limit; Polars is given none")
    add("--set", action="append", default=[], metavar="KEY=VALUE", help="a setting of evenkeel's")
    add("--runs", type=int, default=3, help="timed runs of each query, after one to warm up (default: 3)")
    add("--timeout", type=float, default=600, metavar="SECONDS", help="for one run (default: 600)")
    add("--binary", type=Path, help="the program to time (default: a release build, made now)")
    add("--data", type=Path, default=TARGET / "perf", metavar="DIR", help="keeps the data (default: target/perf)")
    add("--out", type=Path, default=TARGET / "perf", metavar="DIR", help="gets the results (default: target/perf)")
    options = parser.parse_args()
    if unknown := set(options.peers) - set(PEERS):
        parser.error(f"there is no peer {min(unknown)}; there are {', '.join(PEERS)}")
    for name in ("scale", "runs", "timeout", "memory_mib"):
        if (value := getattr(options, name)) is not None and not 0 < value < 1e9:
            parser.error(f"--{name.replace('_', '-')} must be a positive number")
    if options.skew is not None and options.workload != "tpch":
        parser.error("--skew is for tpch; a suite has shapes of its own")
    if options.binary and not (options.binary.is_file() and os.access(options.binary, os.X_OK)):
        parser.error(f"{options.binary} is not a program")
    return options


def build() -> Path:
    command = ["cargo", "build", "--release", "--locked", "--bin=evenkeel", f"--target-dir={TARGET}"]
    if subprocess.run(command, cwd=TARGET.parent, check=False).returncode:
        sys.exit("evenkeel could not be built")
    return TARGET / "release" / "evenkeel"


def versions(binary: Path, peers: list[str]) -> dict[str, str]:
    ours = subprocess.run([binary, "--version"], check=True, capture_output=True, text=True).stdout.split()[-1]
    try:
        return {OURS: ours} | {PEERS[peer].title: importlib.metadata.version(PEERS[peer].package) for peer in peers}
    except importlib.metadata.PackageNotFoundError as missing:
        sys.exit(f"{sys.executable} does not have {missing.name}; leave it out with --peers")


def machine() -> str:
    facts = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.*)", facts.read_text()) if facts.exists() else None
    threads = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    memory = psutil.virtual_memory().total / (1 << 30)
    return f"{model[1] if model else platform.machine()}, {threads} threads, {memory:.0f} GiB, {platform.system()}"


def method(options: argparse.Namespace) -> str:
    parts = ["Loaded tables" if options.loaded else "Files", "warm", f"median of {options.runs}", *options.set]
    return ", ".join(parts + ([f"within {options.memory_mib} MiB"] if options.memory_mib else []))


def compare(options: argparse.Namespace) -> Comparison:
    binary, data = (options.binary or build()).resolve(), options.data.resolve()
    engines = versions(binary, options.peers)
    if options.workload == "tpch":
        workload = workloads.tpch(binary, data, options.scale, options.seed, options.skew)
    else:
        workload = workloads.suite(options.workload, data, options.scale, options.seed)
    workload = workload.only(options.only.split(","))
    setup, queries = Setup(workload.tables, options.loaded, options.memory_mib), workload.queries
    print("Asking DuckDB for the true answers", file=sys.stderr)
    truth = true_answers(partial(Peer, "duckdb", Setup(workload.tables)), queries, options.timeout)
    timed = partial(measure, queries=queries, truth=truth, runs=options.runs, timeout=options.timeout)
    print(f"Timing {OURS}", file=sys.stderr)
    results = {OURS: timed(partial(Evenkeel, binary, options.set, setup), tolerance=STRICT)}
    for peer in options.peers:
        print(f"Timing {PEERS[peer].title}", file=sys.stderr)
        results[PEERS[peer].title] = timed(partial(Peer, peer, setup), tolerance=LENIENT)
    return Comparison(workload.title, method(options), machine(), workload.notice, engines, queries, results)


def main() -> None:
    options = arguments()
    options.out.mkdir(parents=True, exist_ok=True)
    comparison = compare(options)
    print(comparison.text())
    name = Path(options.workload).stem
    figures, picture = options.out / f"{name}.json", options.out / f"{name}.svg"
    figures.write_text(json.dumps(dataclasses.asdict(comparison), indent=1), encoding="utf-8")
    picture.write_text(chart.svg(comparison), encoding="utf-8")
    print(f"Wrote {figures} and {picture}", file=sys.stderr)
    sys.exit(1 if any(result.fault for result in comparison.results[OURS].values()) else 0)


if __name__ == "__main__":
    try:
        main()
    except OSError as error:
        sys.exit(str(error))
    except KeyboardInterrupt:
        sys.exit(130)
