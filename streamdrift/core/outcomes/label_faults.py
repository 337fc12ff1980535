"""Recognise outcomes that are so far from what is usual that the labels must be at fault.

Such a cohort is not judged, since it would send people to retrain a model that may be sound.
"""

import math
from collections.abc import Callable, Mapping

from streamdrift.core.outcomes.counts import OutcomeCounts

MIN_LATE_LOANS = 20  # that default after the horizon, before the horizon is doubted
MIN_USUAL_LOANS = 30  # of a class, before it counts as missing when under a tenth of them show
MIN_USUAL_BAD_ROWS = 300  # as many predictions are enough even if they are those of a few loans


def label_fault(
    outcomes: OutcomeCounts, figures: Mapping[str, float], loans_per_row: Callable[[], float]
) -> str | None:
    """Say what is wrong with a cohort's labels, if anything. `figures` are its overall ones."""
    bad, labelled = figures["bad"], figures["labelled"]
    usual_bad = figures["baseline_bad_rate"] * labelled
    if late := _late_defaults(outcomes, figures):
        return late

    expected_bad = min(usual_bad, figures["cohort_expected_bad_rate"] * labelled)
    if (bad < usual_bad / 10 and usual_bad >= MIN_USUAL_BAD_ROWS) or (
        bad < expected_bad / 10 and expected_bad * loans_per_row() >= MIN_USUAL_LOANS
    ):
        return (
            f"The labels look incomplete: {bad:,} are bad, where {usual_bad:,.0f} would be usual."
        )

    few_good = labelled - bad < (labelled - usual_bad) / 10
    few_labels = figures["label_coverage_ratio"] < 0.25 and bad > 5 * usual_bad
    if bad >= MIN_USUAL_LOANS and (few_good or few_labels):
        return "The labels look like those of defaulted loans alone. If so, set if_absent to good."
    return None


def _late_defaults(outcomes: OutcomeCounts, figures: Mapping[str, float]) -> str | None:
    """Say so if the defaults come just too late to count, and the cohort is short of them.

    At an even pace, a tenth of the horizon more would bring a tenth more defaults, and a whole
    horizon as many again. Where a default means 60 days past due, a new loan's defaults all fall
    in the last 30 of 90 days, and a tenth more brings 0.3 times as many. That is no pile either.
    """
    bad, (just_after, later) = figures["bad"], outcomes.late.tolist()
    late = just_after + later
    no_shortfall = figures["bad_rate_excess"] > -0.1
    if no_shortfall or late * outcomes.late_loans.share_of(late) < MIN_LATE_LOANS:
        return None
    if just_after > bad / 3 + math.sqrt(bad):
        count, when = just_after, "just after it"
    elif late > 3 * bad + 3 * math.sqrt(bad):
        count, when = late, "in as long again"
    else:
        return None
    return (
        f"Defaults pile up past the horizon: {bad:,} predictions turn bad within it, and {count:,} "
        f"{when}. Lengthen the horizon to the one that the baseline's labels had."
    )
