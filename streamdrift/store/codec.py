"""The bytes in the state database's blobs.

Every stored name is spelled out here and nowhere else, so the core's types can be renamed freely.
Changing a name or a type here changes a stored format. A blob is MessagePack of little-endian
arrays, compressed by zstd with a checksum.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import msgspec
import numpy as np
import zstandard

from streamdrift.core.alerts.state import ActiveAlert, AlertState, ScopeState
from streamdrift.core.histogram.summary import Histograms, Summary
from streamdrift.core.histogram.unseen import UnseenCategory
from streamdrift.core.outcomes.counts import OutcomeCounts
from streamdrift.core.outcomes.labels import Labels
from streamdrift.core.outcomes.predictions import Predictions
from streamdrift.core.values.loans import DistinctLoans, Hashes
from streamdrift.core.values.privacy import digest

# By digest, the last day on which a category was seen and its loans. The most recent comes last.
TallyEntries = dict[int, tuple[int, UnseenCategory]]


class _StoredArray(msgspec.Struct, tag="array"):
    dtype: str
    shape: tuple[int, ...]
    data: memoryview


class _StoredLoans(msgspec.Struct, tag="loans"):
    registers: bytes
    anonymous: int


class _StoredUnseen(msgspec.Struct):
    events: int
    anonymous: int
    loans: frozenset[int]
    name: str | None = None


class _StoredPane(msgspec.Struct):
    features: int
    cells: memoryview
    sums: memoryview
    squares: memoryview
    at_midnight: int
    loan_registers: bytes  # a copy: it outlives the pane, and a view would keep all of it
    anonymous: int
    unseen: list[tuple[tuple[int, int | str], _StoredUnseen]]  # formats 1 and 2 have no digests


class _StoredAlert(msgspec.Struct):
    feature: str
    metric: str
    tier: str
    kind: str
    value: float
    since_ms: int
    raised: bool = False
    began_ms: int | None = None
    calm_ms: int = 0


class _StoredAlerts(msgspec.Struct):
    episodes: tuple[_StoredAlert, ...] = ()
    version: int = 0
    judged_ms: int = 0


def pack_pane(counts: Summary) -> bytes:
    stored = _StoredPane(
        features=len(counts.cells),
        cells=counts.cells.astype("<i8", copy=False).ravel().data,
        sums=counts.histograms.sums.astype("<f8", copy=False).ravel().data,
        squares=counts.histograms.squares.astype("<f8", copy=False).data,
        at_midnight=counts.at_midnight,
        loan_registers=counts.loans.registers.tobytes(),
        anonymous=counts.loans.anonymous,
        unseen=[(key, _store_unseen(each)) for key, each in counts.unseen.items()],
    )
    return _compress(stored)


def unpack_pane(blob: bytes) -> Summary:
    stored = msgspec.msgpack.decode(zstandard.decompress(blob), type=_StoredPane)
    cells = np.frombuffer(stored.cells, "<i8").reshape(stored.features, -1)
    unseen = {}
    for (row, key), each in stored.unseen:
        category = _restore_unseen(each)
        if isinstance(key, str):
            unseen[row, digest(key)] = replace(category, name=key)
        else:
            unseen[row, key] = category
    sums = np.frombuffer(stored.sums, "<f8").reshape(-1, cells.shape[1])
    return Summary(
        histograms=Histograms(cells, sums, np.frombuffer(stored.squares, "<f8")),
        at_midnight=stored.at_midnight,
        loans=DistinctLoans(np.frombuffer(stored.loan_registers, np.uint8), stored.anonymous),
        unseen=unseen,
    )


def pack_tally(entries: TallyEntries) -> bytes:
    return _compress({key: (day, _store_unseen(each)) for key, (day, each) in entries.items()})


def unpack_tally(blob: bytes) -> TallyEntries:
    shape = dict[int, tuple[int, _StoredUnseen]]
    stored = msgspec.msgpack.decode(zstandard.decompress(blob), type=shape)
    return {key: (day, _restore_unseen(each)) for key, (day, each) in stored.items()}


def _store_unseen(category: UnseenCategory) -> _StoredUnseen:
    return _StoredUnseen(category.events, category.anonymous, category.loans, category.name)


def _restore_unseen(stored: _StoredUnseen) -> UnseenCategory:
    return UnseenCategory(stored.events, stored.anonymous, stored.loans, stored.name)


def pack_outcomes(outcomes: OutcomeCounts) -> bytes:
    return _pack_arrays(
        {
            "fates": outcomes.outcome_codes,
            "bad_loans": outcomes.bad_loans,
            "cells": outcomes.cells,
            "sums": outcomes.sums,
            "squares": outcomes.squares,
            "bad_bins": outcomes.bad_bins,
            "banded_bins": outcomes.banded_bins,
            "late": outcomes.late,
            "late_loans": outcomes.late_loans,
        }
    )


def unpack_outcomes(blob: bytes) -> OutcomeCounts:
    stored = _unpack_arrays(blob)
    return OutcomeCounts(
        outcome_codes=stored["fates"],
        bad_loans=stored["bad_loans"],
        cells=stored["cells"],
        sums=stored["sums"],
        squares=stored["squares"],
        bad_bins=stored["bad_bins"],
        banded_bins=stored["banded_bins"],
        late=stored.get("late", np.zeros(2, np.int64)),  # format 2 lacks these two
        late_loans=stored.get("late_loans", DistinctLoans()),
    )


def pack_predictions(rows: Predictions) -> bytes:
    """Pack every column but the loans, which are stored beside the blob."""
    return _pack_arrays(
        {
            "times": rows.times,
            "scores": rows.scores,
            "score_cells": rows.score_cells,
            "bins": rows.bins,
        }
    )


def unpack_predictions(loans: Hashes, blob: bytes) -> Predictions:
    stored = _unpack_arrays(blob)
    return Predictions(
        loans, stored["times"], stored["scores"], stored["score_cells"], stored["bins"]
    )


def pack_labels(rows: Labels) -> bytes:
    """Pack every column but the loans, which are stored beside the blob."""
    return _pack_arrays(
        {"times": rows.times, "bad": rows.bad, "sent": rows.sent, "padded": rows.padded}
    )


def unpack_labels(loans: Hashes, blob: bytes) -> Labels:
    stored = _unpack_arrays(blob)
    padded = stored.get("padded", loans)  # format 2 hashed every id with its leading zeros
    return Labels(loans, stored["times"], stored["bad"], stored["sent"], padded)


def pack_alert_state(state: AlertState) -> str:
    """Write the alert state as JSON, by the name of each window or cohort."""

    def store(each: ActiveAlert) -> _StoredAlert:
        rule = (each.feature, each.metric, each.tier, each.kind)
        return _StoredAlert(
            *rule, each.value, each.since_ms, each.firing, each.began_ms, each.below_ms
        )

    stored = {
        name: _StoredAlerts(tuple(map(store, scope.active)), scope.version, scope.evaluated_ms)
        for name, scope in state.items()
    }
    return msgspec.json.encode(stored).decode()


def unpack_alert_state(text: str) -> dict[str, ScopeState]:
    def restore(stored: _StoredAlert) -> ActiveAlert:
        rule = (stored.feature, stored.metric, stored.tier, stored.kind)
        return ActiveAlert(
            *rule, stored.value, stored.since_ms, stored.raised, stored.began_ms, stored.calm_ms
        )

    return {
        name: ScopeState(tuple(map(restore, stored.episodes)), stored.version, stored.judged_ms)
        for name, stored in msgspec.json.decode(text, type=dict[str, _StoredAlerts]).items()
    }


def _compress(value: object) -> bytes:
    compressor = zstandard.ZstdCompressor(level=1, write_checksum=True)
    return compressor.compress(msgspec.msgpack.encode(value))


def _pack_arrays(arrays: Mapping[str, Any]) -> bytes:
    """Pack arrays and sketches of distinct loans, by name."""

    def store(value: Any) -> _StoredArray | _StoredLoans:
        if isinstance(value, DistinctLoans):
            return _StoredLoans(value.registers.tobytes(), value.anonymous)
        little = value.astype(value.dtype.newbyteorder("<"), copy=False)
        return _StoredArray(little.dtype.str, little.shape, little.ravel().data)

    return _compress({name: store(value) for name, value in arrays.items()})


def _unpack_arrays(blob: bytes) -> dict[str, Any]:
    def restore(stored: _StoredArray | _StoredLoans) -> Any:
        if isinstance(stored, _StoredLoans):
            return DistinctLoans(np.frombuffer(stored.registers, np.uint8), stored.anonymous)
        return np.frombuffer(stored.data, stored.dtype).reshape(stored.shape)

    shape = dict[str, _StoredArray | _StoredLoans]
    arrays = msgspec.msgpack.decode(zstandard.decompress(blob), type=shape)
    return {name: restore(stored) for name, stored in arrays.items()}
