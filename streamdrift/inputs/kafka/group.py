"""Membership of a consumer group, used only to learn which partitions are this replica's.

The member fetches nothing, and has a thread of its own. So a reader can fail and start again as
often as it must without a rebalance, and a slow one delays nobody else's.
"""

import logging
import threading
import time
from collections.abc import Callable, Iterable
from contextlib import closing
from typing import Protocol

from streamdrift.errors import StackLog, StreamdriftError, explained
from streamdrift.inputs.kafka.client import Offsets

log = logging.getLogger("streamdrift")

SESSION_MS = 10_000  # after so long without a heartbeat, the others take a member's partitions
HEARTBEAT_MS = 1000
METADATA_MS = 5000  # the group learns of added partitions no sooner
UNASKED_S = 45
_POLL_S = 0.5
_RETRY_S = 2

Assigned = Callable[[Iterable[int]], None]


class Subscription(Protocol):
    """A client's subscription. It tells each new assignment, and an empty one when it is lost."""

    def poll(self, timeout_s: float) -> None: ...

    def report(self, offsets: Offsets) -> None: ...

    def close(self) -> None: ...


class GroupMember:
    def __init__(self, subscribe: Callable[[Assigned], Subscription]) -> None:
        self._subscribe, self._stop = subscribe, threading.Event()
        self._share: frozenset[int] = frozenset()
        self._unreported: Offsets = {}
        self._trouble, self._asked_s = "", time.monotonic()
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()

    def share(self) -> frozenset[int]:
        """A replica that stops asking, because it is stuck or cut off, leaves until it asks."""
        self._asked_s = time.monotonic()
        if trouble := self._trouble:
            raise StreamdriftError(trouble)
        return self._share

    def report(self, offsets: Offsets) -> None:
        """Only a member may commit to a group that has any."""
        self._unreported = offsets

    def _wanted(self) -> bool:
        return not self._stop.is_set() and time.monotonic() - self._asked_s < UNASKED_S

    def _assigned(self, partitions: Iterable[int]) -> None:
        self._share, self._trouble = frozenset(partitions), ""

    def _run(self) -> None:
        stacks = StackLog("Consumer group", log.error)
        while not self._stop.is_set():
            if self._wanted():
                try:
                    self._take_part()
                except Exception as error:
                    stacks.log_once(error)
                    self._trouble = explained(error)
                self._share = frozenset()
            self._stop.wait(_RETRY_S)

    def _take_part(self) -> None:
        with closing(self._subscribe(self._assigned)) as subscription:
            reported = self._unreported
            while self._wanted():
                subscription.poll(_POLL_S)
                if self._unreported is not reported:
                    subscription.report(reported := self._unreported)

    def close(self) -> None:
        """Leave the group, but do not wait for a broker that is not there."""
        if not self._stop.is_set():
            self._stop.set()
            self._thread.join(3)


JoinGroup = Callable[
    [str, str], GroupMember
]  # given a topic, and an ending for the name of the group
