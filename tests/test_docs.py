"""The manual's examples of the file commands and the library, run as they are written."""

import re
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from streamdrift.core.baseline.compiled import CompiledBaseline
from streamdrift.inputs.baseline_file import read_baseline
from streamdrift.inputs.files.as_messages import table_events
from tests.support.commands import streamdrift
from tests.support.rig import Rig

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(language, pages=PAGES):
    fenced = re.compile(rf"^```{language}\n(.*?)^```", re.DOTALL | re.MULTILINE)
    return [block for page in pages for block in fenced.findall(page.read_text("utf-8"))]


COMMANDS = [
    " ".join(line.split())
    for block in blocks("sh")
    for line in block.replace("\\\n", " ").splitlines()
    if re.match("streamdrift (baseline|compare|replay|report) ", line)
]


def loans(seed, size=3000):
    rng = np.random.default_rng(seed)
    columns = {
        "loan_id": np.arange(size) + seed * size,
        "scored_at": np.datetime64("2026-05-01") + np.sort(rng.integers(0, 100, size)),
        "pd": (pd := rng.beta(2, 20, size)),
        "defaulted": (rng.random(size) < pd) * 1,
        "age": np.where(rng.random(size) < 0.05, -999, rng.integers(18, 70, size)),
        "housing": rng.choice(["own", "mortgage", "rent"], size),
        "region_code": rng.integers(1, 5, size),
    }
    return pl.DataFrame(columns)


@pytest.fixture
def folder(tmp_path):
    import streamdrift as library

    later = loans(1)
    defaults = later.filter(defaulted=1).with_columns(
        defaulted_at=pl.col("scored_at").dt.offset_by("30d")
    )
    tables = {
        "validation": loans(0),
        "recent": later,
        "history": later,
        "scores": later.drop("defaulted"),
        "outcomes": later["loan_id", "defaulted"],
        "defaults": defaults["loan_id", "defaulted", "defaulted_at"],
    }
    for name, table in tables.items():
        table.write_csv(tmp_path / f"{name}.csv")
    (tmp_path / "config").mkdir()
    (tmp_path / "config.yaml").write_text(blocks("yaml", [ROOT / "docs" / "reviews.md"])[0])
    (tmp_path / "card.csv").write_text(blocks("csv", [ROOT / "docs" / "scorecards.md"])[0])
    roles = {"score": "pd", "label": "defaulted", "id": "loan_id", "time": "scored_at"}
    library.build_baseline(loans(0), **roles).save(tmp_path / "baseline.json")
    card = library.build_baseline(loans(0), scorecard=tmp_path / "card.csv")
    card.save(tmp_path / "card-baseline.json")
    return tmp_path


@pytest.mark.parametrize("line", COMMANDS)
def test_a_command(folder, line):
    if " report " in line:
        base = CompiledBaseline.of(*read_baseline(folder / "baseline.json"))
        rig = Rig(folder, base, poll_size=5000, name="behaviour", windows=["7d"])
        rig.send(table_events(loans(1)))
        rig.drain()
    assert streamdrift(*shlex.split(line, comments=True)[1:], cwd=folder).stdout


@pytest.mark.parametrize("script", blocks("python"), ids=lambda script: script.split("\n")[0])
def test_a_script(folder, script):
    done = subprocess.run([sys.executable, "-c", script], cwd=folder, capture_output=True)
    assert (done.returncode, done.stderr) == (0, b"") and done.stdout


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / name if name else page
        assert target.exists(), name
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]


@pytest.mark.parametrize("name", ["architecture.md", "glossary.md"])
def test_the_paths_and_types_that_a_page_names_exist(name):
    package = ROOT / "streamdrift"
    source = "\n".join(path.read_text("utf-8") for path in package.rglob("*.py"))
    classes = re.findall(r"^class (\w+)", source, re.MULTILINE)
    aliases = re.findall(r"^(\w+) = ", source, re.MULTILINE)
    functions = re.findall(r"\bdef (\w+)", source)
    quoted = re.findall(r"`([\w./]+)`", (ROOT / "docs" / name).read_text("utf-8"))

    paths = [each for each in quoted if "/" in each or each.endswith(".py")]
    assert [
        each for each in paths if not ((package / each).exists() or (ROOT / each).exists())
    ] == []

    # A type may come with one of its methods, as in `PaneStore.commit`.
    types = [each for each in quoted if re.fullmatch(r"[A-Z]+[a-z]\w*(\.\w+)?", each)]
    named = {part for each in types for part in each.split(".")}
    assert named and named - {*classes, *aliases, *functions} == set()
