#!/usr/bin/env python3
"""Builds and runs the fuzzers, and runs the tests, under AddressSanitizer. See docs/testing.md."""

import argparse
import hashlib
import os
import re
import shutil
import signal
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

FUZZ = Path(__file__).resolve().parent
WORK = Path(os.environ.get("FUZZ_DIR", FUZZ / "work")).resolve()
PROGRAM, LOG = WORK / "targets", WORK / "log.tsv"

# Each target's share of the time.
SHARES = {
    "snappy": 1,
    "zstd": 2,
    "hybrid": 1,
    "pages": 1,
    "parquet": 6,
    "csv": 2,
    "json": 2,
    "ipc": 2,
    "casts": 2,
    "sql": 5,
}
SANITIZER = "-Zsanitizer=address --cfg fuzzing -Cdebug-assertions -Coverflow-checks -Cforce-frame-pointers"
COVERAGE = (
    "-Copt-level=1 -Cpasses=sancov-module -Cllvm-args=-sanitizer-coverage-level=3"
    " -Cllvm-args=-sanitizer-coverage-inline-8bit-counters -Cllvm-args=-sanitizer-coverage-pc-table"
    " -Cllvm-args=-sanitizer-coverage-trace-compares"
)
# These reach the unsafe calls that only the program makes: waiting on a pipe, sampling, and tuning the allocator.
SYSTEM_CALL_TESTS = ["a_pipe_is_never_silently_empty", "samples_are_grouped", "options_become_settings"]
# The engine's limit is 64 MiB. The time limit is for deadlocks: the program itself limits processor time.
LIMITS = ["-max_len=6000", "-malloc_limit_mb=128", "-rss_limit_mb=2048", "-timeout=900", "-report_slow_units=900"]


def cargo(arguments: list[str], folder: Path, flags: str) -> None:
    instrument = {"RUSTC_WRAPPER": str(FUZZ / "instrument"), "INSTRUMENT_FLAGS": flags}
    environment = {**os.environ, **instrument, "CARGO_TARGET_DIR": str(WORK / "target")}
    subprocess.run(["cargo", *arguments], cwd=folder, env=environment, check=True)


def build() -> None:
    # The versions that the engine is built with.
    shutil.copy(FUZZ.parent / "Cargo.lock", FUZZ)
    cargo(["build", "--profile", "quick"], FUZZ, f"{SANITIZER} {COVERAGE}")
    PROGRAM.unlink(missing_ok=True)
    shutil.copy(WORK / "target" / "quick" / PROGRAM.name, PROGRAM)


def seed() -> None:
    from seeds import SEEDS

    for target, inputs in SEEDS.items():
        (corpus := WORK / "corpus" / target).mkdir(parents=True, exist_ok=True)
        for data in inputs():
            (corpus / hashlib.sha1(data).hexdigest()).write_bytes(data)


def totals() -> dict[str, tuple[float, int]]:
    """The processor seconds and the executions of each target so far."""
    rows = [line.split("\t") for line in LOG.read_text().splitlines()] if LOG.exists() else []
    own = {target: [row for row in rows if row[0] == target] for target in SHARES}
    return {name: (sum(float(row[1]) for row in own[name]), sum(int(row[2]) for row in own[name])) for name in own}


def findings(target: str) -> list[Path]:
    return sorted(path for path in (WORK / "findings" / target).glob("*") if path.suffix != ".txt")


def report() -> None:
    spent = totals()
    rows = [(target, *spent[target], len(findings(target))) for target in SHARES]
    print(f"{'target':8} {'seconds':>8} {'executions':>12} {'findings':>9}")
    for name, seconds, executions, found in [*rows, ("all", *(sum(column) for column in list(zip(*rows))[1:]))]:
        print(f"{name:8} {seconds:8.0f} {executions:12} {found:9}")


def fuzzer_environment(target: str) -> dict[str, str]:
    (scratch := WORK / "scratch").mkdir(exist_ok=True)
    options = "detect_leaks=0:detect_stack_use_after_return=0:malloc_context_size=2:quarantine_size_mb=64"
    return {"ASAN_OPTIONS": options, **os.environ, "FUZZ_TARGET": target, "TMPDIR": str(scratch)}


@dataclass
class Turn:
    """One run of one fuzzer."""

    target: str
    process: subprocess.Popen[bytes]
    output: Path

    @staticmethod
    def start(target: str) -> "Turn":
        (found := WORK / "findings" / target).mkdir(parents=True, exist_ok=True)
        command = ["nice", "-n", "19", str(PROGRAM), str(WORK / "corpus" / target), *LIMITS]
        command += ["-print_final_stats=1", "-print_funcs=0", f"-artifact_prefix={found}/"]
        environment, output = {**fuzzer_environment(target), "FUZZ_FINDINGS": str(found)}, WORK / f"{target}.out"
        with output.open("w") as file:
            return Turn(target, subprocess.Popen(command, env=environment, stdout=file, stderr=file), output)

    def seconds(self) -> float:
        ticks = Path(f"/proc/{self.process.pid}/stat").read_text().rsplit(")")[-1].split()[11:13]
        return sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK")

    def has_ended(self) -> bool:
        return os.waitid(os.P_PID, self.process.pid, os.WEXITED | os.WNOHANG | os.WNOWAIT) is not None

    def finish(self) -> None:
        seconds = self.seconds()
        self.process.terminate()
        self.process.wait()
        text = self.output.read_text(errors="replace")
        executions = re.findall(r"number_of_executed_units: (\d+)", text) or ["0"]
        with LOG.open("a") as log:
            print(self.target, seconds, executions[-1], sep="\t", file=log)
        for saved in re.findall(r"Test unit written to (.+)", text):
            Path(f"{saved}.txt").write_text(text[-20_000:])


def fuzz(targets: list[str], minutes: float, jobs: int, turn_seconds: float) -> None:
    """Gives turns to the target that is furthest behind its share, until the log adds up to `minutes`."""
    if not PROGRAM.exists() or not (WORK / "corpus").exists():
        sys.exit("run the commands build and seed first")
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    turns: list[Turn] = []
    try:
        while sum(seconds for seconds, _ in totals().values()) + sum(map(Turn.seconds, turns)) < 60 * minutes:
            for turn in [turn for turn in turns if turn.has_ended() or turn.seconds() > turn_seconds]:
                turns.remove(turn)
                turn.finish()
            spent, waiting = totals(), set(targets) - {turn.target for turn in turns}
            if waiting and len(turns) < jobs:
                turns.append(Turn.start(min(waiting, key=lambda name: (spent[name][0] + 1) / SHARES[name])))
            time.sleep(1)
    finally:
        for turn in turns:
            turn.finish()
        shutil.rmtree(WORK / "scratch", ignore_errors=True)
        report()


def replay(targets: list[str]) -> None:
    """Runs the saved findings again, and removes those that no longer fail."""
    for target in targets:
        for path in findings(target):
            run = subprocess.run(
                [PROGRAM, path, *LIMITS], env=fuzzer_environment(target), capture_output=True, check=False
            )
            print("fails" if run.returncode else "fixed", path)
            if run.returncode == 0:
                path.unlink()
                path.with_suffix(".txt").unlink(missing_ok=True)


def sanitize(words: list[str]) -> None:
    """Runs the tests that reach unsafe code, or those of them that have one of `words` in their names."""
    test = ["test", "--no-fail-fast"]
    cargo([*test, "--lib", "--test", "sql", "--", *words], FUZZ.parent, SANITIZER)
    if not words:
        cargo([*test, "--test", "cli", "--test", "profile", "--", *SYSTEM_CALL_TESTS], FUZZ.parent, SANITIZER)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("command", choices=["build", "seed", "fuzz", "report", "replay", "sanitize"])
    parser.add_argument("--targets", nargs="+", choices=list(SHARES), default=list(SHARES))
    parser.add_argument("--minutes", type=float, default=60, help="processor time in all, earlier runs included")
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    parser.add_argument("--turn", type=float, default=120, help="processor seconds that a target runs at a time")
    parser.add_argument(
        "--tests", nargs="+", default=[], help="sanitize only the tests with these words in their names"
    )
    options = parser.parse_args()
    WORK.mkdir(parents=True, exist_ok=True)
    commands: dict[str, Callable[[], None]] = {
        "build": build,
        "seed": seed,
        "fuzz": lambda: fuzz(options.targets, options.minutes, options.jobs, options.turn),
        "report": report,
        "replay": lambda: replay(options.targets),
        "sanitize": lambda: sanitize(options.tests),
    }
    commands[options.command]()


if __name__ == "__main__":
    main()
