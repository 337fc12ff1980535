"""Peers from Kafka to gauges: PSI alone, over the newest 100,000 events, and nothing stored.

Runs in the peers' environment: pipelines.py NAME SERVERS TOPIC PORT REFERENCE.parquet
"""

import json
import sys
from collections import Counter, deque
from operator import itemgetter

import numpy as np
import polars as pl
import prometheus_client

WINDOW, REFRESH = 100_000, 10_000


def coder(reference):
    """Scouter gives the same PSI far sooner if categories reach it as numbers."""
    texts = reference.select(pl.col(pl.String))
    codes = [pl.col(each.name).cast(pl.Enum(each.unique()), strict=False) for each in texts]
    return lambda frame: frame.with_columns(c.to_physical() for c in codes).cast(pl.Float64)


def scouter_psi(reference, prepare):
    from scouter.drift import Drifter, PsiDriftConfig

    config = PsiDriftConfig(categorical_features=reference.select(pl.col(pl.String)).columns)
    drifter = Drifter()
    profile = drifter.create_drift_profile(prepare(reference), config)
    return lambda frame: drifter.compute_drift(frame, profile).features


def scouter(servers, topic, reference, prepare=pl.DataFrame.clone):
    from confluent_kafka import OFFSET_BEGINNING, Consumer, Message, TopicPartition

    psi, window = scouter_psi(reference, prepare), deque(maxlen=WINDOW // REFRESH)
    settings = {"enable.auto.commit": False, "fetch.queue.backoff.ms": 10}
    consumer = Consumer({"bootstrap.servers": servers, "group.id": "peer", **settings})
    partitions = consumer.list_topics(topic).topics[topic].partitions
    consumer.assign([TopicPartition(topic, each, OFFSET_BEGINNING) for each in partitions])
    yield {}
    while True:
        values = []
        while len(values) < REFRESH:
            values += map(Message.value, consumer.consume(min(500, REFRESH - len(values)), 0.2))
        window.append(prepare(pl.read_ndjson(b"\n".join(values), schema=reference.schema)))
        yield psi(pl.concat(window))


def scouter_coded(servers, topic, reference):
    return scouter(servers, topic, reference, coder(reference))


def plain_loop(servers, topic, reference):
    """Each refresh's events become arrays once, so the window is never converted again."""
    from kafka import KafkaConsumer, TopicPartition

    texts = reference.select(pl.col(pl.String)).columns
    edges = {
        each.name: np.unique(np.quantile(each, np.arange(1, 10) / 10))
        for each in reference.drop(texts)
    }
    kinds = {name: reference[name].unique().to_list() for name in texts}

    def shares(name, values):
        if name in edges:
            counts = np.histogram(values, [-np.inf, *edges[name], np.inf])[0]
        else:
            counts = np.array(itemgetter(*kinds[name])(Counter(values.tolist())))
        return (counts + 0.5) / counts.sum()

    expected = {each.name: shares(each.name, each.to_numpy()) for each in reference}
    consumer = KafkaConsumer(bootstrap_servers=servers, metrics_enabled=False)
    consumer.assign([TopicPartition(topic, each) for each in consumer.partitions_for_topic(topic)])
    consumer.seek_to_beginning()
    fields, window = itemgetter(*expected), deque(maxlen=WINDOW // REFRESH)
    yield {}
    while True:
        rows = []
        while len(rows) < REFRESH:
            for records in consumer.poll(200, min(500, REFRESH - len(rows))).values():
                rows += [fields(json.loads(record.value)) for record in records]
        columns = zip(expected, zip(*rows, strict=True), strict=True)
        window.append({n: np.array(each, float if n in edges else object) for n, each in columns})
        now = {n: shares(n, np.concatenate([part[n] for part in window])) for n in expected}
        yield {n: ((now[n] - old) * np.log(now[n] / old)).sum() for n, old in expected.items()}


def main(name, servers, topic, port, reference):
    refreshes = globals()[name](servers, topic, pl.read_parquet(reference))
    psi = prometheus_client.Gauge("peer_psi", "PSI", ["feature"])
    events = prometheus_client.Counter("peer_events", "Events")
    next(refreshes)  # it is set up
    prometheus_client.start_http_server(int(port), "127.0.0.1")
    for figures in refreshes:
        for feature, value in figures.items():
            psi.labels(feature).set(value)
        events.inc(REFRESH)


if __name__ == "__main__":
    main(*sys.argv[1:])
