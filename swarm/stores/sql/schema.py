"""The tables, as the statements that lead from each version to the next. Never change a released one."""

from swarm.errors import StoreError

VERSION = 4

_FIRST = (
    """CREATE TABLE swarm.runs (
        run_id TEXT PRIMARY KEY, team TEXT, text TEXT, state TEXT, updated DOUBLE PRECISION, must_keep INTEGER,
        token BIGINT NOT NULL, host TEXT, pid INTEGER, expires DOUBLE PRECISION NOT NULL,
        cancel INTEGER NOT NULL DEFAULT 0
    )""",
    """CREATE TABLE swarm.events (
        run_id TEXT NOT NULL, position INTEGER NOT NULL, event bytea NOT NULL, PRIMARY KEY (run_id, position)
    )""",
)
_SECOND = (
    "ALTER TABLE swarm.runs ADD COLUMN keep_until DOUBLE PRECISION",  # when a waiting run's approvals expire
    "ALTER TABLE swarm.runs ADD COLUMN family TEXT",
    "ALTER TABLE swarm.runs ADD COLUMN conversation TEXT",
    "ALTER TABLE swarm.runs ADD COLUMN turn BIGINT",  # its first ticket
    "ALTER TABLE swarm.runs ADD COLUMN ticket BIGINT",  # while it is in its conversation's line
    "ALTER TABLE swarm.runs ADD COLUMN request bytea",  # while it is queued
    "ALTER TABLE swarm.events ADD COLUMN packed INTEGER",
    "CREATE INDEX runs_by_family ON swarm.runs (family)",
    "CREATE INDEX runs_by_conversation ON swarm.runs (conversation, ticket)",
    """CREATE TABLE swarm.conversations (
        id TEXT PRIMARY KEY, team TEXT NOT NULL, text TEXT NOT NULL, tickets BIGINT NOT NULL, turns BIGINT NOT NULL,
        updated DOUBLE PRECISION NOT NULL, latest TEXT
    )""",
    """CREATE TABLE swarm.handovers (
        family TEXT NOT NULL, number INTEGER NOT NULL, stamp TEXT NOT NULL, handover bytea NOT NULL,
        PRIMARY KEY (family, number)
    )""",
    """CREATE TABLE swarm.files (
        family TEXT NOT NULL, digest bytea NOT NULL, data bytea NOT NULL, PRIMARY KEY (family, digest)
    )""",
    """CREATE TABLE swarm.allowances (
        name TEXT NOT NULL, period TEXT NOT NULL, limits TEXT NOT NULL, stated_at DOUBLE PRECISION NOT NULL,
        calls BIGINT NOT NULL, tokens BIGINT NOT NULL, spend BIGINT NOT NULL, PRIMARY KEY (name, period)
    )""",
    """CREATE TABLE swarm.holds (
        id TEXT NOT NULL, name TEXT NOT NULL, period TEXT NOT NULL,
        calls BIGINT NOT NULL, tokens BIGINT NOT NULL, spend BIGINT NOT NULL, expires DOUBLE PRECISION NOT NULL,
        PRIMARY KEY (id, name, period)
    )""",
)
_THIRD = (
    "ALTER TABLE swarm.holds ADD COLUMN used TEXT",
    "ALTER TABLE swarm.holds ADD COLUMN taken_back INTEGER NOT NULL DEFAULT 0",
    "CREATE INDEX holds_by_allowance ON swarm.holds (name, period)",
)
_FOURTH = (
    "ALTER TABLE swarm.runs ADD COLUMN started DOUBLE PRECISION",  # empty until an earlier release's run is read in
    "ALTER TABLE swarm.runs ADD COLUMN day TEXT",
    "ALTER TABLE swarm.runs ADD COLUMN caller TEXT",
    "ALTER TABLE swarm.runs ADD COLUMN needs TEXT",  # of a person
    "ALTER TABLE swarm.runs ADD COLUMN reason TEXT NOT NULL DEFAULT ''",
    "ALTER TABLE swarm.runs ADD COLUMN scripted INTEGER NOT NULL DEFAULT 0",
    "ALTER TABLE swarm.runs ADD COLUMN calls BIGINT NOT NULL DEFAULT 0",
    "ALTER TABLE swarm.runs ADD COLUMN tokens BIGINT NOT NULL DEFAULT 0",
    "ALTER TABLE swarm.runs ADD COLUMN spend BIGINT NOT NULL DEFAULT 0",
    "ALTER TABLE swarm.runs ADD COLUMN on_cycles BIGINT NOT NULL DEFAULT 0",
    "ALTER TABLE swarm.runs ADD COLUMN unpriced BIGINT NOT NULL DEFAULT 0",
    "CREATE INDEX runs_by_start ON swarm.runs (started)",
    "CREATE INDEX runs_by_caller ON swarm.runs (caller, started) WHERE caller IS NOT NULL",
    "CREATE INDEX runs_that_need_a_person ON swarm.runs (started) WHERE needs IS NOT NULL",
    """CREATE TABLE swarm.charges (
        run_id TEXT NOT NULL, agent TEXT NOT NULL, model TEXT NOT NULL, calls BIGINT NOT NULL, tokens BIGINT NOT NULL,
        spend BIGINT NOT NULL, on_cycles BIGINT NOT NULL, unpriced BIGINT NOT NULL, team TEXT NOT NULL,
        started DOUBLE PRECISION NOT NULL, unfinished INTEGER NOT NULL, first_of_agent INTEGER NOT NULL,
        first_of_model INTEGER NOT NULL, PRIMARY KEY (run_id, agent, model)
    )""",  # it repeats enough of the run's row to add up a month with no join, and to count each run once
    "CREATE INDEX charges_by_start ON swarm.charges (started)",
    "CREATE TABLE swarm.words (run_id TEXT PRIMARY KEY, words TEXT NOT NULL, allowances TEXT)",
    "CREATE INDEX runs_by_state ON swarm.runs (state, updated)",
    "CREATE INDEX runs_by_change ON swarm.runs (updated)",
    'CREATE INDEX conversations_by_prefix ON swarm.conversations (id COLLATE "C")',
    "CREATE INDEX conversations_by_change ON swarm.conversations (updated)",
)


def check(version: int, store: str) -> int:
    """The version of a database, if this release can read it."""
    if version > VERSION:
        raise StoreError(
            f"The store {store} has version {version}, and this release reads {VERSION}. Upgrade peer-swarm."
        )
    return version


def statements_after(version: int) -> list[str]:
    """Those that bring a database of this version, or 0 for an empty one, up to date."""
    return [statement for step in (_FIRST, _SECOND, _THIRD, _FOURTH)[version:] for statement in step]
