import pytest

from streamdrift.config.state import Server
from tests.support.fixtures import postgres  # noqa: F401


@pytest.fixture(params=["sqlite", "postgresql"])
def url(request, tmp_path):
    if request.param == "sqlite":
        return tmp_path / "state.db"
    return Server.parse(request.getfixturevalue("postgres").new_database())
