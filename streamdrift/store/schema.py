"""The state database's tables, and the bytes in them. Changing either changes a stored format."""

from collections.abc import Mapping
from typing import Any

import msgspec
import numpy as np
import sqlalchemy as sa
import zstandard

from streamdrift.core.counting.counts import Counts
from streamdrift.core.counting.unseen import Sighting
from streamdrift.core.loans import Loans

VERSION = 2  # version 1 lacks the tables from `feeds` on, and is otherwise the same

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


def _offsets(name: str, owner: sa.Column[int]) -> sa.Table:
    return sa.Table(
        name,
        metadata,
        owner,
        sa.Column("topic", sa.Text, primary_key=True),
        sa.Column("topic_id", sa.Text, primary_key=True),
        sa.Column("partition", sa.Integer, primary_key=True),
        sa.Column("next_offset", sa.BigInteger, nullable=False),
    )


offsets = _offsets("offsets", _stream_key())

# The pane sizes ever written. Each may lack events up to `partial_until_ms`.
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

# A feed is one model's labels, for all of its baselines that mean the same by "bad".
feeds = sa.Table(
    "feeds",
    metadata,
    sa.Column("id", sa.Integer, primary_key=True),
    sa.Column("model", sa.Text, nullable=False),
    sa.Column("meaning", sa.Text, nullable=False),
    sa.Column("reading", sa.Text, nullable=False),  # the fields and values that were looked for
    sa.Column("begun_ms", sa.BigInteger, nullable=False),
    sa.Column("labels", sa.BigInteger, nullable=False, default=0),  # ever stored
    sa.Column("sent_ms", sa.BigInteger, nullable=False, default=0),  # the latest Kafka timestamp
    sa.Column("dated_ms", sa.BigInteger, nullable=False, default=0),  # the latest outcome date
    sa.Column("whole_from_day", sa.Integer, nullable=False),  # earlier days' labels may be pruned
    sa.UniqueConstraint("model", "meaning"),
)

label_offsets = _offsets(
    "label_offsets", sa.Column("feed", sa.ForeignKey(feeds.c.id), primary_key=True)
)


def _chunks(name: str, owners: sa.Table) -> sa.Table:
    return sa.Table(
        name,
        metadata,
        sa.Column("owner", sa.ForeignKey(owners.c.id), primary_key=True),
        sa.Column("day", sa.Integer, primary_key=True),
        sa.Column("part", sa.Integer, primary_key=True),
        sa.Column("rows", sa.Integer, nullable=False),
        sa.Column("loans", sa.LargeBinary, nullable=False),  # hashes, which do not compress
        sa.Column("rest", sa.LargeBinary, nullable=False),
    )


label_chunks = _chunks("label_chunks", feeds)  # by the UTC day on which they were read
prediction_chunks = _chunks("prediction_chunks", streams)  # by their own local day

# What became of each matured day's predictions.
outcomes = sa.Table(
    "outcomes",
    metadata,
    _stream_key(),
    sa.Column("day", sa.Integer, primary_key=True),
    sa.Column("version", sa.BigInteger, nullable=False),
    sa.Column("horizon_days", sa.Integer, nullable=False),  # 0 if the labels were not dated
    sa.Column("labelled", sa.BigInteger, nullable=False),
    sa.Column("unlabelled", sa.BigInteger, nullable=False),
    sa.Column("open_since_ms", sa.BigInteger),  # the first join; null once its rows are deleted
    sa.Column("counts", sa.LargeBinary, nullable=False),
)

# Which replica evaluates each model.
leases = sa.Table(
    "leases",
    metadata,
    sa.Column("model", sa.Text, primary_key=True),
    sa.Column("holder", sa.Text, nullable=False, default=""),
    sa.Column("term", sa.BigInteger, nullable=False, default=0),  # rises with each new holder
    sa.Column("expires_ms", sa.BigInteger, nullable=False, default=0),
)

# When reading last had to skip messages. A process's counter can die before it is scraped.
gaps = sa.Table(
    "gaps",
    metadata,
    sa.Column("model", sa.Text, primary_key=True),
    sa.Column("topic", sa.Text, primary_key=True),
    sa.Column("noticed_ms", sa.BigInteger, nullable=False),
)


@sa.event.listens_for(metadata, "after_create")
def _compress_nothing_twice(_: sa.MetaData, connection: sa.Connection, **__: object) -> None:
    columns = (column for table in metadata.tables.values() for column in table.c)
    for each in columns if connection.dialect.name == "postgresql" else ():
        if isinstance(each.type, sa.LargeBinary):
            change = f"ALTER TABLE {each.table.name} ALTER {each.name} SET STORAGE EXTERNAL"
            connection.exec_driver_sql(change)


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
    unseen: list[tuple[tuple[int, str], Sighting]]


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
        unseen=dict(packed.unseen),
    )
