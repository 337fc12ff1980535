"""The page judges rejected messages as the Prometheus rules do: by the recent ones."""

import pytest

from streamdrift.core.values.times import HOUR, MINUTE
from tests.support.build import reference
from tests.support.rig import Rig

COLUMNS = {"x": [0.1, 0.2, 0.7], "loan": ["a", "b", "c"], "bad": [0, 0, 1]}
BASE = reference(COLUMNS, score="x", id="loan", label="bad")
EVENT, LABEL, BROKEN = {"x": 0.2, "loan": "a"}, {"loan": "a", "bad": 0}, b"{"


@pytest.fixture
def rig(tmp_path):
    rig = Rig(tmp_path, BASE, poll_size=10_000, labels={"topic": "outcomes", "horizon": "30d"})
    rig.tick()  # the first step only commits
    return rig


def warns_of(rig, text):
    rig.tick()
    return text in str(rig.model_loop.report.findings)


@pytest.mark.parametrize(
    ("labels", "valid", "span_ms", "text"),
    [(False, EVENT, 15 * MINUTE, "Unreadable messages"), (True, LABEL, HOUR, "Unusable labels")],
)
class TestEachTopic:
    def test_a_long_good_run_does_not_hide_new_rejects(self, rig, labels, valid, span_ms, text):
        rig.send([valid] * 10_000, labels=labels)
        rig.tick()
        rig.tick(span_ms)
        rig.send([BROKEN] * 10, labels=labels)
        assert warns_of(rig, text)

    def test_an_old_burst_is_forgotten(self, rig, labels, valid, span_ms, text):
        rig.send([valid, BROKEN] * 50, labels=labels)
        rig.tick()
        rig.tick(span_ms - MINUTE)
        assert warns_of(rig, text)
        rig.tick(MINUTE)
        assert not warns_of(rig, text)
        assert sum(rig.status["rejected_total"].values()) == 50


@pytest.mark.parametrize(
    ("counted", "rejected", "warns"), [(0, 9, False), (999, 10, True), (1000, 10, False)]
)
def test_it_takes_ten_rejects_and_over_one_percent(rig, counted, rejected, warns):
    rig.send([EVENT] * counted + [BROKEN] * rejected)
    assert warns_of(rig, "Unreadable messages") == warns
