import csv
import gzip
import json
import math
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from streamdrift.core.schema.scorecard import Attribute
from streamdrift.errors import InputError
from streamdrift.inputs.files.options import ReadOptions
from streamdrift.inputs.scorecards import read_scorecard, scorecard_from_dict, scorecard_from_table

EXPORTS = Path(__file__).parent / "scorecards"
with gzip.open(EXPORTS / "book.csv.gz", "rt", encoding="utf-8") as file:
    BOOK = list(csv.DictReader(file))
INF = math.inf


def exported(name):
    return {each.name: each for each in read_scorecard(EXPORTS / name, ReadOptions())}


def table(*bins, columns=("variable", "bin", "points"), above=()):
    rows = [*above, *(("x", text, at) for at, text in enumerate(bins))]
    (only,) = scorecard_from_table(pl.DataFrame(rows, list(columns), orient="row"), "card")
    return only


def lookup(characteristic, cell):
    """The attribute that takes a cell of the book, if any."""

    def named(each):
        if not cell:
            return each.missing
        return cell in each.values or (each.special == "Special" and cell in ("-999", "-1"))

    def inside(each):
        if not cell or not each.interval:
            return False
        (low, high), value = each.interval, float(cell)
        return low <= value < high if characteristic.left_closed else low < value <= high

    rules = (named, inside, lambda each: each.rest)
    return next((a for rule in rules for a in characteristic.attributes if rule(a)), None)


def points(characteristic, cell):
    found = lookup(characteristic, cell)
    return found.points if found else characteristic.default_points


@pytest.mark.parametrize(
    ("tool", "ending"),
    [
        *(("toad", ending) for ending in (".csv", "-no-index.csv", ".json", ".xlsx")),
        *(("scorecardpy", ending) for ending in (".csv", "-no-index.csv", ".xlsx")),
        ("optbinning", ".xlsx"),
        *(("optbinning", f"{end}.csv") for end in ("", "-no-index", "-detailed", "-arrow")),
    ],
)
def test_every_row_gets_the_points_that_the_tool_gave(tool, ending):
    card = exported(tool + ending)
    assert len(card) == 8
    totals = np.zeros(len(BOOK))
    for name, characteristic in card.items():
        ours = [points(characteristic, row[name]) for row in BOOK]
        np.testing.assert_allclose(ours, [float(row[f"{tool}.{name}"] or 0) for row in BOOK])
        totals += ours
    base_points = np.array([float(row[f"{tool}.score"]) for row in BOOK]) - totals
    assert np.ptp(base_points) < 1e-6


@pytest.mark.parametrize("name", ["toad.csv", "scorecardpy.csv"])
def test_the_book_has_values_on_the_edges(name):
    age = exported(name)["age"]
    assert any(
        points(age, r["age"]) != points(replace(age, left_closed=False), r["age"]) for r in BOOK
    )


def test_bins_without_points_hold_the_rows_that_woebin_counted():
    card = exported("scorecardpy-woebin.csv")
    counted = pl.read_csv(EXPORTS / "scorecardpy-woebin.csv")
    assert len(card) == 8
    for name, characteristic in card.items():
        found = [lookup(characteristic, row[name]) for row in BOOK[:1900]]
        theirs = counted.filter(variable=name)["count"]
        assert sorted(map(found.count, characteristic.attributes)) == sorted(theirs)
        assert {characteristic.default_points, *(each.points for each in found)} == {None}


def test_only_optbinning_rounds_its_edges():
    names = ("optbinning-rounded.csv", "optbinning.csv", "toad.csv", "scorecardpy.csv")
    assert [exported(name)["utilisation"].edge_decimals for name in names] == [2, 8, None, None]


def test_optbinning_is_recognised_without_its_special_rows():
    frame = pl.read_csv(EXPORTS / "optbinning-rounded.csv").filter(pl.col("Bin") != "Special")
    assert scorecard_from_table(frame, "card")[0].edge_decimals == 2


def test_optbinning_names_its_special_rows_but_not_their_codes():
    card = exported("optbinning-named.csv")
    specials = {name: [a.special for a in c.attributes if a.special] for name, c in card.items()}
    assert specials == {
        "bureau": ["no file", "thin file"],
        "housing": ["owner"],
        "region": ["Special"],
    }
    assert [a.values for a in card["region"].attributes[:3]] == [("3", "6"), ("1", "4"), ("2", "5")]


@pytest.mark.parametrize(
    ("file", "name", "expected"),
    [
        *((file, "region", "123456") for file in ("dtypes", "lists")),
        *((file, "flag", ["true", "false"]) for file in ("dtypes", "lists")),
        *((file, "branch", [f"b{n}" for n in range(60)]) for file in ("dtypes", "lists")),
        ("arrow-lists", "branch", [f"b{n}" for n in range(230)]),
    ],
)
def test_printed_lists_give_every_category(file, name, expected):
    attributes = exported(f"optbinning-{file}.csv")[name].attributes
    assert sorted(value for each in attributes for value in each.values) == sorted(expected)


@pytest.mark.parametrize("printed", [list, np.array, lambda names: list(np.array(names))])
def test_awkward_names_survive_printing(printed):
    names = ("0 <= ... < 200", "...", "a, b", "it's", "'x' \"y\"", "c:\\d", "[e]", "Missing")
    assert table(str(printed(names)), "Special", "Missing").attributes[0].values == names


@pytest.mark.parametrize(
    ("file", "message"),
    [
        ("arrow-truncated", r"truncated.csv, characteristic 'branch': .* cut short .* list\(b\)"),
        ("collided", r"collided.csv, characteristic 'utilisation': .* rounded .* show_digits=8"),
    ],
)
def test_an_export_that_lost_information_is_refused(file, message):
    with pytest.raises(InputError, match=message):
        exported(f"optbinning-{file}.csv")


def test_a_comma_parts_categories_for_toad_but_not_for_scorecardpy():
    bins = ("Washington, DC", "<0")
    (toad,) = scorecard_from_dict({"x": dict.fromkeys(bins, 1)}, "card")
    assert [each.values for each in toad.attributes] == [("Washington", "DC"), ("<0",)]
    assert toad.comma_joined
    scorecardpy = table(*bins, "a%,%b")
    assert [each.values for each in scorecardpy.attributes[:2]] == [(text,) for text in bins]
    assert not scorecardpy.comma_joined


def test_toad_scores_a_missing_number_as_minus_one_and_a_missing_category_as_else():
    card = {
        "x": {"[-inf ~ -1)": 1, "[-1 ~ 1e-05)": 2, "[1e-05 ~ inf)": 3},
        "y": {"a": 4, "else": 5},
    }
    attributes = [a for each in scorecard_from_dict(card, "card") for a in each.attributes]
    assert [each.points for each in attributes if each.missing] == [2, 5]


def test_tables_and_dicts_in_memory_equal_the_files():
    expected = read_scorecard(EXPORTS / "toad.csv", ReadOptions())
    frame = pl.read_csv(EXPORTS / "toad.csv", null_values="nan")
    assert scorecard_from_table(frame, "card") == expected
    assert scorecard_from_dict(json.loads((EXPORTS / "toad.json").read_bytes()), "card") == expected


@pytest.mark.parametrize(
    ("bins", "left_closed"),
    [
        (["(-inf, 5]", "(5, 10]", "(10, inf)"], False),
        (["[-Inf,5)", "[5,10)", "[10,+Inf]"], True),
        (["(-∞; 5]", "( 5 ; 1e1 ]", "(1000%; ∞)"], False),
        (["<= 5", "5 < x <= 10", "> 10"], False),
        (["age<5", "5≤age<10", "10 <= age"], True),
        (["x ≤ 5", ">5 & <=10", "x > 10"], False),
        (["-inf < x < 5", "x >= 5 AND x < 10", "≥10"], True),
    ],
)
@pytest.mark.parametrize("columns", [("VARIABLE", "Bin ", "Points"), ("name", "value", "score")])
def test_intervals_typed_by_hand(bins, left_closed, columns):
    found = table(*reversed(bins), columns=columns)
    assert found.attributes == (
        Attribute(2, (-INF, 5)),
        Attribute(1, (5, 10)),
        Attribute(0, (10, INF)),
    )
    assert (found.left_closed, found.edge_decimals, found.default_points) == (
        left_closed,
        None,
        None,
    )


def test_codes_and_missing_values_typed_by_hand():
    bins = ("< 0", "0", "(0, 5] or Missing", "> 5", "-999, -998.0", "special")
    assert table(*bins, above=[("basepoints", None, 600)]).attributes == (
        Attribute(0, (-INF, 0)),
        Attribute(2, (0, 5), missing=True),
        Attribute(3, (5, INF)),
        Attribute(1, values=("0",)),
        Attribute(4, values=("-999", "-998")),
        Attribute(5, special="special"),
    )


def test_categories_typed_by_hand():
    assert table("own, MISSING, 007", "['a, b', '<5']", "< 1 year", "Other", "Else").attributes == (
        Attribute(0, values=("own", "007"), missing=True),
        Attribute(1, values=("a, b", "<5")),
        Attribute(2, values=("< 1 year",)),
        Attribute(3, values=("Other",)),
        Attribute(4, rest=True),
    )


def test_one_name_in_two_spellings_is_one_characteristic():
    found = table("b", above=[("X", "a", 7)])
    assert (found.name, [each.points for each in found.attributes]) == ("X", [7, 0])


def test_a_spreadsheet_with_merged_names_and_decimal_commas(tmp_path):
    path = tmp_path / "card.csv"
    path.write_text(
        "Card 7;;\nFeature;Attribute;Score\nIntercept;;600\nzone;1,2;-1,5\n;3,400;2,25\n"
    )
    (zone,) = read_scorecard(path, ReadOptions())
    assert zone.attributes == (
        Attribute(-1.5, values=("1", "2")),
        Attribute(2.25, values=("3", "400")),
    )


@pytest.mark.parametrize(
    ("bins", "message"),
    [
        (["<= 5", ">= 5"], "'<= 5' and '>= 5' overlap"),
        (["<= 6", "> 5"], "overlap"),
        (["< 5", "> 5"], "leave a gap"),
        (["<= 5", ">= 6"], "leave a gap"),
        (["<= 5", "(5, 10)", ">= 10"], "Close all on the same side"),
        (["[18, 25)", ">= 25"], r"beyond '\[18, 25\)'"),
        (["< 18", "[18, 25)"], r"beyond '\[18, 25\)'"),
        (["<= 5", "(10, 5]", "> 10"], "lower to a higher edge"),
        (["<= 1,000", "> 1,000"], "no thousands separator"),
        (["(0,5; 1,5]"], "decimal point"),
        (["[1,000, 2,000]"], "thousands separator"),
        (["<= 5", "> 5", "-9,999"], "one number or several"),
        (["<= 5", "6-10", "> 10"], "'6-10' is no interval"),
        (["<= 5", "else"], "'else' is no interval"),
        (["1", "1.0"], "both take '1'"),
        (["Paris, TX", "Austin, TX"], "both take 'TX'.* comma"),
        (["['None']", "Special", "Missing"], "both take missing values"),
        (["else", "ELSE"], "both take"),
        (["a", None], "no bin"),
        (["[a b]"], "neither an interval nor a list"),
        ([r"['\x']"], "neither an interval nor a list"),
        ([str(np.arange(2000)), "Special", "Missing"], "cut short"),
    ],
)
def test_doubtful_bins_are_refused(bins, message):
    with pytest.raises(InputError, match=f"^card, characteristic 'x': .*{message}"):
        table(*bins)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("card.csv", None, "Cannot read"),
        ("card.csv", "age,income\n30,1000\n", "columns variable, bin and points"),
        ("card.csv", "variable,bin,points\nx,a,1\nx,b,\n", "points of 'b' are ''"),
        ("card.csv", "variable,bin,points\n,a,1\nx,b,2\n", "first row has no 'variable'"),
        ("card.csv", "variable,bin,points\nbasepoints,,600\n", "no characteristics"),
        pytest.param("card.csv", "variable,bin\n" + "x,a\n" * 10_001, "10,000 rows", id="rows"),
        pytest.param("card.csv", "x" * 2_000_001, "2,000,000 bytes", id="bytes"),
        ("card.json", '{"age": [25, 40]}', r"ScoreCard.export\(\)"),
        ("card.json", '{"age": {}}', "no bins"),
        ("card.json", '{"age": {"a": NaN}}', "Give a number"),
        ("card.json", '{"age": {"a": 1, "a": 2}}', "'a' is given twice"),
        ("card.json", '{"age": ', "not JSON"),
        ("card.json", '{"âge": {"a": 1}}', "--encoding"),
    ],
)
def test_a_file_that_is_no_scorecard_is_refused(tmp_path, name, content, message):
    if content:
        (tmp_path / name).write_text(content, "cp1252")
    with pytest.raises(InputError, match=message) as caught:
        read_scorecard(tmp_path / name, ReadOptions())
    assert name in str(caught.value)


@pytest.mark.parametrize("piece", ["1", " ", "<", "'", "] ", "x", "1,", "<1 &"])
def test_a_huge_cell_is_refused(piece):
    with pytest.raises(InputError):
        table("<= 5", f"[{piece * 200_000}!", f"{piece * 200_000}!")
