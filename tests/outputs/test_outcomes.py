"""A cohort in the gauges, the JSON and the terminal."""

import json
import subprocess
import urllib.request

import numpy as np
import pytest
from prometheus_client.parser import text_string_to_metric_families
from rich.console import Console

from streamdrift.core.outcomes.predictions import UNLABELLED
from streamdrift.outputs.html.views import status_page
from streamdrift.outputs.prometheus.catalogue import OF_COHORT, PREFIX
from streamdrift.outputs.prometheus.metrics import exposition
from streamdrift.outputs.status import status_json
from streamdrift.outputs.terminal import drift_table
from tests.servers.alerting import CONFIG
from tests.servers.process import end, free_port, listening, wait_for
from tests.support.commands import fetch
from tests.support.matured import LABELLED, ODD, loans, with_cohorts
from tests.support.rig import Rig

ROWS = loans(seed=2, bad_rate=0.08, hidden=0.6)


@pytest.fixture
def rig(tmp_path):
    rig = Rig(tmp_path, LABELLED)
    rig.feed(loans(300))
    return rig


def gauges(report):
    families = text_string_to_metric_families(exposition([report]).decode())
    return {
        (s.name.removeprefix(PREFIX), *(v for k, v in s.labels.items() if k != "model")): s.value
        for family in families
        for s in family.samples
    }


def test_the_json_and_the_gauges_agree(rig):
    report = with_cohorts(rig, ROWS)
    found, (status,) = gauges(report), json.loads(status_json([report]))["models"]
    (cohort,) = status["cohorts"]
    assert {m.name: found[m.name,] for m in OF_COHORT} == {
        m.name: cohort[m.name] for m in OF_COHORT
    }
    assert (cohort["labelled"], cohort["cohort_bad_rate"]) == (20_000, ROWS["bad"].mean())
    assert (cohort["start"], cohort["end"]) == tuple(
        f"2026-{day}T00:00:00+00:00" for day in ("09-01", "10-01")
    )
    assert found["information_value", ODD] == cohort["features"][ODD]["information_value"]
    band = cohort["bands"][0]
    assert found["band_bad_rate", f"001 {band['label']}"] == band["bad"] / band["count"]
    assert found["expected_auc", "1h"] == status["windows"][0]["expected_auc"]
    kinds = [key[1] for key, value in found.items() if key[0] == "diagnosis" and value]
    assert kinds == cohort["diagnosis"]["kinds"] == ["prior", "concept"]
    assert {each["kind"] for each in cohort["alerts"]} == {"prior", "concept"}
    assert found["alerting_features", "concept", "critical"] == 1
    assert [window["alerts"] for window in status["windows"]] == [[]] * 3


def test_promtool_accepts_a_cohorts_gauges(rig, program):
    command, text = [program("promtool"), "check", "metrics"], exposition([with_cohorts(rig, ROWS)])
    done = subprocess.run(command, input=text, capture_output=True)
    assert (done.returncode, done.stdout + done.stderr) == (0, b"")


def test_without_a_cohort_the_diagnosis_is_undetermined(rig):
    found = gauges(rig.model_loop.report)
    assert (found["diagnosis", "undetermined"], found["diagnosis", "concept"]) == (1, 0)
    assert (("cohort_auc",) in found, rig.status["cohorts"]) == (False, [])


@pytest.mark.parametrize(
    "instead", [{"bad": 0}, {"bad": 1}, {"bad": UNLABELLED}, {"score": np.nan}], ids=str
)
def test_what_is_undefined_is_left_out_everywhere(rig, instead):
    rows = loans(500) | {name: np.full(500, value) for name, value in instead.items()}
    report = with_cohorts(rig, rows, rows)
    found, page = gauges(report), status_page([report], None, None)
    assert (("cohort_auc",) in found, np.isfinite(list(found.values())).all()) == (False, True)
    assert json.loads(status_json([report]))["models"][0]["cohorts"][0]["cohort_auc"] is None
    assert (report.cohort.notes[0] in page, "nan" in page.lower()) == (True, False)


def test_the_terminal_gives_the_figures_and_the_action(rig):
    screen = Console(width=200, record=True)
    screen.print(drift_table(with_cohorts(rig, ROWS)))
    text = screen.export_text()
    for words in ("prior shift, concept drift", f"{ROWS['bad'].mean():.2%}", ODD, "do: Retrain"):
        assert words in text


def test_concept_drift_inhibits_prior_shift_and_a_broken_feed_neither(program, tmp_path):
    port, config = free_port(), tmp_path / "alertmanager.yml"
    text = (CONFIG / "alertmanager.yml").read_text()
    config.write_text(text[: text.index("    webhook_configs:")] + "  - name: pager\n")
    command = [program("prometheus-alertmanager"), f"--web.listen-address=127.0.0.1:{port}"]
    command += [
        f"--config.file={config}",
        f"--storage.path={tmp_path}",
        "--cluster.listen-address=",
    ]
    server = subprocess.Popen(command)
    sent = [("a", "prior"), ("a", "concept"), ("a", "data_fault"), ("b", "prior")]
    labels = {"alertname": "StreamdriftDrift", "severity": "critical"}
    body = json.dumps([{"labels": labels | {"model": m, "kind": kind}} for m, kind in sent])

    def active():
        listed = json.loads(fetch(port, "/api/v2/alerts?inhibited=false")[1])
        return {(each["labels"]["model"], each["labels"]["kind"]) for each in listed}

    try:
        wait_for(lambda: listening(port) and fetch(port, "/-/ready")[0] == 200)
        url, kind = f"http://127.0.0.1:{port}/api/v2/alerts", {"Content-Type": "application/json"}
        urllib.request.urlopen(urllib.request.Request(url, body.encode(), kind)).close()
        wait_for(lambda: active() == set(sent[1:]))
    finally:
        end(server)
