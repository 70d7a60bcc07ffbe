#!/usr/bin/env python3
"""Times evenkeel inside Python beside DuckDB and Polars, in one run, and checks that their answers agree.

Needs the evenkeel package (a release build), duckdb, polars, pandas and pyarrow. Exits with 1 if an answer is wrong.
"""

from __future__ import annotations

import argparse
import gc
import json
import math
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa

import evenkeel

ENGINES = ("evenkeel", "DuckDB", "Polars")
JOIN = "select name, count(*), sum(amount) from sales join shops using ({key}) where amount > {bound} group by name"
FETCHES = {"fetch": "from sales", "fetch computed": "select shop + 1 as shop, code, amount * 2 as amount from sales"}
HOLDERS: dict[str, Callable[[pa.Table], Any]] = {
    "Arrow": lambda table: table,
    "Polars": pl.DataFrame,
    "pandas": lambda table: table.to_pandas(),
}
# How the text column of each holder is laid out, which names the same case from Rust.
LAYOUTS = {"Arrow": "Utf8", "Polars": "Utf8View", "pandas": "LargeUtf8"}
# A peer that is done sooner than this had no work to do.
NO_WORK_SECONDS = 0.001
TURNS = 3

Run = Callable[[], Any]


@dataclass
class Case:
    name: str
    #: One for each of ENGINES; None where it has no such thing.
    runs: tuple[Run, Run, Run | None]
    #: What must agree between the engines' answers.
    digest: Callable[[Any], list[Any]] | None = None
    rust_name: str = ""
    most_seconds: float = math.inf


def tables(rows: int, shops: int) -> dict[str, pa.Table]:
    random = np.random.default_rng(7)
    shop = random.integers(0, shops, rows)
    codes = pa.array([f"shop-{number}" for number in range(shops)])
    names = [f"region {number % 10}" for number in range(shops)]
    return {
        "sales": pa.table({"shop": shop, "code": codes.take(shop), "amount": random.random(rows) * 100}),
        "shops": pa.table({"shop": np.arange(shops), "code": codes, "name": names}),
    }


def registered(db: Any, held: dict[str, Any]) -> Any:
    for name, data in held.items():
        db.register(name, data)
    return db


def lazy(data: Any, columns: list[str]) -> pl.LazyFrame:
    """Polars is spared the columns that the query does not read."""
    if isinstance(data, pa.Table):
        data = pl.from_arrow(data.select(columns), rechunk=False)
    elif isinstance(data, pd.DataFrame):
        data = pl.from_pandas(data[columns], rechunk=False)
    return pl.LazyFrame.select(data.lazy(), columns)


def polars_join(held: dict[str, Any], key: str) -> pl.LazyFrame:
    sales, shops = lazy(held["sales"], [key, "amount"]), lazy(held["shops"], [key, "name"])
    return sales.filter(pl.col("amount") > 10).join(shops, on=key).group_by("name").agg(pl.len(), pl.sum("amount"))


def cells(rows: list[tuple[Any, ...]]) -> list[Any]:
    return [cell for row in sorted(rows) for cell in row]


def summary(answer: Any) -> list[Any]:
    """The rows' count, and those at a thousand places."""
    places = np.linspace(0, len(answer) - 1, 1000, dtype=int).tolist()
    if isinstance(answer, pa.Table):
        rows = [answer.slice(place, 1).to_pylist()[0].values() for place in places]
    elif isinstance(answer, pd.DataFrame):
        rows = list(answer.iloc[places].itertuples(index=False))
    else:
        rows = [answer.row(place) if isinstance(answer, pl.DataFrame) else answer[place] for place in places]
    return [len(answer), *(cell for row in rows for cell in row)]


def small_cases() -> Iterator[Case]:
    yield Case("open", (evenkeel.connect, duckdb.connect, None), None, "open", 0.005)
    held = tables(1000, 100)
    ours, duck = registered(evenkeel.connect(), held), registered(duckdb.connect(), held)
    frames = {name: pl.DataFrame(table) for name, table in held.items()}
    # DuckDB is quicker on a small table of its own than on one in Arrow.
    for name in held:
        duck.execute(f"create table own_{name} as from {name}")
        duck.unregister(name)
        duck.execute(f"alter table own_{name} rename to {name}")
    plain, with_parameter = JOIN.format(key="shop", bound=10), JOIN.format(key="shop", bound="?")
    duck.execute(f"prepare one as select 1; prepare small as {with_parameter}")
    one, small, plan = ours.prepare("select 1"), ours.prepare(with_parameter), polars_join(frames, "shop")

    def case(name: str, our: Run, sql: str, polars: Run, most_seconds: float = math.inf) -> Case:
        runs = (lambda: our().fetchall(), lambda: duck.execute(sql).fetchall(), lambda: polars().rows())
        return Case(name, runs, cells, name, most_seconds)

    yield case("select 1", lambda: ours.sql("select 1"), "select 1", lambda: pl.select(1))
    yield case("select 1, prepared", one.run, "execute one", lambda: pl.select(1), 0.0002)
    yield case("small join", lambda: ours.sql(plain), plain, lambda: polars_join(frames, "shop").collect())
    yield case("small join, prepared", lambda: small.run([10]), "execute small(10)", plan.collect, 0.0002)


def large_cases(rows: int) -> Iterator[Case]:
    arrow, ours, duck = tables(rows, 10_000), evenkeel.connect(), duckdb.connect()

    def join(name: str, key: str, holder: str, held: dict[str, Any]) -> Case:
        """Registering is timed too, since a conversion could hide there."""
        sql = JOIN.format(key=key, bound=10)
        runs = (
            lambda: registered(ours, held).sql(sql).fetchall(),
            lambda: registered(duck, held).execute(sql).fetchall(),
            lambda: polars_join(held, key).collect().rows(),
        )
        return Case(f"{name}, from {holder}", runs, cells, f"{name}, {LAYOUTS[holder]}")

    for holder, hold in HOLDERS.items():
        held = {name: hold(table) for name, table in arrow.items()}
        yield join("large join", "shop", holder, held)
        yield join("large join by text", "code", holder, held)

    # Each engine fetches from the form that suits it.
    frame = pl.DataFrame(arrow["sales"])
    ours.register("sales", frame)
    duck.register("sales", arrow["sales"])
    plans = {"fetch": frame.lazy(), "fetch computed": frame.lazy().select(pl.col.shop + 1, "code", pl.col.amount * 2)}
    forms: dict[str, tuple[Callable[[evenkeel.Result], Any], str, Callable[[pl.DataFrame], Any]]] = {
        "Arrow": (evenkeel.Result.to_arrow, "to_arrow_table", pl.DataFrame.to_arrow),
        # DuckDB keeps its default here, since it was given text with offsets.
        "Arrow views": (
            lambda it: it.to_arrow(views=True),
            "to_arrow_table",
            lambda it: it.to_arrow(compat_level=pl.CompatLevel.newest()),
        ),
        "Polars": (evenkeel.Result.to_polars, "pl", lambda it: it),
        "pandas": (evenkeel.Result.to_pandas, "df", pl.DataFrame.to_pandas),
        "tuples": (evenkeel.Result.fetchall, "fetchall", pl.DataFrame.rows),
    }

    def fetch(name: str, form: str) -> Case:
        our_method, duck_method, convert = forms[form]
        runs = (
            lambda: our_method(ours.sql(FETCHES[name])),
            lambda: getattr(duck.sql(FETCHES[name]), duck_method)(),
            lambda: convert(plans[name].collect()),
        )
        return Case(f"{name}, as {form}", runs, summary, f"{name}, Utf8View" if form == "Arrow views" else "")

    yield from (fetch(name, form) for name in FETCHES for form in forms if (name, form) != ("fetch", "tuples"))


def measure(case: Case, seconds: float) -> list[tuple[float, list[Any]] | None]:
    """For each engine, the median time of at least three runs, and the digest of its answer.

    An untimed run comes first and the engines take turns, so that none pays alone for fresh memory or a slow spell.
    """
    runs = [run for run in case.runs if run]
    digests = [(case.digest or (lambda _: []))(run()) for run in runs]
    times: list[list[float]] = [[] for _ in runs]
    for turn in range(1, TURNS + 1):
        for run, own in zip(runs, times, strict=True):
            gc.collect()
            while len(own) < turn or (sum(own) < seconds * turn / TURNS and len(own) < 200 * turn):
                started = time.perf_counter()
                answer = run()
                own.append(time.perf_counter() - started)
                del answer
    results = zip(map(statistics.median, times), digests, strict=True)
    return [next(results) if run else None for run in case.runs]


def agree(ours: list[Any], theirs: list[Any]) -> bool:
    return len(ours) == len(theirs) and all(
        math.isclose(a, b, rel_tol=1e-9) if isinstance(a, float) else a == b for a, b in zip(ours, theirs, strict=True)
    )


def verdict(case: Case, ours: float, peer: float) -> str:
    if ours > case.most_seconds:
        return f"OVER {case.most_seconds * 1000:g} ms"
    if ours <= peer:
        return f"{peer / ours:.1f} times as fast"
    return "within 1 ms" if peer < NO_WORK_SECONDS and ours < peer + NO_WORK_SECONDS else "SLOWER"


def import_and_idle_seconds() -> list[list[float]]:
    """In a fresh process for each engine: the time to import it, and processor time in a second of rest after work."""
    work = "connect().sql('select count(distinct range) from range(1000000)')"
    uses = {"evenkeel": work, "duckdb": work, "polars": "int_range(1000000, eager=True).to_frame('a').lazy().unique()"}
    program = (
        "import time; started = time.perf_counter(); import {0}; imported = time.perf_counter() - started\n"
        "kept = {0}.{1}; kept.collect() if '{0}' == 'polars' else kept.fetchall(); time.sleep(3)\n"
        "before = time.process_time(); time.sleep(1); print(imported, time.process_time() - before)"
    )
    outputs = [subprocess.check_output([sys.executable, "-c", program.format(*use)]) for use in uses.items()]
    return [[float(output.split()[column]) for output in outputs] for column in range(2)]


def print_row(name: str, seconds: list[float | None], remark: str = "") -> None:
    print(
        f"| {name} | {' | '.join('' if it is None else f'{it * 1000:.3f}' for it in seconds)} | {remark} |", flush=True
    )


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=10_000_000, help="rows of the large table")
    parser.add_argument("--seconds", type=float, default=1.0, help="time to spend on each engine in each case")
    parser.add_argument("--only", default="", help="run only the cases whose names contain this")
    parser.add_argument("--rust", metavar="BINARY", help="the built examples/latency.rs, to show its times too")
    options = parser.parse_args()

    def from_rust(case: Case) -> float | None:
        if not (options.rust and case.rust_name):
            return None
        lines = subprocess.check_output([options.rust, str(options.rows), case.rust_name]).splitlines()
        return next((float(it["seconds"]) for it in map(json.loads, lines) if it["case"] == case.rust_name), None)

    print(f"| Milliseconds | evenkeel from Rust | {' | '.join(ENGINES)} | Against the faster peer |\n{'|---' * 6}|")
    wrong = False
    for cases in (small_cases(), large_cases(options.rows)):
        for case in (case for case in cases if options.only in case.name):
            measured = measure(case, options.seconds)
            (ours, answer), *peers = filter(None, measured)
            is_right = all(agree(answer, theirs) for _, theirs in peers)
            wrong |= not is_right
            remark = verdict(case, ours, min(seconds for seconds, _ in peers)) if is_right else "WRONG ANSWER"
            print_row(case.name, [from_rust(case), *(it[0] if it else None for it in measured)], remark)
    names = ("import", "processor time in an idle second")
    if any(options.only in name for name in names):
        for name, seconds in zip(names, import_and_idle_seconds(), strict=True):
            print_row(name, [None, *seconds])
    return int(wrong)


if __name__ == "__main__":
    sys.exit(main())
