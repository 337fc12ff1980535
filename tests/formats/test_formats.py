"""What each release stored must open, whole, in every later one.

The samples are never made again. A new version of a format adds a sample beside them.
"""

import gzip
import json
from pathlib import Path

import pytest

from streamdrift.core.reference import Reference
from streamdrift.inputs.baseline_file import dumps, loads
from tests.support.rig import Rig

HERE = Path(__file__).parent


def sample(name):
    return gzip.decompress((HERE / f"{name}.gz").read_bytes())


def test_a_version_1_baseline_loses_nothing():
    text = sample("baseline-1.json")
    assert json.loads(dumps(loads(text, "sample")[0])) == json.loads(text)


def test_a_version_1_state_keeps_its_counts_offsets_and_alerts(tmp_path):
    """It holds 300 messages: 100 loans three times each, with no income, on the channel `kiosk`."""
    (tmp_path / "state.db").write_bytes(sample("state-1.db"))
    base = Reference.of(*loads(sample("baseline-1.json"), "sample"))
    rig = Rig(tmp_path, base, logs=[[(b"already counted", 0)] * 300])
    status = rig.drain()
    hour = status["windows"][0]
    assert (hour["window_events"], status["rejected_total"]["not_json"]) == (300, 0)
    assert hour["prediction_mean"] == pytest.approx(0.05)
    assert hour["features"]["income"]["missing_ratio"] == 1
    assert hour["features"]["channel"]["unseen"] == {"kiosk": 300}
    assert rig.pipeline.snapshot.windows[0].profile.weight == pytest.approx(1 / 3, rel=0.05)
    (alert,) = (each for each in hour["alerts"] if each["metric"] == "missing_shift")
    assert (alert["tier"], alert["since"]) == ("critical", "2027-01-15T07:59:00+00:00")


def test_a_version_2_state_keeps_its_outcomes_predictions_and_labels(tmp_path):
    """It holds 400 loans scored at each of 40, 20 and 5 days of age, with outcomes dated up to now.

    Every tenth defaulted 35 days ago, and every tenth other one 15 days ago. The oldest is final.
    """
    (tmp_path / "state.db").write_bytes(sample("state-2.db"))
    base = Reference.of(*loads(sample("baseline-1.json"), "sample"))
    rig = Rig(tmp_path, base, logs=[[(b"already counted", 0)] * 1200], **LABELLED)
    assert fates(rig) == [[360, 40, 0, 0], [320, 40, 0, 40]]
    rig.label_logs[0] += [(b"already stored", 0)] * 81
    rig.restart()
    rig.now += 10 * DAY
    rig.send([{"loan": "L2", "bad": 1, "on": rig.now}], labels=True)
    assert not any(rig.settle()["rejected_total"].values())
    assert fates(rig)[2] == [320, 0, 0, 80]
    assert rig.pipeline.snapshot.cohort_history[0].overall["cohort_auc"] == 1
