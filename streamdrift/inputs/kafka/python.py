"""Implement `Client` with kafka-python."""

import logging
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, closing, contextmanager, suppress
from functools import cached_property
from itertools import chain
from types import NoneType
from typing import Any

import numpy as np
from kafka import (
    ConsumerRebalanceListener,
    IsolationLevel,
    KafkaAdminClient,
    KafkaConsumer,
    KafkaProducer,
    OffsetAndMetadata,
    OffsetSpec,
    TopicPartition,
    errors,
)
from pydantic import TypeAdapter

from streamdrift.config.kafka import KafkaConfig
from streamdrift.errors import InputError, suggest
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
from streamdrift.inputs.kafka.python_patches import LOGIN_REFUSALS, make_patched

_TIMEOUT_MS = TIMEOUT_S * 1000
_MAX_UNFLUSHED_MESSAGES = 20_000  # the producer's buffer has no bound of its own
_READER_SETTINGS = {
    "auto_offset_reset": "none",
    "isolation_level": "read_committed",
    "fetch_max_bytes": PREFETCH_BYTES,
    "max_poll_records": POLL_MESSAGES,
}

# The library logs every retry. Failures reach the user once, as a BrokerError.
logging.getLogger("kafka").propagate = False


def _typed_properties(config: KafkaConfig) -> Iterator[tuple[str, object]]:
    """Yield `kafka.properties` with underscores for dots, and in the types of the defaults."""
    defaults = KafkaProducer.DEFAULT_CONFIG | KafkaConsumer.DEFAULT_CONFIG
    for given, secret in config.properties.items():
        name, text = given.replace(".", "_"), secret.get_secret_value()
        if name not in defaults:
            problem = f"kafka-python has no setting {given!r}. {suggest(name, defaults)}"
            raise InputError(f"kafka.properties: {problem}")
        value_type = int if name.endswith(("_bytes", "_ms")) else type(defaults[name])
        try:
            adapter = TypeAdapter(str if value_type is NoneType else value_type)
            yield name, adapter.validate_python(text)
        except (ValueError, TypeError):
            raise InputError(f"kafka.properties: {given!r} cannot take that value.") from None


class KafkaPythonClient:
    """The standard `Client`, in pure Python. It connects when it is first used."""

    name = "kafka-python"

    def __init__(self, config: KafkaConfig, group: str) -> None:
        self._config, self._group = config, group
        self._properties = dict(_typed_properties(config))
        self._settings = {
            "bootstrap_servers": list(config.bootstrap_servers),
            "client_id": "streamdrift",
            "bootstrap_timeout_ms": _TIMEOUT_MS,
            "request_timeout_ms": _TIMEOUT_MS,
            "reconnect_backoff_max_ms": 1000,
            "ssl_check_hostname": config.security.verify_hostname,
            **dict(security.settings(config.security, security.KAFKA_PYTHON)),
        }
        self._consumer: Any = None
        self._topic = ""

    def _make(self, client_class: Any, **settings: Any) -> Any:
        """Make a consumer, producer or admin client. The user's properties override ours."""
        known = client_class.DEFAULT_CONFIG
        properties = {name: each for name, each in self._properties.items() if name in known}
        settings = self._settings | settings | properties
        return make_patched(client_class, settings, self._config.security.sasl)

    def _make_consumer(self, **settings: Any) -> Any:
        common = {"group_id": self._group, "enable_auto_commit": False, "metrics_enabled": False}
        return self._make(KafkaConsumer, **common, **settings)

    @cached_property
    def _admin(self) -> Any:
        return self._make(KafkaAdminClient)

    @cached_property
    def _peek_consumer(self) -> Any:
        """A second consumer, so that peeking never moves the reader's position."""
        return self._make_consumer(
            **_READER_SETTINGS, max_partition_fetch_bytes=PEEK_BYTES, fetch_max_wait_ms=PEEK_WAIT_MS
        )

    @contextmanager
    def _explain_failures(self, topic: str) -> Iterator[None]:
        """Turn the library's errors into ours, which say what to check."""
        try:
            yield
        except (errors.KafkaTimeoutError, errors.KafkaConnectionError, errors.NodeNotReadyError):
            raise security.no_answer(self._config) from None
        except LOGIN_REFUSALS:
            raise security.login_refused(self._config) from None
        except errors.AuthorizationError:
            raise security.not_allowed(self._config, topic) from None
        except errors.KafkaError as error:
            raise security.failed(self._config, str(error)) from None

    def describe(self, topic: str) -> Topic:
        with self._explain_failures(topic):
            (found,) = self._admin.describe_topics([topic])
            if found["error_code"] == errors.UnknownTopicOrPartitionError.errno:
                raise NoTopicError(topic, self._admin.list_topics())
            if found["error_code"]:
                raise errors.for_code(found["error_code"])
            partitions = [partition["partition_index"] for partition in found["partitions"]]
            first = self._list_offsets(topic, partitions, OffsetSpec.EARLIEST)
            last = self._list_offsets(topic, partitions, OffsetSpec.LATEST)
        return Topic.from_offsets(topic, str(found.get("topic_id") or ""), first, last)

    def _list_offsets(self, topic: str, partitions: list[int], spec: Any) -> dict[int, Any]:
        specs = {TopicPartition(topic, partition): spec for partition in partitions}
        found = self._admin.list_partition_offsets(
            specs, IsolationLevel.READ_COMMITTED, _TIMEOUT_MS
        )
        return {at.partition: each for at, each in found.items()}

    def offset_at(self, topic: str, partition: int, timestamp_ms: int) -> int | None:
        with self._explain_failures(topic):
            offset: int = self._list_offsets(topic, [partition], timestamp_ms)[partition].offset
        return offset if offset >= 0 else None

    def peek(self, topic: str, partition: int, offsets: range, limit: int) -> list[Landmark]:
        found: list[Landmark] = []
        at, deadline = TopicPartition(topic, partition), time.monotonic() + TIMEOUT_S
        with self._explain_failures(topic):
            self._peek_consumer.assign([at])
            self._peek_consumer.seek(at, offsets.start)
            position = offsets.start
            while position < offsets.stop and len(found) < limit:
                if time.monotonic() > deadline:
                    raise security.no_answer(self._config)
                fetched = self._peek_consumer.poll(PEEK_WAIT_MS, max_records=limit - len(found))
                found += map(_landmark, fetched.get(at, ()))
                position = self._peek_consumer.position(at, timeout_ms=0) or position
        return [each for each in found if each.offset in offsets]

    def read_from(self, topic: str, offsets: Offsets) -> None:
        self._stop_reading()
        self._topic = topic
        if not offsets:
            return
        with self._explain_failures(topic):
            self._consumer = self._make_consumer(**_READER_SETTINGS)
            self._consumer.assign([TopicPartition(topic, partition) for partition in offsets])
            for partition, offset in offsets.items():
                self._consumer.seek(TopicPartition(topic, partition), offset)

    def subscribe(self, topic: str, assigned: OnAssignment) -> "_Subscription":
        """Join the group to learn the assignment, without fetching any message."""
        with self._explain_failures(topic):
            consumer = self._make_consumer(
                session_timeout_ms=SESSION_MS,
                heartbeat_interval_ms=HEARTBEAT_MS,
                metadata_max_age_ms=METADATA_MS,
            )
        return _Subscription(consumer, topic, assigned, self._explain_failures)

    def poll(self, timeout_s: float) -> Records:
        if self._consumer is None:
            return Records.empty_after(timeout_s)
        with self._explain_failures(self._topic):
            fetched = self._consumer.poll(timeout_s * 1000)
            records = list(chain.from_iterable(fetched.values()))
            positions = {at.partition: each[-1].offset + 1 for at, each in fetched.items()}
            if len(records) < POLL_MESSAGES:
                for at in self._consumer.assignment():
                    position = self._consumer.position(at, timeout_ms=0)
                    if position is not None:
                        positions[at.partition] = position
        timestamps = [-1 if record.timestamp is None else record.timestamp for record in records]
        values = [with_header_frame(r.value, r.headers) if r.headers else r.value for r in records]
        landmarks = {
            at.partition: (_landmark(each[0]), _landmark(each[-1])) for at, each in fetched.items()
        }
        return Records(values, np.array(timestamps, np.int64), positions, landmarks)

    def report(self, offsets: Offsets) -> None:
        _commit_async(self._consumer, self._topic, offsets)

    def send(self, topic: str, messages: Iterable[bytes]) -> None:
        failures: list[Exception] = []
        settings = {"linger_ms": 20, "batch_size": 512 << 10, "max_block_ms": _TIMEOUT_MS}
        with (
            self._explain_failures(topic),
            closing(self._make(KafkaProducer, **settings, compression_type="lz4")) as producer,
        ):
            try:
                producer.partitions_for(topic)
            except errors.KafkaTimeoutError:
                self.describe(topic)  # says so, if the broker will not create it
                raise
            for sent, message in enumerate(messages, start=1):
                producer.send(topic, message).add_errback(failures.append)
                if sent % _MAX_UNFLUSHED_MESSAGES == 0:
                    producer.flush()
                if failures:
                    break
            producer.flush()
            if failures:
                raise failures[0]

    def _stop_reading(self) -> None:
        reader, self._consumer = self._consumer, None
        for consumer in (reader, self.__dict__.pop("_peek_consumer", None)):
            if consumer is not None:
                _close(consumer)

    def close(self) -> None:
        self._stop_reading()
        if admin := self.__dict__.pop("_admin", None):
            admin.close()


def _landmark(record: Any) -> Landmark:
    return landmark(record.offset, record.leader_epoch, record.timestamp, record.value)


def _commit_async(consumer: Any, topic: str, offsets: Offsets) -> None:
    """Commit offsets for lag tools. A failure is ignored, because the store has the true ones."""
    with suppress(errors.KafkaError):
        consumer.commit_async(
            {TopicPartition(topic, p): OffsetAndMetadata(at, "", -1) for p, at in offsets.items()}
        )


def _close(consumer: Any) -> None:
    with suppress(errors.KafkaError):
        consumer.close(autocommit=False, timeout_ms=1000)


class _Subscription(ConsumerRebalanceListener):  # type: ignore[misc]
    """A group member that pauses every partition that it is given."""

    def __init__(
        self,
        consumer: Any,
        topic: str,
        assigned: OnAssignment,
        explain_failures: Callable[[str], AbstractContextManager[None]],
    ) -> None:
        self._consumer, self._topic = consumer, topic
        self._assigned, self._explain_failures = assigned, explain_failures
        consumer.subscribe([topic], listener=self)

    def on_partitions_assigned(self, assigned: Any) -> None:
        self._consumer.pause(*assigned)
        for each in assigned:
            self._consumer.seek(each, 0)  # or it would ask the broker for a position
        self._assigned(each.partition for each in assigned)

    def on_partitions_revoked(self, _: Any) -> None:
        """Reading goes on until the next assignment, which is often the same."""

    def on_partitions_lost(self, _: Any) -> None:
        self._assigned(())

    def poll(self, timeout_s: float) -> None:
        with self._explain_failures(self._topic):
            self._consumer.poll(timeout_s * 1000)

    def report(self, offsets: Offsets) -> None:
        _commit_async(self._consumer, self._topic, offsets)

    def close(self) -> None:
        _close(self._consumer)
