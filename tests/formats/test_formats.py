"""What each release stored must open, whole, in every later one.

The samples are never made again. A new version of a format adds a sample beside them.
"""

import gzip
import json
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from streamdrift.core.baseline.compiled import CompiledBaseline
from streamdrift.core.values.times import DAY, MINUTE
from streamdrift.inputs.baseline_file import dumps, loads
from streamdrift.store.database import Database
from tests.support.reported import reported_unseen
from tests.support.rig import Rig, stored_outcome_codes, stored_panes

HERE = Path(__file__).parent


def sample(name):
    return gzip.decompress((HERE / f"{name}.gz").read_bytes())


@pytest.mark.parametrize("version", [1, 2, 3])
def test_a_baseline_of_any_version_loses_nothing(version):
    text = sample(f"baseline-{version}.json")
    assert json.loads(text)["version"] == version
    assert json.loads(dumps(loads(text, "sample")[0])) == json.loads(text)


@pytest.mark.parametrize(("version", "cells"), [(2, [0, 1, 2, 3, 5]), (3, [0, 1, 2, 2, 3])])
def test_a_baseline_keeps_the_cells_of_its_rare_categories(version, cells):
    """Both are of the same rows, where `fax` and `post` are rare. Version 3 has their digests."""
    layout = CompiledBaseline.of(*loads(sample(f"baseline-{version}.json"), "sample")).layout
    assert layout.category_cells(0, ["web", "shop", "fax", "post", "new"]).tolist() == cells


@pytest.fixture
def with_new_categories(tmp_path):
    """A version 2 state with a loan a minute: 12 on the channel `kiosk`, then 6 on `drone`.

    Two more loans have a card number and an email address there.
    """
    (tmp_path / "state.db").write_bytes(sample("state-2-new-categories.db"))
    return CompiledBaseline.of(*loads(sample("baseline-1.json"), "sample"))


def test_report_reads_the_names_in_a_version_2_state_and_leaves_it_alone(
    tmp_path, with_new_categories
):
    assert reported_unseen(tmp_path, with_new_categories, "channel") == [{"kiosk": 12}]
    assert (tmp_path / "state.db").read_bytes() == sample("state-2-new-categories.db")


def test_migration_replaces_rare_names_by_digests_and_keeps_their_counts(
    tmp_path, with_new_categories
):
    rig = Rig(tmp_path, with_new_categories, logs=[[(b"counted", 0)] * 20], windows=["1h", "7d"])
    unseen_categories = [
        s for pane in stored_panes(rig.database).values() for s in pane.unseen.values()
    ]
    assert {each.name for each in unseen_categories} == {None, "kiosk"}
    rig.now += 20 * MINUTE
    rig.send({"loan_id": f"new {at}", "channel": "drone"} for at in range(4))
    for window in rig.drain()["windows"]:
        channel = window["features"]["channel"]
        assert (window["window_events"], channel["unseen_ratio"]) == (24, 1)
        assert channel["unseen"] == {"kiosk": 12, "drone": 10}


def test_migration_leaves_no_rare_name_in_the_file_or_its_log(tmp_path, with_new_categories):
    path = tmp_path / "state.db"
    with closing(sqlite3.connect(path)) as old:
        # The minute panes expire. Most builds of SQLite leave their bytes in free pages.
        old.executescript("PRAGMA secure_delete=OFF; DELETE FROM panes WHERE size_ms = 60000")
    assert b"zqxjkv" in path.read_bytes()
    with closing(Database.at(path)) as database:
        database.set_up()
        assert b"zqxjkv" not in b"".join(each.read_bytes() for each in tmp_path.iterdir())


def test_a_version_1_state_keeps_its_counts_offsets_and_alerts(tmp_path):
    """It holds 300 messages: 100 loans three times each, with no income, on the channel `kiosk`."""
    (tmp_path / "state.db").write_bytes(sample("state-1.db"))
    base = CompiledBaseline.of(*loads(sample("baseline-1.json"), "sample"))
    rig = Rig(tmp_path, base, logs=[[(b"already counted", 0)] * 300])
    status = rig.drain()
    hour = status["windows"][0]
    assert (hour["window_events"], status["rejected_total"]["not_json"]) == (300, 0)
    assert hour["prediction_mean"] == pytest.approx(0.05)
    assert hour["features"]["income"]["missing_ratio"] == 1
    assert hour["features"]["channel"]["unseen"] == {"kiosk": 300}
    assert rig.model_loop.report.windows[0].distribution.weight == pytest.approx(1 / 3, rel=0.05)
    (alert,) = (each for each in hour["alerts"] if each["metric"] == "missing_shift")
    assert (alert["tier"], alert["since"]) == ("critical", "2027-01-15T07:59:00+00:00")


def test_a_version_2_state_keeps_its_outcomes_predictions_and_labels(tmp_path):
    """400 loans were scored 40, 16 and 5 days ago, and the oldest day is final.

    The riskiest 40 defaulted 35 days ago, and 40 others 10 days ago.
    """

    def outcome_codes():
        report = rig.model_loop.report
        return [
            each.outcomes.outcome_codes.tolist()
            for each in (*report.earlier_cohorts, report.cohort)
        ]

    (tmp_path / "state.db").write_bytes(sample("state-2.db"))
    base = CompiledBaseline.of(*loads(sample("baseline-1.json"), "sample"))
    labels = {"topic": "o", "time": "on", "horizon": "10d", "grace": "4d", "cohort": "5d"}
    labels |= {"if_absent": "good", "complete_from": "2020-01-01"}
    logs = {"logs": [[(b"counted", 0)] * 1200], "label_logs": [[(b"stored", 0)] * 82]}
    rig = Rig(tmp_path, base, **logs, windows=["60d"], labels=labels)
    assert outcome_codes() == [[360, 40, 0, 0], [320, 40, 0, 40]]
    rig.now += 10 * DAY
    rig.send([{"loan_id": "L400", "bad": True, "on": rig.now}], labels=True)
    assert not any(rig.settle()["rejected_total"].values())
    assert outcome_codes() == [[360, 40, 0, 0], [320, 40, 0, 40], [320, 0, 0, 80]]
    assert rig.model_loop.report.earlier_cohorts[0].overall["cohort_auc"] == 1
    assert rig.events() == {"60d": 1200}


def test_a_version_2_state_with_zero_padded_ids_keeps_its_predictions_and_defaults(tmp_path):
    """The loans "00001" to "00100" were scored 5 days ago. The first ten defaulted a day later."""
    (tmp_path / "state.db").write_bytes(sample("state-2-padded-ids.db"))
    base = CompiledBaseline.of(*loads(sample("baseline-1.json"), "sample"))
    labels = {"topic": "o", "time": "on", "horizon": "10d", "grace": "4d", "cohort": "1d"}
    labels |= {"if_absent": "good", "complete_from": "2020-01-01"}
    logs = {"logs": [[(b"counted", 0)] * 100], "label_logs": [[(b"stored", 0)] * 10]}
    rig = Rig(tmp_path, base, **logs, windows=["60d"], labels=labels)
    rig.send({"loan_id": f"{loan:05}", "pd": 0.05} for loan in range(1, 101))
    rig.drain()
    # Five more default, and one is cured before its second score.
    news = [(loan, True, rig.now + DAY) for loan in range(11, 16)] + [(1, False, rig.now - DAY)]
    rig.now += 20 * DAY
    news.append((999, False, rig.now))
    rig.send(({"loan_id": f"{n:05}", "bad": bad, "on": on} for n, bad, on in news), labels=True)
    assert rig.settle()["unmatched_labels"] == 1
    assert [
        outcome_codes for _, outcome_codes in sorted(stored_outcome_codes(rig.database).items())
    ] == [
        [85, 15, 0, 0],
        [86, 5, 0, 9],
    ]


def test_a_version_3_state_keeps_its_outcomes_and_its_tallies_of_new_categories(tmp_path):
    """100 loans came by `kiosk` 16 days ago, of which 20 defaulted.

    Six came by `drone` 5 days ago, of which one defaulted. That name is stored as a digest.
    """
    (tmp_path / "state.db").write_bytes(sample("state-3.db"))
    base = CompiledBaseline.of(*loads(sample("baseline-1.json"), "sample"))
    labels = {"topic": "o", "time": "on", "horizon": "10d", "grace": "4d", "cohort": "5d"}
    labels |= {"if_absent": "good", "complete_from": "2020-01-01"}
    logs = {"logs": [[(b"counted", 0)] * 106], "label_logs": [[(b"stored", 0)] * 21]}
    rig = Rig(tmp_path, base, **logs, windows=["60d"], labels=labels)
    assert rig.model_loop.report.cohort.outcomes.outcome_codes.tolist() == [80, 20, 0, 0]
    assert rig.status["windows"][0]["features"]["channel"]["unseen"] == {"kiosk": 100}
    rig.now += 10 * DAY
    rig.send({"loan_id": f"new {at}", "channel": "drone"} for at in range(4))
    rig.send([{"loan_id": "another", "bad": True, "on": rig.now}], labels=True)
    (window,) = rig.settle()["windows"]
    assert window["features"]["channel"]["unseen"] == {"kiosk": 100, "drone": 10}
    assert rig.model_loop.report.cohort.outcomes.outcome_codes.tolist() == [5, 1, 0, 0]
