"""Seeded events and labels, and what a store must hold once it has read them."""

import time
from collections import defaultdict

import numpy as np
import sqlalchemy as sa

from streamdrift.core.baseline.compiled import CompiledBaseline
from streamdrift.core.values.times import DAY, HOUR
from streamdrift.inputs.baseline_file import read_baseline
from streamdrift.offline.baseline import save_baseline
from streamdrift.store import codec, tables
from tests.support import build, oracle
from tests.support.rig import stored_panes, stored_rows

EVENTS, LABELS, LOANS = 600, 100, 20_000  # the first two are for each transaction
HORIZON_DAYS = 10
FATES = ("good", "bad", "unlabelled", "in default", "bad just after", "bad later")


def _fate(event, labels):
    """A good loan that defaults within a further tenth of a horizon, or a whole one, is late."""
    horizon_ms = HORIZON_DAYS * DAY
    fate = oracle.fate(event["loan"], event["at"], labels, horizon_ms)
    if fate == "good":
        for late, further_ms in (("bad just after", horizon_ms // 10), ("bad later", horizon_ms)):
            if oracle.fate(event["loan"], event["at"], labels, horizon_ms + further_ms) == "bad":
                return late
    return fate


class Traffic:
    def __init__(self, topics, folder, seed):
        self.topics, self.rng = topics, np.random.default_rng(seed)
        self.scores, self.outcomes = topics.create("scores", 6), topics.create("outcomes", 3)
        self.today = time.time_ns() // 10**6 // DAY * DAY
        self.events, self.labels, self.aborted = [], [], 0
        columns = self._columns(5000) | {"y": self.rng.random(5000) < 0.2}
        roles = {"score": "pd", "label": "y", "id": "loan", "time": "at"}
        save_baseline(build.frozen(columns, **roles).baseline, folder / "baseline.json")
        self.reference = CompiledBaseline.of(*read_baseline(folder / "baseline.json"))
        labels = {"topic": self.outcomes, "time": "on", "horizon": f"{HORIZON_DAYS}d"}
        self.model = {
            "topic": self.scores,
            "baseline": str(folder / "baseline.json"),
            "windows": ["1d", "60d"],
            "labels": labels | {"grace": "1d"},
        }

    def _loans(self, size):
        return [f"SECRET{each}" for each in self.rng.integers(0, LOANS, size)]

    def _columns(self, size):
        """Scored 15 to 18 days ago, so that every day is mature and no pane has expired."""
        rng = self.rng
        days, hours = rng.integers(15, 19, size), rng.integers(1, 4, size)
        return {
            "pd": rng.beta(2, 8, size).tolist(),
            "income": [None if each < -1.5 else each for each in rng.normal(0, 1, size).tolist()],
            "channel": rng.choice(["app", "branch", "web"], size).tolist(),
            "loan": self._loans(size),
            "at": (self.today - days * DAY + hours * HOUR).tolist(),
        }

    def send(self, transaction):
        """`transaction` is "commit", "abort" or None."""
        columns = self._columns(EVENTS)
        events = [
            dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)
        ]
        dates = (self.today - self.rng.integers(1, 22, LABELS) * DAY + HOUR).tolist()
        # One outcome for each loan and date at a time, so that only later ones correct it.
        told = {
            key: self.rng.random() < 0.3 for key in zip(self._loans(LABELS), dates, strict=True)
        }
        labels = [{"loan": loan, "on": on, "y": bad} for (loan, on), bad in told.items()]
        how = {"transaction": transaction}
        how["compression"] = str(self.rng.choice(["none", "gzip", "snappy", "lz4", "zstd"]))
        self.topics.send(self.scores, [None, *events, b'{"SECRET'], **how)
        self.topics.send(self.outcomes, labels, **how)
        if transaction == "abort":
            self.aborted += 2
        else:
            self.events += events
            self.labels += [(*key, bad) for key, bad in told.items()]

    def expected(self):
        """Counted in one pass, with no Kafka and no store. The join is the oracle's."""
        own, panes, cells = defaultdict(list), defaultdict(list), {}
        for label in self.labels:
            own[label[0]].append(label)
        for event in self.events:
            fate = _fate(event, own[event["loan"]])
            for size in (HOUR, DAY):
                panes[size, event["at"] // size].append(event | {"bad": FATES.index(fate)})
        for (size, index), events in panes.items():
            columns = {name: [each[name] for each in events] for name in events[0]}
            layout = self.reference.layout
            cells |= _arrays((size, index), vars(layout.count(build.batch(layout, columns))))
            if size == DAY:
                cells |= _arrays(("outcomes", index), vars(build.outcomes(self.reference, columns)))
        return cells | {"rows": np.array([len(self.events), len(self.labels)])}


def _arrays(key, fields):
    """A sketch of loans is compared by its registers."""
    if "histograms" in fields:
        fields = fields | vars(fields["histograms"])
    named = {(*key, name): getattr(each, "registers", each) for name, each in fields.items()}
    return {name: each for name, each in named.items() if isinstance(each, np.ndarray)}


def stored(database):
    cells = {}
    for key, counts in stored_panes(database).items():
        cells |= _arrays(key, vars(counts))
    with database.read() as connection:
        for row in connection.execute(sa.select(tables.outcomes)):
            cells |= _arrays(("outcomes", row.day), vars(codec.unpack_outcomes(row.counts)))
    chunks = (tables.prediction_chunks, tables.label_chunks)
    return cells | {"rows": np.array([stored_rows(database, table) for table in chunks])}


def differences(found, expected):
    """Counts must be equal. Floating sums may differ by the order in which they were added."""

    def same(ours, theirs):
        if ours.dtype.kind == "f":
            return np.allclose(ours, theirs, rtol=1e-9, atol=1e-9)
        return np.array_equal(ours, theirs)

    both = found.keys() & expected.keys()
    return [
        *(found.keys() ^ expected.keys()),
        *(k for k in both if not same(found[k], expected[k])),
    ]
