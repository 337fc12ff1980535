"""The client on kafka-python."""

import logging
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from functools import cached_property
from itertools import chain
from typing import Any

import numpy as np
from kafka import (
    IsolationLevel,
    KafkaAdminClient,
    KafkaConsumer,
    KafkaProducer,
    OffsetAndMetadata,
    OffsetSpec,
    TopicPartition,
    errors,
)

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

_TIMEOUT_MS = TIMEOUT_S * 1000

# The library logs every retry. Failures reach the user once, as a BrokerError.
logging.getLogger("kafka").propagate = False


def _never_creating_topics(**settings: Any) -> Any:
    """kafka-python drops `allow_auto_create_topics` on the way, and re-creates a deleted topic."""
    network = KafkaConsumer.DEFAULT_CONFIG["kafka_client"](**settings)
    network.cluster.config["allow_auto_create_topics"] = False
    return network


class PythonClient:
    name = "kafka-python"

    def __init__(self, servers: Sequence[str], group: str) -> None:
        self._servers = servers
        self._group = group
        self._settings = {
            "bootstrap_servers": list(servers),
            "client_id": "streamdrift",
            "bootstrap_timeout_ms": _TIMEOUT_MS,
            "request_timeout_ms": _TIMEOUT_MS,
            "reconnect_backoff_max_ms": 1000,
        }
        self._consumer: Any = None
        self._topic = ""

    @cached_property
    def _admin(self) -> Any:
        return KafkaAdminClient(**self._settings)

    @contextmanager
    def _failures(self) -> Iterator[None]:
        try:
            yield
        except (errors.KafkaTimeoutError, errors.KafkaConnectionError, errors.NodeNotReadyError):
            raise BrokerError.unreachable(self._servers) from None
        except errors.KafkaError as error:
            raise BrokerError(self._servers, f"{error}.") from None

    def describe(self, topic: str) -> Topic:
        with self._failures():
            (found,) = self._admin.describe_topics([topic])
            if found["error_code"] == errors.UnknownTopicOrPartitionError.errno:
                raise NoTopicError(topic, self._admin.list_topics())
            if found["error_code"]:
                raise errors.for_code(found["error_code"])
            partitions = [TopicPartition(topic, p["partition_index"]) for p in found["partitions"]]
            earliest, end = (
                self._offsets(partitions, spec) for spec in (OffsetSpec.EARLIEST, OffsetSpec.LATEST)
            )
        return Topic(topic, str(found.get("topic_id") or ""), earliest, end)

    def _offsets(self, partitions: list[Any], spec: Any) -> Offsets:
        found = self._admin.list_partition_offsets(
            dict.fromkeys(partitions, spec), IsolationLevel.READ_COMMITTED, _TIMEOUT_MS
        )
        return {at.partition: each.offset for at, each in found.items()}

    def read_from(self, topic: str, offsets: Offsets) -> None:
        self._stop_reading()
        self._topic = topic
        with self._failures():
            self._consumer = KafkaConsumer(
                **self._settings,
                group_id=self._group,
                enable_auto_commit=False,
                auto_offset_reset="none",
                isolation_level="read_committed",
                kafka_client=_never_creating_topics,
                fetch_max_bytes=PREFETCH_BYTES,
                max_poll_records=POLL_MESSAGES,
                metrics_enabled=False,
            )
            self._consumer.assign([TopicPartition(topic, partition) for partition in offsets])
            for partition, offset in offsets.items():
                self._consumer.seek(TopicPartition(topic, partition), offset)

    def poll(self, timeout_s: float) -> Records:
        with self._failures():
            fetched = self._consumer.poll(timeout_s * 1000)
            records = list(chain.from_iterable(fetched.values()))
            positions = {at.partition: each[-1].offset + 1 for at, each in fetched.items()}
            if len(records) < POLL_MESSAGES:
                for at in self._consumer.assignment():
                    if (position := self._consumer.position(at, timeout_ms=0)) is not None:
                        positions[at.partition] = position
        stamps = [-1 if record.timestamp is None else record.timestamp for record in records]
        return Records([record.value for record in records], np.array(stamps, np.int64), positions)

    def report(self, offsets: Offsets) -> None:
        with suppress(errors.KafkaError):
            self._consumer.commit_async(
                {
                    TopicPartition(self._topic, partition): OffsetAndMetadata(offset, "", -1)
                    for partition, offset in offsets.items()
                }
            )

    def send(self, topic: str, messages: Iterable[bytes]) -> None:
        failures: list[Exception] = []
        settings = {"linger_ms": 20, "batch_size": 512 << 10, "max_block_ms": _TIMEOUT_MS}
        with (
            self._failures(),
            closing(
                KafkaProducer(**self._settings, **settings, compression_type="lz4")
            ) as producer,
        ):
            try:
                producer.partitions_for(topic)
            except errors.KafkaTimeoutError:
                self.describe(topic)  # says so, if the broker will not create it
                raise
            for sent, message in enumerate(messages, start=1):
                producer.send(topic, message).add_errback(failures.append)
                if sent % 20_000 == 0:  # the producer's buffer has no bound of its own
                    producer.flush()
                if failures:
                    break
            producer.flush()
            if failures:
                raise failures[0]

    def _stop_reading(self) -> None:
        consumer, self._consumer = self._consumer, None
        if consumer is not None:
            with suppress(errors.KafkaError):
                consumer.close(autocommit=False, timeout_ms=1000)

    def close(self) -> None:
        self._stop_reading()
        if admin := self.__dict__.pop("_admin", None):
            admin.close()
