"""Events per CPU second, from a real Kafka broker to the gauges.

`streamdrift run` starts on a topic that is already full, and is scraped until its gauges hold
every event. CPU time and peak memory are those of the whole monitor process, all threads included.

    python -m benchmarks.ingest [--events N] [--features N] [--messages KIND] [--servers HOST:PORT]

With --labels, runs that keep predictions for the label join alternate with runs that do not.
"""

import argparse
import contextlib
import json
import os
import platform
import re
import statistics
import subprocess
import sys
import tempfile
import time
import urllib.request
import uuid
from pathlib import Path

import numpy as np
import polars as pl
import yaml

from streamdrift.api.baseline import build_baseline, save_baseline
from streamdrift.core.recipe import Recipe
from streamdrift.inputs.events import table_events
from streamdrift.inputs.kafka.choose import make_client
from tests.servers.broker import running_broker
from tests.servers.process import end, free_port, listening, wait_for

KINDS = {
    "clean": "numbers and short text; Kafka's timestamp is the event time",
    "timed": "each has a loan id and an ISO 8601 time, 100 to the second",
    "backfill": "the same, with times spread in order over two years",
    "nan": "each has a bare NaN",
    "strings": "every number is a string",
    "nested": "the features are nested",
}
CHUNK = 50_000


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


def messages(rng, events, features, kind):
    for first in range(0, events, CHUNK):
        frame = table(rng, min(CHUNK, events - first), features)
        if kind in ("timed", "backfill"):
            frame = with_roles(frame, first, events, kind)
        elif kind == "strings":
            frame = frame.cast(pl.String)
        elif kind == "nested":
            frame = frame.select(features=pl.struct(pl.all()))
        elif kind == "nan":
            frame = frame.with_columns(feature_001=None)
        yield from (each.replace(b"null", b"NaN") for each in table_events(frame))


def gauge(port, name):
    with urllib.request.urlopen(f"http://127.0.0.1:{port}/metrics") as response:
        found = re.search(rf"^{name}\S* (\S+)$", response.read().decode(), re.MULTILINE)
    return float(found[1]) if found else 0.0


def peak_megabytes(process):
    status = Path(f"/proc/{process.pid}/status").read_text()
    return round(int(re.search(r"VmHWM:\s+(\d+)", status)[1]) / 1024)


def run_once(folder, config, events):
    """CPU seconds and peak megabytes from start to exit, and the bytes of the state database."""
    port = free_port()
    settings = config | {"listen": f"127.0.0.1:{port}", "state": f"{uuid.uuid4()}.db"}
    (folder / "config.yaml").write_text(yaml.safe_dump(settings))
    before = os.times()
    command = [sys.executable, "-m", "streamdrift", "run", "-c", folder / "config.yaml"]
    monitor = subprocess.Popen(command, stderr=subprocess.DEVNULL)
    try:
        wait_for(lambda: listening(port))
        while gauge(port, "streamdrift_events_total") < events:
            time.sleep(0.5)
        peak = peak_megabytes(monitor)
    finally:
        end(monitor)
    after = os.times()
    cpu = after.children_user + after.children_system
    size = (folder / settings["state"]).stat().st_size
    (folder / settings["state"]).unlink()
    return cpu - before.children_user - before.children_system, peak, size


def benchmark(servers, folder, options):
    rng = np.random.default_rng(options.seed)
    reference, recipe = table(rng, 50_000, options.features), Recipe(score="feature_002")
    if options.messages in ("timed", "backfill"):
        reference = with_roles(reference, 0, options.events, options.messages)
        reference = reference.with_columns(bad=rng.random(reference.height) < 0.04)
        recipe = Recipe(score="feature_002", id="loan", time="at", label="bad")
    save_baseline(build_baseline(reference, recipe).baseline, folder / "baseline.json")

    topic = f"benchmark-{uuid.uuid4()}"
    with contextlib.closing(make_client("auto", [servers], "unused")) as producer:
        producer.send(topic, messages(rng, options.events, options.features, options.messages))
        if options.labels:
            producer.send(f"{topic}-labels", [b'{"loan": "L0", "bad": false}'])
    size = statistics.mean(map(len, messages(rng, 1000, options.features, options.messages)))
    model = {"name": "benchmark", "topic": topic, "baseline": "baseline.json"}
    if options.messages == "nested":
        model["features_at"] = "features"

    for client in options.clients:
        kafka = {"bootstrap_servers": servers, "client": client}
        config = {"version": 1, "kafka": kafka, "models": [model]}
        # Under so long a horizon, every prediction stays pending.
        labels = {"labels": {"topic": f"{topic}-labels", "horizon": "9000d"}}
        configs = [config, config | {"models": [model | labels]}][: 1 + options.labels]
        runs = [[run_once(folder, c, options.events) for c in configs] for _ in range(options.runs)]
        cpu, megabytes, stored = np.array(runs).T  # each by config, then run
        result = {
            "client": client,
            "messages": options.messages,
            "features": options.features,
            "bytes": round(size),
            "events_per_cpu_second": sorted(round(options.events / each) for each in cpu[-1]),
            "peak_mb": round(megabytes[-1].max()),
        }
        if options.labels:
            result["share_of_speed_lost"] = sorted((1 - cpu[0] / cpu[1]).round(3).tolist())
            result["bytes_per_prediction"] = round((stored[1] - stored[0]).max() / options.events)
        print(json.dumps(result), flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--events", type=int, default=2_000_000)
    parser.add_argument("--features", type=int, default=50)
    parser.add_argument("--messages", choices=KINDS, default="clean", help=json.dumps(KINDS))
    parser.add_argument("--clients", nargs="+", default=["librdkafka", "kafka-python"])
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--servers", help="a running broker; by default one is started")
    parser.add_argument("--labels", action="store_true", help="implies --messages timed")
    options = parser.parse_args()
    if options.labels:
        options.messages = "timed"
    print(f"{platform.platform()}, {os.cpu_count()} cores, Python {platform.python_version()}")
    with contextlib.ExitStack() as stack:
        servers = options.servers or stack.enter_context(running_broker()).address
        benchmark(servers, Path(stack.enter_context(tempfile.TemporaryDirectory())), options)


if __name__ == "__main__":
    main()
