"""The two engines, each of which turns a query into rows of text or a failure."""

import contextlib
import os
import re
import select
import subprocess
from dataclasses import dataclass
from pathlib import Path

import duckdb

Cells = tuple[str | None, ...]

END = "end of the result 5f1c"
FIELD = re.compile(r'("[^"]*(?:""[^"]*)*"|[^,\n]*)[,\n]')
HANG_SECONDS = 300


@dataclass(frozen=True)
class Failure:
    message: str
    # A crash, a hang or a broken invariant, as opposed to a refusal.
    is_fault: bool


Answer = list[Cells] | Failure


def connect() -> duckdb.DuckDBPyConnection:
    config = {"threads": "1", "autoinstall_known_extensions": "false"}
    return duckdb.connect(config={**config}).execute("SET order_by_non_integer_literal = true")


class DuckDB:
    def __init__(self) -> None:
        self.connection = connect()
        self.setup = ""

    def load(self, setup: str) -> None:
        self.setup = setup
        self.connection.execute(setup)

    def run(self, sql: str) -> Answer:
        try:
            return self.connection.execute(f"SELECT COLUMNS(*)::VARCHAR FROM ({sql})").fetchall()
        except (duckdb.InternalException, duckdb.FatalException) as error:
            self.connection = connect()
            self.load(self.setup)
            return Failure(str(error), True)
        except duckdb.Error as error:
            return Failure(str(error), False)

    def run_unoptimised(self, sql: str) -> Answer:
        self.connection.execute("PRAGMA disable_optimizer")
        answer = self.run(sql)
        self.connection.execute("PRAGMA enable_optimizer")
        return answer


class Evenkeel:
    """One process for many queries. It exits at an error, so the next query starts and loads another."""

    def __init__(self, binary: Path, settings: dict[str, str]) -> None:
        self.command = [str(binary), "--format", "csv", "--no-header"]
        for name, value in {"threads": "2", "pin_workers": "false", **settings}.items():
            self.command += ["--set", f"{name}={value}"]
        self.process: subprocess.Popen[bytes] | None = None
        self.setup = self.pending = ""

    def load(self, setup: str) -> None:
        self.setup = self.pending = setup

    def close(self) -> None:
        if self.process:
            self.process.kill()
            self.process.communicate()
        self.process, self.pending = None, self.setup

    def send(self, sql: str) -> str | Failure:
        if not self.process:
            pipe = subprocess.PIPE
            self.process = subprocess.Popen(self.command, bufsize=0, stdin=pipe, stdout=pipe, stderr=pipe)
        process = self.process
        assert process.stdin and process.stdout and process.stderr
        script, self.pending = f"{self.pending}{sql}; SELECT '{END}';\n", ""
        with contextlib.suppress(BrokenPipeError):
            process.stdin.write(script.encode())
        output, end = bytearray(), f"{END}\n".encode()
        while not output.endswith(end):
            if not select.select([process.stdout], [], [], HANG_SECONDS)[0]:
                self.close()
                return Failure("no answer", True)
            if not (chunk := os.read(process.stdout.fileno(), 1 << 16)):
                message, status = process.stderr.read().decode().strip(), process.wait()
                self.close()
                is_fault = status != 1 or "panicked" in message or "internal error" in message.lower()
                return Failure(message or f"exit status {status}", is_fault)
            output += chunk
        return output[: -len(end)].decode()

    def run(self, sql: str, width: int) -> Answer:
        text = self.send(sql)
        if isinstance(text, Failure):
            return text
        cells = [
            (field[1:-1].replace('""', '"') if field[0] == '"' else field) if field else None
            for field in FIELD.findall(text)
        ]
        return list(zip(*[iter(cells)] * width, strict=True))
