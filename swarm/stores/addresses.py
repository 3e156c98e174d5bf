"""Telling a database's address from a file's name. An address may hold a password, so no error repeats one."""

import os
import re

from swarm_budgets import SwarmError

MEMORY = ":memory:"
WAYS = "Give a URL such as postgresql://user:password@host:port/db, or the path of a SQLite file."

# `host=db user=app`, `app:secret@db/shop`, a URL that Path() has folded, or a variable that no shell has expanded.
_ADDRESS = re.compile(r"\$|[^/\\]*[=:]")
_DRIVE = re.compile(r"[A-Za-z]:[/\\]")


def is_url(store: object) -> bool:
    return isinstance(store, str) and "://" in store


def postgres_url(url: str) -> str:
    """The URL as libpq reads it. Raises for that of any other database."""
    scheme, _, rest = url.strip().partition("://")
    if scheme.casefold().partition("+")[0] not in ("postgresql", "postgres"):  # SQLAlchemy adds its driver
        shown = f"'{scheme}://...'" if re.fullmatch(r"[\w+.-]+", scheme) else "that address"
        raise SwarmError(f"A store cannot be opened at {shown}. {WAYS}")
    return f"postgresql://{rest}"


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
