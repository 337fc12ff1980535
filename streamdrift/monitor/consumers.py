"""What is stored of each kind of topic: counts and predictions, or labels."""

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
PIECE_VALUES = 30_000  # decoded at once; more would overflow the processor's cache
BATCH_LABELS = 50_000


class EventConsumer(TopicConsumer):
    def __init__(self, model: ConfiguredModel, client: Client, stream: PaneStore) -> None:
        values = len(model.reference.layout.features) + 4
        # A commit costs more for a wide model, which therefore holds more values between two.
        most = min(4 * BATCH_VALUES // values, max(BATCH_VALUES // values, 16_000))
        self._piece = max(PIECE_VALUES // values, 125)
        super().__init__(
            model.config.name,
            model.config.topic,
            client,
            stream.offsets,
            most,
            EVENT_REJECTS_SPAN_MS,
        )
        self._model, self.store, self._schedule = model, stream, model.schedule
        self.decoder = EventDecoder(model.reference, model.config)

    def _start_over(self) -> None:
        self._held: list[DecodedEvents] = []
        with self.store.reader() as reader:
            self._newest_ms = reader.progress.newest_ms if reader.progress else 0

    def _hold(self, records: Records, now_ms: int) -> None:
        for start in range(0, len(records.messages), self._piece):
            piece = slice(start, start + self._piece)
            decoded = self.decoder.decode(
                records.messages[piece], records.timestamps[piece], now_ms
            )
            self._held.append(decoded)

    def _store(self, move: OffsetCommit, now_ms: int) -> None:
        held, self._held = self._held, []
        times = np.concatenate([np.empty(0, np.int64), *(each.times for each in held)])
        advance, expired = Checkpoint(**vars(move)), 0
        if times.size:
            reference, config = self._model.reference, self._model.config
            newest = self._newest_ms = max(self._newest_ms, int(times.max()))
            batch = EventBatch.join([each.batch for each in held])
            advance = replace(
                advance,
                panes=self._schedule.split(reference.layout, batch, times, newest),
                newest_ms=int(times.max()),
                arrived_ms=now_ms,
                oldest=self._schedule.oldest(newest),
            )
            if config.labels:
                kept = Predictions.of(reference, batch, times)
                advance = replace(advance, predictions=kept.by_day(config.timezone))
            expired = int((times < self._schedule.history_start(newest)).sum())
        self.store.commit(advance)

        corrected = sum(each.corrected for each in held)
        if corrected and not self.totals["time_corrected_total"]:
            self._warn(LOCAL_TIME_ADVICE)
        rejected = sum((each.rejected for each in held), Counter[str]())
        self._count_messages(times.size, rejected, now_ms)
        self.totals.update(
            events_total=times.size,
            expired_total=expired,
            filtered_total=sum(each.filtered for each in held),
            time_corrected_total=corrected,
        )

    def _problems_in(self, sample: Sequence[bytes | None]) -> list[str]:
        opened = sample_of(sample, self.decoder.frames)
        return field_problems(opened, self._model.reference, self._model.config)


class LabelConsumer(TopicConsumer):
    def __init__(
        self, model: str, topic: str, decoder: LabelDecoder, client: Client, feed: LabelStore
    ) -> None:
        super().__init__(
            f"{model}, labels", topic, client, feed.offsets, BATCH_LABELS, LABEL_REJECTS_SPAN_MS
        )
        self._decoder, self.store = decoder, feed

    def _start_over(self) -> None:
        self._held: list[tuple[Labels, Counter[str]]] = []

    def _hold(self, records: Records, now_ms: int) -> None:
        self._held.append(self._decoder.decode(records.messages, records.timestamps, now_ms))

    def _store(self, move: OffsetCommit, now_ms: int) -> None:
        held, self._held = self._held, []
        labels = Labels.join([Labels.none(), *(labels for labels, _ in held)])
        self.store.commit(move, labels, now_ms // DAY)
        rejected = sum((rejected for _, rejected in held), Counter[str]())
        self._count_messages(len(labels), rejected, now_ms)
        self.totals["labels_total"] += len(labels)

    def _problems_in(self, sample: Sequence[bytes | None]) -> list[str]:
        return label_field_problems(sample_of(sample, self._decoder.frames), self._decoder.fields)
