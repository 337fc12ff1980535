import json
import math

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from pytest import approx
from scipy import stats

from streamdrift.core.baseline.loan_rows import LoanRows
from streamdrift.core.baseline.stray_numbers import stray_numbers
from streamdrift.core.stats.distribution import chi_square, psi_by_bin
from tests.support import oracle
from tests.support.build import reference, statistics, window

SHAPES = {
    "normal": lambda rng, n, shift: rng.normal(600 + 60 * shift, 60, n),
    "skewed": lambda rng, n, shift: rng.lognormal(9 + shift, 1, n),
    "heavy tails": lambda rng, n, shift: rng.standard_t(3, n) + shift,
    "counts": lambda rng, n, shift: rng.poisson(3 + shift, n).astype(float),
    "mostly zero": lambda rng, n, shift: rng.gamma(2, 20 + 9 * shift, n) * (rng.random(n) < 0.3),
    "rounded": lambda rng, n, shift: rng.beta(2 + shift, 5, n).round(2),
    "large and close": lambda rng, n, shift: rng.normal(1e12 + 5 * shift, 5, n),
}


@pytest.fixture
def rng():
    return np.random.default_rng(11)


@pytest.fixture(scope="module")
def published(data):
    return json.loads((data / "published_values.json").read_text())


@pytest.mark.parametrize("shift", [0.2, 1.5])
@pytest.mark.parametrize("shape", SHAPES)
def test_statistics_match_references_on_raw_values(rng, shape, shift):
    before, after = SHAPES[shape](rng, 20_000, 0), SHAPES[shape](rng, 5000, shift)
    found, sd = statistics(before, after), before.std(ddof=1)
    now, then = oracle.numeric_bins(before, after)
    table = [[side[key] for key in {*now, *then}] for side in (now, then)]

    assert found["psi"] == approx(oracle.psi_of_counts(now, then), rel=1e-9)
    pearson = stats.chi2_contingency(table, correction=False)
    assert found["chi2_pvalue"] == approx(pearson.pvalue, rel=1e-6, abs=1e-300)
    assert found["ks"] == approx(stats.ks_2samp(before, after).statistic, abs=0.003)
    assert found["wasserstein"] == approx(stats.wasserstein_distance(before, after), rel=0.01)
    assert found["mean"] == approx(after.mean(), rel=1e-12)
    assert found["stddev"] == approx(after.std(ddof=1), rel=1e-8)
    assert found["median"] == approx(np.median(after), abs=0.005 * sd)
    assert found["mean_shift"] == approx((after.mean() - before.mean()) / sd, abs=1e-4)


@pytest.mark.parametrize(("n", "m"), [(60, 100), (300, 2000), (5000, 8000)])
def test_ks_pvalue_is_close_to_scipys(rng, n, m):
    before, after = rng.integers(0, 100, m), rng.integers(0, 100, n) + math.ceil(100 / n**0.5)
    expected = stats.ks_2samp(before, after).pvalue
    assert statistics(before, after)["ks_pvalue"] == approx(expected, rel=0.08)


finite = st.floats(-1e6, 1e6, width=32) | st.integers(-3, 3).map(float)


@given(st.lists(finite, min_size=1, max_size=400), st.lists(finite, min_size=2, max_size=100))
def test_bounds_hold_on_any_sample(before, after):
    found = statistics(before, after)
    exact_ks = stats.ks_2samp(before, after, method="asymp").statistic
    assert exact_ks - 2 / 256 <= found["ks"] <= exact_ks + 1e-12
    assert found["psi"] == approx(oracle.numeric_psi(before, after), abs=1e-9)
    assert found["wasserstein"] <= stats.wasserstein_distance(before, after) + 1e-6
    assert found["mean"] == approx(np.mean(after), abs=1e-6)
    assert [sum(side) for side in zip(*found["bins"].values(), strict=True)] == [
        len(before),
        len(after),
    ]


@given(st.lists(st.floats(-1e30, 1e30) | st.sampled_from([0.1, math.nan, math.inf]), max_size=300))
def test_a_baselines_own_rows_show_no_drift(values):
    values = [1.0, 1.0, 2.0, 2.0, *values]
    assume(not stray_numbers(np.array(values), [], LoanRows()).size)  # invalid in a baseline only
    found = statistics(values, values[::-1], score="x")
    assert (found["psi"], found["ks"], found["missing_shift"]) == (0, 0, approx(0))
    assert found["chi2_pvalue"] == found["ks_pvalue"] == 1


def test_an_emptied_bin_gives_a_finite_psi():
    before = np.repeat(np.arange(10), 100)
    assert statistics(before, before[100:])["psi"] == approx(0.5269, abs=5e-5)


def test_zero_days_past_due_has_its_own_bin():
    late = np.arange(1, 101)
    found = statistics(np.r_[np.zeros(900), late], np.r_[np.zeros(700), late, late, late])
    assert found["bins"]["0"] == (900, 700)
    assert found["psi"] == approx(0.27, abs=0.001)
    assert found["tail_psi"] == approx(0)


def test_tail_psi_sees_what_psi_cannot(rng):
    late = rng.gamma(2, 10, 1000)
    found = statistics(np.r_[np.zeros(19_000), late], np.r_[np.zeros(19_000), 100 * late])
    assert found["psi"] == 0
    assert found["tail_psi"] == approx(oracle.numeric_psi(late, 100 * late))
    assert found["tail_psi"] > 3


def test_tail_psi_gives_a_rare_but_heavy_value_its_own_bin():
    before, after = [1] * 6 + [2] * 3 + [9], [1] * 2 + [1.5] * 4 + [2] * 4
    found = statistics([0] * 9990 + before, [0] * 50 + after)
    assert found["tail_psi"] == approx(oracle.numeric_psi(before, after))


def test_two_windows_meet_the_same_baseline_bins(rng):
    before = rng.normal(size=2000)
    one, other = (statistics(before, rng.normal(at, 1, 500))["bins"] for at in (0, 5))
    assert [(k, v[0]) for k, v in one.items()] == [(k, v[0]) for k, v in other.items()]


def test_new_nulls_show_as_missing_and_leave_the_rest_alone(rng):
    values = rng.normal(size=600)
    found = statistics(values, [*values, *[None] * 400])
    assert (found["missing_ratio"], found["missing_shift"]) == (0.4, 0.4)
    assert found["psi"] > 0.25
    assert (found["ks"], found["mean_shift"]) == (0, 0)


def test_fewer_nulls_are_a_negative_shift():
    found = statistics([1.0, 2.0, None, math.inf], [1.0, 2.0, 1.0, -math.inf])
    assert (found["missing_shift"], found["invalid_ratio"]) == (-0.25, 0.25)


def test_values_above_the_maximum_count_in_the_top_bin(rng):
    found = statistics(rng.random(1000), np.r_[rng.random(500) * 0.8, np.full(500, 1e9)])
    assert list(found["bins"].values())[9] == (100, 500)
    assert found["psi"] > 0.25


def test_an_all_null_feature_leaves_the_others_computed(rng):
    columns = {name: rng.normal(size=500) for name in "abc"}
    found = window(reference(columns), columns | {"b": [math.nan] * 500}).by_feature
    assert found["psi"].tolist() == [0, approx(2 * math.log(1000), rel=0.2), 0]
    assert found["missing_ratio"].tolist() == [0, 1, 0]
    for name in ("ks", "ks_pvalue", "wasserstein", "mean", "median", "stddev", "mean_shift"):
        assert np.isnan(found[name]).tolist() == [False, True, False]


def test_a_new_category_is_unseen():
    before, after = ["A", "B"] * 500, ["A", "B"] * 450 + ["C"] * 100
    found = statistics(before, after)
    assert found["unseen_ratio"] == 0.1
    assert found["psi"] == approx(oracle.categorical_psi(before, after))
    assert math.isnan(found["ks"])


def test_rare_known_categories_share_one_bin(rng):
    before, after = ([f"c{k}" for k in rng.zipf(1.6, 4000) % size] for size in (90, 120))
    found = statistics(before, after)
    assert list(found["bins"])[30:] == ["other", "unseen", "missing", "invalid"]
    assert found["psi"] == approx(oracle.categorical_psi(before, after))


@pytest.mark.parametrize("constant", [0, 0.1, 36, 1e15])
def test_the_same_constant_on_both_sides(constant):
    found = statistics([constant] * 100, [constant] * 30)
    assert (found["psi"], found["ks_pvalue"], found["chi2_pvalue"]) == (0, 1, 1)
    assert (found["mean"], found["median"], found["stddev"]) == (constant, constant, 0)
    assert math.isnan(found["mean_shift"])
    assert math.isnan(found["tail_psi"])


def test_a_shift_from_a_constant_has_a_psi_but_no_size_in_deviations():
    found = statistics([36] * 100, [36] * 70 + [60] * 30)
    assert found["psi"] == approx(oracle.numeric_psi([36] * 100, [36] * 70 + [60] * 30))
    assert found["wasserstein"] == approx(0.3 * 24)
    assert math.isnan(found["mean_shift"])


def test_the_baseline_is_a_sample_too():
    statistic, p = chi_square(np.array([60, 40]), np.array([50, 50]))
    assert (statistic, p) == (approx(2.02, abs=0.005), approx(0.155, abs=0.0005))


def test_a_tiny_shift_in_a_huge_sample_is_significant_but_small(rng):
    found = statistics(rng.normal(0, 1, 1_000_000), rng.normal(0.01, 1, 1_000_000))
    assert found["ks_pvalue"] < 1e-6
    assert found["psi"] < 0.001


def test_ten_rows_from_the_baseline_are_not_significant(rng):
    before = rng.normal(size=5000)
    found = statistics(before, before[:10])
    assert min(found["ks_pvalue"], found["chi2_pvalue"]) > 0.05


def test_an_empty_window_has_no_statistics():
    base = reference({"x": [1.0, 2.0], "c": ["a", "b"]})
    found = window(base, {"x": np.empty(0), "c": np.empty(0, str)})
    assert all(np.isnan(values).all() for values in found.by_feature.values())


def test_an_overflowing_statistic_is_undefined_and_the_rest_stand():
    found = statistics([1.0, 2.0, 3.0], [1.0, 2.0, 1e300])
    assert math.isnan(found["stddev"])
    assert (found["mean"], found["median"]) == (approx(1e300 / 3), 2)


def test_published_psi(published):
    source = published["psi_from_counts"]
    for case in source["cases"]:
        terms = psi_by_bin(np.array(case["actual"]), np.array(case["expected"]))
        assert terms == approx(case["psi_per_bin"], abs=source["abs_tol"])
        assert terms.sum() == approx(case["psi"], abs=source["abs_tol"])


def test_published_critical_values_of_psi_hold_on_stable_samples(published, rng):
    source = published["psi_critical_values"]
    even = np.full(source["bins"], 1 / source["bins"])
    for case in source["cases"]:
        sides = (rng.multinomial(case[size], even, 20_000) for size in "nm")
        psi = psi_by_bin(*sides).sum(axis=1)
        assert np.quantile(psi, 1 - source["alpha"]) == approx(case["critical"], rel=0.12)


def test_published_chi_square(published):
    source = published["bad_rate_chi2"]
    for case in source["cases"]:
        sides = [
            np.array([case[f"bad_{side}"], case[f"n_{side}"] - case[f"bad_{side}"]])
            for side in ("actual", "expected")
        ]
        assert chi_square(*sides) == approx((case["statistic"], case["p"]), abs=source["abs_tol"])


def test_chi_square_is_the_two_sample_test_not_goodness_of_fit(published):
    case = published["chi2_direction_trap"]
    sides = (np.repeat(list("abcdef"), case[side]) for side in ("reference", "current"))
    expected = case["computed_here"]["two_sample_homogeneity_p"]
    assert statistics(*sides)["chi2_pvalue"] == approx(expected)


def test_published_ks(published):
    for case in published["ks_two_sample"]["cases"]:
        after = np.linspace(1, 100, case["y_n"]) + case["shift"]
        found = statistics(np.linspace(1, 100, 100), after)
        assert found["ks"] == approx(case["D"])
        assert found["ks_pvalue"] == approx(case["p_exact"], rel=0.015)
