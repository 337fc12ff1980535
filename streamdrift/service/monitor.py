"""The process: a thread for each topic of each model, and the HTTP server."""

import logging
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from functools import partial

from streamdrift.api.model import Model
from streamdrift.config.fields import Address
from streamdrift.config.root import Config
from streamdrift.core.snapshot import Snapshot
from streamdrift.core.times import MINUTE
from streamdrift.inputs.kafka.choose import make_client
from streamdrift.inputs.kafka.client import Client
from streamdrift.outputs.http import listen, serving
from streamdrift.outputs.routes import Routes
from streamdrift.service.loop import Loop
from streamdrift.service.pipeline import Pipeline
from streamdrift.store.database import Database

log = logging.getLogger("streamdrift")

STUCK_MS = 2 * MINUTE


def clock_ms() -> int:
    return time.time_ns() // 1_000_000


def kafka_client(config: Config, model: Model) -> Client:
    group = f"{config.kafka.group}.{model.config.name}"
    return make_client(config.kafka.client, config.kafka.bootstrap_servers, group)


@dataclass(frozen=True)
class Monitor:
    address: Address
    pipelines: Sequence[Pipeline]

    def snapshots(self) -> list[Snapshot]:
        return [pipeline.snapshot for pipeline in self.pipelines]

    @property
    def loops(self) -> list[Loop]:
        return [loop for each in self.pipelines for loop in (each, *each.label_loops)]

    def turning(self) -> bool:
        return all(clock_ms() - loop.turned_ms < STUCK_MS for loop in self.loops)


@contextmanager
def running(
    config: Config,
    models: Sequence[Model],
    connect: Callable[[Config, Model], Client] = kafka_client,
) -> Iterator[Monitor]:
    """Run until the block ends. Whatever is wrong at the start raises; later trouble is retried."""
    with ExitStack() as stack:
        listener = stack.enter_context(listen(config.listen))

        def client_of(model: Model) -> Client:
            return stack.enter_context(closing(connect(config, model)))

        for model in models:  # before the state database is made
            with closing(connect(config, model)) as client:
                for topic in model.config.topics:
                    client.describe(topic)
        database = stack.enter_context(closing(Database.at(config.state)))
        database.set_up()
        pipelines = [
            Pipeline(model, partial(client_of, model), database, config.interval.ms, clock_ms)
            for model in models
        ]
        monitor = Monitor(Address(config.listen.host, listener.getsockname()[1]), pipelines)
        stack.enter_context(serving(listener, Routes(monitor.snapshots, monitor.turning)))

        stop = threading.Event()
        for model in models:
            topics = " and ".join(model.config.topics)
            log.info("%s: reading %s with %s.", model.config.name, topics, client.name)
        for loop in monitor.loops:
            thread = threading.Thread(target=_repeat, args=(loop, stop))
            thread.start()
            stack.callback(thread.join)
        stack.callback(stop.set)
        yield monitor


def _repeat(loop: Loop, stop: threading.Event) -> None:
    while not stop.wait(loop.step()):
        pass
    loop.finish()
