import numpy as np
import pytest
from pytest import approx
from scipy import stats

from streamdrift.core.histogram.unseen import MAX_NAMES
from streamdrift.core.stats.significance import GTest, mean_pvalue
from streamdrift.core.values.loans import DistinctLoans, hash_ids
from tests.support.build import reference, window


def test_g_is_scipys_likelihood_ratio_where_no_bin_is_thin():
    table = np.array([[30_000.0, 50_000, 0, 20_500], [31_000, 49_000, 0, 20_000]])
    test = GTest.of(*table)
    expected = stats.chi2_contingency(table[:, [0, 1, 3]], lambda_="log-likelihood")
    assert (test.statistic, test.degrees) == (approx(expected.statistic, rel=1e-4), expected.dof)


@pytest.mark.parametrize("degrees", [1, 9, 30])
@pytest.mark.parametrize("noncentrality", [0, 5, 400])
def test_the_critical_value_is_close_to_scipys_non_central_one(degrees, noncentrality):
    exact = stats.ncx2.isf(1e-6, degrees, max(noncentrality, 1e-9))
    test = GTest(exact * np.array([0.92, 1.08]), np.full(2, degrees), np.full(2, noncentrality))
    assert test.rejects(1e-6, tolerated_psi=1).tolist() == [False, True]


@pytest.mark.parametrize("spread", [0.3, 3])
def test_a_mean_must_pass_both_t_tests(spread):
    rng = np.random.default_rng(1)
    before, after = rng.normal(0, 1, 2000), rng.normal(0.4, spread, 50)
    base = reference({"x": before})
    expected = max(stats.ttest_ind(before, after, equal_var=each).pvalue for each in (True, False))
    assert mean_pvalue(window(base, {"x": after}).distribution, base.distribution) == approx(
        [expected]
    )


@pytest.mark.parametrize("distinct", [1, 30, 1000, 6000, 300_000])
def test_distinct_loans_are_estimated_across_panes(distinct):
    ids = [f"L{at}" for at in range(distinct)]
    panes = [DistinctLoans.of(hash_ids(each)) for each in (ids, ids[::2], ids[1::2], ids)]
    assert sum(panes, DistinctLoans()).share_of(3 * distinct) == approx(1 / 3, rel=0.07)


def test_events_without_an_id_are_loans_of_their_own():
    assert DistinctLoans.of(hash_ids([None, "", "NA", "L1", "L1", "L1"])).share_of(6) == approx(
        4 / 6, rel=0.01
    )


def test_a_new_category_is_named_once_ten_loans_have_shown_it():
    base = reference({"c": ["A", "B"]})

    def names(values, loans):
        return window(base, {"c": values, "loan": loans}).unseen_names(0)

    assert names(["C"] * 90, [at % 9 for at in range(90)]) == {}
    assert names(["C"] * 90, [at % 10 for at in range(90)]) == {"C": 90}
    assert names(["C"] * 10 + ["D"] * 9, [None] * 19) == {"C": 10}


def test_endless_new_categories_take_bounded_space():
    values = [f"v{at}" for at in range(5000)] + ["common"] * 50
    measured = window(reference({"c": ["A", "B"]}), {"c": values})
    assert len((measured.distribution.summary + measured.distribution.summary).unseen) == MAX_NAMES
    assert measured.unseen_names(0) == {"common": 50}
