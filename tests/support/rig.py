"""A real pipeline and store, on a topic in memory and a clock that the test moves."""

import json

import numpy as np
import polars as pl
import sqlalchemy as sa

from streamdrift.config.model import ModelConfig
from streamdrift.config.root import Config
from streamdrift.inputs.files.as_messages import table_events
from streamdrift.inputs.kafka.client import BrokerError, Records, Topic
from streamdrift.models import ConfiguredModel
from streamdrift.monitor.label_loop import PAUSE_INTERVALS
from streamdrift.monitor.model_loop import ModelLoop
from streamdrift.outputs.status import status_json
from streamdrift.store import codec, tables
from streamdrift.store.database import Database

NOW = 1_800_000_000_000  # 2027-01-15T08:00:00Z
INTERVAL = 1000


def model(base, **settings):
    config = ModelConfig(**{"name": "m", "topic": "t", "baseline": "unused", **settings})
    whole = Config(version=1, kafka={"bootstrap_servers": "unused"}, models=[config])
    return ConfiguredModel.of(whole, config, base)


class MemoryClient:
    name = "memory"

    def __init__(self, logs, poll_size=500):
        self.logs, self.poll_size, self.down = logs, poll_size, False

    def _answer(self):
        if self.down:
            raise BrokerError.unreachable(["memory"])

    def describe(self, topic):
        self._answer()
        ends = dict(enumerate(map(len, self.logs)))
        return Topic(topic, "id", dict.fromkeys(ends, 0), ends)

    def read_from(self, topic, offsets):
        self.positions = dict(offsets)

    def poll(self, timeout_s):
        self._answer()
        records = []
        for partition, at in self.positions.items():
            taken = self.logs[partition][at : at + self.poll_size]
            self.positions[partition] += len(taken)
            records += taken
        timestamps = np.array([stamp for _, stamp in records], dtype=np.int64)
        return Records([value for value, _ in records], timestamps, dict(self.positions))

    def peek(self, topic, partition, offsets, limit):
        """Offer no landmarks, so that tests may put any messages under stored offsets."""
        return []

    def report(self, offsets):
        pass

    def close(self):
        pass


class Rig:
    def __init__(
        self,
        folder,
        base,
        partitions=1,
        poll_size=500,
        logs=None,
        label_logs=None,
        state=None,
        member=None,
        **settings,
    ):
        self.now, self.base, self.settings = NOW, base, settings
        self.client = MemoryClient(logs or [[] for _ in range(partitions)], poll_size)
        self.label_logs = label_logs or [[] for _ in range(partitions)]
        self.database = Database.at(state or folder / "state.db")
        self.join = member and (lambda *_: member)
        self.database.set_up()
        self.restart()

    def restart(self, base=None, **settings):
        """As after a crash: only the store and the topic remain."""
        self.base, self.settings = base or self.base, self.settings | settings
        started = model(self.base, **self.settings)
        self.label_clients = [
            MemoryClient(self.label_logs, self.client.poll_size) for _ in range(3)
        ]
        connect = iter([self.client, *self.label_clients]).__next__
        self.model_loop = ModelLoop.open(
            started, connect, self.database, INTERVAL, lambda: self.now, self.join
        )

    def send(self, events, partition=0, stamp=None, labels=False):
        log = (self.label_logs if labels else self.client.logs)[partition]
        for event in events:
            value = json.dumps(event).encode() if isinstance(event, dict) else event
            log.append((value, self.now if stamp is None else stamp))

    def tick(self, ms=INTERVAL):
        """Poll once, then let an interval pass, so that the pipeline commits and evaluates."""
        self.step()
        self.now += ms
        self.step()
        return self.status

    def step(self):
        for loop in (*self.model_loop.label_loops, self.model_loop):
            loop.step()

    def settle(self):
        """Take in both topics, and wait out the pause and the join that follow."""
        self.drain()
        for loop in self.model_loop.label_loops:
            while loop.status.health.lag_messages != 0:
                self.tick()
        for _ in range(PAUSE_INTERVALS + 2):
            self.tick()
            while any(loop.joining for loop in self.model_loop.label_loops):
                self.step()
        return self.tick()

    def drain(self):
        while self.tick()["consumer_lag_messages"] != 0:
            pass
        return self.status

    @property
    def status(self):
        return json.loads(status_json([self.model_loop.report]))["models"][0]

    def alerts(self, mildest="info"):
        """The tier of each alert, by feature, metric and window."""
        report = self.model_loop.report
        level = report.rulebook.tiers.index(mildest) + 1 if mildest != "info" else 0
        return {(a.feature, a.metric, a.window): a.tier for a in report.alerts if a.level >= level}

    def feed(self, columns, after_ms=0):
        """Let time pass in silence, then send rows and take them in."""
        if after_ms:
            self.tick(after_ms)
        self.send(table_events(pl.DataFrame(columns)))
        while any(at < len(self.client.logs[p]) for p, at in self.client.positions.items()):
            self.model_loop.step()
        self.tick()

    def events(self):
        return {each["window"]: each["window_events"] for each in self.status["windows"]}


def expire_leases(database):
    with database.write() as connection:
        connection.execute(tables.leases.update().values(expires_ms=0))


def stored_outcome_codes(database):
    """By stream and day: the predictions that are good, bad, unlabelled and in default."""
    with database.read() as connection:
        rows = connection.execute(sa.select(tables.outcomes))
        return {
            (r.stream, r.day): codec.unpack_outcomes(r.counts).outcome_codes.tolist() for r in rows
        }


def stored_rows(database, table):
    with database.read() as connection:
        return connection.scalar(sa.select(sa.func.sum(table.c.rows))) or 0


def stored_panes(database):
    with database.read() as connection:
        rows = connection.execute(sa.select(tables.panes))
        return {(row.size_ms, row.pane): codec.unpack_pane(row.counts) for row in rows}
