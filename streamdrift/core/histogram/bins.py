"""Choose where to cut a numeric feature: its PSI bins, and the cells that add up to them."""

from collections.abc import Sequence
from typing import Literal

import numpy as np

from streamdrift.core.schema.baseline import Binning, Numeric
from streamdrift.core.values.arrays import Floats, Ints

Method = Literal["quantile", "width"]

FINE_CELLS = 256
TAIL_CELLS = 32
TAIL_BINS = 10
SCORE_BANDS = 20


def cut_numeric(
    name: str,
    values: Floats,
    special: Sequence[float],
    bins: int,
    method: Method,
    is_score: bool,
    edges: Floats | None = None,
) -> Numeric | None:
    """Freeze the bins and cells of a column, or return None if it has no ordinary value.

    `values` has shape (rows,). A scorecard's `edges` are kept exactly.
    """
    ordered = np.sort(values[np.isfinite(values)]) + 0.0  # -0.0 becomes 0.0
    codes = np.unique(np.array(special, dtype=np.float64))
    code_ranges = _code_ranges(codes)
    for low, high in code_ranges.T:
        ordered = ordered[(ordered <= low) | (ordered > high)]
    if not ordered.size:
        return None
    lowest, highest = ordered[0], ordered[-1]
    spread = highest - lowest or np.inf
    frequent = _merge_frequent(ordered, spread)

    lows, highs = np.hstack([_rounding_range(frequent, spread), code_ranges])
    points = np.concatenate([frequent, codes])

    def moved_cuts(cuts: Floats, onto: Floats) -> Floats:
        """Move each cut out of a frequent or special value's range, to its entry in `onto`."""
        for low, high, target in zip(lows, highs, onto, strict=True):
            cuts = np.where((cuts > low) & (cuts <= high), target, cuts)
        return np.unique(cuts)

    def binning(rows: Floats, count: int, how: Method) -> Binning:
        even = np.linspace(rows[0], rows[-1], count + 1)[1:-1]
        edges = moved_cuts(even if how == "width" else _quantiles(rows, count), points)
        singles = frequent[_occurrences(rows, frequent) * count >= rows.size]
        return Binning(tuple(np.union1d(edges, singles).tolist()), tuple(singles.tolist()))

    dominant = _dominant(ordered, frequent)
    rest = ordered if dominant is None else ordered[ordered != dominant]
    psi = binning(ordered, bins, method) if edges is None else Binning(tuple(edges.tolist()), ())
    tail = binning(rest, TAIL_BINS, "quantile") if 0 < rest.size < ordered.size else None
    bands = binning(ordered, SCORE_BANDS, "quantile") if is_score else None

    # Beyond the outermost quantiles, cells widen geometrically to follow a shift out of the range.
    fine = _quantiles(ordered, FINE_CELLS)
    step = ((fine[-1] - fine[0]) or ordered.std() or 1.0) / 8
    outward = step * (2 ** (np.arange(1, TAIL_CELLS + 1) / 4) - 1)
    wanted = np.concatenate(
        [
            fine,
            fine[0] - outward,
            fine[-1] + outward,
            fault_limits(lowest, highest),
            *(np.array(each.edges) for each in (psi, tail, bands) if each),
        ]
    )
    cuts = np.unique(np.concatenate([moved_cuts(wanted, highs), lows, highs]))
    return Numeric(
        name=name,
        binning=psi,
        special=tuple(codes.tolist()),
        minimum=float(lowest),
        maximum=float(highest),
        dominant=dominant,
        tail=tail,
        bands=bands,
        frequent=tuple(frequent.tolist()),
        cuts=tuple(cuts.tolist()),
    )


def fault_limits(lowest: float, highest: float) -> Floats:
    """Return the limits that lie one width of the baseline's range below it and above it."""
    width = highest - lowest
    return np.array([np.nextafter(lowest - width, -np.inf), highest + width])


def _quantiles(ordered: Floats, parts: int) -> Floats:
    """Return the smallest values with 1/parts, 2/parts, ... of the rows at or below them."""
    ranks = (np.arange(1, parts) * ordered.size + parts - 1) // parts  # rounded up
    return ordered[ranks - 1]


def _occurrences(ordered: Floats, values: Floats) -> Ints:
    return ordered.searchsorted(values, "right") - ordered.searchsorted(values, "left")


def _dominant(ordered: Floats, frequent: Floats) -> float | None:
    """Return the value that half the rows or more hold, if there is one."""
    values = frequent[_occurrences(ordered, frequent) * 2 >= ordered.size]
    return float(values[0]) if values.size else None


def _rounding_range(values: Floats, spread: float | Floats) -> Floats:
    """Return the (low, high] of the numbers that round to each value's float32: (2, values).

    Where float32 is coarse against the feature's spread (dates written 20180501), neighbours
    really differ, and the range holds the value alone.
    """
    with np.errstate(over="ignore", invalid="ignore"):
        as_float32 = values.astype(np.float32)
        below, above = (
            np.nextafter(as_float32, np.float32(direction)) for direction in (-np.inf, np.inf)
        )
        middles = (np.array([below, above], dtype=np.float64) + as_float32) / 2
        is_negligible = (middles[1] - middles[0] < spread * 1e-4) & (np.abs(as_float32) > 1e-30)
    # A number midway between two float32s rounds to the even one.
    even = as_float32.view(np.int32) % 2 == 0
    low = np.where(even, np.nextafter(middles[0], -np.inf), middles[0])
    high = np.where(even, middles[1], np.nextafter(middles[1], -np.inf))
    return np.where(is_negligible, [low, high], [np.nextafter(values, -np.inf), values])


def _code_ranges(codes: Floats) -> Floats:
    """Return the rounding ranges of the special values, of shape (2, codes).

    They stay apart even where float32 would confuse them, as it does 99999998 and 99999999.
    """
    highs = _rounding_range(codes, np.inf)[1]
    return _rounding_range(codes, np.where(_occurrences(highs, highs) > 1, 0, np.inf))


def _merge_frequent(ordered: Floats, spread: float) -> Floats:
    """Find the values that get a cell each, and overwrite their roundings with them.

    Those are the values with a fine cell's share of the rows and, where one value dominates,
    those with a tail bin's share of the rest. Each must sit on one of the matching quantiles.
    """
    frequent = _merge_roundings(ordered, ordered, FINE_CELLS, spread)
    dominant = _dominant(ordered, frequent)
    if dominant is not None and ordered[0] != ordered[-1]:
        rest = ordered[ordered != dominant]
        frequent = np.union1d(frequent, _merge_roundings(ordered, rest, TAIL_BINS, spread))
    return frequent


def _merge_roundings(ordered: Floats, among: Floats, parts: int, spread: float) -> Floats:
    """Return the values with 1/`parts` of the rows of `among`, each in its commonest rounding.

    Their other roundings are overwritten in `ordered`.
    """
    candidates = np.unique(np.append(_quantiles(among, parts), among[-1]))
    spans = np.unique(ordered.searchsorted(_rounding_range(candidates, spread), "right"), axis=1)
    frequent = []
    for start, stop in spans.T:
        if (stop - start) * parts >= among.size:
            roundings, rows = np.unique(ordered[start:stop], return_counts=True)
            ordered[start:stop] = roundings[rows.argmax()]
            frequent.append(ordered[start])
    return np.unique(np.array(frequent, dtype=np.float64))


def cell_members(feature: Numeric) -> Floats:
    """Return one value from within each of the feature's own cells."""
    members = np.append(feature.cuts, np.inf)
    for points in (feature.frequent, feature.special):
        members[np.searchsorted(feature.cuts, points)] = points
    return members


def bin_index(binning: Binning, values: Floats) -> Ints:
    """Return each value's bin. An extra edge just under each of `singles` gives it its own bin."""
    just_under = np.nextafter(np.array(binning.singles), -np.inf)
    return np.sort(np.concatenate([binning.edges, just_under])).searchsorted(values, "left")


def bin_labels(binning: Binning) -> list[str]:
    """Label each bin that `bin_index` can give, with enough digits to tell edges apart."""
    for digits in range(6, 18):
        texts = [show_number(edge, digits) for edge in binning.edges]
        if len(set(texts)) == len(texts):
            break
    labels, lower = [], "-inf"
    for edge, text in zip(binning.edges, texts, strict=True):
        if edge in binning.singles:
            labels += [f"({lower}, {text})", text]
        else:
            labels.append(f"({lower}, {text}]")
        lower = text
    return [*labels, f"({lower}, inf)"]


def show_number(value: float, digits: int = 15) -> str:
    """Format a number to so many significant digits. Up to 15 before the point are all kept."""
    whole_digits = len(f"{abs(value):.0f}")
    return f"{value:.{max(digits, whole_digits) if whole_digits <= 15 else digits}g}"
