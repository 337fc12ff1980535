"""The two kinds of consumer: of scored events, and of labels."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from streamdrift.core.histogram.summary import EventBatch
from streamdrift.core.outcomes.labels import Labels
from streamdrift.core.outcomes.predictions import Predictions
from streamdrift.core.report.health import EVENT_REJECTS_SPAN_MS, LABEL_REJECTS_SPAN_MS
from streamdrift.core.values.times import DAY, LOCAL_TIME_ADVICE
from streamdrift.inputs.formats.decoding import DecodedEvents, EventDecoder
from streamdrift.inputs.formats.field_names import field_problems, label_field_problems, sample_of
from streamdrift.inputs.formats.labels import LabelDecoder
from streamdrift.inputs.kafka.client import Client, Records
from streamdrift.models import ConfiguredModel
from streamdrift.monitor.consumer import TopicConsumer
from streamdrift.store.labels import LabelStore
from streamdrift.store.offsets import OffsetCommit
from streamdrift.store.panes import Checkpoint, PaneStore

BATCH_VALUES = 2_000_000
SLICE_VALUES = 30_000  # decoded at once; more would overflow the processor's cache
MAX_BATCH_LABELS = 50_000


class EventConsumer(TopicConsumer):
    """Counts a model's events into panes, and keeps their predictions if labels will follow."""

    rejects_span_ms = EVENT_REJECTS_SPAN_MS

    def __init__(self, model: ConfiguredModel, client: Client, store: PaneStore) -> None:
        values = len(model.reference.layout.features) + 4  # in each message
        # A commit costs more for a wide model, which therefore buffers more values between two.
        limit = min(4 * BATCH_VALUES // values, max(BATCH_VALUES // values, 16_000))
        super().__init__(model.name, model.config.topic, client, store.offsets, limit)
        self._model, self.store, self._schedule = model, store, model.schedule
        self._slice_messages = max(SLICE_VALUES // values, 125)
        self.decoder = EventDecoder(model.reference, model.config)

    def _discard_batch(self) -> None:
        self._batch: list[DecodedEvents] = []
        with self.store.reader() as reader:
            self._newest_ms = reader.progress.newest_ms if reader.progress else 0

    def _buffer(self, records: Records, now_ms: int) -> None:
        for start in range(0, len(records.messages), self._slice_messages):
            part = slice(start, start + self._slice_messages)
            messages, timestamps = records.messages[part], records.timestamps[part]
            self._batch.append(self.decoder.decode(messages, timestamps, now_ms))

    def _store(self, offsets: OffsetCommit, now_ms: int) -> None:
        decoded, self._batch = self._batch, []
        times = np.concatenate([np.empty(0, np.int64), *(each.times for each in decoded)])
        checkpoint, expired = Checkpoint(**vars(offsets)), 0
        if times.size:
            reference, config = self._model.reference, self._model.config
            newest = self._newest_ms = max(self._newest_ms, int(times.max()))
            events = EventBatch.join([each.batch for each in decoded])
            checkpoint = replace(
                checkpoint,
                panes=self._schedule.split(reference.layout, events, times, newest),
                newest_ms=int(times.max()),
                arrived_ms=now_ms,
                oldest=self._schedule.oldest(newest),
            )
            if config.labels:
                predictions = Predictions.of(reference, events, times)
                checkpoint = replace(checkpoint, predictions=predictions.by_day(config.timezone))
            expired = int((times < self._schedule.history_start(newest)).sum())
        self.store.commit(checkpoint)

        corrected = sum(each.corrected for each in decoded)
        if corrected and not self.totals["time_corrected_total"]:
            self._warn(LOCAL_TIME_ADVICE)
        rejected = sum((each.rejected for each in decoded), Counter[str]())
        self._count_messages(times.size, rejected, now_ms)
        self.totals.update(
            events_total=times.size,
            expired_total=expired,
            filtered_total=sum(each.filtered for each in decoded),
            time_corrected_total=corrected,
        )

    def _problems_in(self, sample: Sequence[bytes | None]) -> list[str]:
        opened = sample_of(sample, self.decoder.frames)
        return field_problems(opened, self._model.reference, self._model.config)


class LabelConsumer(TopicConsumer):
    """Stores a model's labels as they come. They are joined to predictions later."""

    rejects_span_ms = LABEL_REJECTS_SPAN_MS

    def __init__(
        self, model: str, topic: str, decoder: LabelDecoder, client: Client, store: LabelStore
    ) -> None:
        super().__init__(f"{model}, labels", topic, client, store.offsets, MAX_BATCH_LABELS)
        self._decoder, self.store = decoder, store

    def _discard_batch(self) -> None:
        self._batch: list[tuple[Labels, Counter[str]]] = []

    def _buffer(self, records: Records, now_ms: int) -> None:
        self._batch.append(self._decoder.decode(records.messages, records.timestamps, now_ms))

    def _store(self, offsets: OffsetCommit, now_ms: int) -> None:
        decoded, self._batch = self._batch, []
        labels = Labels.join([Labels.none(), *(labels for labels, _ in decoded)])
        self.store.commit(offsets, labels, now_ms // DAY)
        rejected = sum((rejected for _, rejected in decoded), Counter[str]())
        self._count_messages(len(labels), rejected, now_ms)
        self.totals["labels_total"] += len(labels)

    def _problems_in(self, sample: Sequence[bytes | None]) -> list[str]:
        return label_field_problems(sample_of(sample, self._decoder.frames), self._decoder.fields)
