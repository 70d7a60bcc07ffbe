"""The peer engines. Each runs in a child process, and is timed there from the SQL text to an Arrow table."""

import os
import time
from collections.abc import Callable
from dataclasses import dataclass
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from .workloads import quoted

# Takes SQL, and gives a pyarrow table.
Runner = Callable[[str], Any]


@dataclass(frozen=True)
class Setup:
    tables: dict[str, Path]
    loaded: bool = False
    memory_mib: int | None = None


def open_duckdb(setup: Setup, scratch: Path) -> Runner:
    import duckdb

    # A database file is DuckDB's compressed form, and its faster one.
    database = duckdb.connect(str(scratch / "peer.duckdb") if setup.loaded else ":memory:")
    database.execute(f"set temp_directory = {quoted(scratch / 'spill')}")
    database.execute("set parquet_metadata_cache = true; set enable_progress_bar = false")
    if setup.memory_mib:
        database.execute(f"set memory_limit = '{setup.memory_mib}MiB'")
    for name, path in setup.tables.items():
        database.execute(f"create {'table' if setup.loaded else 'view'} {name} as from {quoted(path)}")
    database.execute("checkpoint")
    return lambda sql: database.sql(sql).to_arrow_table()


def open_polars(setup: Setup, _scratch: Path) -> Runner:
    import polars

    frames = {
        name: polars.scan_csv(path, try_parse_dates=True) if path.suffix == ".csv" else polars.scan_parquet(path)
        for name, path in setup.tables.items()
    }
    context = polars.SQLContext({name: frame.collect() if setup.loaded else frame for name, frame in frames.items()})
    return lambda sql: context.execute(sql).collect(engine="streaming").to_arrow()


def open_hyper(setup: Setup, scratch: Path) -> Runner:
    import pyarrow.ipc
    import tableauhyperapi as hyper

    settings = {"log_config": ""} | ({"memory_limit": f"{setup.memory_mib}m"} if setup.memory_mib else {})
    server = hyper.HyperProcess(hyper.Telemetry.DO_NOT_SEND_USAGE_DATA_TO_TABLEAU, parameters=settings)
    database = hyper.Connection(server.endpoint, scratch / "peer.hyper", hyper.CreateMode.CREATE_AND_REPLACE)
    for name, path in setup.tables.items():
        if path.suffix == ".csv":
            continue  # Hyper infers no schema for CSV, so the queries on this table fail.
        if setup.loaded:
            database.execute_command(f"create table {name} as select * from external({quoted(path)})")
        else:
            database.execute_command(f"create temporary external table {name} for {quoted(path)}")

    def run(sql: str, _kept_alive: object = server) -> Any:
        result = scratch / "result.arrows"
        database.execute_command(f"copy ({sql}\n) to {quoted(result)} with (format => 'arrowstream')")
        return pyarrow.ipc.open_stream(result.read_bytes()).read_all()

    return run


def open_datafusion(setup: Setup, scratch: Path) -> Runner:
    import datafusion

    runtime = datafusion.RuntimeEnvBuilder().with_temp_file_path(str(scratch))
    if setup.memory_mib:
        runtime = runtime.with_fair_spill_pool(setup.memory_mib << 20)
    config = datafusion.SessionConfig().set("datafusion.sql_parser.parse_float_as_decimal", "true")
    context = datafusion.SessionContext(config, runtime)
    for name, path in setup.tables.items():
        register = context.register_csv if path.suffix == ".csv" else context.register_parquet
        register(f"{name}_file" if setup.loaded else name, str(path))
        if setup.loaded:
            context.sql(f"create table {name} as select * from {name}_file").collect()
    return lambda sql: context.sql(sql).to_arrow_table()


@dataclass(frozen=True)
class Kind:
    title: str
    package: str
    open: Callable[[Setup, Path], Runner]


PEERS = {
    "duckdb": Kind("DuckDB", "duckdb", open_duckdb),
    "polars": Kind("Polars", "polars", open_polars),
    "hyper": Kind("Hyper", "tableauhyperapi", open_hyper),
    "datafusion": Kind("DataFusion", "datafusion", open_datafusion),
}


def serve(name: str, setup: Setup, scratch: Path, parent: Connection) -> None:
    """Answers each query with its seconds, column names and rows. A failure is answered with its text, and ends it."""
    os.setsid()
    os.chdir(scratch)
    try:
        run = PEERS[name].open(setup, scratch)
        parent.send(None)
        while True:
            sql = parent.recv()
            started = time.perf_counter()
            table = run(sql)
            seconds = time.perf_counter() - started
            rows = list(zip(*(column.to_pylist() for column in table.columns), strict=True))
            parent.send((seconds, table.column_names, rows))
    except EOFError:
        return
    except Exception as error:  # noqa: BLE001 - each peer has errors of its own, and any of them is a result
        parent.send(str(error) or repr(error))
