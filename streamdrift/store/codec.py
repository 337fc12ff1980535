"""The bytes in the state database's blobs. Changing them changes a stored format."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import msgspec
import numpy as np
import zstandard

from streamdrift.core.counting.counts import Counts
from streamdrift.core.counting.unseen import Sighting
from streamdrift.core.loans import Loans
from streamdrift.core.privacy import digest


def _compressed(value: object) -> bytes:
    """MessagePack of little-endian arrays, under zstd with a checksum."""
    compressor = zstandard.ZstdCompressor(level=1, write_checksum=True)
    return compressor.compress(msgspec.msgpack.encode(value))


class _Array(msgspec.Struct, tag="array"):
    dtype: str
    shape: tuple[int, ...]
    data: memoryview


class _Sketch(msgspec.Struct, tag="loans"):
    registers: bytes
    anonymous: int


def pack_fields(fields: Mapping[str, Any]) -> bytes:
    """Arrays and sketches of loans, by name."""

    def packed(value: Any) -> _Array | _Sketch:
        if isinstance(value, Loans):
            return _Sketch(value.registers.tobytes(), value.anonymous)
        little = value.astype(value.dtype.newbyteorder("<"), copy=False)
        return _Array(little.dtype.str, little.shape, little.ravel().data)

    return _compressed({name: packed(value) for name, value in fields.items()})


def unpack_fields(blob: bytes) -> dict[str, Any]:
    fields = msgspec.msgpack.decode(zstandard.decompress(blob), type=dict[str, _Array | _Sketch])
    return {
        name: Loans(np.frombuffer(each.registers, np.uint8), each.anonymous)
        if isinstance(each, _Sketch)
        else np.frombuffer(each.data, each.dtype).reshape(each.shape)
        for name, each in fields.items()
    }


class _Packed(msgspec.Struct):
    features: int
    cells: memoryview
    sums: memoryview
    squares: memoryview
    at_midnight: int
    loan_registers: bytes  # a copy: it outlives the pane, and a view would keep all of it
    anonymous: int
    unseen: list[tuple[tuple[int, int | str], Sighting]]  # formats 1 and 2 have names for digests


def pack(counts: Counts) -> bytes:
    packed = _Packed(
        features=len(counts.cells),
        cells=counts.cells.astype("<i8", copy=False).ravel().data,
        sums=counts.sums.astype("<f8", copy=False).ravel().data,
        squares=counts.squares.astype("<f8", copy=False).data,
        at_midnight=counts.at_midnight,
        loan_registers=counts.loans.registers.tobytes(),
        anonymous=counts.loans.anonymous,
        unseen=list(counts.unseen.items()),
    )
    return _compressed(packed)


def unpack(blob: bytes) -> Counts:
    packed = msgspec.msgpack.decode(zstandard.decompress(blob), type=_Packed)
    cells = np.frombuffer(packed.cells, "<i8").reshape(packed.features, -1)
    return Counts(
        cells=cells,
        sums=np.frombuffer(packed.sums, "<f8").reshape(-1, cells.shape[1]),
        squares=np.frombuffer(packed.squares, "<f8"),
        at_midnight=packed.at_midnight,
        loans=Loans(np.frombuffer(packed.loan_registers, np.uint8), packed.anonymous),
        unseen=dict(_by_digest(row, key, sighting) for (row, key), sighting in packed.unseen),
    )


def _by_digest(row: int, key: int | str, sighting: Sighting) -> tuple[tuple[int, int], Sighting]:
    if isinstance(key, str):
        return (row, digest(key)), replace(sighting, name=key)
    return (row, key), sighting


# By digest, the last day on which a category was seen and its loans. The most recent comes last.
TallyEntries = dict[int, tuple[int, Sighting]]


def pack_tally(entries: TallyEntries) -> bytes:
    return _compressed(entries)


def unpack_tally(blob: bytes) -> TallyEntries:
    return msgspec.msgpack.decode(zstandard.decompress(blob), type=TallyEntries)
