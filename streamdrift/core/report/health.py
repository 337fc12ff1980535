"""How the monitor's own reading is going, and the sentences about what is wrong with it."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from streamdrift.core.outcomes.cohort import Cohort
from streamdrift.core.outcomes.labels import LABEL_REJECTIONS
from streamdrift.core.report.wording import duration

COUNTERS = (
    "events_total",
    "filtered_total",
    "expired_total",
    "time_corrected_total",
    "gaps_total",
    "errors_total",
    "labels_total",
)

# The page and the Prometheus rules both call more than these shares of rejects a problem.
MAX_REJECTED_EVENTS = 0.01
MAX_REJECTED_LABELS = 0.001


@dataclass(frozen=True)
class Health:
    """How the consumer of one topic is doing. Totals are this process's own."""

    totals: Mapping[str, int] = field(default_factory=dict)  # by the names in COUNTERS
    rejected: Mapping[str, int] = field(default_factory=dict)  # by reason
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
    topic: str
    health: Health
    progress_ms: int  # 0 before the first label
    unmatched: int | None  # None before the first join
    held_days: int = 0  # matured, but still short of labels


def event_troubles(topic: str, health: Health) -> Iterator[str]:
    if health.silent:
        yield f"No event has arrived on {topic} for {duration(health.silence_ms)}."
    yield from health.problems
    if not health.caught_up and health.lag_messages:
        yield f"It is catching up, with {health.lag_messages:,} messages to go."
    reasons = [reason for reason in health.rejected if reason not in LABEL_REJECTIONS]
    rejected = sum(health.rejected[reason] for reason in reasons)
    if rejected > MAX_REJECTED_EVENTS * health.totals.get("events_total", 0):
        yield f"Unreadable messages: {rejected:,} ({', '.join(reasons)})."


def label_troubles(labels: LabelStatus, cohort: Cohort | None) -> Iterator[str]:
    health = labels.health
    if health.silent and not health.lag_messages:
        yield (
            f"No label has been sent on {labels.topic} for {duration(health.silence_ms)}. "
            "No more days mature until one is."
        )
    if labels.held_days:
        yield f"Matured days that lack their usual share of labels, and wait: {labels.held_days}."
    rejected = sum(health.rejected.values())
    if rejected > MAX_REJECTED_LABELS * health.totals.get("labels_total", 0):
        yield f"Unusable labels: {rejected:,} ({', '.join(health.rejected)})."
    if labels.unmatched and cohort and not cohort.overall["bad"]:
        yield (
            f"No matured loan is bad, and {labels.unmatched:,} labels match no prediction. "
            "Do both topics spell ids alike?"
        )
