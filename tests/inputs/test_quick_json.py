"""The fast JSON path gives the lenient parser's values, and msgspec behaves as it assumes."""

import json
import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from streamdrift.core.values.parsing import category, number
from streamdrift.inputs.formats.json_format import parse
from streamdrift.inputs.formats.protocol import WantedFields, decode_each
from streamdrift.inputs.formats.quick_json import QuickJson


def wanted(features_at=None):
    return WantedFields({"x": None, "c": None}, {"x"}, {"c": ("a", "b")}, features_at)


def after_value_rules(columns):
    return [repr(number(each)) for each in columns["x"]], [category(each) for each in columns["c"]]


def decode(payloads, features_at=None):
    """Return the values, the rejections, and the payloads that were left to the fallback."""
    refused = []

    def fallback(payload):
        refused.append(payload)
        return parse(payload)

    columns, rejections = QuickJson(wanted(features_at)).decode(payloads, fallback)
    return after_value_rules(columns), rejections, refused


@pytest.mark.parametrize(
    ("payload", "x", "c"),
    [
        (b'{"c": "a", "other": [{"x": 9}], "x": 1}', "1.0", "a"),
        (b'{"x": 1, "c": "new"}', "1.0", "new"),
        (b'{"x": "12.5", "c": 7}', "12.5", "7"),
        (b'{"x": NaN, "c": "a"}', "nan", "a"),
        (b'{"x": "n/a", "c": "NaNjing"}', "nan", "NaNjing"),
        (b'{"c": "b"}', "nan", "b"),
    ],
)
def test_usual_messages_need_no_fallback(payload, x, c):
    assert decode([payload]) == (([x], [c]), {}, [])


@pytest.mark.parametrize("text", ["NaNjing", "a NaN b", "NaN"])
def test_quoting_a_bare_nan_never_changes_a_string(text):
    payload = json.dumps({"x": math.nan, "c": text}).encode()
    assert decode([payload]) == ((["nan"], [category(text)]), {}, [payload])


def test_a_run_that_stops_keeps_its_rows_and_only_the_refused_go_to_the_fallback():
    odd, broken = b'{"x": [1], "c": "b"}', b'{"x": 5, "c": '
    payloads = [b'{"x": 1, "c": "a"}', odd, b'{"x": "2", "c": "z"}', broken, b'{"x": 3, "c": "a"}']
    values = ["1.0", "inf", "2.0", "3.0"], ["a", "b", "z", "a"]
    assert decode(payloads) == (values, {3: "not_json"}, [odd, broken])


def test_a_nested_nan_or_null_wins_over_the_top_level_and_an_absent_field_does_not():
    inner = [{"x": math.nan}, {"x": None}, {}, {"x": 2}]
    payloads = [json.dumps({"x": 1, "in": each}).encode() for each in inner]
    (numbers, _), _, refused = decode(payloads, "in")
    assert (numbers, refused) == (["nan", "nan", "1.0", "2.0"], [])


values = st.sampled_from([None, True, 1, 2.5, "1", "a", "z", "NaNjing", math.nan, math.inf, [1]])
objects = st.dictionaries(st.sampled_from(["x", "c", "y"]), values)
documents = st.builds(lambda top, inner: top | {"a": {"b": inner}}, objects, objects | values)
payloads = documents.map(lambda each: json.dumps(each).encode()) | st.binary(max_size=3)


@given(st.lists(payloads, max_size=10), st.sampled_from([None, "a", "a.b"]))
def test_any_batch_gives_the_lenient_parsers_values(batch, features_at):
    columns, rejections = decode_each(batch, parse, wanted(features_at))
    assert decode(batch, features_at)[:2] == (after_value_rules(columns), rejections)
