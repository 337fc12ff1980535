"""Scopes: the sets of events or outcomes that a figure can be about."""

from dataclasses import dataclass
from typing import ClassVar

from streamdrift.core.values.calendar import CalendarLength


@dataclass(frozen=True)
class RollingWindow:
    """The latest events, back from the stream's own time. Its name is its length, such as `7d`."""

    name: str
    length_ms: int


@dataclass(frozen=True)
class Period:
    """A fixed set of events that is judged once, with its outcomes: a month, or a whole file.

    The start is included and the end is not. Both are None if the events have no times.
    """

    name: str
    start_ms: int | None = None
    end_ms: int | None = None
    partial: bool = False  # whether it is known to lack some of its events


@dataclass(frozen=True)
class RollingCohort:
    """The outcomes of the newest matured days."""

    name: ClassVar[str] = "cohort"  # its label in JSON, in metrics and in the stored alert state

    length: CalendarLength
    earlier: int = 0  # how many cohorts before the newest are measured too, for charts


Scope = RollingWindow | Period | RollingCohort
