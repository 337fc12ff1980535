import gc
import os
import shutil
import uuid
from pathlib import Path

import pytest
from hypothesis import settings

from tests.servers import broker as kafka
from tests.servers import postgres
from tests.support.topics import Topics

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")

HOW_TO_GET = {
    **kafka.PROGRAMS,
    "promtool": "promtool (apt install prometheus, brew install prometheus)",
    "prometheus": "Prometheus (apt install prometheus, brew install prometheus)",
    "amtool": "amtool (apt install prometheus-alertmanager)",
    "prometheus-alertmanager": "Alertmanager (apt install prometheus-alertmanager)",
    "chromium": "Chromium (apt install chromium)",
    "docker-compose": "Docker Compose (apt install docker-compose)",
    "initdb": "the PostgreSQL server (apt install postgresql, brew install postgresql)",
    "git": "git (apt install git, brew install git)",
}

# `make test-quick` leaves these out, to stay under 90 seconds on two cores.
SLOW_TESTS = {
    # Long simulations, and large or many inputs.
    "test_the_evaluations_that_are_skipped_change_nothing",
    "test_alerts_change_when_the_monitors_would",
    "test_a_feed_that_goes_null_is_flagged_ten_times_sooner_than_by_plain_psi",
    "test_a_stable_book_raises_no_warning_where_a_plain_threshold_would",
    "test_the_bad_rate_is_true_before_during_and_after_a_label_outage",
    "test_the_bad_rate_is_true_throughout_a_backfill",
    "test_any_order_partitioning_and_restarts_give_the_brute_force_join",
    "test_each_act_ends_with_its_own_diagnosis",
    "test_the_four_modes_agree_with_each_other_and_with_the_truth",
    "test_order_batching_partitioning_and_restarts_change_no_count",
    "test_each_kind_is_named",
    "test_a_downturn_is_raised_when_the_monitor_would_have_its_outcomes",
    "test_defaults_that_pile_up_past_the_horizon_are_a_problem_in_every_mode",
    "test_a_mild_day_and_night_mix",
    "test_a_sorted_nightly_batch",
    "test_daytime_traffic_does_not_split_a_batch_at_midnight",
    "test_the_size_of_chunks_changes_nothing",
    "test_columns_that_identify_a_person_are_skipped",
    "test_a_fuzzed_baseline_is_refused_or_runs_even_with_a_true_fingerprint",
    "test_a_fuzzed_config_is_refused_or_runs",
    "test_distinct_categories_ids_and_field_names_leave_memory_flat",
    "test_a_huge_message_takes_bounded_memory",
    "test_a_table_may_have_over_a_thousand_columns",
    "test_too_many_categories_make_no_baseline",
    "test_an_outage_pauses_scores_and_labels_and_rejects_nothing",
    "test_a_backfill_that_stalls_is_judged_only_as_far_as_it_got",
    "test_the_trend_is_what_the_gauge_showed_and_survives_a_restart",
    "test_amounts_and_codes_stay",
    # Each case starts a process, or waits for Kafka's whole timeout.
    "test_a_command",
    "test_data_can_stand_in_for_a_baseline",
    "test_a_mistake_gets_one_message",
    "test_a_mistake_gets_one_message_and_writes_nothing",
    "test_fail_on_sets_the_exit_code_and_still_gives_the_result",
    "test_an_unreachable_broker",
    "test_produce_to_an_unreachable_broker",
}


def pytest_itemcollected(item):
    """Mark the tests that `make test-quick` leaves out.

    Every server and the browser are found through the `program` fixture. A fixture that offers
    either store asks for PostgreSQL only as it runs, so that case is known by its parameter.
    """
    parameters = item.callspec.params if hasattr(item, "callspec") else {}
    stores = [value for value in parameters.values() if isinstance(value, str)]
    if "program" in item.fixturenames or "postgresql" in stores:
        item.add_marker("needs_program")
    if item.originalname in SLOW_TESTS or "data" in item.fixturenames:
        item.add_marker("slow")


def pytest_collection_finish():
    """Spare the garbage collector from scanning every imported module again and again."""
    gc.freeze()


@pytest.fixture(scope="session")
def program():
    """Find a system program, or skip. With STREAMDRIFT_NO_SKIPS set, fail instead."""
    give_up = pytest.fail if os.environ.get("STREAMDRIFT_NO_SKIPS") else pytest.skip

    def find(name):
        path = os.pathsep.join([os.environ["PATH"], *postgres.DEBIAN_FOLDERS])
        if not (found := shutil.which(name, path=path)):
            give_up(f"needs {HOW_TO_GET[name]}")
        return Path(found).resolve()

    return find


@pytest.fixture(scope="session")
def data():
    if not (folder := os.environ.get("STREAMDRIFT_TEST_DATA")):
        pytest.skip("needs STREAMDRIFT_TEST_DATA, the folder of public data (docs/development.md)")
    return Path(folder)


@pytest.fixture(scope="session")
def broker(program):
    for name in kafka.PROGRAMS:
        program(name)
    with kafka.running_broker() as running:
        yield running


@pytest.fixture(scope="session")
def topics(broker):
    return Topics(broker.address)


@pytest.fixture
def topic(topics):
    return topics.create(f"scores-{uuid.uuid4().hex[:8]}")


@pytest.fixture(params=["librdkafka", "kafka-python"])
def client_name(request):
    return request.param
