import pytest
import sqlalchemy as sa


@pytest.fixture(params=["sqlite", "postgresql"])
def url(request, tmp_path):
    if request.param == "sqlite":
        return sa.URL.create("sqlite", database=str(tmp_path / "state.db"))
    return request.getfixturevalue("postgres_url")
