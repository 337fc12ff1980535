"""The client on confluent-kafka."""

import logging
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property
from typing import Any
from uuid import UUID

import numpy as np
from confluent_kafka import (
    Consumer,
    IsolationLevel,
    KafkaError,
    KafkaException,
    Message,
    Producer,
    TopicCollection,
    TopicPartition,
)
from confluent_kafka.admin import AdminClient, OffsetSpec  # type: ignore[attr-defined]

from streamdrift.inputs.kafka.client import (
    POLL_MESSAGES,
    PREFETCH_BYTES,
    TIMEOUT_S,
    BrokerError,
    NoTopicError,
    Offsets,
    Records,
    Topic,
)

_NO_ANSWER = (KafkaError._TIMED_OUT, KafkaError._TRANSPORT, KafkaError._MSG_TIMED_OUT)
_NO_TOPIC = (KafkaError.UNKNOWN_TOPIC_OR_PART, KafkaError._UNKNOWN_TOPIC)

# The library logs every retry. Failures reach the user once, as a BrokerError.
_library_log = logging.getLogger("rdkafka")
_library_log.disabled = True


class LibrdkafkaClient:
    name = "librdkafka"

    def __init__(self, servers: Sequence[str], group: str) -> None:
        self._servers = servers
        self._group = group
        self._settings: dict[str, Any] = {
            "bootstrap.servers": ",".join(servers),
            "client.id": "streamdrift",
            "enable.metrics.push": False,
            "log_level": 0,
            "logger": _library_log,
        }
        self._consumer: Consumer | None = None
        self._topic = ""

    @cached_property
    def _admin(self) -> AdminClient:
        return AdminClient({**self._settings, "allow.auto.create.topics": False})

    @contextmanager
    def _failures(self, topic: str) -> Iterator[None]:
        try:
            yield
        except KafkaException as failure:
            error = failure.args[0]
            if error.code() in _NO_ANSWER:
                raise BrokerError.unreachable(self._servers) from None
            if error.code() in _NO_TOPIC:
                with self._failures(topic):
                    existing = self._admin.list_topics(timeout=TIMEOUT_S).topics
                raise NoTopicError(topic, existing) from None
            raise BrokerError(self._servers, f"{error.str()}.") from None

    def describe(self, topic: str) -> Topic:
        with self._failures(topic):
            topic_id, numbers = self._identify(topic)
            partitions = [TopicPartition(topic, number) for number in numbers]
            earliest = self._offsets(partitions, OffsetSpec.earliest)
            return Topic(topic, topic_id, earliest, self._offsets(partitions, OffsetSpec.latest))

    def _identify(self, topic: str) -> tuple[str, list[int]]:
        """The topic's id, spelled as the other client spells it, and its partitions."""
        request = TopicCollection([topic])
        found = self._admin.describe_topics(request, request_timeout=TIMEOUT_S)[topic].result()
        high = found.topic_id.get_most_significant_bits() % 2**64
        number = high << 64 | found.topic_id.get_least_significant_bits() % 2**64
        return str(UUID(int=number)) if number else "", [each.id for each in found.partitions]

    def _offsets(self, partitions: list[TopicPartition], spec: Any) -> Offsets:
        futures = self._admin.list_offsets(
            {partition: spec() for partition in partitions},
            isolation_level=IsolationLevel.READ_COMMITTED,
            request_timeout=TIMEOUT_S,
        )
        return {at.partition: future.result().offset for at, future in futures.items()}

    def read_from(self, topic: str, offsets: Offsets) -> None:
        self._stop_reading()
        self._topic = topic
        self._consumer = Consumer(
            {
                **self._settings,
                "group.id": self._group,
                "enable.auto.commit": False,
                "enable.auto.offset.store": False,
                "enable.partition.eof": True,
                "auto.offset.reset": "error",
                "isolation.level": "read_committed",
                "check.crcs": True,
                "fetch.max.bytes": PREFETCH_BYTES,
                "queued.max.messages.kbytes": 2 * PREFETCH_BYTES >> 10,
                "fetch.queue.backoff.ms": 10,  # a full queue would otherwise pause for a second
                "socket.timeout.ms": TIMEOUT_S * 1000,
            }
        )
        with self._failures(topic):
            self._consumer.assign(self._partitions(offsets))

    def _partitions(self, offsets: Offsets) -> list[TopicPartition]:
        return [TopicPartition(self._topic, *position) for position in offsets.items()]

    def poll(self, timeout_s: float) -> Records:
        assert self._consumer is not None
        positions: dict[Any, Any] = {}
        records = []
        with self._failures(self._topic):
            for message in self._consumer.consume(POLL_MESSAGES, timeout_s):
                offset: Any = message.offset()
                if (error := message.error()) is None:
                    records.append(message)
                    positions[message.partition()] = offset + 1
                elif error.code() == KafkaError._PARTITION_EOF:
                    positions[message.partition()] = offset
                else:
                    raise KafkaException(error)
        stamps = np.array([stamp for _, stamp in map(Message.timestamp, records)], dtype=np.int64)
        return Records(list(map(Message.value, records)), stamps, positions)

    def report(self, offsets: Offsets) -> None:
        assert self._consumer is not None
        with suppress(KafkaException):
            self._consumer.commit(offsets=self._partitions(offsets), asynchronous=True)

    def send(self, topic: str, messages: Iterable[bytes]) -> None:
        def delivered(error: KafkaError | None, _: Message) -> None:
            if error:
                raise KafkaException(error)

        producer = Producer(
            {
                **self._settings,
                "enable.idempotence": True,
                "compression.type": "lz4",
                "message.timeout.ms": 60_000,
                "queue.buffering.max.kbytes": 8 * PREFETCH_BYTES >> 10,
                "topic.metadata.propagation.max.ms": TIMEOUT_S * 1000,
                "delivery.report.only.error": True,
                "on_delivery": delivered,
            }
        )
        with self._failures(topic):
            producer.list_topics(topic, timeout=TIMEOUT_S)
            for message in messages:
                while True:
                    try:
                        producer.produce(topic, message)
                        break
                    except BufferError:
                        producer.poll(0.02)
            while producer.flush(0.2):
                pass

    def _stop_reading(self) -> None:
        consumer, self._consumer = self._consumer, None
        if consumer is not None:
            with suppress(KafkaException):
                consumer.close()

    def close(self) -> None:
        self._stop_reading()
        self.__dict__.pop("_admin", None)
