"""Runs a query on each partition of a Spark DataFrame, inside Spark's own tasks."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING

import pyarrow as pa
from pyspark import TaskContext
from pyspark.sql.pandas.types import from_arrow_schema

from ._arrow import with_leaves, without_view
from ._connection import Connection, Setting, connect
from ._errors import NotSupportedError, ProgrammingError

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

__all__ = ["map_partitions"]

# The rest of a task's memory is for the interpreter, pyarrow and the batches on their way to and from Spark.
_ENGINE_SHARE = 0.5
# In local mode no container holds a task to the overhead, which many cores would cut very small.
_LEAST_LOCAL_BYTES = 64 << 20
_EXECUTOR_KEYS = (
    "spark.executor.cores",
    "spark.executor.memory",
    "spark.executor.memoryOverhead",
    "spark.executor.memoryOverheadFactor",
    "spark.executor.minMemoryOverhead",
    "spark.executor.pyspark.memory",
    "spark.master",
)
_UNSIGNED = {
    pa.uint8(): pa.int16(),
    pa.uint16(): pa.int32(),
    pa.uint32(): pa.int64(),
    pa.uint64(): pa.decimal128(20, 0),
}


def map_partitions(
    frame: DataFrame,
    sql: str,
    parameters: Sequence[object] | None = None,
    *,
    name: str = "part",
    by: str | Sequence[str] = (),
    tables: Mapping[str, object] | None = None,
    **settings: Setting,
) -> DataFrame:
    """The rows that `sql` gives for each partition of `frame`, which it reads as the table `name`.

    That is the answer for the whole frame only if the query never combines rows of different partitions. `by` first
    brings the rows that agree in those columns into one partition, so the query may group by them. `tables` are small
    frames, or paths, that every task gets whole. `settings` override those that follow from the task's resources.
    """
    configuration = frame.sparkSession.conf
    zone = configuration.get("spark.sql.session.timeZone") or "UTC"
    executor = {key: value for key in _EXECUTOR_KEYS if (value := configuration.get(key, None)) is not None}
    others = dict(tables or {})
    source = frame.limit(0).toArrow().schema

    def open_engine(resources: Mapping[str, Setting]) -> Connection:
        db = connect(**{"time_zone": zone, "pin_workers": False, **resources, **settings})
        for other, data in others.items():
            db.register(other, data)
        return db

    with open_engine({"threads": 1}) as db:
        db.register(name, source.empty_table())
        target = _spark_schema(pa.schema(db.sql(sql, parameters)))

    def run(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        task = TaskContext.get()
        assert task is not None, "Spark calls this inside a task"
        with open_engine(_task_settings(executor, max(1, int(task.cpus())))) as db:
            db.register(name, pa.RecordBatchReader.from_batches(source, (batch.cast(source) for batch in batches)))
            with db.sql(sql, parameters) as result:
                for batch in result._batches(frame=True, views=False):
                    yield batch.cast(target)

    keys = [by] if isinstance(by, str) else list(by)
    partitions = frame.repartition(*keys) if keys else frame
    return partitions.mapInArrow(run, from_arrow_schema(target, prefer_timestamp_ntz=True))


def _task_settings(executor: Mapping[str, str], cpus: int) -> dict[str, Setting]:
    """A task's part of what the executor has outside the JVM's heap."""
    stated = _bytes(executor.get("spark.executor.pyspark.memory", "0")) or _bytes(
        executor.get("spark.executor.memoryOverhead", "0")
    )
    factor = float(executor.get("spark.executor.memoryOverheadFactor", "0.1"))
    outside_heap = stated or max(
        _bytes(executor.get("spark.executor.minMemoryOverhead", "384m")),
        _bytes(executor.get("spark.executor.memory", "1g")) * factor,
    )
    tasks = max(1, _executor_cores(executor) // cpus)
    least = _LEAST_LOCAL_BYTES if _is_local(executor) and not stated else 0
    memory_limit = max(least, int(outside_heap * _ENGINE_SHARE / tasks))
    settings: dict[str, Setting] = {"threads": cpus, "memory_limit": memory_limit}
    if folders := os.environ.get("SPARK_LOCAL_DIRS"):
        settings["temp_dir"] = folders.split(",")[0]
    return settings


def _is_local(executor: Mapping[str, str]) -> bool:
    return executor.get("spark.master", "").partition("[")[0] == "local"


def _executor_cores(executor: Mapping[str, str]) -> int:
    master = executor.get("spark.master", "")
    if _is_local(executor):
        cores = master[len("local[") : -1].partition(",")[0] or "1"
    else:
        cores = executor.get("spark.executor.cores", "1" if master.startswith(("yarn", "k8s")) else "*")
    return (os.cpu_count() or 1) if cores == "*" else int(cores)


def _bytes(size: str) -> int:
    """A size as Spark's memory settings write it: in powers of 1024, and in MiB if it has no unit."""
    size = size.strip().lower()
    digits = size.rstrip("kmgtpb")
    return int(digits) << 10 * "bkmgtp".index(size[len(digits) :][:1] or "m")


def _spark_schema(schema: pa.Schema) -> pa.Schema:
    if not schema.names:
        raise ProgrammingError("the SQL for each partition must end with a query")
    if len(set(schema.names)) < len(schema.names):
        raise ProgrammingError(f"Spark needs columns of different names, not {schema.names}")
    return pa.schema([(field.name, with_leaves(field.type, partial(_spark_type, field.name))) for field in schema])


def _spark_type(column: str, leaf: pa.DataType) -> pa.DataType:
    """The Arrow type, among those that Spark reads, that holds the values of a result's type."""
    if pa.types.is_timestamp(leaf):
        return pa.timestamp("us", leaf.tz)
    if pa.types.is_time(leaf) or isinstance(leaf, pa.BaseExtensionType):
        raise NotSupportedError(f'Spark has no type for the column "{column}"; cast it to VARCHAR')
    if pa.types.is_interval(leaf):
        return pa.duration("us")
    return _UNSIGNED.get(leaf, without_view(leaf))
