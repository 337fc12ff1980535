"""What the monitor no longer writes to is deleted once it is older than the history."""

import numpy as np
import pytest
import sqlalchemy as sa

from streamdrift.config.state import PostgresAddress
from streamdrift.core.values.times import DAY
from streamdrift.store import tables
from tests.support.build import reference
from tests.support.fixtures import postgres  # noqa: F401
from tests.support.rig import Rig, stored_rows

LABELS = {"topic": "outcomes"}


def baseline(seed):
    rng = np.random.default_rng(seed)
    columns = {"pd": rng.random(500), "y": rng.integers(0, 2, 500), "loan": np.arange(500)}
    return reference(columns, score="pd", label="y", id="loan")


OLD, NEW = baseline(1), baseline(2)


@pytest.fixture(params=["sqlite", "postgresql"])
def rig(request, tmp_path):
    """It has 150 predictions and 40 labels under the old baseline, and an empty topic again."""
    server = request.getfixturevalue("postgres") if request.param == "postgresql" else None
    rig = Rig(
        tmp_path, OLD, labels=LABELS, state=server and PostgresAddress.parse(server.new_database())
    )
    rig.send({"loan": loan, "pd": 0.5} for loan in range(150))
    rig.send(({"loan": loan, "y": 0} for loan in range(40)), labels=True)
    rig.settle()
    rig.client.logs[0].clear()
    yield rig
    rig.database.close()


def restart(rig, base, labels):
    rig.model_loop.lease.release()
    rig.settings = {"labels": LABELS} if labels else {}
    rig.restart(base)


def after(rig, days):
    """The predictions, labels and baselines that are left, and the streams that have panes."""
    rig.now += days * DAY
    rig.model_loop.lease.renew()
    assert rig.settle()["errors_total"] == 0
    with rig.database.read() as connection:
        baselines = set(connection.scalars(sa.select(tables.streams.c.fingerprint)))
        with_panes = len(set(connection.scalars(sa.select(tables.panes.c.stream))))
    chunks = (tables.prediction_chunks, tables.label_chunks)
    return *(stored_rows(rig.database, table) for table in chunks), baselines, with_panes


def test_a_retired_baseline_and_its_loans_stay_for_the_history_and_no_longer(rig):
    restart(rig, NEW, labels=False)
    assert after(rig, 700) == (150, 40, {OLD.fingerprint, NEW.fingerprint}, 1)
    assert after(rig, 40) == (0, 0, {NEW.fingerprint}, 0)


def test_the_loans_of_a_model_without_labels_go_and_its_counts_stay(rig):
    rig.send([b"{}"] * 150)  # in place of those that were read
    restart(rig, OLD, labels=False)
    assert after(rig, 740) == (0, 0, {OLD.fingerprint}, 1)


def test_a_retired_baseline_waits_longer_for_labels_that_may_still_come(rig):
    restart(rig, NEW, labels=True)
    assert after(rig, 740)[0] == 150
    predictions, _, baselines, _ = after(rig, 200)
    assert (predictions, baselines) == (0, {NEW.fingerprint})
    assert after(rig, 1)[2] == {NEW.fingerprint}
