"""The verdict, the exit code, the gauges and the page never contradict one another."""

import re
from datetime import date
from html import unescape

import numpy as np
import polars as pl
import pytest

import streamdrift as sd
from benchmarks.diagnosis import SLOPES, book
from streamdrift.core.values.times import DAY, HOUR, MINUTE
from streamdrift.outputs.html.views import status_page
from streamdrift.outputs.prometheus.metrics import exposition
from tests.support import build
from tests.support.modes import as_messages, command
from tests.support.rig import NOW, Rig

CONCEPT = {"slopes": -SLOPES}


def month(number, size=6000, labelled=1.0, nulls=False, **drift):
    rng = np.random.default_rng([number, size])
    rows = pl.DataFrame(book(rng, size, **{"bad_rate": 0.15} | drift)).with_columns(
        at=date(2023, number, 1)
    )
    known = pl.Series(rng.random(size) < labelled)
    rows = rows.with_columns(bad=pl.when(known).then(pl.col("bad").cast(int)))
    return rows.with_columns(income=pl.lit(None, pl.Float64)) if nulls else rows


BASELINE = sd.build_baseline(month(12, 30_000), score="score", label="bad", time="at")


def compared(folder, *months, by=("--by", "month")):
    """The headline, the colour of the pack's verdict, the exit code, and the whole text."""
    BASELINE.save(folder / "baseline.json")
    pl.concat(months).write_csv(folder / "rows.csv")
    options = (*by, "--fail-on", "critical", "--html", folder / "pack.html")
    done = command("compare", folder / "baseline.json", folder / "rows.csv", *options)
    pack = (folder / "pack.html").read_text()
    colour, headline = re.search(r'"finding alone (\w+)">\s*<h2>(.*?)</h2>', pack).groups()
    assert unescape(headline) in done.stdout
    return unescape(headline), colour, done.exit_code, done.stdout + pack[: pack.index("<script")]


@pytest.mark.parametrize(
    "last",
    [
        [month(6, 300)],
        [month(6, 1500)],
        [month(6, 900), month(7, 900), month(8, 900)],
        [month(6, labelled=0.07)],
        [month(6, labelled=0.6), month(7, labelled=0.3), month(8, labelled=0)],
        [month(6, 1500, bad_rate=0.3)],
    ],
    ids=["short", "a quarter", "three short", "immature", "three immature", "milder finding"],
)
def test_a_short_or_immature_last_period_hides_no_finding(tmp_path, last):
    months = (month(2), month(3), month(4), month(5, **CONCEPT), *last)
    headline, colour, code, text = compared(tmp_path, *months)
    assert (colour, code) == ("critical", 3)
    assert re.fullmatch(r"Critical in 2023-05: the outcomes show .*concept drift.*", headline)
    assert "What to do: Retrain" in text and "Wait for more" not in text


def test_a_short_last_period_hides_no_broken_feed(tmp_path):
    months = (month(3), month(4), month(5, nulls=True), month(6, 250))
    assert compared(tmp_path, *months)[:3] == (
        "Critical in 2023-05: 1 of 7 features needs action",
        "critical",
        3,
    )


@pytest.mark.parametrize("trouble", [CONCEPT, {"nulls": True}])
def test_a_finding_that_has_cleared_is_neither_current_nor_green(tmp_path, trouble):
    assert compared(tmp_path, month(3, **trouble), month(4), month(5))[:3] == (
        "Critical earlier, in 2023-03; no drift needs action in 2023-05",
        "info",
        3,
    )


def test_an_all_clear_says_what_it_rests_on(tmp_path):
    *verdict, text = compared(tmp_path, month(4), month(5), month(6, labelled=0.02))
    assert verdict == ["No drift needs action in 2023-06", "ok", 0]
    assert "the 6,000 events in 2023-06" in text and "the 6,000 outcomes of 2023-05" in text


def test_a_file_of_three_events_gives_no_all_clear(tmp_path):
    assert compared(tmp_path, month(5, 3), by=())[:3] == ("Too few events to tell", "info", 0)


def test_one_loan_sent_many_times_gives_no_all_clear():
    rows = month(5).drop("bad").with_row_index("loan")
    baseline = sd.build_baseline(rows, score="score", id="loan", time="at")
    assert "Too few events to tell" in repr(sd.compare(baseline, pl.concat([rows[:25]] * 40)))


def test_labels_that_look_broken_give_no_all_clear(tmp_path):
    headline, colour, _, text = compared(tmp_path, month(5, 20_000).with_columns(bad=0), by=())
    assert (headline.startswith("Some outcomes cannot be judged"), colour) == (True, "info")
    assert "The labels look incomplete" in text


def test_rows_that_are_left_out_give_no_all_clear(tmp_path):
    headline, colour, *_ = compared(tmp_path, month(3), month(4, 600).with_columns(at=None))
    assert (headline.split(";")[0], colour) == ("Some rows cannot be used", "info")


def test_the_pack_ends_on_the_last_bare_date(tmp_path):
    rows = month(5).with_columns(at=date(2023, 5, 31))
    assert "2023-04-01 to 2023-05-31" in compared(tmp_path, month(4), rows, by=())[3]


@pytest.mark.parametrize("value", [0, -999, 0.1, 1234.56, 1e-3])
@pytest.mark.parametrize("events", [2, 1440, 100_003])
def test_a_constant_has_exactly_its_own_mean(value, events):
    incomes = np.random.default_rng(0).lognormal(8.5, 0.5, 5000)
    found = build.statistics(incomes, np.full(events, float(value)))
    assert (found["mean"], found["median"], found["stddev"]) == (value, value, 0)


# The running monitor.

STREAM = build.reference(
    month(12, 30_000).with_row_index("loan").to_dict(),
    score="score",
    label="bad",
    time="at",
    id="loan",
)


def events(at, size=3000, **drift):
    rows = month(1, size, **drift).with_row_index("loan", offset=at // HOUR % 10_000 * 100_000)
    return rows.with_columns(at=at)


def cards(rig):
    """The colour, the headline and the whole text of each card in the page's verdict."""
    page = unescape(status_page([rig.model_loop.served_report()], None, None))
    found = re.findall(r'<article class="finding (\w+).*?<h2>(.*?)</h2>(.*?)</article>', page, re.S)
    assert ('<i class="dot ok"' in page) == ([colour for colour, *_ in found] == ["ok"])
    return found


def diagnosed(rig):
    text = exposition([rig.model_loop.report]).decode()
    return set(re.findall(r'_diagnosis\{kind="(\w+)",model="m"\} 1', text)) - {"undetermined"}


def test_the_page_is_green_only_on_enough_events_and_says_how_many(tmp_path):
    rig = Rig(tmp_path, STREAM, poll_size=5000)
    ((colour, _, text),) = cards(rig)
    assert colour == "info" and "Too few events to tell" in text
    rig.feed(events(NOW, 3))
    assert cards(rig)[0][:2] == ("info", "Too few events to tell")
    rig.feed(events(NOW + 1))
    ((colour, headline, text),) = cards(rig)
    assert (colour, headline) == ("ok", "No drift needs action")
    assert "3,003 events of the last 1d, the newest from 2027-01-15 08:00:00 UTC" in text


def test_a_monitor_that_hangs_says_that_its_figures_are_stale(tmp_path):
    rig = Rig(tmp_path, STREAM, poll_size=5000)
    rig.feed(events(NOW))
    rig.now += 4 * MINUTE  # and the loop takes no step, as when the store is frozen
    assert [card[:2] for card in cards(rig)] == [("critical", "These figures are stale")]
    rig.tick()
    assert [card[0] for card in cards(rig)] == ["ok"]


def test_half_a_sorted_batch_is_neither_diagnosed_nor_cleared(tmp_path):
    rig = Rig(tmp_path, STREAM, poll_size=5000, batch_gap="10m")
    rows = events(NOW, 6000).sort("score")
    rig.feed(rows[:3000])
    assert (rig.alerts(), diagnosed(rig)) == ({}, set())
    assert cards(rig)[0][:2] == ("info", "A batch is arriving")
    rig.feed(rows[3000:])
    rig.tick(11 * MINUTE)
    assert (rig.alerts(), diagnosed(rig), cards(rig)[0][0]) == ({}, set(), "ok")

    rig.tick(DAY)
    rig.feed(events(rig.now, 6000).sort("score")[:3000])
    rig.tick(11 * MINUTE)
    assert diagnosed(rig) == {"covariate"} and cards(rig)[0][0] == "critical"


def test_a_feed_that_breaks_today_comes_first_and_leaves_an_old_cohort_its_diagnosis(tmp_path):
    rig = Rig(tmp_path, STREAM, poll_size=20_000, labels={"topic": "outcomes"})
    old = events(NOW - 140 * DAY, 10_000, **CONCEPT)
    rig.send(as_messages(old))
    rig.send(as_messages(old["loan", "bad"]), labels=True)
    rig.send(as_messages(events(NOW, nulls=True)))
    status = rig.settle()

    (cohort,) = status["cohorts"]
    assert "concept" in cohort["diagnosis"]["kinds"]
    assert "data_fault" not in cohort["diagnosis"]["kinds"]
    assert diagnosed(rig) >= {"data_fault", "concept"}
    order = "Fix the feed first. Then retrain the model."
    assert status["diagnosis"]["action"].startswith(order)
    page = status_page([rig.model_loop.report], None, None)
    actions = re.findall(r"What to do.</strong> ([^<]*)", page)
    assert len(actions) >= 3
    assert all(each.startswith((order, "Check the feed before")) for each in actions)


def test_a_cohort_that_was_scored_on_a_broken_feed_says_so_after_the_feed_is_fixed(tmp_path):
    rig = Rig(tmp_path, STREAM, poll_size=20_000, labels={"topic": "outcomes"})
    old = events(NOW - 140 * DAY, 10_000, nulls=True, **CONCEPT)
    rig.send(as_messages(pl.concat([old, events(NOW)])))
    rig.send(as_messages(old["loan", "bad"]), labels=True)
    status = rig.settle()
    assert "data_fault" in status["cohorts"][0]["diagnosis"]["kinds"]
    assert "data_fault" not in diagnosed(rig)
    assert "Retrain" not in status_page([rig.model_loop.report], None, None)
