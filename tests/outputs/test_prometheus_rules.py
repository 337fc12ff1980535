"""The generated rules under `promtool test rules`, and the files that are shipped with them."""

import json
import re
import subprocess
from pathlib import Path

import pytest
import yaml

from docs.generate import pages
from grafana.generate import FOLDER, dashboards
from streamdrift.config.loading import read_config
from streamdrift.config.root import Config
from streamdrift.core.report.runbook import RUNBOOK
from streamdrift.outputs.prometheus.catalogue import CATALOGUE, PREFIX
from streamdrift.outputs.prometheus.rules import rule_file
from tests.servers.alerting import COLLIDING_LABELS
from tests.support.commands import streamdrift

ROOT = Path(__file__).parents[2]
MODEL = '卡 "a.b" {{ 1 }} (\\)'
ODD = '<b>{{ .Value }}"\n$1'


# A scrape target's labels, and whether its job sets honor_labels.
TARGETS = {
    "plain": ({}, False),
    "tier": ({"tier": "backend"}, False),
    "model": ({"model": "pod"}, False),
    "kind_and_reason": ({"kind": "Deployment", "reason": "rollout"}, False),
    "all": (COLLIDING_LABELS, False),
    "all_honored": (COLLIDING_LABELS, True),
    "same_model": ({"model": MODEL}, False),
}


def series(name, values, **labels):
    return name, {"model": MODEL, "instance": "one"} | labels, values


def as_stored(name, scraped, values, target, honor_labels):
    """Give a series the target's labels, as Prometheus's documentation of honor_labels says."""
    if honor_labels:
        labels = target | scraped
    else:
        renamed = {f"exported_{key}": scraped[key] for key in scraped if key in target}
        labels = scraped | renamed | target
    pairs = (f"{key}={json.dumps(value, ensure_ascii=False)}" for key, value in labels.items())
    return {"series": f"{PREFIX}{name}{{{','.join(pairs)}}}", "values": values}


def succeeds(*command, **how):
    done = subprocess.run(command, capture_output=True, text=True, **how)
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.fixture
def promtool_test(tmp_path, program):
    """Check that the same expectations hold for each of the TARGETS."""
    model = {"name": MODEL, "topic": "t", "baseline": "b"}
    config = Config(version=1, kafka={"bootstrap_servers": "unused"}, models=[model])
    (tmp_path / "rules.yml").write_text(rule_file(config, "http://monitor"), "utf-8")

    def run(inputs, **expectations):
        tests = [
            {
                "name": name,
                "interval": "1m",
                "input_series": [as_stored(*each, *target) for each in inputs],
                **expectations,
            }
            for name, target in TARGETS.items()
        ]
        (tmp_path / "test.yml").write_text(
            yaml.safe_dump({"rule_files": ["rules.yml"], "tests": tests})
        )
        succeeds(program("promtool"), "test", "rules", tmp_path / "test.yml")

    return run


def firing(minute, *names):
    samples = [{"labels": f'{{alertname="Streamdrift{name}"}}', "value": 1} for name in names]
    expr = 'count by (alertname) (ALERTS{alertstate="firing"})'
    return {"expr": expr, "eval_time": f"{minute}m", "exp_samples": samples}


def healthy(minutes=200, **instead):
    values = {
        "evaluated_timestamp_seconds": f"0+60x{minutes}",
        "caught_up": f"1x{minutes}",
        "events_total": f"0+1000x{minutes}",
        "rejected_total": f"0+2x{minutes}",
        "errors_total": f"0x{minutes}",
        "gaps_total": f"0x{minutes}",
        "labels_total": f"0+100x{minutes}",
        "label_silence_seconds": f"1x{minutes}",
        "label_max_silence_seconds": f"3600x{minutes}",
        "silence_seconds": f"1x{minutes}",
        "max_silence_seconds": f"3600x{minutes}",
    }
    values |= instead
    rejected = series("rejected_total", values.pop("rejected_total"), reason="not_json")
    return [rejected, *(series(name, each) for name, each in values.items())]


def test_one_alert_names_the_worst_features_as_text(promtool_test):
    which = {"kind": "data_fault", "tier": "critical"}
    inputs = [
        series("alerting_features", "40x5", **which),
        series("alerting_features", "0x5", kind="covariate", tier="critical"),
        series(
            "worst_alert_value",
            "0.4x5",
            rank="2",
            feature=ODD,
            metric="missing_shift",
            window="1h",
            **which,
        ),
        series(
            "worst_alert_value",
            "2.345x5",
            rank="1",
            feature="收入",
            metric="psi",
            window="1d",
            **which,
        ),
    ]
    expected = {
        "exp_labels": {"model": MODEL, "severity": "critical", **which},
        "exp_annotations": {
            "summary": f"{MODEL}: A feed looks broken (40 features)",
            "description": f"Worst: 收入 (psi 2.35 over 1d); {ODD} (missing_shift 0.4 over 1h). "
            + RUNBOOK["data_fault"].action,
            "runbook_url": "http://monitor/runbook#data_fault",
            "status_url": "http://monitor/?model=%E5%8D%A1+%22a.b%22+%7B%7B+1+%7D%7D+%28%5C%29",
        },
    }
    check = {"alertname": "StreamdriftDrift", "eval_time": "2m", "exp_alerts": [expected]}
    promtool_test(inputs, alert_rule_test=[check])


def test_a_cohorts_alert_counts_no_features(promtool_test):
    which = {"kind": "concept", "tier": "critical"}
    worst = {"rank": "1", "feature": "pd", "metric": "auc_drop", "window": "cohort"}
    inputs = [
        series("alerting_features", "1x5", **which),
        series("worst_alert_value", "0.08x5", **worst, **which),
    ]
    entry = RUNBOOK["concept"]
    expected = {
        "exp_labels": {"model": MODEL, "severity": "critical", **which},
        "exp_annotations": {
            "summary": f"{MODEL}: {entry.headline}",
            "description": f"Worst: pd (auc_drop 0.08 over cohort). {entry.action}",
            "runbook_url": "http://monitor/runbook#concept",
            "status_url": "http://monitor/?model=%E5%8D%A1+%22a.b%22+%7B%7B+1+%7D%7D+%28%5C%29",
        },
    }
    check = {"alertname": "StreamdriftDrift", "eval_time": "2m", "exp_alerts": [expected]}
    promtool_test(inputs, alert_rule_test=[check])


def test_an_outage_resolves_nothing_and_a_recovery_resolves_at_once(promtool_test):
    which = {"kind": "covariate", "tier": "critical"}
    inputs = [
        series("alerting_features", "3x9 stale", **which),
        series("alerting_features", "_x120 3x4 0x10", instance="two", **which),
        series("evaluated_timestamp_seconds", "0+60x9 stale"),
        series("evaluated_timestamp_seconds", "_x120 7200+60x15", instance="two"),
    ]
    checks = [
        firing(9, "Drift"),
        firing(11, "Drift"),
        firing(100, "Drift", "Down"),
        firing(124, "Drift"),
        firing(126),
    ]
    promtool_test(inputs, promql_expr_test=checks)


@pytest.mark.parametrize(
    ("instead", "minute", "names"),
    [
        ({}, 100, []),
        ({"evaluated_timestamp_seconds": "0x200"}, 7, ["NotEvaluating"]),
        ({"evaluator": "0x200"}, 7, ["NotEvaluating"]),
        ({"evaluator": "0x200", "evaluated_timestamp_seconds": "_"}, 7, ["NotEvaluating"]),
        ({"last_gap_timestamp_seconds": "60x200"}, 5, ["Gap"]),
        ({"caught_up": "0x200"}, 14, []),
        ({"caught_up": "0x200"}, 16, ["Behind"]),
        ({"caught_up": "0x200", "errors_total": "0+5x200"}, 12, ["Failing"]),
        ({"silence_seconds": "0+60x200"}, 60, []),
        ({"silence_seconds": "0+60x200"}, 61, ["SilentTopic"]),
        ({"label_silence_seconds": "0+60x200"}, 70, []),
        ({"label_silence_seconds": "0+60x200"}, 77, ["SilentLabels"]),
        ({"rejected_total": "0+20x200"}, 20, ["Rejects"]),
        ({"gaps_total": "0x90 1x110"}, 100, ["Gap"]),
        ({"gaps_total": "1x200"}, 5, ["Gap"]),
        ({"gaps_total": "1x200"}, 70, []),
    ],
)
def test_the_monitor_itself_is_watched(promtool_test, instead, minute, names):
    promtool_test(healthy(**instead), promql_expr_test=[firing(minute, *names)])


def test_rejected_labels_have_their_own_alert(promtool_test):
    rejects = series("rejected_total", "0+20x200", reason="label_no_id")
    promtool_test([*healthy(), rejects], promql_expr_test=[firing(20, "LabelRejects")])


def test_another_models_series_neither_hide_an_outage_nor_raise_an_alert(promtool_test):
    inputs = [
        series("evaluated_timestamp_seconds", "0+60x20", model="other"),
        series("evaluator", "1x20", model="other"),
        series("caught_up", "0x20", model="other"),
        series("alerting_features", "1x20", model="other", kind="covariate", tier="critical"),
    ]
    expected = {
        "exp_labels": {"model": MODEL, "severity": "critical", "kind": "monitor"},
        "exp_annotations": {
            "summary": f"{MODEL}: the monitor is down",
            "description": RUNBOOK["monitor"].steps[0],
            "runbook_url": "http://monitor/runbook#monitor",
        },
    }
    check = {"alertname": "StreamdriftDown", "eval_time": "18m", "exp_alerts": [expected]}
    promtool_test(inputs, alert_rule_test=[check], promql_expr_test=[firing(18, "Down")])


def test_generated_files_are_current():
    printed = streamdrift("rules", "-c", ROOT / "config" / "streamdrift.yaml").stdout
    generated = {FOLDER / name: text for name, text in dashboards().items()} | pages()
    for path, text in (generated | {ROOT / "config" / "rules.yml": printed}).items():
        assert path.read_text("utf-8") == text, f"{path.name} is stale. Run `make generate`."


def test_dashboards_and_rules_use_only_metrics_that_exist():
    text = "".join(dashboards().values()) + (ROOT / "config" / "rules.yml").read_text()
    assert set(re.findall(rf"{PREFIX}(\w+)", text)) <= {metric.name for metric in CATALOGUE}


def test_every_panel_is_complete_and_has_its_own_place():
    for board in map(json.loads, dashboards().values()):
        panels = board["panels"]
        assert len({panel["id"] for panel in panels}) == len(panels)
        assert all(
            p["title"] and p["description"] and p["fieldConfig"]["defaults"]["unit"] for p in panels
        )
        places = [panel["gridPos"] for panel in panels]
        squares = [
            (x, y)
            for p in places
            for x in range(p["x"], p["x"] + p["w"])
            for y in range(p["y"], p["y"] + p["h"])
        ]
        assert len(set(squares)) == len(squares)
        assert max(squares)[0] < 24


def test_the_shipped_prometheus_config_is_valid(program):
    succeeds(program("promtool"), "check", "config", ROOT / "config" / "prometheus.yml")


@pytest.mark.parametrize(
    ("label", "receivers"),
    [
        ("severity=critical", "post-loan-warning,pager"),
        ("severity=warning", "post-loan-warning"),
        ("severity=info", "nobody"),
        ("severity=urgent", "post-loan-warning,pager"),
        ("severity=information", "post-loan-warning,pager"),
        ("alertname=WithoutSeverity", "post-loan-warning,pager"),
    ],
)
def test_every_severity_but_info_and_warning_pages(program, label, receivers):
    config = ROOT / "config" / "alertmanager.yml"
    succeeds(program("amtool"), "check-config", config)
    route = [
        "config",
        "routes",
        "test",
        f"--config.file={config}",
        f"--verify.receivers={receivers}",
    ]
    succeeds(program("amtool"), *route, label)


def test_the_documented_receivers_are_valid(program, tmp_path):
    blocks = re.findall(
        r"```yaml\n(.*?)```", (ROOT / "docs" / "notifications.md").read_text(), re.DOTALL
    )
    (pager,) = yaml.safe_load(next(block for block in blocks if "pagerduty_configs" in block))
    assert set(pager) == {"name", "pagerduty_configs", "slack_configs", "wechat_configs"}
    (tmp_path / "a.yml").write_text(
        yaml.safe_dump({"route": {"receiver": "pager"}, "receivers": [pager]})
    )
    succeeds(program("amtool"), "check-config", tmp_path / "a.yml")


def test_the_compose_file_is_valid(program):
    succeeds(program("docker-compose"), "config", "-q", cwd=ROOT)


def test_compose_pins_images_and_publishes_only_on_loopback():
    services = yaml.safe_load((ROOT / "docker-compose.yml").read_text())["services"]
    for service in services.values():
        assert "build" in service or re.search(r":v?\d+\.\d+\.\d+$", service["image"])
        assert service["healthcheck"]["test"]
        assert all(port.startswith("127.0.0.1:") for port in service.get("ports", []))
        mounted = (each.split(":")[0] for each in service["volumes"])
        assert all((ROOT / each).exists() for each in mounted if each.startswith("."))
    names = [
        read_config(ROOT / "config" / f)[0].models[0].name
        for f in ("compose.yaml", "streamdrift.yaml")
    ]
    assert names[0] == names[1]  # one rule file serves both
