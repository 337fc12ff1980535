"""Memory and the store's size over many days of events and labels, through a real broker.

Rows are pruned by the calendar, so the monitor runs on a clock that moves a day forward whenever
it has counted a day's events. Every event is of a new loan, and 1 in 100 has a new category.

    python -m benchmarks.soak [--events N] [--days N] [--postgres]
"""

import argparse
import json
import multiprocessing
import os
import re
import tempfile
import time
from contextlib import ExitStack, closing
from pathlib import Path

import numpy as np
import polars as pl
from confluent_kafka import Producer

from benchmarks.ingest import gauge, table
from streamdrift.core.values.times import DAY
from streamdrift.inputs.files.as_messages import table_events
from streamdrift.models import load
from streamdrift.monitor.supervisor import clock_ms, running
from streamdrift.offline.baseline import save_baseline
from streamdrift.store.database import Database
from tests.servers.broker import running_broker
from tests.servers.postgres import running_postgres
from tests.servers.process import listening, wait_for
from tests.support.build import frozen
from tests.support.commands import Monitor, fetch
from tests.support.topics import Topics

FEATURES, HORIZON_DAYS, PARTITIONS = 10, 10, 3
LABELS = {"topic": "outcomes", "horizon": f"{HORIZON_DAYS}d", "grace": "2d", "cohort": "7d"}
MODEL = {"topic": "scores", "history": "30d", "labels": LABELS}


def serve(config, skew_ms, stop):
    with running(*load(config), clock_ms=lambda: clock_ms() + skew_ms.value):
        stop.wait()


def day_of_events(template, day, until_ms):
    at = pl.int_range(template.height)
    number = day * template.height + at
    return template.with_columns(
        loan=pl.format("L{}", number),
        at=until_ms - DAY + at * (DAY // template.height),
        group_000=pl.when(at % 100 == 0).then(pl.format("new{}", number)).otherwise("group_000"),
    )


def send(producer, topic, frame, stamp_ms):
    for first, rows in enumerate(frame.iter_slices(50_000)):
        for message in table_events(rows):
            producer.produce(topic, message, partition=first % PARTITIONS, timestamp=stamp_ms)
        producer.flush()


def store_megabytes(config):
    state = load(config)[0].state
    if isinstance(state, Path):
        return sum(each.stat().st_size for each in state.parent.glob(f"{state.name}*")) / 1e6
    with closing(Database.at(state)) as database, database.read() as connection:
        size = connection.exec_driver_sql("SELECT pg_database_size(current_database())")
        return size.scalar_one() / 1e6


def soak(stack, folder, options):
    rng, daily = np.random.default_rng(1), options.events // options.days
    template = table(rng, daily, FEATURES).with_columns(bad=rng.random(daily) < 0.04)
    rows = template.with_columns(loan=pl.int_range(daily), at=clock_ms())
    roles = {"score": "feature_002", "id": "loan", "time": "at", "label": "bad"}
    save_baseline(frozen(rows, **roles).baseline, folder / "baseline.json")

    topics = Topics(stack.enter_context(running_broker()).address)
    for name in ("scores", "outcomes"):
        topics.create(name, PARTITIONS, {"retention.bytes": 1 << 28, "segment.bytes": 1 << 26})
    state = stack.enter_context(running_postgres()).new_database() if options.postgres else "s.db"
    monitor = Monitor(folder, topics.address, [MODEL], interval="500ms", state=state)
    context = multiprocessing.get_context("spawn")
    skew_ms, stop = context.Value("q", 0, lock=False), context.Event()
    process = context.Process(target=serve, args=(monitor.config, skew_ms, stop))
    process.start()
    stack.callback(process.join)
    stack.callback(stop.set)
    wait_for(lambda: listening(monitor.port))

    def matured_until():
        return [each["end"] for each in monitor.status()["cohorts"]]

    producer = Producer(topics.settings | {"compression.type": "lz4", "linger.ms": 50})
    for day in range(options.days):
        skew_ms.value += DAY
        now, before = clock_ms() + skew_ms.value, matured_until()
        wait_for(lambda now=now: monitor.status()["evaluated_timestamp_seconds"] * 1000 > now)
        if day >= HORIZON_DAYS:  # one loan in five gets a label
            told = day_of_events(template, day - HORIZON_DAYS, now).gather_every(5)
            send(producer, "outcomes", told.select("loan", "bad"), now)
        send(producer, "scores", day_of_events(template, day, now).drop("bad"), now)
        while gauge(monitor.port, "streamdrift_events_total") < (day + 1) * daily:
            time.sleep(0.3)
        if day > 2 * HORIZON_DAYS:
            wait_for(lambda before=before: matured_until() != before, 600)
        fetch(monitor.port, "/")
        if (day + 1) % 10 == 0:
            status, proc = monitor.status(), Path(f"/proc/{process.pid}")
            resident = re.search(r"VmRSS:\s+(\d+)", (proc / "status").read_text())
            measured = {
                "day": day + 1,
                "events": status["events_total"],
                "labels": status["labels_total"],
                "resident_mb": round(int(resident[1]) * 1.024e-3),
                "store_mb": round(store_megabytes(monitor.config)),
                "open_files": len(list((proc / "fd").iterdir())),
                "cohort": [each["labelled"] for each in status["cohorts"]],
                "errors": status["errors_total"],
            }
            print(json.dumps(measured), flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--events", type=int, default=50_000_000)
    parser.add_argument("--days", type=int, default=200)
    parser.add_argument("--postgres", action="store_true")
    options = parser.parse_args()
    print(f"{os.cpu_count()} cores")
    with ExitStack() as stack:
        soak(stack, Path(stack.enter_context(tempfile.TemporaryDirectory())), options)


if __name__ == "__main__":
    main()
