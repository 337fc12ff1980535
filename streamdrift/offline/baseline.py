"""Build a baseline from a table, and save it."""

from collections.abc import Collection
from dataclasses import replace
from pathlib import Path
from typing import Any

import polars as pl

from streamdrift.core.baseline.build import BuildResult, freeze
from streamdrift.core.baseline.columns import MAX_GUESSED_CATEGORIES, Column
from streamdrift.core.baseline.options import BaselineOptions, fold, match_column, resolve
from streamdrift.core.baseline.scorecard_bins import is_numeric
from streamdrift.core.schema.baseline import FrozenBaseline
from streamdrift.inputs.baseline_file import dumps, fingerprint
from streamdrift.inputs.files.cells import column
from streamdrift.inputs.files.options import ReadOptions
from streamdrift.inputs.files.spool import spooling
from streamdrift.inputs.files.tables import Data, is_pandas_index, read_chunks
from streamdrift.inputs.files.typed import holds_categories
from streamdrift.outputs.saving import save


def build_baseline(
    data: Data,
    options: BaselineOptions,
    read_options: ReadOptions | None = None,
    optional: Collection[str] = (),
) -> BuildResult:
    """Build a baseline from data. The `optional` roles are dropped if it lacks their columns.

    Exact quantiles need a whole column, so the chunks are set aside on disk and read by column.
    """
    notes: list[str] = []
    read_options = replace(_for_baseline(read_options or ReadOptions(), options), note=notes.append)
    categories: set[str] = set()
    keys: dict[str, list[int]] = {}
    with spooling(pl.Series) as spool:
        for chunk in read_chunks(data, read_options):
            if not keys:
                absent = (r for r, c in options.roles.items() if not match_column(c, chunk.columns))
                dropped: dict[str, Any] = {role: None for role in absent if role in optional}
                options = replace(options, **dropped, bad=() if "label" in dropped else options.bad)
                resolve(options, chunk.columns)  # to refuse a wrong name at once
            for cells in chunk:
                if holds_categories(cells):
                    categories.add(cells.name)
                kept = keys.setdefault(cells.name, [])
                kept += [spool.put(cells)] if read_options.needed(cells.name) else []
        names = list(keys)

        def read(name: str) -> Column:
            read_options.progress("Cutting bins", names.index(name) / len(names))
            return column(name, lambda: map(spool.get, keys[name]), name in categories)

        indexes = _undeclared_indexes(names, options)
        made = freeze(names, read, replace(options, exclude=[*options.exclude, *indexes]))
    skipped = made.skipped | dict.fromkeys(indexes, "row numbers or ids")
    return replace(made, skipped=skipped, notes=[*dict.fromkeys(notes), *made.notes])


def _undeclared_indexes(names: list[str], options: BaselineOptions) -> list[str]:
    """List the columns in which pandas saved a table's index, unless the user asks for them."""
    declared = {*options.roles.values(), *options.features, *options.exclude, *options.categorical}
    indexes = (name for name in names if is_pandas_index(name) or name == "Unnamed: 0")
    return [name for name in indexes if fold(name) not in map(fold, declared)]


def _for_baseline(read_options: ReadOptions, options: BaselineOptions) -> ReadOptions:
    roles = set(map(fold, options.roles.values()))
    codes = [*options.categorical, *(c.name for c in options.scorecard if not is_numeric(c))]
    spelled = set(map(fold, codes)) | roles - {fold(options.score or "")}
    chosen = set(map(fold, options.features))
    return replace(
        read_options,
        verbatim=codes,
        needed=lambda name: not chosen or fold(name) in chosen | roles,
        amounts=lambda cells: (
            fold(cells.name) not in spelled and cells.n_unique() > MAX_GUESSED_CATEGORIES
        ),
    )


def save_baseline(baseline: FrozenBaseline, path: Path) -> str:
    """Write the baseline's file, and return its fingerprint."""
    text = dumps(baseline)
    save(text, path)
    return fingerprint(text)
