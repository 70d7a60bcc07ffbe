"""DB-API 2.0 (PEP 249): the cursor, and the module's constants, type objects and constructors."""

from __future__ import annotations

import datetime
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, final

from ._errors import InterfaceError

if TYPE_CHECKING:
    from ._connection import Connection
    from ._result import Result

apilevel = "2.0"
threadsafety = 2
paramstyle = "qmark"

Date = datetime.date
Time = datetime.time
Timestamp = datetime.datetime
Binary = bytes
DateFromTicks = datetime.date.fromtimestamp
TimestampFromTicks = datetime.datetime.fromtimestamp


def TimeFromTicks(ticks: float) -> datetime.time:
    """The local time of day, `ticks` seconds after the epoch."""
    return TimestampFromTicks(ticks).time()


class TypeObject:
    """Equals the type code, which is a SQL type's name, of each type in a family."""

    def __init__(self, names: str) -> None:
        self._names = frozenset(names.split(", "))

    def __eq__(self, other: object) -> bool:
        if isinstance(other, str):
            return not other.endswith("[]") and other.partition("(")[0] in self._names
        return self is other

    def __hash__(self) -> int:
        return hash(self._names)


STRING = TypeObject("VARCHAR")
BINARY = TypeObject("BLOB")
NUMBER = TypeObject(
    "TINYINT, SMALLINT, INTEGER, BIGINT, HUGEINT, UTINYINT, USMALLINT, UINTEGER, UBIGINT, FLOAT, DOUBLE, DECIMAL"
)
DATETIME = TypeObject("DATE, TIME, TIMESTAMP, TIMESTAMP WITH TIME ZONE, TIMESTAMP_NS, TIMESTAMPTZ_NS, INTERVAL")
ROWID = TypeObject("")


@final
class Cursor:
    """Runs statements on a connection, and fetches the rows of the latest. Made by `Connection.cursor`."""

    #: How many rows `fetchmany` gives by default.
    arraysize = 1
    #: Rows are streamed, so their number is not known beforehand.
    rowcount = -1

    def __init__(self, connection: Connection) -> None:
        self.connection = connection
        self._result: Result | None = None
        self._closed = False

    @property
    def description(self) -> list[tuple[str, str, None, None, None, None, None]] | None:
        """The name and SQL type of each column, or None unless the latest statement gave rows."""
        if self._result is None:
            return None
        columns = zip(self._result.columns, self._result.types, strict=True)
        return [(name, type_code, None, None, None, None, None) for name, type_code in columns]

    def execute(self, operation: str, parameters: Sequence[object] | None = None) -> Cursor:
        """Runs a statement as far as its first rows."""
        self._reset()
        result = self.connection.sql(operation, parameters)
        if result.columns:
            result._rows.peek(0)
            self._result = result
        else:
            self.connection._uncommitted = True
        return self

    def executemany(self, operation: str, seq_of_parameters: Iterable[Sequence[object]]) -> Cursor:
        """Runs a statement once for each sequence of parameters, and keeps no rows."""
        self._reset()
        prepared = self.connection.prepare(operation)
        for parameters in seq_of_parameters:
            result = prepared.run(parameters)
            self.connection._uncommitted |= not result.columns
            result._rows.collect(frame=False)
        return self

    def fetchone(self) -> tuple[Any, ...] | None:
        """The next row, or None after the last."""
        return self._latest().fetchone()

    def fetchmany(self, size: int | None = None) -> list[tuple[Any, ...]]:
        """The next `size` rows, or as many as are left."""
        return self._latest().fetchmany(self.arraysize if size is None else size)

    def fetchall(self) -> list[tuple[Any, ...]]:
        """All the rows that are left."""
        return self._latest().fetchall()

    def setinputsizes(self, sizes: object) -> None:
        """Does nothing, as DB-API 2.0 allows."""

    def setoutputsize(self, size: int, column: int | None = None) -> None:
        """Does nothing, as DB-API 2.0 allows."""

    def close(self) -> None:
        """Stops the latest query. The cursor cannot be used again."""
        if not self._closed:
            self._reset()
            self._closed = True

    def __iter__(self) -> Iterator[tuple[Any, ...]]:
        return self

    def __next__(self) -> tuple[Any, ...]:
        row = self.fetchone()
        if row is None:
            raise StopIteration
        return row

    def __enter__(self) -> Cursor:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _check_open(self) -> None:
        if self._closed:
            raise InterfaceError("the cursor is closed")

    def _reset(self) -> None:
        self._check_open()
        if self._result is not None:
            self._result.close()
            self._result = None

    def _latest(self) -> Result:
        self._check_open()
        if self._result is None:
            raise InterfaceError("there are no rows to fetch: the cursor's latest statement, if any, was not a query")
        return self._result
