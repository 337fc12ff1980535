"""Map a feature's cells to a scorecard's bins.

A scorecard calls a feature a *characteristic*, and each of its bins an *attribute*.
"""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

import numpy as np
from msgspec import structs

from streamdrift.core.histogram.bins import cell_members, show_number
from streamdrift.core.schema.baseline import Categorical, Numeric, ScorecardBins
from streamdrift.core.schema.scorecard import Attribute, Characteristic
from streamdrift.core.values.arrays import Floats
from streamdrift.core.values.parsing import category, number
from streamdrift.errors import InputError, listing

_MAX_LABEL_LENGTH = 80
_MAX_SHARE_NEAR_EDGE = 0.05  # of the rows, at one rounded edge


def with_codes(characteristic: Characteristic, codes: Sequence[float]) -> Characteristic:
    """Give the user's special codes to the special attributes that do not list their own.

    A single such attribute takes them all. Several take one each, in order.
    """
    listed = {value for each in characteristic.attributes for value in each.values}
    names = (str(category(code)) for code in dict.fromkeys(codes))
    unlisted = [name for name in names if name not in listed]
    rows = [each for each in characteristic.attributes if each.special]
    needed = len(rows) > 1 or (is_numeric(characteristic) and any(map(_is_named, rows)))
    if needed and not (unlisted and len(rows) in (1, len(unlisted))):
        raise InputError(
            f"The scorecard does not say which codes of {characteristic.name!r} are "
            f"{listing(str(each.special) for each in rows)}. Give one for each, in that order, "
            f"with --special {characteristic.name}=N,N."
        )
    groups = [unlisted] if len(rows) == 1 else [[code] for code in unlisted]
    added = dict(zip(rows, groups, strict=False))
    filled = (replace(a, values=(*a.values, *added.get(a, ()))) for a in characteristic.attributes)
    return replace(characteristic, attributes=tuple(filled))


def _is_named(each: Attribute) -> bool:
    """Whether it is a special attribute with a name of its own.

    optbinning gives every characteristic a row called Special, even if it has no such code.
    """
    return (each.special or "special").lower() != "special"


def is_numeric(characteristic: Characteristic) -> bool:
    return any(each.interval for each in characteristic.attributes)


def codes_of(characteristic: Characteristic) -> list[float]:
    """Return the special codes that a numeric characteristic lists."""
    return [number(value) for each in characteristic.attributes for value in each.values]


def edges_of(characteristic: Characteristic) -> Floats:
    """Return the largest number that each interval but the last holds."""
    highs = np.array([each.interval[1] for each in characteristic.attributes if each.interval][:-1])
    return np.nextafter(highs, -np.inf) if characteristic.left_closed else highs


def on_numeric(feature: Numeric, characteristic: Characteristic) -> Numeric:
    """Attach the characteristic's bins to a feature that was cut at its edges."""
    bins = _Bins(characteristic)
    cells = edges_of(characteristic).searchsorted(cell_members(feature))
    attributes = characteristic.attributes
    bin_of_code = {number(v): at for at, each in enumerate(attributes) for v in each.values}
    special_cells = np.searchsorted(feature.cuts, feature.special)
    for code, cell in zip(feature.special, special_cells, strict=True):
        if code not in bin_of_code:  # the scorecard treats it as any other number
            bin_of_code[code] = bins.add(f"special {show_number(code)}", bins.points[cells[cell]])
        cells[cell] = bin_of_code[code]
    return structs.replace(feature, card=bins.finish(cells.tolist()))


def on_categorical(
    name: str, frequency: Counter[str], characteristic: Characteristic, rare: Collection[str]
) -> Categorical:
    """Build a feature with a cell for each attribute that lists categories.

    `rare` are the categories that an error must not name.
    """
    attributes, comma_joined = characteristic.attributes, characteristic.comma_joined
    groups = {at: list(_names(each, comma_joined, frequency)) for at, each in enumerate(attributes)}
    groups = {at: names for at, names in groups.items() if names}
    others = frequency.keys() - {each for names in groups.values() for each in names}
    rest = next((at for at, each in enumerate(attributes) if each.rest), None)
    if frequency and groups and len(others) == len(frequency):
        found = listing((each for each in frequency if each not in rare), most=4)
        raise InputError(
            f"No value of {name!r} is on the scorecard, which has "
            f"{listing((names[0] for names in groups.values()), most=4)}. The data have "
            f"{found or 'only rare values'}. Write an interval as (5, 10]."
        )
    bins = _Bins(characteristic)
    other = bins.add("other", characteristic.default_points) if rest is None else rest
    unseen = bins.add("unseen", characteristic.default_points) if rest is None else rest
    for at, each in enumerate(attributes):
        if _is_named(each) and not each.values:
            other = at  # its codes can only be the baseline's categories that no attribute lists
    return Categorical(
        name=name,
        categories=tuple(names[0] for names in groups.values()),
        aliases={alias: first for first, *more in groups.values() for alias in more},
        others=tuple(sorted(others)),
        singletons=sum(frequency[each] == 1 for each in others),
        card=bins.finish([*groups, other, unseen]),
    )


def _names(each: Attribute, comma_joined: bool, frequency: Counter[str]) -> Iterator[str]:
    """Yield an attribute's categories, and put together any that the export split at a comma."""
    yield from each.values
    if comma_joined:
        group = f",{','.join(each.values)},"
        for name in sorted(name for name in frequency if "," in name):
            if f",{','.join(str(category(part)) for part in name.split(','))}," in group:
                yield name


def ambiguities(characteristic: Characteristic, values: Floats) -> Iterator[str]:
    """Yield a note for each thing that the export leaves out and that could change a row's bin."""
    if characteristic.edge_decimals is not None:
        tolerance = 0.5 * 10.0**-characteristic.edge_decimals
        edges = edges_of(characteristic)
        near = [int((np.abs(values - edge) <= tolerance).sum()) for edge in edges]
        text = (
            f"The scorecard's edges of {characteristic.name!r} are rounded, and {sum(near):,} rows "
            "lie near enough to one to fall on either side. Export it after "
            "fit(X, y, show_digits=8)."
        )
        if max(near) > _MAX_SHARE_NEAR_EDGE * values.size:
            raise InputError(text)
        if any(near):
            yield text
    if any(each.special and not each.values for each in characteristic.attributes):
        lowest = float(values.min(initial=0))
        if lowest < 0 and lowest.is_integer() and (values == lowest).mean() > 0.002:
            name, code = characteristic.name, show_number(lowest)
            yield (
                f"If {code} is one of the scorecard's special codes of {name!r}, add "
                f"--special {name}={code}."
            )


class _Bins:
    """Collects a characteristic's bins, and then any more that it takes to count every event."""

    def __init__(self, characteristic: Characteristic) -> None:
        self._attributes = characteristic.attributes
        self._default_points = characteristic.default_points
        self.labels = [_label(each, characteristic.left_closed) for each in self._attributes]
        self.points = [each.points for each in self._attributes]

    def add(self, label: str, points: float | None) -> int:
        """Add a bin, and return its index."""
        self.labels.append(label)
        self.points.append(points)
        return len(self.labels) - 1

    def finish(self, own_cells: Sequence[int]) -> ScorecardBins:
        """Take the bin of each own cell, add invalid and missing, and make the labels distinct."""
        missing = next((at for at, each in enumerate(self._attributes) if each.missing), None)
        missing = self.add("missing", self._default_points) if missing is None else missing
        cells = (*own_cells, self.add("invalid", None), missing)
        uses = Counter(self.labels)
        labels = (f"{x} (bin {at})" if uses[x] > 1 else x for at, x in enumerate(self.labels, 1))
        return ScorecardBins(tuple(labels), tuple(self.points), cells)


def _label(each: Attribute, left_closed: bool) -> str:
    """Describe an attribute by all that it takes, as in `[5, 10), -1, missing`."""
    parts = [each.special] if each.special else []
    if each.interval:
        low, high = map(show_number, each.interval)
        opening = "[" if left_closed and low != "-inf" else "("
        closing = ")" if left_closed or high == "inf" else "]"
        parts.append(f"{opening}{low}, {high}{closing}")
    parts += each.values
    if each.rest:
        parts.append("else")
    if each.missing:
        parts.append("missing")
    text = ", ".join(parts)
    return text if len(text) <= _MAX_LABEL_LENGTH else text[: _MAX_LABEL_LENGTH - 1] + "…"
