"""Build a baseline from a table, and save it."""

from pathlib import Path

import polars as pl

from streamdrift.core.baseline import Baseline
from streamdrift.core.freeze import Frozen, freeze
from streamdrift.core.recipe import Recipe
from streamdrift.errors import InputError
from streamdrift.inputs.baseline_file import dumps, fingerprint
from streamdrift.inputs.tables import column


def build_baseline(table: pl.DataFrame, recipe: Recipe) -> Frozen:
    return freeze(table.columns, lambda name: column(table[name]), recipe)


def save_baseline(baseline: Baseline, path: Path) -> str:
    """Write the file whole or not at all. Return the fingerprint."""
    text = dumps(baseline)
    partial = path.parent / f".{path.name}.partial"
    try:
        partial.write_text(text, encoding="utf-8", newline="\n")
        partial.replace(path)
    except OSError as error:
        if partial.exists():
            partial.unlink()
        raise InputError(f"Cannot write {path}: {error.strerror}.") from None
    return fingerprint(text)
