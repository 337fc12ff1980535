"""The monitor and `check` as an operator meets them."""

import socket

import pytest
from confluent_kafka import ConsumerGroupTopicPartitions

from tests.servers.process import wait_for
from tests.support.commands import Monitor, streamdrift

EVENT = {"income": 0.5, "channel": "app"}


def test_several_models_share_a_process_and_a_topic(folder, topics, topic, client_name):
    topics.send(topic, [EVENT | {"product": each} for each in ["card"] * 7 + ["car"] * 4])
    models = [
        {"name": each, "topic": topic, "where": {"product": each}} for each in ("card", "car")
    ]
    with Monitor(folder, topics.address, models, client_name).running() as monitor:
        monitor.until(lambda s: (s["events_total"], s["filtered_total"]) == (7, 4), model=0)
        monitor.until(lambda s: (s["events_total"], s["filtered_total"]) == (4, 7), model=1)
        assert [monitor.status(at)["windows"][0]["window_events"] for at in (0, 1)] == [7, 4]


def test_produce_can_reach_kafka_as_a_config_does(folder, topics, topic):
    (folder / "rows.csv").write_text("income,channel\n0.5,app\n0.7,app\n")
    monitor = Monitor(folder, topics.address, [{"topic": topic}])
    streamdrift("produce", "rows.csv", "--topic", topic, "-c", monitor.config, cwd=folder)
    with monitor.running():
        assert monitor.counted(2)["windows"][0]["features"]["income"]["mean"] == pytest.approx(0.6)


def test_lag_tools_see_the_groups_offsets(folder, topics, topic, client_name):
    def committed():
        request = [ConsumerGroupTopicPartitions(f"streamdrift.{topic}")]
        (future,) = topics.admin.list_consumer_group_offsets(request).values()
        return sum(each.offset for each in future.result().topic_partitions)

    topics.send(topic, [EVENT] * 12)
    with Monitor(folder, topics.address, [{"name": topic, "topic": topic}], client_name).running():
        assert wait_for(lambda: committed() == 12)


def test_check_passes_a_sound_set_up_and_changes_nothing(folder, topics, topic, client_name):
    config = Monitor(folder, topics.address, [{"topic": topic}], client_name).config
    assert "the topic is empty" in streamdrift("check", "-c", config).stdout
    topics.send(topic, [EVENT] * 20 + [b"junk"])
    report = streamdrift("check", "-c", config).stdout
    assert "of the newest 21 messages, 20 count, 1 not_json" in report
    assert "1d psi 'income', 'channel' 0.1 0.25" in " ".join(report.split())
    assert not (folder / "state.db").exists()


@pytest.mark.parametrize(
    ("event", "message"),
    [
        (b"\x00avro", "Most messages are rejected"),
        (EVENT | {"income": "high"}, "Most values of 'income' are invalid"),
        (EVENT | {"channel": "APP"}, "Almost no value of 'channel'"),
    ],
)
def test_check_finds_messages_that_do_not_fit(folder, topics, topic, event, message):
    topics.send(topic, [event] * 20)
    config = Monitor(folder, topics.address, [{"topic": topic}]).config
    assert message in streamdrift("check", "-c", config, code=2).stderr


def test_misnamed_fields_are_told_with_the_nearest_names(folder, topics, topic):
    topics.send(topic, [{"Income": 0.5, "channel": "SECRET"}, b'{"SECRET'] * 20)
    monitor, hint = (
        Monitor(folder, topics.address, [{"topic": topic}]),
        "'income' (nearest: 'Income')",
    )
    assert hint in streamdrift("check", "-c", monitor.config, code=2).stderr
    with monitor.running():
        assert hint in monitor.counted(20)["problems"][0]
    assert monitor.log.read_text().count(hint) == 1
    assert "SECRET" not in monitor.log.read_text()


def refusal(command, monitor, code):
    (line,) = streamdrift(command, "-c", monitor.config, code=code).stderr.splitlines()
    assert not (monitor.config.parent / "state.db").exists()
    return line


@pytest.mark.parametrize("command", ["run", "check"])
def test_a_missing_topic_is_named_and_not_created(folder, topics, topic, client_name, command):
    monitor = Monitor(folder, topics.address, [{"topic": topic + "s"}], client_name)
    assert f"no topic '{topic}s'. Did you mean '{topic}'?" in refusal(command, monitor, 2)
    assert topic + "s" not in topics.partitions()


@pytest.fixture
def closed_port():
    """An address of our own on which nothing listens."""
    with socket.socket() as holder:
        holder.bind(("127.0.0.1", 0))
        yield f"127.0.0.1:{holder.getsockname()[1]}"


def test_an_unreachable_broker(folder, closed_port, client_name):
    monitor = Monitor(folder, closed_port, [{"topic": "t"}], client_name)
    assert f"Kafka at {closed_port}: no answer" in refusal("run", monitor, 1)


def test_produce_to_an_unreachable_broker(folder, closed_port, client_name):
    (folder / "a.csv").write_text("a,b\n1,2\n")
    where = ["--topic", "t", "--bootstrap-servers", closed_port, "--client", client_name]
    (line,) = streamdrift("produce", folder / "a.csv", *where, code=1).stderr.splitlines()
    assert f"Kafka at {closed_port}: no answer" in line


def test_a_busy_port(folder, closed_port):
    monitor = Monitor(folder, closed_port, [{"topic": "t"}])
    with socket.create_server(("127.0.0.1", monitor.port)):
        assert f"127.0.0.1:{monitor.port}: Address already in use" in refusal("run", monitor, 1)


def test_a_damaged_baseline(folder, closed_port):
    (folder / "baseline.json").write_text((folder / "baseline.json").read_text()[:999])
    monitor = Monitor(folder, closed_port, [{"topic": "t"}])
    assert "baseline.json is cut short" in refusal("run", monitor, 2)


def test_excluding_a_feature_that_the_baseline_lacks(folder, closed_port):
    monitor = Monitor(folder, closed_port, [{"topic": "t", "exclude": ["incom"]}])
    assert "line 9: models.exclude: the baseline has no feature 'incom'" in refusal(
        "run", monitor, 2
    )
