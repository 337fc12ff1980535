"""One model's stored counts against one baseline, and the offsets that they account for."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import sqlalchemy as sa

from streamdrift.core.alerts.state import AlertState
from streamdrift.core.histogram.panes import Pane
from streamdrift.core.histogram.summary import Summary
from streamdrift.core.outcomes.counts import OutcomeCounts
from streamdrift.core.outcomes.maturity import MaturedDay
from streamdrift.core.outcomes.predictions import Predictions
from streamdrift.core.values.times import DAY
from streamdrift.store.chunks import PREDICTIONS, ChunkStore
from streamdrift.store.codec import (
    pack_alert_state,
    pack_pane,
    unpack_alert_state,
    unpack_outcomes,
    unpack_pane,
)
from streamdrift.store.database import Database
from streamdrift.store.lease import LeaseTerm
from streamdrift.store.offsets import OffsetCommit, StoredOffsets, commit_offsets, read_offsets
from streamdrift.store.tables import alert_state, offsets, outcomes, pane_sizes, panes, streams
from streamdrift.store.unseen_tally import UnseenTally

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
_PRUNE_OUTCOMES = outcomes.delete().where(
    outcomes.c.stream == sa.bindparam("s"),
    outcomes.c.day < sa.bindparam("oldest"),
    outcomes.c.open_since_ms.is_(None),
)
_READ_VERSIONS = sa.select(panes.c.pane, panes.c.version).where(_PANE_RANGE).order_by(panes.c.pane)
_READ_PANES = sa.select(panes.c.counts).where(_PANE_RANGE).order_by(panes.c.pane)


@dataclass(frozen=True)
class Checkpoint(OffsetCommit):
    """What one transaction changes."""

    panes: Iterable[Pane] = ()
    newest_ms: int | None = None  # of these events; with the next two, only if there are any
    arrived_ms: int | None = None
    oldest: Mapping[int, int] | None = None  # by size, the first pane to keep
    predictions: Iterable[tuple[int, Predictions]] = ()  # by day


@dataclass(frozen=True)
class StreamProgress:
    newest_ms: int  # event time; the other two are the monitor's clock
    advanced_ms: int
    arrived_ms: int


def raise_version(connection: sa.Connection, stream: int) -> tuple[int, int | None]:
    """Take the row lock that orders writers. Without it, additions to a pane are lost.

    Returns the new version, and the newest event's time.
    """
    raised = streams.update().filter_by(id=stream).values(version=streams.c.version + 1)
    version, newest = connection.execute(raised.returning(*streams.c["version", "newest_ms"])).one()
    return version, newest


class PaneReader:
    """The stream at one moment."""

    def __init__(self, connection: sa.Connection, stream: int) -> None:
        self._connection, self._stream = connection, stream

    @cached_property
    def progress(self) -> StreamProgress | None:
        """How far the events have come, or None before the first."""
        times = sa.select(*streams.c["newest_ms", "advanced_ms", "arrived_ms"])
        row = self._connection.execute(times.filter_by(id=self._stream)).one()
        return None if row.newest_ms is None else StreamProgress(*row)

    def versions(self, size_ms: int, first: int, last: int) -> list[tuple[int, int]]:
        """The index and version of each stored pane in a range."""
        keys = {"s": self._stream, "size": size_ms, "first": first, "last": last}
        return [
            (index, version) for index, version in self._connection.execute(_READ_VERSIONS, keys)
        ]

    def summaries(self, size_ms: int, first: int, last: int) -> Iterator[Summary]:
        keys = {"s": self._stream, "size": size_ms, "first": first, "last": last}
        return map(unpack_pane, self._connection.scalars(_READ_PANES, keys).all())

    def matured(self, horizon_days: int) -> list[MaturedDay]:
        """The days that were judged over this horizon, in order."""
        columns = outcomes.c["day", "version", "labelled", "unlabelled", "open_since_ms"]
        days = sa.select(*columns).order_by(outcomes.c.day)
        ours = days.filter_by(stream=self._stream, horizon_days=horizon_days)
        return [MaturedDay(*row) for row in self._connection.execute(ours)]

    def outcomes(self, first: int, last: int) -> Iterator[tuple[int, OutcomeCounts]]:
        """Each matured day in a range, in order. A database of version 1 has none."""
        if sa.inspect(self._connection).has_table(outcomes.name):
            days = sa.select(outcomes.c.day, outcomes.c.counts).filter_by(stream=self._stream)
            wanted = days.where(outcomes.c.day.between(first, last)).order_by(outcomes.c.day)
            for day, blob in self._connection.execute(wanted).all():
                yield day, unpack_outcomes(blob)

    def partial_until_ms(self, size_ms: int) -> int | None:
        found: int | None = self._connection.scalar(
            sa.select(pane_sizes.c.partial_until_ms).filter_by(stream=self._stream, size_ms=size_ms)
        )
        return found


def stored_baselines(connection: sa.Connection, model: str) -> list[tuple[int, str]]:
    """The id and the baseline's text of each of a model's streams, newest first."""
    found = sa.select(streams.c.id, streams.c.baseline).filter_by(model=model)
    return [(id_, text) for id_, text in connection.execute(found.order_by(streams.c.id.desc()))]


class PaneStore:
    def __init__(self, database: Database, model: str, stream: int, sizes: Collection[int]) -> None:
        self._database, self._model, self._id = database, model, stream
        # Marked at each commit, since a replica with other windows may be writing them meanwhile.
        other_sizes = pane_sizes.c.size_ms.not_in(sizes)
        self._unwritten = pane_sizes.update().filter_by(stream=stream).where(other_sizes)
        self._predictions = ChunkStore(database, PREDICTIONS, stream)

    @classmethod
    def open(
        cls, database: Database, model: str, fingerprint: str, baseline: str, sizes: Collection[int]
    ) -> Self:
        """Find or create the baseline's stream, and record the pane sizes that are new to it."""
        key = {"model": model, "fingerprint": fingerprint}
        find = sa.select(streams.c.id, streams.c.newest_ms).filter_by(**key)
        with database.write(alone=True) as connection:
            if not connection.execute(find).first():
                connection.execute(streams.insert().values(**key, baseline=baseline))
            stream, newest = connection.execute(find).one()

            written = connection.scalars(sa.select(pane_sizes.c.size_ms).filter_by(stream=stream))
            for size in set(sizes) - set(written):
                row = {"stream": stream, "size_ms": size, "partial_until_ms": newest}
                connection.execute(pane_sizes.insert(), row)
        return cls(database, model, stream, sizes)

    @contextmanager
    def reader(self) -> Iterator[PaneReader]:
        with self._database.read() as connection:
            reader = PaneReader(connection, self._id)
            _ = reader.progress  # a transaction sees the state as of its first query
            yield reader

    def offsets(self, topic: str) -> StoredOffsets:
        with self._database.read() as connection:
            return read_offsets(connection, offsets, topic, stream=self._id)

    def load_alert_state(self) -> AlertState:
        with self._database.read() as connection:
            stored = connection.scalar(sa.select(alert_state.c.windows).filter_by(stream=self._id))
            return unpack_alert_state(stored or "{}")

    def save_alert_state(self, term: LeaseTerm, state: AlertState) -> None:
        with term.write() as connection:
            connection.execute(alert_state.delete().filter_by(stream=self._id))
            row = {"stream": self._id, "windows": pack_alert_state(state)}
            connection.execute(alert_state.insert(), row)

    def commit(self, advance: Checkpoint) -> None:
        """Move the offsets and add the counts, both or neither."""
        with self._database.write() as connection:
            version, newest = raise_version(connection, self._id)
            commit_offsets(connection, offsets, self._model, advance, stream=self._id)
            for day, rows in advance.predictions:
                self._predictions.append(connection, day, rows)
            tally = UnseenTally(connection, self._id)
            for pane in advance.panes:
                self._add(connection, replace(pane, counts=tally.conceal(pane)), version)
            tally.save(oldest_day=(advance.oldest or {}).get(DAY))
            for size, oldest in (advance.oldest or {}).items():
                connection.execute(_PRUNE, {"s": self._id, "size": size, "oldest": oldest})
                if size == DAY:
                    connection.execute(_PRUNE_OUTCOMES, {"s": self._id, "oldest": oldest})
            if advance.newest_ms is not None:
                latest = max(advance.newest_ms, newest or 0)
                connection.execute(self._unwritten, {"partial_until_ms": latest})
                ours = streams.update().filter_by(id=self._id)
                connection.execute(ours.values(arrived_ms=advance.arrived_ms))
                if advance.newest_ms == latest:
                    times = {"newest_ms": advance.newest_ms, "advanced_ms": advance.arrived_ms}
                    connection.execute(ours.values(times))

    def _add(self, connection: sa.Connection, pane: Pane, version: int) -> None:
        keys = {"s": self._id, "size": pane.size_ms, "index": pane.index}
        if (stored := connection.scalar(_READ_PANE, keys)) is None:
            row = {"stream": self._id, "size_ms": pane.size_ms, "pane": pane.index}
            connection.execute(
                _INSERT_PANE, {**row, "version": version, "counts": pack_pane(pane.counts)}
            )
        else:
            total = pack_pane(unpack_pane(stored) + pane.counts)
            connection.execute(_UPDATE_PANE, {**keys, "version": version, "counts": total})
