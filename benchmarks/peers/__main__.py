"""streamdrift beside its peers, on the same seeded events, in CPU time.

The peers are installed into an environment of their own under .cache/. A ratio is streamdrift's
speed over the peer's.
"""

import argparse
import hashlib
import json
import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from benchmarks.ingest import Monitor, baseline_for, race, session
from benchmarks.streams import messages, table, timestamps_until_now

HERE = Path(__file__).parent
ROWS = ("librdkafka", "kafka-python", "window", "compare")
PIPELINES = {"librdkafka": ["scouter", "scouter_coded"], "kafka-python": ["plain_loop"]}
TABLES = ["streamdrift", "scouter", "scouter_coded", "toad", "nannyml", "evidently"]

# Telemetry off, and one thread each: more would only add to their CPU time.
_ONES = (
    "DO_NOT_TRACK NML_DISABLE_USAGE_LOGGING POLARS_MAX_THREADS RAYON_NUM_THREADS OMP_NUM_THREADS"
)
ENVIRONMENT = os.environ | dict.fromkeys(_ONES.split(), "1")


def peers_python():
    requirements = HERE / "requirements.txt"
    version = hashlib.sha256(requirements.read_bytes()).hexdigest()[:12]
    folder = HERE.parents[1] / ".cache" / f"peers-{version}"
    if not (folder / "installed").exists():
        subprocess.run([sys.executable, "-m", "venv", folder], check=True)
        install = [folder / "bin/pip", "install", "-q", "--no-compile", "-r", requirements]
        subprocess.run(install, check=True)
        (folder / "installed").touch()
    return folder / "bin/python"


@dataclass
class Peer:
    name: str
    topic: str
    events: int
    servers: str
    reference: Path

    def start(self, topic, port, _):
        arguments = [self.name, self.servers, topic, str(port), self.reference]
        return subprocess.Popen(
            [peers_python(), HERE / "pipelines.py", *arguments], env=ENVIRONMENT
        )


def from_kafka(options, topics, folder, model):
    def monitor(name, client, topic, **settings):
        kafka = {"bootstrap_servers": topics.servers, "client": client}
        return Monitor(name, topic, options.events, kafka, model | settings)

    def filled(timestamps=None):
        return topics.holding(messages(options.seed, options.events, options.features), timestamps)

    clients = [client for client in PIPELINES if client in options.rows]
    topic = filled() if clients else None
    for client in clients:
        same = (topic, options.events, topics.servers, folder / "reference.parquet")
        peers = [Peer(name, *same) for name in PIPELINES[client]]
        race([monitor(f"streamdrift, {client}", client, topic), *peers], topics, options.runs)
    if "window" in options.rows:
        topic = filled(timestamps_until_now(options.events, per_day=100_000))
        windows = {"window of 1,000,000": "10d", "window of 100,000": "1d"}
        both = [monitor(name, "librdkafka", topic, windows=[w]) for name, w in windows.items()]
        race(both, topics, options.runs)


def in_memory(options, folder):
    files = [folder / "reference.parquet", folder / "current.parquet"]
    rng = np.random.default_rng([options.seed, 1])
    table(rng, 100_000, options.features).write_parquet(files[1])

    def seconds(name):
        python = sys.executable if name == "streamdrift" else peers_python()
        command = [python, "-W", "ignore", HERE / "tables.py", name, *files, "5"]
        return float(subprocess.check_output(command, env=ENVIRONMENT).split()[-1])

    taken = np.array([[seconds(name) for name in TABLES] for _ in range(options.runs)]).T
    for name, own in zip(TABLES, taken, strict=True):
        figures = {"cpu_seconds": np.sort(own).round(3), "ratio": np.sort(own / taken[0]).round(2)}
        print(json.dumps({"name": f"compare, {name}"} | figures, default=list), flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rows", nargs="+", choices=ROWS, default=ROWS)
    with session(parser) as (options, topics, folder):
        if options.events % 10_000:
            parser.error("--events must be a multiple of 10,000, at which the peers refresh")
        peers_python()  # before anything is timed
        from_kafka(options, topics, folder, baseline_for(folder, options))
        if "compare" in options.rows:
            in_memory(options, folder)


main()
