"""How often the diagnosis names each kind of drift, on simulated books.

    python -m benchmarks.diagnosis [--runs 200] [--only NAME] [--rolling]
    python -m benchmarks.diagnosis --years 100

Each run draws a new baseline and a new cohort. The model knows the true risk of the first book.
"""

import argparse
from collections import Counter
from functools import partial

import numpy as np
from scipy import optimize, special

from streamdrift.core.alerts.diagnosis import DIAGNOSES
from streamdrift.core.replay.cohorts import CohortReplay
from tests.support import build

NAMES = ("debt", "utilisation", "arrears", "income", "age", "region")
SLOPES = np.array([0.7, 0.6, 0.5, -0.4, -0.2, 0.0])  # an AUC of about 0.78
LABELS = 20_000


def intercept(slopes, bad_rate):
    points, weights = special.roots_hermitenorm(40)
    risk = np.linalg.norm(slopes) * points
    return optimize.brentq(
        lambda a: np.average(special.expit(a + risk), weights=weights) - bad_rate, -20, 20
    )


def book(rng, loans=LABELS, model=SLOPES, base_rate=0.04, slopes=None, bad_rate=None, shift=0.0):
    """`model` and `base_rate` make the score; `slopes` and `bad_rate`, if given, the outcomes."""
    slopes = model if slopes is None else np.array(slopes)
    features = rng.normal(size=(len(NAMES), loans))
    features[:2] += shift
    risk = special.expit(intercept(slopes, bad_rate or base_rate) + slopes @ features)
    return dict(zip(NAMES, features, strict=True)) | {
        "score": special.expit(intercept(model, base_rate) + model @ features),
        "bad": (rng.random(loans) < risk).astype(np.int64),
    }


def rescored(rng, loans, days=30, horizon=90, base_rate=0.04):
    """A stable book scored daily. A loan is bad on the days within the horizon of its default."""
    first = book(rng, loans, base_rate=base_rate)
    default_day = np.where(first["bad"], rng.integers(1, days + horizon, loans), 10**6)
    loan, day = np.nonzero(np.arange(days) < default_day[:, None])
    columns = {name: values[loan] for name, values in first.items()}
    return columns | {"bad": (default_day[loan] - day <= horizon).astype(int), "loan": loan + 1}


LOW = partial(book, base_rate=0.02)
WEAK = partial(book, model=SLOPES * 0.3)
# The baseline, the cohort, and the kinds that must be named and that may be.
SCENARIOS = {
    "no drift": (book, book, set(), set()),
    "covariate": (book, partial(book, shift=0.5), {"covariate"}, set()),
    "prior, 2% to 8%": (LOW, partial(LOW, bad_rate=0.08), {"prior"}, set()),
    "weaker slopes": (book, partial(book, slopes=SLOPES * 0.6), {"concept"}, {"prior"}),
    "a flipped sign": (
        book,
        partial(book, slopes=SLOPES * [-1, 1, 1, 1, 1, 1]),
        {"concept"},
        {"prior"},
    ),
    "an effect the score cannot show": (
        book,
        partial(book, slopes=[*SLOPES[:-1], 0.5]),
        {"concept"},
        set(),
    ),
    "covariate and prior": (
        book,
        partial(book, shift=0.5, bad_rate=0.08),
        {"covariate", "prior"},
        set(),
    ),
    "covariate, 1 sd": (book, partial(book, shift=1.0), {"covariate"}, set()),
    "no drift, AUC 0.6": (WEAK, WEAK, set(), set()),
    "stable, 2,000 loans rescored daily": (
        partial(rescored, loans=2000),
        partial(rescored, loans=2000),
        set(),
        {"undetermined"},
    ),
    "stable, 4,000 loans at 15% rescored daily": (
        partial(rescored, loans=4000, base_rate=0.15),
        partial(rescored, loans=4000, base_rate=0.15),
        set(),
        set(),
    ),
}


def run(name, seed, rolling=False):
    """The kinds named, whether they are right, and whether a cohort rule is met."""
    before, after, needed, allowed = SCENARIOS[name]
    rng = np.random.default_rng([seed, list(SCENARIOS).index(name)])
    then, now = before(rng), after(rng)
    base = build.reference(then, score="score", label="bad", id="loan" if "loan" in then else None)
    found = build.cohort_result(base, now, rolling)
    kinds, alerts = set(found.diagnosis.kinds), found.alerts
    return kinds, needed <= kinds <= needed | allowed, bool(alerts)


def false_alerts(loans_a_day, seed):
    """How often the rolling cohort of a stable book newly notifies in a year."""
    rng = np.random.default_rng([seed, loans_a_day])
    base = build.reference(book(rng), score="score", label="bad")
    source = build.MaturedDays(
        {day: build.outcomes(base, book(rng, loans_a_day)) for day in range(365)}
    )
    changes = CohortReplay(build.model(base), source).play(source.judged_days, lambda share: None)
    open_, notified = Counter(), 0
    for change in changes:
        notified += not open_[change.kind]
        open_[change.kind] += bool(change.after) - bool(change.before)
    return notified


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=200)
    parser.add_argument("--only", default="", help="a part of the scenarios' names")
    parser.add_argument("--rolling", action="store_true", help="at the monitor's stricter levels")
    parser.add_argument("--years", type=int, help="count a stable book's false alerts instead")
    arguments = parser.parse_args()
    if years := arguments.years:
        for size in (100, 1000):
            alerts = sum(false_alerts(size, seed) for seed in range(years))
            print(f"{size} loans a day: {alerts} false notifications in {years} years", flush=True)
        return
    columns = ["right", *DIAGNOSES[1:], "cohort alert"]
    print(f"| Book | {' | '.join(columns)} |\n{'| --- ' * (len(columns) + 1)}|")
    for name in (name for name in SCENARIOS if arguments.only in name):
        tally = Counter()
        for seed in range(arguments.runs):
            kinds, right, alerted = run(name, seed, arguments.rolling)
            tally.update([*kinds, *["right"] * right, *["cohort alert"] * alerted])
        shares = (f"{tally[column] / arguments.runs:.1%}" for column in columns)
        print(f"| {name} | {' | '.join(shares)} |", flush=True)


if __name__ == "__main__":
    main()
