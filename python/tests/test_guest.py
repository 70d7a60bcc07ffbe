"""Threads, signals, forks and exit: what the engine owes the process that hosts it."""

import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyarrow as pa
import pytest

import evenkeel

ENDLESS = "select sum(range % 7) from range(1000000000000000)"


def test_importing_brings_in_no_frame_library(run_program):
    assert (
        run_program("""
            import sys, evenkeel
            evenkeel.connect().sql("select ?", [1]).fetchall()
            print({"numpy", "pandas", "polars", "pyarrow", "pyspark"} & set(sys.modules))
        """)
        == "set()"
    )


def test_polars_needs_no_pyarrow(run_program):
    assert (
        run_program("""
            import sys
            sys.modules["pyarrow"] = None
            import evenkeel, polars as pl
            db = evenkeel.connect()
            db.register("t", pl.DataFrame({"a": ["x"]}))
            print(db.sql("from t").to_polars().rows())
        """)
        == "[('x',)]"
    )


def test_a_capped_address_space_is_enough(run_program):
    program = """
        import resource
        resource.setrlimit(resource.RLIMIT_AS, (2**30, 2**30))
        import evenkeel
        print(evenkeel.connect(threads=1).sql("select count(distinct range) from range(100000)").fetchone()[0])
    """
    assert run_program(program) == "100000"


def test_the_gil_is_free_during_a_query_and_another_thread_can_stop_it(db):
    result = db.sql(ENDLESS)
    with ThreadPoolExecutor(1) as pool:
        reading = pool.submit(result.fetchall)
        while not result.progress():
            assert not reading.done()
        assert db.sql("select 1").fetchall() == [(1,)]
        db.interrupt()
        with pytest.raises(evenkeel.CancelledError):
            reading.result()
    assert db.sql("select 2").fetchall() == [(2,)]


def test_a_time_out(db):
    with pytest.raises(evenkeel.QueryTimeoutError):
        db.sql(ENDLESS, timeout=0.05).fetchall()
    with pytest.raises(evenkeel.QueryTimeoutError):
        db.prepare(ENDLESS).run(timeout=0.05).fetchall()
    with pytest.raises(ValueError, match="time-out"):
        db.sql("select 1", timeout=-1)


def test_many_threads_with_functions_streams_and_half_read_results(db):
    db.register_function("same", lambda values: values.to_numpy().copy(), ["BIGINT"], "BIGINT")

    def work(number):
        schema = pa.schema({"v": pa.int64()})
        batches = (pa.record_batch({"v": np.full(5000, number)}) for _ in range(10))
        db.register(f"t{number}", pa.RecordBatchReader.from_batches(schema, batches))
        db.sql("select same(range) from range(1000000000)").fetchone()
        pa.RecordBatchReader.from_stream(db.sql("select same(range) from range(1000000000)")).read_next_batch()
        return db.sql(f"select sum(same(v)) from t{number}").fetchone()[0]

    with ThreadPoolExecutor(6) as pool:
        assert list(pool.map(work, range(12))) == [number * 50000 for number in range(12)]


def test_threads_that_share_a_result_get_each_row_once(db):
    result, rows = db.sql("from range(30000)"), []
    threads = [threading.Thread(target=lambda: rows.extend(list(result))) for _ in range(3)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert sorted(rows) == [(i,) for i in range(30000)]


@pytest.mark.parametrize(
    "statement",
    [
        "db.sql(f'select sum({SIGNAL}) from range(1000000000000000)').fetchall()",
        "db.sql(f'create table t as select max({SIGNAL}) from range(1000000000000000)')",
        "db.sql(f'select sum({SIGNAL}) from range(1000000000000000)').to_reader().read_all()",
        "db.sql(f'with recursive r(range) as (select 1::bigint union all select {SIGNAL} from r) select count(*) from r').to_arrow()",
    ],
)
def test_ctrl_c_stops_a_query_and_keeps_the_connection(run_program, statement):
    program = f"""
        import os, signal, threading, evenkeel
        signal.signal(signal.SIGINT, signal.default_int_handler)
        db, running = evenkeel.connect(threads=2), threading.Event()
        db.register_function("tell", lambda values: running.set() or values, ["BIGINT"], "BIGINT", volatile=True)
        SIGNAL = "case when range % 1000 < 5 then tell(range) + 4 else range end"
        threading.Thread(target=lambda: running.wait() and os.kill(os.getpid(), signal.SIGINT)).start()
        try:
            {statement}
        except KeyboardInterrupt:
            print(db.sql("select 'stopped'").fetchone()[0])
    """
    assert run_program(program) == "stopped"


def test_a_forked_child_gets_an_error_for_the_old_engine_and_can_open_its_own(run_program):
    program = """
        import os, sys, evenkeel
        db = evenkeel.connect(threads=2)
        half_read, prepared = db.sql("from range(1000000000)"), db.prepare("select 1")
        half_read.fetchone()
        if os.fork() == 0:
            for use in (lambda: db.sql("select 1"), half_read.fetchall, prepared.run):
                try:
                    use()
                except evenkeel.InterfaceError as error:
                    print("fork" in str(error))
            half_read.close()
            db.close()
            del db, half_read, prepared, use
            print(evenkeel.connect().sql("select count(distinct range) from range(300000)").fetchone()[0])
            sys.exit()
        print(os.wait()[1], len(half_read.fetchmany(100000)))
    """
    assert run_program(program).split() == ["True", "True", "True", "300000", "0", "100000"]


def test_exit_while_workers_and_daemons_are_in_python(run_program):
    program = """
        import itertools, threading, evenkeel, numpy as np, pyarrow as pa
        db, running = evenkeel.connect(threads=3), threading.Event()
        db.register_function("tell", lambda values: running.set() or values, ["BIGINT"], "BIGINT")
        batches = (pa.record_batch({"v": np.arange(5000)}) for _ in itertools.count())
        db.register("endless", pa.RecordBatchReader.from_batches(pa.schema({"v": pa.int64()}), batches))

        def query():
            try:
                db.sql("select sum(tell(v)) from endless").fetchall()
            except evenkeel.Error:
                pass

        threading.Thread(target=query, daemon=True).start()
        running.wait()
        half_read = db.sql("select tell(range) from range(1000000000000)")
        reader = pa.RecordBatchReader.from_stream(db.sql("select tell(range) from range(1000000000000)"))
        print(half_read.fetchone(), reader.read_next_batch()[0][0])
    """
    assert run_program(program) == "(0,) 0"
