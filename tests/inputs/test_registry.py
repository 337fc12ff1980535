import json
import math
import ssl
import uuid
from datetime import UTC, date, datetime
from decimal import Decimal

import numpy as np
import pytest
import trustme
from confluent_kafka.schema_registry import Schema, SchemaReference, header_schema_id_serializer

from streamdrift.config.loading import read_config
from streamdrift.core.values.loans import hash_ids
from streamdrift.errors import InputError
from streamdrift.inputs.formats import avro, frames
from streamdrift.inputs.formats.decoding import EventDecoder
from streamdrift.inputs.formats.registry import RegistryError
from streamdrift.monitor.check import check_model
from tests.inputs.test_messages import BASE, GOOD, bins, decode
from tests.servers.process import free_port
from tests.servers.registry import failure, running_registry
from tests.support.build import reference
from tests.support.framing import record, serialized
from tests.support.rig import NOW, MemoryClient, Rig, model

SCORE = record(x=["null", "double"], c=["null", "string"])
JSON_SCORE = {"title": "Score", "type": "object"}
EVENT = {"x": 2, "c": "a"}
SECRET = "hunter2-s3cret"


def read(registry, messages, base=BASE, **settings):
    return decode(messages, base, schema_registry={"url": registry.url}, **settings)


def logical(kind, name, /, **more):
    return {"type": kind, "logicalType": name, **more}


def test_avro_and_framed_json_count_as_plain_json_does(registry):
    rng = np.random.default_rng(1)
    numbers, names = [1.0, 2.0, -7.5, None], ["a", "收入", "new", "NA", None]
    events = [{"x": rng.choice(numbers), "c": rng.choice(names)} for _ in range(200)]
    expected = bins(decode(events))
    framed = serialized(registry, JSON_SCORE, events)
    assert bins(decode(framed)) == expected  # with no registry
    assert bins(read(registry, framed)) == expected
    binary = serialized(registry, SCORE, events)
    assert bins(read(registry, binary)) == expected
    assert bins(read(registry, [*events[:50], *framed[50:99], *binary[99:]])) == expected


@pytest.mark.parametrize("schema", [SCORE, JSON_SCORE])
def test_a_guid_may_stand_for_the_id(registry, schema):
    headers, settings = {}, {"schema.id.serializer": header_schema_id_serializer}
    (body,) = serialized(registry, schema, [EVENT], headers, **settings)
    assert bins(read(registry, [headers["__value_schema_id"] + body])) == [{"2": 1}, {"a": 1}]


def test_each_message_is_read_by_the_schema_that_wrote_it(registry):
    grade = {"type": "enum", "name": "Grade", "symbols": ["z", "a"]}
    was_x = {"aliases": ["x"]}
    versions = [
        (record(x="int"), {"x": 1}),
        (
            record(c=grade, extra={"type": "map", "values": "long"}, x="float"),
            EVENT | {"extra": {}},
        ),
        (record(y=("double", was_x), c="bytes"), {"y": 2, "c": b"a"}),
        (record(y=("double", was_x), x="string", c="boolean"), {"y": 2, "x": "1", "c": True}),
        (record(x={"type": "array", "items": "int"}, c="long"), {"x": [1], "c": 1}),
        (record(x="double", c=("string", {"default": "a"})), {"x": math.nan, "c": ""}),
    ]
    messages = [serialized(registry, schema, [event])[0] for schema, event in versions]
    assert bins(read(registry, messages)) == [
        {"1": 2, "2": 2, "invalid": 1, "missing": 1},
        {"a": 2, "true": 1, "1": 1, "missing": 2},
    ]


def test_a_schema_may_refer_to_others_and_be_a_union_of_event_types(registry):
    registry.register("a/b", {"schema": json.dumps(record("Inputs", x="double"))})
    outer = {"schema": json.dumps(record(features="Inputs", c="string"))}
    inputs = {"name": "Inputs", "subject": "a/b", "version": 1}
    registry.register("score", outer | {"references": [inputs]})
    event = {"features": {"x": 2}, "c": "a"}
    schema = Schema(outer["schema"], "AVRO", [SchemaReference(**inputs)])
    (message,) = serialized(registry, schema, [event])
    score = {"name": "Score", "subject": "score", "version": 1}
    union = registry.frame(["null", "Score"], references=[inputs, score])
    decoded = read(
        registry, [message, union + b"\2" + message[5:], union + b"\0"], features_at="features"
    )
    assert (bins(decoded), decoded.rejected) == ([{"2": 2}, {"a": 2}], {"not_object": 1})


def test_a_map_may_hold_the_features(registry):
    schema = record(features={"type": "map", "values": ["double", "string"]})
    messages = serialized(registry, schema, [{"features": {"x": 2.0, "c": "a"}}])
    assert bins(read(registry, messages, features_at="features")) == [{"2": 1}, {"a": 1}]


MOMENT = datetime(2026, 3, 1, 4, 30, 0, 123000, UTC)
IN_SHANGHAI = datetime.fromisoformat("2026-03-01T12:30:00.123")


@pytest.mark.parametrize(
    ("kind", "value", "expected"),
    [
        (logical("long", "timestamp-millis"), MOMENT, MOMENT),
        (logical("long", "timestamp-micros"), MOMENT, MOMENT),
        (logical("long", "timestamp-nanos"), 1_772_339_400_123_000_456, MOMENT),
        (logical("long", "local-timestamp-millis"), IN_SHANGHAI, MOMENT),
        (logical("long", "local-timestamp-micros"), IN_SHANGHAI, MOMENT),
        (logical("int", "date"), date(2026, 3, 1), datetime(2026, 2, 28, 16, tzinfo=UTC)),
    ],
)
def test_logical_times_are_event_times(registry, kind, value, expected):
    messages = serialized(registry, record(at=["null", kind]), [{"at": value}])
    decoded = read(registry, messages, timezone="Asia/Shanghai")
    assert decoded.times.tolist() == [round(expected.timestamp() * 1000)]


def test_decimals_are_numbers_and_ids_match_their_text(registry):
    base = reference({"x": [1.0, 2.0], "loan": ["a", "b"]}, id="loan")
    money = logical("bytes", "decimal", precision=9, scale=2)
    guid, digits = uuid.UUID(int=2**100), "12345678901234567890123"
    ids = [
        (logical("string", "uuid"), guid),
        (logical("fixed", "uuid", name="Guid", size=16), guid.bytes),
        (logical("fixed", "decimal", name="Key", size=12, precision=24), Decimal(digits)),
    ]
    messages = [
        serialized(registry, record(x=money, loan=kind), [{"x": Decimal("-11.22"), "loan": id_}])[0]
        for kind, id_ in ids
    ]
    batch = read(registry, messages, base).batch
    assert batch.numbers.tolist() == [[-11.22] * 3]
    assert batch.loans.tolist() == hash_ids([str(guid), str(guid), digits]).tolist()


def test_a_bad_value_spoils_only_its_own_field(registry):
    plain = record(x="bytes", c="bytes", ends="int", born="long", key="string")
    event = {"x": b"\x7f" * 900_000, "c": b"\xff", "ends": 2**31 - 1, "born": 2**63 - 1, "key": "?"}
    frame = registry.frame(
        record(
            x=logical("bytes", "decimal", precision=9, scale=2),
            c=("string", {"default": None}),
            ends=logical("int", "date"),
            born=logical("long", "local-timestamp-millis"),
            key=logical("string", "uuid"),
        )
    )
    decoded = read(registry, [frame + serialized(registry, plain, [event])[0][5:]])
    assert bins(decoded) == [{"invalid": 1}, {"invalid": 1}]


def test_a_broken_message_is_counted_by_reason_and_harms_no_neighbour(registry):
    (good,) = serialized(registry, SCORE, [EVENT])
    huge = b"\xfe" + b"\xff" * 7 + b"\x7f"
    hollow = record(a=record("Hollow", b="null"), c={"type": "array", "items": "Hollow"})
    broken = [
        ("not_avro", good[:-1]),
        ("not_avro", good + b"\0"),
        ("not_avro", good[:5]),
        ("not_avro", good[:5] + b"\x09"),
        ("not_avro", good[:5] + b"\0\2" + huge),
        ("not_json", good[:3]),
        ("too_large", good + b"\0" * avro.MAX_BYTES),
        ("too_deep", registry.frame(record(more=["null", "Score"])) + b"\2" * 900_000),
        ("not_object", registry.frame('"int"') + b"\2"),
        ("unknown_schema", (999).to_bytes(5) + good[5:]),
        ("unknown_schema", b"\0\xff\xff\xff\xff" + good[5:]),
        ("unknown_schema", b"\1" + b"g" * 16 + good[5:]),
        ("unknown_schema", registry.frame("X", references=[{"subject": "x", "version": 1}])),
        ("unusable_schema", registry.frame("message M {}", schemaType="PROTOBUF") + b"\0"),
        ("unusable_schema", registry.frame(record(x="Nowhere"))),
        ("unusable_schema", registry.frame(record(x={"type": "array", "items": "null"})) + huge),
        ("unusable_schema", registry.frame(hollow) + huge),
    ]
    for reason, message in broken:
        decoded = read(registry, [good, message, good])
        assert (decoded.rejected, bins(decoded)) == ({reason: 1}, [{"2": 2}, {"a": 2}])


def test_a_schema_is_fetched_once_but_an_unknown_id_is_asked_for_again(registry, tmp_path):
    rig = Rig(tmp_path, BASE, schema_registry={"url": registry.url})
    (first,) = serialized(registry, SCORE, [EVENT])
    early = (2).to_bytes(5) + b"\2"
    rig.send([first, early, first, early])
    assert rig.drain()["events_total"] == 2
    registry.frame(record(x="int"))
    registry.asked.clear()
    rig.send([first, early])
    assert rig.drain()["events_total"] == 4
    registry.answer = ()
    rig.send([first, early])
    assert rig.drain()["events_total"] == 6
    assert registry.asked == ["/schemas/ids/2"]


@pytest.mark.parametrize(
    "answer",
    [
        (),
        failure(500, 50001),
        failure(401),
        failure(403),
        failure(404),
        failure(429),
        (302, b""),
        (404, b"<h1>No backend</h1>"),
        (200, b"<h1>Log in</h1>"),
    ],
    ids=str,
)
def test_an_outage_pauses_scores_and_labels_and_rejects_nothing(registry, tmp_path, answer):
    base = reference({"x": [1.0, 2.0], "loan": ["a", "b"], "bad": [0, 1]}, id="loan", label="bad")
    access = {"schema_registry": {"url": registry.url}}
    rig = Rig(tmp_path, base, poll_size=2, **access, labels={"topic": "l"} | access)
    score, label = {"x": 1, "loan": "a"}, {"loan": "a", "bad": 1}
    rig.send([score] * 3 + serialized(registry, record(x="int", loan="string"), [score] * 4))
    rig.send(serialized(registry, record(loan="string", bad="int"), [label] * 5), labels=True)
    registry.answer = answer
    for _ in range(10):
        status = rig.tick()
    assert status["events_total"] < 4
    assert status["labels_total"] == 0
    assert registry.url in " ".join(status["problems"])
    assert "/moved" not in registry.asked

    registry.answer = None
    status, health = rig.settle(), rig.model_loop.report.health
    assert (status["events_total"], health.totals["labels_total"]) == (7, 5)
    assert (health.rejected, status["problems"]) == ({}, [])


def test_the_next_address_is_tried(registry):
    messages = serialized(registry, SCORE, [EVENT])
    dead = f"http://127.0.0.1:{free_port()}"
    assert len(decode(messages, schema_registry={"url": [dead, registry.url]}).batch) == 1
    with pytest.raises(RegistryError, match="refused"):
        decode(messages, schema_registry={"url": dead})


def test_check_tries_the_registry_and_reads_the_field_names_of_avro(registry):
    def problems(messages, **settings):
        client = MemoryClient([[(message, NOW) for message in messages]])
        return " ".join(check_model(model(BASE, **settings), client)[0].problems)

    messages = serialized(registry, record(X="int", c="string"), [{"X": 1, "c": "a"}] * 9)
    assert "'x' (nearest: 'X')" in problems(messages, schema_registry={"url": registry.url})
    assert "Avro needs `schema_registry`" in problems(messages)
    with pytest.raises(RegistryError, match="not a schema registry"):
        problems([], schema_registry={"url": f"{registry.url}/typo"})


@pytest.mark.parametrize(
    ("settings", "header"),
    [
        ({"username": "me", "password": SECRET}, "Basic bWU6aHVudGVyMi1zM2NyZXQ="),
        ({"token": SECRET}, f"Bearer {SECRET}"),
    ],
)
def test_credentials_are_sent_and_never_shown(settings, header):
    with running_registry(authorization=header) as registry:
        message, access = registry.frame(record(x="int")) + b"\2", {"url": registry.url} | settings
        assert len(decode([message], schema_registry=access).batch) == 1
        registry.authorization = "another"
        with pytest.raises(RegistryError, match=r"401\. Check `username`") as refusal:
            decode([message], schema_registry=access)
    assert SECRET not in str(refusal.value) + repr(model(BASE, schema_registry=access).config)


def test_certificates_are_verified_both_ways(tmp_path):
    authority, tls = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(tls)
    authority.configure_trust(tls)
    tls.verify_mode = ssl.CERT_REQUIRED
    ours = authority.issue_cert("monitor")
    files = {key: tmp_path / key for key in ("ca_file", "cert_file", "key_file")}
    pems = (authority.cert_pem, ours.cert_chain_pems[0], ours.private_key_pem)
    for path, pem in zip(files.values(), pems, strict=True):
        pem.write_to_path(path)

    with running_registry(tls) as registry:

        def counted(**access):
            message = registry.frame(JSON_SCORE, schemaType="JSON") + GOOD
            return len(decode([message], schema_registry={"url": registry.url} | access).batch)

        assert counted(**files) == 1
        with pytest.raises(RegistryError, match="not trusted"):
            counted()
        with pytest.raises(RegistryError):
            counted(ca_file=files["ca_file"])
        with pytest.raises(InputError, match="cannot load the certificates"):
            counted(ca_file=files["key_file"])
        authority.issue_cert("another.example").configure_cert(tls)
        with pytest.raises(RegistryError, match="not trusted"):
            counted(**files)


def configured(tmp_path, registry, models="[{name: a, topic: t, baseline: b}]"):
    text = f"version: 1\nkafka: {{bootstrap_servers: k}}\nschema_registry: {registry}\n"
    (tmp_path / "c.yaml").write_text(f"{text}models: {models}")
    return read_config(tmp_path / "c.yaml")[0]


def test_a_topic_has_its_own_registry_or_its_models_or_the_shared_one(tmp_path):
    own = "schema_registry: {url: 'http://own'}"
    models = f"""
      - {{name: a, topic: t, baseline: b, labels: {{topic: l}}}}
      - {{name: b, topic: t, baseline: b, labels: {{topic: l}}, {own}}}
      - {{name: c, topic: t, baseline: b, labels: {{topic: l, {own}}}}}"""
    config = configured(tmp_path, "{url: 'http://all/'}", models)
    urls = [part.schema_registry.url[0][7:] for m in config.models for part in (m, m.labels)]
    assert urls == ["all", "all", "own", "own", "all", "own"]


@pytest.mark.parametrize(
    ("registry", "problem"),
    [
        (f"{{url: 'https://me:{SECRET}@r'}}", "not in the address"),
        ("{url: 'file:///schemas'}", "must be an address"),
        (f"{{url: 'https://r', password: {SECRET}}}", "both `username` and `password`"),
        (f'{{url: "https://r", token: "{SECRET}\\n"}}', "one word"),
        (f"{{url: 'https://r', pasword: {SECRET}}}", "Did you mean 'password'"),
        ("{url: 'http://r', ca_file: ca.pem}", "no effect"),
    ],
)
def test_a_mistake_is_explained_without_its_secret(tmp_path, registry, problem):
    with pytest.raises(InputError, match=f"line 3.*{problem}") as refusal:
        configured(tmp_path, registry)
    assert SECRET not in str(refusal.value)


def test_a_mixed_batch_keeps_its_order_and_each_message_its_timestamp(registry):
    events = [{"x": float(index)} for index in range(60)]
    formats = [
        [json.dumps(event).encode() for event in events],
        serialized(registry, JSON_SCORE, events),
        serialized(registry, record(x="double"), events),
        serialized(registry, record(x="float"), events),
    ]
    rng = np.random.default_rng(4)
    messages = [formats[rng.integers(4)][index] for index in range(60)]
    damaged = range(0, 60, 7)
    for index in damaged:
        messages[index] = messages[index][:-1]
    decoder = EventDecoder(BASE, model(BASE, schema_registry={"url": registry.url}).config)
    decoded = decoder.decode(messages, NOW - np.arange(60), NOW)
    kept = [index for index in range(60) if index not in damaged]
    assert decoded.batch.numbers.tolist() == [kept]
    assert (NOW - decoded.times).tolist() == kept


def test_another_format_needs_only_an_entry_and_gets_its_whole_batch(registry, monkeypatch):
    batches = []

    class OneByte:
        def __init__(self, texts, wanted):
            assert texts == ["message M {}"]
            self.wanted = wanted

        def decode(self, payloads):
            batches.append(payloads)
            columns = {name: [each] * len(payloads) for name, each in self.wanted.defaults.items()}
            return columns | {"x": [payload[0] for payload in payloads]}, {}

    monkeypatch.setitem(frames.SCHEMA_FORMATS, "PROTOBUF", OneByte)
    frame = registry.frame("message M {}", schemaType="PROTOBUF")
    decoded = read(registry, [frame + b"\7", GOOD, frame + b"\5"])
    assert (decoded.batch.numbers.tolist(), batches) == ([[7, 2, 5]], [[b"\7", b"\5"]])
