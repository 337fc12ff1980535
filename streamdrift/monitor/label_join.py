"""Run one round of the label join over the store, in small steps and bounded memory.

A round overwrites every open day, so early, repeated and corrected labels need no special case.
"""

import math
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

MAX_SHARD_LABELS = 1_000_000  # more are joined in several passes, each for a shard of the loans
MAX_DAYS_AT_ONCE = 32

Shard = Callable[[Hashes], Mask]  # which of these loans a pass is for


class LabelJoin:
    """Joins one store of labels to the stored predictions of each baseline that shares it.

    Its generators yield after each range of chunks, so that the caller can read on, or stop.
    """

    def __init__(
        self,
        label_store: LabelStore,
        baselines: Mapping[PredictionStore, CompiledBaseline],
        policy: OutcomePolicy,
        cohort_days: int,
    ) -> None:
        self._label_store, self._labels = label_store, label_store.labels
        self._baselines, self._policy, self._cohort_days = baselines, policy, cohort_days
        self.unmatched: int | None = None

    def mature_rows(self, last_day: int) -> int:
        """Count the stored predictions of the days up to `last_day`."""
        mature = (store.predictions.ranges(last_day=last_day) for store in self._baselines)
        return sum(chunks.rows for ranges in mature for chunks in ranges)

    def round(
        self, term: LeaseTerm, policy: OutcomePolicy, last_day: int, now_ms: int
    ) -> Iterator[None]:
        """Join the days up to `last_day`, count the unmatched labels, and prune the old ones."""
        self._policy = policy
        for store in self._baselines:
            if store.predictions.ranges():  # a retired baseline without any may have been deleted
                yield from self._update_outcomes(term, store, last_day, now_ms)
        yield from self._count_unmatched(now_ms)
        yield from self._prune_labels(term, last_day)

    def _update_outcomes(
        self, term: LeaseTerm, store: PredictionStore, last_day: int, now_ms: int
    ) -> Iterator[None]:
        """Join one baseline's open days, newest first, and close those that can change no more."""
        open_since = store.open_since_by_day()
        whole_from = self._label_store.watermark().whole_from_day
        ranges = store.predictions.ranges(last_day=last_day)
        days = {chunks.day for chunks in ranges}
        too_late = {day for day in days if day < whole_from or open_since.get(day, now_ms) is None}
        newest_first = sorted(days - too_late, reverse=True)
        for start in range(0, len(newest_first), MAX_DAYS_AT_ONCE):
            group = newest_first[start : start + MAX_DAYS_AT_ONCE]
            found = yield from self._join(store, [each for each in ranges if each.day in group])
            store.save_outcomes(term, found, self._policy.dated_horizon_days, now_ms)

        # A backfilled day stays open as long as a live one: its labels may still be on the way.
        opened_by = now_ms - self._cohort_days * DAY
        left_cohort = (day for day in days if day <= last_day - self._cohort_days)
        final = {day for day in left_cohort if (open_since.get(day) or now_ms) <= opened_by}
        store.close_days(term, final | too_late, last_day)

    def _join(
        self, store: PredictionStore, ranges: Sequence[ChunkRange]
    ) -> Generator[None, None, dict[int, OutcomeCounts]]:
        """Return the outcomes of these predictions by day, in one pass for each shard."""
        days: dict[int, OutcomeCounts] = {}
        stored = self._labels.ranges()
        for in_shard in _shards(stored):
            labels = yield from self._read_shard(stored, in_shard, Labels.under_both_hashes)
            label_index = LabelIndex(labels, self._policy)
            del labels
            for chunks in ranges:
                rows = store.predictions.read(chunks)
                rows = rows.where(in_shard(rows.loans))
                codes = label_index.outcome_codes(rows.loans, rows.times)
                found = OutcomeCounts.of(self._baselines[store], rows, codes)
                days[chunks.day] = days[chunks.day] + found if chunks.day in days else found
                yield
            del label_index  # before the next is built
        return days

    def _read_shard(
        self,
        ranges: Sequence[ChunkRange],
        in_shard: Shard,
        prepare: Callable[[Labels], Labels] = lambda labels: labels,
    ) -> Generator[None, None, Labels]:
        parts = [Labels.none()]
        for chunks in ranges:
            labels = prepare(self._labels.read(chunks))
            parts.append(labels.where(in_shard(labels.loans)))
            yield
        return Labels.join(parts)

    def _count_unmatched(self, now_ms: int) -> Iterator[None]:
        """Count the recent labels without a prediction. An older one's may rightly be deleted."""
        recent = self._labels.ranges(first_day=now_ms // DAY - self._cohort_days + 1)
        unmatched = 0
        for in_shard in _shards(recent):
            unmatched += yield from self._unmatched(recent, in_shard)
        self.unmatched = unmatched

    def _unmatched(
        self, ranges: Sequence[ChunkRange], in_shard: Shard
    ) -> Generator[None, None, int]:
        """Count the labels of one shard whose loan has no stored prediction."""
        labels = yield from self._read_shard(ranges, in_shard)
        # Each is (distinct loans,). A loan's count of labels becomes 0 once its prediction is seen.
        loans, first, counts = np.unique(labels.loans, return_index=True, return_counts=True)
        padded = np.flatnonzero(labels.padded[first] != NO_ID)  # see `Labels.under_both_hashes`
        by_padding = padded[labels.padded[first[padded]].argsort()]
        padded_loans = labels.padded[first[by_padding]]
        del labels, first
        if not loans.size:
            return 0
        for store in self._baselines:
            for scored in map(store.predictions.loans, store.predictions.ranges()):
                at, found = find(loans, scored[in_shard(scored)])
                counts[at[found]] = 0
                at, found = find(padded_loans, scored)
                counts[by_padding[at[found]]] = 0
                yield
        return int(counts.sum())

    def _prune_labels(self, term: LeaseTerm, last_day: int) -> Iterator[None]:
        """Delete the labels that no open day can need.

        They expire by when they arrived, so backfilled labels wait for their predictions too.
        """
        kept = (chunks.day for store in self._baselines for chunks in store.predictions.ranges())
        oldest = min([last_day - self._cohort_days, *kept])
        old = self._labels.ranges(last_day=oldest - self._policy.max_wait_days - 2)
        # A loan that has ever defaulted keeps all its labels, since it may still be in default.
        defaulted = np.empty(0, np.uint64)
        if self._policy.dated:
            for labels in map(self._labels.read, old):
                defaulted = np.union1d(defaulted, labels.loans[labels.bad])
                yield
        for chunks in old:
            labels = self._labels.read(chunks)
            _, by_hash = find(defaulted, labels.loans)
            _, by_padded_hash = find(defaulted, labels.padded)
            needed = labels.where(by_hash | by_padded_hash)
            if len(needed) < len(labels):
                whole_from = max(oldest, self._label_store.watermark().whole_from_day)
                self._label_store.prune(term, chunks, needed, whole_from)
            yield


def _shards(labels: Sequence[ChunkRange]) -> Iterator[Shard]:
    """Split the loans by hash into enough shards for each one's labels to fit in memory."""
    count = max(1, math.ceil(sum(chunks.rows for chunks in labels) / MAX_SHARD_LABELS))
    return (partial(_in_shard, count, number) for number in range(count))


def _in_shard(count: int, number: int, loans: Hashes) -> Mask:
    return np.asarray(loans % np.uint64(count) == number)
