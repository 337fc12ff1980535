"""Define the config's `kafka` section: how to reach the brokers."""

import re
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, PlainValidator, SecretStr, model_validator

from streamdrift.config.fields import File, KafkaName, Name, Section, parse_servers

ClientName = Literal["auto", "librdkafka", "kafka-python"]

# Exact counts depend on these, in either client's spelling.
_RESERVED = re.compile(
    r"(topic\.)?(bootstrap\.servers|metadata\.broker\.list|group\.(id|instance\.id|protocol)"
    r"|(enable\.)?auto\.(commit|offset).*|enable\.partition\.eof|isolation\.level|security\.protocol"
    r"|allow\.auto\.create\.topics|partition\.assignment\.strategy|.*serializer|kafka\.client)"
)


def _not_reserved(name: str) -> str:
    if _RESERVED.fullmatch(name.replace("_", ".")):
        raise ValueError("the monitor sets this itself. Remove it")
    return name


def _not_empty(secret: SecretStr) -> SecretStr:
    if not secret:
        raise ValueError("this is empty")
    return secret


class Security(Section):
    """The `kafka.security` section: TLS and the SASL login."""

    protocol: Literal["PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL"]
    mechanism: Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"] | None = None
    username: Name | None = None
    password: Annotated[SecretStr, AfterValidator(_not_empty)] | None = None
    ca_file: File | None = None  # without it, the system's authorities
    cert_file: File | None = None
    key_file: File | None = None
    key_password: SecretStr | None = None
    verify_hostname: bool = True

    @property
    def tls(self) -> bool:
        return self.protocol.endswith("SSL")

    @property
    def sasl(self) -> bool:
        return self.protocol.startswith("SASL")

    @model_validator(mode="after")
    def _nothing_is_ignored(self) -> Self:
        """Refuse a key that has no effect, since the user would believe in its protection."""
        login = {"mechanism", "username", "password"}
        given = {key for key in self.model_fields_set if getattr(self, key) is not None}
        if given & login and not self.sasl:
            raise ValueError(f"{self.protocol} has no login. Set `protocol: SASL_SSL`")
        lacking = sorted(login - given)
        if given & login and lacking:
            raise ValueError(f"a login also needs `{'` and `'.join(lacking)}`")
        tls_keys = sorted(given - login - {"protocol"})
        if tls_keys and not self.tls:
            raise ValueError(f"`{tls_keys[0]}` needs the protocol SSL or SASL_SSL")
        has_both_files = self.cert_file and self.key_file
        if given & {"cert_file", "key_file", "key_password"} and not has_both_files:
            raise ValueError("a client certificate needs both `cert_file` and `key_file`")
        return self


class KafkaConfig(Section):
    """The `kafka` section. `properties` go to the client's library, and may hold secrets."""

    bootstrap_servers: Annotated[tuple[str, ...], PlainValidator(parse_servers)]
    group: KafkaName = "streamdrift"
    client: ClientName = "auto"
    security: Security = Security(protocol="PLAINTEXT")
    properties: dict[Annotated[Name, AfterValidator(_not_reserved)], SecretStr] = Field(default={})

    def has_property(self, prefix: str) -> bool:
        """Return whether any name in `properties` begins with the prefix."""
        return any(name.startswith(prefix) for name in self.properties)

    @model_validator(mode="after")
    def _sasl_has_a_login(self) -> Self:
        if self.security.sasl and not (self.security.mechanism or self.has_property("sasl")):
            raise ValueError("`security` needs `mechanism`, `username` and `password` for SASL")
        return self
