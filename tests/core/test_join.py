from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from xxhash import xxh3_64_intdigest

from streamdrift.core.outcomes.join import LabelIndex
from streamdrift.core.outcomes.labels import read_labels
from streamdrift.core.outcomes.maturity import last_mature_day
from streamdrift.core.outcomes.policy import OutcomePolicy
from streamdrift.core.outcomes.predictions import (
    BAD,
    BAD_JUST_AFTER,
    BAD_LATER,
    GOOD,
    IN_DEFAULT,
    UNLABELLED,
    Predictions,
)
from streamdrift.core.schema.baseline import LabelDefinition
from streamdrift.core.values.calendar import CalendarLength
from streamdrift.core.values.loans import NO_ID, hash_ids
from streamdrift.core.values.times import DAY
from tests.support import oracle
from tests.support.build import batch, reference

KNOWN = LabelDefinition("default", bad=("1",), good=("0",))
NAMES = {GOOD: "good", BAD: "bad", UNLABELLED: "unlabelled", IN_DEFAULT: "in default"}
NAMES |= {BAD_JUST_AFTER: "good", BAD_LATER: "good"}
SHANGHAI = ZoneInfo("Asia/Shanghai")
START = 20_000 * DAY

# So few loans and moments that they often coincide, or miss by a millisecond.
loans = st.integers(1, 4)
moments = st.builds(
    lambda day, ms: START + day * DAY + ms, st.integers(0, 6), st.sampled_from([-1, 0, 1, 2])
)


def ms(text, zone=UTC):
    return round(datetime.fromisoformat(text).replace(tzinfo=zone).timestamp() * 1000)


@settings(max_examples=400)
@given(
    predictions=st.lists(st.tuples(loans | st.none(), moments), max_size=12),
    labels=st.lists(st.tuples(loans, moments, st.booleans(), st.integers(0, 2)), max_size=15),
    horizon=st.none() | st.integers(1, 3),
    complete_from=st.none() | moments,
)
def test_the_join_equals_brute_force(predictions, labels, horizon, complete_from):
    ids, dates, bad, sent = ([each[at] for each in labels] for at in range(4))
    read, rejected = read_labels(
        KNOWN, ids, list(map(int, bad)), dates if horizon else None, UTC, np.array(sent, int)
    )
    label_index = LabelIndex(
        read, OutcomePolicy(bool(horizon), CalendarLength(horizon or 1), 0, complete_from)
    )
    found = label_index.outcome_codes(
        hash_ids([loan for loan, _ in predictions]), np.array([at for _, at in predictions], int)
    )
    plain = [
        (loan, date if date % DAY else date + DAY - 1, is_bad)
        for loan, date, is_bad, _ in sorted(labels, key=lambda label: label[3])
    ]
    assert not rejected
    assert [NAMES[each] for each in found] == [
        oracle.fate(*each, plain, horizon and horizon * DAY, complete_from) for each in predictions
    ]


def test_a_loan_through_default_and_cure():
    dates = ["2024-03-10", "2024-04-01", "2024-12-01"]
    labels, _ = read_labels(KNOWN, ["L"] * 3, [1, 0, 0], dates, SHANGHAI)
    expected = {
        "2024-02-09 23:00": "good",
        "2024-02-10 00:00": "bad",
        "2024-03-10 23:00": "bad",
        "2024-03-11 00:00": "in default",
        "2024-04-01 12:00": "in default",
        "2024-04-02 00:00": "good",
        "2024-12-02 00:00": "unlabelled",
    }
    times = np.array([ms(each, SHANGHAI) for each in expected])
    found = LabelIndex(labels, OutcomePolicy(True, CalendarLength(30))).outcome_codes(
        hash_ids(["L"] * times.size), times
    )
    assert [NAMES[each] for each in found] == list(expected.values())


def test_an_id_is_the_same_however_it_is_spelled():
    assert set(hash_ids([123, "123", 123.0, " 123\t", "123.0", "1.23e+2", "00123"]).tolist()) == {
        xxh3_64_intdigest(b"123")
    }
    different = ["0", "0A", "123", "1001.1", "1001.10", "L.1", "l.1", 2**70, 2**70 + 1, "1e-5f"]
    assert hash_ids(different).tolist() == [xxh3_64_intdigest(str(e).encode()) for e in different]
    assert set(hash_ids([None, float("nan"), "  ", " NA", "."]).tolist()) == {NO_ID}


def test_each_unusable_label_is_rejected_for_one_reason():
    rows = [
        ("a", "1.0", "2024-01-01"),
        ("b", " 0", 20240101),
        (None, "maybe", None),
        ("c", 2, "2024-01-01"),
        ("d", None, "2024-01-01"),
        *(("e", 1, date) for date in (None, "soon", "9999-12-31")),
    ]
    labels, rejected = read_labels(KNOWN, *zip(*rows, strict=True), UTC)
    assert (labels.bad.tolist(), set(labels.times)) == ([True, False], {ms("2024-01-02") - 1})
    assert rejected == {"label_no_id": 1, "label_unknown_value": 2, "label_bad_time": 3}


@pytest.mark.parametrize("late", ["clock_ms", "progress_ms"])
def test_a_day_matures_when_both_the_clock_and_the_labels_have_passed_it(late):
    policy, due = (
        OutcomePolicy(False, CalendarLength(10), 2, zone=SHANGHAI),
        ms("2024-01-14", SHANGHAI),
    )
    both = {"clock_ms": due, "progress_ms": due}
    assert last_mature_day(policy, **both) == ms("2024-01-01") // DAY
    assert last_mature_day(policy, **both | {late: due - 1}) == ms("2023-12-31") // DAY


def test_old_outcomes_sent_today_are_progress_only_up_to_their_dates():
    labels, _ = read_labels(KNOWN, ["a"], [1], [START + 5], UTC, np.array([START + 99 * DAY]))
    assert labels.dated_ms == START + 5


@pytest.mark.parametrize("bins", [2, 10, 100])
def test_predictions_keep_the_bins_and_cells_that_windows_count(bins):
    rng = np.random.default_rng(bins)
    before = {
        "score": rng.random(3000).round(3),
        "arrears": rng.geometric(0.05, 3000) * (rng.random(3000) < 0.4) - 9.0,
        "channel": rng.choice(["app", "branch"], 3000),
    }
    base = reference(before, score="score", special={"arrears": [-5]}, bins=bins)
    odd = [np.nan, np.inf, -np.inf, 1e308, -1e308, -5]
    after = {name: [*values, *odd] for name, values in before.items()}
    events = batch(base.layout, after | {"channel": [*before["channel"], *[None, "new"] * 3]})
    kept, cells = Predictions.of(base, events, np.zeros(3006, int)), base.layout.count(events).cells
    for row, expected in enumerate(base.layout.bins(cells)):
        assert np.bincount(kept.bins[row], minlength=expected.size).tolist() == expected.tolist()
    assert np.bincount(kept.score_cells).tolist() == cells[0].tolist()
