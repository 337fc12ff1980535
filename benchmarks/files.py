"""CPU time and peak memory of the file commands, on 50 features with an id, a time and a label.

python -m benchmarks.files [--rows N...] [--formats csv parquet jsonl xlsx] [--commands NAME...]
"""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.ingest import table, with_roles
from streamdrift.core.baseline.compiled import CompiledBaseline
from streamdrift.inputs.baseline_file import read_baseline
from streamdrift.inputs.files.as_messages import table_events
from tests.support.rig import Rig

ROLES = ["--score", "feature_002", "--label", "bad", "--id", "loan", "--time", "at"]
CONFIG = """\
version: 1
kafka: {bootstrap_servers: unused}
models: [{name: m, topic: t, baseline: baseline.json}]
"""
CHUNK = 100_000

# A child's peak memory starts from its parent's, so a small process starts the command.
MEASURED = """\
import resource, subprocess, sys
command = [sys.executable, "-m", "streamdrift", *sys.argv[1:]]
subprocess.run(command, stdout=subprocess.DEVNULL, check=True)
used = resource.getrusage(resource.RUSAGE_CHILDREN)
print(f"{used.ru_utime + used.ru_stime:.1f} CPU s, {used.ru_maxrss >> 10} MB")
"""


def loans(rng, first, size, rows):
    """In order of time, over two years."""
    frame = with_roles(table(rng, size, 50), first, rows, "backfill")
    return frame.with_columns(bad=(rng.random(size) < frame["feature_002"].to_numpy() / 5) * 1)


def write(folder, rows, formats):
    rng, parts = np.random.default_rng(1), []
    for first in range(0, rows, CHUNK):
        parts.append(folder / f"{first}.arrow")
        loans(rng, first, min(CHUNK, rows - first), rows).write_ipc(parts[-1])
    for suffix in formats:
        scan, path = pl.scan_ipc(parts), folder / f"rows.{suffix}"
        if suffix == "xlsx":
            scan.collect().write_excel(path)
        else:
            getattr(scan, f"sink_{suffix.replace('jsonl', 'ndjson')}")(path)
    for part in parts:
        part.unlink()


def fill_state(folder):
    """A report reads days, so its cost does not depend on how many events they hold."""
    rig = Rig(
        folder, CompiledBaseline.of(*read_baseline(folder / "baseline.json")), windows=["30d"]
    )
    rig.send(table_events(loans(np.random.default_rng(2), 0, CHUNK, CHUNK)))
    rig.drain()


def main():
    commands = {
        "baseline": ["baseline", *ROLES],
        "compare": ["compare", "--by", "month", "baseline.json"],
        "replay": ["replay", "-c", "config.yaml"],
        "report": ["report", "-c", "config.yaml", "--html", "pack.html"],
    }
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rows", type=int, nargs="+", default=[1000, 100_000, 10**6, 10**7])
    parser.add_argument("--formats", nargs="+", default=["csv", "parquet"])
    parser.add_argument("--commands", nargs="+", default=["compare"], choices=list(commands)[1:])
    asked = parser.parse_args()
    for rows in asked.rows:
        with tempfile.TemporaryDirectory() as name:
            write(folder := Path(name), rows, asked.formats)
            (folder / "config.yaml").write_text(CONFIG)
            for suffix in asked.formats:
                for command in ("baseline", *asked.commands):
                    if command == "report":
                        fill_state(folder)
                    data = [f"rows.{suffix}"] * (command != "report")
                    line = [sys.executable, "-c", MEASURED, *commands[command], *data]
                    used = subprocess.check_output(line, cwd=folder, text=True).strip()
                    print(f"{command}, {rows:,} rows of {suffix}: {used}", flush=True)


if __name__ == "__main__":
    main()
