"""What each release stored must open, whole, in every later one.

The samples are never made again. A new version of a format adds a sample beside them.
"""

import gzip
import json
from pathlib import Path

import pytest

from streamdrift.core.drift.reference import Reference
from streamdrift.core.times import DAY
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
    """400 loans were scored 40, 16 and 5 days ago, and the oldest day is final.

    The riskiest 40 defaulted 35 days ago, and 40 others 10 days ago.
    """

    def fates():
        snapshot = rig.pipeline.snapshot
        return [
            each.outcomes.fates.tolist() for each in (*snapshot.cohort_history, snapshot.cohort)
        ]

    (tmp_path / "state.db").write_bytes(sample("state-2.db"))
    base = Reference.of(*loads(sample("baseline-1.json"), "sample"))
    labels = {"topic": "o", "time": "on", "horizon": "10d", "grace": "4d", "cohort": "5d"}
    labels |= {"if_absent": "good", "complete_from": "2020-01-01"}
    logs = {"logs": [[(b"counted", 0)] * 1200], "label_logs": [[(b"stored", 0)] * 82]}
    rig = Rig(tmp_path, base, **logs, windows=["60d"], labels=labels)
    assert fates() == [[360, 40, 0, 0], [320, 40, 0, 40]]
    rig.now += 10 * DAY
    rig.send([{"loan_id": "L400", "bad": True, "on": rig.now}], labels=True)
    assert not any(rig.settle()["rejected_total"].values())
    assert fates() == [[360, 40, 0, 0], [320, 40, 0, 40], [320, 0, 0, 80]]
    assert rig.pipeline.snapshot.cohort_history[0].overall["cohort_auc"] == 1
    assert rig.events() == {"60d": 1200}
