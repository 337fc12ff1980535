"""The installed command, as a user runs it."""

import contextlib
import json
import subprocess
import sys
import urllib.error
import urllib.request

import yaml

from streamdrift.models import load
from streamdrift.monitor.supervisor import running
from tests.servers.process import end, free_port, listening, wait_for

COMMAND = (sys.executable, "-m", "streamdrift")
QUICK_GROUP = {"properties": {"session.timeout.ms": 3000, "heartbeat.interval.ms": 500}}


def streamdrift(*arguments, code=0, command=COMMAND, **how):
    done = subprocess.run([*command, *map(str, arguments)], capture_output=True, text=True, **how)
    assert done.returncode == code, done.stdout + done.stderr
    assert "Traceback" not in done.stderr
    return done


def fetch(port, path, method="GET"):
    request = urllib.request.Request(f"http://127.0.0.1:{port}{path}", method=method)
    try:
        with urllib.request.urlopen(request, timeout=60) as response:
            return response.status, response.read().decode()
    except urllib.error.HTTPError as error:
        return error.code, error.read().decode()


class Monitor:
    """`streamdrift run` in a folder that holds baseline.json."""

    def __init__(
        self,
        folder,
        servers,
        models,
        client="auto",
        command=COMMAND,
        replica="",
        kafka=(),
        **settings,
    ):
        self.port, self.command = free_port(), command
        self.config, self.log = folder / f"config{replica}.yaml", folder / f"monitor{replica}.log"
        config = {
            "version": 1,
            "kafka": {"bootstrap_servers": servers, "client": client, **dict(kafka)},
            "listen": f"127.0.0.1:{self.port}",
            "interval": "200ms",
            "models": [{"name": "m", "baseline": "baseline.json"} | each for each in models],
        }
        self.config.write_text(yaml.safe_dump(config | settings))

    def launch(self):
        with self.log.open("a") as log:
            command = [*self.command, "run", "-c", self.config]
            self.process = subprocess.Popen(command, stderr=log, cwd=self.config.parent)

    def start(self):
        self.launch()
        self.wait_until_ready()

    def wait_until_ready(self):
        wait_for(lambda: self._alive() and listening(self.port))
        wait_for(lambda: self._alive() and fetch(self.port, "/readyz")[0] == 200)

    def kill(self):
        self.process.kill()
        self.process.wait()

    def _alive(self):
        assert self.process.poll() is None, self.log.read_text()
        return True

    @contextlib.contextmanager
    def running(self):
        try:
            self.start()
            yield self
        finally:
            end(self.process)

    @contextlib.contextmanager
    def embedded(self):
        """The same in the test's own process, which is quicker."""
        with running(*load(self.config)):
            yield self

    def status(self, model=0):
        return json.loads(fetch(self.port, "/api/v1/status")[1])["models"][model]

    def until(self, condition, model=0):
        return wait_for(lambda: condition(status := self.status(model)) and status)

    def counted(self, events, model=0):
        """The status, once the longest window holds exactly that many events."""
        status = self.until(lambda s: s["windows"][-1]["window_events"] >= events, model)
        assert status["windows"][-1]["window_events"] == events
        return status
