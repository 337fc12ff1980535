"""The fast path for JSON: msgspec decodes the wanted fields into a struct, and skips the others.

It changes only the speed. A message that msgspec refuses goes to the caller's lenient parser, and
one that it accepts must give the same values, after the value rules, as that parser would.
tests/inputs/test_quick_json.py checks this, and each thing that is assumed of msgspec here.
"""

import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal

import msgspec
from msgspec import UNSET, Struct
from msgspec.structs import astuple

from streamdrift.core.values.parsing import MISSING_NUMBER
from streamdrift.inputs.formats.protocol import (
    Columns,
    Document,
    RejectedError,
    Rejections,
    WantedFields,
    split_columns,
)

_Scalar = str | int | float | bool | None
_NEEDS_ESCAPING = re.compile(r'["\\\x00-\x1f]')


class QuickJson:
    """Decodes batches of JSON messages into the wanted columns.

    A message's struct has the wanted fields, in order. With `features_at`, one more member leads
    to a nested struct that has the same fields again, and whose values win.
    """

    @staticmethod
    def supports(wanted: WantedFields) -> bool:
        """msgspec takes no name that JSON would escape, and no name twice in a struct."""
        if any(_NEEDS_ESCAPING.search(name) for name in [*wanted.defaults, *wanted.path]):
            return False
        return not wanted.path or wanted.path[0] not in wanted.defaults

    def __init__(self, wanted: WantedFields) -> None:
        self._wanted = wanted
        # An absent number is MISSING_NUMBER itself. No decoded NaN is that same object.
        absent_numbers = dict.fromkeys(wanted.numeric, MISSING_NUMBER)
        self._defaults = {**wanted.defaults, **absent_numbers}
        self._nested_defaults = dict.fromkeys(wanted.defaults, UNSET) | absent_numbers

        numbers = dict.fromkeys(wanted.numeric, float | None)
        texts = {name: Literal[usual] | None for name, usual in wanted.usual_texts.items() if usual}
        # Each decoder, the fastest first, and whether to quote NaN for it.
        self._decoders: list[tuple[Callable[[bytes], Struct], bool]] = []
        for types, strict in (
            (numbers | texts, True),  # no text has to be copied or hashed
            (numbers, False),  # any category, and msgspec itself reads "12.5" as a number
            (dict.fromkeys(wanted.numeric, float | str | None), True),  # any text, such as "n/a"
        ):
            struct = self._message_struct(types)
            decode = msgspec.json.Decoder(struct, strict=strict).decode
            self._decoders += [(decode, False), (decode, True)]
        # What follows the wanted fields in a row: nothing, or a nested struct with no values.
        self._empty_nested = astuple(struct())[len(wanted.defaults) :]

    def _message_struct(self, types: Mapping[str, object]) -> type[Struct]:
        def members(defaults: Mapping[str, object]) -> dict[str, tuple[Any, object]]:
            return {name: (types.get(name, _Scalar), each) for name, each in defaults.items()}

        inner = members(self._nested_defaults) if self._wanted.path else {}
        for key in reversed(self._wanted.path):
            nested = _struct(inner)
            inner = {key: (nested, msgspec.field(default_factory=nested))}
        return _struct(members(self._defaults) | inner)

    def decode(
        self, payloads: Sequence[bytes], fallback: Callable[[bytes], Document]
    ) -> tuple[Columns, Rejections]:
        """Decode a batch. `fallback` parses or rejects each message that msgspec refuses."""
        values: list[Any] = []  # shape (messages, width), row by row
        rejections: Rejections = {}
        index = 0
        while index < len(payloads):
            stop = self._decode_run(payloads, index, values)
            if stop > index:
                index = stop
                continue
            try:
                values += self._wanted.row(fallback(payloads[index]))
                values += self._empty_nested
            except RejectedError as error:
                rejections[index] = error.args[0]
            index += 1

        width = len(self._defaults) + len(self._empty_nested)
        columns = split_columns(values, self._defaults, width)
        if self._wanted.path:
            self._overlay_nested(columns, values[width - 1 :: width])
        return columns, rejections

    def _decode_run(self, payloads: Sequence[bytes], start: int, values: list[Any]) -> int:
        """Append rows with the first decoder that takes the message at `start`, until it fails.

        Return the index of the first message that was not decoded. Neighbours are usually alike,
        so this avoids trying every decoder on every message.
        """
        for decode, quote_nan in self._decoders:
            try:
                for index in range(start, len(payloads)):
                    payload = payloads[index]
                    if quote_nan:
                        # Python writes a bare NaN, which msgspec refuses. Inside a string, the
                        # added quotes make the JSON invalid, so the text is never changed.
                        payload = payload.replace(b"NaN", b'"NaN"')
                    values += astuple(decode(payload))
                return len(payloads)
            except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
                if index > start:
                    return index
        return start

    def _overlay_nested(self, columns: Columns, nested: list[Any]) -> None:
        """Prefer each value at `features_at` to the top level's. `nested` has a struct per row."""
        for _ in self._wanted.path:  # each step goes one level down, and the last gives the values
            structs, nested = nested, []
            for struct in structs:
                nested += astuple(struct)
        for index, (name, absent) in enumerate(self._nested_defaults.items()):
            outer, inner = columns[name], nested[index :: len(columns)]
            # `count` matches this NaN by identity. Most features are never at the top level.
            if absent is MISSING_NUMBER and outer.count(absent) == len(outer):
                columns[name] = inner
            else:
                pairs = zip(outer, inner, strict=True)
                columns[name] = [top if value is absent else value for top, value in pairs]


def _struct(members: Mapping[str, tuple[Any, object]]) -> type[Struct]:
    """Define a struct from each member's type and default, by its name in the message."""
    names = {f"field_{index}": name for index, name in enumerate(members)}
    fields = [(attribute, *members[name]) for attribute, name in names.items()]
    return msgspec.defstruct("Message", fields, rename=names, gc=False)
