"""Short ways to make baselines and windows out of plain columns."""

import hashlib
from datetime import UTC

import numpy as np
import polars as pl

from streamdrift.core.alerts.rules import TIERS, compile_rules, default_rules
from streamdrift.core.baseline.compiled import CompiledBaseline
from streamdrift.core.baseline.options import BaselineOptions
from streamdrift.core.drift.window import measure
from streamdrift.core.evaluation.evaluate import EvaluationTime, evaluate
from streamdrift.core.evaluation.model import Model
from streamdrift.core.evaluation.source import CountedPeriods, PeriodTotals, SummarySource
from streamdrift.core.outcomes.cohort import measure_cohort
from streamdrift.core.outcomes.counts import OutcomeCounts, sum_outcomes
from streamdrift.core.outcomes.maturity import MaturedDay
from streamdrift.core.outcomes.policy import DEFAULT_COHORT
from streamdrift.core.outcomes.predictions import Predictions
from streamdrift.core.schema.scope import Period, RollingCohort, RollingWindow
from streamdrift.core.values.loans import hash_ids
from streamdrift.core.values.times import DAY
from streamdrift.inputs.files import cells
from streamdrift.offline.baseline import build_baseline


def frozen(columns, **options):
    return build_baseline(pl.DataFrame(columns, strict=False), BaselineOptions(**options))


def reference(columns, **options):
    baseline = frozen(columns, **options).baseline
    return CompiledBaseline.of(baseline, hashlib.sha256(repr(baseline).encode()).hexdigest())


def batch(layout, columns):
    table = pl.DataFrame(columns, strict=False)
    numbers = [cells.numbers(table[each.name]) for each in layout.numeric]
    categories = [table[each.name].to_list() for each in layout.categorical]
    loans = hash_ids(table["loan"].to_list() if "loan" in table else [None] * table.height)
    return layout.batch(np.array(numbers).reshape(len(numbers), table.height), categories, loans)


def window(base, columns):
    return measure(base, Period("all"), base.layout.count(batch(base.layout, columns)))


def outcomes(base, columns):
    """The column `bad` holds each prediction's fate."""
    events = batch(base.layout, columns)
    predictions = Predictions.of(base, events, np.zeros(len(events), np.int64))
    return OutcomeCounts.of(base, predictions, np.asarray(columns["bad"]).astype(np.uint8))


def cohort(base, columns, start_ms=None, end_ms=None):
    return measure_cohort(base, Period("all", start_ms, end_ms), outcomes(base, columns))


def model(base):
    """A model with one window of a day, and the default rules."""
    windows = (RollingWindow("1d", DAY),)
    rulebook = compile_rules(base, TIERS, default_rules(windows), windows)
    return Model(name="m", zone=UTC, reference=base, rulebook=rulebook, windows=windows)


def cohort_result(base, columns, rolling=False):
    """The rows' cohort with its alerts and diagnosis: a period's, or a rolling one of a day."""
    summary, counted = base.layout.count(batch(base.layout, columns)), outcomes(base, columns)
    scope, source = Period("all"), CountedPeriods({Period("all"): PeriodTotals(summary, counted)})
    if rolling:
        scope, source = RollingCohort(DEFAULT_COHORT), MaturedDays({0: counted}, summary)
    report, _ = evaluate(model(base), source, [scope], {}, EvaluationTime(decides_cohort=True))
    return report.cohort_results[0]


class MaturedDays(SummarySource):
    """A source with the outcomes of some days, for the rolling cohort."""

    def __init__(self, outcomes_by_day, summary=None):
        self._outcomes, self._summary = outcomes_by_day, summary
        self.judged_days = [MaturedDay(day, 0, 0, 0, None) for day in outcomes_by_day]

    def period(self, period):
        return PeriodTotals(self._summary)

    def matured_days(self):
        return self.judged_days

    def outcomes(self, days):
        return sum_outcomes(self._outcomes[each.day] for each in days)


def statistics(before, after, **options):
    """Every statistic of one feature, and its bins as (baseline count, count) by label."""
    base = reference({"x": before}, features=["x"], **options)
    measured = window(base, {"x": after})
    counts = zip(
        base.distribution.bins[0].tolist(), measured.distribution.bins[0].tolist(), strict=True
    )
    bins = dict(zip(base.layout.labels[0], counts, strict=True))
    return {name: values[0] for name, values in measured.by_feature.items()} | {"bins": bins}
