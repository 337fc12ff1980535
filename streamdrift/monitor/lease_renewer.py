"""Keep the leases renewed, on a thread of its own so that a slow step loses none."""

import logging
from collections.abc import Callable, Sequence
from contextlib import suppress

from streamdrift.core.values.times import SECOND
from streamdrift.errors import StackLog
from streamdrift.monitor.loop import TopicLoop
from streamdrift.store.database import StoreError

log = logging.getLogger("streamdrift")

RENEW_S = 1
MAX_UNHEALTHY_MS = 45 * SECOND  # a loop that is stuck or failing for so long gives up its lease


class LeaseRenewer:
    """Renews each model's lease every second. The loops report a store that fails."""

    def __init__(self, loops: Sequence[TopicLoop], clock_ms: Callable[[], int]) -> None:
        self._loops, self._clock_ms = loops, clock_ms
        self._stacks = StackLog("Lease renewal", log.error)

    def step(self) -> float:
        for loop in self._loops:
            try:
                loop.lease.renew(healthy=self._clock_ms() - loop.last_success_ms < MAX_UNHEALTHY_MS)
            except Exception as error:
                self._stacks.log_once(error)
        return RENEW_S

    def finish(self) -> None:
        with suppress(StoreError):
            for loop in self._loops:
                loop.lease.release()
