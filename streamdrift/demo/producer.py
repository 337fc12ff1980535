"""Play the demo's script into a real broker, over and over. Docker Compose runs this.

python -m streamdrift.demo.producer HOST:PORT BASELINE_FILE SECONDS_PER_ACT

The calendar starts years ago, and slows to real time when it reaches today. A file beside the
baseline keeps its place across restarts.
"""

import signal
import sys
import time
from contextlib import closing, suppress
from itertools import count
from pathlib import Path

from streamdrift.core.values.times import DAY
from streamdrift.demo import script
from streamdrift.inputs.kafka.choose import make_client
from streamdrift.monitor.supervisor import clock_ms
from streamdrift.outputs.saving import save

PLAYS = 10  # how many times the script runs before its calendar reaches today


def produce(servers: str, baseline: Path, act_seconds: float) -> None:
    """Create the topics and the baseline, then send one day of the script after another."""
    position_file = baseline.with_name("calendar.txt")
    first_day, start = clock_ms() // DAY - PLAYS * script.SCRIPT_DAYS, 0
    if position_file.exists():
        first_day, start = map(int, position_file.read_text().split())
    with closing(make_client("auto", [servers], "unused")) as client:
        for topic in (script.SCORES, script.OUTCOMES):
            client.send(topic, [])
        script.write_baseline(baseline)  # only now do the topics exist, so the monitor may start
        for day in count(start):
            day_end_s = (first_day + day + 1) * 86_400
            due = max(time.time() + act_seconds / script.ACT_DAYS, day_end_s)
            if day % script.ACT_DAYS == 0:
                print(script.act_on(day).title, flush=True)
            for topic, messages in script.messages(first_day, day):
                client.send(topic, messages)
            save(f"{first_day} {day + 1}", position_file)
            time.sleep(max(0, due - time.time()))


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt):
        produce(sys.argv[1], Path(sys.argv[2]), float(sys.argv[3]))
