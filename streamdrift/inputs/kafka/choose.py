"""Pick a Kafka client, importing only that one."""

from collections.abc import Sequence
from importlib.util import find_spec

from streamdrift.config.kafka import ClientName
from streamdrift.errors import InputError
from streamdrift.inputs.kafka.client import Client


def has_librdkafka() -> bool:
    return find_spec("confluent_kafka") is not None


def make_client(name: ClientName, servers: Sequence[str], group: str) -> Client:
    if name == "kafka-python" or (name == "auto" and not has_librdkafka()):
        from streamdrift.inputs.kafka.python import PythonClient

        return PythonClient(servers, group)
    if not has_librdkafka():
        raise InputError(
            "The librdkafka client needs the `fast` extra. Run `pip install confluent-kafka`, "
            "or choose the client `auto`."
        )
    from streamdrift.inputs.kafka.librdkafka import LibrdkafkaClient

    return LibrdkafkaClient(servers, group)
