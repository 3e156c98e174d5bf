"""The SQLite store: one file in WAL mode, shared by the processes of one machine."""

import os
import sqlite3
import threading
import time
import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from functools import lru_cache
from typing import TypeVar

from swarm.errors import StoreError
from swarm.records import private_files
from swarm.stores.addresses import MEMORY, file_name
from swarm.stores.finding import Erased
from swarm.stores.sql import schema
from swarm.stores.sql.database import Database, Row
from swarm.stores.sql.hosts import this_host
from swarm.stores.sql.store import Access, SqlStore

T = TypeVar("T")

_OLDEST_SQLITE = (3, 35)  # for RETURNING
_BUSY_SECONDS = 30.0
_LOG_BYTES = 4_000_000  # past which the log is copied into the file, and begun again
_APPLICATION_ID = 0x7377726D  # "swrm"
_MAKING = threading.Lock()  # closing a file drops all this process's locks on it, so SQLite must not have it yet
_WORDS = {  # one transaction writes at a time, so no row needs a lock
    "swarm.": "",
    ' COLLATE "C"': "",
    " FOR UPDATE OF runs SKIP LOCKED": "",
    " FOR UPDATE SKIP LOCKED": "",
    " FOR UPDATE": "",
    "AS bytea": "AS TEXT",  # events, so that SQLite's JSON functions read them
    "bytea": "BLOB",
}


class SqliteStore(SqlStore):
    """A `SharedStore` in one file, which is made if it does not exist."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        if sqlite3.sqlite_version_info < _OLDEST_SQLITE:
            raise StoreError(
                f"The store needs SQLite {'.'.join(map(str, _OLDEST_SQLITE))} or later, and this Python has "
                f"{sqlite3.sqlite_version}. Upgrade the system's SQLite, or use a Python that brings a newer one."
            )
        self.path = file_name(path)
        super().__init__(self.path)
        self._files: dict[str, tuple[int, int] | None] = {}  # each file that the connection has open, and its inode
        self._lock = threading.RLock()
        self._connection: sqlite3.Connection | None = None
        self._twin: SqliteStore | None = None
        self._pid = 0
        with self._database():
            pass

    def _do(self, work: Callable[[Database], T], access: Access) -> T:
        with self._database() if access is Access.READ else self._transaction(sync=access is Access.SYNC) as db:
            return work(_Connection(db))

    def delete_conversation(self, conversation: str) -> int:
        count = super().delete_conversation(conversation)
        self._empty_log()
        return count

    def erase(self, caller: str, team: str | None, allowances: Sequence[str]) -> Erased:
        erased = super().erase(caller, team, allowances)
        self._empty_log()
        return erased

    def _for_questions(self) -> SqlStore:
        """In WAL mode, another connection reads while this one writes."""
        with self._lock:
            if self._twin is None and self._files:
                self._twin = SqliteStore(next(iter(self._files)))
            return self._twin or self

    def _empty_log(self) -> None:
        """It still has the words of what was deleted."""
        with self._database() as db:
            db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchall()

    def shrink(self) -> None:
        """Give the space that the file no longer uses back to the disk."""
        with self._database() as db:
            db.execute("VACUUM")
        self._empty_log()

    @contextmanager
    def _database(self) -> Iterator[sqlite3.Connection]:
        with self._lock:
            try:
                if self._connection is None or self._pid != os.getpid():  # a connection must not cross a fork
                    self._connection = self._connect()
                    self._pid = os.getpid()
                    self._files = {file: _inode(file) for file in self._open_files(self._connection)}
                    for file in self._files:  # an earlier release left them open to all
                        private_files.close_to_others(file)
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
            self._checkpoint_if_due(db)
            db.execute(f"PRAGMA synchronous = {'FULL' if sync else 'NORMAL'}")
            db.execute("BEGIN IMMEDIATE")
            with db:
                yield db
            self._check_files()  # the caller goes on to act on this commit, so it must be where a restart finds it

    def _checkpoint_if_due(self, db: sqlite3.Connection) -> None:
        """Up to SQLite 3.51.2, a checkpoint can lose commits if another connection begins the log again meanwhile.

        Only a writer does that. So in place of SQLite's own checkpoints, one connection keeps all writers out while a
        second makes it. The kind that `_empty_log` asks for keeps them out by itself.
        """
        log = next((file for file in reversed(self._files) if file.endswith("-wal")), None)
        with suppress(OSError, sqlite3.Error):  # as with SQLite's own, nothing is lost if it fails
            if log and os.path.getsize(log) > _LOG_BYTES:
                db.execute("BEGIN IMMEDIATE")
                with db, closing(sqlite3.connect(log.removesuffix("-wal"))) as second:
                    second.execute("PRAGMA wal_checkpoint(PASSIVE)").fetchall()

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
        if self.path != MEMORY:  # SQLite gives its log and index the rights of the file
            with _MAKING, suppress(OSError):  # it exists, or SQLite will say what is wrong
                private_files.opened(os.path.realpath(self.path), "xb").close()
        db = sqlite3.connect(self.path, timeout=_BUSY_SECONDS, isolation_level=None, check_same_thread=False)
        weakref.finalize(self, db.close)
        db.execute("PRAGMA wal_autocheckpoint = 0")
        db.execute(f"PRAGMA journal_size_limit = {_LOG_BYTES}")
        db.create_function("clock", 0, lambda: time.time())
        db.create_function("is_held", 3, _is_held)
        if self._version(db) < schema.VERSION:
            db.execute("BEGIN IMMEDIATE")
            with db:
                for statement in schema.statements_after(self._version(db)):  # another process may have been first
                    db.execute(_for_sqlite(statement))
                db.execute(f"PRAGMA application_id = {_APPLICATION_ID}")
                db.execute(f"PRAGMA user_version = {schema.VERSION}")
        db.execute("PRAGMA secure_delete = ON")
        give_up = time.monotonic() + _BUSY_SECONDS
        while True:  # switching to WAL does not wait for other processes by itself
            try:
                db.execute("PRAGMA journal_mode = WAL")
                return db
            except sqlite3.OperationalError as error:
                if error.sqlite_errorname != "SQLITE_BUSY" or time.monotonic() > give_up:
                    raise
                time.sleep(0.01)

    def _version(self, db: sqlite3.Connection) -> int:
        owner, version, tables = db.execute(
            "SELECT *, (SELECT count(*) FROM sqlite_master) FROM pragma_application_id, pragma_user_version"
        ).fetchone()
        if owner != _APPLICATION_ID and (owner or tables):
            raise StoreError(f"{self.path} is another program's database, not a peer-swarm store. Give another path.")
        return schema.check(version, self.path) if owner else 0


class _Connection:
    """A `Database`."""

    __slots__ = ("_db",)

    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db

    def rows(self, statement: str, *parameters: object) -> Sequence[Row]:
        return self._db.execute(_for_sqlite(statement), parameters).fetchall()

    def lock(self, name: str) -> None:
        """A transaction has the whole file to itself."""


@lru_cache(maxsize=512)
def _for_sqlite(statement: str) -> str:
    for word, ours in _WORDS.items():
        statement = statement.replace(word, ours)
    return statement


def _inode(file: str) -> tuple[int, int] | None:
    """What tells a file from any other, for as long as it is open."""
    try:
        status = os.stat(file)
    except OSError:
        return None
    return status.st_dev, status.st_ino


def _is_held(host: str, pid: int, expires: float | None) -> bool:
    """A lease holds until it expires, or until its owner on this machine is seen to be gone."""
    if expires is None or expires < time.time():
        return False
    if os.name == "posix" and host == this_host():
        try:
            os.kill(pid, 0)
        except OSError as error:
            return not isinstance(error, ProcessLookupError)
    return True
