"""A category that fewer than ten loans show is counted and recognised, but never named."""

import json

import numpy as np
import pytest

from streamdrift.core.baseline.compiled import CompiledBaseline
from streamdrift.core.schema.scorecard import Attribute, Characteristic
from streamdrift.errors import InputError
from streamdrift.inputs.baseline_file import dumps, loads
from tests.support.build import frozen, reference, window

CHANNELS = {"c": ["web"] * 50 + ["ten rows"] * 10 + ["nine rows"] * 9 + ["one row"]}


def bins(base, values):
    counts = window(base, {"c": values}).distribution.bins[0].tolist()
    return {label: n for label, n in zip(base.layout.labels[0], counts, strict=True) if n}


def card(*listed):
    return [Characteristic("c", tuple(Attribute(1.0, values=(each,)) for each in listed))]


def test_rare_categories_share_the_other_bin_and_stay_known_through_the_file():
    text = dumps(frozen(CHANNELS).baseline)
    assert ("nine rows" in text, "one row" in text, json.loads(text)["version"]) == (
        False,
        False,
        3,
    )
    base = CompiledBaseline.of(*loads(text.encode(), "b"))
    for _ in range(2):  # the second time, the names have been remembered
        found = bins(base, ["ten rows", "nine rows", " one row ", "new"])
        assert found == {"ten rows": 1, "other": 2, "unseen": 1}


def test_with_ids_loans_are_counted_and_not_rows():
    columns = {
        "c": ["web"] * 120 + ["nine loans"] * 108 + ["one loan"] * 12,
        "loan": np.repeat(np.arange(20), 12),
    }
    (feature,) = frozen(columns, id="loan").baseline.features
    assert (feature.categories, feature.others, len(feature.rare)) == (("web",), (), 2)
    assert feature.singletons == 12  # what a fresh sample of loans would bring in new names


def test_a_column_that_is_declared_categorical_names_them_all_in_the_old_format():
    document = json.loads(dumps(frozen(CHANNELS, categorical=["c"]).baseline))
    assert (document["version"], len(document["features"][0]["categories"])) == (1, 4)


def test_listing_a_column_as_a_feature_names_no_rare_category():
    assert "one row" not in dumps(frozen(CHANNELS, features=["c"]).baseline)


def test_a_scorecard_names_only_the_rare_categories_that_it_lists():
    base = reference(CHANNELS, scorecard=card("web", "one row"))
    assert "nine rows" not in dumps(base.baseline)
    assert bins(base, ["one row", "nine rows", "new"]) == {"one row": 1, "other": 1, "unseen": 1}


def test_a_scorecard_that_does_not_fit_is_refused_without_a_rare_name():
    with pytest.raises(InputError, match=r"The data have '(web|ten rows)', '(web|ten rows)'\."):
        frozen(CHANNELS, scorecard=card("WEB"))


def test_a_small_baseline_whose_categories_are_all_rare_still_tells_new_ones():
    columns = {"c": list("aabbbcccc")}
    (note,) = frozen(columns).notes
    assert "'c'" in note and "--categorical" in note
    base = reference(columns)
    assert window(base, columns).by_feature["psi"].tolist() == [0]
    assert window(base, {"c": list("abcz")}).by_feature["unseen_ratio"].tolist() == [0.25]
