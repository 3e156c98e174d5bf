"""The SQLite store: one file in WAL mode, shared by the processes of one machine."""

import os
import socket
import sqlite3
import threading
import time
import weakref
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

from msgspec.structs import astuple

from swarm.core.events import Event, ToolStarted
from swarm.errors import RunBusy, StoreError
from swarm.records.run import Trace, encode
from swarm.stores.protocol import Lease, StoredRun, Summary

VERSION = 1
LEASE_SECONDS = 8.0
_OLDEST_SQLITE = (3, 35)  # for RETURNING, and ON CONFLICT with no target
_RENEW_SECONDS = 1.0
_BUSY_SECONDS = 30.0
_APPLICATION_ID = 0x7377726D  # "swrm"
_SCHEMA = (
    """CREATE TABLE runs (
        run_id TEXT PRIMARY KEY, team TEXT, text TEXT, state TEXT, updated REAL, must_keep INTEGER,
        token INTEGER NOT NULL, host TEXT, pid INTEGER, expires REAL NOT NULL, cancel INTEGER NOT NULL DEFAULT 0
    )""",
    """CREATE TABLE events (
        run_id TEXT NOT NULL, position INTEGER NOT NULL, event TEXT NOT NULL, PRIMARY KEY (run_id, position)
    )""",
    f"PRAGMA application_id = {_APPLICATION_ID}",
    f"PRAGMA user_version = {VERSION}",
)


class SqliteStore:
    """A `Store` in one file, which is made if it does not exist."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        if sqlite3.sqlite_version_info < _OLDEST_SQLITE:
            raise StoreError(
                f"The store needs SQLite {'.'.join(map(str, _OLDEST_SQLITE))} or later, and this Python has "
                f"{sqlite3.sqlite_version}. Upgrade the system's SQLite, or use a Python that brings a newer one."
            )
        self.path = os.fspath(path)
        self._files: dict[str, tuple[int, int] | None] = {}  # each file that the connection has open, and its inode
        self._lock = threading.RLock()
        self._leases: set[Lease] = set()
        self._renewing = False
        self._idle = threading.Event()
        self._connection: sqlite3.Connection | None = None
        self._pid = 0
        with self._database():
            pass

    @contextmanager
    def _database(self) -> Iterator[sqlite3.Connection]:
        with self._lock:
            try:
                if self._connection is None or self._pid != os.getpid():  # a connection must not cross a fork
                    self._connection = self._connect()
                    self._pid = os.getpid()
                    self._files = {file: _inode(file) for file in self._open_files(self._connection)}
                self._check_files()
                yield self._connection
            except sqlite3.Error as error:
                advice = {
                    "SQLITE_FULL": "Free some space, then resume the run.",
                    "SQLITE_IOERR_WRITE": "The disk may be full. Free some space, then resume the run.",
                    "SQLITE_NOTADB": "It is not a peer-swarm store. Give another path.",
                    "SQLITE_CANTOPEN": "Check that its folder exists and can be written.",
                }.get(getattr(error, "sqlite_errorname", ""), "What it holds is unharmed.")
                raise StoreError(f"The store {self.path} failed: {error}. {advice}") from None

    @contextmanager
    def _transaction(self, *, sync: bool = False) -> Iterator[sqlite3.Connection]:
        """Any commit survives a killed process. One with `sync` survives a power cut too, as do all before it."""
        with self._database() as db:
            db.execute(f"PRAGMA synchronous = {'FULL' if sync else 'NORMAL'}")
            db.execute("BEGIN IMMEDIATE")
            with db:
                yield db
            self._check_files()  # the caller goes on to act on this commit, so it must be where a restart finds it

    def _open_files(self, db: sqlite3.Connection) -> tuple[str, ...]:
        db.execute("SELECT count(*) FROM sqlite_master").fetchall()  # the first read makes the log and its index
        [(_, _, resolved), *_] = db.execute("PRAGMA database_list").fetchall()
        if not resolved:  # ":memory:"
            return ()
        return os.path.abspath(self.path), f"{resolved}-wal", f"{resolved}-shm"

    def _check_files(self) -> None:
        """SQLite goes on writing to a file that has lost its name, and reports success.

        We do not open the path afresh: what is there now may not know of writes that were made, or may not belong
        with the log beside it.
        """
        for file, inode in self._files.items():
            if _inode(file) != inode:
                raise StoreError(
                    f"The store's file {file} was deleted, moved or replaced while it was open, so nothing more can "
                    "be kept. Move it back, or restart the program to use what is there now."
                )

    def _connect(self) -> sqlite3.Connection:
        db = sqlite3.connect(self.path, timeout=_BUSY_SECONDS, isolation_level=None, check_same_thread=False)
        weakref.finalize(self, db.close)
        if self._is_new(db):
            db.execute("BEGIN IMMEDIATE")
            with db:
                for statement in _SCHEMA if self._is_new(db) else ():
                    db.execute(statement)
        give_up = time.monotonic() + _BUSY_SECONDS
        while True:  # switching to WAL does not wait for other processes by itself
            try:
                db.execute("PRAGMA journal_mode = WAL")
                return db
            except sqlite3.OperationalError as error:
                if error.sqlite_errorname != "SQLITE_BUSY" or time.monotonic() > give_up:
                    raise
                time.sleep(0.01)

    def _is_new(self, db: sqlite3.Connection) -> bool:
        owner, version, tables = db.execute(
            "SELECT *, (SELECT count(*) FROM sqlite_master) FROM pragma_application_id, pragma_user_version"
        ).fetchone()
        if owner != _APPLICATION_ID and (owner or tables):
            raise StoreError(f"{self.path} is another program's database, not a peer-swarm store. Give another path.")
        if owner and version > VERSION:
            raise StoreError(
                f"The store {self.path} has version {version}, and this release reads {VERSION}. Upgrade peer-swarm."
            )
        return not owner

    def acquire(self, lease: Lease) -> None:
        with self._lock:
            with self._transaction() as db:
                row = db.execute(
                    "SELECT token, host, pid, expires FROM runs WHERE run_id = ?", (lease.run_id,)
                ).fetchone()
                if row and _is_held(*row[1:]):
                    raise RunBusy(
                        f"Run {lease.run_id!r} is being driven by process {row[2]} on {row[1]}. "
                        "Try again when it has stopped."
                    )
                token = max(time.time_ns(), row[0] + 1 if row else 0)  # it rises even across a prune
                db.execute(
                    """INSERT INTO runs (run_id, token, host, pid, expires) VALUES (?, ?, ?, ?, ?) ON CONFLICT DO UPDATE
                    SET token = excluded.token, host = excluded.host, pid = excluded.pid, expires = excluded.expires""",
                    (lease.run_id, token, socket.gethostname(), os.getpid(), time.time() + LEASE_SECONDS),
                )
            lease.token = token
            self._leases.add(lease)
            self._idle.clear()
            if not self._renewing:
                self._renewing = True
                threading.Thread(target=self._renew, name="swarm-lease", daemon=True).start()

    def _renew(self) -> None:
        """Keep this process's leases alive from a thread, which a busy event loop cannot hold up."""
        while True:
            self._idle.wait(_RENEW_SECONDS)
            with self._lock:
                if not self._leases:
                    self._renewing = False
                    return
                with suppress(StoreError), self._transaction() as db:  # the next append reports a broken store
                    for lease in self._leases:
                        row = db.execute(
                            "UPDATE runs SET expires = ? WHERE run_id = ? AND token = ? RETURNING cancel",
                            (time.time() + LEASE_SECONDS, lease.run_id, lease.token),
                        ).fetchall()
                        if not row or row[0][0]:
                            lease.on_cancel()

    def release(self, lease: Lease) -> None:
        with self._lock:
            if lease not in self._leases:
                return
            self._leases.remove(lease)
            if not self._leases:
                self._idle.set()
            with suppress(StoreError), self._transaction() as db:  # at worst the lease runs out
                held = (lease.run_id, lease.token)
                db.execute("UPDATE runs SET expires = 0, cancel = 0 WHERE run_id = ? AND token = ?", held)
                db.execute("DELETE FROM runs WHERE run_id = ? AND token = ? AND state IS NULL", held)

    def append(self, lease: Lease, position: int, events: Sequence[Event], summary: Summary) -> None:
        rows = [(lease.run_id, at, encode(event).decode()) for at, event in enumerate(events, position)]
        writes = any(isinstance(event, ToolStarted) and event.key for event in events)
        with self._transaction(sync=writes) as db:
            updated = db.execute(
                """UPDATE runs SET team = ?, text = ?, state = ?, updated = ?, must_keep = ?
                WHERE run_id = ? AND token = ?""",
                (*astuple(summary), lease.run_id, lease.token),
            )
            if not updated.rowcount:
                raise RunBusy(f"Run {lease.run_id!r} was taken over by another process, so this one has stopped.")
            # A cancelled caller may send some events again.
            db.executemany("INSERT OR IGNORE INTO events VALUES (?, ?, ?)", rows)

    def load(self, run_id: str) -> Trace | None:
        with self._database() as db:
            rows = db.execute("SELECT event FROM events WHERE run_id = ? ORDER BY position", (run_id,)).fetchall()
        return Trace.decode((row[0] for row in rows), f"run {run_id!r} in {self.path}") if rows else None

    def runs(self, state: str | None = None, limit: int | None = None) -> list[StoredRun]:
        with self._database() as db:
            db.create_function("is_held", 3, _is_held)
            rows = db.execute(
                """SELECT run_id, team, text, updated,
                CASE WHEN state = 'running' AND NOT is_held(host, pid, expires) THEN 'interrupted'
                ELSE state END AS shown
                FROM runs WHERE state IS NOT NULL AND (?1 IS NULL OR shown = ?1) ORDER BY updated DESC LIMIT ?2""",
                (state, -1 if limit is None else limit),
            ).fetchall()
        return [StoredRun(run_id, team, text, shown, updated) for run_id, team, text, updated, shown in rows]

    def ask_to_cancel(self, run_id: str) -> None:
        with self._transaction() as db:
            db.execute("UPDATE runs SET cancel = 1 WHERE run_id = ?", (run_id,))

    def prune(self, before: float) -> int:
        old, times = "FROM runs WHERE NOT must_keep AND updated < ? AND expires < ?", (before, time.time())
        with self._transaction() as db:
            db.execute(f"DELETE FROM events WHERE run_id IN (SELECT run_id {old})", times)
            return db.execute(f"DELETE {old}", times).rowcount


def _inode(file: str) -> tuple[int, int] | None:
    """What tells a file from any other, for as long as it is open."""
    try:
        status = os.stat(file)
    except OSError:
        return None
    return status.st_dev, status.st_ino


def _is_held(host: str, pid: int, expires: float) -> bool:
    """A lease holds until it expires, or until its owner on this machine is seen to be gone."""
    if expires < time.time():
        return False
    if os.name == "posix" and host == socket.gethostname():
        try:
            os.kill(pid, 0)
        except OSError as error:
            return not isinstance(error, ProcessLookupError)
    return True
