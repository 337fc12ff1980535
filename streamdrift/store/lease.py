"""Decide which replica evaluates a model. Only the database's clock says when a lease expires."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from typing import Self
from uuid import uuid4

import sqlalchemy as sa

from streamdrift.store.database import Database, StoreError
from streamdrift.store.failover import server_of
from streamdrift.store.tables import leases

LEASE_MS = 10_000

_NOW_MS = sa.cast(sa.extract("epoch", sa.func.clock_timestamp()) * 1000, sa.BigInteger)


class LeaseLostError(StoreError):
    """Another replica has held the lease since this work began."""


@dataclass(frozen=True)
class LeaseTerm:
    """One unbroken period of holding a lease. An evaluator writes all its decisions through it.

    A term also ends with its server. The next one may lack the last commits, so decisions that rest
    on them must not be written, and it may give the same number to another replica.
    """

    database: Database
    model: str
    number: int = 0
    server: datetime | None = None

    @contextmanager
    def write(self) -> Iterator[sa.Connection]:
        """Begin a write during which the lease cannot change hands, or raise if it already has."""
        with self.database.write() as connection:
            if self.database.shared:
                ours = sa.select(leases.c.term).filter_by(model=self.model, term=self.number)
                held = connection.execute(ours.with_for_update(read=True)).first()
                if not held or server_of(connection) != self.server:
                    raise LeaseLostError("Another replica evaluates this model now.")
            yield connection


class Lease:
    """One replica's claim to evaluate a model. On SQLite it has no rival, and is always held."""

    def __init__(self, database: Database, model: str) -> None:
        self._database, self._model, self._holder = database, model, uuid4().hex
        self._term, self._valid_until_s = LeaseTerm(database, model), 0.0

    @classmethod
    def open(cls, database: Database, model: str) -> Self:
        """Find or create the model's lease, and take it if it is free."""
        lease = cls(database, model)
        if database.shared:
            with database.write(exclusive=True) as connection:
                if not connection.execute(leases.select().filter_by(model=model)).first():
                    connection.execute(leases.insert().values(model=model))
            lease.renew()
        return lease

    @property
    def term(self) -> LeaseTerm | None:
        """The current term. None if another replica holds the lease, or may have taken it."""
        valid = not self._database.shared or time.monotonic() < self._valid_until_s
        return self._term if valid else None

    def renew(self, healthy: bool = True) -> None:
        """Extend the lease, or take it if it has expired.

        A holder that is not healthy lets it expire, but keeps it until a healthy replica takes it.
        """
        if not self._database.shared:
            return
        asked_s, ours = time.monotonic(), leases.c.holder == self._holder
        row = leases.c.model == self._model
        take = leases.update().values(
            holder=self._holder,
            term=leases.c.term + sa.case((ours, 0), else_=1),
            expires_ms=_NOW_MS + LEASE_MS,
        )
        with self._database.write() as connection:
            if healthy:
                connection.execute(take.where(row, ours | (leases.c.expires_ms < _NOW_MS)))
            number = connection.scalar(sa.select(leases.c.term).where(row, ours))
            server = server_of(connection)
        if number is None:
            self._valid_until_s = 0
        else:
            self._term = LeaseTerm(self._database, self._model, number, server)
            self._valid_until_s = asked_s + LEASE_MS / 1000

    def release(self) -> None:
        """Let the lease expire now, so that the next holder need not wait."""
        if self._database.shared:
            ours = leases.update().filter_by(model=self._model, holder=self._holder)
            with self._database.write() as connection:
                connection.execute(ours.values(expires_ms=0))
