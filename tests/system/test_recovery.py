"""Counts stay exact on a real broker, whatever happens to the process or the topic."""

import json
import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import numpy as np
import pytest
from confluent_kafka import Consumer, Producer, TopicPartition

from streamdrift.core.values.times import DAY
from streamdrift.inputs.baseline_file import read_baseline
from streamdrift.store import tables
from streamdrift.store.database import Database
from tests.servers.broker import running_broker
from tests.servers.process import wait_for
from tests.support.commands import Monitor, fetch
from tests.support.rig import stored_panes
from tests.support.topics import Topics

EVENT = {"income": 0.5, "channel": "app"}


def stored_cells(folder):
    with closing(Database.at(folder / "state.db")) as database:
        days = [each.cells for (size, _), each in stored_panes(database).items() if size == DAY]
    return np.sum(days, axis=0) if days else np.zeros((1, 1))


def test_kill_9_in_mid_stream_loses_and_repeats_nothing(folder, topics, topic, client_name):
    rng = np.random.default_rng(9)
    incomes = rng.normal(0.5, 0.4, (6, 50_000))
    monitor = Monitor(folder, topics.address, [{"topic": topic}], client_name, interval="100ms")
    interrupted = 0
    with monitor.running(), ThreadPoolExecutor(1) as producer:
        for done, values in enumerate(incomes):
            events = [EVENT | {"income": value} for value in values.tolist()]
            sending = producer.submit(topics.send, topic, events)
            monitor.until(lambda s, at=done * 50_000: s["windows"][-1]["window_events"] > at)
            monitor.process.kill()
            monitor.process.wait()
            interrupted += stored_cells(folder)[0].sum() < (done + 1) * 50_000
            sending.result()
            monitor.start()
            monitor.until(lambda s: s["consumer_lag_messages"] == 0)
        window = monitor.counted(incomes.size)["windows"][-1]

    assert interrupted
    assert window["prediction_mean"] == pytest.approx(incomes.mean(), rel=1e-12)
    cuts = read_baseline(folder / "baseline.json")[0].features[0].cuts
    expected = np.bincount(np.searchsorted(cuts, incomes.ravel()), minlength=len(cuts) + 3)
    assert stored_cells(folder)[0].tolist() == expected.tolist()


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_commits_and_exits_cleanly(folder, topics, topic, client_name, number):
    topics.send(topic, [EVENT] * 100)
    monitor = Monitor(folder, topics.address, [{"topic": topic}], client_name)
    with monitor.running():
        monitor.counted(100)
        monitor.process.send_signal(number)
        assert monitor.process.wait() == 0
    lines = monitor.log.read_text().splitlines()
    assert all(" INFO " in line for line in lines), lines
    assert lines[-1].endswith("Stopped.")
    assert not (folder / "state.db-wal").exists()


def test_either_client_resumes_where_the_other_stopped(folder, topics, topic):
    for turn, client in enumerate(["librdkafka", "kafka-python", "librdkafka"], start=1):
        topics.send(topic, [EVENT] * 50)
        with Monitor(folder, topics.address, [{"topic": topic}], client).running() as monitor:
            status = monitor.counted(50 * turn)
        assert (status["events_total"], status["gaps_total"]) == (50, 0)


def test_transactions_codecs_and_tombstones(folder, topics, topic, client_name):
    for codec in ("gzip", "snappy", "lz4", "zstd"):
        topics.send(topic, [EVENT] * 100, compression=codec)
    topics.send(topic, [None, b"{", EVENT], transaction="commit")
    topics.send(topic, [EVENT] * 30, transaction="abort")
    with Monitor(folder, topics.address, [{"topic": topic}], client_name).running() as monitor:
        status = monitor.until(lambda s: s["consumer_lag_messages"] == 0)
    assert status["windows"][0]["window_events"] == 401
    assert {k: v for k, v in status["rejected_total"].items() if v} == {"empty": 1, "not_json": 1}


def test_added_partitions_are_read_from_their_start(folder, topics, topic, client_name):
    with Monitor(folder, topics.address, [{"topic": topic}], client_name).running() as monitor:
        topics.send(topic, [EVENT] * 30)
        topics.grow(topic, 5)
        topics.send(topic, [EVENT] * 20, partition=4)
        assert monitor.counted(50)["gaps_total"] == 0


def test_messages_deleted_while_stopped_are_a_gap(folder, topics, topic, client_name):
    monitor = Monitor(folder, topics.address, [{"topic": topic}], client_name)
    topics.send(topic, [EVENT] * 10, partition=0)
    with monitor.running():
        monitor.counted(10)
    topics.send(topic, [EVENT] * 20, partition=0)
    topics.truncate(topic, 0, 25)
    with monitor.running():
        assert monitor.counted(15)["gaps_total"] == 1


def test_a_topic_made_again_is_read_from_its_start(folder, topics, topic, client_name):
    monitor = Monitor(folder, topics.address, [{"topic": topic}], client_name)
    topics.send(topic, [EVENT] * 30)
    with monitor.running():
        monitor.counted(30)
    topics.delete(topic)
    topics.send(topics.create(topic), [EVENT] * 90)
    with monitor.running():
        assert monitor.counted(120)["gaps_total"] == 1


def test_one_models_lost_topic_does_not_stop_another(folder, topics, topic, client_name):
    doomed = topics.create(topic + "-doomed")
    models = [{"topic": topic}, {"name": "other", "topic": doomed}]
    with Monitor(folder, topics.address, models, client_name).running() as monitor:
        topics.delete(doomed)
        monitor.until(lambda s: "has no topic" in str(s["problems"]), model=1)
        topics.send(topic, [EVENT] * 10)
        assert monitor.counted(10)["problems"] == []
        assert doomed not in topics.partitions()


def test_a_broker_restart_is_ridden_out(folder, broker):
    with running_broker() as own:
        topics = Topics(own.address)
        topics.send(topics.create("scores"), [EVENT] * 30)
        monitors = [
            Monitor(
                place, own.address, [{"topic": "scores", "baseline": "../baseline.json"}], client
            )
            for client in ("librdkafka", "kafka-python")
            if not (place := folder / client).mkdir()
        ]
        with monitors[0].running(), monitors[1].running():
            own.stop()
            for monitor in monitors:
                monitor.until(lambda s: s["problems"])
                assert fetch(monitor.port, "/healthz")[0] == 200
            own.start()
            topics.send("scores", [EVENT] * 30)
            for monitor in monitors:
                assert monitor.counted(60)["gaps_total"] == 0
                monitor.until(lambda s: not s["problems"])


def test_messages_deleted_under_a_running_monitor_are_a_gap(folder, topics, topic, client_name):
    topics.send(topic, [EVENT] * 10, partition=0)
    with Monitor(folder, topics.address, [{"topic": topic}], client_name).running() as monitor:
        monitor.counted(10)
        monitor.process.send_signal(signal.SIGSTOP)
        topics.send(topic, [EVENT], partition=0)  # this may answer a fetch that was under way
        topics.send(topic, [EVENT] * 19, partition=0)
        topics.truncate(topic, 0, 25)
        monitor.process.send_signal(signal.SIGCONT)
        status = monitor.until(lambda s: s["gaps_total"] and s["consumer_lag_messages"] == 0)
    assert (status["gaps_total"], status["events_total"]) in [(1, 15), (1, 16)]


def test_the_holes_that_compaction_leaves_are_no_gap(folder, topics, topic):
    def held():
        with closing(Consumer(topics.settings | {"group.id": "unused"})) as consumer:
            consumer.assign([TopicPartition(name, 0, 0)])
            return len(consumer.consume(1000, 1))

    policy = {"cleanup.policy": "compact", "segment.ms": 1, "min.cleanable.dirty.ratio": 0}
    name, producer = topics.create(f"{topic}-compact", 1, policy), Producer(topics.settings)
    for stamp, keys in enumerate([[at % 10 for at in range(100)], [10]], start=1):
        for key in keys:  # the later stamp closes the segment, so that it can be compacted
            producer.produce(name, json.dumps(EVENT), str(key), timestamp=10**12 + 1000 * stamp)
        producer.flush()
    wait_for(lambda: held() == 11)
    for client in ("librdkafka", "kafka-python"):
        with Monitor(
            folder, topics.address, [{"topic": name}], client, state=client
        ).embedded() as m:
            status = m.until(lambda s: s["consumer_lag_messages"] == 0)
        assert (status["events_total"], status["gaps_total"]) == (11, 0)


def test_one_models_trouble_does_not_keep_the_others_from_starting(folder, topics, topic):
    doomed = topics.create(topic + "-doomed")
    models = [{"topic": topic}, {"name": "lost", "topic": doomed}, {"name": "hurt", "topic": topic}]
    monitor = Monitor(folder, topics.address, models)
    topics.send(topic, [EVENT] * 10)
    with monitor.embedded():
        monitor.counted(10, model=2)
    topics.delete(doomed)
    with closing(Database.at(folder / "state.db")) as database, database.write() as connection:
        connection.execute(tables.panes.update().filter_by(stream=3).values(counts=b"damaged"))
    topics.send(topic, [EVENT] * 10)
    with monitor.embedded():
        assert monitor.counted(20)["problems"] == []
        assert "has no topic" in monitor.status(1)["problems"][0]
        assert "is damaged" in monitor.status(2)["problems"][0]
