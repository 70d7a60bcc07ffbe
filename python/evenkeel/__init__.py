"""A single-node, vectorised SQL engine for pandas, Polars, Arrow and files.

>>> import evenkeel
>>> evenkeel.connect().sql("select ? + 1", [41]).fetchall()
[(42,)]

The package is also a DB-API 2.0 module. It imports pandas, Polars and pyarrow only when they are asked for.
"""

from ._connection import Connection, Prepared, connect
from ._dbapi import (
    BINARY,
    DATETIME,
    NUMBER,
    ROWID,
    STRING,
    Binary,
    Cursor,
    Date,
    DateFromTicks,
    Time,
    TimeFromTicks,
    Timestamp,
    TimestampFromTicks,
    apilevel,
    paramstyle,
    threadsafety,
)
from ._errors import (
    AccessDeniedError,
    CancelledError,
    DatabaseError,
    DataError,
    Error,
    FileError,
    FormatError,
    FunctionError,
    IntegrityError,
    InterfaceError,
    InternalError,
    NotSupportedError,
    OperationalError,
    OutOfMemoryError,
    ProgrammingError,
    QueryTimeoutError,
    SettingError,
    Warning,
)
from ._native import __version__
from ._result import Profile, Result

__all__ = [
    "BINARY",
    "DATETIME",
    "NUMBER",
    "ROWID",
    "STRING",
    "AccessDeniedError",
    "Binary",
    "CancelledError",
    "Connection",
    "Cursor",
    "DataError",
    "DatabaseError",
    "Date",
    "DateFromTicks",
    "Error",
    "FileError",
    "FormatError",
    "FunctionError",
    "IntegrityError",
    "InterfaceError",
    "InternalError",
    "NotSupportedError",
    "OperationalError",
    "OutOfMemoryError",
    "Prepared",
    "Profile",
    "ProgrammingError",
    "QueryTimeoutError",
    "Result",
    "SettingError",
    "Time",
    "TimeFromTicks",
    "Timestamp",
    "TimestampFromTicks",
    "Warning",
    "__version__",
    "apilevel",
    "connect",
    "paramstyle",
    "threadsafety",
]
