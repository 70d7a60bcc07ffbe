"""Python values on their way in as parameters, and out as tuples."""

import enum
import math
from datetime import date, datetime, time, timedelta, timezone
from decimal import Decimal
from pathlib import Path
from uuid import UUID
from zoneinfo import ZoneInfo

import duckdb
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import evenkeel

ID = UUID("f81d4fae-7dec-11d0-a765-00a0c91e6bf6")
VALUES = [
    (True, "BOOLEAN"),
    (-7, "INTEGER"),
    (2**40, "BIGINT"),
    (-(10**30), "DECIMAL(38,0)"),
    (0.1, "DOUBLE"),
    (math.inf, "DOUBLE"),
    (Decimal("-12.340"), "DECIMAL(5,3)"),
    (Decimal("0.001"), "DECIMAL(3,3)"),
    (Decimal("12E+3"), "DECIMAL(5,0)"),
    (Decimal("1234567890123456789012345678.9012345678"), "DECIMAL(38,10)"),
    ("", "VARCHAR"),
    ("'; drop table t; -- \0 größer als zwölf 🦀", "VARCHAR"),
    (b"\x00\xff", "BLOB"),
    (date(1, 1, 1), "DATE"),
    (date(9999, 12, 31), "DATE"),
    (time(23, 59, 59, 999999), "TIME"),
    (datetime(1969, 12, 31, 23, 59, 59, 1), "TIMESTAMP"),
    (datetime.max, "TIMESTAMP"),
    (datetime(2024, 7, 1, 12, tzinfo=ZoneInfo("Europe/Paris")), "TIMESTAMP WITH TIME ZONE"),
    (timedelta(days=400, microseconds=1), "INTERVAL"),
    (timedelta(microseconds=-1), "INTERVAL"),
    (ID, "UUID"),
    ([[1], [], None, [2**40]], "BIGINT[][]"),
    ({"a": 1, "b": ["x"]}, "STRUCT(a INTEGER, b VARCHAR[])"),
]


@pytest.mark.parametrize(("value", "sql_type"), VALUES, ids=repr)
def test_a_value_comes_back_alone_and_in_a_list(db, value, sql_type):
    result = db.sql("select ?, ?", [value, [None, value]])
    assert result.types == [sql_type, f"{sql_type}[]"]
    [(alone, listed)] = result.fetchall()
    assert (alone, listed) == (value, [None, value])
    assert type(alone) is type(value)


class Colour(enum.Enum):
    RED = "red"


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        (None, None),
        ([], []),
        ((1, 2.5), [1.0, 2.5]),
        ([1, Decimal("0.25")], [Decimal("1.00"), Decimal("0.25")]),
        ([{"a": 1, "b": 2}, {"b": 3, "a": 4}], [{"a": 1, "b": 2}, {"a": 4, "b": 3}]),
        (bytearray(b"ab"), b"ab"),
        (range(3), [0, 1, 2]),
        (Path("a"), "a"),
        (Colour.RED, "red"),
        (np.int64(3), 3),
        (np.bool_(True), True),
        (np.float32(0.5), 0.5),
        (np.array([1, 2]), [1, 2]),
        (np.datetime64("2024-01-02T03:04:05", "ns"), datetime(2024, 1, 2, 3, 4, 5)),
        (pd.NA, None),
        (pd.NaT, None),
        (pd.Timedelta(seconds=90), timedelta(seconds=90)),
        (pa.scalar(5), 5),
    ],
    ids=repr,
)
def test_other_types_become_the_nearest(db, value, expected):
    assert db.sql("select ?", [value]).fetchall() == [(expected,)]


def test_nanoseconds_and_the_second_of_two_equal_hours_are_kept(db):
    fine = pd.Timestamp("2024-01-02 03:04:05.123456789")
    assert db.sql("select ?::varchar", [fine]).fetchone() == (str(fine),)
    late = datetime(2024, 10, 27, 2, 30, tzinfo=ZoneInfo("Europe/Paris"), fold=1)
    assert db.sql("select ?", [late]).fetchone() == (datetime(2024, 10, 27, 1, 30, tzinfo=timezone.utc),)


def endless():
    items = []
    items += [items, items]
    return items


@pytest.mark.parametrize(
    ("parameters", "error", "message"),
    [
        ([object()], TypeError, "type object"),
        ("a", TypeError, "list or tuple"),
        ({"a": 1}, TypeError, "list or tuple"),
        (5, TypeError, "list or tuple"),
        ([10**38], evenkeel.DataError, "38 digits"),
        ([10**400], evenkeel.DataError, "38 digits"),
        ([Decimal("1e-39")], evenkeel.DataError, "38 digits"),
        ([Decimal("1e999999999")], evenkeel.DataError, "38 digits"),
        ([[1, "a"]], evenkeel.DataError, "one type"),
        ([[datetime.min, datetime.now(timezone.utc)]], evenkeel.DataError, "one type"),
        ([[{"a": 1}, {"b": 1}]], evenkeel.DataError, "same keys"),
        ([endless()], evenkeel.DataError, "nested"),
        ([time(1, tzinfo=timezone.utc)], evenkeel.NotSupportedError, "zone"),
        ([], evenkeel.ProgrammingError, "parameter"),
        ([1, 2], evenkeel.ProgrammingError, "parameter"),
    ],
)
def test_bad_parameters_are_refused(db, parameters, error, message):
    with pytest.raises(error, match=message):
        db.sql("select ?", parameters)


def test_tuples_are_those_of_duckdb(db):
    sql = """
        select i::tinyint, i::ubigint, i::float, (i / 8)::decimal(9, 3), sum(i) over (order by i),
            nullif(i % 3, 0) > 1, nullif('text ' || i % 7, 'text 0'), repeat('long ', 3) || i, ('b' || i)::blob,
            date '2024-02-27' + i::int, timestamp '1969-12-31 23:59:00' + interval (i) second,
            interval (i) month - interval 1 hour, [i, null], case when i > 2 then {'a': i} end, map {'k': [i]},
            'infinity'::date, '-infinity'::timestamp, null
        from range(100) t(i) order by i
    """
    assert repr(db.sql(sql).fetchall()) == repr(duckdb.connect().sql(sql).fetchall())


def test_values_that_share_a_slot_of_the_cache_stay_apart(db):
    rows = db.sql("select (i % 3000)::varchar, date '1970-01-01' + (i % 3000)::int from range(20000) t(i)").fetchall()
    assert rows == [(str(i % 3000), date(1970, 1, 1) + timedelta(i % 3000)) for i in range(20000)]


@pytest.mark.parametrize("value", ["date '12000-01-01'", "timestamp '0001-01-01' - interval 1 day", "time '24:00:00'"])
def test_what_python_cannot_hold_is_an_error_and_the_row_is_not_lost(db, value):
    result = db.sql(f"select {value} as odd")
    with pytest.raises(evenkeel.DataError, match='"odd": Python has no'):
        result.fetchall()
    if value.startswith("time "):
        with pytest.raises(evenkeel.DataError, match="Arrow has no"):
            result.to_arrow()
    else:
        assert result.to_arrow().num_rows == 1
