"""Record every output of one eventful history. Run this module to rewrite the golden files.

The files show that a change to the code changed nothing that users see or store. They say nothing
about whether the figures are right, which the other tests check against independent references.
"""

import hashlib
import json
import re
import tempfile
from pathlib import Path

import msgspec
import numpy as np
import polars as pl
import sqlalchemy as sa
import zstandard
from scipy.special import expit

import streamdrift as sd
from streamdrift.core.values.times import DAY
from streamdrift.models import load
from streamdrift.outputs.routes import Routes
from tests.support.modes import Modes, as_messages, command
from tests.support.rig import Rig

FOLDER = Path(__file__).parent / "expected"
START = 19_358 * DAY  # 2023-01-01
DAYS = 90
SETTINGS = {
    "windows": ["1d", "7d"],
    "labels": {"topic": "outcomes", "time": "on", "horizon": "10d", "grace": "2d", "cohort": "20d"},
    "alerts": {"rules": [{"metric": "ks_pvalue", "windows": ["7d"], "info": 1e-9, "for": "2d"}]},
}


def book(seed, size, eventful):
    """An eventful book has a shift, a broken feed, a new channel and, at last, concept drift."""
    rng = np.random.default_rng(seed)
    day = np.sort(rng.random(size)) * DAYS

    def during(first, last):
        return eventful & (first <= day) & (day < last)

    income = rng.normal(size=size) - 0.8 * during(20, 40)
    channel = np.where(
        rng.random(size) < 0.3 * during(80, 90), "web", rng.choice(["app", "bank"], size)
    )
    risk = expit(-1.8 - np.where(during(50, 90), -0.2, 0.9) * income)
    return pl.DataFrame(
        {
            "loan": np.arange(size),
            "at": START + (day * DAY).astype(int),
            "income": pl.Series(
                np.where(during(44, 46) | during(89, 90), np.nan, income.round(3)), nan_to_null=True
            ),
            "channel": channel,
            "score": expit(-1.8 - 0.9 * income).round(4),
            "bad": (rng.random(size) < risk).astype(int),
        }
    ).with_columns(on=pl.col("at") + 5 * DAY)


def steady(text, folder):
    """Remove what varies from run to run: paths, the clock, and the last digits of floats."""

    def rounded(found):
        return f"{float(found[0]):.6g}" if abs(float(found[0])) > 1e-9 else "0"

    text = re.sub(
        r"-?\d+\.\d{7,}(e-?\d+)?|-?[\d.]+e-\d+\b", rounded, text.replace(str(folder), ".")
    )
    text = re.sub(
        r"made [-\d: ]+UTC|streamdrift \d[\w.]+|\b[0-9a-f]{12}([0-9a-f]{52})?\b", "…", text
    )
    text = re.sub(r"<(script|style)>.*?</\1>| data-figure='[^']*'", "", text, flags=re.S)
    lines = (
        line.rstrip() for line in text.splitlines() if not re.match("(# .... )?process_", line)
    )
    return "\n".join(filter(None, lines)) + "\n"


def by_line(text):
    """JSON with a line for each feature, so that a difference can be found."""
    return re.sub(r'(?="\w+":\{|\{"(window|cohort|time|feature)")', "\n", text)


def described(value, name=""):
    """A stored value with its bytes as digests. Floats are left out, as their last bits vary."""
    if isinstance(value, dict):
        return {key: described(each, name if key == "data" else key) for key, each in value.items()}
    if isinstance(value, bytes):
        return len(value) if name in ("sums", "squares") else hashlib.md5(value).hexdigest()[:8]
    return value


def stored(database):
    """The last two rows of each table, with their blobs opened."""
    tables, lines = sa.MetaData(), []
    with database.read() as connection:
        tables.reflect(connection)
        for name, table in sorted(tables.tables.items()):
            rows = connection.execute(table.select().order_by(*table.primary_key)).mappings().all()
            lines.append(f"{name}: {len(rows)} rows")
            for row in map(dict, rows[-2:]):
                row.pop("baseline", None)
                for key in row.keys() & {"counts", "rest"}:
                    row[key] = msgspec.msgpack.decode(zstandard.decompress(row[key]))
                lines.append(json.dumps(described(row), default=repr))
    return "\n".join(lines)


def of_the_monitor(modes, scores, labels):
    rig = Rig(modes.folder, load(modes.config)[1][0].reference, poll_size=5000, **SETTINGS)
    for first in range(START, START + DAYS * DAY, 10 * DAY):
        last = first + 10 * DAY
        rig.send(as_messages(scores.filter(pl.col("at").is_between(first, last, "left"))))
        rig.send(
            as_messages(labels.filter(pl.col("on").is_between(first, last, "left"))), labels=True
        )
        rig.settle()
    routes = Routes(lambda: [rig.model_loop.report], lambda: True)

    def get(path, **query):
        return routes.answer(path, query).body.decode()

    return {
        "monitor.json": by_line(get("/api/v1/status")),
        "monitor.prom": get("/metrics"),
        "monitor.html": get("/") + get("/feature", model="m", name="income"),
        "store.txt": stored(rig.database),
    }


def record(folder):
    """Each output's text, by the name of its golden file."""
    roles = {"score": "score", "label": "bad", "id": "loan", "time": "at"}
    baseline = sd.build_baseline(book(0, 8000, False).drop("on"), bins=5, **roles)
    rows, modes = book(1, 18_000, True), Modes(folder, baseline, **SETTINGS)
    scores, labels = rows.drop("bad", "on"), rows["loan", "bad", "on"]
    outputs = of_the_monitor(modes, scores, labels)

    scores.write_csv(folder / "scores.csv")
    labels.write_csv(folder / "labels.csv")
    files = (folder / "scores.csv", "--labels", folder / "labels.csv")
    commands = {
        "compare": ("compare", folder / "baseline.json", *files),
        "replay": ("replay", "-c", modes.config, *files),
        "report": ("report", "-c", modes.config),
    }
    for name, arguments in commands.items():
        outputs[f"{name}.txt"] = command(*arguments).stdout
        outputs[f"{name}.json"] = by_line(
            command(*arguments, "--json", "--html", folder / "pack.html").stdout
        )
        outputs[f"{name}.html"] = (folder / "pack.html").read_text("utf-8")
    compared = sd.compare(baseline, rows, by="month")
    tables = (compared.windows, compared.features, compared.alerts, compared.cohorts)
    outputs["library.txt"] = "\n".join([repr(compared), *(each.write_csv() for each in tables)])
    return {name: steady(text, folder) for name, text in outputs.items()}


if __name__ == "__main__":
    FOLDER.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch:
        for file_name, content in record(Path(scratch)).items():
            (FOLDER / file_name).write_text(content, "utf-8")
