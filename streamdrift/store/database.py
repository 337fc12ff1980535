"""Open the state database, run its transactions, explain its failures and check its format."""

import logging
import re
import sqlite3
import threading
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager, nullcontext, suppress
from pathlib import Path
from typing import Self

import msgspec
import sqlalchemy as sa
from zstandard import ZstdError

from streamdrift.config.state import Location
from streamdrift.errors import StreamdriftError
from streamdrift.store import engines, migrations, tables

log = logging.getLogger("streamdrift")

_TLS_FAILURE = re.compile("SSL error|support SSL|certificate|host name must be specified")
_DAMAGE_CODES = ("SQLITE_CORRUPT", "SQLITE_NOTADB", "XX001", "XX002")  # XX are PostgreSQL's


class StoreError(StreamdriftError):
    """The state database failed. A commit that raised this may or may not have happened."""


def _make_private(file: Path, create: bool = False) -> None:
    """Let only the owner read a file. One that exists is not opened, which would drop its locks."""
    if create:
        with suppress(OSError):  # it exists, or else SQLite says why it cannot be created
            file.touch(0o600, exist_ok=False)
    try:
        if file.is_file() and (mode := file.stat().st_mode) & 0o077:
            file.chmod(mode & 0o600)
    except OSError as error:
        log.warning("Others can read %s, and its mode cannot be set: %s.", file, error.strerror)


class Database:
    """A SQLite file or a PostgreSQL database. Every failure in it becomes a `StoreError`."""

    def __init__(self, name: str, engine: engines.Engine, file: Path | None) -> None:
        self._name, self._engine, self._file = name, engine, file
        # Writers queue here, because SQLite's own wait is unfair and has a time limit.
        self._write_lock = threading.Lock() if file else nullcontext()
        self._file_lock = ExitStack()

    @classmethod
    def at(cls, location: Location) -> Self:
        """Prepare to use the database at this location. Nothing connects until it is needed."""
        if not isinstance(location, Path):
            return cls(str(location), engines.postgresql(location), None)
        if not location.parent.is_dir():
            raise StoreError(f"The folder for the state database {location} does not exist.")
        return cls(str(location), engines.sqlite(location), location)

    @property
    def shared(self) -> bool:
        """Whether other monitors may be using it."""
        return self._file is None

    def claim(self) -> None:
        """Lock a SQLite file against other monitors until `close` or a crash. Readers may come."""
        if self._file:
            lock_file = Path(f"{self._file.resolve()}.lock")
            _make_private(lock_file, create=True)
            with self._as_store_errors():
                lock = sqlite3.connect(lock_file, timeout=0)
                self._file_lock.enter_context(closing(lock))
                try:
                    lock.executescript("PRAGMA journal_mode=OFF; BEGIN EXCLUSIVE")
                except sqlite3.OperationalError as error:
                    if error.sqlite_errorname != "SQLITE_BUSY":
                        raise
                    raise StoreError(
                        f"Another monitor is using the state database {self._name}. Stop it, or "
                        "give this one its own `state`. Replicas need a postgresql:// URL there."
                    ) from None

    @contextmanager
    def write(self, exclusive: bool = False) -> Iterator[sa.Connection]:
        """Begin a write transaction.

        An `exclusive` one waits for all others of its kind. Use it to create a row, since what does
        not exist yet cannot be locked.
        """
        options = self._engine.write_exclusive if exclusive else self._engine.write
        with self._write_lock, self._transaction(options) as connection:
            yield connection

    @contextmanager
    def read(self) -> Iterator[sa.Connection]:
        """Begin a read transaction, in which every statement sees the same state."""
        with self._transaction(self._engine.read) as connection:
            yield connection

    @contextmanager
    def _transaction(self, options: Mapping[str, str]) -> Iterator[sa.Connection]:
        with self._as_store_errors(), self._engine.pool.connect() as connection:
            connection.execution_options(**options)
            with connection.begin():
                yield connection

    @contextmanager
    def _as_store_errors(self) -> Iterator[None]:
        """Turn the drivers' errors into one that says what to check, and quotes no stored row."""
        try:
            yield
        except (ZstdError, msgspec.DecodeError) as error:
            raise self._damaged(str(error)) from None
        except (sa.exc.DBAPIError, sa.exc.TimeoutError, sqlite3.Error) as error:
            cause = getattr(error, "orig", error)
            code = getattr(cause, "sqlite_errorname", None) or getattr(cause, "sqlstate", None)
            text = str(cause).partition("\n")[0].rstrip(".")  # further lines may quote a row
            if str(code).startswith(_DAMAGE_CODES):
                raise self._damaged(text) from None
            suspects = "`state`, the server and its disk" if self.shared else "its disk and rights"
            advice = f"Check {suspects}."
            if self._engine.tls_advice and not code and _TLS_FAILURE.search(str(cause)):
                advice = self._engine.tls_advice
            raise StoreError(f"The state database {self._name} failed: {text}. {advice}") from None

    def _damaged(self, symptom: str) -> StoreError:
        return StoreError(
            f"The state database {self._name} is damaged: {symptom}. Restore it from a backup, or "
            "move it away to count again from what Kafka holds."
        )

    def verify(self) -> int:
        """Refuse a database that is not ours. Return its format version, or 0 if it is empty."""
        if self._file and not self._file.exists():
            return 0
        with self.read() as connection:
            return self._version(connection)

    def _version(self, connection: sa.Connection) -> int:
        if not (names := sa.inspect(connection).get_table_names()):
            return 0
        if tables.format_version.name not in names:
            raise StoreError(f"{self._name} is another program's database. Change `state`.")
        found: int = connection.scalar(sa.select(tables.format_version)) or 0
        if found < 1:
            raise self._damaged("it has no format version")
        if found > tables.VERSION:
            raise StoreError(
                f"The state database {self._name} has format version {found}, and this "
                f"release reads up to version {tables.VERSION}. Upgrade streamdrift."
            )
        return found

    def check_integrity(self, max_bytes: float = float("inf")) -> None:
        """Look for damage on every page of a SQLite file, unless it is too large to wait for."""
        if self._file and self._file.exists() and self._file.stat().st_size <= max_bytes:
            with self.read() as connection:
                result = connection.exec_driver_sql("PRAGMA quick_check(1)").scalar_one()
            if result != "ok":
                raise self._damaged(result.splitlines()[-1])

    def set_up(self) -> None:
        """Make the database ready for a monitor to write to. Readers never call this."""
        failover = self._engine.failover
        if failover:
            failover.require_primary()
        stored_version = self.verify()
        if self._file:
            file = self._file.resolve()
            _make_private(file, create=True)  # SQLite gives new -wal and -shm files the same mode
            for ending in ("-wal", "-shm"):
                _make_private(Path(f"{file}{ending}"))
        if stored_version < tables.VERSION:
            self._migrate()
        if self._file:
            with self._transaction({}) as connection:  # without BEGIN, as VACUUM needs
                migrations.erase_remnants(connection)
        if failover:
            failover.guard_versions()

    def _migrate(self) -> None:
        """Create the tables, or migrate those of an earlier format, in one transaction."""
        if self._file:  # the mode persists in the file, and cannot be set in a transaction
            with self._transaction({"begin": "PRAGMA journal_mode=WAL"}):
                pass
        with self.write(exclusive=True) as connection:
            stored_version = self._version(connection)
            if stored_version < tables.VERSION:  # unless another replica was quicker
                migrations.migrate(connection, stored_version)

    def close(self) -> None:
        self._engine.pool.dispose()
        self._file_lock.close()
