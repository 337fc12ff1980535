"""A cohort with its diagnosis and its alerts, which is what every output shows of it."""

from dataclasses import dataclass

from streamdrift.core.cohort import Cohort
from streamdrift.core.cohort_tiers import look
from streamdrift.core.diagnosis import Diagnosis, diagnose
from streamdrift.core.reference import Reference
from streamdrift.core.rules import Rulebook
from streamdrift.core.tiers import Alert
from streamdrift.core.window import Window


@dataclass(frozen=True)
class Appraisal:
    cohort: Cohort
    diagnosis: Diagnosis
    alerts: tuple[Alert, ...]  # worst first


def appraise(reference: Reference, rulebook: Rulebook, cohort: Cohort, window: Window) -> Appraisal:
    """A period's one look. `window` holds the same period's events, labelled or not."""
    diagnosis = diagnose(reference, cohort, window, [window])
    return Appraisal(cohort, diagnosis, look(reference, rulebook, cohort))
