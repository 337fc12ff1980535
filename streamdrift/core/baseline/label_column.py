"""Read the column that says which of a baseline's rows are good and which are bad."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from streamdrift.core.baseline.columns import Column
from streamdrift.core.schema.baseline import LabelDefinition
from streamdrift.core.values.arrays import Ints
from streamdrift.core.values.parsing import category
from streamdrift.core.values.privacy import MIN_LOANS_TO_NAME
from streamdrift.errors import InputError, listing


@dataclass(frozen=True)
class LabelledRows:
    """Says which of the table's rows are good and which are bad."""

    label: LabelDefinition
    good: Ints  # row numbers
    bad: Ints
    by_band: Sequence[Ints] = ()  # both, by the score's band


def read_label_column(column: Column, declared: Sequence[str]) -> LabelledRows:
    """Read the label's column. `declared` are the values that the user says are bad."""
    levels = column.levels()
    seen = sorted(levels.frequency)
    frequent = [value for value in seen if levels.frequency[value] >= MIN_LOANS_TO_NAME]
    rare = [f"values that under {MIN_LOANS_TO_NAME} rows show"] if frequent != seen else []
    place = f"--label {column.name!r}"
    holds = f"It holds {' and '.join(filter(None, [listing(frequent), *rare])) or 'nothing'}."
    if len(seen) > 100:
        raise InputError(f"{place} has over 100 different values, too many for an outcome.")
    if not declared and not set(seen) <= {"0", "1", "false", "true"}:
        raise InputError(f"{place}: say which values are defaults with --bad. {holds}")
    bad = {str(category(value)) for value in declared} or {"1", "true"} & set(seen)
    if not bad or not bad <= set(seen):
        absent = listing(sorted(bad - set(seen))) or "1 or true"
        raise InputError(f"{place} has no row with the bad value {absent}. {holds}")
    good = set(seen) - bad
    if not good:
        raise InputError(f"{place} has no good row. {holds}")

    def rows_among(values: set[str]) -> Ints:
        return np.flatnonzero(np.array([name in values for name in levels.names])[levels.codes])

    label = LabelDefinition(column.name, tuple(sorted(bad)), tuple(sorted(good)))
    return LabelledRows(label, rows_among(good), rows_among(bad))
