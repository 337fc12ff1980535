"""Plays the demo's script into a real broker, over and over. Docker Compose runs this.

python -m streamdrift.demo.producer HOST:PORT BASELINE_FILE SECONDS_PER_ACT
"""

import signal
import sys
from collections.abc import Iterator
from contextlib import closing, suppress
from itertools import cycle
from pathlib import Path

import numpy as np

from streamdrift.demo.script import SCRIPT, SEED, TOPIC, perform, write_baseline
from streamdrift.inputs.kafka.choose import make_client


def produce(servers: str, baseline: Path, act_seconds: float) -> None:
    rng = np.random.default_rng(SEED)

    def events() -> Iterator[bytes]:
        write_baseline(rng, baseline)  # only now does the topic exist, so the monitor may start
        for act in cycle(SCRIPT):
            print(act.title, flush=True)
            for messages, _ in perform(act, act_seconds, rng):
                yield from messages

    with closing(make_client("auto", [servers], "unused")) as client:
        client.send(TOPIC, events())


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt):
        produce(sys.argv[1], Path(sys.argv[2]), float(sys.argv[3]))
