"""Seeded events of several kinds, and topics that hold them."""

import io
import itertools
import time
import uuid

import fastavro
import numpy as np
import polars as pl
from confluent_kafka import Producer
from confluent_kafka.admin import AdminClient, NewTopic

from streamdrift.inputs.files.as_messages import table_events
from tests.servers.process import wait_for

KINDS = {
    "clean": "numbers and short text; Kafka's timestamp is the event time",
    "nulls": "one value in twenty is null",
    "timed": "each has a loan id and an ISO 8601 time, 100 to the second",
    "backfill": "the same, with times spread in order over two years",
    "nan": "each has a bare NaN",
    "strings": "every number is a string",
    "nested": "the features are nested",
    "ignored": "each has four times as many other fields",
    "framed": "JSON in Schema Registry framing",
    "avro": "Avro, with every field nullable",
}
WITH_ROLES = ("timed", "backfill")
CHUNK = 50_000
PARTITIONS = 3


def table(rng, rows, features):
    """Four in five features are numeric, in four shapes."""
    shapes = [
        lambda: rng.normal(600, 80, rows).round(2),
        lambda: rng.lognormal(8, 1, rows).round(2),
        lambda: rng.beta(2, 5, rows).round(5),
        lambda: rng.geometric(0.05, rows) * (rng.random(rows) < 0.3),
    ]
    numeric = features * 4 // 5
    names = np.array([f"kind{at}" for at in range(12)])
    columns = {f"feature_{at:03}": shapes[at % 4]() for at in range(numeric)}
    columns |= {f"group_{at:03}": rng.choice(names, rows) for at in range(features - numeric)}
    return pl.DataFrame(columns)


def with_roles(frame, first, events, kind):
    step_ms = 10 if kind == "timed" else 730 * 86_400_000 // events
    at = pl.int_range(first, first + frame.height)
    moment = pl.from_epoch(1_600_000_000_000 + at * step_ms, "ms").dt.strftime("%FT%T%.3fZ")
    return frame.with_columns(loan=pl.format("L{}", at * 7919 % 1_000_003), at=moment)


def as_avro(frame, registry):
    kinds = {pl.Float64: "double", pl.Int64: "long", pl.String: "string"}
    fields = [{"name": name, "type": ["null", kinds[kind]]} for name, kind in frame.schema.items()]
    schema = {"type": "record", "name": "Score", "fields": fields}
    prefix, parsed = registry.frame(schema), fastavro.parse_schema(schema)
    for row in frame.iter_rows(named=True):
        fastavro.schemaless_writer(body := io.BytesIO(), parsed, row)
        yield prefix + body.getvalue()


def messages(seed, events, features, kind="clean", registry=None):
    rng = np.random.default_rng([seed, 1])
    for first in range(0, events, CHUNK):
        frame = table(rng, min(CHUNK, events - first), features)
        if kind in WITH_ROLES:
            frame = with_roles(frame, first, events, kind)
        elif kind == "nulls":
            frame = pl.DataFrame([c.set(pl.Series(rng.random(len(c)) < 0.05), None) for c in frame])
        elif kind == "strings":
            frame = frame.cast(pl.String)
        elif kind == "nested":
            frame = frame.select(features=pl.struct(pl.all()))
        elif kind == "ignored":
            frame = frame.with_columns(pl.all().name.prefix(letter) for letter in "abcd")
        if kind == "nan":
            texts = table_events(frame.with_columns(feature_001=None))
            yield from (each.replace(b"null", b"NaN") for each in texts)
        elif kind == "framed":
            yield from map(registry.frame("{}", schemaType="JSON").__add__, table_events(frame))
        else:
            yield from as_avro(frame, registry) if kind == "avro" else table_events(frame)


class Topics:
    """Makes uncompressed topics, and deletes them when it is closed."""

    def __init__(self, servers):
        self.servers, self._made = servers, []
        self._admin = AdminClient({"bootstrap.servers": servers})

    def holding(self, values, timestamps=None):
        """Without `timestamps`, each message has the time at which it is sent."""
        self._made.append(name := f"benchmark-{uuid.uuid4()}")
        self._admin.create_topics([NewTopic(name, PARTITIONS)])[name].result()
        wait_for(lambda: name in self._admin.list_topics().topics)
        producer = Producer({"bootstrap.servers": self.servers, "enable.idempotence": True})
        for at, (value, stamp) in enumerate(
            zip(values, timestamps or itertools.repeat(0), strict=False)
        ):
            producer.produce(name, value, partition=at % PARTITIONS, timestamp=stamp)
            if at % 20_000 == 0:
                producer.flush()
        producer.flush()
        return name

    def close(self):
        for deleted in self._admin.delete_topics(self._made).values() if self._made else ():
            deleted.result()


def timestamps_until_now(events, per_day):
    step_ms, now = 86_400_000 // per_day, time.time_ns() // 10**6
    return range(now - events * step_ms, now, step_ms)
