"""Prometheus and Alertmanager on the shipped configs, with loopback addresses and short waits."""

import contextlib
import json
import subprocess
import threading
import urllib.parse
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import yaml

from tests.servers.process import end, free_port, listening, wait_for
from tests.support.commands import fetch, streamdrift

CONFIG = Path(__file__).parents[2] / "config"


class Stack:
    def __init__(self):
        self.prometheus, self.alertmanager = free_port(), free_port()
        self.received = {"/pager": [], "/post-loan-warning": []}

    def query(self, expression):
        code, body = fetch(self.prometheus, f"/api/v1/query?query={urllib.parse.quote(expression)}")
        assert code == 200, body
        return json.loads(body)["data"]["result"]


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


def _write_configs(stack, folder, monitors, webhook_port):
    (folder / "rules.yml").write_text(streamdrift("rules", "-c", monitors[0].config).stdout)
    prometheus = yaml.safe_load((CONFIG / "prometheus.yml").read_text())
    prometheus["global"] = {"scrape_interval": "500ms", "evaluation_interval": "500ms"}
    for section, ports in [
        (prometheus["scrape_configs"], [each.port for each in monitors]),
        (prometheus["alerting"]["alertmanagers"], [stack.alertmanager]),
    ]:
        section[0]["static_configs"] = [{"targets": [f"127.0.0.1:{port}" for port in ports]}]
    (folder / "prometheus.yml").write_text(yaml.safe_dump(prometheus))

    alertmanager = yaml.safe_load((CONFIG / "alertmanager.yml").read_text())
    alertmanager["route"] |= {"group_wait": "3s", "group_interval": "1s"}
    for receiver in alertmanager["receivers"][1:]:
        receiver["webhook_configs"] = [
            {"url": f"http://127.0.0.1:{webhook_port}/{receiver['name']}"}
        ]
    (folder / "alertmanager.yml").write_text(yaml.safe_dump(alertmanager))


@contextlib.contextmanager
def running_stack(program, folder, *monitors):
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
        _write_configs(stack, folder, monitors, webhook.server_port)
        log = cleanup.enter_context((folder / "servers.log").open("w"))
        for port, command in commands.items():
            address = f"--web.listen-address=127.0.0.1:{port}"
            cleanup.callback(end, subprocess.Popen([*command, address], cwd=folder, stderr=log))
            wait_for(lambda port=port: listening(port) and fetch(port, "/-/ready")[0] == 200)
        wait_for(lambda: "127.0.0.1" in fetch(stack.prometheus, "/api/v1/alertmanagers")[1])
        wait_for(lambda: stack.query("up"))
        yield stack
