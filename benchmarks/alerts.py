"""False alarms on a stable book, and the delay to see a real break, under the default rules.

One rolling window of 24 panes is looked at twice a pane, through the monitor's own core.

    python -m benchmarks.alerts [--lengths N] [--sizes N ...]
"""

import argparse
from collections import deque

import numpy as np
import polars as pl

from streamdrift.core.alerts.state import ScopeState
from streamdrift.core.baseline.compiled import CompiledBaseline
from streamdrift.core.baseline.options import BaselineOptions
from streamdrift.core.drift.scans import BinnedPane
from streamdrift.core.drift.window import WindowPanes
from streamdrift.core.evaluation.evaluate import EvaluationTime, step_window
from streamdrift.core.evaluation.source import SummarySource
from streamdrift.core.histogram.summary import Histograms, Summary
from streamdrift.core.values.loans import DistinctLoans
from streamdrift.core.values.times import DAY, HOUR, SECOND
from streamdrift.offline.baseline import build_baseline
from tests.support import build

POPULATION = 200_000
BASELINE_ROWS = 20_000
PANES = 24


def population(rng, size=POPULATION):
    """Fifty features: skewed, mostly zero, partly missing, and with rare or endless categories."""
    numeric = [
        lambda: rng.normal(600, 80, size),
        lambda: rng.lognormal(8, 1.2, size),
        lambda: rng.beta(1, 20, size),
        lambda: rng.geometric(0.05, size) * (rng.random(size) < 0.08) * 1.0,
        lambda: rng.poisson(1.5, size) * 1.0,
        lambda: np.where(rng.random(size) < 0.002, np.nan, rng.standard_t(3, size)),
        lambda: np.where(rng.random(size) < 0.3, np.nan, rng.gamma(2, 9, size)),
    ]
    categorical = [
        lambda: rng.integers(0, 5, size),
        lambda: rng.choice(4, size, p=[0.989, 0.01, 0.0009, 0.0001]),
        lambda: rng.geometric(0.3, size),
        lambda: rng.zipf(1.8, size),
    ]
    columns = {f"n{at}": numeric[at % len(numeric)]() for at in range(35)}
    columns |= {f"c{at}": categorical[at % len(categorical)]() for at in range(15)}
    return pl.DataFrame(columns)


def counted(layout, table):
    numbers = table[[each.name for each in layout.numeric]].to_numpy().T
    categories = [table[each.name].to_list() for each in layout.categorical]
    return layout.count(layout.batch(numbers, categories, np.zeros(table.height, np.uint64)))


def reference_from(rng, book):
    sample = book[rng.integers(0, book.height, BASELINE_ROWS)]
    options = BaselineOptions(
        score="n2", categorical=[name for name in book.columns if name[0] == "c"]
    )
    return CompiledBaseline.of(build_baseline(sample, options).baseline, "")


class Sampler:
    """Draws the counts that a sample of the book would give, at a cost that ignores its size."""

    def __init__(self, rng, layout, book):
        self.rng, self.layout, self.book = rng, layout, book
        whole = counted(layout, book)
        self.shares = whole.cells / book.height
        self.offsets = whole.histograms.sums / np.maximum(whole.cells[layout.numeric_rows], 1)

    def __call__(self, events):
        cells = self.rng.multinomial(events, self.shares)
        sums = cells[self.layout.numeric_rows] * self.offsets
        return Summary(
            Histograms(cells, sums, (sums * self.offsets).sum(axis=1)),
            loans=DistinctLoans(anonymous=events),
        )


class Stream(SummarySource):
    """A one-day window and its alerts."""

    def __init__(self, reference):
        self.reference, self.model = reference, build.model(reference)
        self.panes, self.binned_panes = deque(maxlen=PANES + 1), deque(maxlen=PANES + 1)
        self.state, self.version = ScopeState(), 0

    def add(self, index, counts):
        if self.binned_panes and self.binned_panes[-1].index == index:
            counts += self.panes.pop()
            self.binned_panes.pop()
        else:
            self.closed = sum(list(self.panes)[-PANES:], self.reference.layout.empty())
        self.panes.append(counts)
        self.binned_panes.append(BinnedPane.of(self.reference.layout, index, counts))
        self.version += bool(counts.events)

    @property
    def newest_ms(self):
        return self.binned_panes[-1].index * HOUR

    def bare_dates(self, first_day):
        return 0, 1

    def summary(self, span):
        return self.closed + self.panes[-1]

    def timeline(self, window, span):
        panes = tuple(pane for pane in self.binned_panes if pane.events)
        return WindowPanes(span, panes, 0, self.version)

    def evaluate(self, now_ms):
        now = EvaluationTime(stream_ms=now_ms, interval_ms=5 * SECOND, decides_windows=True)
        self.window, decision = step_window(self.model, self, *self.model.windows, self.state, now)
        self.state = decision.state
        return decision.alerts


def false_alarms(rng, book, events, lengths):
    """Times that a feature newly reached warning: with the gate, and by plain PSI over 0.10."""
    reference = reference_from(rng, book)
    draw, stream = Sampler(rng, reference.layout, book), Stream(reference)
    episodes, before = np.zeros(2, dtype=int), (set(), set())
    for step in range(2 * PANES * (lengths + 1)):
        stream.add(step // 2, draw(rng.poisson(events / PANES / 2)))
        if step >= 2 * PANES:
            gated = {each.feature for each in stream.evaluate(step * HOUR // 2) if each.level >= 2}
            now = (gated, set(np.flatnonzero(stream.window.by_feature["psi"] > 0.10)))
            episodes += [len(new - old) for new, old in zip(now, before, strict=True)]
            before = now
    return episodes


def null_delay(rng, book, usual_nulls, step=4):
    """Events after a feature goes 30% null: until a warning, and until plain PSI passes 0.10."""
    events, chance = 10_000, pl.Series(rng.random(book.height))
    books = [book.with_columns(book["n0"].set(chance < at, np.nan)) for at in (usual_nulls, 0.3)]
    reference = reference_from(rng, books[0])
    usual, broken = (Sampler(rng, reference.layout, each) for each in books)
    stream, head_start, warned = Stream(reference), int(rng.integers(events // PANES)), None
    for index in range(PANES + 1):
        stream.add(index, usual(events // PANES if index < PANES else head_start))
    for sent in range(step, events, step):
        now_ms = DAY + (head_start + sent) * DAY // events
        stream.add(now_ms // HOUR, broken(step))
        if any(each.feature == "n0" and each.level >= 2 for each in stream.evaluate(now_ms)):
            warned = warned or sent
        if stream.window.by_feature["psi"][0] > 0.10:
            return warned, sent
    raise AssertionError("plain PSI never passed")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--lengths", type=int, default=1000, help="window lengths for each size")
    parser.add_argument("--sizes", type=int, nargs="*", default=[50, 200, 2000, 10_000, 100_000])
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    rng = np.random.default_rng(options.seed)
    book = population(rng)
    for usual in (0, 0.02):
        warned, plain = np.median([null_delay(rng, book, usual) for _ in range(15)], axis=0)
        print(
            f"From {usual:.0%} null to 30%: warned after {warned:.0f} events, plain PSI {plain:.0f}"
        )
    for events in options.sizes:
        runs = [false_alarms(rng, book, events, 100) for _ in range(options.lengths // 100)]
        gated, plain = np.sum(runs, axis=0)
        print(f"{events:>7} events: {gated} false warnings, plain PSI {plain}", flush=True)


if __name__ == "__main__":
    main()
