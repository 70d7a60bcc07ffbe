"""Registering frames, streams, sources and files."""

import gc
import weakref
from datetime import date, datetime, timedelta, timezone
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
        (pd.DataFrame({"mixed": [1, "a"]}), evenkeel.DataError, '"mixed"'),
    ],
)
def test_what_is_no_table_is_refused(db, data, error, message):
    with pytest.raises(error, match=message):
        db.register("t", data)
