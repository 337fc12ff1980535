"""Run the monitor's process: a thread for each topic of each model, and the HTTP server."""

import logging
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from functools import partial

from streamdrift.config.fields import Address
from streamdrift.config.root import Config
from streamdrift.core.report.monitor import MonitorReport
from streamdrift.errors import StreamdriftError
from streamdrift.inputs.kafka.choose import client_for
from streamdrift.inputs.kafka.client import Client
from streamdrift.inputs.kafka.group import GroupMember
from streamdrift.models import ConfiguredModel
from streamdrift.monitor.lease_renewer import LeaseRenewer
from streamdrift.monitor.loop import TopicLoop
from streamdrift.monitor.model_loop import MAX_STEP_MS, ModelLoop
from streamdrift.outputs.http import listen, serving
from streamdrift.outputs.routes import Routes
from streamdrift.store.database import Database, StoreError
from streamdrift.store.offsets import topics_read

log = logging.getLogger("streamdrift")

MAX_CHECKED_BYTES = 256 << 20  # a larger file would delay the start


def clock_ms() -> int:
    return time.time_ns() // 1_000_000


def kafka_client(config: Config, model: ConfiguredModel) -> Client:
    return client_for(config.kafka, _group(config, model))


def _group(config: Config, model: ConfiguredModel) -> str:
    return f"{config.kafka.group}.{model.config.name}"


@dataclass(frozen=True)
class Monitor:
    """A running monitor: the address that it serves on, and its loops."""

    address: Address
    model_loops: Sequence[ModelLoop]
    clock_ms: Callable[[], int]

    def reports(self) -> list[MonitorReport]:
        return [model_loop.served_report() for model_loop in self.model_loops]

    @property
    def loops(self) -> list[TopicLoop]:
        return [loop for each in self.model_loops for loop in (each, *each.label_loops)]

    def is_live(self) -> bool:
        """Tell whether no loop is stuck. A loop that fails and retries is still live."""
        return all(self.clock_ms() - loop.last_step_ms < MAX_STEP_MS for loop in self.loops)


@contextmanager
def running(
    config: Config,
    models: Sequence[ConfiguredModel],
    connect: Callable[[Config, ConfiguredModel], Client] = kafka_client,
    clock_ms: Callable[[], int] = clock_ms,
) -> Iterator[Monitor]:
    """Run until the block ends. A mistake at the start raises; later trouble is retried."""
    with ExitStack() as stack:
        database = stack.enter_context(closing(Database.at(config.state)))
        database.claim()
        listener = stack.enter_context(listen(config.listen))
        database.check_integrity(MAX_CHECKED_BYTES)
        _find_topics(models, partial(connect, config), database)
        database.set_up()

        def model_loop(model: ConfiguredModel) -> ModelLoop:
            def client() -> Client:
                return stack.enter_context(closing(connect(config, model)))

            def member(topic: str, suffix: str) -> GroupMember:
                kafka = client_for(config.kafka, _group(config, model) + suffix)
                return stack.enter_context(
                    closing(GroupMember.open(partial(kafka.subscribe, topic)))
                )

            join = member if database.shared else None
            return ModelLoop.open(model, client, database, config.interval.ms, clock_ms, join)

        model_loops = list(map(model_loop, models))
        if all(each.failure for each in model_loops):
            raise StoreError(model_loops[0].failure)
        address = Address(config.listen.host, listener.getsockname()[1])
        monitor = Monitor(address, model_loops, clock_ms)
        stack.enter_context(serving(listener, Routes(monitor.reports, monitor.is_live)))

        for model in models:
            topics = " and ".join(model.config.topics)
            name = connect(config, model).name
            log.info("%s: reading %s with %s.", model.config.name, topics, name)
        stack.enter_context(_in_threads([LeaseRenewer(model_loops, clock_ms)]))  # the last to stop
        stack.enter_context(_in_threads(monitor.loops))
        yield monitor


def _find_topics(
    models: Sequence[ConfiguredModel],
    connect: Callable[[ConfiguredModel], Client],
    database: Database,
) -> None:
    """Raise if no topic answers, or if one that has never been read does not.

    Trouble with a topic that used to work must not keep the other models from starting.
    """

    def failure(model: ConfiguredModel, topic: str) -> StreamdriftError | None:
        try:
            with closing(connect(model)) as client:
                client.describe(topic)
        except StreamdriftError as error:
            return error
        return None

    with ThreadPoolExecutor(16) as pool:
        futures = {
            (model.config.name, topic): pool.submit(failure, model, topic)
            for model in models
            for topic in model.config.topics
        }
    failures = {key: error for key, answer in futures.items() if (error := answer.result())}
    if failures:
        some_reachable = len(failures) < len(futures)
        known = topics_read(database) if some_reachable and database.verify() else set()
        never_read = [error for key, error in failures.items() if key not in known]
        if never_read:
            raise never_read[0]


@contextmanager
def _in_threads(loops: Sequence[TopicLoop | LeaseRenewer]) -> Iterator[None]:
    """Step each loop in a thread of its own until the block ends, and then finish it."""

    def repeat(loop: TopicLoop | LeaseRenewer) -> None:
        while not stop.wait(loop.step()):
            pass
        loop.finish()

    stop = threading.Event()
    with ExitStack() as stack:
        for loop in loops:
            thread = threading.Thread(target=repeat, args=(loop,))
            thread.start()
            stack.callback(thread.join)
        stack.callback(stop.set)
        yield
