"""Measures how soon Ctrl-C ends a query, in each operator and at many moments. Run it on an idle machine.

    python3 tests/faults/interrupt.py target/release/evenkeel [NAME_PART ...]

The time runs from the signal until the program, having stopped its work and removed its files, reports or exits.
"""

import os
import select
import signal
import subprocess
import sys
import tempfile
import time

BOUND_SECONDS = 0.1
DELAYS_SECONDS = [0.03, 0.1, 0.2, 0.35, 0.6, 1.0, 1.6]
ROWS = "(select range n, (hash(range) >> 2)::bigint h, range % 1000 k from range(25000000))"
TEXTS = "(select range n, md5(range::text) s from range(4000000))"
SPILL = "set memory_limit = 64MiB;"
FILES = ["parquet", "csv", "csv.gz", "json", "arrow"]
TERMS = " or ".join(f"n + {i} = h" for i in range(3000))
TABLES = ", ".join(f"range({1000 + i}) t{i}(a)" for i in range(60))
CLIQUE = " and ".join(f"t{i}.a <> t{j}.a" for i in range(60) for j in range(i))


def window(call: str, frame: str) -> str:
    return f"select max(w) from (select {call} over ({frame}) w from {ROWS})"


QUERIES = {
    "scan and filter": "select count(*) from range(1000000000000) where hash(range) = 1",
    "group": f"select count(*) from (select h, count(*) from {ROWS} group by h)",
    "group recurring": "select count(distinct hash(range % 5000000)) from range(1000000000)",
    "group spilled": f"{SPILL} select count(*) from (select distinct h, n from {ROWS})",
    "median": f"select median(h), mode(h) from {ROWS}",
    "list": f"select len(list(h order by h)), length(string_agg(h::text)) from {ROWS}",
    "hash join": f"select sum(a.n + b.n) from {ROWS} a join {ROWS} b using (h)",
    "join spilled": f"{SPILL} select sum(a.n + b.n) from {ROWS} a full join {ROWS} b using (h)",
    "merge join": f"set join_strategy = sort_merge; select sum(a.n + b.n) from {ROWS} a join {ROWS} b using (h)",
    "range join": f"select count(*) from {ROWS} a join {ROWS} b on a.h between b.h and b.h + 9",
    "hot join": f"select sum(a.n + b.n) from {ROWS} a join {ROWS} b using (k)",
    "cross join": f"select count(*) from {ROWS} a, {ROWS} b where a.h // 7 = b.h + a.n",
    "sort": f"create table t as from {ROWS} order by h",
    "sort text": f"create table t as from {TEXTS} order by s",
    "sort spilled": f"{SPILL} create table t as from {ROWS} order by h",
    "top": "from range(1000000000000) order by hash(range) limit 40000",
    "window rank": window("rank()", "partition by k order by h"),
    "window frame": window("min(n)", "order by h rows 100000 preceding"),
    "window median": window("median(n)", "order by h rows 1000 preceding"),
    "window distinct": window("count(distinct k)", "order by h rows k preceding"),
    "window list": window("stddev(distinct n)", "order by h rows 1000 preceding"),
    "recursion": "with recursive r(n) as (select 1 union select n + 1 from r) select count(*) from r",
    "unnest": "select sum(u) from (select unnest(range(1000 + range % 2)) u from range(1000000000))",
    "long texts": "select max(md5(repeat('ab', 20000) || range)) from range(1000000000)",
    "one slow call": "select levenshtein(repeat('a', 1000000), repeat('b', 1000000))",
    "long condition": f"select count(*) from {ROWS} where {TERMS}",
    "planning": f"select count(*) from {TABLES} where {CLIQUE}",
    "listing": "from '/usr/**/*/**/absent.csv'",
    "analyze": "create view v as from 'in.parquet'; analyze v; summarize v",
    **{f"read {kind}": f"select max(s) from 'in.{kind}';" * 50 for kind in FILES},
    **{f"copy {kind}": f"copy (from 'in.parquet') to 'out.{kind}'" for kind in FILES},
    "copy brotli": "copy (from 'in.parquet') to 'out.parquet' (compression brotli)",
    "copy partitions": f"copy {ROWS} to 'parts' (format parquet, partition_by (k), append)",
}


def wait_after(program: str, sql: str, delay: float, folder: str) -> float | None:
    """The seconds that an interrupt after `delay` took; None if the query had ended."""
    command = [program, "--format", "csv", "-c", sql]
    with subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE) as process:
        assert process.stderr
        if select.select([process.stderr], [], [], delay)[0]:
            message = process.communicate()[1]
            assert process.returncode == 0 or b"no data files" in message, message
            return None
        sent = time.perf_counter()
        process.send_signal(signal.SIGINT)
        select.select([process.stderr], [], [])
        waited = time.perf_counter() - sent
    assert not [name for name in os.listdir(folder) if name.startswith(".")], f"{sql}: it left a folder behind"
    return waited


def passes(program: str, name: str, folder: str) -> bool:
    waits = []
    for delay in DELAYS_SECONDS:
        if (waited := wait_after(program, QUERIES[name], delay, folder)) is None:
            break
        waits.append(waited)
    is_prompt = bool(waits) and max(waits) <= BOUND_SECONDS
    print(f"{name:18} {'ok  ' if is_prompt else 'FAIL'}", *(f"{1000 * it:4.0f}" for it in waits), "ms", flush=True)
    return is_prompt


def main() -> None:
    program, wanted = os.path.abspath(sys.argv[1]), sys.argv[2:] or [""]
    with tempfile.TemporaryDirectory() as folder:
        inputs = f"create table t as from {TEXTS};" + "".join(f"copy t to 'in.{kind}';" for kind in FILES)
        subprocess.run([program, "-c", inputs], cwd=folder, check=True)
        results = [passes(program, name, folder) for name in QUERIES if any(part in name for part in wanted)]
    sys.exit(not all(results))


if __name__ == "__main__":
    main()
