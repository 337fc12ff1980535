"""The commands that run or try the monitor."""

import logging
import re
import signal
import sys
import time
from contextlib import closing, suppress
from typing import Annotated

from typer import Option

from streamdrift.cli.options import ConfigFile
from streamdrift.errors import InputError, parsed, printable

log = logging.getLogger("streamdrift")


class _Formatter(logging.Formatter):
    """Escapes control characters, so that a name from a message cannot drive the terminal."""

    def format(self, record: logging.LogRecord) -> str:
        return printable(super().format(record))


def run(config_file: ConfigFile) -> None:
    """Run the monitor, until SIGTERM or Ctrl-C."""
    handler = logging.StreamHandler()
    handler.setFormatter(_Formatter("%(asctime)s %(levelname)s %(message)s"))
    logging.basicConfig(handlers=[handler])
    log.setLevel(logging.INFO)
    with suppress(KeyboardInterrupt):
        from streamdrift.models import load
        from streamdrift.monitor.supervisor import running

        with running(*load(config_file)) as monitor:
            try:
                log.info("Serving the status page and /metrics on http://%s/", monitor.address)
                while True:
                    time.sleep(3600)
            finally:
                for number in (signal.SIGINT, signal.SIGTERM):
                    signal.signal(number, signal.SIG_DFL)  # a second one ends it at once, safely
    log.info("Stopped.")


def check(config_file: ConfigFile) -> None:
    """Check the config, baselines, broker, topics and newest messages."""
    from streamdrift.core.report.wording import counted
    from streamdrift.models import load
    from streamdrift.monitor.check import check_model
    from streamdrift.monitor.supervisor import kafka_client
    from streamdrift.outputs.terminal import console, rules_table
    from streamdrift.store.database import Database

    def passed(text: str) -> None:
        print(printable(f"ok  {text}"), flush=True)

    config, models = load(config_file)
    passed(f"config {config_file}")
    with closing(Database.at(config.state)) as database:
        stored_version = database.verify()
        database.check_integrity()
    passed(f"state {config.state}{'' if stored_version else ' will be created'}")

    problems = []
    for model in models:
        name, reference = model.config.name, model.reference
        passed(
            f"{name}: baseline {reference.fingerprint[:12]}, {len(reference.reported)} features, "
            f"windows {', '.join(window.text for window in model.config.windows)}"
        )
        with closing(kafka_client(config, model)) as client:
            checks = check_model(model, client)
        for found in checks:
            partitions = counted(len(found.topic.end), "partition")
            passed(f"{name}: topic {found.topic.name}, {partitions}, read with {client.name}")
            problems += [f"{name}: {problem}" for problem in found.problems]
            if not found.sampled:
                passed(f"{name}: the topic is empty, so no message was checked")
            elif not found.problems:
                left_out = {"filtered": found.filtered, **found.rejected}
                others = "".join(f", {n:,} {reason}" for reason, n in left_out.items() if n)
                newest = f"of the newest {found.sampled:,} messages"
                passed(f"{name}: {newest}, {found.counted:,} count{others}")
        console().print("", rules_table(reference, model.rulebook), "")
    if problems:
        raise InputError("\n".join(problems))


def rules(
    config_file: ConfigFile,
    url: Annotated[
        str | None,
        Option("--url", metavar="URL", help="Where people reach the monitor. Default: `listen`."),
    ] = None,
) -> None:
    """Print the Prometheus rule file."""
    from streamdrift.models import load_config
    from streamdrift.outputs.prometheus.rules import rule_file

    config = load_config(config_file)
    if url and not re.fullmatch(r"https?://[^\s{}]+", url):
        raise InputError(f"--url: {url!r} is not an http or https address.")
    url = (url or f"http://{config.listen}").rstrip("/")
    sys.stdout.buffer.write(rule_file(config, url).encode())


def demo(
    listen: Annotated[str, Option(metavar="HOST:PORT", help="Where to serve.")] = "127.0.0.1:9731",
    seconds: Annotated[
        int, Option(min=1, max=3600, metavar="N", help="The script's length.")
    ] = 180,
) -> None:
    """Watch a simulated loan book drift. Needs no set-up."""
    with suppress(KeyboardInterrupt):
        from streamdrift.config.fields import Address
        from streamdrift.demo.play import play

        play(parsed("--listen", Address.parse, listen), seconds)
