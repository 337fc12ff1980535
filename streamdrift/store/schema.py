"""The state database's tables, and the bytes of a pane. Changing either changes a stored format."""

import msgspec
import numpy as np
import sqlalchemy as sa
import zstandard

from streamdrift.core.counts import Counts
from streamdrift.core.loans import Loans, Sighting

VERSION = 1

metadata = sa.MetaData()

format_version = sa.Table(
    "streamdrift_format", metadata, sa.Column("version", sa.Integer, primary_key=True)
)

# A stream is one model counted against one baseline.
streams = sa.Table(
    "streams",
    metadata,
    sa.Column("id", sa.Integer, primary_key=True),
    sa.Column("model", sa.Text, nullable=False),
    sa.Column("fingerprint", sa.Text, nullable=False),
    sa.Column("baseline", sa.Text, nullable=False),
    sa.Column("version", sa.BigInteger, nullable=False, default=0),
    sa.Column("newest_ms", sa.BigInteger),  # the latest event time
    sa.Column("advanced_ms", sa.BigInteger),  # the clock, when an event that new was last counted
    sa.Column("arrived_ms", sa.BigInteger),  # the clock, when any event was last counted
    sa.UniqueConstraint("model", "fingerprint"),
)


def _stream_key() -> sa.Column[int]:
    return sa.Column("stream", sa.ForeignKey(streams.c.id), primary_key=True)


offsets = sa.Table(
    "offsets",
    metadata,
    _stream_key(),
    sa.Column("topic", sa.Text, primary_key=True),
    sa.Column("topic_id", sa.Text, primary_key=True),
    sa.Column("partition", sa.Integer, primary_key=True),
    sa.Column("next_offset", sa.BigInteger, nullable=False),
)

# The pane sizes being written. One added later lacks the events up to `partial_until_ms`.
pane_sizes = sa.Table(
    "pane_sizes",
    metadata,
    _stream_key(),
    sa.Column("size_ms", sa.BigInteger, primary_key=True),
    sa.Column("partial_until_ms", sa.BigInteger),
)

panes = sa.Table(
    "panes",
    metadata,
    _stream_key(),
    sa.Column("size_ms", sa.BigInteger, primary_key=True),
    sa.Column("pane", sa.BigInteger, primary_key=True),
    sa.Column("version", sa.BigInteger, nullable=False),  # the stream's, when last added to
    sa.Column("counts", sa.LargeBinary, nullable=False),
)

# Each window's open episodes, as JSON.
alert_state = sa.Table(
    "alert_state", metadata, _stream_key(), sa.Column("windows", sa.Text, nullable=False)
)


class _Packed(msgspec.Struct):
    features: int
    cells: memoryview
    sums: memoryview
    squares: memoryview
    at_midnight: int
    loan_registers: bytes  # a copy: it outlives the pane, and a view would keep all of it
    anonymous: int
    unseen: list[tuple[tuple[int, str], Sighting]]


def pack(counts: Counts) -> bytes:
    """MessagePack of little-endian arrays, under zstd with a checksum."""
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
    compressor = zstandard.ZstdCompressor(level=1, write_checksum=True)
    return compressor.compress(msgspec.msgpack.encode(packed))


def unpack(blob: bytes) -> Counts:
    packed = msgspec.msgpack.decode(zstandard.decompress(blob), type=_Packed)
    cells = np.frombuffer(packed.cells, "<i8").reshape(packed.features, -1)
    return Counts(
        cells=cells,
        sums=np.frombuffer(packed.sums, "<f8").reshape(-1, cells.shape[1]),
        squares=np.frombuffer(packed.squares, "<f8"),
        at_midnight=packed.at_midnight,
        loans=Loans(np.frombuffer(packed.loan_registers, np.uint8), packed.anonymous),
        unseen=dict(packed.unseen),
    )
