"""Have fastavro read logical types and `float` as the values that a JSON message would hold.

fastavro's own readers return dates and decimals, and fail the whole message for one date that is
out of range. Its one way to use others is the public but process-wide table `LOGICAL_READERS`.
So the entries are made here alone, under a logical type that only our own copies of schemas have,
and other users of fastavro are not affected. tests/inputs/test_library_internals.py checks this.
"""

from collections.abc import Callable
from datetime import UTC, datetime
from functools import lru_cache, partial
from typing import Any
from uuid import UUID

import numpy as np
from fastavro.read import LOGICAL_READERS

from streamdrift.core.values.parsing import INVALID_CATEGORY
from streamdrift.core.values.times import date_of

MAX_CACHED_FLOATS = 4096
OWN_LOGICAL_TYPE = "streamdrift"

Schema = dict[str, Any]


def _local_time(ticks_per_ms: int, ticks: int, _: Schema) -> str:
    """Return text without a zone, which is later read in the model's zone."""
    moment = datetime.fromtimestamp(ticks // ticks_per_ms / 1000, UTC)
    return moment.replace(tzinfo=None).isoformat()


def _decimal(unscaled: bytes, schema: Schema) -> float:
    """Return a decimal as a float, or as an exact integer if it has no scale: it may be an id."""
    digits = str(int.from_bytes(unscaled, signed=True))  # raises at thousands of digits
    scale = schema.get("scale")
    return float(f"{digits}e-{scale}") if scale else int(digits)


# Any other logical type is read as the type under it. For a timestamp that is an epoch.
_CONVERTERS: dict[tuple[str, str], Callable[[Any, Schema], object]] = {
    ("int", "date"): lambda day, _: date_of(day).isoformat(),
    ("long", "local-timestamp-millis"): partial(_local_time, 1),
    ("long", "local-timestamp-micros"): partial(_local_time, 10**3),
    ("long", "local-timestamp-nanos"): partial(_local_time, 10**6),
    ("bytes", "decimal"): _decimal,
    ("fixed", "decimal"): _decimal,
    ("fixed", "uuid"): lambda octets, _: str(UUID(bytes=octets)),
}


def replace_logical_type(node: Schema) -> None:
    """Point one type of a schema at its converter here, or else drop its logical type."""
    logical_type = str(node.pop("logicalType", ""))
    if (str(node.get("type")), logical_type) in _CONVERTERS:
        node.update(logicalType=OWN_LOGICAL_TYPE, originalType=logical_type)


def _read_logical(value: object, schema: Any, _reader_schema: object) -> object:
    try:
        return _CONVERTERS[schema["type"], schema["originalType"]](value, schema)
    except (OSError, OverflowError, ValueError):
        return INVALID_CATEGORY


@lru_cache(MAX_CACHED_FLOATS)
def _shortest_decimal(value: float) -> float:
    return float(np.format_float_scientific(np.float32(value)))


def _read_float(value: float, _schema: object, _reader_schema: object) -> float:
    return _shortest_decimal(value)


def register_readers() -> None:
    """Add this module's readers to fastavro's table. It is safe to call again."""
    LOGICAL_READERS[f"float-{OWN_LOGICAL_TYPE}"] = _read_float
    for avro_type, _ in _CONVERTERS:
        LOGICAL_READERS[f"{avro_type}-{OWN_LOGICAL_TYPE}"] = _read_logical
