"""Try a model against its topics without changing anything."""

import time
from collections import Counter
from dataclasses import dataclass

import numpy as np

from streamdrift.config.model import LabelsConfig
from streamdrift.core.drift.window import measure
from streamdrift.core.report.rejections import REJECTIONS
from streamdrift.core.schema.scope import Period
from streamdrift.core.values.arrays import Ints
from streamdrift.core.values.times import LOCAL_TIME_ADVICE
from streamdrift.inputs.formats.decoding import EventDecoder
from streamdrift.inputs.formats.field_names import field_problems, label_field_problems, sample_of
from streamdrift.inputs.formats.labels import LabelDecoder
from streamdrift.inputs.kafka.client import TIMEOUT_S, Client, Topic
from streamdrift.models import ConfiguredModel
from streamdrift.monitor.supervisor import clock_ms

SAMPLE_MESSAGES = 1000
MIN_LABELS_TO_WARN = 20  # that all of them are bad


@dataclass(frozen=True)
class TopicCheck:
    """What became of a sample of one topic's newest messages, and what is wrong with them."""

    topic: Topic
    sampled: int
    counted: int
    filtered: int
    rejected: Counter[str]
    problems: list[str]


def check_model(model: ConfiguredModel, client: Client) -> list[TopicCheck]:
    """Check the model's event topic, and then its label topic if it has one."""
    checks = [_check_events(model, client)]
    if model.config.labels:
        checks.append(_check_labels(model, model.config.labels, client))
    return checks


def _check_labels(model: ConfiguredModel, config: LabelsConfig, client: Client) -> TopicCheck:
    topic = client.describe(config.topic)
    messages, timestamps = _newest_messages(client, topic)
    decoder = LabelDecoder(model.reference.baseline, config, model.config.timezone)
    decoder.frames.check()
    labels, rejected = decoder.decode(messages, timestamps, clock_ms())
    problems = label_field_problems(sample_of(messages, decoder.frames), decoder.fields) or [
        f"Many labels are rejected: {REJECTIONS[reason]}."
        for reason, count in rejected.items()
        if count > 0.01 * len(messages) + 1  # even so few may be all of the defaults
    ]
    if len(labels) >= MIN_LABELS_TO_WARN and labels.bad.all() and not config.if_absent:
        problems.append("Every label is bad. If only defaults are sent, set `labels.if_absent`.")
    return TopicCheck(topic, len(messages), len(labels), 0, rejected, problems)


def _check_events(model: ConfiguredModel, client: Client) -> TopicCheck:
    topic = client.describe(model.config.topic)
    messages, timestamps = _newest_messages(client, topic)
    reference = model.reference
    decoder = EventDecoder(reference, model.config)
    decoder.frames.check()
    decoded = decoder.decode(messages, timestamps, clock_ms())

    problems = field_problems(sample_of(messages, decoder.frames), reference, model.config)
    for reason, count in decoded.rejected.items():
        if 2 * count > len(messages) - decoded.filtered:
            problems.append(f"Most messages are rejected: {REJECTIONS[reason]}.")
    if decoded.corrected:
        problems.append(LOCAL_TIME_ADVICE)
    ratios = measure(reference, Period("sample"), reference.layout.count(decoded.batch)).by_feature
    for name, row in reference.reported.items():
        if ratios["invalid_ratio"][row] > 0.5 and ratios["missing_shift"][row] > 0.5:
            problems.append(f"Most values of {name!r} are invalid: they have the wrong type.")
        if ratios["unseen_ratio"][row] > 0.9:
            problems.append(f"Almost no value of {name!r} is spelled as in the baseline.")
    counted = len(decoded.batch)
    return TopicCheck(topic, len(messages), counted, decoded.filtered, decoded.rejected, problems)


def _newest_messages(client: Client, topic: Topic) -> tuple[list[bytes | None], Ints]:
    """Return about `SAMPLE_MESSAGES` from the ends of the partitions, with their timestamps."""
    filled = [partition for partition, end in topic.end.items() if end > topic.earliest[partition]]
    messages: list[bytes | None] = []
    timestamps: list[int] = []
    if not filled:
        return [], np.empty(0, np.int64)
    per_partition = SAMPLE_MESSAGES // len(filled) + 1
    positions = {p: max(topic.earliest[p], topic.end[p] - per_partition) for p in filled}
    client.read_from(topic.name, positions)
    deadline = time.monotonic() + TIMEOUT_S
    while any(positions[p] < topic.end[p] for p in filled) and time.monotonic() < deadline:
        records = client.poll(0.2)
        messages += records.messages
        timestamps += records.timestamps.tolist()
        positions.update(records.positions)
    return messages, np.array(timestamps, dtype=np.int64)
