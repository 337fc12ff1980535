"""Which replica evaluates a model. Only the database's clock decides when a lease has run out."""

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
    """One unbroken tenure. Whatever an evaluator decides, it writes through this.

    A term also ends with its server. The next one may lack the last commits, so decisions that
    rest on them must not be written, and it may give the same number to another replica.
    """

    database: Database
    model: str
    number: int = 0
    server: datetime | None = None

    @contextmanager
    def write(self) -> Iterator[sa.Connection]:
        """The lease cannot change hands before this transaction ends."""
        with self.database.write() as connection:
            if self.database.shared:
                ours = sa.select(leases.c.term).filter_by(model=self.model, term=self.number)
                held = connection.execute(ours.with_for_update(read=True)).first()
                if not held or server_of(connection) != self.server:
                    raise LeaseLostError("Another replica evaluates this model now.")
            yield connection


class Lease:
    """On a database that is not shared, it is simply held."""

    def __init__(self, database: Database, model: str) -> None:
        self._database, self._model, self._holder = database, model, uuid4().hex
        self._term, self._known_until_s = LeaseTerm(database, model), 0.0

    @classmethod
    def open(cls, database: Database, model: str) -> Self:
        """Find or create the model's lease, and take it if it is free."""
        lease = cls(database, model)
        if database.shared:
            with database.write(alone=True) as connection:
                if not connection.execute(leases.select().filter_by(model=model)).first():
                    connection.execute(leases.insert().values(model=model))
            lease.renew()
        return lease

    @property
    def term(self) -> LeaseTerm | None:
        """None if another replica holds it, or may have taken it unnoticed."""
        known = not self._database.shared or time.monotonic() < self._known_until_s
        return self._term if known else None

    def renew(self, fit: bool = True) -> None:
        """Extend it, or take it if it has run out.

        A holder that is not fit lets it run out, and keeps it until one that is fit takes it.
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
            if fit:
                connection.execute(take.where(row, ours | (leases.c.expires_ms < _NOW_MS)))
            number = connection.scalar(sa.select(leases.c.term).where(row, ours))
            server = server_of(connection)
        if number is None:
            self._known_until_s = 0
        else:
            self._term = LeaseTerm(self._database, self._model, number, server)
            self._known_until_s = asked_s + LEASE_MS / 1000

    def release(self) -> None:
        """So that the next holder need not wait."""
        if self._database.shared:
            ours = leases.update().filter_by(model=self._model, holder=self._holder)
            with self._database.write() as connection:
                connection.execute(ours.values(expires_ms=0))
