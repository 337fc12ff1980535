"""PSI and the label join from raw values, as a validator would work them out from the docs.

Nothing here imports the product.
"""

import math
from collections import Counter

import numpy as np


def psi_of_counts(now, before):
    n, m, total = sum(now.values()), sum(before.values()), 0.0
    for key in {*+now, *+before}:
        q, p = now[key] / n, before[key] / m
        q, p = q or min(0.5 / n, p), p or min(0.5 / m, q)
        total += (q - p) * math.log(q / p)
    return total


def numeric_bins(before, after, bins=10):
    """Counts by bin: baseline quantiles, closed on the right, and heavy values on their own."""
    known = sorted(value for value in before if value is not None)
    edges = {known[math.ceil(len(known) * at / bins) - 1] for at in range(1, bins)}
    heavy = {value for value, rows in Counter(known).items() if rows * bins >= len(known)}
    edges = np.array(sorted(edges | heavy))

    def bin_of(value):
        if value is None or value in heavy:
            return ("own", value)
        return int((value > edges).sum())

    return Counter(map(bin_of, after)), Counter(map(bin_of, before))


def numeric_psi(before, after, bins=10):
    return psi_of_counts(*numeric_bins(before, after, bins))


def categorical_psi(before, after):
    rows = Counter(value for value in before if value is not None)
    named = set(sorted(rows, key=lambda name: (-rows[name], name))[:30])

    def bin_of(value):
        return value if value is None or value in named else (value in rows,)

    return psi_of_counts(Counter(map(bin_of, after)), Counter(map(bin_of, before)))


def fate(loan, time, labels, horizon=None, complete_from=None):
    """One prediction's outcome. `labels` are (loan, date, bad), oldest first.

    They are dated if there is a horizon.
    """
    if loan is None or (complete_from is not None and time < complete_from):
        return "unlabelled"
    silent = "unlabelled" if complete_from is None else "good"
    own = {date if horizon else 0: bad for whose, date, bad in labels if whose == loan}
    if not horizon:
        return {True: "bad", False: "good", None: silent}[own.get(0)]
    earlier = [date for date in own if date <= time]
    if earlier and own[max(earlier)]:
        return "in default"
    if any(bad and time < date <= time + horizon for date, bad in own.items()):
        return "bad"
    return "good" if len(earlier) < len(own) else silent


def outcome_codes_by_day(predictions, labels, horizon=None, complete_from=None):
    """For each UTC day, how many (loan, time) are good, bad, unlabelled and in default."""
    own, days = {}, {}
    for label in labels:
        own.setdefault(label[0], []).append(label)
    for loan, time in predictions:
        found = fate(loan, time, own.get(loan, []), horizon, complete_from)
        days.setdefault(time // 86_400_000, Counter())[found] += 1
    names = ("good", "bad", "unlabelled", "in default")
    return {day: [counts[name] for name in names] for day, counts in days.items()}
