import pytest

from streamdrift.config.state import PostgresAddress
from tests.support.fixtures import postgres  # noqa: F401


@pytest.fixture(params=["sqlite", "postgresql"])
def url(request, tmp_path):
    if request.param == "sqlite":
        return tmp_path / "state.db"
    return PostgresAddress.parse(request.getfixturevalue("postgres").new_database())
