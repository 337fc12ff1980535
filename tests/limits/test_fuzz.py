"""Seeded damage to messages, configs and baselines. It is refused or counted, never fatal."""

import copy
import json
import math
from collections import Counter
from random import Random
from unittest import mock

import numpy as np
import polars as pl
import pytest
import yaml
from prometheus_client.parser import text_string_to_metric_families

import streamdrift as sd
from streamdrift.errors import InputError
from streamdrift.inputs.baseline_file import fingerprint
from streamdrift.models import load
from streamdrift.outputs.routes import Routes
from tests.servers.registry import running_registry
from tests.support.framing import record, serialized
from tests.support.rig import NOW, Rig

ODD = [
    *(None, True, 0, -1, 1, 2, 0.5, 2**31, 2**63, -(2**64), 10**400, 1e308, -1e308, 5e-324),
    *(math.nan, math.inf, -math.inf, NOW, NOW * 1000, 20270101, 1e19),
    *(
        "",
        " ",
        "x",
        "pd",
        "NaN",
        "1e999",
        "12%",
        "1e9999999%",
        "\uff19\uff0e5",
        "9" * 5000,
        "\0",
        "\ud800",
    ),
    *('"\\\n{}', "<script>", "收入", "*", "[", "${", "~nobody/x", "a" * 300, "1ms", "7300d", "0d"),
    *(
        "2027-01-15",
        "9999-12-31T23:59:59-23:59",
        "0001-01-01T00:00+23:59",
        "2027-02-30",
        "1971-1-1",
    ),
    *([], {}, [[]], [1, "a"], {"x": {"x": 1}}),
]
TOKENS = [b"NaN", b'"', b"\\", b"[" * 3000, b'{"x":' * 3000, b"\\ud800", b"\xff" * 10, b"\0", b"\n"]
TOKENS += [b": ", b"- ", b"&a ", b"*a ", b"!!set ", b"<<: ", b"e999", b"9" * 30, b"\xef\xbb\xbf"]


def mangled(rng, text):
    text = bytearray(text)
    for _ in range(rng.randint(1, 3)):
        at, source = rng.randint(0, len(text)), rng.randint(0, len(text))
        pieces = [b"", rng.randbytes(1), rng.choice(TOKENS), text[source : source + 12]]
        text[at : at + rng.choice([0, 1, 1, 1, 4, 1000])] = rng.choice(pieces)
    return bytes(text)


def altered(rng, node):
    """A copy in which some value has been removed, repeated, or replaced by an odd one."""
    if not (isinstance(node, dict | list) and node) or rng.random() < 0.05:
        nearby = [node + 1, -node] * 10 if type(node) in (int, float) else []
        return rng.choice(ODD + nearby)
    node = copy.copy(node)
    keys = list(node) if isinstance(node, dict) else range(len(node))
    # Larger parts are likelier, as they hold more that can go wrong.
    (key,) = rng.choices(keys, [min(len(repr(node[each])), 2000) ** 0.5 for each in keys])
    if (chance := rng.random()) < 0.08:
        del node[key]
    elif chance < 0.16 and isinstance(node, list):
        node.insert(key, node[key])
    else:
        node[key] = altered(rng, node[key])
    return node


def book(rows):
    rng = np.random.default_rng(1)
    columns = {
        "pd": rng.integers(1, 9, rows) / 10,
        "x": rng.choice([-999, 0, 0, 0, 0, 0, 1, 2.5, 7], rows),
        "c": rng.choice(["a", "b", "收入"], rows),
        "loan": [f"SECRET{at}" for at in range(rows)],
        "at": NOW - rng.integers(0, 10**9, rows),
    }
    return pl.DataFrame(columns | {"bad": rng.random(rows) < columns["pd"]})


BOOK = book(200)
EVENTS = BOOK.to_dicts()
CONFIG = yaml.safe_load("""
version: 1
kafka: {bootstrap_servers: "k:9092", group: g, client: auto}
schema_registry: {url: "https://unused.invalid", username: me, password: SECRET}
listen: 127.0.0.1:9731
state: state.db
interval: 1s
models:
  - name: m
    topic: t
    baseline: baseline.json
    windows: [1h, 30d]
    history: 90d
    timezone: Asia/Shanghai
    where: {c: [a, b]}
    features_at: in.ner
    exclude: [c]
    max_silence: 1h
    quiet_days: [sat]
    labels: {topic: l, time: at, horizon: 1d, grace: 0d, cohort: 30d, if_absent: good,
             complete_from: "2020-01-01"}
    alerts:
      rules:
        - {metric: psi, features: [x*], windows: [30d], warning: 0.05, critical: 0.15, for: 10m}
        - {metric: ks_pvalue, info: 0.01, significant: false}
        - {metric: diagnosis, warning: prior, critical: concept}
""")


@pytest.fixture
def folder(tmp_path):
    card = {"variable": "c", "bin": ["a%,%b", "收入"], "points": [1, 2]}
    roles = {"score": "pd", "id": "loan", "time": "at", "label": "bad"}
    made = sd.build_baseline(BOOK, **roles, special=[-999], scorecard=pl.DataFrame(card))
    made.save(tmp_path / "baseline.json")
    (tmp_path / "config.yaml").write_text(yaml.safe_dump(CONFIG))
    return tmp_path


def assert_sound(rig):
    report = rig.model_loop.report
    assert not report.health.totals.get("errors_total"), report.health.problems
    routes = Routes(lambda: [report], lambda: True)
    scrape, status, page = (
        routes.answer(path, {}).body.decode() for path in ("/metrics", "/api/v1/status", "/")
    )
    samples = [each for family in text_string_to_metric_families(scrape) for each in family.samples]
    assert len({(each.name, *each.labels.values()) for each in samples}) == len(samples)
    assert all(math.isfinite(each.value) for each in samples)
    json.loads(status, parse_constant=pytest.fail)
    assert "SECRET" not in scrape + status + page


@pytest.mark.timeout(3600)
def test_every_fuzzed_message_is_counted_once_or_rejected(folder, size, caplog):
    rng, sent = Random(1), 0
    day = {"type": "int", "logicalType": "date"}
    money = {"type": "bytes", "logicalType": "decimal", "precision": 9, "scale": 1}
    lists = {"type": "map", "values": {"type": "array", "items": ["null", "Score"]}}
    schema = record(
        pd="float", x=money, c=["null", "string"], loan="string", at="long", bad="boolean"
    )
    schema["fields"] += record(on=day, more=lists)["fields"]
    with running_registry() as registry:
        rows = [each | {"x": b"\x19", "on": 20_000, "more": {"k": [None]}} for each in EVENTS]
        binary = serialized(registry, schema, rows)
        framing = registry.frame("{}", schemaType="JSON")

        def message():
            event = rng.choice(EVENTS)
            text = json.dumps(altered(rng, altered(rng, {"in": {"x": 1}} | event))).encode()
            return rng.choice([bytes, lambda whole: mangled(rng, whole)])(
                rng.choice([text, text, framing + text, rng.choice(binary)])
            )

        access = {"schema_registry": {"url": registry.url}}
        labels = {"topic": "l", "time": "at", "horizon": "1d", "grace": "0d"} | access
        reference = load(folder / "config.yaml")[1][0].reference
        rig = Rig(
            folder, reference, 1, 2000, windows="30d", features_at="in", labels=labels, **access
        )
        for _ in range(size(2, 200)):
            messages = [message() for _ in range(5000)]
            rig.send(messages, stamp=rng.choice([-1, 0, NOW, 2**63 - 1]))
            rig.send(messages[:500], labels=True)
            sent += len(messages)
            rig.settle()
            assert_sound(rig)

    health, window = rig.model_loop.report.health, rig.model_loop.report.windows[0]
    counted = health.totals["events_total"], health.totals["labels_total"]
    assert sum(counted) + sum(health.rejected.values()) == sent + sent // 10
    assert sent / 10 < counted[0] < sent * 0.9
    assert len(set(window.distribution.summary.cells.sum(axis=1))) == 1
    assert "SECRET" not in caplog.text


def outcome(folder):
    """Load the config and, if it is accepted, run its model on sound events."""
    try:
        (model, *_) = load(folder / "config.yaml")[1]
    except InputError as refusal:
        assert "SECRET" not in str(refusal)
        return "refused"
    with mock.patch("tests.support.rig.model", return_value=model):
        rig = Rig(folder, model.reference)
    rig.send(EVENTS)
    rig.send(EVENTS, labels=True)
    rig.settle()
    assert_sound(rig)
    rig.database.close()
    for file in folder.glob("state.db*"):
        file.unlink()
    return "ran"


@pytest.mark.timeout(3600)
def test_a_fuzzed_config_is_refused_or_runs(folder, size):
    rng, outcomes = Random(2), Counter()
    for turn in range(size(100, 2000)):
        text = json.dumps(altered(rng, CONFIG)) if turn % 2 else yaml.safe_dump(CONFIG)
        (folder / "config.yaml").write_bytes(
            text.encode() if turn % 2 else mangled(rng, text.encode())
        )
        outcomes[outcome(folder)] += 1
    assert outcomes["refused"] > outcomes["ran"] > 0


@pytest.mark.timeout(3600)
def test_a_fuzzed_baseline_is_refused_or_runs_even_with_a_true_fingerprint(folder, size):
    rng, outcomes, path = Random(3), Counter(), folder / "baseline.json"
    whole = path.read_bytes()
    for turn in range(size(60, 2000)):
        if isinstance(document := altered(rng, json.loads(whole)), dict):
            document["fingerprint"] = fingerprint(json.dumps(document))
        path.write_bytes(json.dumps(document).encode() if turn % 4 else mangled(rng, whole))
        outcomes[outcome(folder)] += 1
    assert outcomes["refused"] > outcomes["ran"] > 0
