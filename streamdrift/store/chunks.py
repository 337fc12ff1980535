"""Rows that wait for the label join, kept by day as compressed columns."""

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

SMALL_ROWS = 1024  # a chunk under this is added to, or a trickle would be mostly overhead
PIECE_ROWS = 50_000
EVER = 10**6  # days, on either side of 1970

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
    """As many of one day's chunks as are read at once."""

    day: int
    first: int
    last: int
    rows: int


class ChunkStore(Generic[Rows]):
    """Each read is a transaction of its own: SQLite's log grows while a reader is open."""

    def __init__(self, database: Database, chunk_format: ChunkFormat[Rows], owner: int) -> None:
        self._database, self._table, self._owner = database, chunk_format.table, owner
        self._format: ChunkFormat[Rows] = chunk_format
        self._ours = self._table.c.owner == owner

    def pieces(self, first_day: int = -EVER, last_day: int = EVER) -> list[ChunkRange]:
        listed = sa.select(*self._table.c["day", "part", "rows"]).order_by("day", "part")
        wanted = listed.where(self._ours, self._table.c.day.between(first_day, last_day))
        pieces: list[ChunkRange] = []
        with self._database.read() as connection:
            for day, part, rows in connection.execute(wanted):
                if pieces and pieces[-1].day == day and pieces[-1].rows + rows <= PIECE_ROWS:
                    pieces[-1] = ChunkRange(day, pieces[-1].first, part, pieces[-1].rows + rows)
                else:
                    pieces.append(ChunkRange(day, part, part, rows))
        return pieces

    def read(self, piece: ChunkRange) -> Rows:
        with self._database.read() as connection:
            return self._read(connection, piece)

    def loans(self, piece: ChunkRange) -> Hashes:
        with self._database.read() as connection:
            blobs = connection.scalars(sa.select(self._table.c.loans).where(self._in(piece)))
            return np.frombuffer(b"".join(blobs), "<u8")

    def append(self, connection: sa.Connection, day: int, rows: Rows) -> None:
        newest = sa.select(*self._table.c["part", "rows"]).order_by(self._table.c.part.desc())
        found = connection.execute(newest.where(self._ours).filter_by(day=day).limit(1)).first()
        part, size = found or (0, SMALL_ROWS)
        if size < SMALL_ROWS:
            tail = ChunkRange(day, part, part, size)
            self.replace(connection, tail, self._format.join([self._read(connection, tail), rows]))
        else:
            self._insert(connection, day, part + 1, rows)

    def replace(self, connection: sa.Connection, piece: ChunkRange, rows: Rows) -> None:
        connection.execute(self._table.delete().where(self._in(piece)))
        if len(rows):
            self._insert(connection, piece.day, piece.first, rows)

    def drop(self, connection: sa.Connection, day: int) -> None:
        connection.execute(self._table.delete().where(self._ours).filter_by(day=day))

    def _in(self, piece: ChunkRange) -> sa.ColumnElement[bool]:
        columns = self._table.c
        return (
            self._ours & (columns.day == piece.day) & columns.part.between(piece.first, piece.last)
        )

    def _read(self, connection: sa.Connection, piece: ChunkRange) -> Rows:
        columns = sa.select(*self._table.c["loans", "rest"]).where(self._in(piece))
        chunks = connection.execute(columns.order_by("part"))
        return self._format.join(
            [self._format.unpack(np.frombuffer(loans, "<u8"), rest) for loans, rest in chunks]
        )

    def _insert(self, connection: sa.Connection, day: int, part: int, rows: Rows) -> None:
        loans = rows.loans.astype("<u8", copy=False).tobytes()
        key = {"owner": self._owner, "day": day, "part": part}
        values = {"rows": len(rows), "loans": loans, "rest": self._format.pack(rows)}
        connection.execute(self._table.insert(), key | values)
