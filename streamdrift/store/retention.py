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
from streamdrift.store.tables import feeds, outcomes, panes, prediction_chunks, streams


@dataclass(frozen=True)
class Retention:
    """What one model keeps, and for how long."""

    model: str
    fingerprint: str  # of the baseline in use
    schedule: PaneSchedule
    label_wait_days: int | None  # how long predictions need for their join; None without labels
    label_store_ids: Collection[int]  # of those in use

    def prune(self, term: LeaseTerm, now_ms: int) -> None:
        """Delete the expired rows of retired baselines and of unused labels, in one transaction."""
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
            self._prune_unused_labels(connection, self.schedule.oldest(now_ms)[DAY])

    def _prune_retired(self, connection: sa.Connection, stream_id: int, end_ms: int) -> None:
        """Delete a retired baseline's expired rows, and its stream once nothing is left."""
        oldest = self.schedule.oldest(end_ms)
        for size_ms, first_kept in oldest.items():
            expired = panes.delete().filter_by(stream=stream_id, size_ms=size_ms)
            connection.execute(expired.where(panes.c.pane < first_kept))
        _prune_predictions(connection, stream_id, oldest[DAY] - (self.label_wait_days or 0))

        has_panes = sa.exists().where(panes.c.stream == stream_id)
        has_predictions = sa.exists().where(prediction_chunks.c.owner == stream_id)
        if not connection.scalar(sa.select(has_panes | has_predictions)):
            _delete_stream(connection, stream_id)
        else:
            final = outcomes.delete().filter_by(stream=stream_id, open_since_ms=None)
            connection.execute(final.where(outcomes.c.day < oldest[DAY]))

    def _prune_unused_labels(self, connection: sa.Connection, oldest_day: int) -> None:
        not_in_use = feeds.c.id.not_in(self.label_store_ids)
        unused = sa.select(feeds.c.id).filter_by(model=self.model).where(not_in_use)
        chunks = tables.label_chunks
        expired = chunks.c.owner.in_(unused) & (chunks.c.day < oldest_day)
        connection.execute(chunks.delete().where(expired))


def _prune_predictions(connection: sa.Connection, stream_id: int, oldest_day: int) -> None:
    """Delete the earlier days' predictions. Their outcomes can no longer change, so are final."""
    expired = prediction_chunks.delete().filter_by(owner=stream_id)
    connection.execute(expired.where(prediction_chunks.c.day < oldest_day))
    still_open = (outcomes.c.day < oldest_day) & outcomes.c.open_since_ms.is_not(None)
    close = outcomes.update().filter_by(stream=stream_id).values(open_since_ms=None)
    connection.execute(close.where(still_open))


def _delete_stream(connection: sa.Connection, stream_id: int) -> None:
    """Delete a stream with its baseline's text, and every row that refers to it."""
    for table in reversed(tables.metadata.sorted_tables):
        for key in table.foreign_keys:
            if key.references(streams):
                connection.execute(table.delete().where(key.parent == stream_id))
    connection.execute(streams.delete().filter_by(id=stream_id))
