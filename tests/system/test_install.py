"""The package works away from the checkout, however it was installed."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.commands import Monitor, fetch, streamdrift

ROOT = Path(__file__).parents[2]


def uv(*arguments):
    subprocess.run([sys.executable, "-m", "uv", "-q", *arguments], check=True)


@pytest.fixture(scope="module", params=["wheel", "git"])
def source(request, tmp_path_factory, program):
    if request.param == "git":
        program("git")
        return f"git+{ROOT.as_uri()}"
    folder = tmp_path_factory.mktemp("dist")
    uv("build", "--wheel", "--out-dir", folder, ROOT)
    return next(folder.glob("*.whl")).as_uri()


@pytest.mark.parametrize(
    ("extra", "client", "feed"),
    [("", "kafka-python", "a queue in memory"), ("[fast]", "librdkafka", "embedded Kafka broker")],
)
def test_demo_and_run(source, extra, client, feed, folder, topics, topic):
    environment = folder / "environment"
    uv("venv", "--python", sys.executable, environment)
    pinned = ["--constraints", ROOT / "constraints.txt"]
    uv("pip", "install", "--python", environment, *pinned, f"streamdrift{extra} @ {source}")
    command = [environment / "bin" / "streamdrift"]

    demo = streamdrift(
        "demo", "--seconds", 6, "--listen", "127.0.0.1:0", command=command, cwd=folder
    )
    assert (feed in demo.stdout, demo.stderr) == (True, "")
    *_, stable, broken = map(
        float, re.findall(r"^bureau_score +[a-z]* +(\S+)", demo.stdout, re.MULTILINE)
    )
    assert stable < 0.1 < broken

    topics.send(topic, [{"income": 0.5, "channel": "app"}] * 10)
    with Monitor(folder, topics.address, [{"topic": topic}], command=command).running() as monitor:
        assert monitor.counted(10)["windows"][0]["prediction_mean"] == pytest.approx(0.5)
        for path in ("/", "/static/page.js", "/static/plotly.min.js"):
            assert fetch(monitor.port, path)[0] == 200
    assert f"with {client}" in monitor.log.read_text()
