"""Fixtures that only some folders of tests import."""

import pytest

from tests.servers.postgres import running_postgres


@pytest.fixture(scope="session")
def postgres(program):
    with running_postgres(program("initdb").parent) as server:
        yield server
