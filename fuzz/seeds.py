"""Makes the first inputs of each fuzz target: small files written with pyarrow, and the statements of the SQL tests."""

import datetime as dt
import itertools
import json
import random
import re
import struct
import uuid
from collections.abc import Callable, Iterator
from decimal import Decimal
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

ROOT = Path(__file__).resolve().parent.parent
ROWS = 24

# A type, the value for a number, and the encodings that Parquet has for it besides the plain one.
Column = tuple[Any, Callable[[int], Any], list[str]]
INTEGER = ["DELTA_BINARY_PACKED", "BYTE_STREAM_SPLIT"]
COLUMNS: list[Column] = [
    (pa.bool_(), lambda n: n % 2 == 0, ["RLE"]),
    (pa.int8(), int, []),
    (pa.int32(), lambda n: n * n, INTEGER),
    (pa.uint32(), int, []),
    (pa.int64(), lambda n: n << n, INTEGER),
    (pa.uint64(), lambda n: 2**64 - 1 - n, []),
    (pa.float16(), float, []),
    (pa.float32(), lambda n: n / 4, ["BYTE_STREAM_SPLIT"]),
    (pa.float64(), lambda n: n / 3, ["BYTE_STREAM_SPLIT"]),
    (pa.decimal128(9, 2), Decimal, ["BYTE_STREAM_SPLIT"]),
    (pa.decimal128(38, 2), lambda n: Decimal(-n << 70), []),
    (pa.decimal256(45, 2), Decimal, []),
    (pa.date32(), lambda n: dt.date(2020, 1, 1 + n), []),
    (pa.time32("ms"), dt.time, []),
    (pa.time64("ns"), dt.time, []),
    (pa.timestamp("ms", "UTC"), int, []),
    (pa.timestamp("ns"), lambda n: n * 10**12, []),
    (pa.string(), lambda n: f"{n}{'é' * n}", ["DELTA_LENGTH_BYTE_ARRAY", "DELTA_BYTE_ARRAY"]),
    (pa.binary(3), lambda n: bytes([1, 2, n]), ["DELTA_BYTE_ARRAY"]),
    (pa.uuid(), lambda n: uuid.UUID(int=n).bytes, []),
    (pa.null(), lambda n: None, []),
    (pa.list_(pa.int32()), lambda n: [n, None, 1][: n % 4], INTEGER),
    (pa.list_(pa.list_(pa.string())), lambda n: [["a"] * (n % 3), None][: n % 3], []),
    (pa.struct({"x": pa.int32(), "y": pa.list_(pa.bool_())}), lambda n: {"x": n or None, "y": [True] * (n % 3)}, []),
    (pa.map_(pa.string(), pa.float64()), lambda n: [("k", n), ("l", None)][: n % 3], []),
]
ARROW_COLUMNS: list[Column] = [
    (pa.large_string(), str, []),
    (pa.string_view(), lambda n: "v" * n, []),
    (pa.dictionary(pa.int8(), pa.string()), str, []),
    (pa.list_(pa.dictionary(pa.int16(), pa.string())), lambda n: [str(n)], []),
    (pa.run_end_encoded(pa.int32(), pa.string()), str, []),
    (pa.list_view(pa.int8()), lambda n: [n] * (n % 3), []),
    (pa.large_list(pa.null()), lambda n: [None] * (n % 3), []),
    (pa.list_(pa.int16(), 2), lambda n: [n, n], []),
    (pa.decimal32(5, -1), lambda n: Decimal(n * 10), []),
    (pa.duration("s"), int, []),
    (pa.month_day_nano_interval(), lambda n: (n, n, n * 1000), []),
    (pa.date64(), lambda n: dt.date(2020, 1, 1 + n), []),
]


def table(column: Column) -> Any:
    ty, value, _ = column
    return pa.table({"a": pa.array([None if row % 7 == 3 else value(row % 13) for row in range(ROWS)], ty)})


def parquet() -> Iterator[bytes]:
    def written(rows: Any, **options: Any) -> bytes:
        sink = pa.BufferOutputStream()
        pq.write_table(rows, sink, **{"compression": "none", "store_schema": False, **options})
        return bytes(sink.getvalue())

    paged = {"data_page_size": 1, "write_batch_size": 9}
    for column in COLUMNS:
        yield written(table(column), write_page_index=True, **paged)
        for encoding in ["PLAIN", *column[2]]:
            yield written(table(column), use_dictionary=False, column_encoding=encoding, data_page_version="2.0")
    pair = table(COLUMNS[2]).append_column("b", table(COLUMNS[17])["a"])
    for codec in ["snappy", "gzip", "brotli", "zstd", "lz4"]:
        yield written(pair, compression=codec, row_group_size=ROWS // 2)
    yield written(pair.append_column("c", table(COLUMNS[21])["a"]), write_page_checksum=True, **paged)
    yield written(pair.drop_null().cast(pa.schema(field.with_nullable(False) for field in pair.schema)), **paged)
    yield written(pair, bloom_filter_options={"a": {"ndv": 8}})
    yield written(table(COLUMNS[16]), use_deprecated_int96_timestamps=True)
    yield written(table(COLUMNS[9]), store_decimal_as_integer=True)


def ipc() -> Iterator[bytes]:
    styles = [(pa.ipc.new_stream, None), (pa.ipc.new_file, None), (pa.ipc.new_stream, "lz4"), (pa.ipc.new_file, "zstd")]
    for index, column in enumerate(COLUMNS + ARROW_COLUMNS):
        for writer, codec in (styles[0], styles[1 + index % 3]):
            sink, rows = pa.BufferOutputStream(), table(column)
            with writer(sink, rows.schema, options=pa.ipc.IpcWriteOptions(compression=codec)) as file:
                file.write_table(rows, max_chunksize=ROWS - index % 2)
            yield bytes(sink.getvalue())


def plain_pages() -> Iterator[bytes]:
    noise = random.Random(1)
    ascending = b"".join(struct.pack("<q", 7 * n + 2**20) for n in range(500))
    scattered = b"".join(struct.pack("<q", noise.randrange(700)) for _ in range(700))
    for plain in (ascending, scattered, (ROOT / "README.md").read_bytes(), b"ab" * 3000, noise.randbytes(300) * 3):
        yield from (plain[:size] for size in (40, 400, 6000))


def compressed(codec: str) -> Iterator[bytes]:
    return (pa.compress(plain, codec, asbytes=True) for plain in plain_pages())


def zstd_in_blocks() -> Iterator[bytes]:
    """Frames of several blocks, which are decoded in step. Unless it is flushed, a block holds 128 KiB."""
    for plain, blocks in itertools.product(plain_pages(), (2, 5)):
        sink, step = pa.BufferOutputStream(), len(plain) // blocks + 1
        with pa.CompressedOutputStream(sink, "zstd") as stream:
            for start in range(0, len(plain), step):
                stream.write(plain[start : start + step])
                stream.flush()
        frame = bytes(sink.getvalue())
        # A stream's header lacks the size, which goes after the window's.
        yield frame[:4] + bytes([frame[4] | 0x80, frame[5]]) + struct.pack("<I", len(plain)) + frame[6:]


def hybrid() -> Iterator[bytes]:
    noise = random.Random(2).randbytes
    for width in range(33):
        yield bytes([width, width, 21]) + noise(10 * width) + bytes([40]) + noise(-(-width // 8)) + b"\3" + noise(width)


def pages() -> Iterator[bytes]:
    def deltas(first: int) -> bytes:
        return bytes([128, 1, 4, 9, 2 * first, 0, 1, 0, 0, 0, 0b0101, 0, 0, 0])

    alp = bytes([0, 0, 3, 8, 0, 0, 0, 4, 0, 0, 0, 2, 1, 1, 0, 5, 0, 0, 0, 0, 0, 0, 0, 1]) + bytes(12)
    bodies = [
        b"\3\0\0\0a\xc3\xa9" * 8,
        deltas(5),
        deltas(3) + b"x" * 60,
        deltas(0) + deltas(3) + b"x" * 60,
        bytes(72),
        alp,
    ]
    for (encoding, body), layout in itertools.product(enumerate(bodies), range(12)):
        yield bytes([encoding, layout]) + body


VALUES = [
    *["true", "-12", "0x1F", "1_000.50", "1.5e-7", "170141183460469231731687303715884105727", "nan", "-infinity"],
    *["2024-02-29", "0044-03-15 (BC)", "24:00:00", "2262-04-11T23:47:16.854775+05:30", "2024-10-06 02:15 Europe/Paris"],
    *["1.5 years -2 days 03:04:05.6 ago", r"a\xFF", "{a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11}", "[[a, 'b\\''], NULL]"],
    *["{k=[2024-01-01]}", '{"a": [1, "é\\n"], "b": {"c": 2.50}}', "31/12/2025", "1.234,50", "Mar 5, 2024 1:02 PM"],
]
FORMATS = [
    *["%Y-%m-%d", "%c %z %Z %G %V %-j %U %n", "%s %+08.3f %3$,x", "{0:*^9} {1:,.2e} {2:b}", "$.a[-1]", "/b/c", "_%\\_"],
    *["(\\d+)\\1", "week", "1 month"],
]


def casts() -> Iterator[bytes]:
    for choice, (index, value) in itertools.product(range(29), enumerate(VALUES)):
        yield bytes([choice + index % 2 * 128]) + f"{value}\0{FORMATS[(choice + index) % len(FORMATS)]}".encode()


def csv() -> Iterator[bytes]:
    for index, value in enumerate(VALUES):
        mark, end = ",;|\t"[index % 4], ["\n", "\r\n", "\r"][index % 3]
        quoted = '"' + value.replace('"', '""') + '"'
        yield end.join(["a" + mark + "b", *(f"{quoted}{mark}{row}" for row in range(index + 1)), ""]).encode()
    yield b'\xef\xbb\xbfsep=;\nA title;;\n\n# remark\na;b;c\n1,5; "x\n\\"y" ;NA\n;;\n'
    yield "a, b\n1, é\n".encode("utf-16")


def json_rows() -> Iterator[bytes]:
    for value in VALUES:
        rows = [{"a": value, "b": {"c": [1.5, None]}}, {"b": None, "a": None}, {"a": value, "é\n": [[{"d": True}], []]}]
        yield "\n".join(json.dumps(row) for row in rows * 2).encode()
    yield json.dumps([{"a": [1, 2], "b": {"c": "2024-01-01"}}, {"a": [], "b": 10**30}] * 4, indent=1).encode()
    yield json.dumps({"a": {str(key): key for key in range(201)}}, separators=(",", ":")).encode()


def sql() -> Iterator[bytes]:
    """Each statement of the tests, after those that make the tables that it names. Costly ones are left out."""
    for file in sorted((ROOT / "tests" / "sql").rglob("*.slt")):
        text = file.read_text() + "".join(part.read_text() for part in file.parent.glob("*.part"))
        statements = re.findall(r"^(?:statement|query).*\n((?:(?!----).+\n)+)", text, re.MULTILINE)
        statements = [statement.strip().replace("$__TEST_DIR__/", "") for statement in statements]
        making = r"(?:create (?:or replace )?(?:table|view)|insert into) (\w+)"
        makers = [(found[1], text) for text in statements if (found := re.match(making, text, re.IGNORECASE))]
        for statement in statements:
            words = set(re.findall(r"\w+", statement))
            script = ";\n".join([text for name, text in makers if name in words and text != statement] + [statement])
            if len(script) < 1500 and not re.search(r"(range|series|repeat)\([^)]*\d{4}", script):
                yield script.encode()
    for name in ("parquet", "csv.gz", "json", "arrow"):
        yield f"copy (select 1 as a, 'x' as b, [2.5] as c) to 'f.{name}'; from 'f.{name}'".encode()
    for entry in re.findall(
        r"\| ([^|]+?) => ", "".join(file.read_text() for file in ROOT.glob("src/expr/functions/*"))
    ):
        yield f"select {entry}".encode()


SEEDS = {
    "snappy": lambda: compressed("snappy"),
    "zstd": lambda: itertools.chain(compressed("zstd"), zstd_in_blocks()),
    "hybrid": hybrid,
    "pages": pages,
    "parquet": parquet,
    "csv": csv,
    "json": json_rows,
    "ipc": ipc,
    "casts": casts,
    "sql": sql,
}
