import gzip
import json
from dataclasses import replace
from datetime import date
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from pytest import approx

import streamdrift as sd
from benchmarks.diagnosis import book
from streamdrift.config.root import Config
from streamdrift.core.baseline.compiled import CompiledBaseline
from streamdrift.core.values.times import DAY
from streamdrift.inputs.baseline_file import loads, read_baseline
from streamdrift.inputs.files.as_messages import table_events
from streamdrift.offline.report import ReportOptions, report
from streamdrift.outputs.status import status_json
from tests.support.rig import NOW, Rig, model

LABELS = {"topic": "l", "horizon": "20d", "grace": "2d"}


def loans(rng, size):
    rows = pl.DataFrame(book(rng, size))
    at = NOW - rng.integers(0, 70 * DAY, size)
    return rows.with_columns(pl.col("bad").cast(int), loan=np.arange(size), at=at)


def baseline(folder, rows):
    made = sd.build_baseline(rows, score="score", label="bad", id="loan", time="at")
    made.save(folder / "baseline.json")
    return made, CompiledBaseline.of(*read_baseline(folder / "baseline.json"))


def reported(folder, base, by="month", settings=None, **dates):
    watched = model(base, **settings or {})
    kafka = {"bootstrap_servers": "unused"}
    config = Config(version=1, kafka=kafka, models=[watched.config], state=folder / "state.db")
    scope = replace(ReportOptions(by, date.min, date.max, NOW), **dates)
    return json.loads(status_json(report(config, [watched], scope)))["models"]


def test_a_running_monitors_months_are_those_of_the_same_rows_in_a_file(tmp_path, rng):
    made, base = baseline(tmp_path, loans(rng, 10_000))
    settings, rows = {"labels": LABELS, "timezone": "Asia/Shanghai"}, loans(rng, 8000)
    rig = Rig(tmp_path, base, poll_size=4000, windows=["7d"], **settings)
    rig.send(table_events(rows.drop("bad")))
    rig.send(table_events(rows["loan", "bad"]), labels=True)
    rig.settle()

    (found,) = reported(tmp_path, base, settings=settings)
    (expected,) = sd.compare(made, rows, by="month", timezone="Asia/Shanghai").to_dict()["models"]
    assert [each["window"] for each in found["windows"]] == ["2026-11", "2026-12", "2027-01"]
    assert [each["window_partial"] for each in found["windows"]] == [False, False, True]
    for ours, theirs in zip(found["windows"], expected["windows"], strict=True):
        for name, figures in ours["features"].items():
            assert figures["bins"] == theirs["features"][name]["bins"]
            assert figures["mean"] == approx(theirs["features"][name]["mean"])
    november, december = found["cohorts"]
    assert november["bands"] == [approx(each) for each in expected["cohorts"][0]["bands"]]
    assert november["cohort_auc"] == expected["cohorts"][0]["cohort_auc"]
    assert december["end"] == "2026-12-24T00:00:00+08:00"


def test_dates_runs_of_days_and_a_retired_baseline(tmp_path, rng):
    (_, old), (_, new) = (baseline(tmp_path, loans(rng, 2000)) for _ in range(2))
    rows = loans(rng, 700)
    rig = Rig(tmp_path, old, windows=["30d"])
    rig.send(table_events(rows))
    rig.drain()
    rig.restart(new)
    rig.drain()

    first, last = date(2026, 12, 5), date(2026, 12, 9)
    current, retired = reported(tmp_path, new, first=first, last=last)
    assert (current["retired"], retired["retired"]) == (False, True)
    assert retired["fingerprint"] == old.fingerprint
    inside = rows.filter(pl.from_epoch("at", "ms").dt.date().is_between(first, last)).height
    assert [(w["window_events"], w["window_partial"]) for w in current["windows"]] == [
        (inside, True)
    ]
    runs = [each["window_events"] for each in reported(tmp_path, new, by=300)[0]["windows"]]
    assert (len(runs), sum(runs)) == (3, 700) and min(runs[:2]) >= 300

    with pytest.raises(sd.InputError, match="no events in those dates"):
        reported(tmp_path, new, first=date(2030, 1, 1))


def test_an_absent_state_is_not_created(tmp_path, rng):
    _, base = baseline(tmp_path, loans(rng, 2000))
    with pytest.raises(sd.InputError, match="holds no events"):
        reported(tmp_path, base)
    assert not (tmp_path / "state.db").exists()


def test_a_state_of_the_first_format_is_read_and_left_as_it_is(tmp_path):
    samples = Path(__file__).parents[1] / "formats"
    stored = gzip.decompress((samples / "state-1.db.gz").read_bytes())
    (tmp_path / "state.db").write_bytes(stored)
    text = gzip.decompress((samples / "baseline-1.json.gz").read_bytes())
    (found,) = reported(tmp_path, CompiledBaseline.of(*loads(text, "sample")))
    assert found["events_total"] == 300 and not found["retired"]
    assert (tmp_path / "state.db").read_bytes() == stored
