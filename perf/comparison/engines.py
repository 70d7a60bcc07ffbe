"""An engine as a child process, with a time limit on each query and a watch on its memory."""

import contextlib
import multiprocessing
import os
import select
import signal
import subprocess
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psutil

from .answers import Answer, parse_csv
from .peers import Setup, serve
from .workloads import quoted

OPEN_TIMEOUT = 3600
SAMPLE_SECONDS = 0.02
END_OF_RESULT = "end of the result 5f0c1d"


class Failed(Exception):
    """The engine gave no answer, and must be started again."""


@dataclass
class Run:
    seconds: float
    answer: Answer


class Engine(ABC):
    pid: int
    # Resident bytes of the process and its children, at the most.
    peak_bytes = 0

    @abstractmethod
    def open(self) -> None: ...

    @abstractmethod
    def ask(self, sql: str, timeout: float) -> Run: ...

    @abstractmethod
    def wait(self) -> None: ...

    @contextlib.contextmanager
    def watched(self) -> Iterator[None]:
        process, done = psutil.Process(self.pid), threading.Event()
        family = [process, *process.children(recursive=True)]
        self.peak_bytes = 0

        def watch() -> None:
            with contextlib.suppress(psutil.Error):
                while True:
                    self.peak_bytes = max(self.peak_bytes, sum(member.memory_info().rss for member in family))
                    if done.wait(SAMPLE_SECONDS):
                        return

        watcher = threading.Thread(target=watch)
        watcher.start()
        try:
            yield
        finally:
            done.set()
            watcher.join()

    def close(self) -> None:
        # The child leads a group, which holds any server that it started, unless it has not come that far.
        for kill in (os.killpg, os.kill):
            with contextlib.suppress(ProcessLookupError, PermissionError):
                kill(self.pid, signal.SIGKILL)
        self.wait()


class Peer(Engine):
    def __init__(self, name: str, setup: Setup, scratch: Path) -> None:
        context = multiprocessing.get_context("spawn")
        self.pipe, theirs = context.Pipe()
        self.child = context.Process(target=serve, args=(name, setup, scratch, theirs))
        self.child.start()
        theirs.close()
        assert self.child.pid
        self.pid = self.child.pid

    def open(self) -> None:
        self.reply(OPEN_TIMEOUT)

    def ask(self, sql: str, timeout: float) -> Run:
        self.pipe.send(sql)
        seconds, names, rows = self.reply(timeout)
        return Run(seconds, Answer(rows, names))

    def reply(self, timeout: float) -> Any:
        if not self.pipe.poll(timeout):
            raise Failed(f"no answer in {timeout:g} s")
        try:
            reply = self.pipe.recv()
        except (EOFError, OSError):
            raise Failed("its process ended") from None
        if isinstance(reply, str):
            raise Failed(reply)
        return reply

    def wait(self) -> None:
        self.child.join()


class Evenkeel(Engine):
    """The program, timed from outside: from sending the statement to reading its last row of CSV."""

    def __init__(self, binary: Path, settings: list[str], setup: Setup, scratch: Path) -> None:
        command = [str(binary), "--format=csv", "--no-header", f"--temp-dir={scratch}"]
        command += [f"--memory-limit={setup.memory_mib}MiB"] if setup.memory_mib else []
        command += [f"--set={setting}" for setting in settings]
        self.setup, self.errors = setup, scratch / "errors"
        with self.errors.open("w") as errors:
            self.child = subprocess.Popen(
                command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=errors, start_new_session=True
            )
        self.pid = self.child.pid

    def open(self) -> None:
        kind = "table" if self.setup.loaded else "view"
        for name, path in self.setup.tables.items():
            self.ask(f"create {kind} {name} as from {quoted(path)}", OPEN_TIMEOUT)

    def ask(self, sql: str, timeout: float) -> Run:
        assert self.child.stdin and self.child.stdout
        text, marker, started = bytearray(), f"{END_OF_RESULT}\n".encode(), time.perf_counter()
        with contextlib.suppress(BrokenPipeError):  # The read below then finds the cause.
            self.child.stdin.write(f"{sql}\n; select '{END_OF_RESULT}';\n".encode())
            self.child.stdin.flush()
        while not text.endswith(marker):
            if not select.select([self.child.stdout], [], [], max(0.0, started + timeout - time.perf_counter()))[0]:
                raise Failed(f"no answer in {timeout:g} s")
            if not (chunk := os.read(self.child.stdout.fileno(), 1 << 20)):
                raise Failed(self.errors.read_text() or "its process ended")
            text += chunk
        seconds = time.perf_counter() - started
        return Run(seconds, Answer(parse_csv(text.removesuffix(marker).decode()), []))

    def wait(self) -> None:
        self.child.wait()
