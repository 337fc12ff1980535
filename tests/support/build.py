"""Short ways to make baselines and windows out of plain columns."""

import hashlib

import numpy as np
import polars as pl

from streamdrift.api.baseline import build_baseline
from streamdrift.core.alerts.appraisal import appraise, judge_inputs
from streamdrift.core.alerts.cohort_tiers import look
from streamdrift.core.alerts.rules import TIERS, compile_rules, default_rules
from streamdrift.core.baseline.recipe import Recipe
from streamdrift.core.drift.reference import Reference
from streamdrift.core.drift.window import measure
from streamdrift.core.loans import hash_ids
from streamdrift.core.outcomes.cohort import assess
from streamdrift.core.outcomes.counts import Outcomes
from streamdrift.core.outcomes.predictions import Predictions
from streamdrift.core.times import DAY, HOUR
from streamdrift.inputs.files import cells


def frozen(columns, **recipe):
    return build_baseline(pl.DataFrame(columns, strict=False), Recipe(**recipe))


def reference(columns, **recipe):
    baseline = frozen(columns, **recipe).baseline
    return Reference.of(baseline, hashlib.sha256(repr(baseline).encode()).hexdigest())


def batch(grid, columns):
    table = pl.DataFrame(columns, strict=False)
    numbers = [cells.numbers(table[each.name]) for each in grid.numeric]
    categories = [table[each.name].to_list() for each in grid.categorical]
    loans = hash_ids(table["loan"].to_list() if "loan" in table else [None] * table.height)
    return grid.batch(np.array(numbers).reshape(len(numbers), table.height), categories, loans)


def window(base, columns):
    return measure(base, "all", base.grid.count(batch(base.grid, columns)))


def outcomes(base, columns):
    """The column `bad` holds each prediction's fate."""
    events = batch(base.grid, columns)
    predictions = Predictions.of(base, events, np.zeros(len(events), np.int64))
    return Outcomes.of(base, predictions, np.asarray(columns["bad"]).astype(np.uint8))


def cohort(base, columns, start_ms=None, end_ms=None):
    return assess(base, "all", outcomes(base, columns), start_ms, end_ms)


def appraised(base, cohort, window, rulebook=None):
    """The cohort with its alerts and diagnosis, as a period of a file gets them."""
    rulebook = rulebook or compile_rules(base, TIERS, default_rules({"1h": HOUR, "1d": DAY}))
    input_alerts = judge_inputs(base, rulebook, {"1h": HOUR, "1d": DAY}, window.profile.counts)
    return appraise(base, cohort, look(base, rulebook, cohort), input_alerts)


def statistics(before, after, **recipe):
    """Every statistic of one feature, and its bins as (baseline count, count) by label."""
    base = reference({"x": before}, features=["x"], **recipe)
    measured = window(base, {"x": after})
    counts = zip(base.profile.bins[0].tolist(), measured.profile.bins[0].tolist(), strict=True)
    bins = dict(zip(base.grid.labels[0], counts, strict=True))
    return {name: values[0] for name, values in measured.by_feature.items()} | {"bins": bins}
