"""Turn messages into columns. Each is decoded alone, so a broken one harms no neighbour."""

import json
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from operator import contains
from types import NoneType
from typing import Any

import numpy as np
from msgspec import UNSET, UnsetType

from streamdrift.config.model import ModelConfig
from streamdrift.config.registry import RegistryConfig
from streamdrift.core.baseline.compiled import CompiledBaseline
from streamdrift.core.histogram.summary import EventBatch
from streamdrift.core.values import parsing, times
from streamdrift.core.values.arrays import Ints, Mask
from streamdrift.core.values.loans import Hashes, hash_ids_as_stored
from streamdrift.inputs.formats import avro
from streamdrift.inputs.formats.avro_floats import shortest_column
from streamdrift.inputs.formats.frames import MAX_BYTES, Body, Frames
from streamdrift.inputs.formats.quick_json import QuickJson

_NUMBERS = {float, int, str, NoneType}
_SCALARS = {*_NUMBERS, bool, UnsetType}


class RejectedError(Exception):
    """A message that cannot be read. The only argument is the reason."""


def _integer(digits: str) -> float:
    return int(digits) if len(digits) < 400 else parsing.INVALID_NUMBER


_lenient = json.JSONDecoder(parse_int=_integer, strict=False)


def parse(message: bytes | None) -> dict[str, Any]:
    """Read one JSON object as forgivingly as is safe: damaged text spoils only its own field."""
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


def document_of(body: Body) -> dict[str, Any]:
    document = body() if callable(body) else parse(body)
    if isinstance(document, str):
        raise RejectedError(document)
    return document


def flatten(document: dict[str, Any], features_at: str | None) -> dict[str, Any]:
    """The message's fields, with those under `features_at` brought up beside them."""
    nested: Any = document
    for key in features_at.split(".") if features_at else ():
        nested = nested.get(key) if isinstance(nested, dict) else None
    return document | nested if features_at and isinstance(nested, dict) else document


def where_tests(model: ModelConfig) -> dict[str, Callable[[object], bool]]:
    """By field, whether a value is wanted. Values compare as categories, but NA is not null."""

    def key(value: object) -> object:
        return parsing.category(value) or value

    def test(wanted: set[object]) -> Callable[[object], bool]:
        return lambda value: not isinstance(value, list | dict) and key(value) in wanted

    return {name: test(set(map(key, wanted))) for name, wanted in model.where.items()}


def _shorten_floats(column: list[Any], rows: list[int]) -> None:
    """Correct the widened Avro floats in those rows of the column."""
    if len(rows) == len(column):
        column[:] = shortest_column(column)
        return
    for row, value in zip(rows, shortest_column([column[row] for row in rows]), strict=True):
        column[row] = value


class FieldReader:
    """Decodes messages of any format into some of their fields."""

    def __init__(
        self,
        absent: Mapping[str, object],
        registry: RegistryConfig | None,
        numeric: Collection[str] = (),
        spellings: Mapping[str, tuple[str, ...]] | None = None,
        features_at: str | None = None,
        where: Collection[str] = (),
    ) -> None:
        """`absent` names the fields, each with what stands in for it in a message without it.

        `spellings` are the texts that a field usually holds. They only make it quicker to read.
        The fields of `where` are also tested in single messages, so they are exact as decoded.
        """
        self._absent, self._numeric, self._features_at = absent, numeric, features_at
        self._usual_types = [_NUMBERS if name in numeric else _SCALARS for name in absent]
        path = features_at.split(".") if features_at else []
        self._quick = QuickJson(absent, numeric, spellings or {}, path)
        self.frames = Frames(registry, {*absent, *path}, set(numeric).difference(where))

    def read(
        self, messages: Sequence[bytes | None]
    ) -> tuple[dict[str, list[Any]], Mask, Counter[str]]:
        """The columns, which messages they come from, and why the others were rejected."""
        rejected: Counter[str] = Counter()
        keep = np.ones(len(messages), dtype=bool)
        bodies = self.frames.open(messages)
        widened: dict[frozenset[str], list[int]] = defaultdict(list)  # messages, by their fields

        def slowly(at: int) -> list[object]:
            body = bodies[at]
            try:
                document = document_of(body)
            except RejectedError as error:
                rejected[error.args[0]] += 1
                keep[at] = False
                return []
            if isinstance(body, avro.Message) and body.schema.widened:
                widened[body.schema.widened].append(at)
            return self._row(flatten(document, self._features_at))

        columns = self._quick.columns(bodies, slowly)
        for names, positions in widened.items():
            rows = (keep.cumsum()[positions] - 1).tolist()  # a rejected message has no row
            for name in names:
                _shorten_floats(columns[name], rows)
        return columns, keep, rejected

    def _row(self, fields: Mapping[str, object]) -> list[object]:
        row = list(map(fields.get, self._absent, self._absent.values()))
        if all(map(contains, self._usual_types, map(type, row))):
            return row
        return list(map(self._scalar, self._absent, row))

    def _scalar(self, name: str, value: object) -> object:
        if value is UNSET:
            return value
        if isinstance(value, bytes):
            value = value.decode(errors="backslashreplace")  # binary ids must stay distinct
        if name in self._numeric:
            return parsing.number(value)
        return parsing.INVALID_CATEGORY if isinstance(value, list | dict) else value


@dataclass(frozen=True)
class DecodedEvents:
    batch: EventBatch
    times: Ints
    rejected: Counter[str]
    filtered: int
    corrected: int


class EventDecoder:
    """Decodes one model's events."""

    def __init__(self, reference: CompiledBaseline, model: ModelConfig) -> None:
        self._layout = reference.layout
        self._time, self._id = reference.baseline.time, reference.baseline.id
        self._zone = model.timezone
        self.hashed_with_zeros: Hashes = np.empty(0, np.uint64)  # see `hash_ids_as_stored`
        self._where = where_tests(model)
        names = [*(each.name for each in self._layout.features), *self._where, self._time, self._id]
        absent = {name: UNSET if name == self._time else None for name in names if name}
        numeric = {feature.name for feature in self._layout.numeric}
        spellings = {f.name: f.categories + f.others[:1000] for f in self._layout.categorical}
        self._reader = FieldReader(
            absent, model.schema_registry, numeric, spellings, model.features_at, model.where
        )
        self.frames = self._reader.frames

    def decode(
        self, messages: Sequence[bytes | None], timestamps: Ints, now_ms: int
    ) -> DecodedEvents:
        columns, readable, rejected = self._reader.read(messages)
        timestamps = timestamps[readable]
        wanted = np.ones(timestamps.size, dtype=bool)
        for name, accepts in self._where.items():
            wanted &= np.fromiter(map(accepts, columns[name]), bool)
        settled = times.resolve_event_times(
            self._stated_times(columns, timestamps.size), timestamps, now_ms
        )
        rejected["bad_time"] += int((wanted & settled.unreadable).sum())
        rejected["future_time"] += int((wanted & settled.future).sum())
        counted = wanted & ~settled.unreadable & ~settled.future

        batch = self._batch(columns, timestamps.size)
        return DecodedEvents(
            batch=batch.where(counted),
            times=settled.times[counted],
            rejected=+rejected,
            filtered=int((~wanted).sum()),
            corrected=int((counted & settled.corrected).sum()),
        )

    def _stated_times(self, columns: Mapping[str, list[Any]], size: int) -> Ints:
        if self._time is None:
            return np.full(size, times.ABSENT_TIME)
        column = columns[self._time]
        stated = times.instants(column, self._zone)
        if (stated == times.UNREADABLE_TIME).any():
            stated[[value is UNSET for value in column]] = times.ABSENT_TIME
        return stated

    def _batch(self, columns: Mapping[str, list[Any]], size: int) -> EventBatch:
        numbers = np.empty((len(self._layout.numeric), size))
        for row, numeric in enumerate(self._layout.numeric):
            numbers[row] = parsing.numbers(columns[numeric.name])
        loans = np.zeros(size, dtype=np.uint64)
        if self._id:
            loans = hash_ids_as_stored(columns[self._id], self.hashed_with_zeros)
        categories = [columns[feature.name] for feature in self._layout.categorical]
        return self._layout.batch(numbers, categories, loans)
