"""Counts stay exact on a real broker that loses its tail, or whose topic changes its id."""

import json
import signal
from contextlib import ExitStack, closing, contextmanager

import pytest
from confluent_kafka import Producer

from streamdrift.monitor.supervisor import clock_ms
from streamdrift.offline.baseline import save_baseline
from streamdrift.store import tables
from streamdrift.store.database import Database
from tests.servers.broker import running_broker
from tests.support.build import frozen
from tests.support.commands import Monitor
from tests.support.topics import Topics

CLIENTS = ("librdkafka", "kafka-python")
START_MS = clock_ms() - 60_000


@pytest.fixture
def folder(tmp_path):
    columns = {"pd": [at / 1000 for at in range(1000)], "bad": [0, 0, 0, 1] * 250}
    columns["loan_id"] = [f"L{at}" for at in range(1000)]
    baseline = frozen(columns, score="pd", label="bad", id="loan_id").baseline
    save_baseline(baseline, tmp_path / "baseline.json")
    return tmp_path


def send(topics, name, numbers, timestamp=lambda number: START_MS + number):
    """Send one message for each number, which serves as a score and as a label."""
    producer = Producer(topics.settings | {"enable.idempotence": True})
    for number in numbers:
        value = json.dumps({"loan_id": f"L{number}", "pd": 0.5, "bad": 0})
        producer.produce(name, value, partition=0, timestamp=timestamp(number))
    assert producer.flush(60) == 0


def monitor_of(folder, address, topic, client, name="", **model):
    models = [{"topic": topic, **model}]
    return Monitor(folder, address, models, client, replica=name, state=f"state{name}.db")


def events_and_gaps(monitor):
    """Run the monitor until it has caught up. Return the stored events and this run's gaps."""
    with monitor.embedded():
        status = monitor.until(lambda s: s["consumer_lag_messages"] == 0)
    assert status["errors_total"] == 0
    return status["windows"][-1]["window_events"], status["gaps_total"]


def change_offsets(folder, **values):
    with closing(Database.at(folder / "state.db")) as database, database.write() as connection:
        connection.execute(tables.offsets.update().values(**values))


def stored_labels(path):
    with closing(Database.at(path)) as database, database.read() as connection:
        return connection.execute(tables.feeds.select()).one().labels


@contextmanager
def frozen_process(monitor):
    monitor.process.send_signal(signal.SIGSTOP)
    try:
        yield
    finally:
        monitor.process.send_signal(signal.SIGCONT)


def test_a_lost_tail_is_a_gap_and_no_new_message_is_skipped(folder, broker):
    """Of 300 messages the broker keeps 130. The new ones have older timestamps, so that only
    leader epochs can place the loss. One topic loses nothing, and merely sees a restart.
    """
    refills = {"none": 0, "short": 50, "equal": 170, "long": 400, "whole": 20, "labels": 400}
    labels = {"labels": {"topic": "labels", "horizon": "10d"}}
    scored = [name for name in refills if name != "labels"]

    def monitor(name, client):
        models = [
            {"name": each, "topic": each} | (labels if each == "long" else {}) for each in scored
        ]
        state = f"{name}{client}.db"
        return Monitor(folder, own.address, models, client, replica=name + client, state=state)

    def caught_up(monitor, expected):
        statuses = {}
        for index, name in enumerate(scored):
            monitor.counted(expected[name], model=index)
            statuses[name] = monitor.until(lambda s: s["consumer_lag_messages"] == 0, model=index)
            assert statuses[name]["windows"][-1]["window_events"] == expected[name]
        path = monitor.config.with_name(monitor.config.stem.removeprefix("config") + ".db")
        monitor.until(lambda _: stored_labels(path) == expected["labels"])
        return statuses

    with running_broker() as own, ExitStack() as stack:
        topics, kept_bytes = Topics(own.address), {}
        for name in refills:
            send(topics, topics.create(name, 1), range(130))
            kept_bytes[name] = own.segment(name).stat().st_size
            send(topics, name, range(130, 300))
        stopped = [monitor("stopped", client) for client in CLIENTS]
        running = [monitor("running", client) for client in CLIENTS]
        for each in stopped:
            with each.embedded():
                caught_up(each, dict.fromkeys(refills, 300))
        for each in running:
            caught_up(stack.enter_context(each.running()), dict.fromkeys(refills, 300))

        with frozen_process(running[0]), frozen_process(running[1]):
            own.crash(keep_bytes={k: size for k, size in kept_bytes.items() if k != "whole"})
            own.start()
            for name, count in refills.items():
                send(topics, name, range(300, 300 + count), lambda number: START_MS - number)

        expected = {name: 300 + count for name, count in refills.items()}
        gaps = {"none": 1, "short": 1, "equal": 1, "long": 2, "whole": 0}  # `long` has the labels
        for each in running + stopped:
            if each in stopped:
                stack.enter_context(each.embedded())
            for index, name in enumerate(scored):
                each.until(lambda s, name=name: s["gaps_total"] >= gaps[name], model=index)
            statuses = caught_up(each, expected)
            assert {name: status["gaps_total"] for name, status in statuses.items()} == gaps
    assert "the broker has lost its newest messages" in running[0].log.read_text()


@pytest.mark.parametrize("landmarks", ["kept", "absent, as in release 0.2"])
def test_a_topic_that_gains_an_id_counts_nothing_twice(
    folder, topics, topic, client_name, landmarks
):
    monitor = monitor_of(folder, topics.address, topic, client_name)
    send(topics, topic, range(100))
    assert events_and_gaps(monitor) == (100, 0)
    change_offsets(folder, topic_id="", **({} if landmarks == "kept" else {"landmarks": None}))
    send(topics, topic, range(100, 150))
    assert events_and_gaps(monitor) == (150, 0)


@pytest.mark.parametrize("first_kept", [0, 40], ids=["same offsets", "other offsets"])
def test_a_mirror_counts_nothing_twice(folder, topics, topic, client_name, first_kept):
    monitor = monitor_of(folder, topics.address, topic, client_name)
    send(topics, topic, range(100), lambda number: START_MS + number % 7)
    assert events_and_gaps(monitor) == (100, 0)
    change_offsets(folder, landmarks=None)  # a store of release 0.2 gains them when it is opened
    assert events_and_gaps(monitor) == (100, 0)
    topics.delete(topic)
    send(topics, topics.create(topic), range(first_kept, 150), lambda n: START_MS + n % 7)
    assert events_and_gaps(monitor) == (150, 0)


def test_a_mirror_that_was_behind_is_a_gap_and_counts_nothing_twice(
    folder, topics, topic, client_name, caplog
):
    monitor = monitor_of(folder, topics.address, topic, client_name)
    send(topics, topic, range(100))
    assert events_and_gaps(monitor) == (100, 0)
    topics.delete(topic)
    send(topics, topics.create(topic), [*range(80), *range(100, 150)])
    assert events_and_gaps(monitor) == (150, 1)
    assert "is a copy that lacks the messages that were counted last" in caplog.text
