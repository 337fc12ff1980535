"""Naming the kind of drift, and the alerts of a cohort. benchmarks/diagnosis.py has the rates."""

import numpy as np
import pytest
from msgspec.structs import replace
from scipy.stats import binomtest

from benchmarks.diagnosis import SCENARIOS, SLOPES, book, run
from streamdrift.core.alerts.cohort_signals import cohort_signals
from streamdrift.core.alerts.state import ScopeState, judge_once
from streamdrift.core.baseline.compiled import CompiledBaseline
from streamdrift.core.evaluation.evaluate import EvaluationTime, step_cohort
from streamdrift.core.schema.scope import RollingCohort
from streamdrift.core.values.calendar import CalendarLength
from streamdrift.core.values.times import DAY
from tests.support import build
from tests.support.rig import model

THEN = book(np.random.default_rng(1), 60_000)
BASE = build.reference(THEN, score="score", label="bad")
HIDDEN = [*SLOPES[:-1], 0.5]


def later(loans=20_000, **drift):
    return book(np.random.default_rng(2), loans, **drift)


def ruled(*own, defaults=True):
    return model(BASE, alerts={"rules": own, "defaults": defaults})


def appraised(rows, base=BASE):
    return build.cohort_result(base, rows)


def judged(model, cohort):
    return judge_once("all", cohort_signals(BASE, model.rulebook, cohort))


def tiers(raised):
    return {(alert.metric, alert.kind): alert.tier for alert in raised}


def test_each_kind_is_named():
    misses = [name for name in SCENARIOS for seed in range(4) if not run(name, seed)[1]]
    assert len(misses) <= 0.05 * 4 * len(SCENARIOS), misses


def test_a_downturn_calls_for_the_intercept_that_mends_it():
    found = appraised(later(bad_rate=0.08))
    shift = found.cohort.overall["intercept_shift"]
    assert found.diagnosis.action.startswith(f"Recalibrate: add {shift:+.2f}")
    assert tiers(found.alerts) == {
        ("bad_rate_excess", "prior"): "critical",
        ("diagnosis", "prior"): "warning",
    }


def test_a_baseline_with_few_bad_loans_still_shows_a_gross_rise():
    thin = build.reference(
        book(np.random.default_rng(3), 4000, bad_rate=0.005), score="score", label="bad"
    )
    found = appraised(later(4000, bad_rate=0.15), thin)
    assert (found.diagnosis.kinds, tiers(found.alerts)) == (
        ("prior",),
        {("bad_rate_excess", "prior"): "critical"},
    )

    for seed in range(20):
        steady = appraised(book(np.random.default_rng(seed), 4000, bad_rate=0.005), thin)
        assert not steady.alerts and steady.diagnosis.action.startswith("Make the baseline from")

    figures, usual = steady.cohort.overall, thin.labelled[1].cells[0].sum()
    doubled = 2 * figures["cohort_expected_bad_rate"] * figures["labelled"]
    exact = binomtest(
        figures["bad"], figures["bad"] + usual, doubled / (doubled + usual), "greater"
    )
    assert steady.cohort.effects["bad_rate_excess"].pvalue == pytest.approx(exact.pvalue)


def test_a_few_loans_that_are_scored_daily_may_all_be_good():
    rows = {name: np.tile(values, 30) for name, values in later(60).items()}
    rows |= {"bad": np.zeros(1800, bool), "loan": np.tile(np.arange(60), 30)}
    assert not appraised(rows).cohort.suspect
    assert appraised(rows | {"loan": np.arange(1800)}).cohort.suspect


@pytest.mark.parametrize(("days", "evaluations"), [([0], 30), (range(70), 30), ([0, 31, 61], 1)])
def test_a_rolling_cohort_shares_its_false_alarms_between_its_days_of_scoring(days, evaluations):
    source = build.MaturedDays(dict.fromkeys(days, build.outcomes(BASE, later(500))))
    cohorts, _ = step_cohort(
        ruled(), source, RollingCohort(CalendarLength(30)), ScopeState(), EvaluationTime()
    )
    assert cohorts[-1].evaluations == evaluations


def test_a_feature_whose_meaning_changed_is_named_unless_it_is_excluded():
    rows = later(slopes=HIDDEN)
    found = appraised(rows)
    assert "depends differently on 'region':" in found.diagnosis.evidence[0]
    assert tiers(found.alerts)["diagnosis", "concept"] == "critical"
    assert appraised(rows, CompiledBaseline.of(BASE.baseline, "", ["region"])).diagnosis.kinds == ()


def test_a_baseline_of_format_1_lacks_only_that_test():
    features = tuple(replace(each, by_band=()) for each in BASE.baseline.features)
    old = CompiledBaseline.of(replace(BASE.baseline, features=features), "")
    found = appraised(later(slopes=HIDDEN, bad_rate=0.08), old).diagnosis
    assert (found.kinds, "make the baseline again" in found.evidence[-1]) == (("prior",), True)


def test_a_reversed_score_is_concept_drift():
    found = appraised(later(slopes=-SLOPES))
    assert "no longer rises but falls" in " ".join(found.diagnosis.evidence)
    assert tiers(found.alerts)["auc_drop", "concept"] == "critical"


def test_a_broken_feed_is_no_shift_and_comes_before_all_else():
    rows = later(bad_rate=0.08)
    rows["income"][:8000] = np.nan
    found = appraised(rows).diagnosis
    assert (found.kinds, "'income'" in found.evidence[0]) == (("data_fault", "prior"), True)
    assert found.action.startswith("Fix the feed")


@pytest.mark.parametrize(("loans", "words"), [(400, "It takes 30 bad loans"), (850, "too few")])
def test_few_outcomes_are_undetermined(loans, words):
    found = appraised(later(loans))
    assert (found.diagnosis.kinds, found.alerts) == (("undetermined",), ())
    assert words in found.diagnosis.evidence[0]


def test_a_loan_that_is_scored_again_is_no_new_evidence():
    rows = {name: np.tile(values, 50) for name, values in later(200, bad_rate=0.08).items()}
    assert "prior" in appraised(rows).diagnosis.kinds
    found = appraised(rows | {"loan": np.tile(np.arange(200), 50)})
    assert (found.diagnosis.kinds, found.alerts) == (("undetermined",), ())
    assert found.cohort.overall["bad_loans"] == rows["bad"][:200].sum()


def test_users_rules_replace_the_defaults():
    cohort = build.cohort(BASE, later(bad_rate=0.08))
    own = ruled(
        {"metric": "diagnosis", "critical": "prior", "for": "3d"},
        {"metric": "bad_rate_excess", "enabled": False},
    )
    assert tiers(judged(own, cohort)) == {("diagnosis", "prior"): "critical"}
    plain = ruled({"metric": "bad_rate_excess", "info": 0.2, "significant": False})
    few = build.cohort(BASE, later(100, bad_rate=0.15))
    assert tiers(judged(plain, few)) == {("bad_rate_excess", "prior"): "info"}


class Watch:
    """A rolling cohort of ten days, under one rule: an excess of 0.5."""

    def __init__(self, **more):
        self.model = ruled({"metric": "bad_rate_excess", "warning": 0.5, **more}, defaults=False)
        self.state = ScopeState()

    def on(self, day, rows):
        source = build.MaturedDays({day - 1: build.outcomes(BASE, rows)} if rows else {})
        now = EvaluationTime(clock_ms=(day + 100) * DAY, decides_cohort=True)
        _, decision = step_cohort(
            self.model, source, RollingCohort(CalendarLength(10)), self.state, now
        )
        self.state = decision.state
        return [alert.since_ms // DAY - 100 for alert in decision.alerts]


HIGH, NEAR, BETWEEN, LOW = (later(bad_rate=rate) for rate in (0.08, 0.058, 0.053, 0.04))


def test_an_alert_holds_near_its_threshold_and_clears_after_half_a_cohort_below():
    watch = Watch()
    assert [watch.on(10, NEAR), watch.on(11, HIGH), watch.on(30, NEAR)] == [[], [11], [11]]
    calm = [watch.on(day, BETWEEN) for day in (31, 34, 34, 34, 35)]
    assert calm == [[11]] * 4 + [[]]


def test_lack_of_outcomes_clears_nothing_and_a_recovery_clears_at_once():
    watch = Watch()
    days = [(10, HIGH), (40, None), (50, later(50)), (51, LOW)]
    assert [watch.on(*each) for each in days] == [[10], [10], [10], []]


def test_an_alert_waits_out_its_for_and_goes_with_its_rule():
    watch = Watch(**{"for": "2d"})
    days = [(10, HIGH), (11, LOW), (12, HIGH), (13, HIGH), (14, HIGH)]
    assert [watch.on(*each) for each in days] == [[], [], [], [], [14]]
    watch.model = ruled(defaults=False)
    assert (watch.on(14, HIGH), watch.state.active) == ([], ())
