"""Runs the program on a machine that is full, narrow or hostile, with the real thing in place of injected faults.

    sudo python3 tests/faults/machine.py target/release/evenkeel [CHECK ...]

It needs Linux, and root for mounts and cgroups. Its mounts are in a namespace of its own, and its cgroups are made
below the one that it starts in and removed again. A check that the machine does not allow is reported as skipped.
"""

import contextlib
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

PROGRAM = os.path.abspath(sys.argv[1])
IN_NAMESPACE = "EVENKEEL_OWN_MOUNTS"
ROWS = 3_000_000
HASHES = f"(select hash(range) h, range n from range({ROWS}))"
TIGHT = "set threads = 2; set memory_limit = 16MiB;"
SPILLERS = [
    f"select count(distinct h) from {HASHES}",
    f"select count(*) from {HASHES} a join {HASHES} b using (h)",
    f"select max(r) from (select row_number() over (order by h) r from {HASHES})",
    f"create table t as from {HASHES}; select count(h) from t",
]


class NotAllowedError(Exception):
    """The machine does not let this check be set up."""


def command(sql: str, before: str = "true") -> list[str]:
    return ["sh", "-c", f'{before} && exec "$@"', "sh", PROGRAM, "--format", "csv", "--no-header", "-c", sql]


def answer(sql: str, before: str = "true") -> str:
    done = subprocess.run(command(sql, before), capture_output=True, text=True, check=False)
    assert done.returncode == 0, f"{sql}: status {done.returncode}: {done.stderr}"
    return done.stdout.strip()


def fails(sql: str, naming: Sequence[object]) -> None:
    done = subprocess.run(command(sql), capture_output=True, text=True, check=False)
    is_named = all(str(part) in done.stderr for part in naming)
    assert done.returncode == 1 and is_named, f"{sql}: status {done.returncode}: {done.stderr}"


def contents(folder: Path) -> dict[Path, bytes | None]:
    return {path: path.read_bytes() if path.is_file() else None for path in folder.rglob("*")}


@contextlib.contextmanager
def tmpfs(folder: Path, options: str) -> Iterator[None]:
    mount = ["mount", "-t", "tmpfs", "-o", options, "small", str(folder)]
    if IN_NAMESPACE not in os.environ or subprocess.run(mount, check=False).returncode:
        raise NotAllowedError("cannot mount a tmpfs")
    try:
        yield
    finally:
        subprocess.run(["umount", str(folder)], check=True)


@contextlib.contextmanager
def cgroup(controller: str, version_1: dict[str, int], version_2: dict[str, str]) -> Iterator[str]:
    """Yields the shell command that enters a new cgroup with these limits."""
    own = dict(line.split(":", 2)[1:] for line in Path("/proc/self/cgroup").read_text().splitlines())
    mounted = next((names for names in own if controller in names.split(",")), "")
    group = Path("/sys/fs/cgroup", mounted, own.get(mounted, "").lstrip("/"), f"evenkeel-test-{os.getpid()}")
    with contextlib.ExitStack() as cleanup:
        try:
            group.mkdir()
            cleanup.callback(group.rmdir)
            for name, value in (version_1 if mounted else version_2).items():
                (group / name).write_text(str(value))
        except OSError as refusal:
            raise NotAllowedError(f"cannot make a {controller} cgroup: {refusal}") from refusal
        yield f"echo $$ > {group}/cgroup.procs"


@contextlib.contextmanager
def writing(sql: str, folder: Path) -> Iterator[subprocess.Popen[bytes]]:
    """Yields a run of `sql` once it has a file open in `folder`, and checks that nobody else could read that file."""
    with subprocess.Popen(command(sql), stderr=subprocess.DEVNULL) as process:
        try:
            while not (opened := open_modes(process.pid, folder)):
                assert process.poll() is None, f"{sql}: it ended too soon"
                time.sleep(0.001)
            assert opened == {0o600}, opened
            yield process
        finally:
            process.kill()


def open_modes(pid: int, folder: Path) -> set[int]:
    with contextlib.suppress(OSError):
        descriptors = Path(f"/proc/{pid}/fd").iterdir()
        return {it.stat().st_mode & 0o777 for it in descriptors if it.readlink().is_relative_to(folder)}
    return set()


def full_disk_under_spilling(folder: Path) -> None:
    with tmpfs(folder, "size=4m"):
        for sql in SPILLERS:
            fails(f"{TIGHT} set temp_dir = '{folder}'; {sql}", [folder, "No space left"])
        assert not contents(folder)


def full_disk_under_copy(folder: Path) -> None:
    with tmpfs(folder, "size=1m,nr_inodes=40"):
        targets = [f"'{folder}/old.{kind}'" for kind in ("parquet", "csv", "csv.gz", "json", "arrow")]
        targets.append(f"'{folder}/parts' (format parquet, partition_by (p), overwrite_partitions)")
        for target in targets:
            answer(f"copy (select 1 h, 1 p) to {target}")
        before = contents(folder)
        for target in [*targets, *(target.replace("old", "new").replace("parts", "new") for target in targets)]:
            fails(f"copy (select h, n % 2 p from {HASHES}) to {target}", [folder, "No space left"])
        fails(f"copy (select 1 h, range p from range(50)) to {targets[-1]}", [folder, "No space left"])
        assert contents(folder) == before


def read_only_temp_folder(folder: Path) -> None:
    with tmpfs(folder, "ro"):
        assert answer(SPILLERS[0], f"export TMPDIR={folder}") == str(ROWS)
        fails(f"{TIGHT} set temp_dir = '{folder}'; {SPILLERS[0]}", [folder, "Read-only"])


def kill_under_spilling(folder: Path) -> None:
    with tmpfs(folder, "size=1g"):
        endless = "select count(distinct hash(range)) from range(10000000000)"
        with writing(f"{TIGHT} set temp_dir = '{folder}'; {endless}", folder) as process:
            process.kill()
        disk = os.statvfs(folder)
        assert not contents(folder) and disk.f_bfree == disk.f_blocks


def kill_under_copy(folder: Path) -> None:
    target = folder / "old.csv"
    target.write_text("old")
    with subprocess.Popen(command(f"copy (from range(10000000000)) to '{target}'")) as process:
        while not any(path.stat().st_size for path in folder.glob(".evenkeel-*/new")):
            assert process.poll() is None
            time.sleep(0.001)
        process.kill()
    assert target.read_text() == "old"
    answer(f"copy (select 1 n) to '{target}'")
    assert list(contents(folder)) == [target]


def narrow_affinity(_: Path) -> None:
    core = max(os.sched_getaffinity(0))
    narrowed = f"taskset -pc {core} $$ > /dev/null"
    assert answer("show threads", narrowed) == "1"
    assert answer(f"set threads = 8; {SPILLERS[1]}", narrowed) == str(ROWS)
    endless = "select 1; select max(hash(range)) from range(1000000000000)"
    with subprocess.Popen(command(endless, narrowed), stdout=subprocess.PIPE) as process:
        assert process.stdout and process.stdout.readline()
        masks = [os.sched_getaffinity(int(thread)) for thread in os.listdir(f"/proc/{process.pid}/task")]
        process.kill()
    assert all(mask == {core} for mask in masks), masks


def cpu_quota(_: Path) -> None:
    with cgroup(
        "cpu", {"cpu.cfs_period_us": 100_000, "cpu.cfs_quota_us": 50_000}, {"cpu.max": "50000 100000"}
    ) as enter:
        assert answer(f"show threads; {SPILLERS[0]}", enter).split() == ["1", str(ROWS)]


def memory_quota(folder: Path) -> None:
    most = 200 << 20
    with cgroup("memory", {"memory.limit_in_bytes": most}, {"memory.max": str(most)}) as enter:
        limit = answer("show memory_limit", enter)
        assert int(limit.removesuffix("MiB")) <= 160, limit
        for sql in SPILLERS:
            larger = sql.replace(str(ROWS), str(5 * ROWS))
            assert answer(f"set temp_dir = '{folder}'; {larger}", enter) == str(5 * ROWS)


def few_open_files(folder: Path) -> None:
    files, few = 20_000, "ulimit -n 32"
    for kind in ("parquet", "csv", "json", "arrow"):
        path = folder / kind
        rows = f"select range n, range % {files} p from range({2 * files})"
        answer(f"copy ({rows}) to '{path}' (format {kind}, partition_by (p))", few)
        queries = f"select count(distinct p), max(n) from '{path}'; select count(*) from '{path}/*/*'"
        assert answer(f"set threads = 8; {queries}", few).split() == [f"{files},{2 * files - 1}", str(2 * files)]
        assert len(answer(f"set threads = 8; set memory_limit = 32MiB; from '{path}'", few).split()) == 2 * files
        shutil.rmtree(path)


CHECKS: list[Callable[[Path], None]] = [
    full_disk_under_spilling,
    full_disk_under_copy,
    read_only_temp_folder,
    kill_under_spilling,
    kill_under_copy,
    narrow_affinity,
    cpu_quota,
    memory_quota,
    few_open_files,
]


def passes(check: Callable[[Path], None]) -> bool:
    verdict = "ok"
    # A spill to a tmpfs would count as memory.
    with tempfile.TemporaryDirectory(dir="/var/tmp") as folder:
        try:
            check(Path(folder))
        except NotAllowedError as reason:
            verdict = f"skipped: {reason}"
        except AssertionError as failure:
            verdict = f"FAILED: {failure}"
    print(f"{check.__name__:28} {verdict}", flush=True)
    return not verdict.startswith("FAILED")


def main() -> None:
    unshare = ["unshare", "--mount"]
    if IN_NAMESPACE not in os.environ and subprocess.run([*unshare, "true"], check=False).returncode == 0:
        os.execvpe(unshare[0], [*unshare, sys.executable, *sys.argv], os.environ | {IN_NAMESPACE: "1"})
    results = [passes(check) for check in CHECKS if check.__name__ in (sys.argv[2:] or [check.__name__])]
    sys.exit(not results or not all(results))


if __name__ == "__main__":
    main()
