"""Personal data reaches no file, store, metric or page, from the baseline or from the topic."""

import json

import numpy as np
import polars as pl
import pytest
import sqlalchemy as sa
import zstandard

import streamdrift as sd
from streamdrift.core.baseline.compiled import CompiledBaseline
from streamdrift.core.values.times import DAY
from streamdrift.inputs.baseline_file import read_baseline
from streamdrift.outputs.html.pack import pack
from streamdrift.outputs.html.views import feature_panel
from streamdrift.outputs.prometheus.metrics import exposition
from streamdrift.store import tables
from tests.support.build import reference
from tests.support.commands import streamdrift
from tests.support.reported import reported_unseen
from tests.support.rig import NOW, Rig

PERSONAL = ["email", "phone", "national_id", "customer_no"]


@pytest.fixture
def rng():
    return np.random.default_rng(11)


def customers(rng, months):
    serial = np.repeat(rng.choice(10**4, 600, replace=False), months).tolist()
    return pl.DataFrame(
        {
            "email": [f"user{each}@example.com" for each in serial],
            "phone": [13_912_340_000 + each for each in serial],
            "national_id": [f"900-55-{each:04}" for each in serial],
            "customer_no": [7_770_000 + each for each in serial],
            "income": np.repeat(rng.lognormal(17, 0.5, 600).round(), months),
            "channel": np.repeat(["user at home"] + ["web"] * 299 + ["shop"] * 300, months),
        }
    )


def stored_bytes(rig):
    """Every value in the store, with the blobs decompressed."""
    with rig.database.read() as connection:
        rows = [r for t in tables.metadata.sorted_tables for r in connection.execute(sa.select(t))]
    values = (value for row in rows for value in row)
    return b" ".join(
        zstandard.decompress(each) if isinstance(each, bytes) else str(each).encode()
        for each in values
    )


def shown(rig):
    report = rig.model_loop.report
    panel = feature_panel(report, None, "channel")
    return exposition([report]).decode() + json.dumps(rig.status) + panel


@pytest.mark.parametrize("options", [[], ["--id", "loan"]], ids=["no id", "id"])
def test_a_panel_of_customers_leaks_nothing(tmp_path, rng, options):
    rows = customers(rng, 12)
    secrets = ["@example.com", "1391234", "900-55-"]
    if options:
        rows = rows.with_columns(loan=np.repeat(np.arange(600), 12))
        secrets.append("user at home")  # twelve rows, but one loan
    rows.write_csv(tmp_path / "panel.csv")
    printed = streamdrift("baseline", "panel.csv", *options, cwd=tmp_path).stdout
    base = CompiledBaseline.of(*read_baseline(tmp_path / "baseline.json"))
    assert list(base.rows) == ["income", "channel"]
    assert all(name in printed for name in PERSONAL)

    rig = Rig(tmp_path, base, poll_size=8000)
    rig.feed(rows)
    assert rig.status["windows"][0]["features"]["channel"]["psi"] == 0
    review = sd.compare(sd.load_baseline(tmp_path / "baseline.json"), rows)._report
    written = (tmp_path / "baseline.json").read_text() + pack([review], NOW)
    everything = (printed + written + shown(rig)).encode() + stored_bytes(rig)
    assert [each for each in secrets if each.encode() in everything] == []


def test_phone_numbers_with_one_row_for_each_customer_are_skipped(tmp_path, rng):
    customers(rng, 1)["phone", "income"].write_csv(tmp_path / "rows.csv")
    streamdrift("baseline", "rows.csv", cwd=tmp_path)
    assert "1391234" not in (tmp_path / "baseline.json").read_text()


def test_compare_says_which_columns_it_left_out(tmp_path, rng):
    customers(rng, 12).write_csv(tmp_path / "panel.csv")
    done = streamdrift("compare", "panel.csv", "panel.csv", cwd=tmp_path)
    printed = done.stdout + done.stderr
    assert all(repr(name) in printed for name in PERSONAL)
    assert "example.com" not in printed


@pytest.mark.parametrize("repeats", [1, 50])
@pytest.mark.parametrize("id_field", [None, "loan"])
def test_a_card_number_and_a_name_in_a_categorical_field_are_not_stored(
    tmp_path, rng, id_field, repeats
):
    columns = {"income": rng.random(500), "channel": ["web", "shop"] * 250, "loan": range(500)}
    rig = Rig(tmp_path, reference(columns, id=id_field))
    secrets = ["4000 0000 0000 0002", "Givenname Surname"]
    for _ in range(repeats):
        rig.send({"income": 0.123, "channel": each, "loan": "L1"} for each in secrets)
        rig.tick(20_000)
    assert rig.drain()["windows"][0]["features"]["channel"]["unseen_ratio"] == 1
    everything = shown(rig).encode() + stored_bytes(rig)
    assert [each for each in secrets if each.encode() in everything] == []


@pytest.mark.parametrize(("pause_ms", "window"), [(30_000, "1h"), (DAY // 3, "7d")])
def test_a_new_channel_on_thin_traffic_is_named_at_its_tenth_loan(tmp_path, rng, pause_ms, window):
    base = reference({"income": rng.random(500), "channel": ["web", "shop"] * 250})
    rig = Rig(tmp_path, base, windows=[window])
    for _ in range(10):
        assert b"kiosk" not in stored_bytes(rig)
        rig.restart()
        rig.feed({"income": rng.random(1), "channel": ["kiosk"]}, after_ms=pause_ms)
    assert rig.status["windows"][0]["features"]["channel"]["unseen"] == {"kiosk": 10}
    assert "kiosk" in feature_panel(rig.model_loop.report, None, "channel")
    assert reported_unseen(tmp_path, base, "channel") == [{"kiosk": 10}]
