"""Passes through every unsafe block of the Python binding, briefly enough to run under valgrind. See docs/testing.md."""

import gc

import pyarrow as pa

import evenkeel

ROWS = 5000


def main() -> None:
    texts = [None if row % 7 == 3 else "é" * (row % 20) for row in range(ROWS)]
    with evenkeel.connect(memory_limit="256MiB", threads=2) as db:
        db.register("t", pa.table({"s": texts, "l": [[text] for text in texts]}).slice(1))
        gc.collect()
        assert db.sql("select s from t").fetchall() == [(text,) for text in texts[1:]]
        assert db.sql("select s, encode(s) from t").to_arrow()["s"].to_pylist() == texts[1:]
        streamed = pa.RecordBatchReader.from_stream(db.sql("select l[1] s from t")).read_all()
        db.unregister("t")
    gc.collect()
    assert streamed["s"].to_pylist() == texts[1:]


if __name__ == "__main__":
    main()
