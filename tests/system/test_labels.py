"""The label join on a real broker."""

import json
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import numpy as np
import polars as pl
import pytest

from streamdrift.core.values.times import DAY
from streamdrift.inputs.files.as_messages import table_events
from streamdrift.offline.baseline import save_baseline
from streamdrift.store.database import Database
from streamdrift.store.tables import label_chunks, prediction_chunks
from tests.servers.process import wait_for
from tests.support import oracle
from tests.support.build import frozen
from tests.support.commands import Monitor, fetch, streamdrift
from tests.support.rig import stored_outcome_codes, stored_rows


@pytest.fixture
def outcomes(topics, topic):
    return topics.create(f"{topic}-outcomes")


@pytest.fixture
def folder(tmp_path):
    pd = np.linspace(0, 1, 1000)
    columns = {"pd": pd, "y": (pd > 0.9) * 1, "loan": range(1000), "at": [""] * 1000}
    made = frozen(columns, score="pd", label="y", id="loan", time="at")
    save_baseline(made.baseline, tmp_path / "baseline.json")
    return tmp_path


def test_the_join_equals_brute_force_across_kill_9(folder, topics, topic, outcomes, client_name):
    rng, now, size, rounds = np.random.default_rng(5), time.time_ns() // 10**6, 10_000, 3

    def loans_at(oldest, newest):
        loans = [f"SECRET{each}" for each in rng.integers(0, 8000, size)]
        times = now // DAY * DAY - rng.integers(newest, oldest, size) * DAY + 1
        return list(zip(loans, times.tolist(), strict=True))

    settings = {"topic": outcomes, "time": "on", "horizon": "10d", "grace": "1d"}
    model = {"topic": topic, "windows": ["60d"], "labels": settings}
    monitor = Monitor(folder, topics.address, [model], client_name, interval="100ms")
    predictions, labels, interrupted = [], [], 0
    with (
        monitor.running(),
        ThreadPoolExecutor(2) as producers,
        closing(Database.at(folder / "state.db")) as database,
    ):

        def kept():
            return [stored_rows(database, table) for table in (prediction_chunks, label_chunks)]

        for done in range(0, rounds * size, size):
            predictions.extend(loans_at(40, 20))
            # One outcome for each loan and date in a round, so that only later rounds correct it.
            told = {each: bool(rng.random() < 0.2) for each in loans_at(45, 1)}
            before = len(labels)
            labels.extend((*each, bad) for each, bad in told.items())
            scores = [{"loan": loan, "at": at, "pd": 0.5} for loan, at in predictions[done:]]
            results = [{"loan": loan, "on": on, "y": int(bad)} for loan, on, bad in labels[before:]]
            sending = producers.map(topics.send, (topic, outcomes), (scores, results))
            while kept()[0] == done and kept()[1] == before:
                time.sleep(0.005)
            monitor.process.kill()
            monitor.process.wait()
            interrupted += kept() != [len(predictions), len(labels)]
            list(sending)
            monitor.start()
            wait_for(lambda: sum(kept()) >= len(predictions) + len(labels))

        topics.send(outcomes, [{"loan": "SECRET", "on": now, "y": "SECRET"}, b'{"SECRET'])
        monitor.until(lambda s: s["rejected_total"]["label_unknown_value"])
        expected = oracle.outcome_codes_by_day(predictions, labels, 10 * DAY)
        wait_for(
            lambda: stored_outcome_codes(database) == {(1, d): each for d, each in expected.items()}
        )
        assert interrupted
        assert kept() == [len(predictions), len(labels)]
        monitor.until(lambda s: s["cohorts"])
        shown = [fetch(monitor.port, path)[1] for path in ("/", "/metrics", "/api/v1/status")]
    assert "SECRET" not in "".join([*shown, monitor.log.read_text()])
    assert not any(b"SECRET" in each.read_bytes() for each in folder.glob("state.db*"))


def test_car_loans_published_aucs(data, tmp_path, topics, topic, outcomes, client_name):
    """Each chunk of 5,000 rows has a day to itself, and the cohort is one day."""
    published = json.loads((data / "published_values.json").read_text())["nannyml_car_loan"]
    roles = ["--score", "y_pred_proba", "--label", "repaid", "--bad", "0", "--id", "id"]
    source = data / "car_loan" / "reference.csv.gz"
    streamdrift(
        "baseline", source, *roles, "--time", "timestamp", "--exclude", "y_pred", cwd=tmp_path
    )
    scores = pl.read_csv(data / "car_loan" / "analysis.csv.gz")
    topics.send(outcomes, table_events(pl.read_csv(data / "car_loan" / "labels.csv")))

    model = {"topic": topic, "windows": ["1d"], "labels": {"topic": outcomes, "cohort": "1d"}}
    monitor, found = Monitor(tmp_path, topics.address, [model], client_name, interval="100ms"), []
    with monitor.running():
        for day, chunk in enumerate(scores.iter_slices(5000), start=10):
            topics.send(topic, table_events(chunk.with_columns(timestamp=pl.lit(f"2019-01-{day}"))))
            whole = {"start": f"2019-01-{day}T00:00:00+00:00", "labelled": 5000}.items()
            status = monitor.until(
                lambda s, whole=whole: any(whole <= c.items() for c in s["cohorts"])
            )
            found += status["cohorts"]
    assert [each["cohort_auc"] for each in found] == pytest.approx(published["roc_auc"], abs=0.0002)
    kinds = [set(each["diagnosis"]["kinds"]) - {"prior"} for each in found]
    assert kinds == [set()] * 5 + [{"covariate"}] * 5


def test_check_covers_the_label_topic(folder, topics, topic, outcomes):
    def check(code, **settings):
        model = {"topic": topic, "labels": {"topic": outcomes} | settings}
        done = streamdrift(
            "check", "-c", Monitor(folder, topics.address, [model]).config, code=code
        )
        return done.stderr or done.stdout

    topics.send(outcomes, [{"loan_id": at, "y": 1} for at in range(30)])
    assert "Labels lack the field 'loan' (nearest: 'loan_id'). Set `labels.id`" in check(2)
    assert "set `labels.if_absent`" in check(2, id="loan_id")
    complete = {"if_absent": "good", "complete_from": "2026-01-01"}
    assert "of the newest 30 messages, 30 count" in check(0, id="loan_id", **complete)
    assert f"Did you mean '{outcomes}'" in check(2, topic=outcomes + "s")

    save_baseline(frozen({"pd": [0.1, 0.2]}).baseline, folder / "baseline.json")
    assert "the baseline must be made with --id and --label" in check(2)
