import json

import pytest

from streamdrift.inputs.formats.decoding import EventDecoder
from streamdrift.inputs.formats.field_names import field_problems, sample_of
from tests.support.build import reference
from tests.support.rig import model

BASE = reference(
    {"income": [1.0, 2.0] * 5, "bureau_score": [1.0, 5.0] * 5, "rare": [7.0] + [None] * 9}
)


def problems(*events, base=BASE, **settings):
    messages = [json.dumps(each).encode() for each in events]
    config = model(base, **settings).config
    sample = sample_of([b"broken", *messages], EventDecoder(base, config).frames)
    return " ".join(field_problems(sample, base, config))


@pytest.mark.parametrize(
    ("event", "expected"),
    [
        (
            {"Income": 1, "bureauScore": 2},
            "'income' (nearest: 'Income'), 'bureau_score' (nearest: 'bureauScore')",
        ),
        ({"data": {"f": {"income": 1, "bureau_score": 2}}}, "set `features_at: data.f`"),
        ({"income": 1}, "lack 'bureau_score', which will count as missing"),
    ],
)
def test_absent_fields_are_named_with_a_remedy(event, expected):
    assert expected in problems(event)


def test_another_topics_messages_are_recognised_without_quoting_values():
    found = problems(*[{"order": "SECRET"}] * 100)
    assert "Is this the right topic? Its messages have 'order'" in found
    assert "SECRET" not in found


@pytest.mark.parametrize("value", [0.1, {"income": 1}])
def test_ids_used_as_keys_are_not_shown(value):
    found = problems({"LN-880000": value})
    assert "Messages lack" in found
    assert "880000" not in found


def test_an_id_that_is_absent_or_never_varies_is_named():
    base = reference({"x": [1.0], "loan": ["a"]}, id="loan")
    assert "lack the id field 'loan'" in problems({"x": 1}, base=base)
    assert "mutes all alerts" in problems(*[{"x": 1, "loan": 0}] * 100, base=base)


def test_null_occasional_excluded_and_usually_missing_fields_are_no_problem():
    assert problems({"income": None}, {"bureau_score": 1}) == ""


def test_only_the_models_own_messages_are_judged():
    ours, theirs = {"p": "card", "income": 1}, {"p": "car", "income": 1, "bureau_score": 1}
    assert "'bureau_score'" in problems(ours, theirs, where={"p": "card"})
    assert "`where` needs the field 'P' (nearest: 'p')" in problems(ours, where={"P": "card"})
    assert "No message in the sample matches" in problems(ours, where={"p": "Card"})


@pytest.mark.parametrize(
    ("known", "sent", "expected"),
    [
        (["rent", "own"], "RENT", "the baseline's 'rent' (letter case)"),
        (["02134", "x"], 2134, "the baseline's '02134' (leading zeros)"),
        ([True, False], 1, "the baseline's 'true' (true and false"),
        ([0, 1], True, "the baseline's '1' (true and false"),
    ],
)
def test_a_value_that_differs_only_in_spelling_is_explained(known, sent, expected):
    base = reference({"x": known * 20}, categorical=["x"] if known[0] == "02134" else [])
    found = problems({"x": sent}, base=base)
    assert "Only the spelling differs" in found and expected in found
    assert "RENT" not in found
    assert problems({"x": known[0]}, {"x": "other"}, {"x": [1]}, base=base) == ""


def test_an_absent_time_field_is_named():
    base = reference({"x": [1.0], "scored_at": ["2020-01-01"]}, time="scored_at")
    assert "'scored_at' (nearest: 'scoredAt'), so Kafka's" in problems(
        {"x": 1, "scoredAt": 1}, base=base
    )
