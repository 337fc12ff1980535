"""Translate `kafka.security` for either client, and explain why a secure connection fails."""

import re
import socket
import ssl
from collections.abc import Iterator
from pathlib import Path

from pydantic import SecretStr

from streamdrift.config.fields import Address
from streamdrift.config.kafka import KafkaConfig, Security
from streamdrift.errors import InputError
from streamdrift.inputs.kafka.client import BrokerError

LIBRDKAFKA, KAFKA_PYTHON = 0, 1  # where each client's name for a setting is in _NAMES
_NAMES = {
    "protocol": ("security.protocol", "security_protocol"),
    "mechanism": ("sasl.mechanism", "sasl_mechanism"),
    "username": ("sasl.username", "sasl_plain_username"),
    "password": ("sasl.password", "sasl_plain_password"),
    "ca_file": ("ssl.ca.location", "ssl_cafile"),
    "cert_file": ("ssl.certificate.location", "ssl_certfile"),
    "key_file": ("ssl.key.location", "ssl_keyfile"),
    "key_password": ("ssl.key.password", "ssl_password"),
}
_SECRET_PROPERTY = re.compile("password|passphrase|secret|token|pem|config|url")
_HANDSHAKE_TIMEOUT_S = 2


def settings(security: Security, client: int) -> Iterator[tuple[str, str]]:
    """Yield the security settings under the names that LIBRDKAFKA or KAFKA_PYTHON has for them."""
    for key, names in _NAMES.items():
        value = getattr(security, key)
        if value is not None:
            secret = isinstance(value, SecretStr)
            yield names[client], value.get_secret_value() if secret else str(value)


def tls_context(security: Security) -> ssl.SSLContext:
    """Load the TLS files, and name any that is unusable. The clients would only fail to connect."""

    def refusal(key: str, path: Path, problem: str) -> InputError:
        return InputError(f"kafka.security.{key}: {path} {problem}.")

    for key in ("ca_file", "cert_file", "key_file"):
        if path := getattr(security, key):
            try:
                path.open("rb").close()
            except OSError as error:
                raise refusal(key, path, f"cannot be read: {error.strerror}") from None
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname = security.verify_hostname
    if not security.ca_file:
        context.load_default_certs()
    else:
        try:
            context.load_verify_locations(security.ca_file)
        except ssl.SSLError:
            raise refusal("ca_file", security.ca_file, "holds no PEM certificate") from None
    if security.cert_file and security.key_file:
        password = security.key_password.get_secret_value() if security.key_password else ""
        try:
            context.load_cert_chain(security.cert_file, security.key_file, password)
        except (ssl.SSLError, ValueError):
            problem = "is not the PEM key of `cert_file`, or needs another `key_password`"
            raise refusal("key_file", security.key_file, problem) from None
    return context


def redacted(config: KafkaConfig, cause: str) -> str:
    """Return a library's error text without any secret that it quotes."""
    passed = (value for name, value in config.properties.items() if _SECRET_PROPERTY.search(name))
    for secret in (config.security.password, config.security.key_password, *passed):
        if secret:
            cause = cause.replace(secret.get_secret_value(), "***")
    return f"{cause.rstrip('.')}."


def failed(config: KafkaConfig, cause: str) -> BrokerError:
    return BrokerError(config.bootstrap_servers, redacted(config, cause))


def login_refused(config: KafkaConfig) -> BrokerError:
    return BrokerError(
        config.bootstrap_servers,
        "the broker refused the login. Check `username` and `password` under `kafka.security`, "
        "and that the listener offers that `mechanism`.",
    )


def not_allowed(config: KafkaConfig, topic: str) -> BrokerError:
    return BrokerError(
        config.bootstrap_servers,
        f"access is denied. This user needs Describe and Read on the topic {topic!r}, and Read "
        f"on the groups that begin with '{config.group}.'.",
    )


def no_answer(config: KafkaConfig) -> BrokerError:
    """Explain a timeout. Both clients report a failed handshake as one, so try a handshake here."""
    if config.security.tls and not config.has_property("ssl"):
        server = config.bootstrap_servers[0]
        if problem := _handshake_problem(config.security, Address.parse(server)):
            return BrokerError([server], problem)
    return BrokerError.unreachable(config.bootstrap_servers)


def _handshake_problem(security: Security, server: Address) -> str | None:
    """Try a TLS handshake with the broker, and return what is wrong with it, if anything."""
    context = tls_context(security)
    try:
        with (
            socket.create_connection(server, _HANDSHAKE_TIMEOUT_S) as plain,
            context.wrap_socket(plain, server_hostname=server.host) as secure,
        ):
            secure.recv(1)  # TLS 1.3 refuses a client's certificate only after the handshake
    except ssl.SSLCertVerificationError as error:
        return (
            f"the broker's certificate is not trusted: {error.verify_message.rstrip('.')}. Check "
            "`kafka.security.ca_file`, and that the certificate names this host."
        )
    except (ssl.SSLError, ConnectionResetError, BrokenPipeError) as error:
        if re.search("CERTIFICATE|UNKNOWN_CA", str(getattr(error, "reason", ""))):
            return (
                "the broker wants a client certificate that it trusts. Check `cert_file` and "
                "`key_file` under `kafka.security`."
            )
        return (
            "the TLS handshake failed. Check that this listener uses TLS, and whether it wants a "
            "client certificate."
        )
    except OSError:
        pass
    return None
