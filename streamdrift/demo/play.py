"""The demo in one process: the book, a broker, the monitor and the terminal."""

import tempfile
from pathlib import Path

import numpy as np
import yaml
from rich.console import Group, RenderableType
from rich.live import Live
from rich.text import Text

from streamdrift.api.model import load
from streamdrift.config import Address
from streamdrift.demo.direct import DirectClient
from streamdrift.demo.script import SCRIPT, SEED, TOPIC, Act, perform, write_baseline
from streamdrift.inputs.kafka.choose import has_librdkafka
from streamdrift.inputs.kafka.client import Client
from streamdrift.outputs.terminal import console, drift_table
from streamdrift.service.monitor import Monitor, running


def play(listen: Address, seconds: int) -> None:
    rng = np.random.default_rng(SEED)
    client = _client()
    with tempfile.TemporaryDirectory(prefix="streamdrift-demo-") as folder:
        config, models = load(_set_up(Path(folder), rng, listen, seconds))
        with running(config, models, lambda *_: client) as monitor:
            print(f"A simulated loan book, sent to the monitor through {client.name}.")
            print(f"Open the status page: http://{monitor.address}/", flush=True)
            for act in SCRIPT:
                _perform(act, seconds / len(SCRIPT), rng, client, monitor)


def _client() -> Client:
    if not has_librdkafka():
        return DirectClient()
    from streamdrift.demo.embedded import EmbeddedClient

    return EmbeddedClient(TOPIC)


def _perform(
    act: Act, seconds: float, rng: np.random.Generator, client: Client, monitor: Monitor
) -> None:
    with Live(console=console(), auto_refresh=False) as live:
        for messages, seconds_left in perform(act, seconds, rng):
            client.send(TOPIC, messages)
            live.update(_scene(act, seconds_left, monitor), refresh=True)
    if not live.console.is_terminal:
        print(flush=True)


def _set_up(folder: Path, rng: np.random.Generator, listen: Address, seconds: int) -> Path:
    """A baseline and a config, as a user would make them. Windows scale with the script."""
    write_baseline(rng, folder / "baseline.json")
    short = max(1, seconds // 18)
    model = {"name": "behaviour", "topic": TOPIC, "baseline": "baseline.json"}
    config = {
        "version": 1,
        "kafka": {"bootstrap_servers": "unused"},  # the demo brings its own client
        "listen": str(listen),
        "interval": f"{min(max(seconds * 10, 200), 1000)}ms",
        "models": [model | {"windows": [f"{short}s", f"{3 * short}s"]}],
    }
    path = folder / "config.yaml"
    path.write_text(yaml.safe_dump(config))
    return path


def _scene(act: Act, seconds_left: int, monitor: Monitor) -> RenderableType:
    (snapshot,) = monitor.snapshots()
    title = Text(f"\nAct {SCRIPT.index(act) + 1} of {len(SCRIPT)}: {act.title}", "bold")
    if seconds_left:
        title.append(f"  {seconds_left} s left", "not bold dim")
    return Group(title, Text(act.story + "\n"), drift_table(snapshot))
