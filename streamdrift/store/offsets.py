"""How far a topic has been read. Offsets move in the transaction that stores what was read."""

from collections.abc import Mapping
from dataclasses import dataclass

import sqlalchemy as sa

from streamdrift.store.database import StoreError


class ConflictError(StoreError):
    """The stored offsets are no longer those that the batch started from."""


@dataclass(frozen=True)
class Move:
    topic: str
    topic_id: str
    before: Mapping[int, int]
    after: Mapping[int, int]


def read_offsets(
    connection: sa.Connection, table: sa.Table, topic: str, **owner: int
) -> dict[str, dict[int, int]]:
    """The next offset by partition, for each id that the topic has had."""
    found: dict[str, dict[int, int]] = {}
    for row in connection.execute(table.select().filter_by(**owner, topic=topic)):
        found.setdefault(row.topic_id, {})[row.partition] = row.next_offset
    return found


def move_offsets(connection: sa.Connection, table: sa.Table, move: Move, **owner: int) -> None:
    stored = read_offsets(connection, table, move.topic, **owner).get(move.topic_id, {})
    key = {**owner, "topic": move.topic, "topic_id": move.topic_id}
    for partition, offset in move.after.items():
        if stored.get(partition) != move.before.get(partition):
            raise ConflictError(
                "The stored offsets have moved. Is another monitor using this state database?"
            )
        if partition not in stored:
            change: sa.Insert | sa.Update = table.insert().values(**key, partition=partition)
        else:
            change = table.update().filter_by(**key, partition=partition)
        connection.execute(change, {"next_offset": offset})
