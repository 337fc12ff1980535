"""The JSON format: a fast decoder for usual messages, and a lenient one for the rest."""

import json
from collections.abc import Sequence

from streamdrift.core.values.parsing import INVALID_NUMBER
from streamdrift.inputs.formats.protocol import (
    MAX_BYTES,
    Columns,
    Document,
    RejectedError,
    Rejections,
    WantedFields,
    decode_each,
)
from streamdrift.inputs.formats.quick_json import QuickJson

MAX_INTEGER_DIGITS = 399  # Python raises an error at a few thousand, and no float holds this many


def _integer(digits: str) -> float:
    return int(digits) if len(digits) <= MAX_INTEGER_DIGITS else INVALID_NUMBER


_lenient = json.JSONDecoder(parse_int=_integer, strict=False)


def parse(message: bytes | None) -> Document:
    """Parse one JSON object as leniently as is safe: damaged text spoils only its own field."""
    if not message or message.isspace():
        raise RejectedError("empty")
    if len(message) > MAX_BYTES:
        raise RejectedError("too_large")
    try:
        document = _lenient.decode(message.decode("utf-8-sig", "replace"))
    except RecursionError:
        raise RejectedError("too_deep") from None
    except ValueError:
        raise RejectedError("not_json") from None
    if not isinstance(document, dict):
        raise RejectedError("not_object")
    return document


class JsonFormat:
    """The `MessageFormat` of JSON. A JSON Schema in the registry is not used."""

    def __init__(self, wanted: WantedFields) -> None:
        self._wanted = wanted
        self._quick = QuickJson(wanted) if QuickJson.supports(wanted) else None

    def parse(self, payload: bytes) -> Document:
        return parse(payload)

    def decode(self, payloads: Sequence[bytes]) -> tuple[Columns, Rejections]:
        if self._quick is None:
            return decode_each(payloads, parse, self._wanted)
        return self._quick.decode(payloads, fallback=parse)
