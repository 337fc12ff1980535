"""Time for a refresh, a scrape, the page and `--help`.

python -m benchmarks.interfaces
"""

import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from benchmarks.ingest import table
from streamdrift.core.times import HOUR, MINUTE
from streamdrift.inputs.events import table_events
from streamdrift.outputs.routes import Routes
from tests.support.build import reference
from tests.support.rig import INTERVAL, Rig


def milliseconds(work):
    started = time.perf_counter()
    work()
    return 1000 * (time.perf_counter() - started)


def monitor(folder, rng, features):
    """With the default windows full, and every pane that their trends use."""
    rig = Rig(folder, reference(table(rng, 20_000, features), score="feature_002"))
    messages = list(table_events(table(rng, 200, features)))
    for age in [*range(576 * HOUR, 4 * HOUR, -HOUR), *range(4 * HOUR, -1, -MINUTE)]:
        rig.send(messages, stamp=rig.now - age)
    rig.drain()
    routes = Routes(lambda: [rig.pipeline.snapshot], lambda: True)
    timings = {name: [] for name in ("refresh", "/metrics", "/api/v1/status", "/", "/feature")}
    for _ in range(15):
        rig.send(messages)
        rig.pipeline.step()
        rig.now += INTERVAL
        timings["refresh"].append(milliseconds(rig.pipeline.step))
        for path in list(timings)[1:]:
            query = {"model": "m", "name": "feature_000"}
            timings[path].append(milliseconds(lambda p=path, q=query: routes.answer(p, q)))
    figures = ", ".join(f"{name} {statistics.median(each):.0f}" for name, each in timings.items())
    print(f"{features} features, ms: {figures}", flush=True)


def command(*arguments):
    line = [sys.executable, "-m", "streamdrift", *arguments]
    return milliseconds(lambda: subprocess.run(line, check=True, capture_output=True)) / 1000


def main():
    rng = np.random.default_rng(1)
    print(f"--help: {command('--help'):.2f} s")
    for features in (5, 50, 500):
        with tempfile.TemporaryDirectory() as name:
            monitor(Path(name), rng, features)


if __name__ == "__main__":
    main()
