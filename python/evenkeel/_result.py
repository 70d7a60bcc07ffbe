"""A statement's result in each of its forms, and its profile."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, final

from . import _native

if TYPE_CHECKING:
    import pandas as pd
    import polars as pl
    import pyarrow as pa


@final
class Result:
    """The rows of a statement. A query runs as they are read, and stops when the result is closed or dropped.

    Fetching, iterating and streaming use rows up. The `to_` methods give all the rows that are left and keep them, so
    they can be called again. Displaying a result uses nothing up.
    """

    __slots__ = ("_rows",)

    def __init__(self, rows: _native.Rows) -> None:
        self._rows = rows

    @property
    def columns(self) -> list[str]:
        """The names of the columns. A command has none."""
        return self._rows.names()

    @property
    def types(self) -> list[str]:
        """The SQL types of the columns."""
        return self._rows.types()

    def fetchone(self) -> tuple[Any, ...] | None:
        """The next row, or None after the last."""
        rows = self._rows.fetch(1)
        return rows[0] if rows else None

    def fetchmany(self, size: int = 1) -> list[tuple[Any, ...]]:
        """The next `size` rows, or as many as are left."""
        if size < 0:
            raise ValueError(f"cannot fetch {size} rows")
        return self._rows.fetch(size)

    def fetchall(self) -> list[tuple[Any, ...]]:
        """All the rows that are left."""
        return self._rows.fetch(None)

    def to_arrow(self, *, views: bool = False) -> pa.Table:
        """The rows as a pyarrow table. `views` saves copying text, but many of pyarrow's functions refuse views."""
        import pyarrow as pa

        batches = self._rows.collect(frame=False)
        return pa.RecordBatchReader.from_stream(batches if views else batches.without_views(pa.cpu_count())).read_all()

    def to_polars(self) -> pl.DataFrame:
        """The rows as a Polars frame. It does not need pyarrow."""
        import polars as pl

        return pl.DataFrame(self._rows.collect(frame=True).with_uuids_as_text())

    def to_pandas(self) -> pd.DataFrame:
        """The rows as a pandas frame. It needs pyarrow."""
        from . import _pandas

        return _pandas.to_frame(self._rows.collect(frame=True))

    def to_reader(self, *, views: bool = False) -> pa.RecordBatchReader:
        """The rows as a stream of pyarrow batches, typed as by `to_arrow`. The query runs only a little ahead."""
        import pyarrow as pa

        from ._arrow import with_leaves, without_view

        self._rows.check_unused()
        schema = pa.schema(self)
        if not views:
            schema = pa.schema([field.with_type(with_leaves(field.type, without_view)) for field in schema])
        # A generator lets errors and Ctrl-C keep their types, which Arrow's C interface would turn into text.
        return pa.RecordBatchReader.from_batches(schema, self._batches(frame=False, views=views))

    def progress(self) -> float:
        """An estimate, from 0 to 1, of how far the query has come. Another thread can ask while one reads."""
        return self._rows.progress()

    def profile(self) -> Profile:
        """What the statement has done so far: all of it, once the rows have been read."""
        return Profile(self._rows.profile())

    def close(self) -> None:
        """Stops the query, and frees its memory and files."""
        self._rows.close()

    def _batches(self, frame: bool, views: bool) -> Iterator[pa.RecordBatch]:
        import pyarrow as pa

        while (batch := self._rows.next_batch(frame)) is not None:
            yield from pa.RecordBatchReader.from_stream(batch if views else batch.without_views(pa.cpu_count()))

    def __arrow_c_schema__(self) -> object:
        return self._rows.schema()

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return self._rows.stream()

    def __iter__(self) -> Iterator[tuple[Any, ...]]:
        return iter(self.fetchone, None)

    def __enter__(self) -> Result:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        from . import _display

        if not self._rows.has_rows_to_show():
            return f"<evenkeel.Result {self.columns}>"
        rows = self._rows.peek(_display.ROWS + 1)
        if self._rows.is_explain() and rows:
            return str(rows[0][0])
        return _display.as_text(self.columns, self.types, rows)

    def _repr_html_(self) -> str | None:
        from . import _display

        if not self._rows.has_rows_to_show() or self._rows.is_explain():
            return None
        return _display.as_html(self.columns, self.types, self._rows.peek(_display.ROWS + 1))


class Profile:
    """What a statement did: its plans, stages, tasks and decisions. A notebook draws it."""

    def __init__(self, profile: _native.Profile) -> None:
        self._profile = profile

    def to_dict(self) -> dict[str, Any]:
        """The profile as data, in the form of `EXPLAIN (ANALYZE, FORMAT JSON)`."""
        import json

        data: dict[str, Any] = json.loads(self._profile.json())
        return data

    def to_html(self) -> str:
        """The profile as a page that stands alone."""
        return self._profile.html()

    def __repr__(self) -> str:
        return self._profile.text()

    def _repr_html_(self) -> str:
        import html

        # A frame keeps the page's styles and scripts apart from the notebook's.
        style = "width: 100%; height: 40em; border: 0; resize: vertical"
        page = html.escape(self.to_html())
        return f'<div><iframe sandbox="allow-scripts" style="{style}" srcdoc="{page}"></iframe></div>'
