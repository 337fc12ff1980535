"""What is assumed of fastavro's and kafka-python's insides. A failure means that they changed."""

import json
import socket
from contextlib import closing
from datetime import date
from io import BytesIO

import fastavro
import pytest
from kafka import KafkaConsumer, errors

from streamdrift.inputs.formats.avro import avro_format
from streamdrift.inputs.formats.protocol import WantedFields
from streamdrift.inputs.kafka.python_patches import make_patched, stop_at_a_refused_login

KafkaNetwork = KafkaConsumer.DEFAULT_CONFIG["kafka_client"]


def test_our_avro_readers_apply_to_our_schemas_alone():
    text = """{"type": "record", "name": "Score", "fields": [
        {"name": "on", "type": {"type": "int", "logicalType": "date"}},
        {"name": "rate", "type": "float"}]}"""
    schema, stream = fastavro.parse_schema(json.loads(text)), BytesIO()
    fastavro.schemaless_writer(stream, schema, {"on": date(2026, 3, 1), "rate": 0.12})
    ours = avro_format([text], WantedFields({"on": None, "rate": None}))
    assert ours.parse(stream.getvalue()) == {"on": "2026-03-01", "rate": 0.12}
    theirs = fastavro.schemaless_reader(BytesIO(stream.getvalue()), schema)
    assert theirs == {"on": date(2026, 3, 1), "rate": 0.11999999731779099}


@pytest.fixture
def silent_broker():
    """The address of a port that accepts connections and never answers."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        yield f"127.0.0.1:{listener.getsockname()[1]}"


def may_create_topics(network):
    return network.cluster.metadata_request().allow_auto_topic_creation


def test_kafka_python_still_ignores_allow_auto_create_topics(silent_broker):
    network = KafkaNetwork(bootstrap_servers=silent_broker, allow_auto_create_topics=False)
    with closing(network):
        assert may_create_topics(network), "It is fixed. Pass the setting, and drop the patch."


def test_a_patched_reader_asks_for_no_topic_to_be_created(silent_broker):
    class Reader:
        """It makes its network as the library's consumer does, but does not wait for a broker."""

        DEFAULT_CONFIG = KafkaConsumer.DEFAULT_CONFIG

        def __init__(self, kafka_client, **settings):
            self.network = kafka_client(**settings)

    reader = make_patched(Reader, {"bootstrap_servers": silent_broker}, sasl=False)
    with closing(reader.network):
        assert not may_create_topics(reader.network)


def test_no_connection_is_made_after_a_refused_login(silent_broker):
    with closing(KafkaNetwork(bootstrap_servers=silent_broker)) as network:
        stop_at_a_refused_login(network)
        (broker,) = network.cluster.bootstrap_brokers()
        connection = network._manager.get_connection(broker.node_id)
        assert connection.broker_version_data is None  # until the broker has answered
        connection.init_future.failure(errors.SaslAuthenticationFailedError())
        with pytest.raises(errors.SaslAuthenticationFailedError):
            network.maybe_connect(broker.node_id)
