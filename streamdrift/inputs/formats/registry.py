"""Look up schemas in a Confluent-compatible schema registry."""

import ssl
from base64 import b64encode
from http import HTTPStatus
from http.client import HTTPException
from typing import TypeVar
from urllib import request
from urllib.error import URLError
from urllib.parse import quote
from uuid import UUID

import msgspec

from streamdrift.config.registry import RegistryConfig
from streamdrift.errors import InputError, StreamdriftError

TIMEOUT_S = 8
MAX_RESPONSE_BYTES = 8 << 20
MAX_REFERENCES = 100

T = TypeVar("T")


class RegistryError(StreamdriftError):
    """The registry failed. The messages are not at fault, and must be read again."""


class NoSchemaError(Exception):
    """The registry works, and says that it has no such schema."""


class _Reference(msgspec.Struct, frozen=True):
    subject: str
    version: int


class RegisteredSchema(msgspec.Struct, rename="camel"):
    """A schema as the registry returns it."""

    schema: str
    schema_type: str | None = None
    references: list[_Reference] | None = None

    @property
    def kind(self) -> str:
        """The schema's type. The registry leaves it out for Avro."""
        return self.schema_type or "AVRO"


class _Failure(msgspec.Struct):
    """The body of the registry's own errors."""

    error_code: int


def _tls_context(config: RegistryConfig) -> ssl.SSLContext:
    try:
        context = ssl.create_default_context(cafile=config.ca_file)
        if config.cert_file:
            password = config.key_password.get_secret_value() if config.key_password else ""
            context.load_cert_chain(config.cert_file, config.key_file, password)
    except (OSError, ValueError):
        raise InputError(
            "schema_registry: cannot load the certificates. Check that `ca_file`, `cert_file` and "
            "`key_file` are readable PEM files, and `key_password` if the key has one."
        ) from None
    return context


class Registry:
    """A read-only client of one registry, which may have several addresses."""

    def __init__(self, config: RegistryConfig) -> None:
        self._urls = list(config.url)
        self._opener = request.OpenerDirector()  # follows no redirect, which would leak secrets
        self._opener.add_handler(request.HTTPHandler())
        self._opener.add_handler(request.HTTPSHandler(context=_tls_context(config)))
        headers = {"Accept": "application/vnd.schemaregistry.v1+json, application/json"}
        if config.password is not None:
            pair = f"{config.username}:{config.password.get_secret_value()}"
            encoded = b64encode(pair.encode(errors="replace")).decode()
            headers["Authorization"] = f"Basic {encoded}"
        elif config.token:
            headers["Authorization"] = f"Bearer {config.token.get_secret_value()}"
        self._opener.addheaders = [("User-Agent", "streamdrift"), *headers.items()]

    def check(self) -> None:
        """Raise unless a registry answers."""
        if self._get("schemas/types", list[str]) is None:
            raise RegistryError(f"{self._urls[0]} is not a schema registry. Check the `url`.")

    def schema(self, key: int | UUID) -> RegisteredSchema:
        """Fetch a schema by its id or GUID, or raise `NoSchemaError`."""
        if isinstance(key, int) and key >= 2**31:
            raise NoSchemaError
        return self._schema(f"schemas/{'ids' if isinstance(key, int) else 'guids'}/{key}")

    def texts(self, schema: RegisteredSchema) -> list[str]:
        """Fetch the texts of the schemas that this one refers to, and add its own last."""
        return self._texts(schema, set())

    def _texts(self, schema: RegisteredSchema, seen: set[_Reference]) -> list[str]:
        texts = []
        for each in schema.references or ():
            if each not in seen and len(seen) < MAX_REFERENCES:
                seen.add(each)
                path = f"subjects/{quote(each.subject, '')}/versions/{each.version}?deleted=true"
                texts += self._texts(self._schema(path), seen)
        return [*texts, schema.schema]

    def _schema(self, path: str) -> RegisteredSchema:
        found = self._get(path, RegisteredSchema)
        if found is None:
            self.check()  # under a wrong address, every schema would be unknown
            raise NoSchemaError
        return found

    def _get(self, path: str, shape: type[T]) -> T | None:
        """Fetch a path, or return None if it is not found. An address that fails is tried last."""
        for _ in self._urls[1:]:
            try:
                return self._get_from(self._urls[0], path, shape)
            except RegistryError:
                self._urls = [*self._urls[1:], self._urls[0]]
        return self._get_from(self._urls[0], path, shape)

    def _get_from(self, url: str, path: str, shape: type[T]) -> T | None:
        """Fetch a path from one address. Any answer but a registry's raises `RegistryError`."""
        try:
            with self._opener.open(f"{url}/{path}", timeout=TIMEOUT_S) as response:
                status, body = response.status, response.read(MAX_RESPONSE_BYTES)
            if status == HTTPStatus.OK:
                return msgspec.json.decode(body, type=shape)
            if status == HTTPStatus.NOT_FOUND:
                msgspec.json.decode(body, type=_Failure)  # or it is some proxy's page
                return None
            refused = status in (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN)
            remedy = " Check `username` and `password`, or `token`." if refused else ""
            cause = f"it answered with status {status}.{remedy}"
        except (ValueError, OverflowError, RecursionError, HTTPException, OSError) as error:
            cause = _cause(error.reason if isinstance(error, URLError) else error)
        raise RegistryError(f"The schema registry at {url}: {cause}")


def _cause(error: object) -> str:
    """Explain a failed request without quoting any text of the answer."""
    if isinstance(error, ssl.SSLCertVerificationError):
        return f"its certificate is not trusted ({error.verify_message}). Check `ca_file`."
    if isinstance(error, ssl.SSLError):
        return f"TLS failed ({error.reason}). Check `url`, `cert_file` and `key_file`."
    if isinstance(error, OSError):
        return f"{error.strerror or 'no answer'}. Check the `url`, and that it is running."
    return "the answer is not a registry's. Check the `url`."
