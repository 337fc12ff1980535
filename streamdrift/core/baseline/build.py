"""Turn a table's columns into a baseline."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from streamdrift.core.baseline.columns import (
    Column,
    Skipped,
)
from streamdrift.core.baseline.features import PERSONAL_DATA, build_feature, with_bands
from streamdrift.core.baseline.label_column import read_label_column
from streamdrift.core.baseline.loan_rows import LoanRows
from streamdrift.core.baseline.options import BaselineOptions, resolve
from streamdrift.core.histogram.layout import HistogramLayout
from streamdrift.core.schema.baseline import (
    Feature,
    FrozenBaseline,
)
from streamdrift.core.stats import ranking
from streamdrift.core.values.loans import NO_ID, Hashes
from streamdrift.errors import InputError, listing

MAX_FEATURES = 5_000


@dataclass(frozen=True)
class BuildResult:
    """A new baseline, and what to tell the user about how it was built."""

    baseline: FrozenBaseline
    columns: Sequence[str]
    skipped: dict[str, str]  # the reason, by column
    score_auc: float | None  # with a higher score read as riskier
    notes: Sequence[str]


def freeze(
    names: Sequence[str], read: Callable[[str], Column], options: BaselineOptions
) -> BuildResult:
    """Build a baseline. Columns are read one at a time, and only if they are needed."""
    options = resolve(options, names)
    outcomes = read_label_column(read(options.label), options.bad) if options.label else None
    ids = read(options.id).loans() if options.id else None
    loans, loan_rows = None, LoanRows()
    if ids is not None:
        loans = _count_loans(ids)
        refuse_few_loans(str(options.id), loans, ids.size)
        loan_rows = LoanRows.of(ids, loans)
    if outcomes and options.score:
        outcomes = with_bands(outcomes, read(options.score), options, loan_rows)
    features: list[Feature] = []
    skipped: dict[str, str] = {}
    notes: list[str] = []
    for name in names:
        if name in (options.label, options.id, options.time):
            continue
        if name != options.score and name in options.exclude:
            skipped[name] = "in --exclude"
        elif name != options.score and options.features and name not in options.features:
            skipped[name] = "not in --features"
        else:
            feature = build_feature(read(name), options, loan_rows, outcomes, notes)
            if isinstance(feature, Skipped):
                skipped[name] = feature.reason
            else:
                features.append(feature)
        if len(features) > MAX_FEATURES:
            raise InputError(f"There are over {MAX_FEATURES:,} features. Choose with --features.")
    if not features:
        reasons = "; ".join(f"{name!r}: {reason}" for name, reason in list(skipped.items())[:10])
        raise InputError(f"No column can be monitored ({reasons or 'each has another role'}).")
    if personal := [name for name, why in skipped.items() if why.startswith(PERSONAL_DATA)]:
        notes.append(
            f"Skipped as personal data: {listing(personal, most=len(personal))}. To keep a "
            "column, list it in --features or, if it holds codes, in --categorical."
        )

    auc = next((_auc(each) for each in features if each.name == options.score), None)
    higher_is = options.higher_is
    if higher_is is None and auc is not None:
        higher_is = "bad" if auc >= 0.5 else "good"
    baseline = FrozenBaseline(
        rows=sum(features[0].rows.counts),
        score=options.score,
        higher_is=higher_is,
        label=outcomes.label if outcomes else None,
        id=options.id,
        loans=loans,
        bad_loans=_count_loans(ids[outcomes.bad]) if ids is not None and outcomes else None,
        time=options.time,
        features=tuple(features),
    )
    return BuildResult(baseline, names, skipped, auc, notes)


def refuse_few_loans(column: str, loans: float, rows: int) -> None:
    """Refuse ids that were masked or cut short, so that many loans share each.

    Tests of significance count a loan once, so such ids would mute every alert.
    """
    if loans < 20 and rows > 100 * loans:
        raise InputError(
            f"{column!r} cannot be the loans' ids: it has {loans:.0f} different values in "
            f"{rows:,} rows. Name another column with --id, or remove this one."
        )


def _count_loans(ids: Hashes) -> int:
    """Count the distinct ids. A row without one is taken to be a loan of its own."""
    named = np.sort(ids[ids != NO_ID])
    return ids.size - int((named[1:] == named[:-1]).sum())


def _auc(score: Feature) -> float | None:
    """Return the chance that a bad row has a higher score than a good one. Ties count half."""
    if not (score.good and score.bad):
        return None
    ordinary = HistogramLayout([score]).ordinary[0]
    good, bad = (np.array(side.counts, float) * ordinary for side in (score.good, score.bad))
    return ranking.auc(good, bad) if good.any() and bad.any() else None
