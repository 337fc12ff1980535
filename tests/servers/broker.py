"""One Apache Kafka node on loopback. `python -m tests.servers.broker [PORT]` runs it by hand."""

import contextlib
import hashlib
import os
import shutil
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.servers.process import end, free_port, listening, wait_for

POM = Path(__file__).with_name("pom.xml")
PROGRAMS = {
    "java": "Java 17 or later (apt install default-jre-headless, brew install openjdk)",
    "mvn": "Maven (apt install maven, brew install maven)",
}
SETTINGS = """
node.id=1
process.roles=broker,controller
listeners=PLAINTEXT://127.0.0.1:{port},CONTROLLER://127.0.0.1:{controller}
advertised.listeners=PLAINTEXT://127.0.0.1:{port}
controller.listener.names=CONTROLLER
controller.quorum.voters=1@127.0.0.1:{controller}
log.dirs={folder}/data
offsets.topic.replication.factor=1
offsets.topic.num.partitions=1
transaction.state.log.replication.factor=1
transaction.state.log.min.isr=1
transaction.state.log.num.partitions=1
group.initial.rebalance.delay.ms=0
group.min.session.timeout.ms=1000
log.cleaner.backoff.ms=500
log.retention.ms=-1
log.message.timestamp.after.max.ms=9223372036854775807
"""


def jars():
    version = hashlib.sha256(POM.read_bytes()).hexdigest()[:12]
    folder = POM.parents[2] / ".cache" / f"kafka-{version}"
    if not folder.exists():
        partial = folder.with_suffix(".partial")
        fetch = ["mvn", "-B", "-q", "-f", POM, "dependency:copy-dependencies"]
        subprocess.run([*fetch, f"-DoutputDirectory={partial}"], check=True)
        partial.rename(folder)
    return folder


class Broker:
    def __init__(self, folder, port=None, more=lambda broker: ""):
        """`more` gives further settings, which win."""
        self.port, self.controller, self.folder = port or free_port(), free_port(), folder
        self.address = f"127.0.0.1:{self.port}"
        self.log = folder / "kafka.log"
        self.settings = folder / "server.properties"
        self.settings.write_text(SETTINGS.format(**vars(self)) + more(self))
        self.java = ["java", "-Xmx1g", "-cp", f"{jars()}/*"]
        storage = ["kafka.tools.StorageTool", "format", "-t", "c3RyZWFtZHJpZnQtdGVzdA"]
        subprocess.run([*self.java, *storage, "-c", self.settings], check=True, capture_output=True)

    def start(self):
        with self.log.open("w") as log:
            self.process = subprocess.Popen(
                [*self.java, "kafka.Kafka", self.settings], stdout=log, stderr=log
            )
        wait_for(
            lambda: self.process.poll() is not None or "Server started" in self.log.read_text()
        )
        if self.process.poll() is not None:
            raise RuntimeError(f"Kafka did not start:\n{self.log.read_text()[-3000:]}")

    def stop(self):
        end(self.process)

    def segment(self, topic):
        """The file that holds the first partition of a small topic."""
        return self.folder / "data" / f"{topic}-0" / f"{0:020}.log"

    def crash(self, keep_bytes):
        """Die as in a power cut, which leaves only so many bytes of each of these topics."""
        self.process.kill()
        self.process.wait()
        for topic, size in keep_bytes.items():
            os.truncate(self.segment(topic), size)


@contextlib.contextmanager
def running_broker(port=None, **how):
    with tempfile.TemporaryDirectory(prefix="streamdrift-kafka-") as folder:
        broker = Broker(Path(folder), port, **how)
        try:
            broker.start()
            yield broker
        finally:
            broker.stop()


if __name__ == "__main__":
    if absent := [how for program, how in PROGRAMS.items() if not shutil.which(program)]:
        sys.exit("The broker needs " + " and ".join(absent))
    port = int(sys.argv[1]) if sys.argv[1:] else 9092
    if listening(port):
        sys.exit(f"Port {port} is in use. Choose another: make kafka PORT={port + 1}")
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with contextlib.suppress(KeyboardInterrupt), running_broker(port) as broker:
        print(f"Kafka is on {broker.address}. Ctrl-C stops it and deletes its data.", flush=True)
        broker.process.wait()
