import numpy as np
import pytest
from pytest import approx

from tests.support.build import frozen, statistics

VALUES = np.random.default_rng(3).normal(size=4000)


def filled(bins):
    return {label: counts for label, counts in bins.items() if any(counts)}


@pytest.mark.parametrize("bins", [5, 20])
def test_as_many_equal_bins_as_were_asked_for(bins):
    found = statistics(VALUES, VALUES, bins=bins)["bins"]
    assert [before for before, _ in found.values()] == [4000 // bins] * bins + [0, 0]
    assert list(found)[-2:] == ["missing", "invalid"]


def test_equal_width_bins_match_numpys_histogram():
    found = statistics(VALUES, VALUES, binning="width", bins=8)["bins"]
    assert [before for before, _ in found.values()][:8] == np.histogram(VALUES, 8)[0].tolist()


def test_a_width_edge_that_nearly_hits_a_frequent_value_includes_it():
    tenths = np.repeat(np.arange(21) / 10, 10)
    found = statistics(tenths, tenths, binning="width", bins=10)["bins"]
    assert [before for before, _ in found.values()][:10] == [30] + [20] * 9


def test_special_values_have_bins_and_stay_out_of_the_moments():
    before, after = [-999, 0, 1, 2, 3, 4], [-999, -999, 2.5, 1, 3, -9]
    found = statistics(before, after, special={None: [-999], "x": [-9, 2.5]})
    assert found["bins"]["special -999"] == (1, 2)
    assert found["bins"]["special -9"] == found["bins"]["special 2.5"] == (0, 1)
    assert (found["mean"], found["median"], found["missing_ratio"]) == (2, 2, 0)
    assert found["wasserstein"] == approx(0.6)


def test_a_huge_special_value_costs_no_accuracy():
    found = statistics(VALUES / 100, VALUES * 1000, special={None: [-9999999999, 9999999999]})
    assert found["stddev"] == approx(VALUES.std(ddof=1) * 1000, rel=1e-9)


def test_special_values_that_share_a_float32_stay_apart():
    codes = [99999998, 99999999]
    found = statistics([1, 2, *codes], [1, codes[1]], special={None: codes})["bins"]
    assert (found["special 99999998"], found["special 99999999"]) == ((1, 0), (1, 1))


@pytest.mark.parametrize("rounded_side", [0, 1])
def test_float32_rounding_of_frequent_values_is_no_drift(rounded_side):
    sides = [np.repeat([0.1, 0.2, 0.3, 0.7, 1234.56], 50)] * 2
    sides[rounded_side] = sides[0].astype(np.float32).astype(float)
    found = statistics(*sides)
    assert (found["psi"], found["ks"], found["wasserstein"], found["mean_shift"]) == (0, 0, 0, 0)


def test_roundings_within_the_baseline_are_one_value():
    before = [0.558] * 30 + [0.5579999999999999] * 20 + [0.9] * 50
    assert filled(statistics(before, [0.558, 0.9])["bins"]) == {"0.558": (50, 1), "0.9": (50, 1)}


def test_large_neighbours_are_not_taken_for_roundings():
    found = statistics([2**30, 2**30 + 1] * 50, [2**30] * 10)["bins"]
    assert filled(found) == {"1073741824": (50, 10), "1073741825": (50, 0)}


def test_labels_have_digits_enough_to_differ():
    (feature,) = frozen({"x": 1 + VALUES * 1e-9}).baseline.features
    assert len(feature.bins) == 12


def test_a_category_cannot_pass_for_a_reserved_bin():
    found = statistics(["other", "missing", '"other"'], ["other", "new", None], categorical=["x"])[
        "bins"
    ]
    assert (found['"other"'], found["other"], found["unseen"]) == ((1, 1), (0, 0), (0, 1))
    assert (found['"missing"'], found["missing"]) == ((1, 0), (0, 1))
