"""Each case runs in a process that cannot take more than a set amount of further memory."""

import gc
import json
import re
import resource
import sys
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import pytest

from streamdrift.errors import InputError
from streamdrift.inputs import baseline_file
from streamdrift.inputs.formats import avro, protocol
from streamdrift.models import load
from streamdrift.offline.baseline import save_baseline
from tests.servers.registry import running_registry
from tests.support.build import frozen, reference
from tests.support.framing import record
from tests.support.rig import Rig

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's memory limits")


def megabytes(kind):
    return int(re.search(rf"{kind}:\s+(\d+)", Path("/proc/self/status").read_text())[1]) >> 10


def within(allowance, case, *arguments):
    before = resource.getrlimit(resource.RLIMIT_DATA)
    resource.setrlimit(resource.RLIMIT_DATA, (megabytes("VmData") + allowance << 20, before[1]))
    try:
        return case(*arguments)
    finally:
        resource.setrlimit(resource.RLIMIT_DATA, before)


@pytest.fixture(scope="module")
def capped():
    with ProcessPoolExecutor(1, get_context("spawn")) as process:
        yield lambda *arguments: process.submit(within, *arguments).result()


BASE = reference(
    {"x": [1.0, 2.0], "c": ["a", "b"], "loan": [1, 2], "y": [0, 1]}, id="loan", label="y"
)


def test_the_cap_holds(capped):
    with pytest.raises(MemoryError):
        capped(50, bytearray, 100 << 20)


def feed_distinct(folder, events):
    """Python's live blocks and the resident megabytes, after each tenth of the events."""
    rig, seen = Rig(folder, BASE, labels={"topic": "l"}), []
    for first in range(0, events, events // 10):
        for start in range(first, first + events // 10, 2000):
            rig.send(
                {"x": n, "c": f"c{n}", "loan": n, f"f{n}": 1} for n in range(start, start + 2000)
            )
            rig.drain()
            rig.client.logs[0][start:] = [None] * 2000
        gc.collect()
        seen.append((sys.getallocatedblocks(), megabytes("VmRSS")))
    assert rig.status["events_total"] == events
    return seen


@pytest.mark.timeout(3600)
def test_distinct_categories_ids_and_field_names_leave_memory_flat(capped, tmp_path, size):
    _, _, (blocks, resident), *_, last = capped(100, feed_distinct, tmp_path, size(20_000, 10**6))
    print(f"Resident: {resident} MB after three tenths, and {last[1]} MB at the end")
    assert last[0] - blocks < 10_000
    assert last[1] - resident < 20  # the test's own topic takes 8 bytes a message


def outcome_codes(folder, start, repeated, times, end, url):
    rig = Rig(folder, BASE, schema_registry={"url": url})
    rig.send([start + repeated * times + end] * 3 + [{"x": 1}])
    status = rig.drain()
    assert not rig.model_loop.report.health.totals["errors_total"]
    return status["events_total"] - 1, [key for key, n in status["rejected_total"].items() if n]


FLAGS = record(x={"type": "array", "items": record("Flag", on="boolean")})
MILLION = b"\x80\x89\x7a"  # in Avro


@pytest.mark.parametrize(
    ("allowance", "parts", "reason"),
    [
        (50, (b'{"y": [', b"{},", protocol.MAX_BYTES // 3, b"1]}"), "too_large"),
        (50, (b'{"y": ', b"[", protocol.MAX_BYTES - 9, b""), "too_deep"),
        (50, (b"", b'{"x":', protocol.MAX_BYTES // 5, b""), "too_deep"),
        (50, (b"\0\0\0\0\1", b"\2", avro.MAX_BYTES + 1, b""), "too_large"),
        (50, (b"\0\0\0\0\1", b"\xfe", 8, b"\x7f"), "not_avro"),
        # The costliest that are within the limits.
        (300, (b'{"x": [', b"{},", protocol.MAX_BYTES // 3 - 9, b"1]}"), None),
        (300, (b"\0\0\0\0\1" + MILLION, b"\1", 10**6, b"\0"), None),
        (100, (b'{"x": "', b"9", protocol.MAX_BYTES - 99, b'%"}'), None),
        (100, (b'{"c": "', b"9", protocol.MAX_BYTES - 99, b'"}'), None),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_huge_message_takes_bounded_memory(capped, tmp_path, allowance, parts, reason):
    with running_registry() as registry:
        registry.frame(FLAGS)
        found = capped(allowance, outcome_codes, tmp_path, *parts, registry.url)
    assert found == ((0, [reason]) if reason else (3, []))


def config_of(models=1, windows=3):
    lengths = [f"{hours + 1}h" for hours in range(windows)]
    each = {"topic": "t", "baseline": "b.json", "windows": lengths}
    listed = [each | {"name": f"m{at}"} for at in range(models)]
    return json.dumps({"version": 1, "kafka": {"bootstrap_servers": "k"}, "models": listed})


ALIASES = "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n},' * 9}]\n" for n in range(15))


@pytest.mark.parametrize(
    ("config", "features", "categories", "problem"),
    [
        ("#" * 2**21, 1, 2, "over 1 MiB"),
        ("[" * 5000, 1, 2, "20 levels"),
        (ALIASES, 1, 2, "100,000 values"),
        (config_of(models=101), 1, 2, "from 1 to 100 models"),
        (config_of(windows=11), 1, 2, "from 1 to 10 windows"),
        (config_of(), 5001, 2, "from 1 to 5,000 features"),
        (config_of(), 2000, 50_000, "over 10,000,000 cells"),
        (config_of(models=100, windows=10), 2600, 2, "too many series"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 30 else "",
)
def test_a_config_or_baseline_past_a_limit_is_refused(
    capped, tmp_path, config, features, categories, problem
):
    document = json.loads(baseline_file.dumps(frozen({"c": ["a", "b"] * 10}).baseline))
    copies = [document["features"][0] | {"name": f"c{at}"} for at in range(features)]
    copies[0]["categories"] = list(map(str, range(categories)))
    document["features"] = copies
    document["fingerprint"] = baseline_file.fingerprint(json.dumps(document))
    (tmp_path / "b.json").write_text(json.dumps(document))
    (tmp_path / "c.yaml").write_text(config)
    with pytest.raises(InputError, match=problem):
        capped(100, load, tmp_path / "c.yaml")


def test_a_huge_baseline_file_is_not_read(capped, tmp_path):
    save_baseline(BASE.baseline, tmp_path / "b.json")
    with (tmp_path / "b.json").open("ab") as file:
        file.truncate(baseline_file.MAX_BYTES + 1)
    (tmp_path / "c.yaml").write_text(config_of())
    with pytest.raises(InputError, match="over 256 MiB"):
        capped(50, load, tmp_path / "c.yaml")


def many(categories):
    frozen({"c": list(map(str, range(categories)))}, categorical=["c"])


def test_too_many_categories_make_no_baseline(capped):
    with pytest.raises(InputError, match="over 100,000 categories"):
        capped(300, many, 300_000)


def wide(features):
    return len(frozen({f"c{at}": ["a", "b"] for at in range(features)}).baseline.features)


def test_a_table_may_have_over_a_thousand_columns(capped):
    """polars reads an iterator of columns a thousand at a time, as if they were rows."""
    assert capped(300, wide, 1001) == 1001
