"""Follow a PostgreSQL failover without a restart."""

from collections.abc import Mapping
from datetime import datetime
from typing import Any

import sqlalchemy as sa

_READ_ONLY = "25006"  # the SQLSTATE of a write that a standby refuses

# A standby may lack the last commits, and would hand out their version numbers again. Evaluators
# cache by version, and act only on a higher one. No stream commits once a microsecond, so the
# clock in microseconds is past every number that the old server used.
_SKIP_USED_VERSIONS = """
    UPDATE streams
    SET version = greatest(version, (extract(epoch FROM clock_timestamp()) * 1000000)::bigint)
"""


def server_of(connection: sa.Connection) -> datetime | None:
    """Return when the connection's server started, which identifies it. None on SQLite."""
    return connection.info.get("server_started")


class Failover:
    """Keeps a pool's connections on the primary, once the pool is used by a monitor."""

    def __init__(self, pool: sa.Engine, for_writing: Mapping[str, str]) -> None:
        self._pool, self._for_writing = pool, for_writing
        self._needs_primary = self._guards_versions = False
        self._guarded_server: datetime | None = None
        sa.event.listen(pool, "do_connect", self._choose_server)
        sa.event.listen(pool, "connect", self._note_server)
        sa.event.listen(pool, "handle_error", self._leave_standby)

    def require_primary(self) -> None:
        """Connect only to a server that accepts writes from now on."""
        self._needs_primary = True
        self._pool.dispose()

    def guard_versions(self) -> None:
        """Skip used versions on each new server. Call this once the tables are known to be ours."""
        self._guards_versions = True
        self._pool.dispose()

    def _choose_server(self, _: object, __: object, ___: object, settings: dict[str, Any]) -> None:
        if self._needs_primary:
            settings.update(self._for_writing)

    def _note_server(self, connection: Any, record: Any) -> None:
        """Record which server a connection reached, and skip used versions if it is a new one."""
        (started,) = connection.execute("SELECT pg_postmaster_start_time()").fetchone()
        record.info["server_started"] = started
        is_new = self._guards_versions and started != self._guarded_server
        if is_new:
            connection.execute(_SKIP_USED_VERSIONS)
        connection.commit()
        if is_new:
            self._guarded_server = started

    def _leave_standby(self, context: sa.engine.ExceptionContext) -> None:
        """Drop every connection, since a server that has become read-only keeps them open."""
        if getattr(context.original_exception, "sqlstate", None) == _READ_ONLY:
            context.is_disconnect = True
