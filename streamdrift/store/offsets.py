"""Store how far a topic has been read, in the same transaction as what was read."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import sqlalchemy as sa

from streamdrift.store.database import Database, StoreError
from streamdrift.store.tables import feeds, gaps, label_offsets, offsets, streams


class ConflictError(StoreError):
    """The stored offsets are no longer those that the batch started from."""


@dataclass(frozen=True)
class OffsetCommit:
    """A change to one topic's stored offsets, which applies only if they are still `before`."""

    topic: str
    topic_id: str
    before: Mapping[int, int]  # by partition, the stored offsets that the batch started from
    after: Mapping[int, int]  # the new offsets of the partitions that moved
    gap_ms: int | None = field(default=None, kw_only=True)  # the clock, if it skips messages
    landmarks: Mapping[int, str] = field(default_factory=dict, kw_only=True)  # JSON, by partition
    # The offsets under the topic's former ids that this commit replaces, and so deletes.
    replaced: Mapping[str, Mapping[int, int]] = field(default_factory=dict, kw_only=True)


class StoredOffsets(dict[str, dict[int, int]]):
    """The next offset by partition, for each id that a topic has had."""

    def __init__(self) -> None:
        self.landmarks: dict[tuple[str, int], str] = {}  # JSON, by topic id and partition


def read_offsets(
    connection: sa.Connection, table: sa.Table, topic: str, **owner: int
) -> StoredOffsets:
    """Read a topic's offsets. `owner` is `stream=` or `feed=`, whichever the table has."""
    found = StoredOffsets()
    for row in connection.execute(table.select().filter_by(**owner, topic=topic)):
        found.setdefault(row.topic_id, {})[row.partition] = row.next_offset
        if row.landmarks:
            found.landmarks[row.topic_id, row.partition] = row.landmarks
    return found


def topics_read(database: Database) -> set[tuple[str, str]]:
    """Return each model and topic that has stored offsets."""
    of_events = sa.select(streams.c.model, offsets.c.topic).join(offsets)
    of_labels = sa.select(feeds.c.model, label_offsets.c.topic).join(label_offsets)
    with database.read() as connection:
        has_labels = sa.inspect(connection).has_table(feeds.name)  # version 1 has not
        found = connection.execute(of_events.union(of_labels) if has_labels else of_events)
        return {(model, topic) for model, topic in found}


def last_gap_ms(database: Database, model: str) -> int | None:
    """Return when the model was last found to have lost messages, if it ever was."""
    latest = sa.select(sa.func.max(gaps.c.noticed_ms)).filter_by(model=model)
    with database.read() as connection:
        noticed_ms: int | None = connection.scalar(latest)
    return noticed_ms


def commit_offsets(
    connection: sa.Connection, table: sa.Table, model: str, commit: OffsetCommit, **owner: int
) -> None:
    """Move the offsets, or raise `ConflictError` if another replica has moved them first."""
    if commit.gap_ms is not None:
        place = {"model": model, "topic": commit.topic}
        connection.execute(gaps.delete().filter_by(**place))
        connection.execute(gaps.insert().values(**place, noticed_ms=commit.gap_ms))
    key = {**owner, "topic": commit.topic, "topic_id": commit.topic_id}
    by_id = read_offsets(connection, table, commit.topic, **owner)
    for former_id, expected in commit.replaced.items():
        if by_id.get(former_id) != expected:
            raise ConflictError("Another replica has moved the stored offsets.")
        connection.execute(table.delete().filter_by(**{**key, "topic_id": former_id}))
    stored = by_id.get(commit.topic_id, {})
    for partition, offset in commit.after.items():
        if stored.get(partition) != commit.before.get(partition):
            raise ConflictError("Another replica has moved the stored offsets.")
        if partition not in stored:
            change: sa.Insert | sa.Update = table.insert().values(**key, partition=partition)
        else:
            change = table.update().filter_by(**key, partition=partition)
        landmarks = commit.landmarks.get(partition)
        connection.execute(change, {"next_offset": offset, "landmarks": landmarks})
