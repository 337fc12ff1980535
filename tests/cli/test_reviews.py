import json
import os
import pty
import subprocess

import numpy as np
import polars as pl
import pytest

from tests.support.commands import COMMAND, streamdrift

ODD = "[red]\x1b[2J"
CONFIG = """\
version: 1
kafka: {bootstrap_servers: unused}
models:
  - {name: cards, topic: t, baseline: baseline.json, windows: [1d]}
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder, rng = tmp_path_factory.mktemp("reviews"), np.random.default_rng(1)
    days = np.datetime64("2026-01-29") + np.repeat(np.arange(4), 3000)
    for name, shift in (("before", 0), ("after", 0.4 * (days == days[-1]))):
        columns = {"day": days, ODD: rng.normal(size=days.size) + shift, "y": rng.random(days.size)}
        pl.DataFrame(columns).write_csv(folder / f"{name}.csv")
    streamdrift("baseline", "before.csv", "--time", "day", cwd=folder)
    (folder / "config.yaml").write_text(CONFIG)
    return folder


@pytest.mark.parametrize(
    "command", [["compare", "baseline.json", "--by", "month"], ["replay", "-c", "config.yaml"]]
)
def test_fail_on_sets_the_exit_code_and_still_gives_the_result(folder, command):
    text = streamdrift(*command, "after.csv", "--fail-on", "critical", cwd=folder)
    assert "warning" in text.stdout and r"[red]\x1b[2J" in text.stdout
    assert "\x1b" not in text.stdout and not text.stderr
    options = ["--fail-on", "warning", "--json", "--html", "pack.html"]
    done = streamdrift(*command, "after.csv", *options, code=3, cwd=folder)
    (model,) = json.loads(done.stdout)["models"]
    assert model["windows"][-1]["alerts"][0]["tier"] == "warning"
    assert model["fingerprint"] in (folder / "pack.html").read_text("utf-8")


def test_data_can_stand_in_for_a_baseline(folder):
    def windows(*baseline):
        done = streamdrift("compare", *baseline, "after.csv", "--json", cwd=folder)
        return json.loads(done.stdout)["models"][0]["windows"]

    assert windows("before.csv", "--time", "day") == windows("baseline.json")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["compare", "baseline.json", "after.csv", "--fail-on", "warn"], "Did you mean 'warning'"),
        (["compare", "baseline.json", "after.csv", "--bins", "5"], "is frozen"),
        (["compare", "baseline.json", "after.csv", "--html", "after.csv"], "one of the input"),
        (["compare", "baseline.json", "--html", "before.csv", "after.csv"], "like a data file"),
        (["compare", "baseline.json", "after.csv", "--labels", "before.csv"], "with --id"),
        (["replay", "-c", "config.yaml", "after.csv", "--model", "card"], "Did you mean 'cards'"),
        (["report", "-c", "config.yaml"], "Start `streamdrift run` first"),
    ],
)
def test_a_mistake_gets_one_message(folder, arguments, message):
    (line,) = streamdrift(*arguments, code=2, cwd=folder).stderr.splitlines()
    assert message in line


def test_a_terminal_gets_a_progress_bar_that_stays_out_of_the_output(folder):
    screen, terminal = pty.openpty()
    command = [*COMMAND, "compare", "baseline.json", "after.csv", "--json"]
    environment = os.environ | {"TERM": "xterm"}
    done = subprocess.run(
        command, cwd=folder, stdout=subprocess.PIPE, stderr=terminal, env=environment
    )
    shown = os.read(screen, 65536).decode()
    for end in (screen, terminal):
        os.close(end)
    assert "Reading after.csv" in shown
    assert json.loads(done.stdout)["models"][0]["events_total"] == 12_000
