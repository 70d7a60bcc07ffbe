"""Python functions called from SQL."""

import itertools
from datetime import datetime
from decimal import Decimal

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
import pytest

import evenkeel


def test_a_function_runs_on_every_batch_and_casts_its_arguments(db):
    db.register_function("hypotenuse", lambda a, b: np.hypot(a, b), ["DOUBLE", pa.float64()], "DOUBLE")
    assert db.sql("select sum(hypotenuse(3 * range, 4 * range)) from range(100000)").fetchall() == [(5 * 4999950000,)]


@pytest.mark.parametrize(
    "upper",
    [
        pc.utf8_upper,
        lambda texts: [text and text.upper() for text in texts.to_pylist()],
        lambda texts: pl.Series(texts).str.to_uppercase(),
        lambda texts: texts.to_pandas().str.upper(),
        lambda texts: pa.chunked_array([pc.utf8_upper(texts[:1]), pc.utf8_upper(texts[1:])]),
    ],
)
def test_any_kind_of_array_can_be_returned(db, upper):
    db.register_function("shout", upper, ["VARCHAR"], "VARCHAR")
    assert db.sql("select shout(t) from (values ('a'), (null), ('b')) v(t)").fetchall() == [("A",), (None,), ("B",)]


def test_nested_types(db):
    db.register_function("words", pc.utf8_split_whitespace, ["VARCHAR"], "VARCHAR[]")
    db.register_function("how_many", pc.list_value_length, ["VARCHAR[]"], "BIGINT")
    assert db.sql("select words('a b'), how_many(words('a b c'))").fetchall() == [(["a", "b"], 3)]


def test_a_volatile_function_is_called_for_each_row(db):
    counter = itertools.count()
    db.register_function("ticket", lambda rows: [next(counter) for _ in rows], ["INT"], "BIGINT", volatile=True)
    assert db.sql("select count(distinct ticket(1)) from range(100)").fetchall() == [(100,)]


def test_an_exception_is_the_cause(db):
    def fail(_):
        raise KeyError("lost")

    db.register_function("fail", fail, ["BIGINT"], "BIGINT")
    with pytest.raises(evenkeel.FunctionError, match=r"fail.*lost") as raised:
        db.sql("select sum(fail(range)) from range(1000000)").fetchall()
    assert isinstance(raised.value.__cause__, KeyError)


@pytest.mark.parametrize("wrong", [lambda a: a[1:], lambda a: None, lambda a: ["x"] * len(a), lambda a: [0.5] * len(a)])
def test_a_wrong_answer_is_refused(db, wrong):
    db.register_function("wrong", wrong, ["BIGINT"], "BIGINT")
    with pytest.raises(evenkeel.FunctionError, match="wrong"):
        db.sql("select wrong(range) from range(10)").fetchall()


def test_a_function_cannot_wait_for_the_workers_that_run_it(db):
    db.register_function("nested", lambda a: db.sql("from range(1000000)").to_arrow()[0], ["BIGINT"], "BIGINT")
    with pytest.raises(evenkeel.FunctionError, match="cannot query"):
        db.sql("select sum(nested(range)) from range(1000000)").fetchall()


@pytest.mark.parametrize("sql", ["select nested(1)", "select nested(range) from range(3)"])
def test_a_function_cannot_query_its_engine_for_few_rows_either(db, sql):
    other = evenkeel.connect(threads=1)
    db.register_function("nested", lambda a: other.sql(f"from range({len(a)})").to_arrow()[0], [int], int)
    assert db.sql(sql).fetchone() == (0,)
    db.register_function("nested", lambda a: db.sql(f"from range({len(a)})").to_arrow()[0], [int], int)
    with pytest.raises(evenkeel.FunctionError, match="cannot query"):
        db.sql(sql).fetchall()


def test_python_types_name_sql_types(db):
    db.register_function("times", pc.binary_repeat, [str, int], str)
    assert db.sql("select times('ab', 2)").fetchall() == [("abab",)]
    for wrong in (list, list[int], None, 5):
        with pytest.raises(TypeError, match="a type is a SQL name"):
            db.register_function("f", abs, [wrong], int)


@pytest.mark.parametrize(
    ("answer", "returns"),
    [
        ([1.555], "DECIMAL(5,1)"),
        (np.array([1.555], "float32"), "DECIMAL(5,1)"),
        (pl.Series([1.555]), "DECIMAL(5,1)"),
        ([Decimal("1.555")], "DECIMAL(5,1)"),
        (pa.array([[{"a": 1.555}]]), "STRUCT(a DECIMAL(5,1))[]"),
        ([datetime(2020, 1, 1, 5)], "DATE"),
        ([[datetime(2020, 1, 1, 5)]], "DATE[]"),
        ([[1.5]], "INT[]"),
    ],
)
def test_an_answer_is_not_rounded(db, answer, returns):
    db.register_function("f", lambda _: answer, [int], returns)
    with pytest.raises(evenkeel.FunctionError, match="lose|loss|truncated"):
        db.sql("select f(1)").fetchall()


@pytest.mark.parametrize(
    ("answer", "returns", "expected"),
    [(0.1 + 0.2, "DECIMAL(5,1)", Decimal("0.3")), (2**63, "UBIGINT", 2**63), (2**70, "HUGEINT", 2**70)],
)
def test_an_answer_that_fits_is_taken(db, answer, returns, expected):
    db.register_function("f", lambda _: [answer], [int], returns)
    assert db.sql("select f(1)").fetchall() == [(expected,)]
