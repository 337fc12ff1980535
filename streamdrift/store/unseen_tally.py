"""Keep an unseen category's name out of the panes until enough loans have shown it.

On thin traffic no single pane has that many loans, so they are tallied across panes, by digest.
The name is stored with the event that completes the tally and with every later one. A window that
holds enough loans to show the name always holds one of those events.

Each pane size has its own tally, because every event is written once for each size.
"""

from dataclasses import replace

import sqlalchemy as sa

from streamdrift.core.histogram.panes import Pane
from streamdrift.core.histogram.summary import Summary
from streamdrift.core.histogram.unseen import UnseenCategory
from streamdrift.core.values.times import DAY
from streamdrift.store.codec import TallyEntries, pack_tally, unpack_tally
from streamdrift.store.tables import unseen_tallies

MAX_TALLIED_CATEGORIES = 500  # for each feature; the one that was seen longest ago is forgotten

_ONE_STREAM = unseen_tallies.c.stream == sa.bindparam("s")
_ONE_TALLY = sa.and_(
    _ONE_STREAM,
    unseen_tallies.c.size_ms == sa.bindparam("size"),
    unseen_tallies.c.feature == sa.bindparam("f"),
)
_READ = sa.select(unseen_tallies.c.entries).where(_ONE_TALLY)
_DELETE = unseen_tallies.delete().where(_ONE_TALLY)
_PRUNE = unseen_tallies.delete().where(_ONE_STREAM, unseen_tallies.c.day < sa.bindparam("oldest"))


class UnseenTally:
    """One stream's tallies, for the length of a transaction that holds the stream's lock."""

    def __init__(self, connection: sa.Connection, stream_id: int) -> None:
        self._connection, self._id = connection, stream_id
        self._entries: dict[tuple[int, int], TallyEntries] = {}  # by pane size and feature

    def conceal(self, pane: Pane) -> Summary:
        """Tally the pane's new events, and return its counts without the names that are rare."""
        day = pane.index * pane.size_ms // DAY
        unseen = {}
        for (feature, digest), unseen_category in pane.counts.unseen.items():
            entries = self._entries_of(pane.size_ms, feature)
            nameless = replace(unseen_category, name=None)
            last_day, earlier = entries.pop(digest, (day, UnseenCategory(0, 0, frozenset())))
            total = earlier + nameless
            entries[digest] = (max(day, last_day), total)
            if len(entries) > MAX_TALLIED_CATEGORIES:
                del entries[next(iter(entries))]
            unseen[feature, digest] = unseen_category if total.may_be_named else nameless
        return replace(pane.counts, unseen=unseen)

    def save(self, oldest_day: int | None = None) -> None:
        """Write what changed, and forget the categories that were last seen before `oldest_day`."""
        # The tallies' days are in UTC, and may be one behind the model's own.
        first_kept = None if oldest_day is None else oldest_day - 1
        for (size_ms, feature), entries in self._entries.items():
            self._connection.execute(_DELETE, {"s": self._id, "size": size_ms, "f": feature})
            if first_kept is not None:
                entries = {key: each for key, each in entries.items() if each[0] >= first_kept}
            if entries:
                key = {"stream": self._id, "size_ms": size_ms, "feature": feature}
                day = max(last_day for last_day, _ in entries.values())
                row = {**key, "day": day, "entries": pack_tally(entries)}
                self._connection.execute(unseen_tallies.insert(), row)
        if first_kept is not None:
            self._connection.execute(_PRUNE, {"s": self._id, "oldest": first_kept})

    def _entries_of(self, size_ms: int, feature: int) -> TallyEntries:
        if (size_ms, feature) not in self._entries:
            blob = self._connection.scalar(_READ, {"s": self._id, "size": size_ms, "f": feature})
            self._entries[size_ms, feature] = {} if blob is None else unpack_tally(blob)
        return self._entries[size_ms, feature]
