"""DB-API 2.0, prepared statements, settings and sessions."""

from datetime import date

import pandas as pd
import pytest

import evenkeel


def test_a_cursor(db):
    with db.cursor() as cursor:
        assert cursor.execute("create table t (n int, name text, day date, raw blob, items int[])").description is None
        with pytest.raises(evenkeel.InterfaceError, match="no rows"):
            cursor.fetchall()
        cursor.executemany("insert into t (n, day) values (?, ?)", ((n, date(2024, 1, n)) for n in range(1, 6)))
        codes = [column[1] for column in cursor.execute("from t").description]
        assert codes[:4] == [evenkeel.NUMBER, evenkeel.STRING, evenkeel.DATETIME, evenkeel.BINARY]
        assert codes[4] != evenkeel.NUMBER
        cursor.execute("select n from t where day > ? order by n", (evenkeel.Date(2024, 1, 1),))
        cursor.arraysize = 2
        assert [cursor.fetchone(), cursor.fetchmany(), list(cursor)] == [(2,), [(3,), (4,)], [(5,)]]
        assert (cursor.fetchone(), cursor.fetchall()) == (None, [])
    with pytest.raises(evenkeel.InterfaceError, match="closed"):
        cursor.execute("select 1")


def test_execute_raises_the_errors_of_the_first_rows(db):
    with pytest.raises(evenkeel.DataError):
        db.execute("select ('x' || range)::int from range(3)")


def test_rollback_does_not_pretend(db):
    db.execute("select 1")
    db.rollback()
    db.execute("create table t (a int)")
    with pytest.raises(evenkeel.NotSupportedError, match="transactions"):
        db.rollback()
    db.commit()
    db.rollback()


@pytest.mark.filterwarnings("ignore:pandas only supports SQLAlchemy")
def test_pandas_read_sql(db):
    sql = "select range as n, 'x' as t from range(5) where range >= ?"
    assert pd.read_sql(sql, db, params=[3]).to_dict("list") == {"n": [3, 4], "t": ["x", "x"]}
    assert [len(chunk) for chunk in pd.read_sql(sql, db, params=[0], chunksize=2)] == [2, 2, 1]
    with pytest.raises((pd.errors.DatabaseError, evenkeel.ProgrammingError), match="nowhere"):
        pd.read_sql("from nowhere", db)


def test_a_prepared_statement_follows_its_parameters_and_tables(db):
    db.sql("create table t as from range(10)")
    prepared = db.prepare("select count(*) from t where range < ?")
    assert [prepared.run([bound]).fetchone()[0] for bound in (3, 2**40, 4.5, None, 3)] == [3, 10, 5, 0, 3]
    db.sql("drop table t")
    db.register("t", pd.DataFrame({"range": [1, 7]}))
    assert prepared.run([3]).fetchall() == [(1,)]
    with pytest.raises(evenkeel.ProgrammingError):
        db.prepare("selec 1")


def test_settings(tmp_path):
    db = evenkeel.connect(memory_limit=2**28, adaptive=False, temp_dir=tmp_path, **{"spark.sql.shuffle.partitions": 7})
    shown = [db.sql(f"show {name}").fetchone()[0] for name in ("memory_limit", "adaptive", "temp_dir")]
    assert shown == ["256MiB", "false", str(tmp_path)]
    assert db.sql("show shuffle_partitions").fetchall() == [("7",)]
    with pytest.raises(evenkeel.SettingError, match="memory_limit"):
        evenkeel.connect(memory_limt="1GiB")


def test_a_list_of_folders_confines_the_sql(tmp_path):
    inside = tmp_path / "it's, inside"
    inside.mkdir()
    db = evenkeel.connect(allowed_folders=[inside], memory_limit=None)
    for folder in (inside, tmp_path):
        (folder / "t.csv").write_text("a\n1\n")
    assert db.sql("from read_csv(?)", [inside / "t.csv"]).fetchall() == [(1,)]
    with pytest.raises(evenkeel.AccessDeniedError):
        db.sql("from read_csv(?)", [tmp_path / "t.csv"])


def test_sessions_share_tables_but_not_settings_or_temporary_tables(db):
    db.sql("create table shared as select 1; create temp table own as select 2")
    with db.session(time_zone="Asia/Tokyo") as other:
        assert other.sql("from shared").fetchall() == [(1,)]
        assert other.sql("show time_zone").fetchall() == [("Asia/Tokyo",)]
        with pytest.raises(evenkeel.ProgrammingError, match="own"):
            other.sql("from own")
    assert db.sql("show time_zone").fetchall() == [("UTC",)]


def test_closing_a_connection_stops_all_that_came_from_it(db):
    result, prepared = db.sql("from range(1000000000000000)"), db.prepare("select 1")
    db.close()
    db.close()
    for use in (lambda: db.sql("select 1"), db.cursor, db.commit, prepared.run):
        with pytest.raises(evenkeel.InterfaceError, match="closed"):
            use()
    with pytest.raises(evenkeel.CancelledError):
        result.fetchall()
