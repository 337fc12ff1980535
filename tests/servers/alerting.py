"""Prometheus and Alertmanager on the shipped configs, with loopback addresses and short waits."""

import contextlib
import json
import subprocess
import threading
import urllib.parse
import urllib.request
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import yaml

from streamdrift.outputs.prometheus.catalogue import CATALOGUE
from tests.servers.process import end, free_port, listening, wait_for
from tests.support.commands import fetch, streamdrift

CONFIG = Path(__file__).parents[2] / "config"

# Labels that a target may have, as from its pod, with the names of the monitor's and the alerts'.
COLLIDING_LABELS = {label: "pod" for metric in CATALOGUE for label in metric.labels} | {
    "tier": "backend",
    "severity": "info",
    "reason": "label_of_pod",
}


class Stack:
    def __init__(self):
        self.prometheus, self.alertmanager = free_port(), free_port()
        self.received = {"/pager": [], "/post-loan-warning": []}

    def query(self, expression):
        code, body = fetch(self.prometheus, f"/api/v1/query?query={urllib.parse.quote(expression)}")
        assert code == 200, body
        return json.loads(body)["data"]["result"]

    def post_alerts(self, *label_sets):
        """Send alerts straight to Alertmanager, as another rule file would."""
        body = json.dumps([{"labels": labels} for labels in label_sets]).encode()
        url = f"http://127.0.0.1:{self.alertmanager}/api/v2/alerts"
        request = urllib.request.Request(url, body, {"Content-Type": "application/json"})
        urllib.request.urlopen(request, timeout=60).close()


def _webhook(stack):
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"]))
            stack.received[self.path].append(json.loads(body))
            self.send_response(200)
            self.end_headers()

        def log_message(self, *_):
            pass

    return HTTPServer(("127.0.0.1", 0), Handler)


def _write_configs(stack, folder, monitors, webhook_port, target_labels, job):
    (folder / "rules.yml").write_text(streamdrift("rules", "-c", monitors[0].config).stdout)
    prometheus = yaml.safe_load((CONFIG / "prometheus.yml").read_text())
    prometheus["global"] = {"scrape_interval": "500ms", "evaluation_interval": "500ms"}
    for section, ports in [
        (prometheus["scrape_configs"], [each.port for each in monitors]),
        (prometheus["alerting"]["alertmanagers"], [stack.alertmanager]),
    ]:
        section[0]["static_configs"] = [{"targets": [f"127.0.0.1:{port}" for port in ports]}]
    prometheus["scrape_configs"][0]["static_configs"][0]["labels"] = dict(target_labels)
    prometheus["scrape_configs"][0] |= job
    (folder / "prometheus.yml").write_text(yaml.safe_dump(prometheus))

    alertmanager = yaml.safe_load((CONFIG / "alertmanager.yml").read_text())
    alertmanager["route"] |= {"group_wait": "3s", "group_interval": "1s"}
    for receiver in alertmanager["receivers"][1:]:
        receiver["webhook_configs"] = [
            {"url": f"http://127.0.0.1:{webhook_port}/{receiver['name']}"}
        ]
    (folder / "alertmanager.yml").write_text(yaml.safe_dump(alertmanager))


@contextlib.contextmanager
def running_stack(program, folder, *monitors, target_labels=(), **job):
    """`job` holds settings that replace those of the shipped scrape job."""
    stack = Stack()
    commands = {
        stack.alertmanager: [
            program("prometheus-alertmanager"),
            *("--config.file=alertmanager.yml", "--storage.path=am", "--cluster.listen-address="),
        ],
        stack.prometheus: [
            program("prometheus"),
            *("--config.file=prometheus.yml", "--storage.tsdb.path=tsdb"),
            "--rules.alert.resend-delay=1s",
        ],
    }
    with contextlib.ExitStack() as cleanup:
        webhook = cleanup.enter_context(_webhook(stack))
        threading.Thread(target=webhook.serve_forever, daemon=True).start()
        cleanup.callback(webhook.shutdown)
        _write_configs(stack, folder, monitors, webhook.server_port, target_labels, job)
        log = cleanup.enter_context((folder / "servers.log").open("w"))
        for port, command in commands.items():
            address = f"--web.listen-address=127.0.0.1:{port}"
            cleanup.callback(end, subprocess.Popen([*command, address], cwd=folder, stderr=log))
            wait_for(lambda port=port: listening(port) and fetch(port, "/-/ready")[0] == 200)
        wait_for(lambda: "127.0.0.1" in fetch(stack.prometheus, "/api/v1/alertmanagers")[1])
        wait_for(lambda: stack.query("up"))
        yield stack
