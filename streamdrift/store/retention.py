"""Delete what a model has stopped writing, once that is older than its history.

A stream in use prunes its own panes at each commit, and the label join deletes the rows that it has
finished with. Neither reaches a retired baseline, or the rows of a model that no longer has labels.
"""

from collections.abc import Collection
from dataclasses import dataclass

import sqlalchemy as sa

from streamdrift.core.histogram.panes import PaneSchedule
from streamdrift.core.values.times import DAY
from streamdrift.store import tables
from streamdrift.store.lease import LeaseTerm
from streamdrift.store.tables import (
    feeds,
    label_chunks,
    outcomes,
    panes,
    prediction_chunks,
    streams,
)


@dataclass(frozen=True)
class Retention:
    model: str
    fingerprint: str  # of the baseline in use
    schedule: PaneSchedule
    label_wait_days: int | None  # how long predictions need for their join; None without labels
    feeds_in_use: Collection[int]

    def prune(self, term: LeaseTerm, now_ms: int) -> None:
        columns = streams.c["id", "fingerprint", "newest_ms", "advanced_ms"]
        with term.write() as connection:
            found = connection.execute(sa.select(*columns).filter_by(model=self.model)).all()
            counted = [each for each in found if each.newest_ms is not None]
            for stream in counted:
                # A stream that gets no more events goes on ageing with the clock.
                aged_ms = stream.newest_ms + max(0, now_ms - stream.advanced_ms)
                end_ms = max(aged_ms, *(each.newest_ms for each in counted))
                oldest_day = self.schedule.oldest(end_ms)[DAY]
                if stream.fingerprint != self.fingerprint:
                    self._prune_retired(connection, stream.id, end_ms)
                elif self.label_wait_days is None:
                    _prune_predictions(connection, stream.id, oldest_day)
            self._prune_unused_feeds(connection, self.schedule.oldest(now_ms)[DAY])

    def _prune_retired(self, connection: sa.Connection, stream: int, end_ms: int) -> None:
        oldest = self.schedule.oldest(end_ms)
        for size_ms, first_kept in oldest.items():
            expired = panes.delete().filter_by(stream=stream, size_ms=size_ms)
            connection.execute(expired.where(panes.c.pane < first_kept))
        _prune_predictions(connection, stream, oldest[DAY] - (self.label_wait_days or 0))

        holders = (panes.c.stream, prediction_chunks.c.owner)
        if not any(connection.scalar(sa.exists().where(c == stream).select()) for c in holders):
            _delete_stream(connection, stream)
        else:
            final = outcomes.delete().filter_by(stream=stream, open_since_ms=None)
            connection.execute(final.where(outcomes.c.day < oldest[DAY]))

    def _prune_unused_feeds(self, connection: sa.Connection, oldest_day: int) -> None:
        unused = sa.select(feeds.c.id).where(
            feeds.c.model == self.model, feeds.c.id.not_in(self.feeds_in_use)
        )
        expired = label_chunks.c.owner.in_(unused) & (label_chunks.c.day < oldest_day)
        connection.execute(label_chunks.delete().where(expired))


def _prune_predictions(connection: sa.Connection, stream: int, oldest_day: int) -> None:
    """Delete the earlier days' predictions. Their outcomes can no longer change, so are final."""
    expired = prediction_chunks.delete().filter_by(owner=stream)
    connection.execute(expired.where(prediction_chunks.c.day < oldest_day))
    still_open = (outcomes.c.day < oldest_day) & outcomes.c.open_since_ms.is_not(None)
    close = outcomes.update().filter_by(stream=stream).values(open_since_ms=None)
    connection.execute(close.where(still_open))


def _delete_stream(connection: sa.Connection, stream: int) -> None:
    """Delete a stream with its baseline's text, and every row that refers to it."""
    for table in reversed(tables.metadata.sorted_tables):
        for key in table.foreign_keys:
            if key.references(streams):
                connection.execute(table.delete().where(key.parent == stream))
    connection.execute(streams.delete().filter_by(id=stream))
