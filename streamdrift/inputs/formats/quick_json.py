"""Decode JSON messages straight into some of their fields, skipping all others.

Messages are decoded one by one, yet no line of Python runs for one that is well formed.
"""

import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial, reduce
from itertools import islice, repeat
from operator import iadd
from typing import Any, Literal

import msgspec
from msgspec import UNSET, Struct
from msgspec.structs import astuple

from streamdrift.core.values.parsing import MISSING_NUMBER

_Scalar = str | int | float | bool | None
_Way = Callable[[Iterable[Any]], Iterator[Struct]]
_REFUSALS = (msgspec.DecodeError, UnicodeDecodeError, RecursionError, TypeError)


def _struct(fields: Mapping[str, tuple[Any, object]]) -> type[Struct]:
    """`fields` holds the type and the default, by the name in the message."""
    names = {f"field_{at}": name for at, name in enumerate(fields)}
    members = [(member, *fields[name]) for member, name in names.items()]
    return msgspec.defstruct("Message", members, rename=names, gc=False)


def _joined(structs: Iterable[Struct], fields: list[Any]) -> list[Any]:
    """Add their fields to the list, row after row, so that a column is a slice of it."""
    return reduce(iadd, map(astuple, structs), fields)


def _with_nan(way: _Way, messages: Iterable[bytes]) -> Iterator[Struct]:
    """Python writes a bare NaN. If one was inside a string, the quotes break the message."""
    return way(map(bytes.replace, messages, repeat(b"NaN"), repeat(b'"NaN"')))


class QuickJson:
    def __init__(
        self,
        absent: Mapping[str, object],
        numeric: Collection[str],
        spellings: Mapping[str, tuple[str, ...]],
        path: Sequence[str],
    ) -> None:
        """The fields may also be in the object at `path`, and those there win."""
        self._absent = {
            name: MISSING_NUMBER if name in numeric else gap for name, gap in absent.items()
        }
        self._absent_within = {
            name: MISSING_NUMBER if name in numeric else UNSET for name in absent
        }
        self._path: Sequence[str] = ()
        self._ways: list[_Way] = []
        self._nothing_within: tuple[object, ...] = ()
        # msgspec cannot spell a field whose name needs escaping in JSON.
        escaped = any(re.search(r'["\\\x00-\x1f]', name) for name in [*absent, *path])
        if not escaped and not (path and path[0] in absent):
            self._path = path
            self._prepare(numeric, spellings)
        self._width = len(absent) + len(self._nothing_within)

    def _prepare(self, numeric: Collection[str], spellings: Mapping[str, tuple[str, ...]]) -> None:
        """The ways to decode, quickest first. All that take a message give it the same meaning."""
        numbers = dict.fromkeys(numeric, float | None)
        listed = {name: Literal[texts] | None for name, texts in spellings.items() if texts}
        for types, strict in (
            (numbers | listed, True),  # no text has to be copied or hashed
            (numbers, False),  # msgspec itself reads "12.5" as a number
            (dict.fromkeys(numeric, float | str | None), True),
        ):
            schema = self._schema(types)
            way = partial(map, msgspec.json.Decoder(schema, strict=strict).decode)
            self._ways += [way, partial(_with_nan, way)]
        self._nothing_within = astuple(schema())[len(self._absent) :]

    def _schema(self, types: Mapping[str, object]) -> type[Struct]:
        """The wanted fields in order, then the way down the path, where they recur."""

        def fields(absent: Mapping[str, object]) -> dict[str, tuple[Any, object]]:
            return {name: (types.get(name, _Scalar), gap) for name, gap in absent.items()}

        level = fields(self._absent_within) if self._path else {}
        for key in reversed(self._path):
            nested = _struct(level)
            level = {key: (nested, msgspec.field(default_factory=nested))}
        return _struct(fields(self._absent) | level)

    def columns(
        self, messages: Sequence[object], slowly: Callable[[int], Sequence[object]]
    ) -> dict[str, list[Any]]:
        """For a message that is refused here, `slowly` gives the fields, or none to drop it."""
        fields: list[Any] = []
        at = 0
        while at < len(messages):
            taken = self._take_run(messages, at, fields) if isinstance(messages[at], bytes) else 0
            if not taken and (row := slowly(at)):
                fields += (*row, *self._nothing_within)
            at += taken or 1
        return self._sliced(fields)

    def _take_run(self, messages: Sequence[object], start: int, fields: list[Any]) -> int:
        """Find a way that reads one message, and keep to it for as many as it reads."""
        before = len(fields)
        for way in self._ways:
            with suppress(*_REFUSALS):
                _joined(way(islice(messages, start, None)), fields)
            if len(fields) > before:
                break
        return (len(fields) - before) // self._width

    def _sliced(self, fields: list[Any]) -> dict[str, list[Any]]:
        columns = {name: fields[at :: self._width] for at, name in enumerate(self._absent)}
        if self._path:
            within = fields[self._width - 1 :: self._width]
            for _ in self._path:
                within = _joined(within, [])
            for at, (name, gap) in enumerate(self._absent_within.items()):
                outer, inner = columns[name], within[at :: len(columns)]
                if gap is not MISSING_NUMBER or outer.count(MISSING_NUMBER) < len(outer):
                    inner = [o if i is gap else i for o, i in zip(outer, inner, strict=True)]
                columns[name] = inner
        return columns
