"""Snapshots with cohorts, made without waiting for labels."""

from dataclasses import replace

import numpy as np

from benchmarks.diagnosis import SLOPES, book
from streamdrift.core.alerts.cohort_result import diagnose_cohort
from streamdrift.core.alerts.cohort_signals import cohort_signals
from streamdrift.core.alerts.state import judge_once, worst_first
from streamdrift.core.schema.scope import RollingCohort
from streamdrift.core.values.times import DAY
from tests.support import build

ODD = "<img src=x onerror=window.ran=1>[red]地区"
SEPTEMBER = 20_697 * DAY  # 2026-09-01


def loans(size=20_000, seed=1, hidden=0.0, **drift):
    """`hidden` is the effect of the feature ODD, which the score leaves out."""
    rows = book(np.random.default_rng(seed), size, slopes=[*SLOPES[:-1], hidden], **drift)
    rows[ODD] = rows.pop("region")
    return rows


LABELLED = build.reference(loans(seed=0), score="score", label="bad")


def with_cohorts(rig, *books):
    """The rig's report, with a cohort of 30 days for each book, a day apart."""
    report = rig.model_loop.report
    *earlier, cohort = (
        build.cohort(rig.base, rows, SEPTEMBER + day * DAY, SEPTEMBER + (day + 30) * DAY)
        for day, rows in enumerate(books)
    )
    cohort = replace(cohort, extent=replace(cohort.extent, name=RollingCohort.name))
    alerts = judge_once(cohort.name, cohort_signals(rig.base, report.rulebook, cohort))
    return replace(
        report,
        alerts=worst_first([*report.alerts, *alerts]),
        cohort_results=(diagnose_cohort(rig.base, cohort, alerts, ()),),
        earlier_cohorts=tuple(earlier),
    )
