"""The loop of a label topic: read, commit, and decide when to join."""

from collections.abc import Callable, Hashable, Iterator, Mapping
from contextlib import suppress

import msgspec

from streamdrift.config.model import LabelsConfig
from streamdrift.core.baseline.compiled import CompiledBaseline
from streamdrift.core.outcomes.maturity import last_mature_day
from streamdrift.core.outcomes.policy import OutcomePolicy
from streamdrift.core.report.health import ConsumerHealth, LabelStatus
from streamdrift.core.values.loans import Hashes
from streamdrift.core.values.times import HOUR, SECOND
from streamdrift.inputs.baseline_file import loads
from streamdrift.inputs.formats.labels import LabelDecoder
from streamdrift.inputs.kafka.client import Client
from streamdrift.inputs.kafka.group import JoinGroup
from streamdrift.models import ConfiguredModel
from streamdrift.monitor.consumers import LabelConsumer
from streamdrift.monitor.label_join import LabelJoin
from streamdrift.monitor.label_survey import LabelSurvey
from streamdrift.monitor.loop import POLL_MS, TopicLoop
from streamdrift.store.database import Database
from streamdrift.store.labels import LabelStore, LabelWatermark
from streamdrift.store.lease import Lease, LeaseTerm
from streamdrift.store.predictions import PredictionStore, open_prediction_stores

PAUSE_INTERVALS = 3  # without a change, before a round of the join starts
MAX_PAUSE_WAIT_MS = HOUR
REST_PER_WORK = 20  # the rest after a round, as a multiple of the time that it took
FREE_WORK_MS = 2 * SECOND  # so much of a round needs no rest


class LabelLoop(TopicLoop):
    """Stores one topic's labels. On the lease holder it also joins them, between its reads."""

    status: LabelStatus  # set by `start`, as is the next
    _watermark: LabelWatermark

    def __init__(
        self,
        config: LabelsConfig,
        policy: OutcomePolicy,
        consumer: LabelConsumer,
        baselines: Mapping[PredictionStore, CompiledBaseline],
        lease: Lease,
        interval_ms: int,
        clock_ms: Callable[[], int],
    ) -> None:
        super().__init__(consumer, lease, interval_ms, clock_ms)
        self._config, self.store = config, consumer.store
        self._label_join = LabelJoin(self.store, baselines, policy, config.cohort.max_days)
        self._survey = LabelSurvey(self.store, policy)
        self._round: Iterator[None] | None = None  # the remaining steps of the join in progress
        # A round's inputs are summed up in a tuple, to see whether they have changed.
        self._seen_inputs: Hashable = None  # at the last evaluation
        self._joined_inputs: Hashable = None  # at the start of the last complete round
        self._joined_day = 0  # the last mature day in that round
        self._rest_until_ms = 0  # no round repeats those days before then
        self._changed_ms = self._waiting_since_ms = clock_ms()

    def start(self) -> None:
        """Connect to the topic, and publish the first status."""
        super().start()
        self._watermark = self.store.watermark()
        self._refresh()

    def step(self, wait_ms: int = POLL_MS) -> float:
        """Take one step of the join, if a round is in progress, and then one of reading."""
        if self._round:
            steps, self._round = self._round, None  # a round that fails or ends is not put back
            with self._catching_failure("joining"), suppress(StopIteration):
                next(steps)
                self._round = steps
        return super().step(0 if self._round else wait_ms)

    def defaults_hashed_with_zeros(self) -> Iterator[Hashes]:
        """Yield, range by range, the defaulted loans that state format 2 stored."""
        if self._survey.policy.dated:
            for chunks in self.store.labels.ranges():
                yield self.store.labels.read(chunks).defaults_hashed_with_zeros()

    @property
    def joining(self) -> bool:
        return self._round is not None

    @property
    def _progress_ms(self) -> int:
        return self._watermark.dated_ms if self._survey.policy.dated else self._watermark.sent_ms

    def _publish(self) -> None:
        consumer, watermark, now = self._consumer, self._watermark, self._clock_ms()
        max_silence = self._config.max_silence
        health = ConsumerHealth(
            totals=dict(consumer.totals),
            rejected=dict(consumer.rejected),
            recent=consumer.recent.counts(now),
            lag_messages=self._lag_messages,
            caught_up=self._caught_up(now),
            silence_ms=max(0, now - (watermark.sent_ms or watermark.begun_ms)),
            max_silence_ms=max_silence.ms if max_silence else self._survey.max_silence_ms,
            problems=(*self._failures.values(), *consumer.field_problems),
        )
        unmatched = self._label_join.unmatched if self._term else None
        self.status = LabelStatus(self._config.topic, health, self._progress_ms, unmatched)

    def _evaluate(self) -> None:
        """Start a round of the join if this replica holds the lease and one is due."""
        self._watermark, now = self.store.watermark(), self._clock_ms()
        self._survey.refresh()
        if not self._term:
            self._round = self._joined_inputs = None
            self._waiting_since_ms = now
            self._recovered("joining")
        elif self._caught_up(now) and not self._round:
            until_ms = self._consumer.caught_up_ms or 0
            last_day = last_mature_day(self._survey.policy, until_ms, self._progress_ms + 1)
            mature_rows = self._label_join.mature_rows(last_day)
            # The hour is an input, because what may be pruned changes with the clock alone.
            inputs = (self._watermark.labels, last_day, mature_rows, now // HOUR)
            rested = last_day != self._joined_day or now >= self._rest_until_ms
            if self._ready(inputs, now) and rested:
                self._round = self._join(self._term, inputs, last_day, now)

    def _ready(self, inputs: Hashable, now: int) -> bool:
        """Tell whether the inputs have changed since the last round, and have now paused.

        The first label of a backlog brings the topic's progress up to date while the rest are still
        to come, so a round must wait for them. A topic that never pauses is joined once an hour.
        """
        if inputs == self._joined_inputs:
            self._waiting_since_ms = now
            return False
        if inputs != self._seen_inputs or self._lag_messages != 0:
            if now - self._changed_ms > MAX_PAUSE_WAIT_MS:
                self._waiting_since_ms = now
            self._seen_inputs, self._changed_ms = inputs, now
        paused = now - self._changed_ms >= PAUSE_INTERVALS * self._interval_ms
        return paused or now - self._waiting_since_ms >= MAX_PAUSE_WAIT_MS

    def _join(
        self, term: LeaseTerm, inputs: Hashable, last_day: int, started_ms: int
    ) -> Iterator[None]:
        """Run one round step by step, and then record what it covered."""
        yield from self._label_join.round(term, self._survey.policy, last_day, started_ms)
        self._recovered("joining")
        self._joined_inputs, self._joined_day = inputs, last_day
        self._waiting_since_ms = now = self._clock_ms()
        self._rest_until_ms = now + REST_PER_WORK * (now - started_ms - FREE_WORK_MS)


def open_label_loops(
    model: ConfiguredModel,
    connect: Callable[[], Client],
    join: JoinGroup | None,
    database: Database,
    lease: Lease,
    interval_ms: int,
    clock_ms: Callable[[], int],
) -> list[LabelLoop]:
    """Open the model's label stores, and return a loop for each, not yet started.

    The current baseline's comes first. A retired baseline shares it, unless "bad" meant something
    else there.
    """
    name, config, zone = model.name, model.config.labels, model.config.timezone
    if not config:
        return []
    loops, policy = [], config.policy(zone)
    for meaning, baselines in _by_meaning(model, database).items():
        baseline = next(iter(baselines.values())).baseline
        decoder = LabelDecoder(baseline, config, zone)
        reading = msgspec.json.encode([decoder.fields, baseline.label]).decode()
        store = LabelStore.open(database, name, meaning, reading, clock_ms())
        consumer = LabelConsumer(name, config.topic, decoder, connect(), store)
        if join:  # each store needs every partition, and so a group of its own
            current = any(each.fingerprint == model.reference.fingerprint for each in baselines)
            consumer.member = join(config.topic, ".labels" if current else f".labels-{store.id}")
        loops.append(LabelLoop(config, policy, consumer, baselines, lease, interval_ms, clock_ms))
    return loops


def _by_meaning(
    model: ConfiguredModel, database: Database
) -> dict[str, dict[PredictionStore, CompiledBaseline]]:
    """Group the model's baselines that have predictions to join by what they mean by "bad"."""
    by_meaning: dict[str, dict[PredictionStore, CompiledBaseline]] = {}
    for store in open_prediction_stores(database, model.config.name, model.reference.fingerprint):
        reference = model.reference
        if store.fingerprint != reference.fingerprint:
            source = "A retired baseline in the state database"
            reference = CompiledBaseline.of(*loads(store.baseline.encode(), source))
        label = reference.baseline.label
        assert label  # or no prediction would have been kept
        meaning = msgspec.json.encode([label.column, label.bad]).decode()
        by_meaning.setdefault(meaning, {})[store] = reference
    return by_meaning
