"""Seconds from `kill -9` until the monitor counts again, at the default settings.

A lone monitor is started again at once. Of two replicas, the evaluator is killed and left dead.
Either way the clock stops when the evaluator shows events that were sent, to every partition,
after the kill.

    python -m benchmarks.restart [--runs N]
"""

import argparse
import json
import os
import tempfile
import time
import uuid
from contextlib import ExitStack
from pathlib import Path

from streamdrift.offline.baseline import save_baseline
from tests.servers.broker import running_broker
from tests.servers.postgres import running_postgres
from tests.support.build import frozen
from tests.support.commands import Monitor
from tests.support.topics import Topics

EVENTS = [{"x": 1}] * 30


def seconds(topics, topic, monitors, runs):
    def counted(monitor, rounds):
        monitor.counted(rounds * len(EVENTS))

    with ExitStack() as stack:
        for each in monitors:
            stack.enter_context(each.running())
        for run in range(1, 2 * runs, 2):
            topics.send(topic, EVENTS)
            for each in monitors:
                counted(each, run)
            victim = next(each for each in monitors if each.status()["evaluator"])
            heir = next((each for each in monitors if each is not victim), victim)
            victim.kill()
            killed = time.monotonic()
            topics.send(topic, EVENTS)
            if heir is victim:
                victim.start()
            counted(heir, run + 1)
            heir.until(lambda status: status["evaluator"])
            yield round(time.monotonic() - killed, 1)
            if heir is not victim:
                victim.start()


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--runs", type=int, default=3)
    runs = parser.parse_args().runs
    with running_broker() as broker, running_postgres() as postgres:
        topics = Topics(broker.address)
        for client in ("librdkafka", "kafka-python"):
            for store, replicas in (("SQLite", 1), ("PostgreSQL", 1), ("PostgreSQL", 2)):
                topic = topics.create(uuid.uuid4().hex)
                state = "state.db" if store == "SQLite" else postgres.new_database()
                how = {"state": state, "interval": "5s", "kafka": {"group": topic}}
                with tempfile.TemporaryDirectory() as name:
                    folder, models = Path(name), [{"topic": topic}]
                    save_baseline(frozen({"x": [1.5, 2.5] * 9}).baseline, folder / "baseline.json")
                    monitors = [
                        Monitor(folder, broker.address, models, client, replica=at, **how)
                        for at in range(replicas)
                    ]
                    taken = list(seconds(topics, topic, monitors, runs))
                case = {"client": client, "store": store, "replicas": replicas}
                load = round(os.getloadavg()[0], 1)
                print(json.dumps(case | {"seconds": taken, "load": load}), flush=True)


if __name__ == "__main__":
    main()
