"""Build a characteristic from its rows, and check that no value has two attributes."""

import math
import re
from collections.abc import Sequence
from dataclasses import replace

from streamdrift.core.schema.scorecard import Attribute, Characteristic
from streamdrift.core.values.parsing import category, number
from streamdrift.errors import InputError
from streamdrift.inputs.scorecards.dialects import Dialect, ScorecardRow, read_bin
from streamdrift.inputs.scorecards.intervals import ADVICE, Interval, left_closed

_TOAD_FILLS_WITH = -1.0


def characteristic(
    name: str, rows: Sequence[tuple[str, float | None]], dialect: Dialect
) -> Characteristic:
    """Build a characteristic from the text and the points of each of its bins."""
    if not rows:
        raise InputError("it has no bins. Add them, or remove it.")
    scored = [(read_bin(text, dialect), points) for text, points in rows]
    scored.sort(key=lambda row: row[0].interval.low if row[0].interval else math.inf)
    intervals = [each.interval for each, _ in scored if each.interval]
    bins = [_beside_intervals(each) if intervals else each for each, _ in scored]
    attributes = [_attribute(each, points) for each, (_, points) in zip(bins, scored, strict=True)]
    _refuse_repeats(bins, attributes)
    if dialect == "toad" and not any(each.missing for each in attributes):
        attributes = [replace(each, missing=_toad_puts_missing_in(each)) for each in attributes]
    decimals = _edge_decimals(intervals) if dialect == "optbinning" else None
    codes = {number(value) for each in attributes for value in each.values}
    return Characteristic(
        name,
        tuple(attributes),
        left_closed=bool(intervals) and left_closed(intervals, codes),
        default_points=_default_points(attributes, dialect),
        edge_decimals=decimals,
        comma_joined=not intervals and any(each.comma_joined for each in bins),
    )


def _beside_intervals(each: ScorecardRow) -> ScorecardRow:
    """Check a row of a numeric characteristic, which may list only codes and missing values."""
    if each.text.lower() == "special":
        return ScorecardRow(each.text, special=each.text)
    if each.comma_joined and re.search(r"\d,\d", each.text):
        raise InputError(
            f"{each.text[:60]!r} could be one number or several. Write a number without commas, "
            "and put a space after each comma between numbers."
        )
    if each.rest or any(category(n) and not math.isfinite(number(n)) for n in each.names):
        raise InputError(f"{each.text[:60]!r} is no interval, number or 'missing'. {ADVICE}")
    return each


def _attribute(each: ScorecardRow, points: float | None) -> Attribute:
    names = [category(name) for name in each.names]
    return Attribute(
        points,
        interval=(each.interval.low, each.interval.high) if each.interval else None,
        values=tuple(name for name in names if name is not None),
        missing=each.missing or None in names,
        rest=each.rest,
        special=each.special,
    )


def _refuse_repeats(bins: Sequence[ScorecardRow], attributes: Sequence[Attribute]) -> None:
    """Refuse two bins that take the same value."""
    remedy = "Keep it in one."
    if any(each.comma_joined for each in bins):
        remedy += " If it is part of a name with a comma, rename that category."
    owners: dict[str, ScorecardRow] = {}
    for each, attribute in zip(bins, attributes, strict=True):
        claims = dict.fromkeys(map(repr, attribute.values), remedy)
        if attribute.missing:
            claims["missing values"] = "None, NA and the like count as missing: rename or merge."
        if attribute.rest or attribute.special:
            claims["the same values" if attribute.rest else repr(each.text)] = "Remove one."
        for claim, advice in claims.items():
            owner = owners.setdefault(claim, each)
            if owner is not each:
                raise InputError(
                    f"{owner.text[:60]!r} and {each.text[:60]!r} both take {claim[:60]}. {advice}"
                )


def _toad_puts_missing_in(each: Attribute) -> bool:
    """Tell whether toad scores a missing value in this bin when no bin is meant for it."""
    return each.interval[0] <= _TOAD_FILLS_WITH < each.interval[1] if each.interval else each.rest


def _default_points(attributes: Sequence[Attribute], dialect: Dialect) -> float | None:
    """Return the points that the exporting tool gives to a value that is in no bin."""
    points = [each.points for each in attributes if each.points is not None]
    if not points or dialect == "manual":
        return None
    if dialect == "optbinning":
        return next((each.points for each in attributes if each.missing), None)
    return min(points) if dialect == "toad" else 0.0


def _edge_decimals(intervals: Sequence[Interval]) -> int | None:
    """Return the decimals to which optbinning rounded the edges, and refuse edges that met."""
    for each in intervals:
        if each.low == each.high:
            raise InputError(
                f"the export rounded both edges of {each.text!r} to one number. "
                "Export it again after Scorecard.fit(X, y, show_digits=8)."
            )
    if len(intervals) < 2:
        return None
    return len(intervals[0].text.removesuffix(")").partition(".")[2])
