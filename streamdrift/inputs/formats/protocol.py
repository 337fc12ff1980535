"""What a message format is asked for, and what it returns."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from operator import contains
from types import NoneType
from typing import Any, Protocol

from msgspec import UNSET, UnsetType

from streamdrift.core.values import parsing

MAX_BYTES = 8 << 20  # of one message, in any format

Document = dict[str, Any]  # a whole message, with the values that it would have in JSON
Columns = dict[str, list[Any]]  # by field, one value for each message that was not rejected
Rejections = dict[int, str]  # the reason, by the message's index in its batch

_NUMERIC_TYPES = {float, int, str, NoneType}
_SCALAR_TYPES = {*_NUMERIC_TYPES, bool, UnsetType}


class RejectedError(Exception):
    """A message cannot be read. The only argument is the reason, such as "not_json"."""


class MessageFormat(Protocol):
    """Decodes payloads, which are messages without their Schema Registry framing.

    An instance is made for some `WantedFields` and, if the format needs one, for one schema.
    """

    def decode(self, payloads: Sequence[bytes]) -> tuple[Columns, Rejections]:
        """Return the wanted fields of a batch, in order. A damaged payload harms no other."""

    def parse(self, payload: bytes) -> Document:
        """Return all fields of one payload, or raise `RejectedError`."""


def flatten(document: Document, features_at: str | None) -> Document:
    """Return the message's fields, with those under `features_at` brought up beside them."""
    if not features_at:
        return document
    nested: Any = document
    for key in features_at.split("."):
        nested = nested.get(key) if isinstance(nested, dict) else None
    return document | nested if isinstance(nested, dict) else document


@dataclass(frozen=True)
class WantedFields:
    """The fields to take from each message."""

    defaults: Mapping[str, object]  # every field, with its value in a message that lacks it
    numeric: Collection[str] = ()
    usual_texts: Mapping[str, tuple[str, ...]] = field(default_factory=dict)  # only for speed
    features_at: str | None = None
    where: Collection[str] = ()  # `check` tests these in documents, so `parse` must get them exact

    @property
    def path(self) -> list[str]:
        """The keys that lead to the nested object at `features_at`."""
        return self.features_at.split(".") if self.features_at else []

    def row(self, document: Document) -> list[object]:
        """Return a document's wanted values, each as a scalar."""
        fields = flatten(document, self.features_at)
        # These two lines run for every value, and `map` keeps the loops in C.
        row = list(map(fields.get, self.defaults, self.defaults.values()))
        if all(map(contains, self._scalar_types, map(type, row))):
            return row
        return list(map(self._as_scalar, self.defaults, row))

    @cached_property
    def _scalar_types(self) -> list[set[type]]:
        return [_NUMERIC_TYPES if name in self.numeric else _SCALAR_TYPES for name in self.defaults]

    def _as_scalar(self, name: str, value: object) -> object:
        if value is UNSET:
            return value
        if isinstance(value, bytes):
            value = value.decode(errors="backslashreplace")  # binary ids must stay distinct
        if name in self.numeric:
            return parsing.number(value)
        return parsing.INVALID_CATEGORY if isinstance(value, list | dict) else value


def decode_each(
    payloads: Sequence[bytes], parse: Callable[[bytes], Document], wanted: WantedFields
) -> tuple[Columns, Rejections]:
    """Implement `decode` for a format that can only parse one payload at a time.

    Only one document is in memory at once, since it may be far larger than its payload.
    """
    values: list[object] = []
    rejections: Rejections = {}
    for index, payload in enumerate(payloads):
        try:
            values += wanted.row(parse(payload))
        except RejectedError as error:
            rejections[index] = error.args[0]
    return split_columns(values, wanted.defaults, len(wanted.defaults)), rejections


def split_columns(values: list[Any], names: Collection[str], width: int) -> Columns:
    """Take the first columns of a table of shape (messages, width) that is laid out row by row."""
    return {name: values[index::width] for index, name in enumerate(names)}
