"""The forms of a result, its errors and its display."""

from datetime import date, timedelta
from decimal import Decimal
from html.parser import HTMLParser

import duckdb
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
import pytest

import evenkeel

ENDLESS = "select * from range(1000000000000000)"
FAILS_LATE = "select (case when range < 50000 then '1' else 'x' end)::int from range(60000)"


def test_fetches_continue_each_other_across_batches(db):
    result = db.sql("from range(10000)")
    rows = [result.fetchone(), *result.fetchmany(5000), *result.fetchmany(0), next(iter(result)), *result.fetchall()]
    assert rows == [(i,) for i in range(10000)]
    assert (result.fetchone(), result.fetchall()) == (None, [])


def test_frames_can_be_taken_again_and_hold_the_rows_that_are_left(db):
    result = db.sql("select range as i from range(10000)")
    result.fetchmany(10)
    for frame in (result.to_arrow().to_pydict(), result.to_polars(), result.to_pandas()):
        assert list(frame["i"]) == list(range(10, 10000))


@pytest.mark.parametrize("use_up", [evenkeel.Result.fetchall, pa.table, lambda result: result.to_reader().read_all()])
@pytest.mark.parametrize("again", [evenkeel.Result.to_polars, pa.table, evenkeel.Result.to_reader])
def test_a_result_that_is_used_up_is_not_silently_empty(db, use_up, again):
    result = db.sql("from range(3)")
    assert len(use_up(result)) == 3
    with pytest.raises(evenkeel.InterfaceError, match="already"):
        again(result)


def test_an_empty_result_keeps_its_columns(db):
    result = db.sql("select 1 as a, 'x' as b, 1.5 as c where false")
    assert result.fetchall() == []
    assert result.to_arrow().column_names == result.to_polars().columns == list(result.to_pandas()) == ["a", "b", "c"]


def test_a_stream_is_read_lazily(db):
    assert db.sql(ENDLESS).to_reader().read_next_batch()[0][0].as_py() == 0
    assert pa.RecordBatchReader.from_stream(db.sql(ENDLESS)).read_next_batch()[0][0].as_py() == 0


def test_other_libraries_read_the_stream(db):
    assert pl.DataFrame(db.sql("from range(10000)"))["range"].sum() == 49995000
    assert duckdb.connect().from_arrow(db.sql("from range(10000)")).sum("range").fetchall() == [(49995000,)]


def test_polars_gets_intervals_as_durations(db):
    frame = db.sql("select interval 1 month as a, [{'b': interval 2 hours}] as c, null as n").to_polars()
    assert frame.rows() == [(timedelta(30), [{"b": timedelta(hours=2)}], None)]


def test_columns_of_one_name_are_all_kept(db):
    result = db.sql("select 1 as a, 2 as a, 3 as a_1")
    assert result.to_pandas().to_numpy().tolist() == [[1, 2, 3]]
    assert result.to_polars().rows() == [(1, 2, 3)]


def test_pandas_gets_types_that_lose_nothing(db):
    frame = db.sql("""
        select * from (values
            (9007199254740993, true, 'a', 1.25, 12345678901234567.89, 5::hugeint, date '2024-02-29', interval 1 day,
                ['x'], {'k': 9007199254740993}),
            (null, null, null, null, null, null, null, null, null, null)
        ) t(big, flag, text, price, exact, total, day, span, list, struct)
    """).to_pandas()
    assert frame.iloc[0].tolist() == [
        *(9007199254740993, True, "a", 1.25, Decimal("12345678901234567.89"), 5),
        *(pd.Timestamp(date(2024, 2, 29)), timedelta(1), ["x"], {"k": 9007199254740993}),
    ]
    assert frame.iloc[1].isna().all()
    assert [str(frame[name].dtype) for name in ("big", "flag", "price", "total")] == [
        *("Int64", "boolean", "float64", "Int64")
    ]


def test_a_long_pandas_result_keeps_its_order(db):
    frame = db.sql("select range as i, range::text as t from range(200001)").to_pandas()
    assert frame["i"].tolist() == frame["t"].astype(int).tolist() == list(range(200001))


@pytest.mark.parametrize("rows", [3, 20000, 200001])
def test_writing_to_a_pandas_result_leaves_the_source_alone(db, rows):
    source = pa.table({"a": range(rows)})
    db.register("t", source)
    frame = db.sql("from t").to_pandas()
    frame.loc[0, "a"] = 9
    assert (frame["a"][0], source["a"][0].as_py()) == (9, 0)


@pytest.mark.parametrize(
    ("sql", "error"),
    [
        ("selec 1", evenkeel.ProgrammingError),
        ("set no_such_setting = 1", evenkeel.SettingError),
        ("select 'x'::int", evenkeel.DataError),
        ("select 'a' collate nocase", evenkeel.NotSupportedError),
        ("from 'no such file.csv'", evenkeel.FileError),
        (
            "set memory_limit = '16MiB'; select list(repeat('x', 1000) || range) from range(50000)",
            evenkeel.OutOfMemoryError,
        ),
    ],
)
def test_errors_are_typed(db, sql, error):
    with pytest.raises(error):
        db.sql(sql).fetchall()
    assert db.sql("select 1").fetchall() == [(1,)]


def test_a_failed_result_fails_at_every_read(db):
    result = db.sql(FAILS_LATE)
    for read in (result.to_arrow, result.fetchall, result.to_polars):
        with pytest.raises(evenkeel.DataError, match="'x'"):
            read()
    with pytest.raises(evenkeel.DataError):
        db.sql(FAILS_LATE).to_reader().read_all()


def test_an_error_with_a_nul_crosses_the_c_interface(db):
    with pytest.raises(pa.ArrowException, match="INTEGER"):
        pa.table(db.sql("select (? || range)::int from range(9)", ["\0"]))


def test_a_closed_result_says_so(db):
    with db.sql(ENDLESS) as result:
        result.fetchone()
    with pytest.raises(evenkeel.InterfaceError, match="closed"):
        result.fetchone()
    assert repr(result) == "<evenkeel.Result ['range']>"


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.texts = {}, []
        self.feed(html)

    def handle_starttag(self, tag, attrs):
        self.tags[tag] = dict(attrs)

    def handle_data(self, data):
        self.texts.append(data)


MARKUP = "<img src=x onerror='alert(1)'>&amp;"


def test_display_uses_up_nothing(db):
    result = db.sql("select range as n, null::text as t from range(2)")
    assert repr(result) == "n       t\nBIGINT  VARCHAR\n------  -------\n0       NULL\n1       NULL\n(2 rows)"
    assert result.fetchall() == [(0, None), (1, None)]
    endless = db.sql(ENDLESS)
    assert "the first 20 rows" in endless._repr_html_()
    assert endless.fetchone() == (0,)


def test_displayed_text_stays_text(db):
    result = db.sql(f'select ? as "{MARKUP}", ? as b', [MARKUP, "\x1b[2J\n"])
    page = Page(result._repr_html_())
    assert "img" not in page.tags
    assert page.texts.count(MARKUP) == 2
    assert "\\x1b[2J\\n" in repr(result)


def test_a_profile_is_data_text_and_a_page(db):
    result = db.sql("select count(*) from range(100000) where range::varchar != ?", [MARKUP])
    result.fetchall()
    profile = result.profile()
    assert profile.to_dict()["stages"]
    assert "range" in repr(profile).lower()
    assert Page(profile._repr_html_()).tags["iframe"]["srcdoc"] == profile.to_html()
    assert "img" not in Page(profile.to_html()).tags


def test_explain_displays_as_its_text(db):
    result = db.sql("explain from range(5)")
    assert repr(result) == result.fetchone()[0]


@pytest.mark.parametrize("shape", ["{}", "[{}]", "map {{1: {{'a': {}}}}}"])
@pytest.mark.parametrize(
    ("value", "is_arrow"),
    [
        ("time '24:00:00'", False),
        (f"'{10**38}'::hugeint", False),
        (f"'-{10**38}'::hugeint", False),
        ("'infinity'::date", True),
        ("date '300000-01-01'", True),
        ("'-infinity'::timestamptz", True),
        ("'infinity'::timestamp_ns", True),
    ],
)
def test_what_a_reader_cannot_hold_is_an_error_that_names_the_column(db, shape, value, is_arrow):
    result = db.sql(f"select 1, {shape.format(value)} as odd")
    for read in (result.to_polars, result.to_pandas, *([] if is_arrow else [result.to_arrow])):
        with pytest.raises(evenkeel.DataError, match='"odd"'):
            read()
    if is_arrow:
        result.to_arrow().validate(full=True)


def test_rows_that_are_gone_or_null_are_not_refused(db):
    result = db.sql("""
        select [d], case when isfinite(d) then {'d': d} end from (values ('infinity'::date), (date '2020-01-01')) t(d)
    """)
    result.fetchone()
    assert result.to_polars().rows() == [([date(2020, 1, 1)], {"d": date(2020, 1, 1)})]


def test_pyarrow_works_on_text(db):
    result = db.sql("from (values ('b', 1), ('longer than a view', 2), (null, 3)) v(t, n)")
    table = result.to_arrow()
    assert table.filter(pc.match_substring(table["t"], "view"))["n"].to_pylist() == [2]
    assert table.sort_by([("t", "descending")]).take([0])["n"].to_pylist() == [2]
    assert table.join(pa.table({"t": ["b"]}), "t", join_type="inner")["n"].to_pylist() == [1]
    assert result.to_arrow(views=True)["t"].type == result.to_reader(views=True).schema.types[0] == pa.string_view()


def test_text_is_the_same_with_and_without_views(db):
    result = db.sql("""
        select nullif(repeat('é', i % 9) || i % 7, '0') as t, encode(t) as b, if(i % 5 > 0, [t, 'x'], null) as l,
            {'t': t} as s, map {'k': [t]} as m from range(3000) r(i)
    """)
    result.fetchmany(7)
    views, table = result.to_arrow(views=True), result.to_arrow()
    table.validate(full=True)
    assert "view" not in str(table.schema)
    assert table.to_pylist() == views.to_pylist()
    assert result.to_reader().read_all().equals(table)


def test_a_long_batch_of_text_keeps_its_order(db):
    texts = pa.array(range(200001)).cast(pa.string())
    db.register("t", pa.table({"t": texts.cast(pa.string_view())}))
    assert db.sql("from t").to_arrow()["t"].combine_chunks().equals(texts)


def test_polars_gets_uuids_as_text(db):
    text = "081d4fae-7dec-11d0-a765-00a0c91e6bf6"
    assert db.sql("select ?::uuid as u, [u, null]", [text]).to_polars().rows() == [(text, [text, None])]
