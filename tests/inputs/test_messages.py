import json
import math
from itertools import chain

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from streamdrift.core.values.times import DAY
from streamdrift.inputs.formats.decoding import EventDecoder
from streamdrift.inputs.formats.protocol import MAX_BYTES
from tests.support.build import reference
from tests.support.rig import NOW, model

BASE = reference(
    {
        "x": [1.0, 2.0] * 3,
        "c": ["a", "1", "true", "NaNjing", "收入", "a"],
        "at": ["2020-01-01"] * 6,
    },
    time="at",
    categorical=["c"],
)
GOOD = b'{"x": 2, "c": "a"}'


def decode(messages, base=BASE, **settings):
    encoded = [json.dumps(each).encode() if isinstance(each, dict) else each for each in messages]
    decoder = EventDecoder(base, model(base, **settings).config)
    return decoder.decode(encoded, np.full(len(messages), NOW), NOW)


def bins(decoded, base=BASE):
    """The filled bins of each feature."""
    counts = base.layout.bins(base.layout.count(decoded.batch).cells).tolist()
    return [
        {label: count for label, count in zip(labels, row, strict=False) if count}
        for labels, row in zip(base.layout.labels, counts, strict=True)
    ]


@pytest.mark.parametrize(
    ("message", "reason"),
    [
        (None, "empty"),
        (b"", "empty"),
        (b'{"x": 1, "c": "a', "not_json"),
        (GOOD + GOOD, "not_json"),
        (b"\x00\x00\x00\x00\x07\xff\xfe", "not_json"),
        (b"[1, 2]", "not_object"),
        (b"NaN", "not_object"),
        (b'{"y": ' + b"[" * 2_000_000 + b"]" * 2_000_000 + b"}", "too_deep"),
        (b'{"y": "' + b"a" * MAX_BYTES + b'"}', "too_large"),
        ({"x": 1, "at": "yesterday"}, "bad_time"),
        ({"x": 1, "at": None}, "bad_time"),
        ({"x": 1, "at": [2020]}, "bad_time"),
        ({"x": 1, "at": NOW + DAY}, "future_time"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_broken_message_is_counted_by_reason_and_harms_no_neighbour(message, reason):
    decoded = decode([GOOD, message, GOOD])
    assert decoded.rejected == {reason: 1}
    assert bins(decoded) == [{"2": 2}, {"a": 2}]
    assert decoded.times.tolist() == [NOW, NOW]


@pytest.mark.parametrize(
    ("field", "expected"),
    [
        (b'"2.0"', "2"),
        *((each, "missing") for each in (b"null", b"NaN", b'""', b'"n/a"')),
        *((each, "invalid") for each in (b"Infinity", b"-Infinity", b"1e999", b"9" * 5000)),
        (b"9" * 350, "invalid"),
        *(
            (each, "invalid")
            for each in (b'"two"', b"[2]", b"{}", b"true", b'"\xff"', b'"\\ud800"')
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_number_spoils_only_its_own_feature(field, expected):
    decoded = decode([b'{"x": ' + field + b', "c": "NaNjing"}'])
    assert bins(decoded) == [{expected: 1}, {"NaNjing": 1}]


def test_categories_follow_the_value_rules_within_one_batch():
    values = [1, 1.0, "1", True, "True", "A", None, math.nan, ["a"], "收入", "\ud800"]
    found = bins(decode([{"x": 1, "c": each} for each in values]))
    expected = {"1": 3, "true": 2, "unseen": 1, "missing": 2, "invalid": 2, "收入": 1}
    assert found == [{"1": len(values)}, expected]


def test_pretty_printing_a_bom_and_other_fields_change_nothing():
    pretty = json.dumps({"other": {"x": [9]}, "c": "a", "x": 2}, indent=2).encode()
    assert bins(decode([pretty, b"\xef\xbb\xbf" + GOOD, GOOD + b"\n"])) == [{"2": 3}, {"a": 3}]


def test_a_batch_of_nothing_but_rejects_is_empty():
    decoded = decode([b"x"], where={"product": "card"})
    assert (len(decoded.batch), decoded.times.size, decoded.filtered) == (0, 0, 0)


@pytest.mark.parametrize("name", ["收入", 'say "hi"', "a\\b", "a b.c", "class", "NaN"])
def test_any_column_name_can_be_a_field(name):
    base = reference({name: [1.0, 2.0]})
    assert bins(decode([{name: 2}, {name: math.nan}], base), base) == [{"2": 1, "missing": 1}]


def test_where_keeps_only_the_models_own_messages():
    messages = [
        {"x": 1, "product": "card", "v": 2},
        {"x": 2, "product": "loan", "v": 2.0},
        {"x": 1, "product": "car", "v": 2, "at": "not ours, so not rejected"},
        {"x": 1, "product": "card"},
    ]
    decoded = decode(messages, where={"product": ["card", "loan"], "v": "2"})
    assert (bins(decoded)[0], decoded.filtered, decoded.rejected) == ({"1": 1, "2": 1}, 2, {})


def test_where_takes_na_for_a_name():
    messages = [{"region": "NA"}, {"region": None}, {}, {"region": "EU"}]
    assert decode(messages, where={"region": "NA"}).filtered == 3


def test_fields_may_be_nested_or_beside_the_nested_ones():
    messages = [
        {"at": NOW - 5, "c": "a", "body": {"features": {"x": 1}}},
        {"x": 1, "body": {"features": {"x": 2, "c": "a", "at": NOW - 7}}},
        {"c": "a", "body": None},
    ]
    decoded = decode(messages, features_at="body.features")
    assert bins(decoded) == [{"1": 1, "2": 1, "missing": 1}, {"a": 3}]
    assert decoded.times.tolist() == [NOW - 5, NOW - 7, NOW]


leaves = st.sampled_from(
    [None, True, 1, 2.0, "1", "a", "NaNjing", math.nan, NOW - 9, "2020-01-01", "n/a", "Null", "1E0"]
)
objects = st.dictionaries(
    st.sampled_from(["x", "c", "at", "y"]), leaves | st.lists(leaves, max_size=1)
)


@given(st.lists(st.tuples(objects, objects | leaves), max_size=8), st.sampled_from([None, "in"]))
def test_the_quick_and_the_forgiving_decoder_agree(pairs, features_at):
    messages = [json.dumps(outer | {"in": inner}).encode() for outer, inner in pairs]
    quick = decode(messages, features_at=features_at)
    forgiving = decode([b"\xef\xbb\xbf" + each for each in messages], features_at=features_at)
    assert (bins(quick), quick.rejected) == (bins(forgiving), forgiving.rejected)
    assert quick.times.tolist() == forgiving.times.tolist()


def test_every_mangled_message_is_either_counted_or_rejected():
    rng = np.random.default_rng(2)
    whole = np.frombuffer(
        b'{"x": -1.5e3, "c": "a\\u6536", "at": "2020-01-01T10:00Z", "y": [NaN]}', "u1"
    )
    mangled = np.tile(whole, (20_000, 1))
    hit = rng.random(mangled.shape) < 0.02
    mangled[hit] = rng.choice(np.r_[whole, np.arange(0, 256, 9)], hit.sum())
    decoded = decode([row.tobytes() for row in mangled])
    assert len(decoded.batch) + decoded.rejected.total() == 20_000
    assert [sum(each.values()) for each in bins(decoded)] == [len(decoded.batch)] * 2


def test_numbers_as_text_are_read_to_the_last_bit_whatever_their_neighbours():
    rng = np.random.default_rng(3)
    texts = [
        repr(each)
        for each in (rng.normal(size=3000) * 10.0 ** rng.integers(-300, 300, 3000)).tolist()
    ]
    texts += [str(2**power + 1) for power in range(50, 90)]
    expected = list(map(float, texts))
    for first in ({"x": 1}, {"x": "n/a"}, {"x": math.nan}, {"x": [1]}):
        numbers = decode([first, *({"x": text} for text in texts)]).batch.numbers
        assert numbers[0, 1:].tolist() == expected


def test_a_message_means_the_same_alone_and_among_others():
    moments = ["2020-01-01T10:00:00.0019Z", "2020-01-01 10:00", "2020-W01-1", "1970-01-01"]
    for odd in ("2020010110301", "2020-1-1", 1_600_000_000, "2020-01-01T10:00+08:00"):
        messages = [{"at": each, "c": each} for each in [*moments, odd]]
        alone = [decode([each], timezone="Asia/Tokyo").times.tolist() for each in messages]
        assert decode(messages, timezone="Asia/Tokyo").times.tolist() == list(chain(*alone))
