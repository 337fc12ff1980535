"""The Avro format: records are read as the values that the same message would hold in JSON."""

import json
from collections.abc import Collection, Sequence
from functools import partial
from io import BytesIO
from typing import Any

import fastavro

from streamdrift.inputs.formats.avro_floats import mark_floats, shortest_column
from streamdrift.inputs.formats.avro_types import Schema, register_readers, replace_logical_type
from streamdrift.inputs.formats.protocol import (
    Columns,
    Document,
    RejectedError,
    Rejections,
    WantedFields,
    decode_each,
)

MAX_BYTES = 1 << 20  # lower than the JSON limit, because Avro expands far more when decoded


class AvroFormat:
    """The `MessageFormat` of one writer's schema. `avro_format` makes it."""

    def __init__(self, schema: Any, widened: frozenset[str], wanted: WantedFields) -> None:
        """`widened` names the fields whose floats are corrected a column at a time."""
        self._schema, self._widened, self._wanted = schema, widened, wanted

    def parse(self, payload: bytes) -> Document:
        if len(payload) > MAX_BYTES:
            raise RejectedError("too_large")
        stream = BytesIO(payload)
        try:
            wrapper: Any = fastavro.schemaless_reader(
                stream, self._schema, handle_unicode_errors="replace"
            )
        except RecursionError:
            raise RejectedError("too_deep") from None
        except Exception:  # fastavro raises many kinds
            raise RejectedError("not_avro") from None
        if stream.tell() < len(payload):
            raise RejectedError("not_avro")
        document = wrapper["message"]
        if not isinstance(document, dict):
            raise RejectedError("not_object")
        return document

    def decode(self, payloads: Sequence[bytes]) -> tuple[Columns, Rejections]:
        columns, rejections = decode_each(payloads, self.parse, self._wanted)
        for name in self._widened:
            columns[name] = shortest_column(columns[name])
        return columns, rejections


def avro_format(texts: Sequence[str], wanted: WantedFields) -> AvroFormat | None:
    """Prepare the last schema, which follows those it refers to. None if it is unsafe to read."""
    register_readers()
    names = {*wanted.defaults, *wanted.path}
    named_types: dict[str, Any] = {}
    try:
        schemas = [json.loads(text, object_hook=partial(_adapt, names)) for text in texts]
        widened = mark_floats(schemas, names, set(wanted.numeric).difference(wanted.where))
        parsed = [fastavro.parse_schema(schema, named_types) for schema in schemas]
        if _has_unbounded_array(parsed, named_types):
            return None
        # A record of one field has that field's bytes, and carries the names that a union needs.
        message = parsed[-1] if isinstance(parsed[-1], list | str) else parsed[-1].get("name")
        fields = [{"name": "message", "type": message}]
        wrapper = {"type": "record", "name": "StreamdriftMessage", "fields": fields}
        return AvroFormat(fastavro.parse_schema(wrapper, named_types), widened, wanted)
    except Exception:  # fastavro raises many kinds
        return None


def _adapt(wanted: Collection[str], node: Schema) -> Schema:
    """Change one object of a schema to suit this reader, without changing the bytes it fits.

    A field that has been renamed gets back a wanted name that is among its aliases.
    """
    node.pop("default", None)  # never used, and often invalid
    replace_logical_type(node)
    if node.get("type") == "record":
        lacking = set(wanted) - {field["name"] for field in node["fields"]}
        for field in node["fields"]:
            former = [name for name in field.get("aliases", ()) if name in lacking]
            if former and field["name"] not in wanted:
                field["name"] = former[0]
    return node


def _has_unbounded_array(node: Any, named_types: dict[str, Any]) -> bool:
    """Find an array whose items take no bytes: a short message could ask for billions of them."""
    if isinstance(node, list):
        return any(_has_unbounded_array(each, named_types) for each in node)
    if not isinstance(node, dict):
        return False
    if node["type"] == "array" and _takes_no_bytes(node["items"], named_types):
        return True
    children = [node.get(key) for key in ("type", "fields", "items", "values")]
    return _has_unbounded_array(children, named_types)


def _takes_no_bytes(node: Any, named_types: dict[str, Any]) -> bool:
    if isinstance(node, str):
        node = named_types.get(node, {"type": node})
    if isinstance(node, dict) and "fields" in node:
        return all(_takes_no_bytes(field["type"], named_types) for field in node["fields"])
    return isinstance(node, dict) and node["type"] == "null"
