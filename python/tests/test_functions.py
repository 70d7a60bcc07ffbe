"""Python functions called from SQL."""

import itertools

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
