"""Store a model's panes, with the offsets that they account for.

A stream, here and in the tables, is one model counted against one baseline.
"""

from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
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
from streamdrift.store import codec
from streamdrift.store.chunks import PREDICTIONS, ChunkStore
from streamdrift.store.database import Database
from streamdrift.store.lease import LeaseTerm
from streamdrift.store.offsets import OffsetCommit, StoredOffsets, commit_offsets, read_offsets
from streamdrift.store.tables import alert_state, offsets, outcomes, pane_sizes, panes, streams
from streamdrift.store.unseen_tally import UnseenTally

_SOME_PANES = sa.and_(panes.c.stream == sa.bindparam("s"), panes.c.size_ms == sa.bindparam("size"))
_ONE_PANE = sa.and_(_SOME_PANES, panes.c.pane == sa.bindparam("index"))
_PANE_RANGE = _SOME_PANES & panes.c.pane.between(sa.bindparam("first"), sa.bindparam("last"))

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
    """Everything that one batch of events changes, to be stored in one transaction."""

    panes: Iterable[Pane] = ()
    newest_ms: int | None = None  # the latest of these events' times, if there are any events
    arrived_ms: int | None = None  # the clock, if there are any events
    oldest: Mapping[int, int] = field(default_factory=dict)  # by size, the first pane to keep
    predictions: Iterable[tuple[int, Predictions]] = ()  # by day


@dataclass(frozen=True)
class StreamProgress:
    """How far a stream's events have come."""

    newest_ms: int  # the latest event time
    advanced_ms: int  # the clock when an event that new was last counted
    arrived_ms: int  # the clock when any event was last counted


def increment_version(connection: sa.Connection, stream_id: int) -> tuple[int, int | None]:
    """Return the stream's next version, and its newest event's time.

    This takes the row lock that orders writers. Without it, additions to a pane would be lost.
    """
    update = streams.update().filter_by(id=stream_id).values(version=streams.c.version + 1)
    version, newest = connection.execute(update.returning(*streams.c["version", "newest_ms"])).one()
    return version, newest


class PaneReader:
    """Reads one stream within a transaction, so that everything is of one moment."""

    def __init__(self, connection: sa.Connection, stream_id: int) -> None:
        self._connection, self._id = connection, stream_id

    @cached_property
    def progress(self) -> StreamProgress | None:
        """How far the events have come, or None before the first."""
        times = sa.select(*streams.c["newest_ms", "advanced_ms", "arrived_ms"])
        row = self._connection.execute(times.filter_by(id=self._id)).one()
        return None if row.newest_ms is None else StreamProgress(*row)

    def versions(self, size_ms: int, first: int, last: int) -> list[tuple[int, int]]:
        """Return the index and version of each stored pane from `first` to `last`, inclusive."""
        keys = {"s": self._id, "size": size_ms, "first": first, "last": last}
        return [(row.pane, row.version) for row in self._connection.execute(_READ_VERSIONS, keys)]

    def summaries(self, size_ms: int, first: int, last: int) -> Iterator[Summary]:
        """Return the counts of each stored pane from `first` to `last`, inclusive."""
        keys = {"s": self._id, "size": size_ms, "first": first, "last": last}
        return map(codec.unpack_pane, self._connection.scalars(_READ_PANES, keys).all())

    def matured(self, horizon_days: int) -> list[MaturedDay]:
        """Return the days whose outcomes were joined over this horizon, in order."""
        columns = outcomes.c["day", "version", "labelled", "unlabelled", "open_since_ms"]
        days = sa.select(*columns).order_by(outcomes.c.day)
        ours = days.filter_by(stream=self._id, horizon_days=horizon_days)
        return [MaturedDay(*row) for row in self._connection.execute(ours)]

    def outcomes(self, first: int, last: int) -> Iterator[tuple[int, OutcomeCounts]]:
        """Yield each matured day in a range, in order. A database of format 1 has none."""
        if sa.inspect(self._connection).has_table(outcomes.name):
            days = sa.select(outcomes.c.day, outcomes.c.counts).filter_by(stream=self._id)
            wanted = days.where(outcomes.c.day.between(first, last)).order_by(outcomes.c.day)
            for day, blob in self._connection.execute(wanted).all():
                yield day, codec.unpack_outcomes(blob)

    def partial_until_ms(self, size_ms: int) -> int | None:
        """Return the event time up to which panes of this size may lack events, if any do."""
        found: int | None = self._connection.scalar(
            sa.select(pane_sizes.c.partial_until_ms).filter_by(stream=self._id, size_ms=size_ms)
        )
        return found


def stored_baselines(connection: sa.Connection, model: str) -> list[tuple[int, str]]:
    """Return the id and the baseline's text of each of a model's streams, newest first."""
    found = sa.select(streams.c.id, streams.c.baseline).filter_by(model=model)
    return [(id_, text) for id_, text in connection.execute(found.order_by(streams.c.id.desc()))]


class PaneStore:
    """Writes one stream's panes, predictions, offsets and alert state."""

    def __init__(
        self, database: Database, model: str, stream_id: int, sizes: Collection[int]
    ) -> None:
        self._database, self._model, self._id = database, model, stream_id
        # Marked at each commit, since a replica with other windows may be writing them meanwhile.
        other_sizes = pane_sizes.c.size_ms.not_in(sizes)
        self._mark_other_sizes = pane_sizes.update().filter_by(stream=stream_id).where(other_sizes)
        self._predictions = ChunkStore(database, PREDICTIONS, stream_id)

    @classmethod
    def open(
        cls, database: Database, model: str, fingerprint: str, baseline: str, sizes: Collection[int]
    ) -> Self:
        """Find or create the baseline's stream, and record the pane sizes that are new to it."""
        key = {"model": model, "fingerprint": fingerprint}
        find = sa.select(streams.c.id, streams.c.newest_ms).filter_by(**key)
        with database.write(exclusive=True) as connection:
            if not connection.execute(find).first():
                connection.execute(streams.insert().values(**key, baseline=baseline))
            stream_id, newest = connection.execute(find).one()

            written = sa.select(pane_sizes.c.size_ms).filter_by(stream=stream_id)
            for size in set(sizes) - set(connection.scalars(written)):
                row = {"stream": stream_id, "size_ms": size, "partial_until_ms": newest}
                connection.execute(pane_sizes.insert(), row)
        return cls(database, model, stream_id, sizes)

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
            return codec.unpack_alert_state(stored or "{}")

    def save_alert_state(self, term: LeaseTerm, state: AlertState) -> None:
        with term.write() as connection:
            connection.execute(alert_state.delete().filter_by(stream=self._id))
            row = {"stream": self._id, "windows": codec.pack_alert_state(state)}
            connection.execute(alert_state.insert(), row)

    def commit(self, checkpoint: Checkpoint) -> None:
        """Move the offsets and add the counts, both or neither."""
        with self._database.write() as connection:
            version, newest = increment_version(connection, self._id)
            commit_offsets(connection, offsets, self._model, checkpoint, stream=self._id)
            for day, rows in checkpoint.predictions:
                self._predictions.append(connection, day, rows)
            tally = UnseenTally(connection, self._id)
            for pane in checkpoint.panes:
                self._add(connection, replace(pane, counts=tally.conceal(pane)), version)
            tally.save(oldest_day=checkpoint.oldest.get(DAY))
            for size, oldest in checkpoint.oldest.items():
                connection.execute(_PRUNE, {"s": self._id, "size": size, "oldest": oldest})
                if size == DAY:
                    connection.execute(_PRUNE_OUTCOMES, {"s": self._id, "oldest": oldest})
            if checkpoint.newest_ms is not None:
                latest = max(checkpoint.newest_ms, newest or 0)
                connection.execute(self._mark_other_sizes, {"partial_until_ms": latest})
                times = {"arrived_ms": checkpoint.arrived_ms}
                if checkpoint.newest_ms == latest:
                    times |= {"newest_ms": latest, "advanced_ms": checkpoint.arrived_ms}
                connection.execute(streams.update().filter_by(id=self._id).values(times))

    def _add(self, connection: sa.Connection, pane: Pane, version: int) -> None:
        """Add the pane's counts to the stored ones."""
        keys = {"s": self._id, "size": pane.size_ms, "index": pane.index}
        stored = connection.scalar(_READ_PANE, keys)
        if stored is None:
            row = {"stream": self._id, "size_ms": pane.size_ms, "pane": pane.index}
            counts = codec.pack_pane(pane.counts)
            connection.execute(_INSERT_PANE, {**row, "version": version, "counts": counts})
        else:
            total = codec.pack_pane(codec.unpack_pane(stored) + pane.counts)
            connection.execute(_UPDATE_PANE, {**keys, "version": version, "counts": total})
