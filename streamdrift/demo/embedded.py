"""Run the demo on the mock broker that librdkafka can start inside a process."""

from collections.abc import Iterable

from confluent_kafka import Producer

from streamdrift.config.kafka import KafkaConfig
from streamdrift.inputs.kafka.librdkafka import LibrdkafkaClient


def start_broker() -> Producer:
    """Start a broker on loopback. It runs for as long as the returned producer exists."""
    return Producer({"test.mock.num.brokers": 1, "log_level": 0})


class EmbeddedClient(LibrdkafkaClient):
    """A `Client` of that broker, which lacks part of Kafka's admin API."""

    def __init__(self, producer: Producer) -> None:
        self._producer = producer
        (broker,) = producer.list_topics(timeout=10).brokers.values()
        self.name = f"an embedded Kafka broker on {broker.host}:{broker.port}"
        config = KafkaConfig(bootstrap_servers=(f"{broker.host}:{broker.port}",))
        super().__init__(config, "streamdrift.demo")

    def id_and_partitions(self, topic: str) -> tuple[str, list[int]]:
        """Use the topic's metadata, since there is no controller to ask. That creates the topic."""
        return "", list(self._producer.list_topics(topic, timeout=10).topics[topic].partitions)

    def send(self, topic: str, messages: Iterable[bytes]) -> None:
        for message in messages:
            self._producer.produce(topic, message)
        self._producer.flush(10)
