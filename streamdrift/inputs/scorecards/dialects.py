"""Tell which tool wrote a table, and what the text of a bin means to that tool.

The same text differs by dialect. `[3, 6]` is two categories to optbinning and an interval in a
table typed by hand; `a,b` is two categories to toad and one to scorecardpy; `<0` is a category to
all three tools.
"""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Literal

from streamdrift.errors import InputError
from streamdrift.inputs.scorecards.intervals import ADVICE, NUMBER, Interval, parse_interval
from streamdrift.inputs.scorecards.lists import is_list, parse_list

Dialect = Literal["toad", "scorecardpy", "optbinning", "manual"]

_toad_interval = re.compile(rf"\[{NUMBER} ~ {NUMBER}\)").fullmatch
_scorecardpy_interval = re.compile(rf"\[{NUMBER}, ?{NUMBER}\)").fullmatch
_optbinning_interval = re.compile(rf"[\[(]{NUMBER}, {NUMBER}\)").fullmatch
_is_number = re.compile(NUMBER).fullmatch
_or_missing = re.compile(r"(?i)^missing ?(?:,| or )|(?:,| or ) ?missing$")
_broken_interval = re.compile(r"(?i)(?=[\[(]|.*[<>≤≥])(?=.*\d)(?:[\W\dx]|inf)+").fullmatch


@dataclass(frozen=True)
class ScorecardRow:
    """What the text of one bin means: an interval, categories, or missing or other values."""

    text: str
    interval: Interval | None = None
    names: Sequence[str] = ()
    missing: bool = False
    rest: bool = False
    special: str | None = None
    comma_joined: bool = False


def detect_dialect(
    columns: Collection[str], bins: Sequence[Sequence[str]], has_base: bool
) -> Dialect:
    """Tell which tool wrote the table. `bins` holds the texts of each characteristic.

    Headings alone prove nothing, since people copy a tool's headings into their own tables.
    """
    texts = [text for each in bins for text in each]
    intervals = list(filter(parse_interval, texts))
    if {"name", "value", "score"} <= set(columns) and (
        not intervals or any(map(_toad_interval, intervals))
    ):
        return "toad"
    if "is_special_values" in columns or any("%,%" in text for text in texts):
        return "scorecardpy"
    if has_base and (not intervals or any(map(_scorecardpy_interval, intervals))):
        return "scorecardpy"
    opens = all(is_list(each[0]) or _optbinning_interval(each[0]) for each in bins)
    closes = all(len(each) > 2 and each[-1] == "Missing" and _is_word(each[-2]) for each in bins)
    # People often drop the empty Special and Missing rows. The fixed decimals then give it away.
    edges = re.findall(r"[\d.]+", " ".join(filter(_optbinning_interval, texts)))
    decimals = {len(edge.partition(".")[2]) for edge in edges}
    fixed = len(decimals) == 1 and min(decimals) >= 2
    pruned = fixed and all(
        text in ("Special", "Missing") or is_list(text) or _optbinning_interval(text)
        for text in texts
    )
    return "optbinning" if opens and (closes or pruned or "bin_id" in columns) else "manual"


def _is_word(text: str) -> bool:
    return not (is_list(text) or parse_interval(text) or _is_number(text))


def read_bin(text: str, dialect: Dialect) -> ScorecardRow:
    """Read the text of a bin as its dialect means it."""
    if not text and dialect != "toad":  # pandas reads toad's `nan` back as an empty cell
        raise InputError("a row has no bin. Fill it in, or remove the row.")
    return _READERS[dialect](text)


def _read_toad(text: str) -> ScorecardRow:
    if _toad_interval(text):
        return ScorecardRow(text, parse_interval(text))
    if text == "else":
        return ScorecardRow(text, rest=True)
    return ScorecardRow(text, names=text.split(","), comma_joined="," in text)


def _read_scorecardpy(text: str) -> ScorecardRow:
    parts = text.split("%,%")
    interval = next(filter(_scorecardpy_interval, parts), None)
    names = [part for part in parts if part not in (interval, "missing")]
    return ScorecardRow(
        text, parse_interval(interval) if interval else None, names, missing="missing" in parts
    )


def _read_optbinning(text: str) -> ScorecardRow:
    if _optbinning_interval(text):
        return ScorecardRow(text, parse_interval(text))
    if is_list(text):
        return ScorecardRow(text, names=parse_list(text))
    if text == "Missing":
        return ScorecardRow(text, missing=True)
    return ScorecardRow(text, special=text)


def _read_manual(text: str) -> ScorecardRow:
    if text.lower() in ("missing", "else"):
        return ScorecardRow(text, missing=text.lower() == "missing", rest=text.lower() == "else")
    others, missing = _or_missing.subn("", text)
    others = others.strip()
    if interval := parse_interval(others):
        return ScorecardRow(text, interval, missing=bool(missing))
    if is_list(others):
        return ScorecardRow(text, names=parse_list(others), missing=bool(missing))
    if _broken_interval(others):
        raise InputError(f"{text[:60]!r} cannot be read. {ADVICE}")
    parts = others.split(",")
    names = [part for part in parts if part.strip().lower() != "missing"]
    return ScorecardRow(
        text, None, names, bool(missing) or names != parts, comma_joined=len(parts) > 1
    )


_READERS = {
    "toad": _read_toad,
    "scorecardpy": _read_scorecardpy,
    "optbinning": _read_optbinning,
    "manual": _read_manual,
}
