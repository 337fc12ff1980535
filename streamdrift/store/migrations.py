"""The numbered steps that bring an older state database up to the current format.

Only the monitor migrates. `report` and `check` read an older format as it is.
"""

from collections.abc import Callable
from typing import Any

import sqlalchemy as sa

from streamdrift.core.histogram.panes import Pane
from streamdrift.store import tables
from streamdrift.store.codec import pack_pane, unpack_pane
from streamdrift.store.unseen_tally import UnseenTally

# SQLite's `user_version` while the file may still hold bytes that a migration has replaced.
_REMNANTS = 1


def _add_column(connection: sa.Connection, column: sa.Column[Any]) -> None:
    """Add a column unless it exists, as it does if an earlier step has just created its table."""
    table = column.table.name
    existing = {each["name"] for each in sa.inspect(connection).get_columns(table)}
    if column.name not in existing:
        definition = sa.schema.CreateColumn(column).compile(connection)
        connection.exec_driver_sql(f"ALTER TABLE {table} ADD COLUMN {definition}")


def _to_format_2(connection: sa.Connection) -> None:
    """Add the tables for labels, outcomes, leases and gaps."""
    tables.metadata.create_all(connection)


def _to_format_3(connection: sa.Connection) -> None:
    """Add the landmarks beside each offset, and replace the rare names in panes by digests."""
    _add_column(connection, tables.offsets.c.landmarks)
    _add_column(connection, tables.label_offsets.c.landmarks)
    tables.unseen_tallies.create(connection, checkfirst=True)
    for stream_id in connection.scalars(sa.select(tables.streams.c.id)).all():
        _conceal_rare_names(connection, stream_id)
    if connection.dialect.name == "sqlite":
        connection.exec_driver_sql(f"PRAGMA user_version={_REMNANTS}")


def _conceal_rare_names(connection: sa.Connection, stream_id: int) -> None:
    """Write each pane as if it had just been counted, oldest first."""
    panes, tally = tables.panes, UnseenTally(connection, stream_id)
    keys = sa.select(panes.c.size_ms, panes.c.pane).filter_by(stream=stream_id)
    for size_ms, index in connection.execute(keys.order_by(panes.c.pane)).all():
        key = {"stream": stream_id, "size_ms": size_ms, "pane": index}
        stored = connection.execute(sa.select(panes.c.counts).filter_by(**key)).scalar_one()
        counts = unpack_pane(stored)
        if counts.unseen:
            concealed = pack_pane(tally.conceal(Pane(size_ms, index, counts)))
            connection.execute(panes.update().filter_by(**key).values(counts=concealed))
    tally.save()


# Each step has the number of the format that it produces. The last is `tables.VERSION`.
STEPS: list[tuple[int, Callable[[sa.Connection], None]]] = [
    (2, _to_format_2),
    (3, _to_format_3),
]


def migrate(connection: sa.Connection, stored_version: int) -> None:
    """Create the tables of an empty database (version 0), or run the steps that it has not had.

    Everything happens in the caller's transaction, so a failure leaves the old format whole.
    """
    if stored_version == 0:
        tables.metadata.create_all(connection)
    else:
        for version, step in STEPS:
            if version > stored_version:
                step(connection)
    connection.execute(tables.format_version.delete())
    connection.execute(tables.format_version.insert().values(version=tables.VERSION))


def erase_remnants(connection: sa.Connection) -> None:
    """After a migration, rewrite a SQLite file and empty its log, since both keep old rows.

    This cannot run in a transaction. The mark is cleared last, so that an attempt which is cut
    short, or which a reader holds up, is made again at the next start.
    """
    if connection.exec_driver_sql("PRAGMA user_version").scalar_one() != _REMNANTS:
        return
    connection.exec_driver_sql("VACUUM")
    held_up = connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").scalar_one()
    if not held_up:
        connection.exec_driver_sql("PRAGMA user_version=0")
