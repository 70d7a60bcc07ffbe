"""Connections, and the statements that are prepared on them."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, final

from . import _native, _tables
from ._dbapi import Cursor
from ._errors import NotSupportedError
from ._result import Result

if TYPE_CHECKING:
    import pyarrow as pa

Setting = str | int | float | bool | os.PathLike[str] | Sequence[str | os.PathLike[str]] | None


def connect(**settings: Setting) -> Connection:
    """Starts an engine, with its own workers, memory limit and tables. The settings are those of `SET`."""
    return Connection(_native.Session(_texts(settings)))


def _texts(settings: Mapping[str, Setting]) -> list[tuple[str, str]]:
    return [(name, _text(value)) for name, value in settings.items() if value is not None]


def _text(value: Setting) -> str:
    if isinstance(value, list | tuple):
        return "[" + ", ".join("'" + _text(item).replace("'", "''") + "'" for item in value) + "]"
    return os.fspath(value) if isinstance(value, os.PathLike) else str(value)


@final
class Connection:
    """A session of an engine. Many threads can use it at once. Made by `connect` and `Connection.session`."""

    def __init__(self, session: _native.Session) -> None:
        self._session = session
        # Whether a cursor has run a command since `commit`, which `rollback` would be expected to undo.
        self._uncommitted = False

    def sql(self, sql: str, parameters: Sequence[object] | None = None, *, timeout: float | None = None) -> Result:
        """Runs the statements in turn, and gives the result of the last, which takes the parameters.

        A query does its work as its result is read, and fails unless that is done within `timeout` seconds.
        """
        return Result(self._session.run(sql, parameters, timeout))

    def prepare(self, sql: str) -> Prepared:
        """Readies a statement to be run many times."""
        return Prepared(self._session, self._session.prepare(sql))

    def register(self, name: str, data: object) -> None:
        """Names `data` as a table, in place of what was registered under that name. What SQL created is never replaced.

        It is a pandas, Polars or pyarrow table, a lazy frame, a dataset, anything with `__arrow_c_stream__`, a function
        that gives one of those anew for each scan, or the path of files.
        """
        _tables.register(self._session, name, data)

    def unregister(self, name: str) -> bool:
        """Forgets a registered table, and says whether there was one. Queries that have begun keep it."""
        return self._session.unregister(name)

    def register_function(
        self,
        name: str,
        function: Callable[..., Any],
        parameters: Sequence[str | type | pa.DataType],
        returns: str | type | pa.DataType,
        *,
        volatile: bool = False,
    ) -> None:
        """Lets SQL call `function`, which takes a pyarrow array for each parameter and gives a value for each row.

        Types are SQL's names, or Python's or pyarrow's types. `volatile` says that equal arguments may give different
        results.
        """
        from . import _functions

        _functions.register(self._session, name, function, parameters, returns, volatile)

    def unregister_function(self, name: str) -> bool:
        """Forgets a function, and says whether there was one."""
        return self._session.unregister_function(name)

    def session(self, **settings: Setting) -> Connection:
        """Another connection to this engine, with its own settings, temporary tables and registered names."""
        return Connection(self._session.sibling(_texts(settings)))

    def interrupt(self) -> None:
        """Cancels this connection's unfinished statements. Later ones run as usual."""
        self._session.interrupt()

    def close(self) -> None:
        """Cancels the unfinished statements. The engine stops when nothing that came from it is left."""
        self._session.close()

    def cursor(self) -> Cursor:
        """A DB-API cursor on this connection."""
        self._session.check_open()
        return Cursor(self)

    def execute(self, operation: str, parameters: Sequence[object] | None = None) -> Cursor:
        """Runs a statement on a new cursor."""
        return self.cursor().execute(operation, parameters)

    def commit(self) -> None:
        """Has nothing to do: each statement has had its effect."""
        self._session.check_open()
        self._uncommitted = False

    def rollback(self) -> None:
        """Fails if a cursor has run a command since `commit`, for nothing can be undone."""
        self._session.check_open()
        if self._uncommitted:
            raise NotSupportedError("there are no transactions, so the commands since commit() cannot be undone")

    def __enter__(self) -> Connection:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


class Prepared:
    """A statement that is ready to run, also from many threads at once. Made by `Connection.prepare`."""

    def __init__(self, session: _native.Session, prepared: _native.Prepared) -> None:
        self._session = session
        self._prepared = prepared

    def run(self, parameters: Sequence[object] | None = None, *, timeout: float | None = None) -> Result:
        """Runs it as `Connection.sql` would, on the tables and settings as they are now."""
        return Result(self._session.run(self._prepared, parameters, timeout))
