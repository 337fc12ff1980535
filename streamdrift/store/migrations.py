"""The numbered steps that bring an older state database up to the current format.

Only the monitor migrates. `report` and `check` read an older format as it is.
"""

from collections.abc import Callable
from typing import Any

import sqlalchemy as sa

from streamdrift.store import schema


def _add_column(connection: sa.Connection, column: sa.Column[Any]) -> None:
    """Add a column unless it exists, as it does if an earlier step has just created its table."""
    table = column.table.name
    existing = {each["name"] for each in sa.inspect(connection).get_columns(table)}
    if column.name not in existing:
        definition = sa.schema.CreateColumn(column).compile(connection)
        connection.exec_driver_sql(f"ALTER TABLE {table} ADD COLUMN {definition}")


def _to_format_2(connection: sa.Connection) -> None:
    """Add the tables for labels, outcomes, leases and gaps."""
    schema.metadata.create_all(connection)


def _to_format_3(connection: sa.Connection) -> None:
    """Add the landmarks that are stored beside each offset."""
    _add_column(connection, schema.offsets.c.landmarks)
    _add_column(connection, schema.label_offsets.c.landmarks)


# Each step has the number of the format that it produces. The last is `schema.VERSION`.
STEPS: list[tuple[int, Callable[[sa.Connection], None]]] = [
    (2, _to_format_2),
    (3, _to_format_3),
]


def migrate(connection: sa.Connection, stored_version: int) -> None:
    """Create the tables of an empty database (version 0), or run the steps that it has not had.

    Everything happens in the caller's transaction, so a failure leaves the old format whole.
    """
    if stored_version == 0:
        schema.metadata.create_all(connection)
    else:
        for version, step in STEPS:
            if version > stored_version:
                step(connection)
    connection.execute(schema.format_version.delete())
    connection.execute(schema.format_version.insert().values(version=schema.VERSION))
