"""Read a stream's stored predictions, and store the outcomes that the label join finds for them."""

from collections.abc import Collection, Mapping

import sqlalchemy as sa

from streamdrift.core.outcomes.counts import OutcomeCounts
from streamdrift.store.chunks import PREDICTIONS, ChunkStore
from streamdrift.store.codec import pack_outcomes
from streamdrift.store.database import Database
from streamdrift.store.lease import LeaseTerm
from streamdrift.store.panes import increment_version
from streamdrift.store.tables import outcomes, prediction_chunks, streams


class PredictionStore:
    """One baseline's predictions and outcomes. A day is open until its predictions are deleted."""

    def __init__(self, database: Database, stream_id: int, fingerprint: str, baseline: str) -> None:
        self._database, self._id = database, stream_id
        self.fingerprint, self.baseline = fingerprint, baseline
        self.predictions = ChunkStore(database, PREDICTIONS, stream_id)

    def open_since_by_day(self) -> dict[int, int | None]:
        """Return when each joined day was first joined, or None for a day that is final."""
        days = sa.select(outcomes.c.day, outcomes.c.open_since_ms).filter_by(stream=self._id)
        with self._database.read() as connection:
            return {each.day: each.open_since_ms for each in connection.execute(days)}

    def save_outcomes(
        self, term: LeaseTerm, days: Mapping[int, OutcomeCounts], horizon_days: int, now_ms: int
    ) -> None:
        """Store these days' outcomes. A day that is final or unchanged keeps its version."""
        blobs = {day: pack_outcomes(each) for day, each in days.items()}
        with term.write() as connection:
            version, _ = increment_version(connection, self._id)
            for day, blob in blobs.items():
                key = {"stream": self._id, "day": day}
                good, bad, unlabelled, _ = days[day].outcome_codes.tolist()
                new = {"version": version, "horizon_days": horizon_days, "counts": blob}
                new |= {"labelled": good + bad, "unlabelled": unlabelled}
                old = connection.execute(outcomes.select().filter_by(**key)).first()
                if old is None:
                    connection.execute(outcomes.insert(), key | new | {"open_since_ms": now_ms})
                elif old.open_since_ms and (old.counts, old.horizon_days) != (blob, horizon_days):
                    connection.execute(outcomes.update().filter_by(**key), new)

    def close_days(self, term: LeaseTerm, days: Collection[int], last_mature_day: int) -> None:
        """Make these days final, and withdraw open ones that a longer wait has made too young."""
        ours = outcomes.c.stream == self._id
        young = outcomes.c.open_since_ms.is_not(None) & (outcomes.c.day > last_mature_day)
        with term.write() as connection:
            increment_version(connection, self._id)
            connection.execute(outcomes.delete().where(ours, young))
            for day in days:
                final = outcomes.update().values(open_since_ms=None)
                connection.execute(final.where(ours, outcomes.c.day == day))
                self.predictions.drop(connection, day)


def open_prediction_stores(database: Database, model: str, current: str) -> list[PredictionStore]:
    """Return the current baseline's store, then those of retired ones that hold predictions."""
    in_use = streams.c.fingerprint == current
    waiting = sa.exists().where(prediction_chunks.c.owner == streams.c.id)
    found = sa.select(*streams.c["id", "fingerprint", "baseline"]).filter_by(model=model)
    found = found.where(in_use | waiting).order_by(in_use.desc(), streams.c.id.desc())
    with database.read() as connection:
        return [PredictionStore(database, *row) for row in connection.execute(found)]
