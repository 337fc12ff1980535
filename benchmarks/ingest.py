"""Events per CPU second, from a real Kafka broker to the gauges.

`streamdrift run` starts on a topic that is already full, and is scraped until its gauges hold
every event. CPU time and peak memory are those of the whole process, all threads included. The
kinds of message take turns, and the cost of starting is that of a run on an empty topic.

With --labels, runs that keep predictions for the label join take turns with runs that do not.
"""

import argparse
import contextlib
import json
import os
import platform
import re
import subprocess
import sys
import tempfile
import time
import urllib.request
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import yaml

from benchmarks.streams import KINDS, WITH_ROLES, Topics, messages, table, with_roles
from streamdrift.core.baseline.options import BaselineOptions
from streamdrift.offline.baseline import build_baseline, save_baseline
from tests.servers.broker import running_broker
from tests.servers.process import end, free_port, listening, wait_for
from tests.servers.registry import running_registry


def gauge(port, name):
    with urllib.request.urlopen(f"http://127.0.0.1:{port}/metrics") as response:
        found = re.search(rf"^{name}\S* (\S+)$", response.read().decode(), re.MULTILINE)
    return float(found[1]) if found else 0.0


def peak_megabytes(process):
    status = Path(f"/proc/{process.pid}/status").read_text()
    return round(int(re.search(r"VmHWM:\s+(\d+)", status)[1]) / 1024)


def run_once(contender, topic, events):
    """CPU seconds and peak megabytes from start to exit, and the bytes left on disk."""
    port, before = free_port(), os.times()
    with tempfile.TemporaryDirectory() as folder:
        process = contender.start(topic, port, Path(folder))
        try:
            wait_for(lambda: process.poll() is not None or listening(port))
            while gauge(port, r"\w+_events_total") < events:
                time.sleep(0.5)
            peak = peak_megabytes(process)
        finally:
            end(process)
        size = sum(file.stat().st_size for file in Path(folder).iterdir())
    after = os.times()
    return sum(after[2:4]) - sum(before[2:4]), peak, size


@dataclass
class Monitor:
    name: str
    topic: str
    events: int
    kafka: dict
    model: dict

    def start(self, topic, port, folder):
        model = {"name": "benchmark", "topic": topic} | self.model
        config = {"version": 1, "kafka": self.kafka, "listen": f"127.0.0.1:{port}"}
        (folder / "config.yaml").write_text(yaml.safe_dump(config | {"models": [model]}))
        command = [sys.executable, "-m", "streamdrift", "run", "-c", folder / "config.yaml"]
        return subprocess.Popen(command, stderr=subprocess.DEVNULL)


def race(contenders, topics, runs):
    """Print each one's figures. A ratio is the first's speed over its own, turn by turn."""
    empty = topics.holding([])
    turns = [
        [(run_once(c, c.topic, c.events), run_once(c, empty, 0)) for c in contenders]
        for _ in range(runs)
    ]
    (cpu, start), (peak, _), (stored, _) = np.transpose(turns, (3, 2, 1, 0))
    events = np.array([[each.events] for each in contenders])
    steady, whole = events / (cpu - start), events / cpu
    for at, each in enumerate(contenders):
        result = {
            "name": each.name,
            "events_per_cpu_second": np.sort(steady[at]).round(-2).astype(int).tolist(),
            "ratio": np.sort(steady[0] / steady[at]).round(2).tolist(),
            "with_start": round(np.median(whole[at]), -2),
            "ratio_with_start": round(np.median(whole[0] / whole[at]), 2),
            "peak_mb": peak[at].max(),
            "stored_bytes_per_event": round(stored[at].max() / each.events, 1),
        }
        print(json.dumps(result), flush=True)


def baseline_for(folder, options, kind="clean"):
    rng = np.random.default_rng(options.seed)
    reference, options = table(rng, 50_000, options.features), BaselineOptions(score="feature_002")
    reference.write_parquet(folder / "reference.parquet")
    if kind in WITH_ROLES:
        reference = with_roles(reference, 0, options.events, kind)
        reference = reference.with_columns(bad=rng.random(reference.height) < 0.04)
        options = BaselineOptions(score="feature_002", id="loan", time="at", label="bad")
    save_baseline(build_baseline(reference, options).baseline, folder / f"{kind}.json")
    return {"baseline": str(folder / f"{kind}.json")}


@contextlib.contextmanager
def session(parser):
    """The options, a broker's topics and a scratch folder."""
    parser.add_argument("--events", type=int, default=1_000_000)
    parser.add_argument("--features", type=int, default=50)
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--servers", help="a running broker; by default one is started")
    options = parser.parse_args()
    print(f"{platform.platform()}, {os.cpu_count()} cores, Python {platform.python_version()}")
    with contextlib.ExitStack() as stack:
        servers = options.servers or stack.enter_context(running_broker()).address
        topics = stack.enter_context(contextlib.closing(Topics(servers)))
        yield options, topics, Path(stack.enter_context(tempfile.TemporaryDirectory()))


def monitors(options, topics, folder, registry):
    for kind in ["timed"] if options.labels else options.messages:
        events, model = options.events, baseline_for(folder, options, kind)
        topic = topics.holding(messages(options.seed, events, options.features, kind, registry))
        if kind == "nested":
            model["features_at"] = "features"
        if kind in ("framed", "avro"):
            model["schema_registry"] = {"url": registry.url}
        for client in options.clients:
            kafka = {"bootstrap_servers": topics.servers, "client": client}
            yield Monitor(f"{kind}, {client}", topic, events, kafka, model)
            if options.labels:
                # Under so long a horizon, every prediction stays pending.
                outcomes = topics.holding([b'{"loan": "L0", "bad": false}'])
                labels = {"labels": {"topic": outcomes, "horizon": "9000d"}}
                yield Monitor(f"{kind}, {client}, labels", topic, events, kafka, model | labels)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    kinds = {"choices": KINDS, "default": ["clean"], "help": json.dumps(KINDS)}
    parser.add_argument("--messages", nargs="+", **kinds)
    parser.add_argument("--clients", nargs="+", default=["librdkafka"], help="or kafka-python")
    parser.add_argument("--labels", action="store_true", help="implies --messages timed")
    with session(parser) as (options, topics, folder), running_registry() as registry:
        race(list(monitors(options, topics, folder, registry)), topics, options.runs)


if __name__ == "__main__":
    main()
