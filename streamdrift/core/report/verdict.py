"""The few lines that are read first. An all-clear must rest on enough fresh data."""

from collections.abc import Sequence
from dataclasses import dataclass

from streamdrift.core.alerts.cohort_result import CohortResult
from streamdrift.core.drift.window import MeasuredWindow
from streamdrift.core.report.report import Report
from streamdrift.core.report.wording import cohort_title, counted

MIN_LOANS = 200  # with fewer, a PSI at the critical level can pass for noise
ALL_CLEAR = "No drift needs action"
TOO_FEW = "Too few events to tell"

_SKETCH_MARGIN = 0.93  # distinct loans are estimated, and may be counted this much too low


@dataclass(frozen=True)
class Verdict:
    """A headline that sums up a report, and notes on what it rests on."""

    severity: str  # `ok` only for an all-clear
    headline: str
    notes: Sequence[str] = ()


def has_enough_loans(window: MeasuredWindow) -> bool:
    loans = window.events * window.distribution.weight
    return window.events >= MIN_LOANS and loans >= _SKETCH_MARGIN * MIN_LOANS


def too_few_loans(window: MeasuredWindow) -> str:
    """Explain why a window without enough loans gives no all-clear."""
    size = counted(window.events, "event")
    if window.events >= MIN_LOANS:
        size += f" from about {counted(round(window.events * window.distribution.weight), 'loan')}"
    return (
        f"With {size}, only a gross change can be told from noise. "
        f"An all-clear takes {MIN_LOANS} loans."
    )


def outcome_basis(report: Report, result: CohortResult | None) -> str:
    """Say which outcomes a verdict rests on, if any."""
    if result is None:
        return "No outcomes were judged."
    size = counted(int(result.cohort.overall["labelled"]), "outcome")
    outcomes = f"{size} of {cohort_title(result.cohort, report.zone)}"
    if not result.conclusive:
        return f"The {outcomes} do not show whether the model still holds."
    return f"It also rests on the {outcomes}."
