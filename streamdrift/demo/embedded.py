"""The broker that librdkafka can run inside a process."""

from collections.abc import Iterable

from confluent_kafka import Producer

from streamdrift.inputs.kafka.librdkafka import LibrdkafkaClient


class EmbeddedClient(LibrdkafkaClient):
    """Brings its own broker, on loopback, which lasts for as long as the client does."""

    def __init__(self, topic: str) -> None:
        self._producer = Producer({"test.mock.num.brokers": 1, "log_level": 0})
        cluster = self._producer.list_topics(topic, timeout=10)
        self._partition_ids = list(cluster.topics[topic].partitions)
        (broker,) = cluster.brokers.values()
        self.name = f"an embedded Kafka broker on {broker.host}:{broker.port}"
        super().__init__([f"{broker.host}:{broker.port}"], "streamdrift.demo")

    def _identify(self, topic: str) -> tuple[str, list[int]]:
        return "", self._partition_ids  # this broker has no controller to ask

    def send(self, topic: str, messages: Iterable[bytes]) -> None:
        for message in messages:
            self._producer.produce(topic, message)
        self._producer.flush(10)
