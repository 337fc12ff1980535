"""Store a model's labels, which outlive its baselines, with the offsets that they account for."""

from dataclasses import dataclass
from typing import Self

import sqlalchemy as sa

from streamdrift.core.outcomes.labels import Labels
from streamdrift.store.chunks import LABELS, MAX_DAY, ChunkRange, ChunkStore
from streamdrift.store.database import Database, StoreError
from streamdrift.store.lease import LeaseTerm
from streamdrift.store.offsets import OffsetCommit, StoredOffsets, commit_offsets, read_offsets
from streamdrift.store.tables import feeds, label_offsets


@dataclass(frozen=True)
class LabelWatermark:
    """How far a model's stored labels reach."""

    begun_ms: int  # the clock when the store was created
    labels: int  # how many were ever stored
    sent_ms: int  # the latest Kafka timestamp
    dated_ms: int  # the latest outcome date
    whole_from_day: int  # the labels for earlier days' predictions may have been pruned


class LabelStore:
    """One row of `feeds`: a model's labels, for all baselines that mean the same by "bad"."""

    def __init__(self, database: Database, model: str, store_id: int, reading: str) -> None:
        self._database, self._model, self.id, self._reading = database, model, store_id, reading
        self._update = feeds.update().filter_by(id=store_id)
        self.labels = ChunkStore(database, LABELS, store_id)

    @classmethod
    def open(cls, database: Database, model: str, meaning: str, reading: str, now_ms: int) -> Self:
        """Find or create the store of the model's labels that have this `meaning` of "bad".

        `reading` names the fields and values that the decoder looks for. If it has changed, the
        topic is read again, since labels may have been rejected for a misnamed field. Those that
        are stored twice do no harm.
        """
        key = {"model": model, "meaning": meaning}
        find = sa.select(feeds.c.id, feeds.c.reading).filter_by(**key)
        with database.write(exclusive=True) as connection:
            if not connection.execute(find).first():
                new = {"reading": reading, "begun_ms": now_ms, "whole_from_day": -MAX_DAY}
                connection.execute(feeds.insert(), key | new)
            store_id, read_as = connection.execute(find).one()
            if read_as != reading:
                connection.execute(feeds.update().filter_by(id=store_id), {"reading": reading})
                connection.execute(label_offsets.delete().filter_by(feed=store_id))
        return cls(database, model, store_id, reading)

    def watermark(self) -> LabelWatermark:
        columns = feeds.c["begun_ms", "labels", "sent_ms", "dated_ms", "whole_from_day"]
        with self._database.read() as connection:
            row = connection.execute(sa.select(*columns).filter_by(id=self.id)).one()
        return LabelWatermark(*row)

    def offsets(self, topic: str) -> StoredOffsets:
        with self._database.read() as connection:
            return read_offsets(connection, label_offsets, topic, feed=self.id)

    def commit(self, offsets: OffsetCommit, labels: Labels, today: int) -> None:
        """Move the offsets and append the labels, both or neither."""
        with self._database.write() as connection:
            # This update comes first because it takes the row lock that orders writers.
            counted = self._update.values(labels=feeds.c.labels + len(labels))
            counted = counted.returning(*feeds.c["sent_ms", "dated_ms", "reading"])
            sent, dated, reading = connection.execute(counted).one()
            if reading != self._reading:
                raise StoreError(
                    "A replica that started later reads other fields of the labels. Restart this "
                    "one with the same config."
                )
            commit_offsets(connection, label_offsets, self._model, offsets, feed=self.id)
            if len(labels):
                self.labels.append(connection, today, labels)
                sent, dated = max(sent, labels.sent_ms), max(dated, labels.dated_ms)
                connection.execute(self._update, {"sent_ms": sent, "dated_ms": dated})

    def prune(self, term: LeaseTerm, chunks: ChunkRange, kept: Labels, whole_from_day: int) -> None:
        """Replace these chunks by the labels to keep, and record which days still have all."""
        with term.write() as connection:
            connection.execute(self._update, {"whole_from_day": whole_from_day})
            self.labels.replace(connection, chunks, kept)
