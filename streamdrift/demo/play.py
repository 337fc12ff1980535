"""The demo's script, and the loop that plays it."""

import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import yaml
from rich.console import Group, RenderableType
from rich.live import Live
from rich.text import Text

from streamdrift.api.baseline import build_baseline, save_baseline
from streamdrift.config import Address
from streamdrift.core.recipe import Recipe
from streamdrift.demo.book import loans
from streamdrift.demo.direct import DirectClient
from streamdrift.inputs.events import table_events
from streamdrift.inputs.kafka.choose import has_librdkafka
from streamdrift.inputs.kafka.client import Client
from streamdrift.outputs.terminal import console, drift_table
from streamdrift.service.model import load
from streamdrift.service.monitor import Monitor, running

SEED = 7
TOPIC = "loan.scores"
BASELINE_LOANS = 50_000
LOANS_PER_ACT = 24_000
TICK_S = 0.2


@dataclass(frozen=True)
class Act:
    title: str
    story: str
    shift: tuple[float, float]  # at its start, and from half-way on
    bureau_outage: float = 0.0


SCRIPT = (
    Act("A stable book", "Loans look as they did in the baseline, so PSI stays near zero.", (0, 0)),
    Act(
        "The book shifts",
        "Brokers bring customers who earn less and borrow more, and the mean PD climbs.",
        (0, 1),
    ),
    Act(
        "A feed breaks",
        "Four in ten bureau look-ups fail. The mean PD even improves, but bureau_score shows it.",
        (1, 1),
        bureau_outage=0.4,
    ),
)


def play(listen: Address, seconds: int) -> None:
    rng = np.random.default_rng(SEED)
    client = _client()
    with tempfile.TemporaryDirectory(prefix="streamdrift-demo-") as folder:
        config, models = load(_set_up(Path(folder), rng, listen, seconds))
        with running(config, models, lambda *_: client) as monitor:
            print(f"A simulated loan book, sent to the monitor through {client.name}.")
            print(f"  http://{monitor.address}/metrics")
            print(f"  http://{monitor.address}/api/v1/status", flush=True)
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
    ticks, started = round(seconds / TICK_S), time.monotonic()
    per_tick = min(max(LOANS_PER_ACT // ticks, 20), 1000)
    with Live(console=console(), auto_refresh=False) as live:
        for tick in range(1, ticks + 1):
            shift = float(np.interp(tick / ticks, (0, 0.5), act.shift))
            client.send(TOPIC, table_events(loans(rng, per_tick, shift, act.bureau_outage)))
            time.sleep(max(0, started + tick * TICK_S - time.monotonic()))
            live.update(_scene(act, int((ticks - tick) * TICK_S), monitor), refresh=True)
    if not live.console.is_terminal:
        print(flush=True)


def _set_up(folder: Path, rng: np.random.Generator, listen: Address, seconds: int) -> Path:
    """A baseline and a config, as a user would make them. Windows scale with the script."""
    frozen = build_baseline(loans(rng, BASELINE_LOANS), Recipe(score="pd", id="loan_id"))
    save_baseline(frozen.baseline, folder / "baseline.json")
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
    return Group(title, Text(act.story + "\n"), drift_table(snapshot) if snapshot else Text())
