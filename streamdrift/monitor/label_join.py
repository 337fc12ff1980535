"""One round of the label join over the store, in small steps and bounded memory.

A round overwrites every open day, so early, repeated and corrected labels need no special case.
"""

from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from functools import partial

import numpy as np

from streamdrift.core.baseline.compiled import CompiledBaseline
from streamdrift.core.outcomes.counts import OutcomeCounts
from streamdrift.core.outcomes.join import LabelIndex, find
from streamdrift.core.outcomes.labels import Labels
from streamdrift.core.outcomes.policy import OutcomePolicy
from streamdrift.core.values.arrays import Mask
from streamdrift.core.values.loans import NO_ID, Hashes
from streamdrift.core.values.times import DAY
from streamdrift.store.chunks import ChunkRange
from streamdrift.store.labels import LabelStore
from streamdrift.store.lease import LeaseTerm
from streamdrift.store.predictions import PredictionStore

SHARD_LABELS = 1_000_000  # more than this are joined in several passes, each for a share of loans
DAYS_AT_ONCE = 32

Shard = Callable[[Hashes], Mask]  # which of these loans a pass is for


class LabelJoin:
    def __init__(
        self,
        feed: LabelStore,
        books: Mapping[PredictionStore, CompiledBaseline],
        policy: OutcomePolicy,
        cohort_days: int,
    ) -> None:
        self._feed, self._books, self._policy = feed, books, policy
        self._cohort_days = cohort_days
        self.unmatched: int | None = None

    def mature_rows(self, last_day: int) -> int:
        pieces = (
            piece for book in self._books for piece in book.predictions.pieces(last_day=last_day)
        )
        return sum(piece.rows for piece in pieces)

    def round(
        self, term: LeaseTerm, policy: OutcomePolicy, last_day: int, now_ms: int
    ) -> Iterator[None]:
        """Yields between steps, so that the caller can read on, or stop."""
        self._policy = policy
        for book in self._books:
            if book.predictions.pieces():  # a retired baseline without any may have been deleted
                yield from self._settle(term, book, last_day, now_ms)
        yield from self._count_unmatched(now_ms)
        yield from self._prune_labels(term, last_day)

    def _settle(
        self, term: LeaseTerm, book: PredictionStore, last_day: int, now_ms: int
    ) -> Iterator[None]:
        joined, whole_from = book.joined(), self._feed.heard().whole_from_day
        pieces = book.predictions.pieces(last_day=last_day)
        days = {piece.day for piece in pieces}
        too_late = {day for day in days if day < whole_from or joined.get(day, now_ms) is None}
        newest_first = sorted(days - too_late, reverse=True)
        for at in range(0, len(newest_first), DAYS_AT_ONCE):
            some = newest_first[at : at + DAYS_AT_ONCE]
            found = yield from self._join(book, [each for each in pieces if each.day in some])
            book.overwrite(term, found, self._policy.dated_horizon_days, now_ms)

        # A backfilled day stays open as long as a live one: its labels may still be on the way.
        opened_by = now_ms - self._cohort_days * DAY
        left_cohort = (day for day in days if day <= last_day - self._cohort_days)
        final = {day for day in left_cohort if (joined.get(day) or now_ms) <= opened_by}
        book.close(term, final | too_late, last_day)

    def _join(
        self, book: PredictionStore, pieces: Sequence[ChunkRange]
    ) -> Generator[None, None, dict[int, OutcomeCounts]]:
        days: dict[int, OutcomeCounts] = {}
        stored = self._feed.labels.pieces()
        for in_shard in _shards(stored):
            labels = yield from self._labels(stored, in_shard, Labels.under_both_hashes)
            label_index = LabelIndex(labels, self._policy)
            del labels
            for piece in pieces:
                rows = book.predictions.read(piece)
                rows = rows.where(in_shard(rows.loans))
                found = OutcomeCounts.of(
                    self._books[book], rows, label_index.outcome_codes(rows.loans, rows.times)
                )
                days[piece.day] = days[piece.day] + found if piece.day in days else found
                yield
            del label_index  # before the next is built
        return days

    def _labels(
        self,
        pieces: Sequence[ChunkRange],
        in_shard: Shard,
        prepare: Callable[[Labels], Labels] = lambda labels: labels,
    ) -> Generator[None, None, Labels]:
        parts = [Labels.none()]
        for piece in pieces:
            labels = prepare(self._feed.labels.read(piece))
            parts.append(labels.where(in_shard(labels.loans)))
            yield
        return Labels.join(parts)

    def _count_unmatched(self, now_ms: int) -> Iterator[None]:
        """Only among recent labels: an older one's prediction may rightly have been deleted."""
        recent = self._feed.labels.pieces(first_day=now_ms // DAY - self._cohort_days + 1)
        unmatched = 0
        for in_shard in _shards(recent):
            unmatched += yield from self._unmatched(recent, in_shard)
        self.unmatched = unmatched

    def _unmatched(
        self, pieces: Sequence[ChunkRange], in_shard: Shard
    ) -> Generator[None, None, int]:
        labels = yield from self._labels(pieces, in_shard)
        loans, first, counts = np.unique(labels.loans, return_index=True, return_counts=True)
        padded = np.flatnonzero(labels.padded[first] != NO_ID)  # see `Labels.under_both_hashes`
        by_padding = padded[labels.padded[first[padded]].argsort()]
        padded_loans = labels.padded[first[by_padding]]
        del labels, first
        for book in self._books if loans.size else ():
            for scored in map(book.predictions.loans, book.predictions.pieces()):
                at, found = find(loans, scored[in_shard(scored)])
                counts[at[found]] = 0
                at, found = find(padded_loans, scored)
                counts[by_padding[at[found]]] = 0
                yield
        return int(counts.sum())

    def _prune_labels(self, term: LeaseTerm, last_day: int) -> Iterator[None]:
        """Labels go by when they arrived, so backfilled ones wait for their predictions too."""
        kept_days = (piece.day for book in self._books for piece in book.predictions.pieces()[:1])
        oldest = min([last_day - self._cohort_days, *kept_days])
        old = self._feed.labels.pieces(last_day=oldest - self._policy.max_wait_days - 2)
        # A loan that has ever defaulted keeps its whole story: it may be in default still.
        defaulted = np.empty(0, np.uint64)
        for labels in map(self._feed.labels.read, old if self._policy.dated else ()):
            defaulted = np.union1d(defaulted, labels.loans[labels.bad])
            yield
        for piece in old:
            labels = self._feed.labels.read(piece)
            kept = labels.where(
                find(defaulted, labels.loans)[1] | find(defaulted, labels.padded)[1]
            )
            if len(kept) < len(labels):
                self._feed.thin(term, piece, kept, max(oldest, self._feed.heard().whole_from_day))
            yield


def _shards(labels: Sequence[ChunkRange]) -> Iterator[Shard]:
    count = max(1, -(-sum(piece.rows for piece in labels) // SHARD_LABELS))
    return (partial(_in_shard, count, number) for number in range(count))


def _in_shard(count: int, number: int, loans: Hashes) -> Mask:
    return np.asarray(loans % np.uint64(count) == number)
