"""Spell numbers, times and alerts the same way in every output."""

import math
from datetime import datetime, tzinfo

from streamdrift.core.alerts.state import Alert
from streamdrift.core.drift.window import MeasuredWindow
from streamdrift.core.outcomes.cohort import Cohort
from streamdrift.core.schema.metrics import METRICS
from streamdrift.core.values.times import DAY, HOUR, MINUTE, SECOND

DIAGNOSIS_NAMES = {
    "data_fault": "data fault",
    "covariate": "covariate shift",
    "prior": "prior shift",
    "concept": "concept drift",
    "undetermined": "undetermined",
}


def amount(value: float | None) -> str:
    """Give about four digits of a value in the feature's own units."""
    if value is None or not math.isfinite(value):
        return "\N{EN DASH}"
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e15 else f"{value:.4g}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"


def duration(ms: int) -> str:
    for size, unit in ((DAY, "day"), (HOUR, "hour"), (MINUTE, "minute")):
        if ms >= 2 * size:
            return f"{ms // size} {unit}s"
    return f"{max(ms, 0) // SECOND} s"


def moment(ms: int, zone: tzinfo) -> str:
    return f"{datetime.fromtimestamp(ms / 1000, zone):%Y-%m-%d %H:%M:%S %Z}"


def minute(ms: int, zone: tzinfo) -> str:
    return f"{datetime.fromtimestamp(ms / 1000, zone):%Y-%m-%d %H:%M}"


def day(ms: int, zone: tzinfo) -> str:
    return f"{datetime.fromtimestamp(ms / 1000, zone):%Y-%m-%d}"


def iso(ms: int | None, zone: tzinfo) -> str | None:
    return datetime.fromtimestamp(ms / 1000, zone).isoformat(timespec="seconds") if ms else None


def window_title(window: MeasuredWindow) -> str:
    return window.name if window.is_period else f"Last {window.name}"


def cohort_days(cohort: Cohort, zone: tzinfo) -> str:
    """Say when a cohort's predictions were made. If that is not known, give its name."""
    if cohort.start_ms is None or cohort.end_ms is None:
        return cohort.name
    first, last = day(cohort.start_ms, zone), day(cohort.end_ms - 1, zone)
    return first if first == last else f"{first} to {last}"


def cohort_title(cohort: Cohort, zone: tzinfo) -> str:
    return cohort_days(cohort, zone) if cohort.rolling else cohort.name


def alert_figure(alert: Alert) -> str:
    """Give an alert's value and threshold, and its window if that is a rolling one."""
    where = f" over {alert.window}" if alert.since_ms and not alert.on_outcomes else ""
    return f"{METRICS[alert.metric].title} {alert.value:.3g}{where}, limit {alert.threshold:g}"
