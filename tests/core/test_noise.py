"""Short forms of benchmarks/alerts.py."""

import numpy as np
import pytest

from benchmarks.alerts import false_alarms, null_delay, population


@pytest.fixture(scope="module")
def book():
    return population(np.random.default_rng(2), 100_000)


@pytest.mark.parametrize("events", [50, 200, 2000, 100_000])
def test_a_stable_book_raises_no_warning_where_a_plain_threshold_would(book, events):
    gated, plain = false_alarms(np.random.default_rng(events), book, events, lengths=10)
    assert gated == 0
    assert plain > 100 or events > 200


@pytest.mark.parametrize("usual_nulls", [0, 0.02])
def test_a_feed_that_goes_null_is_flagged_ten_times_sooner_than_by_plain_psi(book, usual_nulls):
    rng = np.random.default_rng(3)
    warned, plain = np.median([null_delay(rng, book, usual_nulls) for _ in range(3)], axis=0)
    assert 10 * warned <= plain
