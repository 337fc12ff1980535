"""Replicas on a real broker and a real PostgreSQL."""

import subprocess
from contextlib import ExitStack, closing
from functools import partial

import pytest
import yaml
from confluent_kafka import ConsumerGroupTopicPartitions

from streamdrift.config.kafka import KafkaConfig
from streamdrift.errors import StreamdriftError
from streamdrift.inputs.kafka import group
from streamdrift.inputs.kafka.choose import client_for
from streamdrift.models import load_config
from streamdrift.monitor.consumers import EventConsumer
from streamdrift.outputs.prometheus.rules import rule_file
from tests.servers.alerting import running_stack
from tests.servers.process import wait_for
from tests.support.commands import QUICK_GROUP, Monitor, streamdrift

EVENT = {"income": 0.5, "channel": "app"}


@pytest.fixture
def replica(folder, topics, topic, postgres):
    state = postgres.new_database()

    def replica(number, client):
        how = {"replica": number, "state": state, "kafka": QUICK_GROUP | {"group": topic}}
        return Monitor(folder, topics.address, [{"topic": topic}], client, **how)

    return replica


def test_failing_over_the_evaluator_sends_no_second_page(replica, folder, topics, topic, program):
    """One is on each client, to show too that they can share a group."""
    first, second = replica(1, "librdkafka"), replica(2, "kafka-python")
    with first.running(), second.running(), running_stack(program, folder, first, second) as stack:
        pages = stack.received["/pager"]
        topics.send(topic, [EVENT | {"income": None}] * 900)
        wait_for(lambda: pages)
        (evaluator,) = (each for each in (first, second) if each.status()["evaluator"])
        (other,) = {first, second} - {evaluator}
        evaluator.kill()
        topics.send(topic, [EVENT | {"income": None}] * 900)
        other.counted(1800)
        other.until(lambda s: s["evaluator"])
        exported = f'streamdrift_alerting_features{{instance="127.0.0.1:{other.port}"}} > 0'
        wait_for(lambda: stack.query(f"count_over_time(({exported})[1m:1s]) > 5"))
        assert [(each["status"], len(each["alerts"])) for each in pages] == [("firing", 1)]


def members(topics, name):
    described = topics.admin.describe_consumer_groups([name])[name].result()
    return [each.member_id for each in described.members]


def test_a_replica_follows_its_topic_and_fails_without_a_rebalance(
    replica, topics, topic, client_name, monkeypatch
):
    def unavailable(*_):
        raise StreamdriftError("Not yet.")

    def committed():
        request = [ConsumerGroupTopicPartitions(f"{topic}.m")]
        (future,) = topics.admin.list_consumer_group_offsets(request).values()
        return sum(each.offset for each in future.result().topic_partitions)

    with replica(1, client_name).embedded() as monitor:
        before = wait_for(lambda: members(topics, f"{topic}.m"))
        with monkeypatch.context() as patch:
            patch.setattr(EventConsumer, "_buffer", unavailable)
            topics.send(topic, [EVENT] * 30)
            monitor.until(lambda s: s["errors_total"] > 1)
        monitor.counted(30)
        wait_for(lambda: committed() == 30)
        assert members(topics, f"{topic}.m") == before

        topics.grow(topic, 5)
        topics.send(topic, [EVENT] * 20, partition=4)
        assert monitor.counted(50)["gaps_total"] == 0

        topics.delete(topic)
        monitor.until(lambda s: "has no topic" in str(s["problems"]))
        topics.send(topics.create(topic, 2), [EVENT] * 200)
        assert monitor.counted(250)["gaps_total"] == 1
    assert members(topics, f"{topic}.m") == []


def test_a_member_that_is_not_asked_gives_up_its_share(topics, topic, client_name, monkeypatch):
    monkeypatch.setattr(group, "MAX_UNASKED_S", 3)
    kafka = client_for(KafkaConfig(bootstrap_servers=topics.address, client=client_name), topic)
    with ExitStack() as stack:
        stuck, other = (
            stack.enter_context(closing(group.GroupMember.open(partial(kafka.subscribe, topic))))
            for _ in range(2)
        )
        wait_for(lambda: all([stuck.assignment(), other.assignment()]))
        assert wait_for(lambda: other.assignment() == {0, 1, 2})
        assert wait_for(lambda: all([stuck.assignment(), len(other.assignment()) < 3]))


def test_a_second_process_on_one_file_is_refused(folder, topics, topic):
    first, second = (Monitor(folder, topics.address, [{"topic": topic}], replica=n) for n in "12")
    with first.embedded():
        (line,) = streamdrift("run", "-c", second.config, code=1).stderr.splitlines()
        topics.send(topic, [EVENT] * 5)
        first.counted(5)
    assert "Another monitor is using the state database" in line and "postgresql://" in line


@pytest.mark.parametrize(
    ("series", "value", "firing"),
    [
        ("streamdrift_evaluator", "0", {"StreamdriftNotEvaluating"}),
        ("streamdrift_last_gap_timestamp_seconds", "60", {"StreamdriftDown", "StreamdriftGap"}),
    ],
)
def test_rules_see_a_model_without_an_evaluator_and_a_stored_gap(
    tmp_path, program, series, value, firing
):
    config = load_config(Monitor(tmp_path, "unused", [{"topic": "t"}]).config)
    (tmp_path / "rules.yml").write_text(rule_file(config, "http://monitor"))
    samples = [{"labels": f'{{alertname="{name}"}}', "value": 1} for name in firing]
    case = {
        "input_series": [{"series": f'{series}{{model="m"}}', "values": f"{value}x10"}],
        "interval": "1m",
        "promql_expr_test": [
            {
                "expr": 'count by (alertname) (ALERTS{alertstate="firing"})',
                "eval_time": "8m",
                "exp_samples": samples,
            }
        ],
    }
    test = tmp_path / "test.yml"
    test.write_text(yaml.safe_dump({"rule_files": ["rules.yml"], "tests": [case]}))
    assert subprocess.run([program("promtool"), "test", "rules", test]).returncode == 0
