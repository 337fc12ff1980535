"""Read an Avro `float` as the shortest decimal that rounds to it, as in a table's float32 column.

fastavro widens the 32-bit 0.12 to 0.11999999731779099, which is another category than 0.12, and
lies on the other side of a bin edge. Correcting each value as it is read is slow, so a numeric
field that can hold nothing but a `float` is corrected later, a column at a time.
"""

from collections.abc import Collection, Iterator, Sequence
from typing import Any

import polars as pl

from streamdrift.inputs.formats.avro_types import OWN_LOGICAL_TYPE


def shortest_column(column: Sequence[float | None]) -> list[float | None]:
    """Replace each widened float with the shortest decimal that rounds to the same 32 bits."""
    return pl.Series(column, dtype=pl.Float32).cast(pl.String).cast(pl.Float64).to_list()


def mark_floats(
    schemas: list[Any], wanted: Collection[str], numeric: Collection[str]
) -> frozenset[str]:
    """Change the schemas so that fastavro corrects each wanted `float` as it reads it.

    The message's own schema comes last. The numeric fields that are returned are the exception:
    they are read widened, and the caller passes their columns to `shortest_column`.
    """
    nodes = list(_nodes(schemas))
    fields = [field for node in nodes for field in node.get("fields", ())]
    fields = [field for field in fields if field["name"] in wanted]
    widened = _only_floats(fields, schemas[-1]).intersection(numeric)
    for field in fields:
        if field["name"] not in widened:
            field["type"] = _marked(field["type"])
    for node in nodes:
        if node["type"] == "map":
            node["values"] = _marked(node["values"])
    return widened


def _nodes(schema: Any) -> Iterator[dict[str, Any]]:
    """Yield each type that is written as an object, at any depth."""
    if isinstance(schema, list):
        for branch in schema:
            yield from _nodes(branch)
    elif isinstance(schema, dict):
        yield schema
        yield from _nodes([schema.get("items"), schema.get("values")])
        yield from _nodes([field["type"] for field in schema.get("fields", ())])


def _type_names(schema: Any) -> set[str]:
    """Return the name of the type, or of each branch of a union."""
    branches = schema if isinstance(schema, list) else [schema]
    return {branch["type"] if isinstance(branch, dict) else branch for branch in branches}


def _only_floats(fields: list[dict[str, Any]], message: Any) -> frozenset[str]:
    """Return the names under which a message can hold nothing but a `float` or null."""
    if "map" in _type_names(message):
        return frozenset()
    floats, others = set(), set()
    for field in fields:
        types = _type_names(field["type"]) - {"null"}
        if "map" in types:  # with `features_at`, its keys may supply any of the names
            return frozenset()
        if types == {"float"}:
            floats.add(field["name"])
        else:
            others.add(field["name"])
    return frozenset(floats - others)


def _marked(schema: Any) -> Any:
    """Give a `float`, alone or in a union, the logical type that is corrected as it is read."""
    if isinstance(schema, list):
        return [_marked(branch) for branch in schema]
    if _type_names(schema) == {"float"}:
        return {"type": "float", "logicalType": OWN_LOGICAL_TYPE}
    return schema
