"""Connections and transactions: the only code that knows which database it is."""

import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any, Self

import sqlalchemy as sa
from zstandard import ZstdError

from streamdrift.errors import StreamdriftError
from streamdrift.store import schema


class StoreError(StreamdriftError):
    """The state database failed. A commit that raised this may or may not have happened."""


class Database:
    def __init__(self, url: sa.URL) -> None:
        self._name = url.database
        self._engine = sa.create_engine(url, hide_parameters=True, max_overflow=-1)
        self._writing = threading.Lock()  # SQLite's own wait is neither fair nor unlimited
        if self._engine.name == "sqlite":
            sa.event.listen(self._engine, "connect", _prepare_sqlite)
            sa.event.listen(self._engine, "begin", _begin_sqlite)
            self._write_options: dict[str, Any] = {"begin": "BEGIN IMMEDIATE"}
            self._read_options: dict[str, Any] = {"begin": "BEGIN"}
        else:
            self._write_options = {"isolation_level": "READ COMMITTED"}
            self._read_options = {"isolation_level": "REPEATABLE READ"}

    @classmethod
    def at(cls, path: Path) -> Self:
        if not path.parent.is_dir():
            raise StoreError(f"The folder for the state database {path} does not exist.")
        return cls(sa.URL.create("sqlite", database=str(path.absolute())))

    @contextmanager
    def write(self) -> Iterator[sa.Connection]:
        with self._writing, self._transaction(self._write_options) as connection:
            yield connection

    def read(self) -> AbstractContextManager[sa.Connection]:
        """Every statement sees the same state."""
        return self._transaction(self._read_options)

    @contextmanager
    def _transaction(self, options: dict[str, Any]) -> Iterator[sa.Connection]:
        with (
            self._failures(),
            self._engine.connect().execution_options(**options) as connection,
            connection.begin(),
        ):
            yield connection

    @contextmanager
    def _failures(self) -> Iterator[None]:
        try:
            yield
        except (sa.exc.DBAPIError, ZstdError) as error:
            raise StoreError(
                f"The state database {self._name} failed: {getattr(error, 'orig', error)}. If it "
                "is damaged, restore it, or move it away to count again from what Kafka holds."
            ) from None

    def verify(self) -> int:
        """Refuse a database that is not ours. Return its format version, or 0 if it is empty."""
        with self.read() as connection:
            if not (tables := sa.inspect(connection).get_table_names()):
                return 0
            if schema.format_version.name not in tables:
                raise StoreError(f"{self._name} is another program's database. Change `state`.")
            found: int = connection.scalar(sa.select(schema.format_version)) or 0
        if found not in range(1, schema.VERSION + 1):
            raise StoreError(
                f"The state database {self._name} has format version {found}, and this "
                f"release reads up to version {schema.VERSION}. Upgrade streamdrift."
            )
        return found

    def set_up(self) -> None:
        """Create the tables, or add those that an earlier version lacks, in one transaction."""
        if self.verify() == schema.VERSION:
            return
        if self._engine.name == "sqlite":  # lasts in the file, and cannot be set in a transaction
            with self._transaction({"begin": "PRAGMA journal_mode=WAL"}):
                pass
        with self.write() as connection:
            schema.metadata.create_all(connection)
            connection.execute(schema.format_version.delete())
            connection.execute(schema.format_version.insert().values(version=schema.VERSION))

    def close(self) -> None:
        self._engine.dispose()


def _prepare_sqlite(connection: Any, _: object) -> None:
    connection.isolation_level = None  # transactions are begun below, not by the driver
    connection.execute("PRAGMA busy_timeout=30000")
    connection.execute("PRAGMA journal_size_limit=67108864")


def _begin_sqlite(connection: sa.Connection) -> None:
    connection.exec_driver_sql(connection.get_execution_options()["begin"])
