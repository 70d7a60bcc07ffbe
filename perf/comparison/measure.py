"""Runs the queries on one engine at a time. A query that fails costs a restart, and not the comparison."""

import contextlib
import sys
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from .answers import Answer, Tolerance, agrees
from .engines import Engine, Failed, Run
from .results import Result

# Takes a folder for the engine's temporary files.
Start = Callable[[Path], Engine]


@contextlib.contextmanager
def running(start: Start) -> Iterator[Engine]:
    with tempfile.TemporaryDirectory() as scratch, contextlib.closing(start(Path(scratch))) as engine:
        engine.open()
        yield engine


@dataclass
class Attempt:
    runs: list[Run]
    peak_bytes: int


def attempts(start: Start, queries: dict[str, str], runs: int, timeout: float) -> Iterator[tuple[str, Attempt | str]]:
    """Each query's runs, or why it failed."""
    left = list(queries)
    while left:
        has_opened = False
        try:
            with running(start) as engine:
                has_opened = True
                while left:
                    with engine.watched():
                        done = [engine.ask(queries[left[0]], timeout) for _ in range(runs)]
                    yield left.pop(0), Attempt(done, engine.peak_bytes)
        except Failed as failure:
            for _ in range(1 if has_opened else len(left)):
                yield left.pop(0), " ".join(str(failure).split())[:200]


def true_answers(start: Start, queries: dict[str, str], timeout: float) -> dict[str, Answer]:
    answers = {}
    for name, attempt in attempts(start, queries, 1, timeout):
        if isinstance(attempt, str):
            sys.exit(f"DuckDB, which gives the true answers, failed on {name}: {attempt}")
        answers[name] = attempt.runs[0].answer
    return answers


def measure(
    start: Start, queries: dict[str, str], truth: dict[str, Answer], tolerance: Tolerance, runs: int, timeout: float
) -> dict[str, Result]:
    """The first run of each query warms up, and is checked like the others but not counted."""
    results = {}
    for name, attempt in attempts(start, queries, 1 + runs, timeout):
        if isinstance(attempt, str):
            results[name] = Result(fault=attempt)
            continue
        is_right = all(agrees(run.answer, truth[name], queries[name], tolerance) for run in attempt.runs)
        seconds = [run.seconds for run in attempt.runs[1:]]
        results[name] = Result(seconds, attempt.peak_bytes / (1 << 20), None if is_right else "answer differs")
    return results
