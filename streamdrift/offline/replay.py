"""`replay`: sort a history file by time, and play it through a model's windows and rules."""

from collections.abc import Iterable, Mapping
from dataclasses import replace

import numpy as np

from streamdrift.config.model import ModelConfig
from streamdrift.core.evaluation.rows import LabelledEvents
from streamdrift.core.replay.history import EventHistory
from streamdrift.core.replay.play import play
from streamdrift.core.report.periods import InputTotals
from streamdrift.core.report.replay import ReplayReport
from streamdrift.core.values.arrays import Ints
from streamdrift.core.values.times import MAX_ZONE_OFFSET_MS
from streamdrift.inputs.files.options import CHUNK_CELLS, ProgressCallback, ReadOptions
from streamdrift.inputs.files.outcomes import LabelOptions
from streamdrift.inputs.files.rows import FileEvents, RowSelection
from streamdrift.inputs.files.spool import Spool, spooling
from streamdrift.inputs.files.tables import Data
from streamdrift.inputs.formats.decoding import where_tests
from streamdrift.models import ConfiguredModel


def replay(
    model: ConfiguredModel,
    interval_ms: int,
    data: Data,
    roles: Mapping[str, str],
    labels: tuple[Data | None, Mapping[str, str]],
    read_options: ReadOptions,
    now_ms: int,
) -> ReplayReport:
    """Replay the data. `labels` are the outcomes' own file, if any, and its columns and sheet."""
    config, layout = model.config, model.reference.layout
    labelling = _labelling(config, *labels, now_ms)
    selection = RowSelection(config.timezone, "needed", labelling, roles, where_tests(config))
    rows = FileEvents(
        data, model.reference, replace(read_options, features_at=config.features_at), selection
    )
    page_events = CHUNK_CELLS // (len(layout.features) + 4)
    with spooling(LabelledEvents) as spool:
        times, pages = _sorted(rows, spool, page_events, read_options.progress)

        def page(number: int) -> LabelledEvents:
            events = LabelledEvents.join(list(map(spool.get, pages[number])))
            return events.take(np.argsort(events.times, kind="stable"))

        times, source = _without_strays(times, rows.source, now_ms)
        history = EventHistory(layout, times, config.timezone, page, page_events)
        fitted = replace(model, policy=rows.policy)
        return play(fitted, history, source, interval_ms, read_options.progress)


def _labelling(
    config: ModelConfig, data: Data | None, named: Mapping[str, str], now_ms: int
) -> LabelOptions:
    """Say how to read the labels. One in a prediction's own row is never a dated event."""
    labels, policy = config.labels, config.policy
    if data is None:
        return LabelOptions(now_ms, policy=replace(policy, dated=False), waits=True)
    fields = {"id": labels.id, "label": labels.value, "label-time": labels.time} if labels else {}
    columns = {role: name for role, name in fields.items() if name} | dict(named)
    policy = replace(policy, dated="label-time" in columns)
    sheet = columns.pop("sheet", None)
    return LabelOptions(now_ms, data, columns, policy=policy, waits=True, sheet=sheet)


def _sorted(
    rows: Iterable[LabelledEvents],
    spool: Spool[LabelledEvents],
    page_events: int,
    progress: ProgressCallback,
) -> tuple[Ints, list[list[int]]]:
    """Sort the rows on disk. Return all the times in order, and the keys of each page's pieces."""
    keys, chunks = zip(*((spool.put(events), events.times) for events in rows), strict=True)
    times = np.concatenate(chunks)
    order = np.argsort(times, kind="stable")
    page_of = np.empty(times.size, np.int32)
    page_of[order] = np.arange(times.size) // page_events
    pages: list[list[int]] = [[] for _ in range(page_of.max() + 1)]
    done = 0
    for events in map(spool.get, keys):
        places = page_of[done : done + len(events)]
        done += len(events)
        for page in np.unique(places).tolist():
            at = np.flatnonzero(places == page)
            pages[page].append(spool.put(events.take(at)))
        progress("Sorting by time", done / times.size)
    return times[order], pages


def _without_strays(times: Ints, source: InputTotals, now_ms: int) -> tuple[Ints, InputTotals]:
    """Drop a few rows that are dated in the future, since they would empty the last windows.

    If there are many, the whole file is set in the future, and all are kept.
    """
    strays = times.size - int(times.searchsorted(now_ms + MAX_ZONE_OFFSET_MS, "right"))
    if not 0 < strays <= times.size // 100:
        return times, source
    problem = f"{strays:,} rows are dated in the future, and are left out, as the monitor would."
    return times[:-strays], replace(
        source,
        events=source.events - strays,
        rejected={**source.rejected, "future_time": strays},
        problems=(*source.problems, problem),
    )
