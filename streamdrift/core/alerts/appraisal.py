"""A cohort with its diagnosis and its alerts, which is what every output shows of it."""

import math
from dataclasses import dataclass, replace

from streamdrift.core.alerts.cohort_tiers import look
from streamdrift.core.alerts.diagnosis import WIDEST_DOUBT, Diagnosis, diagnose
from streamdrift.core.alerts.findings import SMALLEST_SHIFT
from streamdrift.core.alerts.rules import Rulebook
from streamdrift.core.alerts.tiers import Alert
from streamdrift.core.drift.reference import Reference
from streamdrift.core.drift.window import Window
from streamdrift.core.outcomes.cohort import Cohort
from streamdrift.core.outcomes.shifts import Effect


@dataclass(frozen=True)
class Appraisal:
    cohort: Cohort
    diagnosis: Diagnosis
    alerts: tuple[Alert, ...]  # worst first


def allowing_for_delay(cohort: Cohort) -> Cohort:
    """For outcomes that may not have matured. Defaults are known sooner than repayments, so a rise
    in the odds counts only if it would remain with every unlabelled loan turning out good.
    """
    level, figures = cohort.effects.get("intercept_shift"), cohort.overall
    if not level or not level.size > SMALLEST_SHIFT:
        return cohort
    explained = math.log1p(figures["unlabelled"] / (figures["labelled"] - figures["bad"]))
    if level.size - explained > max(SMALLEST_SHIFT, 3 * level.error) or explained < level.error:
        return cohort
    doubtful = {
        name: Effect(cohort.effects[name].size, WIDEST_DOUBT, 1.0)
        for name in ("intercept_shift", "bad_rate_excess")
    }
    note = (
        f"The bad rate is not judged. It would be about as expected if the "
        f"{figures['unlabelled']:,} loans without an outcome turned out good."
    )
    return replace(cohort, effects={**cohort.effects, **doubtful}, notes=(*cohort.notes, note))


def appraise(reference: Reference, rulebook: Rulebook, cohort: Cohort, window: Window) -> Appraisal:
    """A period's one look. `window` holds the same period's events, labelled or not."""
    diagnosis = diagnose(reference, cohort, window, [window])
    return Appraisal(cohort, diagnosis, look(reference, rulebook, cohort))
