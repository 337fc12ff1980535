"""Implement `Client` with confluent-kafka."""

import logging
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, wait
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import cached_property, partial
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

from streamdrift.config.kafka import KafkaConfig
from streamdrift.errors import InputError
from streamdrift.inputs.kafka import security
from streamdrift.inputs.kafka.client import (
    PEEK_BYTES,
    PEEK_WAIT_MS,
    POLL_MESSAGES,
    PREFETCH_BYTES,
    TIMEOUT_S,
    NoTopicError,
    Offsets,
    Records,
    Topic,
    with_header_frame,
)
from streamdrift.inputs.kafka.group import HEARTBEAT_MS, METADATA_MS, SESSION_MS, OnAssignment
from streamdrift.inputs.kafka.landmarks import Landmark, landmark

_NO_ANSWER = (KafkaError._TIMED_OUT, KafkaError._TRANSPORT, KafkaError._MSG_TIMED_OUT)
_NO_TOPIC = (KafkaError.UNKNOWN_TOPIC_OR_PART, KafkaError._UNKNOWN_TOPIC)
_DENIED = (KafkaError.TOPIC_AUTHORIZATION_FAILED, KafkaError.GROUP_AUTHORIZATION_FAILED)

_READER_SETTINGS = {
    "enable.partition.eof": True,
    "auto.offset.reset": "error",
    "isolation.level": "read_committed",
    "check.crcs": True,
    "fetch.max.bytes": PREFETCH_BYTES,
    "queued.max.messages.kbytes": 2 * PREFETCH_BYTES >> 10,
    "fetch.queue.backoff.ms": 10,  # a full queue would otherwise pause for a second
    "socket.timeout.ms": TIMEOUT_S * 1000,
}

# The library logs every retry. Failures reach the user once, as a BrokerError.
_library_log = logging.getLogger("rdkafka")
_library_log.disabled = True


def _on_error(error: KafkaError) -> None:
    """Raise at a refused login, which the library would retry in silence."""
    if error.code() == KafkaError._AUTHENTICATION and "Disconnected" not in error.str():
        raise KafkaException(error)


class LibrdkafkaClient:
    """The `Client` of the `fast` extra. It connects when it is first used."""

    name = "librdkafka"

    def __init__(self, config: KafkaConfig, group: str) -> None:
        self._config, self._group = config, group
        self._properties = {
            name: each.get_secret_value() for name, each in config.properties.items()
        }
        identification = "https" if config.security.verify_hostname else "none"
        self._settings: dict[str, Any] = {
            "bootstrap.servers": ",".join(config.bootstrap_servers),
            "client.id": "streamdrift",
            "enable.metrics.push": False,
            "log_level": 0,
            "logger": _library_log,
            "error_cb": _on_error,
            "ssl.endpoint.identification.algorithm": identification,
            **dict(security.settings(config.security, security.LIBRDKAFKA)),
        }
        self._consumer: Consumer | None = None
        self._topic = ""

    def _make(self, client_class: Any, settings: dict[str, Any]) -> Any:
        """Make a consumer, producer or admin client. The user's properties override ours."""
        try:
            return client_class(self._settings | settings | self._properties)
        except (KafkaException, TypeError, ValueError) as failure:
            error = failure.args[0]
            cause = error.str() if isinstance(error, KafkaError) else str(error)
            raise InputError(f"kafka: {security.redacted(self._config, cause)}") from None

    def _make_consumer(self, settings: dict[str, Any]) -> Consumer:
        common = {
            "group.id": self._group,
            "group.protocol": "classic",  # the newer protocol refuses `session.timeout.ms`
            "enable.auto.commit": False,
            "enable.auto.offset.store": False,
        }
        consumer: Consumer = self._make(Consumer, common | settings)
        return consumer

    @cached_property
    def _admin(self) -> Any:
        return self._make(AdminClient, {"allow.auto.create.topics": False})

    @cached_property
    def _peek_consumer(self) -> Consumer:
        """A second consumer, so that peeking never moves the reader's position."""
        small = {"max.partition.fetch.bytes": PEEK_BYTES, "fetch.wait.max.ms": PEEK_WAIT_MS}
        return self._make_consumer(_READER_SETTINGS | small)

    def _result(self, future: Future[Any]) -> Any:
        """Wait for the answer to an admin request."""
        while not wait([future], 0.2).done:
            self._admin.poll(0)  # raises if the login is refused
        return future.result()

    @contextmanager
    def _explain_failures(self, topic: str) -> Iterator[None]:
        """Turn the library's errors into ours, which say what to check."""
        try:
            yield
        except KafkaException as failure:
            error = failure.args[0]
            if error.code() in _NO_ANSWER:
                raise security.no_answer(self._config) from None
            if error.code() == KafkaError._AUTHENTICATION:
                raise security.login_refused(self._config) from None
            if error.code() in _DENIED:
                raise security.not_allowed(self._config, topic) from None
            if error.code() in _NO_TOPIC:
                with self._explain_failures(topic):
                    existing = self._admin.list_topics(timeout=TIMEOUT_S).topics
                raise NoTopicError(topic, existing) from None
            raise security.failed(self._config, error.str()) from None

    def describe(self, topic: str) -> Topic:
        with self._explain_failures(topic):
            topic_id, partitions = self.id_and_partitions(topic)
            first = self._list_offsets(topic, partitions, OffsetSpec.earliest)
            last = self._list_offsets(topic, partitions, OffsetSpec.latest)
        return Topic.from_offsets(topic, topic_id, first, last)

    def id_and_partitions(self, topic: str) -> tuple[str, list[int]]:
        """Return the topic's id, spelled as the other client spells it, and its partitions.

        A subclass may override this for a broker that cannot describe topics.
        """
        request = TopicCollection([topic])
        found = self._result(self._admin.describe_topics(request, request_timeout=TIMEOUT_S)[topic])
        high = found.topic_id.get_most_significant_bits() % 2**64
        low = found.topic_id.get_least_significant_bits() % 2**64
        topic_id = str(UUID(int=high << 64 | low)) if high or low else ""
        return topic_id, [each.id for each in found.partitions]

    def _list_offsets(self, topic: str, partitions: list[int], spec: Any) -> dict[int, Any]:
        futures = self._admin.list_offsets(
            {TopicPartition(topic, partition): spec() for partition in partitions},
            isolation_level=IsolationLevel.READ_COMMITTED,
            request_timeout=TIMEOUT_S,
        )
        return {at.partition: self._result(future) for at, future in futures.items()}

    def offset_at(self, topic: str, partition: int, timestamp_ms: int) -> int | None:
        spec = partial(OffsetSpec.for_timestamp, timestamp_ms)
        with self._explain_failures(topic):
            found = self._list_offsets(topic, [partition], spec)
        return found[partition].offset if found[partition].offset >= 0 else None

    def peek(self, topic: str, partition: int, offsets: range, limit: int) -> list[Landmark]:
        found: list[Landmark] = []
        position, deadline = offsets.start, time.monotonic() + TIMEOUT_S
        with self._explain_failures(topic):
            self._peek_consumer.assign(_topic_partitions(topic, {partition: position}))
            while position < offsets.stop and len(found) < limit:
                message = self._peek_consumer.poll(0.2)
                if message is None:
                    if time.monotonic() > deadline:
                        raise security.no_answer(self._config)
                elif error := message.error():
                    if error.code() != KafkaError._PARTITION_EOF:
                        raise KafkaException(error)
                    break
                else:
                    found.append(_landmark(message))
                    position = found[-1].offset + 1
            self._peek_consumer.unassign()
        return [each for each in found if each.offset in offsets]

    def read_from(self, topic: str, offsets: Offsets) -> None:
        self._stop_reading()
        self._topic = topic
        if not offsets:
            return
        self._consumer = self._make_consumer(_READER_SETTINGS)
        with self._explain_failures(topic):
            self._consumer.assign(_topic_partitions(topic, offsets))

    def subscribe(self, topic: str, assigned: OnAssignment) -> "_Subscription":
        """Join the group to learn the assignment, without fetching any message."""
        settings = {
            "session.timeout.ms": SESSION_MS,
            "heartbeat.interval.ms": HEARTBEAT_MS,
            "topic.metadata.refresh.interval.ms": METADATA_MS,
            "reconnect.backoff.max.ms": 1000,
        }
        return _Subscription(self._make_consumer(settings), topic, assigned, self._explain_failures)

    def poll(self, timeout_s: float) -> Records:
        if self._consumer is None:
            return Records.empty_after(timeout_s)
        with self._explain_failures(self._topic):
            records = self._consumer.consume(POLL_MESSAGES, timeout_s)
            errors = list(filter(None, map(Message.error, records)))
            for error in errors:
                if error.code() != KafkaError._PARTITION_EOF:
                    raise KafkaException(error)
        # Here and below, `map` keeps the loops over every message in C.
        partitions: list[Any] = list(map(Message.partition, records))
        last: dict[Any, Any] = dict(zip(partitions, records, strict=True))
        # The notice of a partition's end has the offset that comes next.
        positions = {
            at: each.offset() + 1 if each.error() is None else each.offset()
            for at, each in last.items()
        }
        if errors:
            records = [each for each in records if each.error() is None]
            partitions = list(map(Message.partition, records))
            last = dict(zip(partitions, records, strict=True))
        landmarks = {
            at: (_landmark(records[partitions.index(at)]), _landmark(each))
            for at, each in last.items()
        }
        values = list(map(Message.value, records))
        headers = list(map(Message.headers, records))
        if any(headers):
            values = list(map(with_header_frame, values, headers))
        timestamps = np.array(
            [timestamp for _, timestamp in map(Message.timestamp, records)], dtype=np.int64
        )
        return Records(values, timestamps, positions, landmarks)

    def report(self, offsets: Offsets) -> None:
        assert self._consumer is not None
        _commit_async(self._consumer, self._topic, offsets)

    def send(self, topic: str, messages: Iterable[bytes]) -> None:
        def delivered(error: KafkaError | None, _: Message) -> None:
            if error:
                raise KafkaException(error)

        producer = self._make(
            Producer,
            {
                "enable.idempotence": True,
                "compression.type": "lz4",
                "message.timeout.ms": 60_000,
                "queue.buffering.max.kbytes": 8 * PREFETCH_BYTES >> 10,
                "topic.metadata.propagation.max.ms": TIMEOUT_S * 1000,
                "delivery.report.only.error": True,
                "on_delivery": delivered,
            },
        )
        with self._explain_failures(topic):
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
        reader, self._consumer = self._consumer, None
        for consumer in (reader, self.__dict__.pop("_peek_consumer", None)):
            if consumer is not None:
                with suppress(KafkaException):
                    consumer.close()

    def close(self) -> None:
        self._stop_reading()
        self.__dict__.pop("_admin", None)


def _landmark(message: Any) -> Landmark:
    _, timestamp_ms = message.timestamp()
    return landmark(message.offset(), message.leader_epoch(), timestamp_ms, message.value())


def _topic_partitions(topic: str, offsets: Offsets) -> list[TopicPartition]:
    return [TopicPartition(topic, *position) for position in offsets.items()]


def _commit_async(consumer: Consumer, topic: str, offsets: Offsets) -> None:
    """Commit offsets for lag tools. A failure is ignored, because the store has the true ones."""
    with suppress(KafkaException):
        consumer.commit(offsets=_topic_partitions(topic, offsets), asynchronous=True)


class _Subscription:
    """A group member that fetches none of the partitions that it is given."""

    def __init__(
        self,
        consumer: Consumer,
        topic: str,
        assigned: OnAssignment,
        explain_failures: Callable[[str], AbstractContextManager[None]],
    ) -> None:
        def on_assign(_: Consumer, partitions: list[TopicPartition]) -> None:
            consumer.assign([])  # or it would fetch them
            assigned(each.partition for each in partitions)

        self._consumer, self._topic, self._explain_failures = consumer, topic, explain_failures
        consumer.subscribe([topic], on_assign=on_assign, on_lost=lambda *_: assigned(()))

    def poll(self, timeout_s: float) -> None:
        with self._explain_failures(self._topic):
            event = self._consumer.poll(timeout_s)
            error = None if event is None else event.error()
            if error and error.code() not in _NO_TOPIC:
                raise KafkaException(error)

    def report(self, offsets: Offsets) -> None:
        _commit_async(self._consumer, self._topic, offsets)

    def close(self) -> None:
        with suppress(KafkaException):
            self._consumer.close()
