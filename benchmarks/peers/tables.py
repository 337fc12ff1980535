"""Time one comparison of a table in memory with a reference that was prepared beforehand.

tables.py NAME REFERENCE.parquet CURRENT.parquet REPEATS prints the least CPU seconds that it took.
Each contender gets the kind of table that it is quickest on.
"""

import sys
import time

import polars as pl
from pipelines import coder, scouter_psi


def streamdrift(reference, current):
    import streamdrift

    baseline = streamdrift.build_baseline(reference, score="feature_002")
    return lambda: streamdrift.compare(baseline, current).features


def scouter(reference, current):
    psi = scouter_psi(reference, pl.DataFrame.clone)
    return lambda: psi(current)


def scouter_coded(reference, current):
    psi = scouter_psi(reference, coded := coder(reference))
    return lambda: psi(coded(current))


def toad(reference, current):
    import toad

    reference, current = reference.to_pandas(), current.to_pandas()
    combiner = toad.transform.Combiner()
    combiner.fit(reference.select_dtypes("number"), method="quantile", n_bins=10)
    binned = combiner.transform(reference)
    return lambda: toad.metrics.PSI(combiner.transform(current), binned)


def nannyml(reference, current):
    import nannyml

    calculator = nannyml.UnivariateDriftCalculator(
        column_names=reference.columns,
        continuous_methods=["kolmogorov_smirnov", "jensen_shannon"],
        categorical_methods=["chi2", "jensen_shannon"],
        chunk_number=1,
    ).fit(reference.to_pandas())
    current = current.to_pandas()
    return lambda: calculator.calculate(current)


def evidently(reference, current):
    from evidently import Dataset, Report
    from evidently.presets import DataDriftPreset

    reference, current = (Dataset.from_pandas(each.to_pandas()) for each in (reference, current))
    return lambda: Report([DataDriftPreset(method="psi")]).run(current, reference)


def main(name, reference, current, repeats):
    compare, seconds = globals()[name](pl.read_parquet(reference), pl.read_parquet(current)), []
    while len(seconds) < int(repeats) and sum(seconds) < 5:
        start = time.process_time()
        compare()
        seconds.append(time.process_time() - start)
    print(min(seconds))


if __name__ == "__main__":
    main(*sys.argv[1:])
