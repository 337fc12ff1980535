"""Hold the options for building a baseline, and check them against the table's columns."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import get_args

from streamdrift.core.histogram.bins import Method
from streamdrift.core.schema.baseline import Direction
from streamdrift.core.schema.scorecard import Characteristic
from streamdrift.errors import InputError, suggest

MAX_BINS = 100


@dataclass(frozen=True)
class BaselineOptions:
    """What the user asks of a baseline. docs/baseline.md describes each option."""

    score: str | None = None
    label: str | None = None
    id: str | None = None
    time: str | None = None
    bad: Sequence[str] = ()
    higher_is: Direction | None = None
    features: Sequence[str] = ()
    exclude: Sequence[str] = ()
    categorical: Sequence[str] = ()
    special: Mapping[str | None, Sequence[float]] = field(default_factory=dict)  # None: all columns
    bins: int = 10
    binning: Method = "quantile"
    scorecard: Sequence[Characteristic] = ()

    @property
    def roles(self) -> dict[str, str]:
        """The name of the column that has each role, for the roles that are given."""
        columns = {"score": self.score, "label": self.label, "id": self.id, "time": self.time}
        return {role: column for role, column in columns.items() if column is not None}


def fold(name: str) -> str:
    """Drop from a column's name the letter case and spacing that vary from export to export."""
    return re.sub(r"[\s_]+", "_", name.strip().casefold())


def match_column(name: str, columns: Sequence[str]) -> str | None:
    """Return the column of that exact name, or else the only one that `fold` makes equal to it."""
    matches = [name] if name in columns else [c for c in columns if fold(c) == fold(name)]
    return matches[0] if len(matches) == 1 else None


def find_column(option: str, name: str, columns: Sequence[str]) -> str:
    """Match the column that an option names, or raise an error with a suggestion."""
    match = match_column(name, columns)
    if match is None:
        raise InputError(f"--{option}: there is no column {name!r}. {suggest(name, columns)}")
    return match


def resolve(options: BaselineOptions, columns: Sequence[str]) -> BaselineOptions:
    """Spell every name as the table does, and refuse requests that contradict each other."""
    find = partial(find_column, columns=columns)
    roles = {role: find(role, name) for role, name in options.roles.items()}
    special: dict[str | None, list[float]] = {}
    for name, codes in options.special.items():
        special.setdefault(name and find("special", name), []).extend(codes)
    options = replace(
        options,
        score=roles.get("score"),
        label=roles.get("label"),
        id=roles.get("id"),
        time=roles.get("time"),
        features=[find("features", name) for name in options.features],
        exclude=[find("exclude", name) for name in options.exclude],
        categorical=[find("categorical", name) for name in options.categorical],
        special=special,
        scorecard=[replace(each, name=find("scorecard", each.name)) for each in options.scorecard],
    )
    _refuse_contradictions(options)
    return options


def _refuse_contradictions(options: BaselineOptions) -> None:
    uses = {
        **{role: [name] for role, name in options.roles.items()},
        "features": [name for name in options.features if name != options.score],
        "exclude": [name for name in options.exclude if name not in options.roles.values()],
    }
    taken: dict[str, str] = {}
    for option, names in uses.items():
        for name in names:
            if taken.setdefault(name, option) != option:
                raise InputError(f"{name!r} is given to both --{taken[name]} and --{option}.")
    if options.score in options.categorical:
        raise InputError(
            f"The score {options.score!r} must be numeric. Take it out of --categorical."
        )
    for role, name in options.roles.items():
        if name in (each.name for each in options.scorecard):
            raise InputError(f"{name!r} is given to --{role}, but it is on the scorecard.")
    if options.bad and not options.label:
        raise InputError("--bad needs --label, to say which column holds the outcomes.")
    if options.higher_is and not options.score:
        raise InputError("--higher-is needs --score, to say which column it describes.")
    if not 2 <= options.bins <= MAX_BINS:
        raise InputError(f"--bins must be from 2 to {MAX_BINS}.")
    if options.binning not in get_args(Method) or options.higher_is not in (None, "bad", "good"):
        raise InputError("--binning is quantile or width, and --higher-is is bad or good.")
    if not all(math.isfinite(code) for codes in options.special.values() for code in codes):
        raise InputError("--special takes numbers, as in --special=-999,-9 or --special COL=-999.")
