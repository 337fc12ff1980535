"""Run the demo in one process: the portfolio, a broker, the monitor and the terminal."""

import tempfile
import time
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from pathlib import Path

import yaml
from rich.console import Group, RenderableType
from rich.live import Live
from rich.text import Text

from streamdrift.config.fields import Address
from streamdrift.core.report.monitor import MonitorReport
from streamdrift.core.values.times import DAY, date_of
from streamdrift.demo import script
from streamdrift.demo.direct import DirectClient
from streamdrift.demo.script import ACT_DAYS, SCRIPT
from streamdrift.inputs.kafka.choose import has_librdkafka
from streamdrift.inputs.kafka.client import Client
from streamdrift.models import load
from streamdrift.monitor.supervisor import Monitor, clock_ms, running
from streamdrift.outputs.terminal import console, drift_table

MAX_WAIT_S = 30  # the longest that an act's end waits for the monitor


def play(listen: Address, seconds: int) -> None:
    """Start a monitor, and play the whole script through it in about this many seconds."""
    connect, first_day = _client_factory(), clock_ms() // DAY - script.SCRIPT_DAYS
    client = connect()
    with tempfile.TemporaryDirectory(prefix="streamdrift-demo-") as folder:
        config, models = load(_write_config(Path(folder), listen, seconds))
        with running(config, models, lambda *_: connect()) as monitor:
            print(f"A simulated loan book, sent to the monitor through {client.name}.")
            print(f"Open the status page: http://{monitor.address}/", flush=True)
            started = time.monotonic()
            for act in range(len(SCRIPT)):
                ends_s = started + (act + 1) * seconds / len(SCRIPT)
                _play_act(first_day, act * ACT_DAYS, ends_s, client, monitor)


def _client_factory() -> Callable[[], Client]:
    """Return what makes clients: of an embedded broker if librdkafka is there, or of a queue."""
    if not has_librdkafka():
        return partial(DirectClient, defaultdict(list))
    from streamdrift.demo.embedded import EmbeddedClient, start_broker

    return partial(EmbeddedClient, start_broker())


def _play_act(first_day: int, start: int, ends_s: float, client: Client, monitor: Monitor) -> None:
    """Send one act's days at an even pace, and wait until the monitor has evaluated the last."""

    def scene() -> RenderableType:
        return _scene(first_day, day, monitor.reports()[0])

    day, stop = start, start + ACT_DAYS
    with Live(console=console(), get_renderable=scene, refresh_per_second=3) as live:
        for day in range(start, stop):
            for topic, messages in script.messages(first_day, day):
                client.send(topic, messages)
            time.sleep(max(0, ends_s - time.monotonic()) / (stop - day))
        deadline = time.monotonic() + MAX_WAIT_S
        while not _evaluated(monitor.reports()[0], first_day + day) and time.monotonic() < deadline:
            time.sleep(0.05)
    if not live.console.is_terminal:
        print(flush=True)


def _evaluated(report: MonitorReport, today: int) -> bool:
    """Tell whether the report includes today's scores and the last batch of defaults."""
    before_report = (today - script.HORIZON_DAYS - script.REPORT_DAYS) * DAY
    matured = report.cohort and report.cohort.end_ms
    return report.last_event_ms == today * DAY and (matured or 0) > before_report


def _write_config(folder: Path, listen: Address, seconds: int) -> Path:
    """Write a baseline and a config, as a user would, and return the config's path."""
    script.write_baseline(folder / "baseline.json")
    config = {
        "version": 1,
        "kafka": {"bootstrap_servers": "unused"},  # the demo brings its own client
        "listen": str(listen),
        "interval": f"{min(max(seconds * 2, 100), 1000)}ms",
        "models": [script.MODEL | {"baseline": "baseline.json"}],
    }
    path = folder / "config.yaml"
    path.write_text(yaml.safe_dump(config))
    return path


def _scene(first_day: int, day: int, report: MonitorReport) -> RenderableType:
    act = script.act_on(day)
    title = Text(f"\nAct {SCRIPT.index(act) + 1} of {len(SCRIPT)}: {act.title}", "bold")
    when = f"  {date_of(first_day + day)}, day {day % ACT_DAYS + 1} of {ACT_DAYS}"
    title.append(when, "not bold dim")
    return Group(title, Text(act.story + "\n"), drift_table(report))
