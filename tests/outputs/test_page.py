"""The status page, in Chromium."""

import contextlib
import re

import numpy as np
import pytest
from playwright.sync_api import expect

from streamdrift.config.fields import Address
from streamdrift.core.drift.scans import trend
from streamdrift.core.values.times import DAY, HOUR
from streamdrift.outputs.http import listen, serving
from streamdrift.outputs.routes import Routes
from tests.support import matured
from tests.support.build import reference
from tests.support.rig import Rig

ODD = '<img src=x onerror="window.ran=1">\'{{7*7}}&#35;%'
TAG = '<a href="//x">%{y}</a>'

expect.set_options(timeout=30_000)


def book(size, shift=0.0, nulls=0.0, channels=("A", TAG), seed=1):
    rng = np.random.default_rng(seed)
    return {
        "pd": rng.beta(2, 40, size),
        "月收入": rng.normal(5000 + 1000 * shift, 1000, size),
        ODD: np.where(rng.random(size) < nulls, np.nan, rng.random(size)),
        "channel": rng.choice(channels, size),
    }


BASE = reference(book(10_000, seed=0), score="pd")


@pytest.fixture
def visit(browser):
    """Opens the page. It must log no error and ask nothing of any other server."""
    errors, requests = [], []
    with contextlib.ExitStack() as stack:

        def visit(*rigs, width=1200, height=700):
            listener = stack.enter_context(listen(Address("127.0.0.1", 0)))
            routes = Routes(lambda: [rig.model_loop.report for rig in rigs], lambda: True)
            stack.enter_context(serving(listener, routes))
            page = stack.enter_context(
                browser.new_page(viewport={"width": width, "height": height})
            )
            home = f"http://127.0.0.1:{listener.getsockname()[1]}/"
            page.on("pageerror", lambda error: errors.append(error))
            page.on(
                "console", lambda line: "Content Security" in line.text and errors.append(line.text)
            )
            page.on("request", lambda request: requests.append(request.url.startswith(home)))
            page.goto(home)
            return page

        yield visit
    assert (errors, all(requests)) == ([], True)


@pytest.fixture
def rig(tmp_path):
    return Rig(tmp_path, BASE, poll_size=5000)


def opened(page, name, charts):
    feature = page.locator(".feature", has=page.locator(".name", has_text=name))
    feature.locator("> summary").click()
    expect(feature.locator(".js-plotly-plot")).to_have_count(charts)
    return feature


def test_the_verdict_follows_the_monitor_without_a_reload(rig, visit):
    page = visit(rig)
    expect(page.locator("#verdict")).to_contain_text("Waiting for events")
    expect(opened(page, "pd", charts=0)).to_contain_text("This window holds no events")
    rig.feed(book(3000))
    expect(page.locator("#verdict")).to_contain_text("No drift needs action")
    expect(page.locator(".js-plotly-plot")).to_have_count(4)
    rig.tick(2 * HOUR)
    expect(page.locator("#verdict")).to_contain_text("No event has arrived on t for 2 hours")


def test_it_says_what_is_wrong_since_when_and_what_to_do(rig, visit):
    rows = book(3000, shift=0.4, nulls=0.4)
    rig.feed(rows)
    page = visit(rig)
    fault, shift = page.locator(".finding").all_inner_texts()
    for words in (
        "A feed looks broken",
        "since 2027-01-15 08:00:00 UTC",
        f"{ODD} is missing in {np.isnan(rows[ODD]).mean():.1%} of events, against 0.0%",
        "Check the feed",
    ):
        assert words in fault
    assert "The book has shifted" in shift
    assert f"月收入 averages {rows['月收入'].mean():,.0f}, against 4,996" in shift
    names = page.locator(".name").all_text_contents()
    assert names == [f"{ODD} numeric", "月收入 numeric", "pd score", "channel categorical"]
    page.get_by_role("link", name="Runbook").first.click()
    expect(page.locator(":target")).to_contain_text("A feed looks broken")


def test_a_numeric_feature_shows_its_figures_and_marks_the_ks_gap(rig, visit):
    rows = book(3000, shift=1)
    rig.feed(rows)
    page = visit(rig)
    page.get_by_role("button", name="月收入").click()
    expect(page.locator(".js-plotly-plot")).to_have_count(4)
    expect(page.locator(".facts tr", has_text="Mean")).to_contain_text(
        f"{rows['月收入'].mean():,.0f}"
    )
    shares, cdfs, parts, _ = page.eval_on_selector_all(".plot", "all => all.map(plot => plot.data)")
    figures = rig.status["windows"][1]["features"]["月收入"]
    assert [sum(each["y"]) for each in shares] == pytest.approx([1, 1])
    assert cdfs[2]["y"][0] - cdfs[2]["y"][1] == pytest.approx(figures["ks"])
    assert sum(parts[0]["y"]) == pytest.approx(figures["psi"])


def test_users_text_stays_text_and_new_categories_are_named(rig, visit):
    rig.feed(book(3000, nulls=0.5, channels=("A", TAG, "C", "<script>window.ran=1</script>")))
    page = visit(rig)
    expect(page.locator("#verdict")).to_contain_text("'C'")
    opened(page, "onerror", charts=4)
    channel = opened(page, "channel", charts=3)
    expect(channel).to_contain_text("Chi-square p < 0.001")
    expect(channel.locator(".notes")).to_contain_text("<script>window.ran=1</script>")
    assert TAG[:16] + "…" in channel.locator(".xtick text").all_text_contents()
    assert (page.locator("img, .plot a").count(), page.evaluate("window.ran")) == (0, None)


def test_a_refresh_keeps_the_readers_place(rig, visit):
    rig.feed(book(3000))
    page = visit(rig, height=500)
    feature = opened(page, "channel", charts=3)
    feature.get_by_text("Counts by bin").click()
    place = feature.bounding_box()["y"]
    rig.feed(book(9000, shift=2, nulls=0.9))
    expect(page.locator(".finding.critical")).to_have_count(2)
    count = rig.status["windows"][1]["features"]["channel"]["bins"][0]["count"]
    expect(feature.locator(".bins table")).to_contain_text(f"{count:,}")
    expect(feature.locator(".bins table")).to_be_visible()
    assert feature.bounding_box()["y"] == pytest.approx(place, abs=2)


def test_it_says_when_the_monitor_stops_answering(rig, visit):
    page = visit(rig)
    page.context.set_offline(True)
    expect(page.locator("#offline")).to_be_visible()
    page.context.set_offline(False)
    expect(page.locator("#offline")).to_be_hidden()


def test_absurd_values_can_still_be_drawn(rig, visit):
    rig.feed(book(60) | {"月收入": [1e308, -1e308] * 30})
    page = visit(rig)
    expect(opened(page, "月收入", charts=4)).to_contain_text("Cumulative share")


def test_a_tier_with_any_other_name_calls_for_action(tmp_path, visit):
    rules = [{"metric": "psi", "amber": 0.1}]
    rig = Rig(
        tmp_path,
        BASE,
        alerts={"tiers": ["amber", "red", "black"], "defaults": False, "rules": rules},
    )
    rig.feed(book(2000, shift=1))
    expect(visit(rig).locator(".finding")).to_have_text(
        [re.compile(r"amber\s+The book has shifted")]
    )


def test_it_fits_a_phone(rig, visit):
    rig.feed(book(3000, shift=1, nulls=0.4))
    page = visit(rig, width=360)
    opened(page, "月收入", charts=4)
    assert page.evaluate("document.documentElement.scrollWidth") <= 360


def test_the_worst_model_comes_first_and_the_others_are_a_click_away(rig, visit, tmp_path):
    rig.feed(book(3000))
    broken = Rig(tmp_path, BASE, name="卡 & <b>")
    broken.feed(book(500, nulls=1))
    page = visit(rig, broken)
    expect(page).to_have_title("critical: 卡 & <b> · streamdrift")
    page.get_by_role("link", name="ok m").click()
    page.get_by_role("link", name="Last 7d").click()
    expect(page.locator("#totals")).to_contain_text("3,000")


def test_five_hundred_features_can_be_searched(tmp_path, visit):
    rng = np.random.default_rng(1)
    columns = {f"feature_{at}": rng.normal(size=300) for at in range(500)}
    rig = Rig(tmp_path, reference(columns))
    rig.feed(columns)
    page = visit(rig)
    assert (page.locator(".feature").count(), page.evaluate("window.Plotly")) == (500, None)
    page.get_by_label("Find a feature").fill("_49")
    expect(page.locator(".feature:visible")).to_have_count(11)


def test_the_trend_is_what_the_gauge_showed_and_survives_a_restart(rig):
    shown = {}
    for step in range(60):
        rig.feed(book(200, shift=step / 40, seed=step), after_ms=HOUR)
        shown[rig.now // HOUR] = rig.status["windows"][1]["features"]["月收入"]["psi"]
    rig.restart()
    timeline = rig.model_loop.report.windows[1].timeline
    ends, psi = trend(BASE, timeline.span, timeline.binned_panes, timeline.oldest)
    assert (ends[-1] - ends[0]) * HOUR > 2 * DAY
    assert psi[:, 1].tolist() == pytest.approx([shown[end] for end in ends.tolist()])


def test_performance_appears_with_the_first_cohort_and_follows_the_outcomes(tmp_path, visit):
    rig = Rig(tmp_path, matured.LABELLED)
    rig.feed(matured.loans(300))
    page = visit(rig, width=360)
    section = page.locator("#performance")
    expect(page.locator("#totals")).to_contain_text("Expected AUC")
    expect(section).to_be_hidden()

    sound, changed = matured.loans(), matured.loans(seed=2, hidden=0.6)
    rig.model_loop.report = matured.with_cohorts(rig, sound, sound)
    expect(section).to_contain_text("the model holds")
    expect(section.locator(".js-plotly-plot")).to_have_count(5)
    section.get_by_text("Information value by feature").click()

    rig.model_loop.report = matured.with_cohorts(rig, sound, changed)
    expect(section.locator(".kinds")).to_have_text("concept drift")
    expect(page.locator(".finding.critical")).to_contain_text(f"differently on '{matured.ODD}'")
    expect(section.get_by_role("row", name=matured.ODD)).to_be_visible()
    rates = page.eval_on_selector_all(".plot", "all => all.at(-1).data.at(-1).y")
    assert rates == [sound["bad"].mean(), changed["bad"].mean()]
    assert page.locator(".feature.critical, img").count() == 0
    assert page.evaluate("document.documentElement.scrollWidth") <= 360


def test_a_selected_word_does_not_keep_the_verdict_green(rig, visit):
    rig.feed(book(3000))
    page = visit(rig)
    page.locator("#verdict h2").select_text()
    rig.feed(book(3000, nulls=0.9, seed=2))
    expect(page.locator("#verdict .finding.critical").first).to_contain_text("A feed looks broken")
    expect(page.locator("#verdict .finding.ok")).to_have_count(0)
