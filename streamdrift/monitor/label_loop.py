"""A label topic's loop: read, commit, and decide when to join."""

from collections.abc import Callable, Hashable, Iterator, Mapping

import msgspec

from streamdrift.config.model import LabelsConfig
from streamdrift.core.baseline.compiled import CompiledBaseline
from streamdrift.core.outcomes.maturity import last_mature_day
from streamdrift.core.outcomes.policy import OutcomePolicy
from streamdrift.core.report.health import Health, LabelStatus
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

PAUSE_INTERVALS = 3
LONGEST_WAIT = HOUR
REST_PER_WORK = 20  # after a round, before the same days are joined again
QUICK_MS = 2 * SECOND  # so much work needs no rest


class LabelLoop(TopicLoop):
    status: LabelStatus  # set by `start`, as is the next
    _heard: LabelWatermark

    def __init__(
        self,
        config: LabelsConfig,
        policy: OutcomePolicy,
        consumer: LabelConsumer,
        books: Mapping[PredictionStore, CompiledBaseline],
        lease: Lease,
        interval_ms: int,
        clock_ms: Callable[[], int],
    ) -> None:
        super().__init__(consumer, lease, interval_ms, clock_ms)
        self._config, self._feed = config, consumer.store
        self._label_join = LabelJoin(self._feed, books, policy, config.cohort.max_days)
        self._survey = LabelSurvey(self._feed, policy)
        self._round: Iterator[None] | None = None
        self._seen: Hashable = None
        self._joined: Hashable = None
        self._joined_day = self._rested_ms = 0
        self._changed_ms = self._settled_ms = clock_ms()

    def start(self) -> None:
        """Connect to the topic, and publish the first status."""
        super().start()
        self._heard = self._feed.heard()
        self._refresh()

    def step(self, wait_ms: int = POLL_MS) -> float:
        if running := self._round:
            self._round = None  # a round that fails is dropped, and a later one starts afresh
            with self._surviving("joining"):
                self._round = None if next(running, True) else running
        return super().step(0 if self._round else wait_ms)

    @property
    def feed_id(self) -> int:
        return int(self._feed.id)

    def defaults_hashed_with_zeros(self) -> Iterator[Hashes]:
        """Yield, piece by piece, the defaulted loans that state format 2 stored."""
        for piece in self._feed.labels.pieces() if self._survey.policy.dated else ():
            yield self._feed.labels.read(piece).defaults_hashed_with_zeros()

    @property
    def joining(self) -> bool:
        return self._round is not None

    @property
    def _progress_ms(self) -> int:
        return self._heard.dated_ms if self._survey.policy.dated else self._heard.sent_ms

    def _publish(self) -> None:
        consumer, heard, now = self._consumer, self._heard, self._clock_ms()
        max_silence = self._config.max_silence
        health = Health(
            totals=dict(consumer.totals),
            rejected=dict(consumer.rejected),
            recent=consumer.recent.counts(now),
            lag_messages=self._lag_messages,
            caught_up=self._caught_up(now),
            silence_ms=max(0, now - (heard.sent_ms or heard.begun_ms)),
            max_silence_ms=max_silence.ms if max_silence else self._survey.max_silence_ms,
            problems=(*self._troubles.values(), *consumer.field_problems),
        )
        unmatched = self._label_join.unmatched if self._term else None
        self.status = LabelStatus(self._config.topic, health, self._progress_ms, unmatched)

    def _evaluate(self) -> None:
        self._heard, now = self._feed.heard(), self._clock_ms()
        self._survey.refresh()
        if not (term := self._term):
            self._round = self._joined = None
            self._settled_ms = now
            self._recovered("joining")
        elif self._caught_up(now) and not self._round:
            until_ms = self._consumer.caught_up_ms or 0
            last_day = last_mature_day(self._survey.policy, until_ms, self._progress_ms + 1)
            # The hour is in it, because what may be pruned changes with the clock alone.
            state = (
                self._heard.labels,
                last_day,
                self._label_join.mature_rows(last_day),
                now // HOUR,
            )
            if self._ready(state, now) and (last_day != self._joined_day or now >= self._rested_ms):
                self._round = self._join(term, state, last_day, now)

    def _ready(self, state: Hashable, now: int) -> bool:
        """Wait for a pause: the first label of a backlog brings the topic's progress up to date,
        while the rest are still to come. A topic that never pauses is joined once an hour.
        """
        if state == self._joined:
            self._settled_ms = now
            return False
        if state != self._seen or self._lag_messages != 0:
            if now - self._changed_ms > LONGEST_WAIT:
                self._settled_ms = now
            self._seen, self._changed_ms = state, now
        paused = now - self._changed_ms >= PAUSE_INTERVALS * self._interval_ms
        return paused or now - self._settled_ms >= LONGEST_WAIT

    def _join(
        self, term: LeaseTerm, state: Hashable, last_day: int, started_ms: int
    ) -> Iterator[None]:
        yield from self._label_join.round(term, self._survey.policy, last_day, started_ms)
        self._recovered("joining")
        self._joined, self._joined_day, self._settled_ms = state, last_day, self._clock_ms()
        work_ms = self._settled_ms - started_ms
        self._rested_ms = self._settled_ms + REST_PER_WORK * (work_ms - QUICK_MS)


def open_label_loops(
    model: ConfiguredModel,
    connect: Callable[[], Client],
    join: JoinGroup | None,
    database: Database,
    lease: Lease,
    interval_ms: int,
    clock_ms: Callable[[], int],
) -> list[LabelLoop]:
    """The current baseline's loop first. A retired one shares it, unless `bad` meant otherwise."""
    name, config, zone = model.name, model.config.labels, model.config.timezone
    if not config:
        return []
    loops = []
    for meaning, books in _by_meaning(model, database).items():
        baseline = next(iter(books.values())).baseline
        decoder = LabelDecoder(baseline, config, zone)
        reading = msgspec.json.encode([decoder.fields, baseline.label]).decode()
        store = LabelStore.open(database, name, meaning, reading, clock_ms())
        consumer = LabelConsumer(name, config.topic, decoder, connect(), store)
        if join:  # each store needs every partition, and so a group of its own
            current = any(book.fingerprint == model.reference.fingerprint for book in books)
            consumer.member = join(config.topic, ".labels" if current else f".labels-{store.id}")
        policy = config.policy(zone)
        loops.append(LabelLoop(config, policy, consumer, books, lease, interval_ms, clock_ms))
    return loops


def _by_meaning(
    model: ConfiguredModel, database: Database
) -> dict[str, dict[PredictionStore, CompiledBaseline]]:
    """Group the model's baselines that have predictions to join by what they mean by "bad"."""
    by_meaning: dict[str, dict[PredictionStore, CompiledBaseline]] = {}
    for book in open_prediction_stores(database, model.config.name, model.reference.fingerprint):
        current = book.fingerprint == model.reference.fingerprint
        stored = (book.baseline.encode(), "A retired baseline in the state database")
        reference = model.reference if current else CompiledBaseline.of(*loads(*stored))
        label = reference.baseline.label
        assert label  # or no prediction would have been kept
        meaning = msgspec.json.encode([label.column, label.bad]).decode()
        by_meaning.setdefault(meaning, {})[book] = reference
    return by_meaning
