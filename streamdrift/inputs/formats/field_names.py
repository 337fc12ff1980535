"""Explain why messages lack fields that the baseline expects, or spell values otherwise."""

import math
from collections.abc import Mapping, Sequence
from itertools import compress, islice
from typing import Any

from streamdrift.config.model import ModelConfig
from streamdrift.core.baseline.compiled import CompiledBaseline
from streamdrift.core.baseline.spelling import known_spellings, spelling_problem
from streamdrift.core.histogram.layout import MISSING_CELL
from streamdrift.core.values.parsing import category, number
from streamdrift.errors import listing, nearest
from streamdrift.inputs.formats.decoding import where_tests
from streamdrift.inputs.formats.frames import TopicDecoder
from streamdrift.inputs.formats.protocol import Document, flatten

_MAX_NAMES_SHOWN = 10
_MAX_NAMES_COMPARED = 2000
_MAX_SAMPLE_BYTES = 1 << 20


def sample_of(messages: Sequence[bytes | None], frames: TopicDecoder) -> list[Document]:
    """Parse every field of as many messages as may be held in memory at once."""
    bytes_left, chosen = _MAX_SAMPLE_BYTES, []
    for message in messages:
        if message and len(message) <= bytes_left:
            bytes_left -= len(message)
            chosen.append(message)
    return frames.parse(chosen)


def field_problems(
    sample: Sequence[Document], compiled: CompiledBaseline, model: ModelConfig
) -> list[str]:
    """Say what is wrong with a sample's names and spellings, without quoting its values."""
    documents = [flatten(each, model.features_at) for each in sample]
    if not documents:
        return []
    present = _fields(documents)
    for key in model.where:
        if key not in present:
            hinted = _with_hint(key, _showable_names(present))
            return [f"`where` needs the field {hinted}, which is absent."]
    for key, accepts in where_tests(model).items():
        documents = [each for each in documents if accepts(each.get(key))]
    if not documents:
        return ["No message in the sample matches `where`."]
    return [*_absence_problems(documents, compiled), *_spelling_problems(documents, compiled)]


def label_field_problems(sample: Sequence[Document], fields: Mapping[str, str]) -> list[str]:
    """Say which fields a sample of labels lacks. `fields` has each name by its setting."""
    present = _fields(sample)
    candidates = _showable_names(present)
    return [
        f"Labels lack the field {_with_hint(name, candidates)}. Set `labels.{setting}`."
        for setting, name in fields.items()
        if present and name not in present
    ]


def _absence_problems(documents: list[Document], compiled: CompiledBaseline) -> list[str]:
    """Say which features, time or id the documents lack, and suggest a fix."""
    baseline, present = compiled.baseline, _fields(documents)
    expected = {baseline.time, baseline.id, *(feature.name for feature in baseline.features)}
    unused = [name for name in _showable_names(present) if name not in expected]

    # Producers often leave out a null, so a feature that is usually missing may well be absent.
    usually_missing = compiled.distribution.summary.cells[:, MISSING_CELL] / baseline.rows
    absent = [
        name
        for name, index in compiled.reported.items()
        if name not in present and usually_missing[index] ** len(documents) < 0.001
    ]
    problems = []
    if absent:
        names = ", ".join(_with_hint(name, unused) for name in absent[:_MAX_NAMES_SHOWN])
        more = (
            f" and {len(absent) - _MAX_NAMES_SHOWN} more" if len(absent) > _MAX_NAMES_SHOWN else ""
        )
        if path := _path_holding(set(absent), present):
            remedy = f"They are nested: set `features_at: {path}`."
        elif len(absent) == len(compiled.reported):
            remedy = f"Is this the right topic? Its messages have {listing(unused) or 'no fields'}."
        else:
            remedy = "Rename the field in the messages, or the column in the baseline's data."
        problems.append(f"Messages lack {names}{more}, which will count as missing. {remedy}")
    if baseline.time and baseline.time not in present:
        problems.append(
            f"Messages lack the time field {_with_hint(baseline.time, unused)}, "
            "so Kafka's timestamp is used."
        )
    if baseline.id:
        ids = [category(document.get(baseline.id)) for document in documents]
        if baseline.id not in present:
            problems.append(
                f"Messages lack the id field {_with_hint(baseline.id, unused)}, so a loan that is "
                "scored often counts as many, and may raise false alerts."
            )
        elif len(ids) >= 100 and ids[0] and len(set(ids)) == 1:
            problems.append(f"Every message has the same {baseline.id!r}, which mutes all alerts.")
    return problems


def _spelling_problems(documents: list[Document], compiled: CompiledBaseline) -> list[str]:
    """Say which features have values that are other spellings of those in the baseline."""
    layout = compiled.layout

    def names(field: str) -> list[str]:
        return list(filter(None, {category(document.get(field)) for document in documents}))

    problems = []
    for index, categorical in enumerate(layout.categorical):
        if categorical.name in compiled.reported:
            seen = names(categorical.name)
            unseen = compress(seen, layout.category_cells(index, seen) == layout.unseen_cell[index])
            problems.append(spelling_problem(categorical, unseen))
    for numeric in layout.numeric:
        if numeric.name in compiled.reported and known_spellings(numeric):
            invalid = (name for name in names(numeric.name) if math.isinf(number(name)))
            problems.append(spelling_problem(numeric, invalid))
    return list(islice(filter(None, problems), _MAX_NAMES_SHOWN))


def _fields(documents: Sequence[Document]) -> dict[str, Any]:
    """Return every field that any document has, with its last value."""
    return {name: value for document in documents for name, value in document.items()}


def _showable_names(fields: dict[str, Any]) -> list[str]:
    """Return the names that may be shown. Some producers use a loan's id as a key."""
    names = (name for name in fields if len(name) <= 100 and sum(map(str.isdigit, name)) < 5)
    return list(islice(names, _MAX_NAMES_COMPARED))


def _with_hint(name: str, candidates: list[str]) -> str:
    match = nearest(name, candidates)
    return f"{name!r} (nearest: {match!r})" if match else repr(name)


def _path_holding(names: set[str], fields: dict[str, Any], depth: int = 4) -> str | None:
    """Return the dotted path of a nested object that holds some of the names."""
    for key in _showable_names(fields):
        value = fields[key]
        if depth and isinstance(value, dict):
            if not names.isdisjoint(value):
                return key
            if inner := _path_holding(names, value, depth - 1):
                return f"{key}.{inner}"
    return None
