"""Configure connections and transactions for SQLite and for PostgreSQL."""

import sqlite3
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from streamdrift.config.state import PostgresAddress
from streamdrift.errors import InputError
from streamdrift.store import libpq
from streamdrift.store.failover import Failover

MAX_WRITER_IDLE_S = 10  # a writer that is silent for so long loses its locks
MAX_CONNECTIONS = 10

_SESSION_SETTINGS = f"""
    SET idle_in_transaction_session_timeout = '10min';
    SET lock_timeout = '{3 * MAX_WRITER_IDLE_S}s'; SET tcp_user_timeout = '{MAX_WRITER_IDLE_S}s';
    SET tcp_keepalives_idle = 5; SET tcp_keepalives_interval = 2; SET tcp_keepalives_count = 3
"""


@dataclass(frozen=True)
class Engine:
    """A pool of connections, and the options for each kind of transaction on them."""

    pool: sa.Engine
    read: Mapping[str, str]  # sees one state throughout
    write: Mapping[str, str]
    write_exclusive: Mapping[str, str]  # waits for all others of its kind
    failover: Failover | None = None
    tls_advice: str = ""  # for a failure of TLS that the user did not ask for

    def __post_init__(self) -> None:
        sa.event.listen(self.pool, "begin", _begin)


def _begin(connection: sa.Connection) -> None:
    """Run the statement that a transaction's options give under "begin", if there is one."""
    if statement := connection.get_execution_options().get("begin"):
        connection.exec_driver_sql(statement)


def sqlite(path: Path) -> Engine:
    """Return an engine for a file, in which every write takes the file's one lock at once."""

    def prepare(connection: sqlite3.Connection, _: object) -> None:
        connection.isolation_level = None  # transactions are begun by us, not by the driver
        connection.execute("PRAGMA busy_timeout=30000")
        connection.execute("PRAGMA journal_size_limit=67108864")

    url = sa.URL.create("sqlite", database=str(path.absolute()))
    pool = sa.create_engine(url, hide_parameters=True, max_overflow=-1)
    sa.event.listen(pool, "connect", prepare)
    write = {"begin": "BEGIN IMMEDIATE"}
    return Engine(pool, {"begin": "BEGIN"}, write, write)


def postgresql(server: PostgresAddress) -> Engine:
    """Return an engine for a server, with timeouts that free the locks of a frozen replica."""
    try:
        from psycopg import ProgrammingError
        from psycopg.conninfo import conninfo_to_dict
    except ImportError:
        raise InputError(
            "PostgreSQL needs the `postgres` extra. Run `pip install 'psycopg[binary]'`."
        ) from None

    def prepare(connection: Any, _: object) -> None:
        connection.execute(_SESSION_SETTINGS)
        connection.commit()

    try:
        in_url = {key: str(value) for key, value in conninfo_to_dict(server.url).items()}
    except (ProgrammingError, UnicodeError):  # its text may quote the password
        raise InputError(f"`state`: the URL of {server} has a parameter that is wrong.") from None
    settings = libpq.LibpqSettings.read(in_url)
    pool = sa.create_engine(
        "postgresql+psycopg://",
        connect_args=settings.for_reading(),
        hide_parameters=True,
        pool_size=MAX_CONNECTIONS,
        max_overflow=0,
    )
    sa.event.listen(pool, "connect", prepare)
    limit = f"SET LOCAL idle_in_transaction_session_timeout = '{MAX_WRITER_IDLE_S}s'"
    write = {"isolation_level": "READ COMMITTED", "begin": limit}
    exclusive = f"{limit}; SELECT pg_advisory_xact_lock(hashtext('streamdrift'))"
    return Engine(
        pool,
        read={"isolation_level": "REPEATABLE READ"},
        write=write,
        write_exclusive=write | {"begin": exclusive},
        failover=Failover(pool, settings.for_writing()),
        tls_advice=libpq.TLS_ADVICE if settings.verifies_by_default else "",
    )
