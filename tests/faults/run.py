"""Inject faults into running monitors, and then compare every stored cell with an offline count.

Four deployments read the same topics at once: on each client, three replicas on PostgreSQL and
one process on SQLite. The seed fixes the data, the faults and their victims, but not the instants.

    python -m tests.faults.run [--seed N] [--kills N]
"""

import argparse
import json
import random
import shutil
import signal
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress
from pathlib import Path

from streamdrift.models import load_config
from streamdrift.store.database import Database
from streamdrift.store.lease import LEASE_MS
from tests.faults.traffic import Traffic, differences, stored
from tests.servers.broker import running_broker
from tests.servers.postgres import running_postgres
from tests.servers.process import wait_for
from tests.support.commands import QUICK_GROUP, Monitor, fetch
from tests.support.topics import Topics

FREEZE_S = LEASE_MS / 1000 + 3  # past the group's timeout, the lease and the limit on a lock
PATIENCE_S = 240
SHORT = ["kill", "freeze", "database", "kill", "broker", "kill"]


class Deployment:
    def __init__(self, folder, traffic, client, state=None):
        self.name = f"{client} on {'PostgreSQL' if state else 'SQLite'}"
        home = folder / self.name
        home.mkdir()
        settings = {"interval": "700ms", "state": state or "state.db"}
        settings["kafka"] = QUICK_GROUP | {"group": self.name.replace(" ", "-")}
        self.monitors = [
            Monitor(home, traffic.topics.address, [traffic.model], client, replica=at, **settings)
            for at in range(3 if state else 1)
        ]

    def database(self):
        return closing(Database.at(load_config(self.monitors[0].config).state))

    def holds(self, events):
        """Whether every replica sees so many, and has no trouble."""
        return all(
            status["windows"][-1]["window_events"] >= events and not status["problems"]
            for status in (each.status() for each in self.monitors)
        )


class Run:
    def __init__(self, stack, folder, seed):
        self.rng, self.tally = random.Random(seed), Counter()
        self.broker = stack.enter_context(running_broker())
        stack.callback(lambda: shutil.copy(self.broker.log, folder))
        self.postgres = stack.enter_context(running_postgres())
        self.traffic = Traffic(Topics(self.broker.address), folder, seed)
        self.deployments = [
            Deployment(folder, self.traffic, client, state)
            for client in ("librdkafka", "kafka-python")
            for state in (self.postgres.new_database(), None)
        ]
        self.monitors = [monitor for each in self.deployments for monitor in each.monitors]
        self.pool = stack.enter_context(ThreadPoolExecutor(len(self.monitors) + 1))
        for each in self.monitors:  # together, so that they race to create the tables
            each.launch()
            stack.callback(each.kill)
        for each in self.monitors:
            each.wait_until_ready()

    def burst(self):
        kinds = self.rng.sample(["commit", "commit", "abort", None, None], 5)
        return self.pool.submit(lambda: [self.traffic.send(kind) for kind in kinds])

    def strike(self, action):
        """At some moment of a burst, on one or now and then two monitors of each deployment."""

        def later(monitor, delay_s):
            time.sleep(delay_s)
            action(monitor)

        sending, most = self.burst(), self.rng.choice([1, 1, 1, 2])
        victims = [
            monitor
            for each in self.deployments
            for monitor in self.rng.sample(each.monitors, min(most, len(each.monitors)))
        ]
        list(self.pool.map(later, victims, [self.rng.uniform(0.1, 1.5) for _ in victims]))
        sending.result()
        return victims

    def kill(self):
        victims = self.strike(Monitor.kill)
        self.tally["kills"] += len(victims)
        list(self.pool.map(Monitor.start, victims))

    def freeze(self):
        victims = self.strike(lambda each: each.process.send_signal(signal.SIGSTOP))
        self.tally["freezes"] += len(victims)
        sending = self.burst()
        time.sleep(FREEZE_S)
        sending.result()
        sending = self.burst()
        for each in victims:
            each.process.send_signal(signal.SIGCONT)
        sending.result()

    def database(self):
        sending = self.burst()
        time.sleep(self.rng.uniform(0.1, 1))
        self.postgres.stop()
        self.tally["database restarts"] += 1
        self.postgres.start()
        sending.result()

    def broker_restart(self):
        self.burst().result()
        self.broker.process.send_signal(self.rng.choice([signal.SIGKILL, signal.SIGTERM]))
        self.broker.process.wait()
        self.tally["broker restarts"] += 1
        self.broker.start()
        self.burst().result()

    def recover(self):
        for each in self.deployments:
            wait_for(lambda each=each: each.holds(len(self.traffic.events)), PATIENCE_S)

    def verdict(self, deployment, expected):
        """The last join comes a little after the last label."""
        with deployment.database() as database:
            with suppress(TimeoutError):
                wait_for(lambda: not differences(stored(database), expected), PATIENCE_S)
            wrong = differences(stored(database), expected)
        pages = ("/", "/metrics", "/api/v1/status")
        shown = [fetch(each.port, path)[1] for each in deployment.monitors for path in pages]
        said = "".join(shown + [each.log.read_text() for each in deployment.monitors])
        wrong += [word for word in ("SECRET", "Traceback", "Unexpected") if word in said]
        return wrong + ["a gap"] * bool(
            deployment.monitors[0].status()["last_gap_timestamp_seconds"]
        )


def fault_run(folder, seed, faults):
    """Return what was done, and what is wrong in each deployment."""
    with ExitStack() as stack:
        run = Run(stack, folder, seed)
        actions = {"kill": run.kill, "freeze": run.freeze, "database": run.database}
        actions["broker"] = run.broker_restart
        run.burst().result()
        for fault in faults:
            run.recover()
            print(time.strftime("%X"), fault, flush=True)
            actions[fault]()
        run.burst().result()
        run.recover()
        expected = run.traffic.expected()
        done = dict(run.tally) | {
            "aborted transactions": run.traffic.aborted,
            "events": len(run.traffic.events),
            "labels": len(run.traffic.labels),
            "cells": sum(each.size for each in expected.values()),
        }
        return done, {each.name: run.verdict(each, expected) for each in run.deployments}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--kills", type=int, default=25, help="at least, in each deployment")
    parser.add_argument("--keep", type=Path, help="a new folder in which to leave the logs")
    options = parser.parse_args()
    faults = ["kill"] * options.kills + ["freeze", "database", "broker"] * (options.kills // 7)
    random.Random(options.seed).shuffle(faults)
    with tempfile.TemporaryDirectory() as temporary:
        folder = (options.keep or Path(temporary) / "run").absolute()
        folder.mkdir()
        done, wrong = fault_run(folder, options.seed, faults)
    print(json.dumps(done | {"wrong": wrong}))
    raise SystemExit(any(wrong.values()))


if __name__ == "__main__":
    main()
