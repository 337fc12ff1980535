"""From Kafka to the store, exactly once.

Nothing outlives a failure but the store. After any error the worker is connected again, which
drops the batch in hand and reads on from the stored offsets.
"""

import logging
from collections import Counter
from dataclasses import replace

import numpy as np

from streamdrift.api.model import Model
from streamdrift.core.counts import Batch
from streamdrift.core.snapshot import REJECTIONS
from streamdrift.core.times import LOCAL_TIME_ADVICE, MINUTE
from streamdrift.inputs.field_names import field_problems
from streamdrift.inputs.kafka.client import Client, Offsets, Topic
from streamdrift.inputs.messages import Decoded, Decoder
from streamdrift.store.stream import Advance, Stream

log = logging.getLogger("streamdrift")

BATCH_VALUES = 2_000_000
SAMPLE_MESSAGES = 200


def _resume_at(offset: int, topic: Topic, partition: int) -> int:
    """An offset past the end means that the broker lost its newest messages. The rest are counted.

    Only where topics have no id might it be a new topic, which must be read from its start.
    """
    earliest, end = topic.earliest[partition], topic.end[partition]
    return earliest if offset > end and not topic.id else max(earliest, min(offset, end))


class Worker:
    def __init__(self, model: Model, client: Client, stream: Stream) -> None:
        self._model, self._client, self._stream = model, client, stream
        self._decoder = Decoder(model.reference, model.config)
        self._ladder = model.ladder
        self._sample: list[bytes | None] = []
        self._sample_due_ms = 0
        self.totals: Counter[str] = Counter()
        self.rejected: Counter[str] = Counter()
        self.field_problems: list[str] = []
        self.lag_messages: int | None = None
        self.caught_up_ms: int | None = None  # everything sent before this moment is counted

    def connect(self, now_ms: int) -> None:
        self._held: list[Decoded] = []
        self._held_events = 0
        self._topic = topic = self._client.describe(self._model.config.topic)
        known = self._stream.offsets(topic.name)
        stored = known.get(topic.id, {})
        start = {
            partition: _resume_at(stored.get(partition, 0), topic, partition)
            for partition in topic.end
        }
        if start != stored:
            self._stream.commit(Advance(topic.name, topic.id, stored, start))
        if known and not stored:
            self._gap("the topic was deleted and made again")
        elif any(start.get(partition) != offset for partition, offset in stored.items()):
            self._gap("Kafka no longer holds the position that was reached")

        with self._stream.view() as view:
            self._newest_ms = view.progress.newest_ms if view.progress else 0
        self._client.read_from(topic.name, start)
        self._stored: Offsets = start
        self._positions: dict[int, int] = {}
        self._target = (now_ms, topic.end)
        self._note_progress(topic, now_ms)

    def _gap(self, cause: str) -> None:
        self.totals["gaps_total"] += 1
        self._warn(f"Events may have been missed: {cause}. Reading on from the nearest message.")

    def poll(self, timeout_s: float, now_ms: int) -> None:
        records = self._client.poll(timeout_s)
        if records.messages:
            # The clock was read before the wait, which is far inside the allowance for skew.
            self._held.append(self._decoder.decode(records.messages, records.stamps, now_ms))
            self._held_events += len(records.messages)
            if now_ms >= self._sample_due_ms:
                self._sample += records.messages[: SAMPLE_MESSAGES - len(self._sample)]
        self._positions.update(records.positions)

    @property
    def full(self) -> bool:
        return self._held_events * (len(self._model.reference.grid.features) + 4) >= BATCH_VALUES

    def commit(self, now_ms: int) -> None:
        # Asked after reading, so that messages of a re-created topic never land under the old id.
        topic = self._client.describe(self._topic.name)
        if topic.id != self._topic.id:
            self.connect(now_ms)
            return
        moved = {p: at for p, at in self._positions.items() if at > self._stored[p]}
        if moved:
            self._store(Advance(topic.name, topic.id, self._stored, moved), now_ms)
            self._stored = {**self._stored, **moved}
            self._client.report(self._stored)
        self._check_fields(now_ms)
        if topic.end.keys() != self._stored.keys():
            self.connect(now_ms)
        else:
            self._note_progress(topic, now_ms)

    def _store(self, advance: Advance, now_ms: int) -> None:
        held, self._held, self._held_events = self._held, [], 0
        times = np.concatenate([np.empty(0, np.int64), *(each.times for each in held)])
        expired = 0
        if times.size:
            newest = self._newest_ms = max(self._newest_ms, int(times.max()))
            batch = Batch.join([each.batch for each in held])
            advance = replace(
                advance,
                panes=self._ladder.split(self._model.reference.grid, batch, times, newest),
                newest_ms=int(times.max()),
                arrived_ms=now_ms,
                oldest=self._ladder.oldest(newest),
            )
            expired = int((times < self._ladder.history_start(newest)).sum())
        self._stream.commit(advance)

        corrected = sum(each.corrected for each in held)
        if corrected and not self.totals["time_corrected_total"]:
            self._warn(LOCAL_TIME_ADVICE)
        rejected = sum((each.rejected for each in held), Counter[str]())
        for reason in sorted(rejected.keys() - self.rejected.keys()):
            self._warn(f"Rejecting messages as {reason}: {REJECTIONS[reason]}.")
        self.rejected += rejected
        self.totals.update(
            events_total=times.size,
            expired_total=expired,
            filtered_total=sum(each.filtered for each in held),
            time_corrected_total=corrected,
        )

    def _check_fields(self, now_ms: int) -> None:
        if not self._sample:
            return
        problems = field_problems(self._sample, self._model.reference, self._model.config)
        for problem in problems:
            if problem not in self.field_problems:
                self._warn(problem)
        self.field_problems, self._sample, self._sample_due_ms = problems, [], now_ms + MINUTE

    def _note_progress(self, topic: Topic, now_ms: int) -> None:
        """Lag is never zero under steady traffic, so compare with the ends of a moment ago."""
        self.lag_messages = sum(max(0, end - self._stored[p]) for p, end in topic.end.items())
        sampled_ms, ends = self._target
        if all(self._stored[partition] >= end for partition, end in ends.items()):
            self.caught_up_ms = sampled_ms if self.lag_messages else now_ms
            self._target = (now_ms, topic.end)

    def _warn(self, problem: str) -> None:
        log.warning("%s: %s", self._model.config.name, problem)
