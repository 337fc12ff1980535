"""JSON Lines: one object on each line, read as a message would be."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import chain
from types import NoneType
from typing import Any

import msgspec
import polars as pl

from streamdrift.core import values
from streamdrift.errors import InputError
from streamdrift.inputs.files.reading import CHUNK_CELLS, MOST_COLUMNS
from streamdrift.inputs.files.spool import spooling
from streamdrift.inputs.messages.decoding import RejectedError, flatten, parse

_strict = msgspec.json.Decoder(dict[str, Any]).decode
_KINDS: dict[type, type[pl.DataType]] = {float: pl.Float64, int: pl.Int64, str: pl.String}


def _object(line: bytes) -> dict[str, Any]:
    with suppress(ValueError, RecursionError):  # strict JSON is several times quicker to read
        return _strict(line)
    return parse(line)


def objects(lines: Iterable[bytes], place: str) -> Iterator[tuple[bytes, dict[str, Any]]]:
    """Each line that is not blank, as it is and as an object."""
    for number, line in enumerate(lines, start=1):
        try:
            if line.strip():
                yield line.strip(), _object(line)
        except RejectedError as error:
            raise InputError(
                f"{place}, line {number}: not a whole JSON object ({error}). "
                "JSON Lines has one object on each line."
            ) from None


def read_json_lines(
    lines: Iterable[bytes], place: str, features_at: str | None
) -> Iterator[pl.DataFrame]:
    """The last line may bring a new field, so no chunk is given until all have been read."""
    names: dict[str, None] = {}
    keys: list[int] = []
    uniform = True
    with spooling(pl.DataFrame) as spool:
        held: list[dict[str, Any]] = []
        for _, document in chain(objects(lines, place), [(b"", None)]):
            if document is not None:
                held.append(fields := flatten(document, features_at))
                if list(fields) != list(names):
                    uniform &= len(held) == 1 and not keys
                    names |= dict.fromkeys(fields)
            if len(names) > MOST_COLUMNS:
                raise InputError(f"{place} has over {MOST_COLUMNS:,} different fields.")
            if held and (document is None or 10 * len(held) * len(names) >= CHUNK_CELLS):
                cells = zip(*(map(row.get, names) for row in held), strict=True)
                keys.append(spool.put(pl.DataFrame(list(map(plain_series, names, cells)))))
                held = []
        order = list(names) if uniform else sorted(names)  # never as the rows' order has it
        for chunk in map(spool.get, keys):
            nothing = pl.Series([None] * chunk.height, dtype=pl.String)
            yield pl.DataFrame({name: chunk.get_column(name, default=nothing) for name in order})


def plain_series(name: str, cells: Sequence[object]) -> pl.Series:
    """Python's values as numbers or text that mean the same by the value rules."""
    kinds = set(map(type, cells)) - {NoneType}
    kind = float if kinds == {int, float} else kinds.pop() if len(kinds) == 1 else object
    with suppress(KeyError, OverflowError, TypeError, UnicodeError):
        return pl.Series(name, cells, _KINDS[kind])
    return pl.Series(name, list(map(values.category, cells)), pl.String)
