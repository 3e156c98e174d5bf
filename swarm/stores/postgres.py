"""The PostgreSQL store, shared by processes on any number of machines. Its tables are in the schema `swarm`."""

import os
import re
import threading
import time
import weakref
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import lru_cache
from typing import Any, TypeVar

from swarm.errors import StoreError, masked
from swarm.stores.sql import schema
from swarm.stores.sql.database import LEASE_SECONDS, Database, Row
from swarm.stores.sql.store import Access, SqlStore
from swarm_budgets import SwarmError

try:
    import psycopg
    from psycopg.conninfo import conninfo_to_dict
except ImportError:
    raise SwarmError("A PostgreSQL store needs the extra 'postgres'. Run: pip install '.[postgres]'") from None

T = TypeVar("T")

_LOCKS = 0x7377726D  # "swrm", to keep our advisory locks apart from the application's
_BROKEN_PASSWORD = re.compile(r"\w+://[^@/]*[@/][^?]*@")
_DEFAULTS = {  # a connection that has gone silent is given up well within `patience`
    "connect_timeout": 5,
    "keepalives_idle": 5,
    "keepalives_interval": 2,
    "tcp_user_timeout": 10_000,
    "application_name": "peer-swarm",
    "client_encoding": "UTF8",
}
_SETTINGS = f"""
    SET idle_in_transaction_session_timeout = '{LEASE_SECONDS:g}s';
    SET default_transaction_isolation = 'read committed';
    SET lock_timeout = '{2 * LEASE_SECONDS:g}s'
"""  # a frozen process must not keep its locks; and the statements count on seeing each other's commits
_FIRST = (
    "CREATE TABLE swarm.version AS SELECT 0 AS version",
    """CREATE FUNCTION swarm.clock() RETURNS double precision LANGUAGE sql
    AS 'SELECT date_part(''epoch'', clock_timestamp())'""",
    """CREATE FUNCTION swarm.is_held(host text, pid integer, expires double precision) RETURNS boolean LANGUAGE sql
    AS 'SELECT expires > swarm.clock()'""",
)


class PostgresStore(SqlStore):
    """A `SharedStore` in a PostgreSQL database, whose tables are made when it is first used.

    It opens up to `connections`, and one more to renew leases. If it loses the server, each call goes on trying for
    `patience` seconds before it raises `StoreError`.
    """

    def __init__(self, url: str, *, connections: int = 8, patience: float = 30) -> None:
        given = _parts(url)
        if connections < 1:
            raise SwarmError(f"PostgresStore(connections={connections!r}): give 1 or more.")
        place = ":".join(str(given[part]) for part in ("host", "port") if part in given)
        super().__init__(f"postgresql://{place}/{given.get('dbname', '')}")
        self._parameters: dict[str, Any] = _DEFAULTS | given
        self._connections = connections
        self._patience = patience
        self._has_connected = False
        self._start_afresh()

    def _start_afresh(self) -> None:
        self._pid = os.getpid()
        self._places = threading.Semaphore(self._connections)
        self._idle: list[_Connection] = []
        weakref.finalize(self, _close, self._idle, self._pid)

    def close(self) -> None:
        """Close the connections that are not in use. The store opens others if it is used again."""
        _close(self._idle, self._pid)

    def _do(self, work: Callable[[Database], T], access: Access) -> T:
        if self._pid != os.getpid():  # a connection must not cross a fork
            self._start_afresh()
        give_up = time.monotonic() + self._patience
        wait = 0.0
        while True:
            try:
                if access is Access.RENEW:
                    return self._attempt(work, access)
                with self._places:
                    return self._attempt(work, access)
            except psycopg.Error as error:
                if not (self._has_connected and _may_pass(error)) or time.monotonic() + wait > give_up:
                    raise self._failure(error) from None
            self.close()  # what broke one has most likely broken the others
            time.sleep(wait)
            wait = min(1.0, wait * 2 + 0.02)

    def _attempt(self, work: Callable[[Database], T], access: Access) -> T:
        try:
            db = self._idle.pop()
        except IndexError:
            db = self._connect()
        try:
            if access is Access.READ:
                return work(db)
            with db.connection.transaction():
                return work(db)
        finally:
            if not db.connection.closed:
                self._idle.append(db)

    def _connect(self) -> "_Connection":
        db = _Connection(psycopg.connect(autocommit=True, **self._parameters))
        try:
            db.connection.execute(_SETTINGS)
            if self._version(db) < schema.VERSION:
                with db.connection.transaction():
                    self._migrate(db)
        except BaseException:
            db.connection.close()
            raise
        self._has_connected = True
        return db

    def _version(self, db: Database) -> int:
        if not db.rows("SELECT 1 FROM pg_tables WHERE schemaname = 'swarm' AND tablename = 'version'"):
            return 0
        version = int(db.rows("SELECT version FROM swarm.version")[0][0])
        if version > schema.VERSION:
            raise StoreError(
                f"The store {self.name} has version {version}, and this release reads {schema.VERSION}. "
                "Upgrade peer-swarm."
            )
        return version

    def _migrate(self, db: Database) -> None:
        db.lock("the schema")  # replicas start together
        version = self._version(db)
        statements = schema.statements_after(version)
        if version == 0:
            statements[:0] = _FIRST
        if not db.rows("SELECT 1 FROM pg_namespace WHERE nspname = 'swarm'"):  # an administrator may have made it
            statements.insert(0, "CREATE SCHEMA swarm")
        for statement in statements:
            db.rows(statement)
        db.rows("UPDATE swarm.version SET version = ?", schema.VERSION)

    def _failure(self, error: psycopg.Error) -> StoreError:
        said = masked(" ".join(str(error).split()))[:500]
        advice = "What it holds is unharmed."
        if not self._has_connected:
            advice = "Check the URL, that the server is up, and that this user may create the schema 'swarm'."
        return StoreError(f"The store {self.name} failed: {said}. {advice}")


def _parts(url: str) -> dict[str, Any]:
    """libpq ends a password at its first `@` or `/`, and errors would name the rest as the host or the database."""
    with suppress(psycopg.Error, TypeError, AttributeError, UnicodeError):  # its message may quote the password
        given = conninfo_to_dict(url)
        if not _BROKEN_PASSWORD.match(url):
            return given
    raise SwarmError(
        "The store's URL cannot be read. Give postgresql://user:password@host:port/db as text. "
        "In a password, write @ as %40, / as %2F and % as %25."
    )


def _may_pass(error: psycopg.Error) -> bool:
    """A lost connection, a restart, a deadlock, or a standby that has yet to be promoted."""
    passing = (psycopg.errors.IdleInTransactionSessionTimeout, psycopg.errors.ReadOnlySqlTransaction)
    return isinstance(error, (psycopg.OperationalError, *passing))


class _Connection:
    """A `Database`."""

    def __init__(self, connection: psycopg.Connection[Any]) -> None:
        self.connection = connection
        self._cursor = connection.cursor(binary=True)

    def rows(self, statement: str, *parameters: object) -> Sequence[Row]:
        cursor = self._cursor.execute(_for_psycopg(statement), parameters)
        if cursor.rownumber is None:
            return ()
        return cursor.fetchall()

    def lock(self, name: str) -> None:
        self.rows(f"SELECT 1 FROM pg_advisory_xact_lock({_LOCKS}, hashtext(?))", name)


@lru_cache(maxsize=512)
def _for_psycopg(statement: str) -> bytes:
    return statement.replace("?", "%s").encode()


def _close(idle: list[_Connection], pid: int) -> None:
    """Closing a connection in a fork would end the parent's session."""
    while pid == os.getpid():
        try:
            idle.pop().connection.close()
        except IndexError:
            return
