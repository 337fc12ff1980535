"""The monitoring pack, in Chromium."""

import hashlib
import io
import json
import math
from collections import Counter

import numpy as np
import polars as pl
import pytest
from playwright.sync_api import expect
from pypdf import PdfReader

import streamdrift as sd
from tests.support import oracle
from tests.support.matured import ODD, loans


def month(number, **drift):
    rows = pl.DataFrame(loans(10_000, seed=number, **drift))
    return rows.with_columns(at=pl.date(2026, number, 15))


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pack")
    base = sd.build_baseline(month(1), score="score", label="bad", time="at")
    base.save(folder / "baseline.json")
    first = base.features[0]
    rows = [month(2), month(3, hidden=0.8).with_columns(pl.col(first) + 0.4)]
    rows += [month(4).with_columns(pl.col(first) + 1, bad=None)]
    sd.compare(base, pl.concat(rows), by="month").save_html(folder / "pack.html")
    return folder


@pytest.fixture(scope="module")
def page(browser, folder):
    """It must log no error, ask for nothing but itself, and run none of the user's text."""
    errors, requests = [], []
    with browser.new_page() as page:
        page.on("pageerror", lambda error: errors.append(error))
        page.on("request", lambda request: requests.append(request.url))
        page.goto((folder / "pack.html").as_uri())
        yield page
        assert (errors, len(requests), page.evaluate("window.ran")) == ([], 1, None)


def test_the_verdict_comes_first_with_the_latest_features_and_the_latest_outcomes(page):
    headline = page.locator("h2").first.inner_text()
    assert headline.startswith("Critical in 2026-04: 1 of ")
    assert "the outcomes of 2026-03 show concept drift" in headline
    assert ODD in page.locator(".verdict").inner_text()


def test_the_heat_map_has_the_two_bands_and_every_chart_is_drawn(page):
    cells = page.locator(".sd-heat tbody tr").first.locator("td").all()
    assert [each.get_attribute("class") for each in cells] == [
        "band0",
        "band1 alerted",
        "band2 alerted",
    ]
    plots = page.locator(".plot").count()
    expect(page.locator(".plot.js-plotly-plot")).to_have_count(plots, timeout=60_000)
    assert plots > 15
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")


def test_a_validator_can_recompute_psi_and_the_fingerprint(page, folder):
    for section in page.locator(".characteristic").all():
        rows = [row.split("\t") for row in section.locator(".bins tr").all_inner_texts()[1:]]
        *bins, (_, _, _, total) = rows
        before, now = (Counter({r[0]: int(r[at].replace(",", "")) for r in bins}) for at in (1, 2))
        assert math.isclose(oracle.psi_of_counts(now, before), float(total), abs_tol=5e-5)

    document = json.loads((folder / "baseline.json").read_text("utf-8"), parse_int=float)
    del document["fingerprint"]
    text = json.dumps(document, sort_keys=True, separators=(",", ":"))
    assert hashlib.sha256(text.encode()).hexdigest() in page.locator(".method").inner_text()


def test_it_prints_with_nothing_left_out(page):
    sheets = [each.extract_text() for each in PdfReader(io.BytesIO(page.pdf(format="A4"))).pages]
    assert "Critical in 2026-04" in sheets[0]
    assert "How to recompute this" in "".join(sheets[-2:])
    assert "Binomial p" in "".join(sheets[:4])
    assert np.min(list(map(len, sheets))) > 100 and len(sheets) < 16
