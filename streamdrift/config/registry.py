"""Define the config's `schema_registry` section: how to reach the registry."""

import re
from typing import Annotated, Self

from pydantic import PlainValidator, SecretStr, model_validator

from streamdrift.config.fields import File, Name, Section

_URL = re.compile(r"https?://(\[[\da-f:.]+\]|[\w.-]+)(:\d{1,5})?(/[\w.~%:/-]*)?", re.ASCII)


def _parse_urls(value: object) -> tuple[str, ...]:
    """Parse one address or several. An error never quotes them, as one may hold a password."""
    listed = value if isinstance(value, list) and value else str(value).split(",")
    urls = [str(each).strip() for each in listed]
    if any("@" in url for url in urls):
        raise ValueError("give credentials as `username` and `password`, not in the address")
    if not all(map(_URL.fullmatch, urls)):
        raise ValueError("must be an address such as https://registry:8081, or a list of them")
    return tuple(url.rstrip("/") for url in urls)


class RegistryConfig(Section):
    """A `schema_registry` section, at the top level, under a model or under its labels."""

    url: Annotated[tuple[str, ...], PlainValidator(_parse_urls)]
    username: Name | None = None
    password: SecretStr | None = None
    token: SecretStr | None = None
    ca_file: File | None = None
    cert_file: File | None = None
    key_file: File | None = None
    key_password: SecretStr | None = None

    @model_validator(mode="after")
    def _keys_fit_together(self) -> Self:
        if (self.username is None) != (self.password is None):
            raise ValueError("give both `username` and `password`, or neither")
        if self.token and self.username:
            raise ValueError("give either `token`, or `username` and `password`")
        if self.token and not re.fullmatch(r"[!-~]+", self.token.get_secret_value()):
            raise ValueError("`token` must be one word of ASCII, with no line break after it")
        if (self.key_file or self.key_password) and not self.cert_file:
            raise ValueError("a key needs its `cert_file`")
        if (self.ca_file or self.cert_file) and not all(u.startswith("https") for u in self.url):
            raise ValueError("certificates have no effect unless every `url` starts with https://")
        return self
