"""The exceptions: those of DB-API 2.0, and beneath them one for each kind of failure that callers tell apart."""


class Warning(Exception):
    """Required by DB-API 2.0. Nothing raises it."""


class Error(Exception):
    """The base of every error of evenkeel."""


class InterfaceError(Error):
    """A connection, cursor or result was used after it was closed or used up, or where it cannot work."""


class DatabaseError(Error):
    """The base of the errors that a statement ends with."""


class ProgrammingError(DatabaseError):
    """The SQL does not parse, or its names, types or parameters do not fit."""


class SettingError(ProgrammingError):
    """A setting's name or value is wrong."""


class AccessDeniedError(ProgrammingError):
    """The setting `allowed_folders` or `lock_settings` forbids the statement."""


class NotSupportedError(DatabaseError):
    """Valid SQL, or valid data, that the engine cannot run or read."""


class DataError(DatabaseError):
    """A value cannot be computed or represented: overflow, a failed cast, a subquery with two rows."""


class FormatError(DataError):
    """A file's contents are damaged or ambiguous."""


class IntegrityError(DatabaseError):
    """Required by DB-API 2.0. A NULL in a NOT NULL column is a `DataError`."""


class FunctionError(DatabaseError):
    """A registered function or source failed. A Python exception that it raised is the `__cause__`."""


class OperationalError(DatabaseError):
    """The base of the errors that come from outside the SQL and its data."""


class FileError(OperationalError):
    """The operating system refused a read or a write."""


class OutOfMemoryError(OperationalError):
    """The work cannot be done within the memory limit, even by spilling."""


class CancelledError(OperationalError):
    """The query was stopped."""


class QueryTimeoutError(CancelledError):
    """The query ran for longer than its time-out."""


class InternalError(DatabaseError):
    """A bug in the engine."""
