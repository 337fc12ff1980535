"""From the store to statistics."""

from itertools import groupby

from streamdrift.core.counts import Counts
from streamdrift.core.snapshot import Window, measure
from streamdrift.core.times import DAY
from streamdrift.service.model import Model
from streamdrift.store.stream import Stream, View

BLOCK_PANES = 12

_Block = tuple[int, tuple[tuple[int, int], ...]]  # a pane size, and each pane's index and version


class Evaluator:
    """Keeps sums of blocks of panes, never the panes themselves.

    A refresh reads only the blocks that changed: as a rule the newest pane, and now and then the
    block at either end of a window. Nothing is subtracted, so what leaves a window leaves no trace.
    """

    def __init__(self, model: Model, stream: Stream) -> None:
        self._model, self._stream = model, stream
        self._ladder = model.ladder
        self._blocks: dict[_Block, Counts] = {}
        self._earlier_blocks: dict[_Block, Counts] = {}

    def step(self, caught_up_ms: int | None) -> tuple[int | None, tuple[Window, ...]]:
        """The newest event's time, and the windows."""
        reference, lengths = self._model.reference, self._model.config.windows
        self._earlier_blocks, self._blocks = self._blocks, {}
        with self._stream.view() as view:
            if view.newest_ms is None or view.arrived_ms is None:
                empty = reference.grid.empty()
                return None, tuple(measure(reference, length.text, empty) for length in lengths)

            # Silence counts only while nothing waits in Kafka: a broker outage empties no window.
            end = view.newest_ms + max(0, (caught_up_ms or 0) - view.arrived_ms)
            today = self._ladder.index(DAY, view.newest_ms)
            lately = self._total(view, DAY, today - 1, today)
            dates_only = 2 * lately.at_midnight > lately.events

            windows = []
            for length in lengths:
                span = self._ladder.span(length.ms, end, dates_only)
                counts = self._total(view, span.size_ms, span.first, span.last)
                partial_until = view.partial_until_ms(span.size_ms)
                partial = partial_until is not None and span.start <= partial_until
                windows.append(measure(reference, length.text, counts, span, partial))
        self._earlier_blocks = {}
        return view.newest_ms, tuple(windows)

    def _total(self, view: View, size_ms: int, first: int, last: int) -> Counts:
        def block_of(pane: tuple[int, int]) -> int | None:
            return None if pane[0] == last else pane[0] // BLOCK_PANES

        total = self._model.reference.grid.empty()
        for _, group in groupby(view.versions(size_ms, first, last), block_of):
            panes = tuple(group)
            block = (size_ms, panes)
            counts = self._blocks.get(block) or self._earlier_blocks.get(block)
            if counts is None:
                stored = view.counts(size_ms, panes[0][0], panes[-1][0])
                counts = sum(stored, next(stored))
            self._blocks[block] = counts
            total += counts
        return total
