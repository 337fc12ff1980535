"""Pick a Kafka client, importing only that one."""

from collections.abc import Sequence
from importlib.util import find_spec
from typing import TYPE_CHECKING

from streamdrift.config.kafka import ClientName, KafkaConfig
from streamdrift.errors import InputError
from streamdrift.inputs.kafka.security import tls_context

if TYPE_CHECKING:
    from streamdrift.inputs.kafka.librdkafka import LibrdkafkaClient
    from streamdrift.inputs.kafka.python import KafkaPythonClient


def has_librdkafka() -> bool:
    """Return whether the `fast` extra is installed."""
    return find_spec("confluent_kafka") is not None


def client_for(config: KafkaConfig, group: str) -> "LibrdkafkaClient | KafkaPythonClient":
    """Make the client that the config names, after checking that its TLS files can be used."""
    if config.security.tls:
        tls_context(config.security)
    if config.client == "kafka-python" or (config.client == "auto" and not has_librdkafka()):
        from streamdrift.inputs.kafka.python import KafkaPythonClient

        return KafkaPythonClient(config, group)
    if not has_librdkafka():
        raise InputError(
            "The librdkafka client needs the `fast` extra. Run `pip install confluent-kafka`, "
            "or choose the client `auto`."
        )
    from streamdrift.inputs.kafka.librdkafka import LibrdkafkaClient

    return LibrdkafkaClient(config, group)


def make_client(
    name: ClientName, servers: Sequence[str], group: str
) -> "LibrdkafkaClient | KafkaPythonClient":
    """Make a client for brokers that need no security settings."""
    return client_for(KafkaConfig(bootstrap_servers=tuple(servers), client=name), group)
