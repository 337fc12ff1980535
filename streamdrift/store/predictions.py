"""One stream's kept predictions, and the outcomes that the join makes of them."""

from collections.abc import Collection, Mapping

import sqlalchemy as sa

from streamdrift.core.outcomes.counts import OutcomeCounts
from streamdrift.store.chunks import PREDICTIONS, ChunkStore
from streamdrift.store.codec import pack_outcomes
from streamdrift.store.database import Database
from streamdrift.store.lease import LeaseTerm
from streamdrift.store.panes import raise_version
from streamdrift.store.tables import outcomes, prediction_chunks, streams


class PredictionStore:
    def __init__(self, database: Database, stream: int, fingerprint: str, baseline: str) -> None:
        self._database, self._id = database, stream
        self.fingerprint, self.baseline = fingerprint, baseline
        self.predictions = ChunkStore(database, PREDICTIONS, stream)

    def joined(self) -> dict[int, int | None]:
        """By day, when it was first joined, or None once it is final."""
        days = sa.select(outcomes.c.day, outcomes.c.open_since_ms).filter_by(stream=self._id)
        with self._database.read() as connection:
            return {each.day: each.open_since_ms for each in connection.execute(days)}

    def overwrite(
        self, term: LeaseTerm, days: Mapping[int, OutcomeCounts], horizon_days: int, now_ms: int
    ) -> None:
        blobs = {day: pack_outcomes(each) for day, each in days.items()}
        with term.write() as connection:
            version, _ = raise_version(connection, self._id)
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

    def close(self, term: LeaseTerm, days: Collection[int], last_mature_day: int) -> None:
        """Make these days final, and withdraw open ones that a longer wait has made too young."""
        ours = outcomes.c.stream == self._id
        young = outcomes.c.open_since_ms.is_not(None) & (outcomes.c.day > last_mature_day)
        with term.write() as connection:
            raise_version(connection, self._id)
            connection.execute(outcomes.delete().where(ours, young))
            for day in days:
                final = outcomes.update().values(open_since_ms=None)
                connection.execute(final.where(ours, outcomes.c.day == day))
                self.predictions.drop(connection, day)


def open_prediction_stores(database: Database, model: str, current: str) -> list[PredictionStore]:
    """The current baseline's, then those of retired ones that still hold predictions."""
    in_use = streams.c.fingerprint == current
    waiting = sa.exists().where(prediction_chunks.c.owner == streams.c.id)
    found = sa.select(*streams.c["id", "fingerprint", "baseline"]).filter_by(model=model)
    with database.read() as connection:
        rows = connection.execute(
            found.where(in_use | waiting).order_by(in_use.desc(), streams.c.id.desc())
        )
        return [PredictionStore(database, *row) for row in rows]
