"""The config's settings for secured brokers and for PostgreSQL."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from psycopg.conninfo import conninfo_to_dict

from streamdrift.config.loading import read_config
from streamdrift.config.state import PostgresAddress
from streamdrift.errors import InputError
from streamdrift.store.database import Database

LOGIN = "mechanism: PLAIN, username: u, password: SECRET"


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (f"  security: {{{LOGIN}}}", "protocol: this key is required"),
        (f"  security: {{protocol: SSL, {LOGIN}}}", "SSL has no login"),
        ("  security: {protocol: SASL_SSL, password: SECRET}", "needs `mechanism` and `username`"),
        ("  security: {protocol: SASL_SSL}", "needs `mechanism`, `username` and `password`"),
        ("  security: {protocol: SASL_SSL, password: ''}", "password: this is empty"),
        ("  security: {protocol: SASL_SSL, password: [SECRET]}", "expected a single value"),
        ("  security: {protocol: SASL_SSL, pasword: SECRET}", "Did you mean 'password'"),
        (f"  security: {{protocol: SASL_PLAINTEXT, {LOGIN}, ca_file: a}}", "`ca_file` needs the"),
        ("  security: {protocol: SSL, cert_file: a}", "both `cert_file` and `key_file`"),
        ("  properties: {isolation.level: read_uncommitted}", "the monitor sets this itself"),
        ("  properties: {auto_offset_reset: latest}", "the monitor sets this itself"),
        ("state: postgresql://u:SECRET@db", "must be a file's path, or postgresql://"),
        ("state: host=db password=SECRET", "must be a file's path, or postgresql://"),
    ],
)
def test_a_mistake_is_told_without_the_secret(tmp_path, line, message):
    head = (
        "version: 1\nmodels: [{name: m, topic: t, baseline: b}]\nkafka:\n  bootstrap_servers: k\n"
    )
    (tmp_path / "config.yaml").write_text(head + line)
    with pytest.raises(InputError, match=message) as raised:
        read_config(tmp_path / "config.yaml")
    assert "SECRET" not in str(raised.value)


@given(st.text("a@:/?#&= \\'é", min_size=1))
def test_a_password_needs_no_escaping_and_is_never_shown(password):
    server = PostgresAddress.parse(f"postgres://u:{password}@a:1,b:2/drift?sslmode=verify-full")
    place = {"host": "a,b", "port": "1,2", "dbname": "drift", "sslmode": "verify-full"}
    assert conninfo_to_dict(server.url) == place | {"user": "u", "password": password}
    assert repr(server) == "PostgresAddress(name='postgresql://a:1,b:2/drift')"


def test_a_url_needs_no_login_and_may_be_escaped():
    assert conninfo_to_dict(PostgresAddress.parse("postgresql:///drift").url) == {"dbname": "drift"}
    assert (
        conninfo_to_dict(PostgresAddress.parse("postgresql://u:a%25b@h/d").url)["password"] == "a%b"
    )
    with pytest.raises(InputError, match="postgresql://h/d has a parameter that is wrong"):
        Database.at(PostgresAddress.parse("postgresql://h/d?pasword=SECRET"))
