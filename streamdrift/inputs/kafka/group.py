"""Join a consumer group, only to learn which partitions are this replica's.

The member fetches nothing, and has a thread of its own. So a reader can fail and start again as
often as it must without a rebalance, and a slow one delays nobody else's.
"""

import logging
import threading
import time
from collections.abc import Callable, Iterable
from contextlib import closing
from typing import Protocol, Self

from streamdrift.errors import StackLog, StreamdriftError, explained
from streamdrift.inputs.kafka.client import Offsets

log = logging.getLogger("streamdrift")

SESSION_MS = 10_000  # after so long without a heartbeat, the others take a member's partitions
HEARTBEAT_MS = 1000
METADATA_MS = 5000  # the group learns of added partitions no sooner
MAX_UNASKED_S = 45  # a member leaves the group if nobody asks for its assignment for this long
_POLL_S = 0.5
_RETRY_S = 2
_MAX_CLOSE_S = 3

OnAssignment = Callable[[Iterable[int]], None]


class Subscription(Protocol):
    """A client's subscription. It reports each new assignment, and an empty one if it is lost."""

    def poll(self, timeout_s: float) -> None: ...

    def report(self, offsets: Offsets) -> None: ...

    def close(self) -> None: ...


class GroupMember:
    """Keeps a subscription alive in its own thread, and subscribes again after any failure."""

    def __init__(self, subscribe: Callable[[OnAssignment], Subscription]) -> None:
        self._subscribe, self._stop = subscribe, threading.Event()
        self._assignment: frozenset[int] = frozenset()
        self._offsets: Offsets = {}
        self._error, self._last_asked_s = "", time.monotonic()
        self._thread = threading.Thread(target=self._run, daemon=True)

    @classmethod
    def open(cls, subscribe: Callable[[OnAssignment], Subscription]) -> Self:
        """Start the thread that joins the group. The first assignment comes later."""
        member = cls(subscribe)
        member._thread.start()
        return member

    def assignment(self) -> frozenset[int]:
        """Return the partitions that are assigned to this replica, or raise the last failure.

        A replica that stops asking, because it is stuck or cut off, leaves until it asks again.
        """
        self._last_asked_s = time.monotonic()
        error = self._error  # the member's thread may change it
        if error:
            raise StreamdriftError(error)
        return self._assignment

    def report(self, offsets: Offsets) -> None:
        """Have the member commit these offsets. A group with members accepts no one else's."""
        self._offsets = offsets

    def _should_be_member(self) -> bool:
        return not self._stop.is_set() and time.monotonic() - self._last_asked_s < MAX_UNASKED_S

    def _on_assignment(self, partitions: Iterable[int]) -> None:
        self._assignment, self._error = frozenset(partitions), ""

    def _run(self) -> None:
        """Stay in the group for as long as the assignment is asked for, until closed."""
        stacks = StackLog("Consumer group", log.error)
        while not self._stop.is_set():
            if self._should_be_member():
                try:
                    self._join_and_poll()
                except Exception as error:
                    stacks.log_once(error)
                    self._error = explained(error)
                self._assignment = frozenset()
            self._stop.wait(_RETRY_S)

    def _join_and_poll(self) -> None:
        with closing(self._subscribe(self._on_assignment)) as subscription:
            reported = self._offsets
            while self._should_be_member():
                subscription.poll(_POLL_S)
                if self._offsets is not reported:
                    reported = self._offsets
                    subscription.report(reported)

    def close(self) -> None:
        """Leave the group, but do not wait for a broker that is not there."""
        if not self._stop.is_set():
            self._stop.set()
            self._thread.join(_MAX_CLOSE_S)


# Given a topic, and a suffix for the name of the group.
JoinGroup = Callable[[str, str], GroupMember]
