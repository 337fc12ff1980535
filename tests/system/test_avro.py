"""Avro and framed JSON through a real broker."""

from contextlib import closing

import pytest
from confluent_kafka import Producer
from confluent_kafka.schema_registry import header_schema_id_serializer

from streamdrift.config.kafka import KafkaConfig
from streamdrift.inputs.kafka.choose import client_for
from streamdrift.monitor.check import check_model
from streamdrift.offline.baseline import save_baseline
from tests.servers.process import wait_for
from tests.servers.registry import failure, running_registry
from tests.support.build import frozen, reference
from tests.support.commands import Monitor, fetch, streamdrift
from tests.support.framing import record, serialized
from tests.support.rig import model


def test_schemas_evolve_across_a_registry_outage(tmp_path, topics, topic, client_name):
    columns = {"x": [1.0, 2.0], "loan": ["a", "b"], "bad": [False, True]}
    save_baseline(frozen(columns, id="loan", label="bad").baseline, tmp_path / "baseline.json")
    outcomes = topics.create(f"{topic}-outcomes")
    events = [{"x": 1, "y": 2, "loan": f"SECRET{at}", "bad": at < 9} for at in range(100)]
    with running_registry() as registry:
        first, renamed, as_json, labels = (
            serialized(registry, schema, events)
            for schema in (
                record(x="int", loan="string"),
                record(loan="string", y=(["null", "double"], {"aliases": ["x"]})),
                {"title": "Score", "type": "object"},
                record("Outcome", loan="string", bad="boolean"),
            )
        )
        registry.authorization = "Bearer SECRET"
        access = {"url": registry.url, "token": "SECRET"}
        watched = {"topic": topic, "labels": {"topic": outcomes}}
        monitor = Monitor(tmp_path, topics.address, [watched], client_name, schema_registry=access)
        topics.send(topic, first)
        with monitor.running():
            monitor.counted(100)
            registry.answer = failure(503)
            topics.send(topic, renamed + as_json)
            topics.send(outcomes, labels)
            wait_for(lambda: monitor.log.read_text().count("status 503") >= 2)
            paused = monitor.until(lambda s: "status 503" in " ".join(s["problems"]))
            assert paused["events_total"] == 100
            registry.answer = None
            monitor.counted(300)
            status = monitor.until(lambda s: s["labels_total"] == 100)
            scrape = fetch(monitor.port, "/metrics")[1]
        report = streamdrift("check", "-c", monitor.config).stdout

    assert status["windows"][0]["features"]["x"]["mean"] == pytest.approx(4 / 3)
    assert not any(status["rejected_total"].values())
    assert "of the newest 300 messages, 300 count" in report
    assert "SECRET" not in f"{paused}{scrape}{report}{monitor.log.read_text()}"


def test_the_schemas_id_may_be_in_a_header(topics, topic, client_name):
    with running_registry() as registry:
        headers, settings = {"trace": b"1"}, {"schema.id.serializer": header_schema_id_serializer}
        (body,) = serialized(registry, record(x="int"), [{"x": 1}], headers, **settings)
        producer = Producer(topics.settings)
        producer.produce(topic, body, headers=headers)
        producer.produce(topic, b'{"x": 2}', headers={"trace": b"2"})
        assert producer.flush(60) == 0
        watched = model(
            reference({"x": [1, 2]}), topic=topic, schema_registry={"url": registry.url}
        )
        kafka = KafkaConfig(bootstrap_servers=topics.address, client=client_name)
        with closing(client_for(kafka, "unused")) as client:
            (found,) = check_model(watched, client)
    assert (found.counted, found.rejected, found.problems) == (2, {}, [])
