"""How a monitor with full default windows responds: a refresh, its pages, a trickle and a flood.

python -m benchmarks.interfaces [--features N...]
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
from confluent_kafka import Producer

import streamdrift
from benchmarks.ingest import gauge, peak_megabytes
from benchmarks.streams import table
from streamdrift.core.baseline.compiled import CompiledBaseline
from streamdrift.core.values.times import HOUR, MINUTE
from streamdrift.inputs.baseline_file import read_baseline
from streamdrift.inputs.files.as_messages import table_events
from streamdrift.monitor.supervisor import clock_ms
from streamdrift.outputs.routes import Routes
from tests.servers.broker import running_broker
from tests.support.commands import Monitor
from tests.support.rig import INTERVAL, Rig
from tests.support.topics import Topics

TRICKLE_S = 30


def milliseconds(work):
    started = time.perf_counter()
    work()
    return 1000 * (time.perf_counter() - started)


def in_process(folder, messages):
    """Fills the state with every pane that the windows and their trends use."""
    rig = Rig(folder, CompiledBaseline.of(*read_baseline(folder / "baseline.json")))
    rig.now = clock_ms() - MINUTE
    for age in [*range(576 * HOUR, 4 * HOUR, -HOUR), *range(4 * HOUR, -1, -MINUTE)]:
        rig.send(messages, stamp=rig.now - age)
    rig.drain()
    routes = Routes(lambda: [rig.model_loop.report], lambda: True)
    timings = {name: [] for name in ("refresh", "/metrics", "/api/v1/status", "/", "/feature")}
    for _ in range(15):
        rig.send(messages)
        rig.model_loop.step()
        rig.now += INTERVAL
        timings["refresh"].append(milliseconds(rig.model_loop.step))
        for path in list(timings)[1:]:
            query = {"model": "m", "name": "feature_000"}
            timings[path].append(milliseconds(partial(routes.answer, path, query)))
    rig.database.close()
    return {f"{name} ms": statistics.median(each) for name, each in timings.items()}


def cpu_seconds(process):
    fields = Path(f"/proc/{process.pid}/stat").read_text().split()
    return (int(fields[13]) + int(fields[14])) / os.sysconf("SC_CLK_TCK")


def trickle(monitor, send, scrape_s):
    """Ten events a second. Returns their seconds until a scrape showed them, and the CPU share."""
    first, cpu = gauge(monitor.port, "streamdrift_events_total"), cpu_seconds(monitor.process)
    started, sent, delays = time.monotonic(), [], []

    def produce():
        for number in range(10 * TRICKLE_S):
            time.sleep(max(0, started + number / 10 - time.monotonic()))
            sent.append(time.monotonic())
            send(1)

    with ThreadPoolExecutor() as pool:
        pool.submit(produce)
        while len(delays) < 10 * TRICKLE_S:
            time.sleep(scrape_s)
            shown = int(gauge(monitor.port, "streamdrift_events_total") - first)
            delays += [time.monotonic() - at for at in sent[len(delays) : shown]]
            if time.monotonic() - started < TRICKLE_S + 1:
                share = (cpu_seconds(monitor.process) - cpu) / (time.monotonic() - started)
    return delays, share


def live(folder, messages, topics, flood):
    topic = topics.create(uuid.uuid4().hex)
    producer = Producer(topics.settings)

    def send(count):
        for at in range(count):
            producer.produce(topic, messages[at % len(messages)])
            if at % 5000 == 0:
                producer.flush()
        producer.flush()

    monitor = Monitor(folder, topics.address, [{"topic": topic}], interval="5s")
    with monitor.running():
        delays, _ = trickle(monitor, send, scrape_s=0.1)
        _, share = trickle(monitor, send, scrape_s=15)
        peak = peak_megabytes(monitor.process)
    send(flood)
    with monitor.running():
        scrapes, counted = [], 0
        while counted < flood:
            time.sleep(1)
            started = time.perf_counter()
            counted = gauge(monitor.port, "streamdrift_events_total")
            scrapes.append(1000 * (time.perf_counter() - started))
        flooded = peak_megabytes(monitor.process)
    return {
        "event to gauge, 99th percentile s": np.quantile(delays, 0.99),
        "CPU % at 10 events a second": 100 * share,
        "peak MB": peak,
        "scrape in a flood, median ms": statistics.median(scrapes),
        "slowest ms": max(scrapes),
        "peak MB in a flood": flooded,
    }


def command_seconds(*arguments):
    line = [sys.executable, "-m", "streamdrift", *arguments]
    run = partial(subprocess.run, line, check=True, capture_output=True)
    return statistics.median(milliseconds(run) for _ in range(5)) / 1000


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--features", type=int, nargs="+", default=[50, 500])
    rng = np.random.default_rng(1)
    print(f"--help: {command_seconds('--help'):.2f} s")
    with running_broker() as broker:
        for features in parser.parse_args().features:
            with tempfile.TemporaryDirectory() as name:
                folder, rows = Path(name), table(rng, 200, features)
                baseline = streamdrift.build_baseline(
                    table(rng, 20_000, features), score="feature_002"
                )
                baseline.save(folder / "baseline.json")
                rows.write_csv(folder / "rows.csv")
                files = (folder / "baseline.json", folder / "rows.csv")
                messages = list(table_events(rows))
                found = {"compare on 200 rows s": command_seconds("compare", *files)}
                found |= in_process(folder, messages)
                flood = 100_000_000 // (features + 20)
                found |= live(folder, messages, Topics(broker.address), flood)
            print(
                f"{features} features",
                *(f"{k} {v:.1f}" for k, v in found.items()),
                sep="; ",
                flush=True,
            )


if __name__ == "__main__":
    main()
