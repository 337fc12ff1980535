"""Define a frozen baseline: each feature's bins and cells, and how many rows each held.

These types are the baseline file's schema. Changing one changes a stored format.
"""

from typing import Literal

from msgspec import Struct

Direction = Literal["bad", "good"]


class CellCounts(Struct, frozen=True, omit_defaults=True):
    """Rows by cell: the feature's own cells, then invalid, then missing.

    `sums` holds each own cell's total of (value - the cell's anchor), and `squares` the total of
    those differences squared. Measured from so near, they lose no digits to large values.
    """

    counts: tuple[int, ...] = ()
    sums: tuple[float, ...] = ()
    squares: float = 0.0


class Binning(Struct, frozen=True):
    """Bins that end at each edge, inclusive. Each of `singles` also has a bin to itself."""

    edges: tuple[float, ...]
    singles: tuple[float, ...]


class ScorecardBins(Struct, frozen=True):
    """A scorecard's bins, which take the place of the feature's own."""

    labels: tuple[str, ...]
    points: tuple[float | None, ...]
    bin_of_cell: tuple[int, ...]  # in the order of `CellCounts.counts`


class _Feature(Struct, frozen=True, kw_only=True, omit_defaults=True, tag_field="kind"):
    """What every feature has: the counts of all rows and, with a label, of the good and the bad."""

    name: str
    bins: dict[str, int] = {}  # rows by PSI bin, for people who read the file
    rows: CellCounts = CellCounts()
    good: CellCounts | None = None
    bad: CellCounts | None = None
    by_band: tuple[tuple[int, ...], ...] = ()  # labelled rows by score band, then PSI bin
    card: ScorecardBins | None = None


class Numeric(_Feature, frozen=True, kw_only=True, tag="numeric"):
    """A numeric feature. Its cells end at each of `cuts`, inclusive, and one more lies beyond.

    Each of `frequent` and `special` is alone in its cell, up to float32 rounding, and is that
    cell's anchor. Any other cell's anchor is its upper end or, above `maximum`, its lower end.
    """

    binning: Binning
    special: tuple[float, ...]
    minimum: float
    maximum: float
    dominant: float | None  # the value that half the rows or more hold
    tail: Binning | None  # deciles of the other values, where one dominates
    bands: Binning | None  # twenty score bands; only on the score
    frequent: tuple[float, ...]
    cuts: tuple[float, ...]


class Categorical(_Feature, frozen=True, kw_only=True, tag="categorical"):
    """A categorical feature.

    It has a cell for each of `categories`, one for `others` and `rare`, and one for unseen names.
    """

    categories: tuple[str, ...]
    others: tuple[str, ...]
    singletons: int  # rows whose category occurs only once or, if it is in `rare`, in one loan
    aliases: dict[str, str] = {}  # in a scorecard's group: the category whose cell each shares
    rare: tuple[int, ...] = ()  # digests of the categories that too few loans show to be named


Feature = Numeric | Categorical


class LabelDefinition(Struct, frozen=True):
    """The outcome's column, and which of its values mean a bad loan and which a good one."""

    column: str
    bad: tuple[str, ...]
    good: tuple[str, ...]


class FrozenBaseline(Struct, frozen=True, kw_only=True):
    """A whole baseline, as its file holds it. `score`, `id` and `time` are names of columns."""

    rows: int
    score: str | None
    higher_is: Direction | None
    label: LabelDefinition | None
    id: str | None
    loans: int | None  # distinct ids
    bad_loans: int | None
    time: str | None
    features: tuple[Feature, ...]
