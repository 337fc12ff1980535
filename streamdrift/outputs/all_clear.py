"""What may be said when no alert needs action. An all-clear must rest on enough fresh data."""

from dataclasses import dataclass

from streamdrift.core.alerts.appraisal import CohortResult
from streamdrift.core.alerts.evidence import MIN_TO_CLEAR
from streamdrift.core.alerts.rules import COHORT
from streamdrift.core.drift.window import Window
from streamdrift.core.report.snapshot import MonitorReport, Report
from streamdrift.outputs.outcomes import days
from streamdrift.outputs.wording import counted, moment

MIN_LOANS = 200  # with fewer, a PSI at the critical level can pass for noise
ALL_CLEAR = "No drift needs action"
TOO_FEW = "Too few events to tell"

_SKETCH_MARGIN = 0.93  # distinct loans are estimated, and may be counted this much too low


@dataclass(frozen=True)
class QuietVerdict:
    """The monitor's verdict while no alert needs action. Only an all-clear has the tone `ok`."""

    severity: str
    headline: str
    basis: str


def has_enough_loans(window: Window) -> bool:
    events = window.distribution.counts.events
    return events >= MIN_LOANS and events * window.distribution.weight >= _SKETCH_MARGIN * MIN_LOANS


def too_few_loans(window: Window) -> str:
    """Explain why a window without enough loans gives no all-clear."""
    events = window.distribution.counts.events
    size = counted(events, "event")
    if events >= MIN_LOANS:
        size += f" from about {counted(round(events * window.distribution.weight), 'loan')}"
    return (
        f"With {size}, only a gross change can be told from noise. "
        f"An all-clear takes {MIN_LOANS} loans."
    )


def outcome_basis(result: Report, cohort_result: CohortResult | None) -> str:
    """Say which outcomes a verdict rests on, if any."""
    if cohort_result is None:
        return "No outcomes were judged."
    cohort = cohort_result.cohort
    when = days(cohort, result.zone) if cohort.name == COHORT else cohort.name
    outcomes = f"{counted(int(cohort.overall['labelled']), 'outcome')} of {when}"
    if cohort.untested or "undetermined" in cohort_result.diagnosis.kinds:
        return f"The {outcomes} do not show whether the model still holds."
    return f"It also rests on the {outcomes}."


def quiet_verdict(snapshot: MonitorReport) -> QuietVerdict:
    """Give the all-clear, or the reason why the monitor cannot give it."""
    names = [window.name for window in snapshot.windows]
    main, longest = names.index(snapshot.main_window), snapshot.windows[-1]
    if not longest.distribution.counts.events:
        basis = f"Nothing from the topic {snapshot.topic} falls in the last {longest.name}."
        return QuietVerdict("info", "Waiting for events", f"{TOO_FEW}. {basis}")
    if not snapshot.health.caught_up:
        basis = "No alert stood before. The new events are judged once they have all been read."
        return QuietVerdict("info", "Catching up", basis)
    if snapshot.batch_open:
        basis = "No alert stands from earlier batches. This one is judged when it has ended."
        return QuietVerdict("info", "A batch is arriving", basis)
    window = next(filter(has_enough_loans, snapshot.windows[main:]), None)
    if window is None:
        return QuietVerdict("info", TOO_FEW, too_few_loans(longest))

    features = counted(len(snapshot.reference.reported), "feature")
    size = counted(window.distribution.counts.events, "event")
    newest = moment(snapshot.last_event_ms or 0, snapshot.zone)
    sentences = [
        f"This rests on {features} in {size} of the last {window.name}, the newest from {newest}."
    ]
    for at, shorter in enumerate(snapshot.windows[: names.index(window.name)]):
        events = shorter.distribution.counts.events
        if at >= main or events < MIN_TO_CLEAR:
            sentences.append(f"{TOO_FEW} in the last {shorter.name}, which has {events:,}.")
    if snapshot.labels or snapshot.cohort_results:
        sentences.append(outcome_basis(snapshot, next(iter(snapshot.cohort_results), None)))
    return QuietVerdict("ok", ALL_CLEAR, " ".join(sentences))
