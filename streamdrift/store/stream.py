"""One model's stored counts against one baseline, and the offsets that they account for."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass

import msgspec
import sqlalchemy as sa

from streamdrift.core.counts import Counts
from streamdrift.core.panes import Pane
from streamdrift.core.tiers import Memory
from streamdrift.store.database import Database, StoreError
from streamdrift.store.schema import alert_state, offsets, pack, pane_sizes, panes, streams, unpack

_SOME_PANES = sa.and_(panes.c.stream == sa.bindparam("s"), panes.c.size_ms == sa.bindparam("size"))
_ONE_PANE = sa.and_(_SOME_PANES, panes.c.pane == sa.bindparam("index"))
_PANE_RANGE = sa.and_(
    _SOME_PANES, panes.c.pane.between(sa.bindparam("first"), sa.bindparam("last"))
)

# Built once: a backfill runs these for thousands of panes.
_READ_PANE = sa.select(panes.c.counts).where(_ONE_PANE)
_UPDATE_PANE = panes.update().where(_ONE_PANE)
_INSERT_PANE = panes.insert()
_PRUNE = panes.delete().where(_SOME_PANES, panes.c.pane < sa.bindparam("oldest"))
_READ_VERSIONS = sa.select(panes.c.pane, panes.c.version).where(_PANE_RANGE).order_by(panes.c.pane)
_READ_PANES = sa.select(panes.c.counts).where(_PANE_RANGE).order_by(panes.c.pane)


class ConflictError(StoreError):
    """The stored offsets are no longer those that the batch started from."""


@dataclass(frozen=True)
class Advance:
    """What one transaction changes."""

    topic: str
    topic_id: str
    before: Mapping[int, int]
    after: Mapping[int, int]
    panes: Iterable[Pane] = ()
    newest_ms: int | None = None  # of these events; with the next two, only if there are any
    arrived_ms: int | None = None
    oldest: Mapping[int, int] | None = None  # by size, the first pane to keep


@dataclass(frozen=True)
class Progress:
    newest_ms: int  # event time; the other two are the monitor's clock
    advanced_ms: int
    arrived_ms: int


class View:
    """The stream at one moment."""

    def __init__(self, connection: sa.Connection, stream: int) -> None:
        self._connection, self._stream = connection, stream
        times = sa.select(*streams.c["newest_ms", "advanced_ms", "arrived_ms"]).filter_by(id=stream)
        row = connection.execute(times).one()
        self.progress = None if row.newest_ms is None else Progress(*row)

    def versions(self, size_ms: int, first: int, last: int) -> list[tuple[int, int]]:
        """The index and version of each stored pane in a range."""
        keys = {"s": self._stream, "size": size_ms, "first": first, "last": last}
        return [
            (index, version) for index, version in self._connection.execute(_READ_VERSIONS, keys)
        ]

    def counts(self, size_ms: int, first: int, last: int) -> Iterator[Counts]:
        keys = {"s": self._stream, "size": size_ms, "first": first, "last": last}
        return map(unpack, self._connection.scalars(_READ_PANES, keys).all())

    def partial_until_ms(self, size_ms: int) -> int | None:
        found: int | None = self._connection.scalar(
            sa.select(pane_sizes.c.partial_until_ms).filter_by(stream=self._stream, size_ms=size_ms)
        )
        return found


def stored_baselines(connection: sa.Connection, model: str) -> list[tuple[int, str]]:
    """The id and the baseline's text of each of a model's streams, newest first."""
    found = sa.select(streams.c.id, streams.c.baseline).filter_by(model=model)
    return [(id_, text) for id_, text in connection.execute(found.order_by(streams.c.id.desc()))]


class Stream:
    def __init__(
        self,
        database: Database,
        model: str,
        fingerprint: str,
        baseline: str,
        sizes: Collection[int],
    ) -> None:
        """Find the stream or start it, and record which pane sizes will be written from now on."""
        self._database = database
        key = {"model": model, "fingerprint": fingerprint}
        find = sa.select(streams.c.id, streams.c.newest_ms).filter_by(**key)
        with database.write() as connection:
            if not connection.execute(find).first():
                connection.execute(streams.insert().values(**key, baseline=baseline))
            self._id, newest = connection.execute(find).one()

            ours = pane_sizes.c.stream == self._id
            connection.execute(pane_sizes.delete().where(ours, pane_sizes.c.size_ms.not_in(sizes)))
            written = set(connection.scalars(sa.select(pane_sizes.c.size_ms).where(ours)))
            for size in set(sizes) - written:
                row = {"stream": self._id, "size_ms": size, "partial_until_ms": newest}
                connection.execute(pane_sizes.insert(), row)

    @contextmanager
    def view(self) -> Iterator[View]:
        with self._database.read() as connection:
            yield View(connection, self._id)

    def offsets(self, topic: str) -> dict[str, dict[int, int]]:
        """The next offset by partition, for each id that the topic has had."""
        with self._database.read() as connection:
            return self._offsets(connection, topic)

    def _offsets(self, connection: sa.Connection, topic: str) -> dict[str, dict[int, int]]:
        found: dict[str, dict[int, int]] = {}
        for row in connection.execute(offsets.select().filter_by(stream=self._id, topic=topic)):
            found.setdefault(row.topic_id, {})[row.partition] = row.next_offset
        return found

    def memories(self) -> dict[str, Memory]:
        with self._database.read() as connection:
            stored = connection.scalar(sa.select(alert_state.c.windows).filter_by(stream=self._id))
        return msgspec.json.decode(stored or "{}", type=dict[str, Memory])

    def remember(self, memories: Mapping[str, Memory]) -> None:
        with self._database.write() as connection:
            connection.execute(alert_state.delete().filter_by(stream=self._id))
            row = {"stream": self._id, "windows": msgspec.json.encode(memories).decode()}
            connection.execute(alert_state.insert(), row)

    def commit(self, advance: Advance) -> None:
        """Move the offsets and add the counts, both or neither."""
        with self._database.write() as connection:
            # This takes the row lock that orders writers. Without it, additions to a pane are lost.
            ours = streams.update().where(streams.c.id == self._id)
            raise_version = ours.values(version=streams.c.version + 1)
            returning = raise_version.returning(streams.c.version, streams.c.newest_ms)
            version, newest = connection.execute(returning).one()

            self._move_offsets(connection, advance)
            for pane in advance.panes:
                self._add(connection, pane, version)
            for size, oldest in (advance.oldest or {}).items():
                connection.execute(_PRUNE, {"s": self._id, "size": size, "oldest": oldest})
            if advance.newest_ms is not None:
                connection.execute(ours.values(arrived_ms=advance.arrived_ms))
                if advance.newest_ms >= (newest or 0):
                    times = {"newest_ms": advance.newest_ms, "advanced_ms": advance.arrived_ms}
                    connection.execute(ours.values(times))

    def _move_offsets(self, connection: sa.Connection, advance: Advance) -> None:
        stored = self._offsets(connection, advance.topic).get(advance.topic_id, {})
        key = {"stream": self._id, "topic": advance.topic, "topic_id": advance.topic_id}
        for partition, offset in advance.after.items():
            if stored.get(partition) != advance.before.get(partition):
                raise ConflictError(
                    "The stored offsets have moved. Is another monitor using this state database?"
                )
            if partition not in stored:
                change: sa.Insert | sa.Update = offsets.insert().values(**key, partition=partition)
            else:
                change = offsets.update().filter_by(**key, partition=partition)
            connection.execute(change, {"next_offset": offset})

    def _add(self, connection: sa.Connection, pane: Pane, version: int) -> None:
        keys = {"s": self._id, "size": pane.size_ms, "index": pane.index}
        if (stored := connection.scalar(_READ_PANE, keys)) is None:
            row = {"stream": self._id, "size_ms": pane.size_ms, "pane": pane.index}
            connection.execute(
                _INSERT_PANE, {**row, "version": version, "counts": pack(pane.counts)}
            )
        else:
            total = pack(unpack(stored) + pane.counts)
            connection.execute(_UPDATE_PANE, {**keys, "version": version, "counts": total})
