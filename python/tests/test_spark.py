"""The Spark helper, against PySpark in local mode on loopback."""

from datetime import date, datetime, timedelta
from decimal import Decimal

import pyarrow as pa
import pytest

import evenkeel
from evenkeel.spark import _task_settings, map_partitions

MIB = 1 << 20


def test_a_row_wise_query_with_a_small_table_agrees_with_spark(spark):
    frame = spark.range(30000, numPartitions=3).selectExpr("id", "id % 3 as k")
    names = pa.table({"k": [0, 1], "name": ["zero", "one"]})
    sql = "select id, upper(name) as name from part join names using (k) where id > ?"
    got = map_partitions(frame, sql, [10], tables={"names": names})
    expected = frame.where("id > 10 and k < 2").selectExpr("id", "if(k = 0, 'ZERO', 'ONE') as name")
    assert sorted(got.collect()) == sorted(expected.collect())


def test_groups_are_whole_with_by_and_a_partition_can_be_read_twice(spark):
    frame = spark.range(1000, numPartitions=4).selectExpr("id", "id % 5 as k")
    sql = "select k, count(*) from t join (select k, avg(id) as mean from t group by k) using (k) where id > mean group by k"
    assert sorted(map_partitions(frame, sql, name="t", by="k").collect()) == [(k, 100) for k in range(5)]


def test_types_cross_both_ways_and_empty_partitions_work(spark):
    row = (Decimal("1.50"), date(2024, 2, 29), datetime(2024, 1, 2, 3), datetime(2024, 1, 2, 3), timedelta(1, 5))
    row += (["a", None], {"k": "v"}, ("x",), b"\x00", None)
    schema = """a decimal(5, 2), b date, c timestamp, d timestamp_ntz, e interval day to second,
        f array<string>, g map<string, string>, h struct<s: string>, i binary, j string"""
    frame = spark.createDataFrame([row], schema)
    got = map_partitions(frame, "select *, 200::utinyint as k from part")
    assert got.dtypes == [*frame.dtypes, ("k", "smallint")]
    assert got.collect() == [(*row, 200)]


def test_the_engine_keeps_to_the_tasks_share(spark):
    shown = {row[0]: row[1] for row in map_partitions(spark.range(1, numPartitions=1), "show all").collect()}
    assert [shown[name] for name in ("threads", "memory_limit", "pin_workers")] == ["1", "96MiB", "false"]


def test_bad_sql_fails_on_the_driver(spark):
    with pytest.raises(evenkeel.ProgrammingError, match="nothing"):
        map_partitions(spark.range(1), "select nothing from part")
    with pytest.raises(evenkeel.NotSupportedError, match='"t"'):
        map_partitions(spark.range(1), "select time '12:00' as t")


@pytest.mark.parametrize(
    ("executor", "cpus", "memory"),
    [
        ({"spark.master": "local"}, 1, 192 * MIB),
        ({"spark.master": "local[4, 2]"}, 2, 96 * MIB),
        ({"spark.master": "local[64]"}, 1, 64 * MIB),
        ({"spark.master": "yarn", "spark.executor.memory": "40g", "spark.executor.cores": "8"}, 2, 512 * MIB),
        ({"spark.master": "yarn", "spark.executor.memoryOverhead": "2048"}, 1, 1024 * MIB),
        ({"spark.executor.pyspark.memory": "8GB", "spark.executor.cores": "4"}, 1, 1024 * MIB),
    ],
)
def test_a_tasks_share(executor, cpus, memory):
    settings = _task_settings(executor, cpus)
    assert (settings["threads"], settings["memory_limit"]) == (cpus, memory)
