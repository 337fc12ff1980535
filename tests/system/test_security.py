"""Both clients on a real broker that demands TLS, a login or a certificate, and rights."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial

import pytest

from streamdrift.config.kafka import KafkaConfig
from streamdrift.config.loading import read_config
from streamdrift.errors import InputError, StreamdriftError
from streamdrift.inputs.kafka.choose import client_for
from streamdrift.inputs.kafka.group import GroupMember
from tests.servers.postgres import PASSWORD as DATABASE_PASSWORD
from tests.servers.process import wait_for
from tests.servers.secured import KEY_PASSWORD, PASSWORD, running_secured_broker
from tests.support.commands import Monitor, fetch, streamdrift

EVENT = {"income": 0.5, "channel": "app", "note": "SECRET"}
LOGIN = {"protocol": "SASL_SSL", "ca_file": "ca.pem", "mechanism": "SCRAM-SHA-512"}
LOGIN |= {"username": "monitor", "password": PASSWORD}
MUTUAL = {"protocol": "SSL", "ca_file": "ca.pem", "cert_file": "client.pem"}
MUTUAL |= {"key_file": "client.key", "key_password": KEY_PASSWORD}
CLIENTS = ("librdkafka", "kafka-python")


@pytest.fixture(scope="module")
def secured(program, tmp_path_factory):
    program("java")
    with running_secured_broker(tmp_path_factory.mktemp("keys")) as broker:
        broker.topics.send(broker.topics.create("scores"), [EVENT] * 9 + [b'{"SECRET'])
        broker.topics.create("payroll")
        yield broker


def client(secured, name, security, host="127.0.0.1", listener=None, group="streamdrift.m", **more):
    port = secured.ports.get(listener or security["protocol"])
    servers = f"{host}:{port}" if port else secured.topics.address
    settings = {"bootstrap_servers": servers, "client": name, "security": security, **more}
    return client_for(KafkaConfig.model_validate(settings, context={"folder": secured.keys}), group)


@pytest.mark.parametrize(
    "security",
    [MUTUAL, *(LOGIN | {"mechanism": m} for m in ("PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"))],
)
def test_each_way_in_reads_the_topic(secured, client_name, security):
    with closing(client(secured, client_name, security)) as kafka:
        kafka.read_from("scores", kafka.describe("scores").earliest)
        messages = []
        wait_for(lambda: messages.extend(kafka.poll(0.2).messages) or len(messages) == 10)
    assert messages.count(json.dumps(EVENT).encode()) == 9


def test_the_hosts_name_goes_unchecked_only_when_asked(secured, client_name):
    lax = LOGIN | {"verify_hostname": False}
    with closing(client(secured, client_name, lax, host="localhost")) as kafka:
        assert sum(kafka.describe("scores").end.values()) == 10


def test_each_mistake_gets_its_own_message_and_no_secret(secured):
    """Side by side, because a failed handshake takes the clients' whole timeout."""
    other = {"cert_file": "other-client.pem", "key_file": "other-client.key"}
    mistakes = [
        ("refused the login", LOGIN | {"password": "SECRET-wrong"}, {}),
        ("refused the login", LOGIN | {"password": "SECRET-wrong", "mechanism": "PLAIN"}, {}),
        ("certificate is not trusted", LOGIN | {"ca_file": "other-ca.pem"}, {}),
        ("certificate is not trusted", LOGIN | {"ca_file": None}, {}),
        ("Hostname mismatch", LOGIN, {"host": "localhost"}),
        ("client certificate", MUTUAL | other, {}),
        ("client certificate", {"protocol": "SSL", "ca_file": "ca.pem"}, {}),
        ("another `key_password`", MUTUAL | {"key_password": "SECRET-wrong"}, {}),
        ("another `key_password`", MUTUAL | {"key_password": None}, {}),
        ("not the PEM key of `cert_file`", MUTUAL | {"key_file": "other-client.key"}, {}),
        ("cannot be read: No such file", LOGIN | {"ca_file": "absent.pem"}, {}),
        ("holds no PEM certificate", LOGIN | {"ca_file": "client.key"}, {}),
        ("`kafka.security` suits its listener", {"protocol": "PLAINTEXT"}, {"listener": "SSL"}),
        ("that this listener uses TLS", LOGIN, {"listener": "PLAINTEXT"}),
        ("access is denied", LOGIN, {"topic": "payroll"}),
    ]

    def said(name, security, topic="scores", **how):
        with pytest.raises(StreamdriftError) as raised:  # noqa: SIM117
            with closing(client(secured, name, security, **how)) as kafka:
                kafka.describe(topic)
        return str(raised.value)

    threads = threading.active_count()
    with ThreadPoolExecutor(2 * len(mistakes)) as pool:
        answers = [
            (name, wanted, pool.submit(said, name, security, **how))
            for wanted, security, how in mistakes
            for name in CLIENTS
        ]
    told = [(name, wanted, answer.result()) for name, wanted, answer in answers]
    assert [each for each in told if each[1] not in each[2] or "SECRET" in each[2]] == []
    assert threading.active_count() <= threads


def test_a_group_that_is_denied_is_told(secured, client_name):
    def refusal():
        try:
            member.assignment()
        except StreamdriftError as error:
            return str(error)

    kafka = client(secured, client_name, LOGIN, group="theirs")
    with closing(GroupMember.open(partial(kafka.subscribe, "scores"))) as member:
        assert "access is denied" in wait_for(refusal)


def test_properties_reach_the_client_and_a_wrong_one_is_named(secured, client_name):
    def ends(properties):
        with closing(
            client(secured, client_name, LOGIN | {"ca_file": None}, properties=properties)
        ) as kafka:
            return sum(kafka.describe("scores").end.values())

    authority = {"librdkafka": "ssl.ca.location", "kafka-python": "ssl_cafile"}[client_name]
    assert ends({authority: str(secured.keys / "ca.pem"), "fetch.min.bytes": "1"}) == 10
    for name in ("fetch.min.bytes", "no.such.setting"):
        with pytest.raises(InputError, match=name) as raised:
            ends({name: "SECRET"})
        assert "SECRET" not in str(raised.value)


@pytest.mark.parametrize(("client_name", "security"), [(CLIENTS[0], LOGIN), (CLIENTS[1], MUTUAL)])
def test_secrets_from_the_environment_reach_no_output(
    secured, folder, postgres, monkeypatch, client_name, security
):
    given = {k: str(secured.keys / v) if k.endswith("_file") else v for k, v in security.items()}
    key = "password" if "password" in given else "key_password"
    monkeypatch.setenv("KAFKA_SECRET", given[key])
    monkeypatch.setenv("STATE_SECRET", DATABASE_PASSWORD)
    state = postgres.new_database().replace(DATABASE_PASSWORD, "${STATE_SECRET}")
    kafka = {"security": given | {key: "${KAFKA_SECRET}"}}
    address = f"127.0.0.1:{secured.ports[security['protocol']]}"
    monitor = Monitor(folder, address, [{"topic": "scores"}], client_name, kafka=kafka, state=state)
    with monitor.running():
        monitor.counted(9)
        shown = [fetch(monitor.port, path)[1] for path in ("/", "/metrics", "/api/v1/status")]
    shown += [monitor.log.read_text(), repr(read_config(monitor.config)[0])]
    report = streamdrift("report", "-c", monitor.config, "--json").stdout
    assert json.loads(report)["models"][0]["events_total"] == 9

    monkeypatch.setenv("KAFKA_SECRET", "SECRET-wrong")
    refused = streamdrift("check", "-c", monitor.config, code=1 + (key == "key_password"))
    assert f"`{key}`" in refused.stderr
    assert "SECRET" not in "".join([*shown, report, refused.stdout, refused.stderr])
