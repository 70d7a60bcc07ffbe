"""Registering frames, streams, sources and files."""

import gc
import weakref
from datetime import date, datetime, time, timedelta, timezone
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.dataset
import pytest

import evenkeel

COLUMNS = {"k": [1, 2, None], "text": ["a", None, "longer than twelve bytes"]}
ROWS = list(zip(*COLUMNS.values(), strict=True))


class OnlyAStream:
    def __init__(self):
        self.reader = pa.table(COLUMNS).to_reader(max_chunksize=1)

    def __arrow_c_stream__(self, requested_schema=None):
        return self.reader.__arrow_c_stream__(requested_schema)


@pytest.mark.parametrize(
    "make",
    [
        lambda: pa.table(COLUMNS),
        lambda: pa.record_batch(COLUMNS),
        lambda: pl.DataFrame(COLUMNS),
        lambda: pl.LazyFrame(COLUMNS),
        lambda: pd.DataFrame(COLUMNS),
        lambda: pd.DataFrame(COLUMNS).convert_dtypes(),
        lambda: pd.DataFrame(COLUMNS).convert_dtypes(dtype_backend="pyarrow"),
        lambda: pa.dataset.dataset(pa.table(COLUMNS)),
        lambda: OnlyAStream,
    ],
)
def test_tables_can_be_scanned_again_and_again(db, make):
    db.register("t", make())
    assert db.sql("from t").fetchall() == ROWS
    assert db.sql("select text from t").fetchall() == [row[1:] for row in ROWS]
    assert db.sql("select count(*) from t a, t b").fetchall() == [(9,)]


@pytest.mark.parametrize("make", [OnlyAStream, lambda: pa.table(COLUMNS).to_reader()])
def test_a_short_stream_is_replayed(db, make):
    db.register("t", make())
    assert db.sql("from t").fetchall() == db.sql("from t").fetchall() == ROWS


def test_a_long_stream_is_read_once_and_then_refused(db):
    small = evenkeel.connect(memory_limit="32MiB", threads=1)
    small.register("t", db.sql("from range(2000000)"))
    assert small.sql("select count(range) from t").fetchall() == [(2000000,)]
    with pytest.raises(evenkeel.NotSupportedError, match="once"):
        small.sql("from t").fetchall()


def test_a_result_can_be_a_table_of_its_own_engine():
    db = evenkeel.connect(threads=1, memory_limit="32MiB")
    db.register("t", db.sql("from range(100000)"))
    assert db.sql("select count(*) from t a join t b using (range)").fetchall() == [(100000,)]


@pytest.mark.parametrize("wrap", [pa.table, pl.DataFrame, lambda columns: pd.DataFrame(columns, copy=False)])
@pytest.mark.parametrize("dtype", ["int64", "float64"])
def test_numbers_are_not_copied(db, wrap, dtype):
    values = np.arange(1000, dtype=dtype)
    db.register("t", wrap({"v": values}))
    assert db.sql("from t").to_arrow()["v"].chunk(0).buffers()[1].address == values.ctypes.data


def test_a_later_write_to_a_frame_does_not_reach_the_table(db):
    frame = pd.DataFrame({"i": [1, 2], "f": [1.0, 2.0], "n": pd.array([1, 2])})
    db.register("t", frame)
    frame.loc[0, ["i", "f", "n"]] = 9
    assert db.sql("from t").fetchall() == [(1, 1.0, 1), (2, 2.0, 2)]


@pytest.mark.parametrize(
    "forget", [lambda db: db.unregister("t"), lambda db: db.sql("drop table t"), lambda db: db.close()]
)
def test_the_data_is_let_go(db, forget):
    values = np.arange(10)
    alive = weakref.ref(values)
    db.register("t", pa.table({"v": values}))
    del values
    assert db.sql("select sum(v) from t").fetchall() == [(45,)]
    assert alive() is not None
    forget(db)
    gc.collect()
    assert alive() is None


def test_pandas_types_and_a_named_index(db):
    frame = pd.DataFrame(
        {
            0: pd.Categorical(["x", None, "y"]),
            "f": [np.nan, 1.5, 2.0],
            "at": pd.to_datetime(["2024-01-01 12:00", None, None]).tz_localize("Europe/Paris"),
            "span": pd.to_timedelta([1, None, 2], unit="D"),
            "exact": [Decimal("1.5"), None, None],
            "flag": [True, False, False],
        },
        index=pd.Index([7, 8, 9], name="id"),
    )
    db.register("t", frame[::2])
    result = db.sql("from t")
    assert result.columns == ["id", "0", "f", "at", "span", "exact", "flag"]
    assert result.fetchall() == [
        (7, "x", None, datetime(2024, 1, 1, 11, tzinfo=timezone.utc), timedelta(1), Decimal("1.5"), True),
        (9, "y", 2.0, None, timedelta(2), None, False),
    ]


def test_polars_types_and_slices(db):
    frame = pl.DataFrame(
        {
            "cat": pl.Series(["w", "x", None], dtype=pl.Categorical),
            "enum": pl.Series(["b", "a", "b"], dtype=pl.Enum(["a", "b"])),
            "null": [None, None, None],
            "wide": pl.Series([0, 10**30, None], dtype=pl.Int128),
            "day": [None, date(2024, 2, 29), None],
            "list": [[0], [1, None], None],
            "nulls": [[None], [None], []],
            "struct": [{"a": "u"}, {"a": "v"}, None],
        }
    )[1:]
    db.register("t", frame)
    assert db.sql("from t").fetchall() == frame.rows()


@pytest.mark.parametrize("empty", [pa.table(COLUMNS).slice(0, 0), pl.DataFrame(COLUMNS)[:0], pd.DataFrame(COLUMNS)[:0]])
def test_an_empty_frame(db, empty):
    db.register("t", empty)
    assert db.sql("select count(k), max(text) from t").fetchall() == [(0, None)]


def test_a_path_is_read_at_each_query(db, tmp_path):
    path = tmp_path / "it's.csv"
    db.register("t", path)
    for value in (1, 22):
        path.write_text(f"a\n{value}\n")
        assert db.sql("from t").fetchall() == [(value,)]


def test_a_stream_that_fails_gives_its_reason(db):
    def batches():
        yield pa.record_batch(COLUMNS)
        raise ValueError("the line went dead")

    db.register("t", pa.RecordBatchReader.from_batches(pa.table(COLUMNS).schema, batches()))
    with pytest.raises(evenkeel.FunctionError, match="the line went dead") as raised:
        db.sql("from t").fetchall()
    assert isinstance(raised.value.__cause__, ValueError)


@pytest.mark.parametrize(
    ("data", "error", "message"),
    [
        ([1, 2], TypeError, "list"),
        (pa.chunked_array([[1]]), TypeError, "one column"),
        (pa.table({"wide": pa.array([10**40], pa.decimal256(50, 2))}), evenkeel.DataError, '"wide".*38 digits'),
    ],
)
def test_what_is_no_table_is_refused(db, data, error, message):
    with pytest.raises(error, match=message):
        db.register("t", data)


@pytest.mark.parametrize("kind", ["table", "temp table", "view"])
def test_what_sql_created_is_neither_replaced_nor_unregistered(db, kind):
    db.sql(f"create {kind} k as select 1 a")
    assert not db.unregister("k")
    for data in (pa.table(COLUMNS), pl.LazyFrame(COLUMNS), OnlyAStream(), "any.csv"):
        with pytest.raises(evenkeel.ProgrammingError, match="drop it first"):
            db.register("K", data)
    assert db.sql("from k").fetchall() == [(1,)]


NAIVE, AWARE = datetime(2020, 1, 1, 5), datetime(2020, 1, 1, 5, tzinfo=timezone.utc)
WIDE = Decimal("12345678901234567890.12")


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([date(2020, 1, 1), NAIVE, None], [datetime(2020, 1, 1), NAIVE, None]),
        ([NAIVE, np.nan, date(2020, 1, 1), pd.NaT], [NAIVE, None, datetime(2020, 1, 1), None]),
        ([AWARE, pd.NaT], [AWARE, None]),
        ([2**63, -1, None, np.int8(3), 10**37], [2**63, -1, None, 3, 10**37]),
        ([1, 0.5, np.nan], [1, 0.5, None]),
        ([True, np.nan, np.False_], [True, None, False]),
        ([[1], np.array([2]), pd.NA], [[1], [2], None]),
        ([{"a": 1, "b": "x"}], [{"a": 1, "b": "x"}]),
    ],
)
def test_python_objects_arrive_exactly(db, values, expected):
    db.register("t", pd.DataFrame({"v": pd.Series(values, dtype=object)}))
    assert [value for (value,) in db.sql("from t").fetchall()] == expected


@pytest.mark.parametrize(
    ("column", "message"),
    [
        (pd.period_range("2020-01", periods=2, freq="M"), "to_timestamp"),
        (pd.Categorical(pd.period_range("2020-01", periods=2, freq="M")), "to_timestamp"),
        (pd.to_timedelta([1.5, 1], unit="s").as_unit("ns") / 7, "round"),
        ([1j, 2j], "astype"),
        ([1, "a"], "mixes int and str"),
        (["a", b"b"], "mixes bytes and str"),
        ([1.5, True], "mixes bool and float"),
        ([date.min, 5], "mixes date and int"),
        ([[date.min], [NAIVE]], "mixes date and datetime"),
        ([NAIVE, AWARE], "with and without a zone"),
        ([{"at": AWARE}, {"at": NAIVE}], "with and without a zone"),
        ([time(1, tzinfo=timezone.utc), None], "zone"),
        (pd.Series([pd.Timestamp(1), None], dtype=object), "nanoseconds"),
        ([10**38, 1], "38 digits"),
    ],
)
@pytest.mark.parametrize("anew", [False, True])
def test_a_column_with_no_sql_type_fails_only_the_queries_that_read_it(db, column, message, anew):
    frame = pd.DataFrame({"odd": column, "n": [1, 2]})
    db.register("t", (lambda: frame) if anew else frame)
    assert db.sql("select sum(n), (select count(*) from t) from t").fetchall() == [(3, 2)]
    for sql in ("from t", "select count(odd) from t", "select n from t where odd is not null"):
        with pytest.raises(evenkeel.DataError, match=f'"odd".*{message}'):
            db.sql(sql).fetchall()


@pytest.mark.parametrize("wrap", [lambda table: table, pa.Table.to_reader, pa.dataset.dataset])
def test_wide_decimals_stay_exact(db, wrap):
    wide = pa.decimal256(50, 2)
    db.register("t", wrap(pa.table({"a": pa.array([WIDE], wide), "b": pa.array([[WIDE]], pa.list_(wide))})))
    assert db.sql("from t").fetchall() == [(WIDE, [WIDE])]


def test_a_frame_with_no_columns_keeps_its_rows(db):
    db.register("t", pd.DataFrame(index=range(3)))
    assert db.sql("select count(*) from t").fetchall() == [(3,)]
