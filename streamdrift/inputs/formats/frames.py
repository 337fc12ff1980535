"""Choose each message's format by its Schema Registry framing, and decode mixed batches."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cache, lru_cache
from operator import itemgetter
from uuid import UUID

import numpy as np

from streamdrift.config.registry import RegistryConfig
from streamdrift.inputs.formats.avro import avro_format
from streamdrift.inputs.formats.json_format import JsonFormat
from streamdrift.inputs.formats.protocol import (
    MAX_BYTES,
    Columns,
    Document,
    MessageFormat,
    RejectedError,
    Rejections,
    WantedFields,
)
from streamdrift.inputs.formats.registry import NoSchemaError, Registry

MAX_CACHED_SCHEMAS = 1000

# The formats that need a schema, by the registry's `schemaType`. Each is given the texts of the
# schemas that it refers to and then its own, and returns None if it cannot use them.
SCHEMA_FORMATS: dict[str, Callable[[Sequence[str], WantedFields], MessageFormat | None]] = {
    "AVRO": avro_format,
}

_FRAME_BYTES = {0: 5, 1: 17}  # by the first byte: a 32-bit id follows 0, and a GUID follows 1


@dataclass
class _Group:
    """The payloads of one format, with their messages' indexes in the batch."""

    indexes: list[int] = field(default_factory=list)
    payloads: list[bytes] = field(default_factory=list)


class TopicDecoder:
    """Decodes a topic's messages, each in the format that its frame names.

    A message with no frame is JSON, and so is any message if there is no registry. If the registry
    is needed and fails, `RegistryError` is raised, so that no message is rejected for that.
    """

    def __init__(self, wanted: WantedFields, registry: RegistryConfig | None) -> None:
        self._wanted = wanted
        self._registry = Registry(registry) if registry else None
        self._json = JsonFormat(wanted)
        # An id never changes its meaning. An unknown id raises, and so is not cached.
        self._cached_format = lru_cache(MAX_CACHED_SCHEMAS)(self._fetch_format)

    def check(self) -> None:
        """Raise unless the registry, if there is one, answers."""
        if self._registry:
            self._registry.check()

    def decode(self, messages: Sequence[bytes | None]) -> tuple[Columns, Rejections]:
        """Return the wanted fields in the messages' order, and why any were rejected."""
        # The usual batch is all JSON with no frame, which would begin with 0 or 1.
        plain = [each for each in messages if each and each[0] > 1 and len(each) <= MAX_BYTES]
        if len(plain) == len(messages):
            return self._json.decode(plain)

        groups, rejections = self._group_by_format(messages)
        parts: list[Columns] = []
        indexes: list[int] = []  # of the message behind each row of the parts
        for message_format, group in groups.items():
            columns, rejected = message_format.decode(group.payloads)
            parts.append(columns)
            for position in sorted(rejected, reverse=True):
                rejections[group.indexes.pop(position)] = rejected[position]
            indexes += group.indexes
        if len(parts) == 1:
            return parts[0], rejections
        return self._merge(parts, indexes), rejections

    def parse(self, messages: Sequence[bytes | None]) -> list[Document]:
        """Return all fields of each message that can be read, in the messages' order."""
        groups, _ = self._group_by_format(messages)
        documents = {}
        for message_format, group in groups.items():
            for index, payload in zip(group.indexes, group.payloads, strict=True):
                try:
                    documents[index] = message_format.parse(payload)
                except RejectedError:
                    continue
        return [documents[index] for index in sorted(documents)]

    def _merge(self, parts: list[Columns], indexes: list[int]) -> Columns:
        """Join several formats' columns, and put the rows back in the messages' order."""
        in_order = itemgetter(*np.argsort(indexes).tolist()) if len(indexes) > 1 else list
        columns = {}
        for name in self._wanted.defaults:
            joined = []
            for part in parts:
                joined += part.pop(name)  # freed at once, so that its memory is used again
            columns[name] = list(in_order(joined))
        return columns

    def _group_by_format(
        self, messages: Sequence[bytes | None]
    ) -> tuple[dict[MessageFormat, _Group], Rejections]:
        groups: dict[MessageFormat, _Group] = defaultdict(_Group)
        rejections: Rejections = {}
        # An id is unknown for this batch only, because the registry may be catching up.
        format_or_reason = cache(self._format_or_reason)
        for index, message in enumerate(messages):
            if not message or len(message) > MAX_BYTES:
                rejections[index] = "too_large" if message else "empty"
                continue
            frame_bytes = _FRAME_BYTES.get(message[0], 0)
            if len(message) < frame_bytes:
                frame_bytes = 0
            found = format_or_reason(message[:frame_bytes])
            if isinstance(found, str):
                rejections[index] = found
            else:
                group = groups[found]
                group.indexes.append(index)
                group.payloads.append(message[frame_bytes:])
        return groups, rejections

    def _format_or_reason(self, frame: bytes) -> MessageFormat | str:
        """Return the format that a frame names, or the reason to reject its messages."""
        try:
            return self._cached_format(frame) or "unusable_schema"
        except NoSchemaError:
            return "unknown_schema"

    def _fetch_format(self, frame: bytes) -> MessageFormat | None:
        if not frame or self._registry is None:
            return self._json
        key = UUID(bytes=frame[1:]) if frame[0] else int.from_bytes(frame[1:])
        schema = self._registry.schema(key)
        if schema.kind == "JSON":
            return self._json
        if schema.kind not in SCHEMA_FORMATS:
            return None
        return SCHEMA_FORMATS[schema.kind](self._registry.texts(schema), self._wanted)
