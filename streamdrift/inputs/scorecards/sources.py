"""Find each characteristic's rows in a file, a table or toad's dict."""

import json
import math
from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import polars as pl

from streamdrift.core.baseline.options import fold
from streamdrift.core.schema.scorecard import Characteristic
from streamdrift.core.values.parsing import category, number
from streamdrift.errors import InputError, listing
from streamdrift.inputs.files.options import ReadOptions
from streamdrift.inputs.files.tables import read_tables
from streamdrift.inputs.scorecards.characteristics import characteristic
from streamdrift.inputs.scorecards.dialects import Dialect, detect_dialect

MAX_BYTES = 2_000_000
MAX_ROWS = 10_000

_NAMES = ("variable", "characteristic", "feature", "name")
_BINS = ("bin", "attribute", "value")
_POINTS = ("points", "scorecard_points", "score_points", "score")
_BASE = ("basepoints", "base_points", "base_score", "intercept")

_Rows = dict[str, list[tuple[str, object]]]  # by characteristic, each bin's text and points


def read_scorecard(path: Path, read_options: ReadOptions) -> tuple[Characteristic, ...]:
    """Read a scorecard from toad's JSON, or from a table in any format of data file."""
    try:
        if path.stat().st_size > MAX_BYTES:
            raise InputError(f"{path} is over {MAX_BYTES:,} bytes. Is it the scorecard?")
        if path.suffix.lower() == ".json":
            return scorecard_from_dict(_load_json(path, read_options.encoding), str(path))
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    frame = read_tables([path], replace(read_options, verbatim=_NAMES + _BINS))
    return scorecard_from_table(frame, str(path))


def scorecard_from_table(frame: pl.DataFrame, place: str) -> tuple[Characteristic, ...]:
    """Read a table with a row for each bin. A row with no name continues the one above it."""
    spelled = {fold(column): column for column in frame.columns}
    names, bins, points = (
        next((spelled[title] for title in titles if title in spelled), None)
        for titles in (_NAMES, _BINS, _POINTS)
    )
    if not names or not bins:
        raise InputError(
            f"{place}: a scorecard has the columns variable, bin and points, but these are "
            f"{listing(frame.columns)}. Rename them."
        )
    _refuse_long(frame.height, place)
    rows: _Rows = {}
    first_spelling: dict[str, str] = {}
    name, has_base = "", False
    for row in frame.iter_rows(named=True):
        name, text = _text(row[names]) or name, _text(row[bins])
        if not name:
            raise InputError(f"{place}: the first row has no {names!r}. Fill it in.")
        name = first_spelling.setdefault(fold(name), name)
        if fold(name) in _BASE and category(text) is None:
            has_base = has_base or name == "basepoints"
        else:
            rows.setdefault(name, []).append((text, row[points] if points else None))
    texts = [[text for text, _ in each] for each in rows.values()]
    return _characteristics(rows, detect_dialect(spelled, texts, has_base), bool(points), place)


def scorecard_from_dict(export: object, place: str) -> tuple[Characteristic, ...]:
    """Read what toad's `ScoreCard.export()` gives: by characteristic, the points of each bin."""
    if not isinstance(export, Mapping) or not all(isinstance(v, Mapping) for v in export.values()):
        raise InputError(
            f"{place}: expected each characteristic's bins with their points, as toad's "
            "ScoreCard.export() gives them. Give any other scorecard as a table."
        )
    _refuse_long(sum(map(len, export.values())), place)
    rows = {_text(name): [(_text(b), p) for b, p in bins.items()] for name, bins in export.items()}
    return _characteristics(rows, "toad", True, place)


def _characteristics(
    rows: _Rows, dialect: Dialect, has_points: bool, place: str
) -> tuple[Characteristic, ...]:
    if not rows:
        raise InputError(f"{place} has no characteristics. Is it the scorecard?")
    characteristics = []
    for name, bins in rows.items():
        try:
            scored = [(text, _points(text, cell) if has_points else None) for text, cell in bins]
            characteristics.append(characteristic(name, scored, dialect))
        except InputError as error:
            raise InputError(f"{place}, characteristic {name[:60]!r}: {error}") from None
    return tuple(characteristics)


def _points(text: str, cell: object) -> float:
    points = number(_text(cell))
    if not math.isfinite(points):
        raise InputError(f"the points of {text[:60]!r} are {_text(cell)[:60]!r}. Give a number.")
    return points


def _text(cell: object) -> str:
    return "" if cell is None else str(cell).strip()


def _refuse_long(rows: int, place: str) -> None:
    if rows > MAX_ROWS:
        raise InputError(f"{place} has over {MAX_ROWS:,} rows. Is it the scorecard?")


def _load_json(path: Path, encoding: str) -> object:
    """Read a JSON file, and refuse a repeated key, of which `json` would keep only the last."""

    def distinct(pairs: list[tuple[str, object]]) -> dict[str, object]:
        for key, uses in Counter(key for key, _ in pairs).items():
            if uses > 1:
                raise InputError(f"{path}: {key[:60]!r} is given twice. Remove one.")
        return dict(pairs)

    try:
        text = path.read_text(encoding).removeprefix("\ufeff")
        return json.loads(text, object_pairs_hook=distinct)
    except UnicodeError:
        raise InputError(f"{path} is not {encoding} text. Add --encoding.") from None
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not JSON ({error}). Export it again.") from None
