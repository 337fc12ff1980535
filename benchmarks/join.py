"""Memory and CPU time of the label join, and how the monitor answers while it runs.

The store is filled with 30 days of predictions of 50 features, and a label for each. Then
`streamdrift run` joins them while events keep coming: once with all pending, once with all mature.

    python -m benchmarks.join [--predictions N...]
"""

import argparse
import contextlib
import json
import os
import tempfile
import time
import uuid
from dataclasses import replace
from pathlib import Path

import numpy as np

from benchmarks.ingest import peak_megabytes, table, with_roles
from streamdrift.core.baseline.options import BaselineOptions
from streamdrift.core.outcomes.labels import Labels
from streamdrift.core.outcomes.predictions import Predictions
from streamdrift.core.values.times import DAY
from streamdrift.inputs.files.as_messages import table_events
from streamdrift.models import load
from streamdrift.monitor.supervisor import clock_ms, kafka_client, running
from streamdrift.offline.baseline import build_baseline, save_baseline
from streamdrift.store.database import Database
from streamdrift.store.labels import LabelStore
from streamdrift.store.offsets import OffsetCommit
from streamdrift.store.panes import Checkpoint, PaneStore
from tests.servers.broker import running_broker
from tests.support.build import batch
from tests.support.commands import Monitor, fetch
from tests.support.topics import Topics

CHUNK = 25_000


def fill(monitor, frame, predictions, rng):
    config, (model,) = load(monitor.config)
    with running(config, [model], kafka_client):
        pass  # it makes the stream and the feed
    now, reference, nowhere = clock_ms(), model.reference, OffsetCommit("", "", {}, {})
    rows = Predictions.of(reference, batch(reference.layout, frame), np.zeros(CHUNK, int))
    with contextlib.closing(Database.at(config.state)) as database:
        stream = PaneStore.open(database, "m", reference.fingerprint, "", model.schedule.sizes)
        feed = LabelStore.open(database, "m", '["bad",["true"]]', "", now)
        for first in range(0, predictions, CHUNK):
            day = now // DAY - 60 + 30 * first // predictions
            loans = rng.integers(1, 2**64, CHUNK, np.uint64)
            kept = replace(rows, loans=loans, times=day * DAY + rng.integers(0, DAY, CHUNK))
            stream.commit(Checkpoint(**vars(nowhere), predictions=[(day, kept)]))
            sent = np.full(CHUNK, now)
            feed.commit(
                nowhere, Labels(loans, sent, rng.random(CHUNK) < 0.04, sent, 0 * loans), now // DAY
            )


def watch(monitor, topics, topic, event):
    """Until the first round ends, send one event after another and wait for it to be counted."""
    before, health, delay = os.times(), [], []
    with monitor.running():
        while (status := monitor.status())["unmatched_labels"] is None:
            started = time.monotonic()
            fetch(monitor.port, "/healthz")
            health.append(time.monotonic() - started)
            topics.send(topic, [event])
            started = time.monotonic()
            monitor.until(lambda s, at=status["events_total"]: s["events_total"] > at)
            delay.append(time.monotonic() - started)
        peak, cohorts = peak_megabytes(monitor.process), monitor.status()["cohorts"]
    after = os.times()
    return {
        "joined": sum(each["labelled"] for each in cohorts),
        "peak_mb": peak,
        "cpu_seconds": round(sum(after[2:4]) - sum(before[2:4]), 1),
        "slowest_healthz_seconds": round(max(health), 2),
        "slowest_event_seconds": round(max(delay), 1),
    }


def benchmark(topics, folder, predictions):
    rng = np.random.default_rng(1)
    frame = with_roles(table(rng, CHUNK, 50), 0, CHUNK, "timed").drop("at")
    frame = frame.with_columns(bad=rng.random(CHUNK) < 0.04)
    made = build_baseline(frame, BaselineOptions(score="feature_002", id="loan", label="bad"))
    save_baseline(made.baseline, folder / "baseline.json")
    topic, outcomes = (topics.create(uuid.uuid4().hex) for _ in range(2))

    def monitor(horizon):
        model = {"topic": topic, "labels": {"topic": outcomes, "horizon": horizon}}
        return Monitor(folder, topics.address, [model], interval="1s")

    fill(monitor("90d"), frame, predictions, rng)
    for state, horizon in (("pending", "90d"), ("mature", "10d")):
        measured = watch(monitor(horizon), topics, topic, next(table_events(frame)))
        print(json.dumps({"predictions": predictions, "state": state} | measured), flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--predictions", type=int, nargs="+", default=[1_000_000, 10_000_000])
    with running_broker() as broker:
        for predictions in parser.parse_args().predictions:
            with tempfile.TemporaryDirectory() as folder:
                benchmark(Topics(broker.address), Path(folder), predictions)


if __name__ == "__main__":
    main()
