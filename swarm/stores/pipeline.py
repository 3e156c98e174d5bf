"""A connection to PostgreSQL that sends statements together.

Most of what a statement costs this process is its round trip. So statements wait here until someone looks at the rows
of one, or the transaction ends, and then go out at once in libpq's pipeline mode. They run in their order, each seeing
what it would have seen alone; only an error comes later, and still before the commit. psycopg's own `pipeline()` takes
more CPU than the round trips that it saves, so this goes through its `pq` layer.
"""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import Any

import psycopg
from psycopg import pq
from psycopg.abc import PQGen
from psycopg.adapt import PyFormat, Transformer
from psycopg.pq.abc import PGresult
from psycopg.waiting import Wait

from swarm.stores.sql.database import Row

_LOCKS = 0x7377726D  # "swrm", to keep our advisory locks apart from the application's
_MOST_PREPARED = 256
_MOST_PARAMETERS = 40  # a statement with more is a batch, whose size will hardly come again
_BINARY = pq.Format.BINARY.value
_SYNC = pq.ExecStatus.PIPELINE_SYNC.value
_FAILED = pq.ExecStatus.FATAL_ERROR.value


class Pipeline:
    """A `Database`. After an error of psycopg's it is fit only to be closed."""

    def __init__(self, connection: psycopg.Connection[Any]) -> None:
        self.connection = connection
        self.may_prepare = False
        self._pq = connection.pgconn
        self._pq.enter_pipeline_mode()
        self._types = Transformer(connection)
        self._prepared: dict[object, bytes] = {}
        self._awaited: list[_Rows | None] = []  # for each result to come; None is that of preparing a statement

    def rows(self, statement: str, *parameters: object) -> Sequence[Row]:
        values = self._types.dump_sequence(parameters, [PyFormat.AUTO] * len(parameters))
        types, formats = self._types.types, self._types.formats
        name = self._prepared.get((statement, types))
        has_room = len(self._prepared) < _MOST_PREPARED and 0 < len(parameters) <= _MOST_PARAMETERS
        if name is None and self.may_prepare and has_room:
            name = self._prepared[statement, types] = b"swarm_%d" % len(self._prepared)
            self._pq.send_prepare(name, _numbered(statement), types)
            self._awaited.append(None)
        if name is None:
            self._pq.send_query_params(_numbered(statement), values, types, formats, _BINARY)
        else:
            self._pq.send_query_prepared(name, values, formats, _BINARY)
        rows = _Rows(self)
        self._awaited.append(rows)
        return rows

    def lock(self, name: str) -> None:
        self.rows(f"SELECT 1 FROM pg_advisory_xact_lock({_LOCKS}, hashtext(?))", name)

    def flush(self) -> None:
        """Wait until every statement so far has run."""
        if not self._awaited:
            return
        awaited, self._awaited = self._awaited, []
        self._pq.pipeline_sync()
        for rows, result in zip(awaited, self.connection.wait(self._results()), strict=True):
            if rows is not None:
                rows.found = self._rows_of(result)

    def _results(self) -> PQGen[list[PGresult]]:
        connection = self._pq
        while connection.flush():
            yield Wait.RW
            connection.consume_input()  # or the server, with nowhere to write, would stop reading
        results: list[PGresult] = []
        while True:
            while connection.is_busy():
                if (yield Wait.R):
                    connection.consume_input()
            result = connection.get_result()  # None follows each statement's
            if result is None:
                if connection.status != pq.ConnStatus.OK:
                    raise psycopg.OperationalError(connection.get_error_message())
            elif result.status == _SYNC:
                return results
            elif result.status == _FAILED:
                raise _error(result)
            else:
                results.append(result)

    def _rows_of(self, result: PGresult) -> Sequence[Row]:
        if not result.ntuples:
            return ()
        self._types.set_pgresult(result)
        return self._types.load_rows(0, result.ntuples, tuple)


class _Rows(Sequence[Row]):
    """The rows of a statement, which is waited for when they are first looked at."""

    __slots__ = ("_pipeline", "found")

    def __init__(self, pipeline: Pipeline) -> None:
        self._pipeline = pipeline
        self.found: Sequence[Row] | None = None

    def _all(self) -> Sequence[Row]:
        if self.found is None:
            self._pipeline.flush()
        assert self.found is not None
        return self.found

    def __len__(self) -> int:
        return len(self._all())

    def __iter__(self) -> Iterator[Row]:
        return iter(self._all())

    def __getitem__(self, index: Any) -> Any:
        return self._all()[index]


@lru_cache(maxsize=512)
def _numbered(statement: str) -> bytes:
    first, *others = statement.split("?")
    return "".join([first, *(f"${number}{text}" for number, text in enumerate(others, 1))]).encode()


def _error(result: PGresult) -> psycopg.Error:
    code = result.error_field(pq.DiagnosticField.SQLSTATE)
    try:
        kind = psycopg.errors.lookup(code.decode()) if code else psycopg.OperationalError
    except KeyError:
        kind = psycopg.DatabaseError
    return kind(result.get_error_message())
