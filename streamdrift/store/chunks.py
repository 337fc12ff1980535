"""Store the rows that wait for the label join, by day, as chunks of compressed columns."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

import numpy as np
import sqlalchemy as sa

from streamdrift.core.outcomes.labels import Labels
from streamdrift.core.outcomes.predictions import Predictions
from streamdrift.core.values.loans import Hashes
from streamdrift.store import codec, tables
from streamdrift.store.database import Database

MIN_CHUNK_ROWS = 1024  # a smaller chunk is appended to, or a trickle would be mostly overhead
MAX_RANGE_ROWS = 50_000
MAX_DAY = 10**6  # further from 1970 than any real day

Rows = TypeVar("Rows", Labels, Predictions)


@dataclass(frozen=True)
class ChunkFormat(Generic[Rows]):
    """Where and how one kind of row is stored."""

    table: sa.Table
    pack: Callable[[Rows], bytes]
    unpack: Callable[[Hashes, bytes], Rows]
    join: Callable[[Sequence[Rows]], Rows]


LABELS = ChunkFormat(tables.label_chunks, codec.pack_labels, codec.unpack_labels, Labels.join)
PREDICTIONS = ChunkFormat(
    tables.prediction_chunks, codec.pack_predictions, codec.unpack_predictions, Predictions.join
)


@dataclass(frozen=True)
class ChunkRange:
    """Consecutive chunks of one day, few enough to be read into memory at once."""

    day: int
    first: int  # the numbers of its first and last chunk, inclusive
    last: int
    rows: int


class ChunkStore(Generic[Rows]):
    """The labels of one `LabelStore`, or the predictions of one stream.

    Each read is a transaction of its own, because SQLite's log grows while a reader is open.
    """

    def __init__(self, database: Database, chunk_format: ChunkFormat[Rows], owner: int) -> None:
        self._database, self._table, self._owner = database, chunk_format.table, owner
        self._format: ChunkFormat[Rows] = chunk_format
        self._ours = self._table.c.owner == owner

    def ranges(self, first_day: int = -MAX_DAY, last_day: int = MAX_DAY) -> list[ChunkRange]:
        """List the chunks of these days in order, in ranges of up to `MAX_RANGE_ROWS` rows."""
        listed = sa.select(*self._table.c["day", "part", "rows"]).order_by("day", "part")
        wanted = listed.where(self._ours, self._table.c.day.between(first_day, last_day))
        ranges: list[ChunkRange] = []
        with self._database.read() as connection:
            for day, part, rows in connection.execute(wanted):
                if ranges and ranges[-1].day == day and ranges[-1].rows + rows <= MAX_RANGE_ROWS:
                    ranges[-1] = ChunkRange(day, ranges[-1].first, part, ranges[-1].rows + rows)
                else:
                    ranges.append(ChunkRange(day, part, part, rows))
        return ranges

    def read(self, chunks: ChunkRange) -> Rows:
        with self._database.read() as connection:
            return self._read(connection, chunks)

    def loans(self, chunks: ChunkRange) -> Hashes:
        """Read only the loans' hashes, as (rows,), which needs no decompression."""
        with self._database.read() as connection:
            blobs = connection.scalars(sa.select(self._table.c.loans).where(self._in(chunks)))
            return np.frombuffer(b"".join(blobs), "<u8")

    def append(self, connection: sa.Connection, day: int, rows: Rows) -> None:
        """Add rows to a day: to its last chunk if that is small, and otherwise as a new one."""
        newest = sa.select(*self._table.c["part", "rows"]).order_by(self._table.c.part.desc())
        found = connection.execute(newest.where(self._ours).filter_by(day=day).limit(1)).first()
        if found and found.rows < MIN_CHUNK_ROWS:
            tail = ChunkRange(day, found.part, found.part, found.rows)
            self.replace(connection, tail, self._format.join([self._read(connection, tail), rows]))
        else:
            self._insert(connection, day, found.part + 1 if found else 1, rows)

    def replace(self, connection: sa.Connection, chunks: ChunkRange, rows: Rows) -> None:
        connection.execute(self._table.delete().where(self._in(chunks)))
        if len(rows):
            self._insert(connection, chunks.day, chunks.first, rows)

    def drop(self, connection: sa.Connection, day: int) -> None:
        connection.execute(self._table.delete().where(self._ours).filter_by(day=day))

    def _in(self, chunks: ChunkRange) -> sa.ColumnElement[bool]:
        in_range = self._table.c.part.between(chunks.first, chunks.last)
        return self._ours & (self._table.c.day == chunks.day) & in_range

    def _read(self, connection: sa.Connection, chunks: ChunkRange) -> Rows:
        columns = sa.select(*self._table.c["loans", "rest"]).where(self._in(chunks))
        blobs = connection.execute(columns.order_by("part"))
        parts = [self._format.unpack(np.frombuffer(loans, "<u8"), rest) for loans, rest in blobs]
        return self._format.join(parts)

    def _insert(self, connection: sa.Connection, day: int, part: int, rows: Rows) -> None:
        loans = rows.loans.astype("<u8", copy=False).tobytes()
        key = {"owner": self._owner, "day": day, "part": part}
        values = {"rows": len(rows), "loans": loans, "rest": self._format.pack(rows)}
        connection.execute(self._table.insert(), key | values)
