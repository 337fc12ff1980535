"""Decide which panes a rolling window holds."""

from collections.abc import Mapping

from streamdrift.core.evaluation.model import Model
from streamdrift.core.evaluation.source import SummarySource
from streamdrift.core.histogram.panes import MAX_BATCH_MS, PaneRange
from streamdrift.core.schema.scope import RollingWindow
from streamdrift.core.values.times import HOUR, local_day

# An hour with no more than a twentieth of the busiest one's events is between batches.
_BUSIEST_TO_QUIET = 20


def in_whole_days(model: Model, source: SummarySource) -> bool:
    """Tell whether windows hold whole dates: for batches, or if most events have a bare date."""
    if model.batch_gap_ms is not None:
        return True
    if source.newest_ms is None:
        return False
    bare, events = source.bare_dates(local_day(source.newest_ms, model.zone) - 1)
    return 2 * bare > events


def plan_window(
    model: Model, source: SummarySource, window: RollingWindow, stream_ms: int
) -> PaneRange | None:
    """Return the panes that a window holds at a stream time, or None before the first event.

    A window of batches ends with the last batch, however long ago that was.
    """
    if source.newest_ms is None:
        return None
    if model.batch_gap_ms is None:
        return model.schedule.span(window.length_ms, stream_ms, in_whole_days(model, source))
    days = model.schedule.span(window.length_ms, source.newest_ms, whole_days=True)
    first, last = (days.start - MAX_BATCH_MS) // HOUR, (days.start + MAX_BATCH_MS) // HOUR
    return whole_batches(days, source.events_by_hour(first, last))


def whole_batches(days: PaneRange, events_by_hour: Mapping[int, int]) -> PaneRange:
    """Widen a span of days to the start of a batch that ran across its first midnight.

    Batches come sorted, so the part after midnight alone would look like a different portfolio.
    """
    midnight = days.start // HOUR
    if not events_by_hour.get(midnight):
        return days
    trickle = max(events_by_hour.values()) // _BUSIEST_TO_QUIET
    earlier = range(midnight - 1, midnight - MAX_BATCH_MS // HOUR - 1, -1)
    quiet = next((hour for hour in earlier if events_by_hour.get(hour, 0) <= trickle), None)
    if quiet is None or (quiet + 1) * HOUR >= days.start:
        return days
    return PaneRange(HOUR, quiet + 1, (days.end - 1) // HOUR, days.end, days.zone)
