"""Decode a topic's messages into a model's events: filtered, timed and as columns."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from msgspec import UNSET

from streamdrift.config.model import ModelConfig
from streamdrift.core.baseline.compiled import CompiledBaseline
from streamdrift.core.histogram.summary import EventBatch
from streamdrift.core.values import parsing, times
from streamdrift.core.values.arrays import Ints
from streamdrift.core.values.loans import Hashes, hash_ids_as_stored
from streamdrift.inputs.formats.frames import TopicDecoder
from streamdrift.inputs.formats.protocol import Columns, WantedFields

MAX_USUAL_RARE_CATEGORIES = 1000  # of a feature, that the fast JSON path is told to expect


def where_tests(model: ModelConfig) -> dict[str, Callable[[object], bool]]:
    """Return a test for each `where` field. Values compare as categories, but NA is not null."""

    def key(value: object) -> object:
        return parsing.category(value) or value

    def test(wanted: set[object]) -> Callable[[object], bool]:
        return lambda value: not isinstance(value, list | dict) and key(value) in wanted

    return {name: test(set(map(key, wanted))) for name, wanted in model.where.items()}


@dataclass(frozen=True)
class DecodedEvents:
    """The events of one poll that are to be counted, and what became of the other messages."""

    batch: EventBatch
    times: Ints  # shape (events,), in epoch ms
    rejected: Counter[str]  # by reason
    filtered: int  # messages that did not match `where`
    corrected: int  # events whose stated time was replaced by Kafka's


class EventDecoder:
    """Decodes one model's events."""

    def __init__(self, compiled: CompiledBaseline, model: ModelConfig) -> None:
        self._layout = compiled.layout
        self._time, self._id = compiled.baseline.time, compiled.baseline.id
        self._zone = model.timezone
        self.hashed_with_zeros: Hashes = np.empty(0, np.uint64)  # see `hash_ids_as_stored`
        self._where = where_tests(model)
        names = [*(each.name for each in self._layout.features), *self._where, self._time, self._id]
        wanted = WantedFields(
            # An absent time falls back on Kafka's timestamp, but a null one is rejected.
            defaults={name: UNSET if name == self._time else None for name in names if name},
            numeric={feature.name for feature in self._layout.numeric},
            usual_texts={
                feature.name: feature.categories + feature.others[:MAX_USUAL_RARE_CATEGORIES]
                for feature in self._layout.categorical
            },
            features_at=model.features_at,
            where=model.where,
        )
        self.frames = TopicDecoder(wanted, model.schema_registry)

    def decode(
        self, messages: Sequence[bytes | None], timestamps: Ints, now_ms: int
    ) -> DecodedEvents:
        """Decode one poll. `timestamps` are Kafka's, with shape (messages,)."""
        columns, rejections = self.frames.decode(messages)
        rejected = Counter(rejections[index] for index in sorted(rejections))
        timestamps = np.delete(timestamps, list(rejections))
        matching = np.ones(timestamps.size, dtype=bool)
        for name, accepts in self._where.items():
            matching &= np.fromiter(map(accepts, columns[name]), bool)
        resolved = times.resolve_event_times(
            self._stated_times(columns, timestamps.size), timestamps, now_ms
        )
        rejected["bad_time"] += int((matching & resolved.unreadable).sum())
        rejected["future_time"] += int((matching & resolved.future).sum())
        counted = matching & ~resolved.unreadable & ~resolved.future

        batch = self._batch(columns, timestamps.size)
        return DecodedEvents(
            batch=batch.where(counted),
            times=resolved.times[counted],
            rejected=+rejected,
            filtered=int((~matching).sum()),
            corrected=int((counted & resolved.corrected).sum()),
        )

    def _stated_times(self, columns: Columns, size: int) -> Ints:
        """Return each message's own time in epoch ms, or ABSENT_TIME or UNREADABLE_TIME."""
        if self._time is None:
            return np.full(size, times.ABSENT_TIME)
        column = columns[self._time]
        stated = times.instants(column, self._zone)
        if (stated == times.UNREADABLE_TIME).any():
            stated[[value is UNSET for value in column]] = times.ABSENT_TIME
        return stated

    def _batch(self, columns: Columns, size: int) -> EventBatch:
        numbers = np.empty((len(self._layout.numeric), size))
        for index, feature in enumerate(self._layout.numeric):
            numbers[index] = parsing.numbers(columns[feature.name])
        loans = np.zeros(size, dtype=np.uint64)
        if self._id:
            loans = hash_ids_as_stored(columns[self._id], self.hashed_with_zeros)
        categories = [columns[feature.name] for feature in self._layout.categorical]
        return self._layout.batch(numbers, categories, loans)
