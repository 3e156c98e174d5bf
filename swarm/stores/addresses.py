"""Telling a database's address from a file's name. An address may hold a password, so no error repeats one."""

import os
import re

from swarm_budgets import SwarmError

MEMORY = ":memory:"
WAYS = "Give a URL such as postgresql://user:password@host:port/db, or the path of a SQLite file."

# `host=db user=app`, `app:secret@db/shop`, a URL that Path() has folded, or a variable that no shell has expanded.
_ADDRESS = re.compile(r"\$|[^/\\]*[=:]")
_DRIVE = re.compile(r"[A-Za-z]:[/\\]")
# What other drivers' URLs say of their own pools, caches and schemas. The store sees to those itself.
_NOT_FOR_US = {
    *("pgbouncer", "connection_limit", "pool_timeout", "schema", "statement_cache_size"),  # Prisma
    *("prepared_statement_cache_size", "prepare_threshold"),  # SQLAlchemy
    *("prepareThreshold", "currentSchema"),  # JDBC
}
_AS_LIBPQ_HAS_IT = {
    **{f"ssl={mode}": f"sslmode={mode}" for mode in ("disable", "allow", "prefer", "require")},  # asyncpg
    **{f"ssl={mode}": f"sslmode={mode}" for mode in ("verify-ca", "verify-full")},
    "ssl=false": "sslmode=disable",
    "sslmode=no-verify": "sslmode=require",  # node-postgres
}


def is_url(store: object) -> bool:
    return isinstance(store, str) and "://" in store


def postgres_url(url: str) -> str:
    """The URL as libpq reads it. Raises for that of any other database."""
    scheme, _, rest = url.strip().removeprefix("jdbc:").partition("://")
    if scheme.casefold().partition("+")[0] not in ("postgresql", "postgres"):  # SQLAlchemy adds its driver
        shown = f"'{scheme}://...'" if re.fullmatch(r"[\w+.-]+", scheme) else "that address"
        raise SwarmError(f"A store cannot be opened at {shown}. {WAYS}")
    return f"postgresql://{rest}"


def for_libpq(url: str) -> str:
    """With other drivers' parameters translated, or left out."""
    place, parameters = _split(url)
    kept = [_AS_LIBPQ_HAS_IT.get(each, each) for each in parameters if each.partition("=")[0] not in _NOT_FOR_US]
    return f"{place}?{'&'.join(kept)}" if kept else place


def parameter_names(url: str) -> list[str]:
    """Those that an error may show. What follows a password may be the rest of it."""
    names = []
    for parameter in _split(url)[1]:
        name, has_value, _ = parameter.partition("=")
        if "password" in name or not (has_value and name.isidentifier()):
            break
        names.append(name)
    return names


def _split(url: str) -> tuple[str, list[str]]:
    """A `?` that may stand within a password begins no parameters."""
    place, _, query = url.partition("?")
    if not (query and is_url(place)) or ("@" in query and "@" not in place):
        return url, []
    return place, query.split("&")


def file_name(path: str | os.PathLike[str]) -> str:
    """Raises for what is more likely an address. SQLite would make a file of that name, which no replica shares."""
    name = os.fspath(path)
    if not name.strip():  # SQLite would keep the runs in a temporary file
        raise SwarmError(f"The store's name is empty. Is a variable not set? {WAYS}")
    if name != MEMORY and _ADDRESS.match(name) and not _DRIVE.match(name):
        raise SwarmError(
            f"The store's name looks like a database's address, and is not a URL given as text. {WAYS} "
            "If it is a file's name, give its absolute path."
        )
    return name
