"""PSI from raw values, as a validator would work it out from docs/statistics.md.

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
