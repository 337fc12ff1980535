"""Keeps the leases renewed, on a thread of its own so that a slow step loses none."""

from collections.abc import Callable, Sequence
from contextlib import suppress

from streamdrift.core.times import SECOND
from streamdrift.service.loop import Loop
from streamdrift.store.database import StoreError

RENEW_S = 1
UNFIT_MS = 45 * SECOND  # a loop that is stuck or failing for so long makes way for another replica


class Keeper:
    """The loops themselves report a store that fails."""

    def __init__(self, loops: Sequence[Loop], clock_ms: Callable[[], int]) -> None:
        self._loops, self._clock_ms = loops, clock_ms

    def step(self) -> float:
        for loop in self._loops:
            with suppress(StoreError):
                loop.lease.renew(fit=self._clock_ms() - loop.worked_ms < UNFIT_MS)
        return RENEW_S

    def finish(self) -> None:
        with suppress(StoreError):
            for loop in self._loops:
                loop.lease.release()
