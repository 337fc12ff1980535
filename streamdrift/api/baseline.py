"""Build a baseline from a table, and save it."""

from collections.abc import Collection
from dataclasses import replace
from pathlib import Path
from typing import Any

import polars as pl

from streamdrift.core.baseline.card_bins import is_numeric
from streamdrift.core.baseline.columns import MOST_GUESSED_CATEGORIES, Column
from streamdrift.core.baseline.freeze import Frozen, freeze
from streamdrift.core.baseline.recipe import Recipe, fold, match_column, resolve
from streamdrift.core.baseline.schema import Baseline
from streamdrift.inputs.baseline_file import dumps, fingerprint
from streamdrift.inputs.files.cells import column
from streamdrift.inputs.files.reading import Reading
from streamdrift.inputs.files.spool import spooling
from streamdrift.inputs.files.tables import Data, is_pandas_index, read_chunks
from streamdrift.inputs.files.typed import holds_categories
from streamdrift.outputs.saving import save


def build_baseline(
    data: Data, recipe: Recipe, reading: Reading | None = None, optional: Collection[str] = ()
) -> Frozen:
    """Exact quantiles need a whole column. The chunks are set aside, to be read by column.

    The `optional` roles are dropped if the data lack their columns.
    """
    notes: list[str] = []
    reading = replace(_for_baseline(reading or Reading(), recipe), note=notes.append)
    categories: set[str] = set()
    keys: dict[str, list[int]] = {}
    with spooling(pl.Series) as spool:
        for chunk in read_chunks(data, reading):
            if not keys:
                absent = (r for r, c in recipe.roles.items() if not match_column(c, chunk.columns))
                dropped: dict[str, Any] = {role: None for role in absent if role in optional}
                recipe = replace(recipe, **dropped, bad=() if "label" in dropped else recipe.bad)
                resolve(recipe, chunk.columns)  # to refuse a wrong name at once
            for cells in chunk:
                if holds_categories(cells):
                    categories.add(cells.name)
                kept = keys.setdefault(cells.name, [])
                kept += [spool.put(cells)] if reading.needed(cells.name) else []
        names = list(keys)

        def read(name: str) -> Column:
            reading.progress("Cutting bins", names.index(name) / len(names))
            return column(name, lambda: map(spool.get, keys[name]), name in categories)

        indexes = _undeclared_indexes(names, recipe)
        made = freeze(names, read, replace(recipe, exclude=[*recipe.exclude, *indexes]))
    skipped = made.skipped | dict.fromkeys(indexes, "row numbers or ids")
    return replace(made, skipped=skipped, notes=[*dict.fromkeys(notes), *made.notes])


def _undeclared_indexes(names: list[str], recipe: Recipe) -> list[str]:
    """The columns in which pandas saved a table's index, unless the user asks for them."""
    declared = {*recipe.roles.values(), *recipe.features, *recipe.exclude, *recipe.categorical}
    indexes = (name for name in names if is_pandas_index(name) or name == "Unnamed: 0")
    return [name for name in indexes if fold(name) not in map(fold, declared)]


def _for_baseline(reading: Reading, recipe: Recipe) -> Reading:
    roles = set(map(fold, recipe.roles.values()))
    codes = [*recipe.categorical, *(c.name for c in recipe.scorecard if not is_numeric(c))]
    spelled = set(map(fold, codes)) | roles - {fold(recipe.score or "")}
    chosen = set(map(fold, recipe.features))
    return replace(
        reading,
        verbatim=codes,
        needed=lambda name: not chosen or fold(name) in chosen | roles,
        amounts=lambda cells: (
            fold(cells.name) not in spelled and cells.n_unique() > MOST_GUESSED_CATEGORIES
        ),
    )


def save_baseline(baseline: Baseline, path: Path) -> str:
    """Return the fingerprint."""
    text = dumps(baseline)
    save(text, path)
    return fingerprint(text)
