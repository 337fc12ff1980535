"""Schema Registry framing: a message may begin with the id of its schema."""

from collections.abc import Callable, Collection, Sequence
from functools import cache, lru_cache, partial
from typing import Any
from uuid import UUID

from streamdrift.config.registry import RegistryConfig
from streamdrift.inputs.formats import avro
from streamdrift.inputs.formats.registry import NoSchemaError, Registry

MAX_BYTES = 8 << 20
MAX_SCHEMAS = 1000  # remembered at once

_FRAME_BYTES = (5, 17)  # by the first byte: a 32-bit id follows 0, and a GUID follows 1

# JSON text, or a call that gives the message's fields or else the reason to reject it. The call
# is put off so that no more than one decoded message is in memory.
Body = bytes | Callable[[], dict[str, Any] | str]
_Opener = Callable[[bytes], Body]


def _rejected(reason: str, _: bytes = b"") -> Body:
    return lambda: reason


class Frames:
    def __init__(
        self,
        registry: RegistryConfig | None,
        wanted: Collection[str],
        numeric: Collection[str] = (),
    ) -> None:
        """Without a registry, whatever is in a frame is taken for JSON.

        An Avro `float` in one of the `numeric` fields may be left widened, for the caller to
        correct a column at a time. The message's schema names those fields.
        """
        self._registry = Registry(registry) if registry else None
        self._wanted = wanted
        self._numeric = numeric
        self._known = lru_cache(MAX_SCHEMAS)(self._look_up)  # an id never changes its meaning

    def check(self) -> None:
        if self._registry:
            self._registry.check()

    def open(self, messages: Sequence[bytes | None]) -> list[Body]:
        """Raises if the registry is needed and fails, so that nothing is rejected for that."""
        # That an id is unknown holds for these messages only: the registry may be catching up.
        opener = cache(self._opener)
        return [
            each if each and each[0] > 1 and len(each) <= MAX_BYTES else _opened(each, opener)
            for each in messages
        ]

    def _opener(self, frame: bytes) -> _Opener:
        try:
            return self._known(frame)
        except NoSchemaError:
            return partial(_rejected, "unknown_schema")

    def _look_up(self, frame: bytes) -> _Opener:
        if self._registry is None:
            return bytes
        key = UUID(bytes=frame[1:]) if frame[0] else int.from_bytes(frame[1:])
        kind, texts = self._registry.schema(key)
        if kind == "JSON":
            return bytes
        if kind == "AVRO" and (schema := avro.schema_of(texts, self._wanted, self._numeric)):
            return partial(avro.Message, schema)
        return partial(_rejected, "unusable_schema")


def _opened(message: bytes | None, opener: Callable[[bytes], _Opener]) -> Body:
    if not message:
        return b""
    if len(message) > MAX_BYTES:
        return _rejected("too_large")
    size = _FRAME_BYTES[message[0]]
    return message if len(message) < size else opener(message[:size])(message[size:])
