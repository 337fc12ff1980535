"""Define a scorecard as it was exported: for each characteristic, the bins and their points."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Attribute:
    """One row of a scorecard. It takes a value that meets any of its conditions."""

    points: float | None  # None in a table of bins alone
    interval: tuple[float, float] | None = None
    values: tuple[str, ...] = ()  # categories or, beside intervals, special codes
    missing: bool = False
    rest: bool = False  # every category that no other attribute names
    special: str | None = None  # the name of a row of special codes that does not list them


@dataclass(frozen=True)
class Characteristic:
    """One feature of a scorecard.

    It is numeric if it has intervals. These come in order, and cover every number once.
    """

    name: str
    attributes: tuple[Attribute, ...]
    left_closed: bool = False
    default_points: float | None = None  # for a value that no attribute takes, if the export says
    edge_decimals: int | None = None  # the export rounded the edges to so many decimals
    comma_joined: bool = False  # neighbouring values may be one category with a comma in it
