"""A cohort with its diagnosis and its alerts, which is what every output shows of it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

from streamdrift.core.alerts.diagnosis import MAX_DOUBT, Diagnosis, diagnose, outcome_action
from streamdrift.core.alerts.drift_tests import MIN_SHIFT
from streamdrift.core.alerts.state import Alert
from streamdrift.core.baseline.compiled import CompiledBaseline
from streamdrift.core.outcomes.cohort import FULL_COVERAGE, Cohort
from streamdrift.core.outcomes.shifts import EffectEstimate


@dataclass(frozen=True, eq=False)
class CohortResult:
    """A measured cohort, with the alerts on its outcomes and its diagnosis."""

    cohort: Cohort
    diagnosis: Diagnosis  # from the cohort's own inputs and outcomes
    alerts: tuple[Alert, ...]  # worst first
    input_alerts: tuple[Alert, ...]  # on the events of the cohort's own days

    @property
    def conclusive(self) -> bool:
        """Whether the outcomes tell if the model still holds."""
        return not self.cohort.untested and "undetermined" not in self.diagnosis.kinds


def allowing_for_delay(cohort: Cohort) -> Cohort:
    """Withhold a rise in the bad rate that outcomes which have not matured could explain.

    Defaults are known sooner than repayments, so a rise in the odds counts only if it would remain
    with every unlabelled loan turning out good.
    """
    level, figures = cohort.effects.get("intercept_shift"), cohort.overall
    if not level and figures["label_coverage_ratio"] < FULL_COVERAGE:
        return replace(cohort, effects={})
    if not level or not level.size > MIN_SHIFT:
        return cohort
    explained = math.log1p(figures["unlabelled"] / (figures["labelled"] - figures["bad"]))
    if level.size - explained > max(MIN_SHIFT, 3 * level.error) or explained < level.error:
        return cohort
    doubtful = {
        name: EffectEstimate(cohort.effects[name].size, MAX_DOUBT, 1.0)
        for name in ("intercept_shift", "bad_rate_excess")
    }
    note = (
        f"The bad rate is not judged. It would be about as expected if the "
        f"{figures['unlabelled']:,} loans without an outcome turned out good."
    )
    return replace(cohort, effects={**cohort.effects, **doubtful}, notes=(*cohort.notes, note))


def diagnose_cohort(
    reference: CompiledBaseline,
    cohort: Cohort,
    alerts: Sequence[Alert],
    input_alerts: Sequence[Alert],
) -> CohortResult:
    """Diagnose a cohort from its alerts, and from those on the events of its own days."""
    diagnosis = diagnose(reference, cohort, [*input_alerts, *alerts])
    return CohortResult(cohort, diagnosis, tuple(alerts), tuple(input_alerts))


def diagnose_model(
    reference: CompiledBaseline, rolling: CohortResult | None, alerts: Sequence[Alert]
) -> Diagnosis:
    """Diagnose a running model from today's alerts and its newest cohort.

    A feed that is broken today comes first, but it does not undo what older outcomes have shown.
    """
    found = diagnose(reference, rolling.cohort if rolling else None, alerts)
    if not rolling or not outcome_action(rolling.cohort, rolling.diagnosis.kinds):
        return found
    action = rolling.diagnosis.action
    if "data_fault" in found.kinds and "data_fault" not in rolling.diagnosis.kinds:
        action = after_the_fix(action)
    return replace(found, action=action)


def after_the_fix(action: str) -> str:
    """Put an action second, behind fixing a broken feed."""
    return f"Fix the feed first. Then {action[0].lower()}{action[1:]}"
