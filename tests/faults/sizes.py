"""Times statements that are large in one way each, and fails if one is slow, wrong or crashes.

    python3 tests/faults/sizes.py target/release/evenkeel [NAME_PART ...]

Each must give its answer, or be refused with a message that names a limit.
"""

import os
import resource
import subprocess
import sys
import tempfile
from collections.abc import Iterator

MOST_CPU_SECONDS = 10
MANY = 100_000
WIDE = 5_000
LONG = 100_000_000
TABLE = "create table t as select range x, 'v' || range s from range(10000);"
REFUSED = "refused"

Case = tuple[str, str, str]


def chain(count: int, link: str, item: str) -> str:
    return link.join(item.format(i=i, j=i + 1, even=2 * i) for i in range(count))


def joins() -> Iterator[Case]:
    tables = chain(60, "", "create table t{i} as select range a, range b from range(1000 + {i});")
    count = f"{tables} select count(*) from {chain(60, ', ', 't{i}')} where "
    yield "join chain", count + chain(59, " and ", "t{i}.b = t{j}.a"), "1000"
    yield "join star", count + chain(59, " and ", "t0.b = t{j}.a"), "1000"
    yield "join clique", count + " and ".join(f"t{i}.a = t{j}.a" for i in range(60) for j in range(i)), "1000"
    for kind in ("left", "full"):
        rest = chain(59, " ", kind + " join t{j} using (a)")
        yield f"join {kind}", f"{tables} select count(t0.b) from t0 {rest}", "1000"
    exists = chain(59, " and ", "exists (from t{j} where t{j}.a = t0.a)")
    yield "join exists", f"{tables} select count(*) from t0 where {exists}", "1000"


def lists() -> Iterator[Case]:
    where = f"{TABLE} select count(*) from t where "
    yield "in numbers", f"{where} x in ({chain(MANY, ',', '{even}')})", "5000"
    yield "not in texts", f"""{where} s not in ({chain(MANY, ",", "'v{even}'")})""", "5000"
    yield "in pairs", f"""{where} (x, s) in ({chain(MANY, ",", "({even}, 'v{even}')")})""", "5000"
    yield "in expressions", f"{where} 5 in ({chain(MANY, ',', 'x + {i}')})", "6"
    yield "or equal", where + chain(MANY, " or ", "x = {even}"), "5000"
    yield "or ranges", where + chain(MANY, " or ", "x between {even} and {even}"), "5000"
    yield "or pairs", where + chain(MANY, " or ", "(x = {even} and s = 'v{even}')"), "5000"
    yield "and unequal", where + chain(MANY, " and ", "x <> {even}"), "5000"
    yield "and bounds", where + chain(MANY, " and ", "x + {i} >= 5000"), "5000"
    yield "union all", f"select count(*) from ({chain(MANY, ' union all ', 'select {i}')})", str(MANY)
    yield "union", f"select count(*) from ({chain(MANY, ' union ', 'select {i}')})", str(MANY)
    scans = chain(MANY // 10, " union all ", "from t where x = {i}")
    yield "union all scans", f"{TABLE} select count(*) from ({scans})", "10000"
    yield "values", f"""select count(*) from (values {chain(MANY, ",", "({i}, 'v{i}')")})""", str(MANY)
    yield "list", f"select len([{chain(MANY, ',', '{i}')}])", str(MANY)
    yield "case", f"{TABLE} select max(case x {chain(MANY, ' ', 'when {i} then {j}')} end) from t", "10000"
    yield "with", f"with {chain(MANY // 10, ',', 'c{i} as (select {i})')} from c7", "7"


def columns() -> Iterator[Case]:
    wide = f"create table w as select {chain(WIDE, ',', 'range + {i} c{i}')} from range(100);"
    for name, query in [
        ("scan", "from w"),
        ("sort", "from w order by c1 desc"),
        ("sort by all", "from w order by all"),
        ("distinct", "select distinct * from w"),
        ("join", "select a.* from w a join w b using (c0)"),
        ("natural join", "from w a natural join w b"),
        ("union by name", "from w union by name from w"),
        ("aggregate", f"select {chain(WIDE, ',', 'sum(c{i})')} from w group by c0"),
        ("window", f"select {chain(WIDE, ',', 'lag(c{i}) over (order by c0)')} from w"),
        ("filter", f"from w where {chain(WIDE, ' and ', 'c{i} >= {i}')}"),
    ]:
        yield f"columns {name}", f"{wide} create table r as {query}; select count(*) from r", "100"
    for kind in ("parquet", "csv", "json", "arrow"):
        again = f"copy w to 'w.{kind}'; create table r as from 'w.{kind}'; select count(*) from r"
        yield f"columns {kind}", wide + again, "100"


def values() -> Iterator[Case]:
    long = f"create table l as select range i, repeat('ab', {LONG // 2}) || range s from range(2);"
    for name, query in [
        ("functions", "select replace(upper(s), 'A', 'c') s from l where s like '%b1' and regexp_matches(s, 'a.1$')"),
        ("sort", "select s, row_number() over (order by s desc) n from l order by s, n"),
        ("group", "select s from l group by s"),
        ("join", "select s from l a join l b using (s)"),
    ]:
        yield f"text {name}", f"{long} create table r as {query}; select max(length(s)) from r", str(LONG + 1)
    for kind in ("parquet", "csv", "json", "arrow"):
        yield f"text {kind}", f"{long} copy l to 'l.{kind}'; select max(length(s)) from 'l.{kind}'", str(LONG + 1)


def excesses() -> Iterator[Case]:
    yield "too long", f"select '{'a' * LONG}'", REFUSED
    yield "too deep", f"select {'(' * MANY}1{')' * MANY}", REFUSED
    yield "too deep sum", f"select {chain(MANY, '+', '{i}')}", REFUSED
    yield "too deep except", chain(MANY, " except ", "select {i}"), REFUSED
    yield "too many tables", f"{TABLE} select count(*) from {chain(MANY, ',', 't t{i}')}", REFUSED
    yield "too many columns", f"select {chain(2 * MANY, ',', '{i} c{i}')}", REFUSED
    yield "too large a value", "select length(repeat('ab', 5000000000))", REFUSED


def cpu_seconds() -> float:
    used = resource.getrusage(resource.RUSAGE_CHILDREN)
    return used.ru_utime + used.ru_stime


def passes(program: str, name: str, sql: str, expected: str) -> bool:
    limited = ["sh", "-c", f'ulimit -t {MOST_CPU_SECONDS} && exec "$@"', "sh"]
    before = cpu_seconds()
    with tempfile.TemporaryDirectory() as folder:
        command = [*limited, program, "--format", "csv", "--no-header"]
        done = subprocess.run(command, input=sql + ";", text=True, capture_output=True, cwd=folder, check=False)
    outcome = {0: done.stdout.strip(), 1: REFUSED}.get(done.returncode, f"ended by signal {-done.returncode}")
    verdict = "ok" if outcome == expected else f"FAILED ({outcome[:40]})"
    print(
        f"{name:24} {cpu_seconds() - before:5.2f} s  {verdict}  {done.stderr.partition(chr(10))[0][:110]}", flush=True
    )
    return outcome == expected


def main() -> None:
    program, wanted = os.path.abspath(sys.argv[1]), sys.argv[2:] or [""]
    cases = (case for group in (joins, lists, columns, values, excesses) for case in group())
    results = [passes(program, *case) for case in cases if any(part in case[0] for part in wanted)]
    sys.exit(not all(results))


if __name__ == "__main__":
    main()
