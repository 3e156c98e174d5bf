"""The PostgreSQL store, shared by processes on any number of machines. Its tables are in the schema `swarm`.

A pooler may run each transaction in another of the server's sessions, and lend that session to another program next.
So whatever we set lasts for one transaction, and statements are prepared only in a session that is our own.
"""

import os
import re
import threading
import time
import weakref
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar

from swarm.errors import StoreError, masked
from swarm.stores.addresses import for_libpq, parameter_names
from swarm.stores.sql import schema
from swarm.stores.sql.database import LEASE_SECONDS, Database
from swarm.stores.sql.store import Access, SqlStore
from swarm_budgets import SwarmError

try:
    import psycopg
    from psycopg.conninfo import conninfo_to_dict

    from swarm.stores.pipeline import Pipeline
except ImportError:
    raise SwarmError("A PostgreSQL store needs the extra 'postgres'. Run: pip install '.[postgres]'") from None

T = TypeVar("T")

_BROKEN_PASSWORD = re.compile(r"\w+://[^@/]*[@/][^?]*@")
_DEFAULTS = {  # a connection that has gone silent is given up well within `patience`
    "connect_timeout": 5,
    "keepalives_idle": 5,
    "keepalives_interval": 2,
    "tcp_user_timeout": 10_000,
    "application_name": "peer-swarm",
    "client_encoding": "UTF8",
}
_BEGIN = "BEGIN ISOLATION LEVEL READ COMMITTED"  # the statements count on seeing each other's commits
# A frozen process must not keep its locks. And a step begins once its event is committed, so that must mean on disk.
_SETTINGS = """SELECT WHERE set_config('idle_in_transaction_session_timeout', ?, true)
    || set_config('lock_timeout', ?, true)
    || set_config('synchronous_commit', replace(current_setting('synchronous_commit'), 'off', 'on'), true) IS NULL"""
_TIMEOUTS = (f"{LEASE_SECONDS:g}s", f"{2 * LEASE_SECONDS:g}s")
_PRIMARY = {"target_session_attrs": "read-write"}  # or else libpq takes the first server that answers
_NOT_OUR_SESSION = (psycopg.errors.InvalidSqlStatementName, psycopg.errors.DuplicatePreparedStatement)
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
        if "," in f"{given.get('host', os.environ.get('PGHOST'))}{given.get('hostaddr')}":
            self._parameters = _PRIMARY | self._parameters
        self._may_prepare = True
        self._connections = connections
        self._patience = patience
        self._has_connected = False
        self._start_afresh()

    def _start_afresh(self) -> None:
        self._pid = os.getpid()
        self._places = threading.Semaphore(self._connections)
        self._idle: list[Pipeline] = []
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
            except _NOT_OUR_SESSION as error:  # behind a pooler that passes for the server
                if not self._may_prepare and time.monotonic() + wait > give_up:
                    raise self._failure(error) from None
                self._may_prepare = False
            except psycopg.Error as error:
                if isinstance(error, psycopg.errors.ReadOnlySqlTransaction):  # one name may stand for several servers
                    self._parameters = _PRIMARY | self._parameters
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
        is_sound = False
        try:
            try:
                result = work(db) if access is Access.READ else _in_transaction(db, work)
            except SwarmError:
                db.flush()
                is_sound = True
                raise
            db.flush()
            is_sound = True
            return result
        finally:
            if is_sound:
                self._idle.append(db)
            else:  # which rolls its transaction back
                db.connection.close()

    def _connect(self) -> Pipeline:
        db = Pipeline(psycopg.connect(autocommit=True, **self._parameters))
        try:
            session = db.rows("SELECT pg_backend_pid()")
            if self._version(db) < schema.VERSION:
                _in_transaction(db, self._migrate)
            db.flush()
            # A pooler has to make up the process id that it gives a client, since it must route cancellations itself.
            db.may_prepare = self._may_prepare and session[0][0] == db.connection.info.backend_pid
        except BaseException:
            db.connection.close()
            raise
        self._has_connected = True
        return db

    def _version(self, db: Database) -> int:
        if not db.rows("SELECT 1 FROM pg_tables WHERE schemaname = 'swarm' AND tablename = 'version'"):
            return 0
        return schema.check(db.rows("SELECT version FROM swarm.version")[0][0], self.name)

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


def _in_transaction(db: Pipeline, work: Callable[[Database], T]) -> T:
    """Its end is sent with the next flush."""
    db.rows(_BEGIN)
    db.rows(_SETTINGS, *_TIMEOUTS)
    try:
        result = work(db)
    except SwarmError:
        db.rows("ROLLBACK")
        raise
    db.rows("COMMIT")
    return result


def _parts(url: str) -> dict[str, Any]:
    """libpq ends a password at its first `@` or `/`, and errors would name the rest as the host or the database."""
    with suppress(psycopg.Error, TypeError, AttributeError, UnicodeError):  # its message may quote the password
        url = for_libpq(url)
        known = {"ssl", *(option.keyword.decode() for option in psycopg.pq.Conninfo.get_defaults())}
        for name in parameter_names(url):
            if name not in known:
                raise SwarmError(
                    f"The store's URL has the parameter {name!r}, which PostgreSQL's own client does not know. "
                    "Take it out, or give libpq's name for it, such as sslmode or connect_timeout."
                )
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


def _close(idle: list[Pipeline], pid: int) -> None:
    """Closing a connection in a fork would end the parent's session."""
    while pid == os.getpid():
        try:
            idle.pop().connection.close()
        except IndexError:
            return
