"""Baselines on real exported scorecards, against each tool's own scoring of the same rows."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from pytest import approx

import streamdrift as sd
from streamdrift.core.baseline.compiled import CompiledBaseline
from streamdrift.inputs.baseline_file import read_baseline
from streamdrift.outputs.prometheus.metrics import exposition
from tests.support.commands import streamdrift
from tests.support.rig import Rig

EXPORTS = Path(__file__).parents[1] / "inputs" / "scorecards"
BOOK = pl.read_csv(EXPORTS / "book.csv.gz", infer_schema_length=None)
NAMES = [name for name in BOOK.columns if "." not in name and name != "bad"]
BEFORE = BOOK[:1000]
AFTER = BOOK[1000:].filter((pl.col("age") < 45) | (pl.col("bad") == 1))
CODES = {"optbinning": {"bureau": [-999, -1], "enquiries": -999}}


def card(*rows):
    return pl.DataFrame([("x", *row) for row in rows], ["variable", "bin", "points"], orient="row")


def bins(scorecard, before, after, **options):
    base = sd.build_baseline(pl.DataFrame({"x": before}), scorecard=scorecard, **options)
    result = sd.compare(base, pl.DataFrame({"x": after}, strict=False))
    return dict(result.bins["label", "count"].rows()), result.features["points_shift"].item()


@pytest.mark.parametrize(
    ("tool", "scorecard"),
    [
        ("toad", EXPORTS / "toad.csv"),
        ("toad", json.loads((EXPORTS / "toad.json").read_text("utf-8"))),
        ("scorecardpy", EXPORTS / "scorecardpy.xlsx"),
        ("scorecardpy", dict(list(pd.read_csv(EXPORTS / "scorecardpy.csv").groupby("variable")))),
        ("optbinning", EXPORTS / "optbinning-detailed.csv"),
    ],
)
def test_points_shift_is_the_change_in_the_tools_own_points(tool, scorecard):
    base = sd.build_baseline(BEFORE[NAMES], scorecard=scorecard, special=CODES.get(tool, ()))
    result = sd.compare(base, AFTER)
    shifts = dict(result.features["feature", "points_shift"].rows())

    def moved(name):
        before, after = (rows[f"{tool}.{name}"].fill_null(0).mean() for rows in (BEFORE, AFTER))
        return after - before

    assert shifts == approx({name: moved(name) for name in NAMES}, abs=1e-9)
    assert sum(shifts.values()) == approx(moved("score"))
    assert abs(shifts["age"]) > 1


@pytest.mark.parametrize(
    ("intervals", "counts"),
    [(["(-inf, 0.3)", "[0.3, inf)"], [1, 3]), (["(-inf, 0.3]", "(0.3, inf)"], [3, 1])],
)
@pytest.mark.parametrize("rows_on_edge", [0, 500])
def test_a_value_on_an_edge_goes_to_the_closed_side(intervals, counts, rows_on_edge):
    before = [*np.linspace(0, 1, 1000), *[0.3] * rows_on_edge]
    rounded = float(np.float32(0.3)) if rows_on_edge else 0.3  # a frequent value's own rounding
    found, _ = bins(card(*zip(intervals, [1, 2], strict=True)), before, [0.29, 0.3, rounded, 0.31])
    assert [found[label] for label in intervals] == counts


def test_missing_may_share_a_bin_and_is_still_a_fault():
    scorecard = card(("<= 5 or missing", 10), ("> 5", 20), ("-999", 3))
    before = [1.0, 9.0] * 500
    found, shift = bins(scorecard, before, [None, 1, -999, 9, "oops"])
    assert found == {"(-inf, 5], missing": 2, "(5, inf)": 1, "-999": 1, "invalid": 1}
    assert shift == approx((10 + 10 + 3 + 20) / 4 - 15)
    base = sd.build_baseline(pl.DataFrame({"x": before}), scorecard=scorecard)
    alerts = sd.compare(base, pl.DataFrame({"x": [None, 9.0] * 200})).alerts
    assert ("missing_shift", "data_fault", "critical") in alerts["metric", "kind", "tier"].rows()


def test_groups_the_rest_and_categories_with_commas():
    scorecard = {"x": {"own,Paris, TX": 5, "rent": 1, "else": 2}}
    found, shift = bins(scorecard, ["own", "Paris, TX", "rent", "boat"], ["Paris, TX", "tent"])
    assert list(found.values())[:3] == [1, 0, 1]
    assert shift == approx(3.5 - 13 / 4)


def test_named_special_rows_take_their_codes_in_order():
    with pytest.raises(sd.InputError, match="does not say which codes of 'bureau'"):
        sd.build_baseline(BOOK[NAMES], scorecard=EXPORTS / "optbinning-named.csv")
    special = {"bureau": [-999, -1]}
    base = sd.build_baseline(
        BEFORE[NAMES], scorecard=EXPORTS / "optbinning-named.csv", special=special
    )
    counts = dict(sd.compare(base, BEFORE).bins["label", "count"].rows())
    assert counts["no file, -999"] == (BEFORE["bureau"] == -999).sum() > 0
    assert counts["thin file, -1"] == (BEFORE["bureau"] == -1).sum() > 0
    assert counts["owner"] == (BEFORE["housing"] == "own").sum() > 0


@pytest.mark.parametrize(
    ("scorecard", "column", "message"),
    [
        (card(("18-25", 1), ("26-99", 2)), [20, 30], "No value of 'x' is on the scorecard"),
        (card(("< 5", 1), (">= 5", 2)), ["a", "b"], "holds no ordinary number"),
        ({"y": {"a": 1}}, ["a"], "`scorecard`: there is no column 'y'"),
    ],
)
def test_a_card_that_does_not_fit_the_data_is_refused(scorecard, column, message):
    with pytest.raises(sd.InputError, match=message):
        sd.build_baseline(pl.DataFrame({"x": column}), scorecard=scorecard)


def test_what_an_export_left_unsaid_is_told():
    with pytest.warns(UserWarning) as notes:
        sd.build_baseline(BOOK[NAMES], scorecard=EXPORTS / "optbinning-rounded.csv")
    text = " ".join(str(each.message) for each in notes)
    assert "edges of 'utilisation' are rounded" in text
    assert "add special={'bureau': [-999]}" in text
    piled = BOOK[NAMES].with_columns(utilisation=0.12)
    with pytest.raises(sd.InputError, match="show_digits=8"):
        sd.build_baseline(piled, scorecard=EXPORTS / "optbinning-rounded.csv")


def test_the_commands_and_the_monitor_use_the_card(tmp_path):
    BEFORE[NAMES].write_csv(tmp_path / "a.csv")
    AFTER[NAMES].write_csv(tmp_path / "b.csv")
    streamdrift("baseline", "a.csv", "--scorecard", EXPORTS / "toad.csv", cwd=tmp_path)
    moved = AFTER["toad.score"].mean() - BEFORE["toad.score"].mean()
    printed = streamdrift("compare", "baseline.json", "b.csv", cwd=tmp_path).stdout
    assert f"has moved by {moved:+.2f} points, most of all through age" in printed
    assert json.loads((tmp_path / "baseline.json").read_text("utf-8"))["version"] == 2

    rules = {"rules": [{"metric": "points_shift", "features": "age", "warning": 1}]}
    rig = Rig(
        tmp_path, CompiledBaseline.of(*read_baseline(tmp_path / "baseline.json")), alerts=rules
    )
    rig.feed(AFTER[NAMES])
    features = rig.status["windows"][0]["features"].values()
    assert sum(each["points_shift"] for each in features) == approx(moved)
    assert rig.alerts()["age", "points_shift", "1d"] == "warning"
    assert b'streamdrift_points_shift{feature="age"' in exposition([rig.model_loop.report])
