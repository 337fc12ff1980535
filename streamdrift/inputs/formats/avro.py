"""Avro records, as the values that the same message would hold in JSON."""

import json
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial
from io import BytesIO
from typing import Any
from uuid import UUID

import fastavro
from fastavro.read import LOGICAL_READERS

from streamdrift.core.values.parsing import INVALID_CATEGORY
from streamdrift.core.values.times import date_of
from streamdrift.inputs.formats.avro_floats import mark_floats

MAX_BYTES = 1 << 20  # one byte may become a whole record in memory

Schema = dict[str, Any]


@dataclass(frozen=True)
class WriterSchema:
    """A schema that is ready for reading. `widened` is what `mark_floats` returned for it."""

    parsed: Any
    widened: frozenset[str]


@dataclass(slots=True)
class Message:
    """An Avro message, which is decoded when it is called."""

    schema: WriterSchema
    body: bytes

    def __call__(self) -> dict[str, Any] | str:
        return read(self.schema.parsed, self.body)


def _local_time(per_ms: int, ticks: int, _: Schema) -> str:
    """Text without a zone, which is then read in the model's."""
    return datetime.fromtimestamp(ticks // per_ms / 1000, UTC).replace(tzinfo=None).isoformat()


def _decimal(digits: bytes, schema: Schema) -> float:
    """A whole number stays exact, as it may be an id."""
    text = f"{int.from_bytes(digits, signed=True)}"  # refuses thousands of digits
    return float(f"{text}e-{scale}") if (scale := schema.get("scale")) else int(text)


# Any other logical type is read as the type under it. For a timestamp that is an epoch.
_MEANINGS: dict[tuple[str, str], Callable[[Any, Schema], object]] = {
    ("int", "date"): lambda day, _: date_of(day).isoformat(),
    ("long", "local-timestamp-millis"): partial(_local_time, 1),
    ("long", "local-timestamp-micros"): partial(_local_time, 10**3),
    ("long", "local-timestamp-nanos"): partial(_local_time, 10**6),
    ("bytes", "decimal"): _decimal,
    ("fixed", "decimal"): _decimal,
    ("fixed", "uuid"): lambda octets, _: str(UUID(bytes=octets)),
}


def _meaning(value: object, schema: Any, _: object) -> object:
    """fastavro's own readers would refuse the whole message for one date that is out of range."""
    try:
        return _MEANINGS[schema["type"], schema["meaning"]](value, schema)
    except (OSError, OverflowError, ValueError):
        return INVALID_CATEGORY


def _adapted(wanted: Collection[str], node: Schema) -> Schema:
    """Change one object of a schema to suit this reader, without changing the bytes it fits."""
    node.pop("default", None)  # never used, and often invalid
    if (kind := str(node.get("type")), logical := str(node.pop("logicalType", ""))) in _MEANINGS:
        LOGICAL_READERS[f"{kind}-streamdrift"] = _meaning
        node |= {"logicalType": "streamdrift", "meaning": logical}
    if kind == "record":
        lacking = set(wanted) - {field["name"] for field in node["fields"]}
        for field in node["fields"]:
            former = [name for name in field.get("aliases", ()) if name in lacking]
            if former and field["name"] not in wanted:
                field["name"] = former[0]
    return node


def _weightless(kind: Any, named: dict[str, Any]) -> bool:
    """Whether a value takes no bytes, so that a short message can ask for endless copies of it."""
    kind = named.get(kind, {"type": kind}) if isinstance(kind, str) else kind
    if isinstance(kind, dict) and "fields" in kind:
        return all(_weightless(field["type"], named) for field in kind["fields"])
    return isinstance(kind, dict) and kind["type"] == "null"


def _endless(node: Any, named: dict[str, Any]) -> bool:
    if isinstance(node, list):
        return any(_endless(each, named) for each in node)
    return isinstance(node, dict) and (
        (node["type"] == "array" and _weightless(node["items"], named))
        or _endless([node.get(key) for key in ("type", "fields", "items", "values")], named)
    )


def schema_of(
    texts: Sequence[str], wanted: Collection[str], numeric: Collection[str] = ()
) -> WriterSchema | None:
    """The last schema, given after those that it refers to. None if it cannot be read safely.

    A field that has been renamed keeps a wanted name that is among its aliases.
    """
    named: dict[str, Any] = {}
    try:
        nodes = [json.loads(text, object_hook=partial(_adapted, wanted)) for text in texts]
        widened = mark_floats(nodes, wanted, numeric)
        parsed = [fastavro.parse_schema(node, named) for node in nodes]
        if _endless(parsed, named):
            return None
        # A record of one field has that field's bytes, and carries the names that a union needs.
        whole = {"type": "record", "name": "StreamdriftMessage"}
        top = parsed[-1] if isinstance(parsed[-1], list | str) else parsed[-1].get("name")
        fields = [{"name": "all", "type": top}]
        return WriterSchema(fastavro.parse_schema(whole | {"fields": fields}, named), widened)
    except Exception:  # fastavro raises many kinds
        return None


def read(schema: Any, body: bytes) -> dict[str, Any] | str:
    """The record's fields, or the reason to reject it."""
    if len(body) > MAX_BYTES:
        return "too_large"
    stream = BytesIO(body)
    try:
        whole: Any = fastavro.schemaless_reader(stream, schema, handle_unicode_errors="replace")
    except RecursionError:
        return "too_deep"
    except Exception:  # fastavro raises many kinds
        return "not_avro"
    if stream.tell() < len(body):
        return "not_avro"
    return record if isinstance(record := whole["all"], dict) else "not_object"
