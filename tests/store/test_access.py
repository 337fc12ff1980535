"""Who can get at the store: a PostgreSQL server's certificate, and a SQLite file's mode."""

import os
import stat
from contextlib import closing

import pytest
import trustme

from streamdrift.config.state import PostgresAddress
from streamdrift.store.database import Database, StoreError
from tests.servers.postgres import PASSWORD, running_postgres

NAME = "db.example.test"  # never looked up, because `hostaddr` is always given with it
AUTHORITY = trustme.CA()


@pytest.fixture(scope="module")
def secured(program):
    with running_postgres(program("initdb").parent) as server:
        server.serve_tls(AUTHORITY.issue_cert(NAME))
        yield server


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    """An empty home folder but for ca.pem, and none of libpq's variables."""
    for name in [name for name in os.environ if name.startswith("PG")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    AUTHORITY.cert_pem.write_to_path(tmp_path / "ca.pem")
    return tmp_path


def is_encrypted(server, host=NAME, query=""):
    place = f"{host}:{server.port}" if host else ""
    url = f"postgresql://test:{PASSWORD}@{place}/postgres?hostaddr=127.0.0.1{query}"
    with (
        closing(Database.at(PostgresAddress.parse(url))) as database,
        database.read() as connection,
    ):
        ours = "SELECT ssl FROM pg_stat_ssl WHERE pid = pg_backend_pid()"
        return connection.exec_driver_sql(ours).scalar_one()


def test_a_remote_server_needs_a_trusted_certificate_for_its_name(secured, postgres):
    for server, host, query, cause in [
        (postgres, NAME, "", "does not support SSL"),
        (secured, NAME, "", "certificate verify failed"),
        (secured, "other.example.test", "&sslrootcert=ca.pem", "does not match host name"),
    ]:
        with pytest.raises(StoreError, match=f"{cause}.*sslrootcert=FILE.*sslmode=") as raised:
            is_encrypted(server, host, query)
        assert "SECRET" not in str(raised.value)


@pytest.mark.parametrize("where", ["url", "PGSSLROOTCERT", "SSL_CERT_FILE", "home"])
def test_an_authority_is_taken_from_wherever_it_is_given(secured, home, monkeypatch, where):
    if where == "home":
        (home / ".postgresql").mkdir()
        (home / "ca.pem").rename(home / ".postgresql" / "root.crt")
    elif where != "url":
        monkeypatch.setenv(where, str(home / "ca.pem"))
    assert is_encrypted(secured, query="&sslrootcert=ca.pem" if where == "url" else "")


def test_the_users_own_sslmode_is_kept(secured, postgres, monkeypatch):
    assert is_encrypted(secured, query="&sslmode=require")
    monkeypatch.setenv("PGSSLMODE", "prefer")
    assert not is_encrypted(postgres)


def test_hosts_and_sslmode_are_also_found_in_a_service_file(postgres, home, monkeypatch):
    place = f"host={NAME}\nport={postgres.port}\n"
    (home / ".pg_service.conf").write_text(f"[plain]\n{place}sslmode=disable\n[silent]\n{place}")
    assert not is_encrypted(postgres, host="", query="&service=plain")
    monkeypatch.setenv("PGSERVICE", "silent")
    with pytest.raises(StoreError, match="does not support SSL"):
        is_encrypted(postgres, host="")


def test_a_server_on_this_machine_needs_no_certificate(postgres):
    for host in ("localhost", "127.0.0.1", "[::1]"):
        assert not is_encrypted(postgres, host)
    socket = f"postgresql://test:{PASSWORD}@/postgres?host={postgres.folder}&port={postgres.port}"
    with closing(Database.at(PostgresAddress.parse(socket))) as database:
        assert database.verify() == 0


def test_only_the_owner_can_read_a_new_or_an_existing_sqlite_store(home):
    def modes():
        return {path.name: stat.S_IMODE(path.stat().st_mode) for path in home.glob("state.db*")}

    def start(database):
        database.claim()
        database.set_up()
        database.verify()

    private = {f"state.db{ending}": 0o600 for ending in ("", "-wal", "-shm", ".lock")}
    with closing(Database.at(home / "state.db")) as reader:
        with closing(Database.at(home / "state.db")) as first:
            start(first)
            assert modes() == private
            reader.verify()  # keeps the -wal and -shm files in place, as a crash would
        for name in private:
            (home / name).chmod(0o664)
        with closing(Database.at(home / "state.db")) as second:
            start(second)
            assert modes() == private
