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
