"""Short ways to make baselines and windows out of plain columns."""

import hashlib

import numpy as np
import polars as pl

from streamdrift.core.alerts.appraisal import appraise, judge_inputs
from streamdrift.core.alerts.cohort_tiers import look
from streamdrift.core.alerts.rules import TIERS, compile_rules, default_rules
from streamdrift.core.baseline.compiled import CompiledBaseline
from streamdrift.core.baseline.options import BaselineOptions
from streamdrift.core.drift.window import measure
from streamdrift.core.outcomes.cohort import measure_cohort
from streamdrift.core.outcomes.counts import OutcomeCounts
from streamdrift.core.outcomes.predictions import Predictions
from streamdrift.core.values.loans import hash_ids
from streamdrift.core.values.times import DAY, HOUR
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
    return measure(base, "all", base.layout.count(batch(base.layout, columns)))


def outcomes(base, columns):
    """The column `bad` holds each prediction's fate."""
    events = batch(base.layout, columns)
    predictions = Predictions.of(base, events, np.zeros(len(events), np.int64))
    return OutcomeCounts.of(base, predictions, np.asarray(columns["bad"]).astype(np.uint8))


def cohort(base, columns, start_ms=None, end_ms=None):
    return measure_cohort(base, "all", outcomes(base, columns), start_ms, end_ms)


def appraised(base, cohort, window, rulebook=None):
    """The cohort with its alerts and diagnosis, as a period of a file gets them."""
    rulebook = rulebook or compile_rules(base, TIERS, default_rules({"1h": HOUR, "1d": DAY}))
    input_alerts = judge_inputs(base, rulebook, {"1h": HOUR, "1d": DAY}, window.distribution.counts)
    return appraise(base, cohort, look(base, rulebook, cohort), input_alerts)


def statistics(before, after, **options):
    """Every statistic of one feature, and its bins as (baseline count, count) by label."""
    base = reference({"x": before}, features=["x"], **options)
    measured = window(base, {"x": after})
    counts = zip(
        base.distribution.bins[0].tolist(), measured.distribution.bins[0].tolist(), strict=True
    )
    bins = dict(zip(base.layout.labels[0], counts, strict=True))
    return {name: values[0] for name, values in measured.by_feature.items()} | {"bins": bins}
