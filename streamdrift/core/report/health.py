"""Describe how the monitor's own reading is going, and say what is wrong with it."""

from collections import Counter, deque
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from streamdrift.core.outcomes.cohort import Cohort
from streamdrift.core.report.wording import duration
from streamdrift.core.values.times import HOUR, MINUTE

COUNTERS = (
    "events_total",
    "filtered_total",
    "expired_total",
    "time_corrected_total",
    "gaps_total",
    "errors_total",
    "labels_total",
)

# The page and the Prometheus rules both warn if the rejects of the last span pass these limits.
EVENT_REJECTS_SPAN_MS = 15 * MINUTE
MAX_REJECTED_EVENTS = 0.01  # as a share of the events that were counted
MIN_REJECTS_TO_WARN = 10  # of events only, because a few labels may be all of the defaults
LABEL_REJECTS_SPAN_MS = HOUR
MAX_REJECTED_LABELS = 0.001


@dataclass(frozen=True)
class MessageCounts:
    """How many messages were accepted, and how many were rejected for each reason."""

    accepted: int = 0
    rejected: Counter[str] = field(default_factory=Counter)


class RecentMessages:
    """Counts one topic's messages over a sliding span of the caller's clock."""

    def __init__(self, span_ms: int) -> None:
        self._span_ms = span_ms
        self._commits: deque[tuple[int, MessageCounts]] = deque()  # with their times, oldest first
        self._accepted = 0
        self._rejected: Counter[str] = Counter()

    def add(self, counts: MessageCounts, now_ms: int) -> None:
        self._commits.append((now_ms, counts))
        self._accepted += counts.accepted
        self._rejected += counts.rejected

    def counts(self, now_ms: int) -> MessageCounts:
        """Forget the commits that are a span away, even if the clock went back. Sum the rest."""
        while self._commits and abs(now_ms - self._commits[0][0]) >= self._span_ms:
            _, expired = self._commits.popleft()
            self._accepted -= expired.accepted
            self._rejected -= expired.rejected
        return MessageCounts(self._accepted, self._rejected.copy())


@dataclass(frozen=True)
class ConsumerHealth:
    """How the consumer of one topic is doing. Totals are this process's own."""

    totals: Mapping[str, int] = field(default_factory=dict)  # by the names in COUNTERS
    rejected: Mapping[str, int] = field(default_factory=dict)  # by reason
    recent: MessageCounts = field(default_factory=MessageCounts)
    lag_messages: int | None = None
    caught_up: bool = False
    silence_ms: int = 0  # without quiet days
    max_silence_ms: int = 0
    problems: tuple[str, ...] = ()
    stale: bool = False  # whether the figures have gone too long without a refresh

    @property
    def silent(self) -> bool:
        return self.silence_ms > self.max_silence_ms


@dataclass(frozen=True)
class LabelStatus:
    """How the reading and joining of a model's labels is going."""

    topic: str
    health: ConsumerHealth
    progress_ms: int  # 0 before the first label
    unmatched: int | None  # None before the first join
    held_days: int = 0  # matured, but still short of labels


def event_troubles(topic: str, health: ConsumerHealth) -> Iterator[str]:
    """Yield a sentence for each thing that is wrong with the reading of events."""
    if health.silent:
        yield f"No event has arrived on {topic} for {duration(health.silence_ms)}."
    yield from health.problems
    if not health.caught_up and health.lag_messages:
        yield f"It is catching up, with {health.lag_messages:,} messages to go."
    rejected = health.recent.rejected.total()
    if rejected >= MIN_REJECTS_TO_WARN and rejected > MAX_REJECTED_EVENTS * health.recent.accepted:
        yield _rejects("Unreadable messages", health.recent, EVENT_REJECTS_SPAN_MS)


def label_troubles(labels: LabelStatus, cohort: Cohort | None) -> Iterator[str]:
    """Yield a sentence for each thing that is wrong with the labels."""
    health = labels.health
    if health.silent and not health.lag_messages:
        yield (
            f"No label has been sent on {labels.topic} for {duration(health.silence_ms)}. "
            "No more days mature until one is."
        )
    if labels.held_days:
        yield f"Matured days that lack their usual share of labels, and wait: {labels.held_days}."
    if health.recent.rejected.total() > MAX_REJECTED_LABELS * health.recent.accepted:
        yield _rejects("Unusable labels", health.recent, LABEL_REJECTS_SPAN_MS)
    if labels.unmatched and cohort and not cohort.overall["bad"]:
        yield (
            f"No matured loan is bad, and {labels.unmatched:,} labels match no prediction. "
            "Do both topics spell ids alike?"
        )


def _rejects(subject: str, recent: MessageCounts, span_ms: int) -> str:
    count, reasons = recent.rejected.total(), ", ".join(sorted(recent.rejected))
    return f"{subject} in the last {span_ms // MINUTE} minutes: {count:,} ({reasons})."
