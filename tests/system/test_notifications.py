"""From Kafka to a webhook, and to Grafana's queries, through Prometheus and Alertmanager."""

import json
import re
import subprocess
import sys
import time

import numpy as np
import polars as pl
import pytest

from grafana.generate import dashboards
from streamdrift.demo.script import MODEL
from streamdrift.inputs.files.as_messages import table_events
from streamdrift.offline.baseline import save_baseline
from tests.servers.alerting import COLLIDING_LABELS, running_stack
from tests.servers.process import end, wait_for
from tests.support.build import frozen
from tests.support.commands import Monitor, fetch

NAMES = ['收入 "{{ x }}"', *(f"f{at}" for at in range(44))]


def book(rng, size, shifts=(), broken=0):
    """The second column is the score. It stays readable when its inputs break, but moves."""
    shift = dict(zip(NAMES, shifts, strict=False))
    columns = {name: rng.normal(shift.get(name, 0), 1, size).round(3) for name in NAMES}
    return pl.DataFrame(columns | {name: [None] * size for name in NAMES[2 : 2 + broken]})


def outline(notifications):
    return [(n["status"], n["commonLabels"]["severity"], len(n["alerts"])) for n in notifications]


def test_one_page_for_a_drift_and_one_for_forty_broken_features(tmp_path, topics, topic, program):
    rng = np.random.default_rng(1)
    save_baseline(frozen(book(rng, 5000), score="f0").baseline, tmp_path / "baseline.json")
    monitor = Monitor(tmp_path, topics.address, [{"topic": topic, "windows": ["10s"]}])

    def play(until, **drift):
        def send_and_look():
            topics.send(topic, table_events(book(rng, 300, **drift)))
            time.sleep(0.2)
            return until()

        wait_for(send_and_look)

    def scrapes(up, count):
        """Wait for that many more scrapes that find the monitor up, or down."""
        seen = set()

        def enough():
            seen.update(each["value"][1] for each in stack.query(f"timestamp(up) and up == {up}"))
            return len(seen) > count

        wait_for(enough)

    with monitor.running(), running_stack(program, tmp_path, monitor) as stack:
        pages = stack.received["/pager"]
        play(until=lambda: pages, shifts=[1.5, 1.0])
        (alert,) = pages[0]["alerts"]
        assert alert["labels"]["kind"] == "covariate"
        assert alert["annotations"]["summary"] == "m: The book has shifted (2 features)"
        worst = re.findall(
            r"(?:Worst: |; )(.*?) \(psi [\d.]+ over 10s\)", alert["annotations"]["description"]
        )
        assert worst == NAMES[:2]
        assert fetch(monitor.port, "/runbook")[0] == 200
        assert (
            alert["annotations"]["runbook_url"]
            == f"http://127.0.0.1:{monitor.port}/runbook#covariate"
        )

        monitor.process.kill()
        scrapes(up=0, count=12)
        monitor.start()
        scrapes(up=1, count=12)
        assert outline(pages) == [("firing", "critical", 1)]
        assert outline(stack.received["/post-loan-warning"]) == outline(
            pages
        )  # no warning beside it

        play(until=lambda: pages[1:])
        assert outline(pages[1:]) == [("resolved", "critical", 1)]

        monitor.until(lambda status: status["windows"][0]["window_events"] == 0)
        play(until=lambda: pages[2:], shifts=[0, 1], broken=40)
        scrapes(up=1, count=8)
        assert outline(pages[2:]) == [("firing", "critical", 1)]
        annotations = pages[2]["commonAnnotations"]
        assert annotations["summary"] == "m: A feed looks broken (40 features)"
        assert annotations["description"].count(" over 10s)") == 5


@pytest.mark.parametrize("honor_labels", [False, True])
def test_alerts_page_whatever_the_targets_labels_and_the_severity(
    tmp_path, topics, topic, program, honor_labels
):
    rng = np.random.default_rng(1)
    save_baseline(frozen(book(rng, 5000), score="f0").baseline, tmp_path / "baseline.json")
    watched = {"topic": topic, "windows": ["10s"]}
    rules = [{"metric": "psi", "urgent": 0.25}]
    own_tiers = {"name": "own", "alerts": {"tiers": ["urgent"], "defaults": False, "rules": rules}}
    monitor = Monitor(tmp_path, topics.address, [watched, watched | own_tiers])
    servers = running_stack(
        program, tmp_path, monitor, target_labels=COLLIDING_LABELS, honor_labels=honor_labels
    )
    with monitor.running(), servers as stack:
        stack.post_alerts({"alertname": "Bare"}, {"alertname": "Quiet", "severity": "info"})
        pages, warnings = stack.received["/pager"], stack.received["/post-loan-warning"]

        def send_and_look():
            topics.send(topic, table_events(book(rng, 300, shifts=[1.5])))
            time.sleep(0.2)
            return len(pages) >= 3 and len(warnings) >= 3

        wait_for(send_and_look)
        assert stack.query('ALERTS{alertname="StreamdriftDown"}') == []  # not even pending
        assert stack.query('ALERTS{severity="info", alertstate="firing"}')

    drift = {"alertname": "StreamdriftDrift", "kind": "covariate"}
    for notifications in (pages, warnings):
        alerts = {a["labels"].get("model"): a for each in notifications for a in each["alerts"]}
        severities = {each["commonLabels"].get("severity") for each in notifications}
        assert severities == {None, "critical", "urgent"}
        assert {model: alert["labels"] for model, alert in alerts.items()} == {
            None: {"alertname": "Bare"},
            "m": drift | {"model": "m", "tier": "critical", "severity": "critical"},
            "own": drift | {"model": "own", "tier": "urgent", "severity": "urgent"},
        }
        annotations = alerts["m"]["annotations"]
        assert annotations["summary"] == "m: The book has shifted (1 feature)"
        worst = rf"Worst: {re.escape(NAMES[0])} \(psi [\d.]+ over 10s\)\. "
        assert re.match(worst, annotations["description"])


def test_every_query_of_every_panel_has_data_during_the_demo(tmp_path, topics, program):
    monitor = Monitor(tmp_path, topics.address, [MODEL])
    chosen = {"model": "behaviour", "window": "30d", "feature": "utilisation"}
    chosen |= {"__rate_interval": "10s", "__range": "5m"}
    boards = list(map(json.loads, dashboards().values()))
    queries = [
        target["expr"] for b in boards for panel in b["panels"] for target in panel["targets"]
    ]
    for variable in (each for board in boards for each in board["templating"]["list"][1:]):
        series, label = re.fullmatch(r"label_values\((.*), (\w+)\)", variable["query"]).groups()
        queries.append(f"count by ({label}) ({series}) unless on ({label}) vector(0)")
    waiting = {re.sub(r"\$(\w+)", lambda name: chosen[name[1]], query) for query in queries}
    assert len(waiting) > 30

    command = [
        sys.executable,
        "-m",
        "streamdrift.demo.producer",
        topics.address,
        "baseline.json",
        "6",
    ]
    producer = subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.DEVNULL)
    try:
        wait_for((tmp_path / "baseline.json").exists)
        servers = running_stack(program, tmp_path, monitor, target_labels=COLLIDING_LABELS)
        with monitor.running(), servers as stack:
            deadline = time.monotonic() + 90
            while waiting and time.monotonic() < deadline:
                waiting = {query for query in waiting if not stack.query(query)}
                time.sleep(0.5)
            assert waiting == set()
            monitor.until(lambda status: status["windows"][1]["alerts"])
            scrape = fetch(monitor.port, "/metrics")[1]
            subprocess.run(
                [program("promtool"), "check", "metrics"], input=scrape, text=True, check=True
            )
    finally:
        end(producer)
    assert producer.returncode == 0
