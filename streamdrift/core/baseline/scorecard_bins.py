"""Lay a scorecard's bins over a feature's cells."""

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

_LONGEST_LABEL = 80
_MAX_DOUBTFUL = 0.05  # of the rows, at one rounded edge


def with_codes(card: Characteristic, codes: Sequence[float]) -> Characteristic:
    """Fill the rows of special codes that the card does not list. Named rows take one each."""
    listed = {value for each in card.attributes for value in each.values}
    free = [name for code in dict.fromkeys(codes) if (name := str(category(code))) not in listed]
    rows = [each for each in card.attributes if each.special]
    needed = len(rows) > 1 or (is_numeric(card) and any(map(_is_named, rows)))
    if needed and not (free and len(rows) in (1, len(free))):
        raise InputError(
            f"The scorecard does not say which codes of {card.name!r} are "
            f"{listing(str(each.special) for each in rows)}. Give one for each, in that order, "
            f"with --special {card.name}=N,N."
        )
    shares = dict(zip(rows, [free] if len(rows) == 1 else [[each] for each in free], strict=False))
    filled = (replace(a, values=(*a.values, *shares.get(a, ()))) for a in card.attributes)
    return replace(card, attributes=tuple(filled))


def _is_named(each: Attribute) -> bool:
    """optbinning gives every characteristic a row called Special, even if it has no such code."""
    return (each.special or "special").lower() != "special"


def is_numeric(card: Characteristic) -> bool:
    return any(each.interval for each in card.attributes)


def codes_of(card: Characteristic) -> list[float]:
    return [number(value) for each in card.attributes for value in each.values]


def edges_of(card: Characteristic) -> Floats:
    """The largest number that each interval but the last holds."""
    highs = np.array([each.interval[1] for each in card.attributes if each.interval][:-1])
    return np.nextafter(highs, -np.inf) if card.left_closed else highs


def on_numeric(feature: Numeric, card: Characteristic) -> Numeric:
    bins = _Bins(card)
    cells = edges_of(card).searchsorted(cell_members(feature))
    owners = {number(v): at for at, each in enumerate(card.attributes) for v in each.values}
    for code, cell in zip(
        feature.special, np.searchsorted(feature.cuts, feature.special), strict=True
    ):
        if code not in owners:  # the card scores it as any other number
            owners[code] = bins.add(f"special {show_number(code)}", bins.points[cells[cell]])
        cells[cell] = owners[code]
    return structs.replace(feature, card=bins.finish(cells.tolist()))


def on_categorical(
    name: str, frequency: Counter[str], card: Characteristic, rare: Collection[str]
) -> Categorical:
    """`rare` are the categories that a message must not name."""
    groups = {at: list(_names(each, card, frequency)) for at, each in enumerate(card.attributes)}
    groups = {at: names for at, names in groups.items() if names}
    others = frequency.keys() - {each for names in groups.values() for each in names}
    rest = next((at for at, each in enumerate(card.attributes) if each.rest), None)
    if frequency and groups and len(others) == len(frequency):
        found = listing((each for each in frequency if each not in rare), most=4)
        raise InputError(
            f"No value of {name!r} is on the scorecard, which has "
            f"{listing((names[0] for names in groups.values()), most=4)}. The data have "
            f"{found or 'only rare values'}. Write an interval as (5, 10]."
        )
    bins = _Bins(card)
    unnamed = (
        [rest] * 2
        if rest is not None
        else [bins.add(each, card.default_points) for each in ("other", "unseen")]
    )
    for at, each in enumerate(card.attributes):
        if _is_named(each) and not each.values:
            unnamed[0] = at  # its codes can only be the baseline's categories that the card lacks
    return Categorical(
        name=name,
        categories=tuple(names[0] for names in groups.values()),
        aliases={alias: first for first, *more in groups.values() for alias in more},
        others=tuple(sorted(others)),
        singletons=sum(frequency[each] == 1 for each in others),
        card=bins.finish([*groups, *unnamed]),
    )


def _names(each: Attribute, card: Characteristic, frequency: Counter[str]) -> Iterator[str]:
    """Where commas joined a group, a category with a comma in it has come apart."""
    yield from each.values
    if card.comma_joined:
        group = f",{','.join(each.values)},"
        for name in sorted(name for name in frequency if "," in name):
            if f",{','.join(str(category(part)) for part in name.split(','))}," in group:
                yield name


def doubts(card: Characteristic, values: Floats) -> Iterator[str]:
    """What the export has left unsaid that would change some rows' bins."""
    if card.edge_decimals is not None:
        reach = 0.5 * 10.0**-card.edge_decimals
        near = [int((np.abs(values - edge) <= reach).sum()) for edge in edges_of(card)]
        text = (
            f"The scorecard's edges of {card.name!r} are rounded, and {sum(near):,} rows lie near "
            "enough to one to fall on either side. Export it after fit(X, y, show_digits=8)."
        )
        if max(near) > _MAX_DOUBTFUL * values.size:
            raise InputError(text)
        yield from [text] * (sum(near) > 0)
    if any(each.special and not each.values for each in card.attributes):
        lowest = float(values.min(initial=0))
        if lowest < 0 and lowest.is_integer() and (values == lowest).mean() > 0.002:
            yield (
                f"If {show_number(lowest)} is one of the scorecard's special codes of "
                f"{card.name!r}, add --special {card.name}={show_number(lowest)}."
            )


class _Bins:
    """The card's own bins, and then those that it lacks for every event to count once."""

    def __init__(self, card: Characteristic) -> None:
        self._card = card
        self.labels = [_label(each, card.left_closed) for each in card.attributes]
        self.points = [each.points for each in card.attributes]

    def add(self, label: str, points: float | None) -> int:
        self.labels.append(label)
        self.points.append(points)
        return len(self.labels) - 1

    def finish(self, own_cells: Sequence[int]) -> ScorecardBins:
        missing = next((at for at, each in enumerate(self._card.attributes) if each.missing), None)
        missing = self.add("missing", self._card.default_points) if missing is None else missing
        cells = (*own_cells, self.add("invalid", None), missing)
        uses = Counter(self.labels)
        labels = (f"{x} (bin {at})" if uses[x] > 1 else x for at, x in enumerate(self.labels, 1))
        return ScorecardBins(tuple(labels), tuple(self.points), cells)


def _label(each: Attribute, left_closed: bool) -> str:
    parts = [each.special] if each.special else []
    if each.interval:
        low, high = map(show_number, each.interval)
        opening = "[" if left_closed and low != "-inf" else "("
        parts.append(f"{opening}{low}, {high}{')' if left_closed or high == 'inf' else ']'}")
    text = ", ".join([*parts, *each.values, *["else"] * each.rest, *["missing"] * each.missing])
    return text if len(text) <= _LONGEST_LABEL else text[: _LONGEST_LABEL - 1] + "…"
