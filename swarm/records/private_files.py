"""Files that hold conversations. Only their owner may read them, whatever the umask."""

import os
import stat
from contextlib import suppress
from typing import BinaryIO, Literal

Place = str | os.PathLike[str]

_OWNER_ONLY = 0o600


def opened(path: Place, mode: Literal["wb", "ab", "xb"] = "wb") -> BinaryIO:
    """A file to write to. A new one is private from its first moment, so that nobody can open it early."""
    if mode != "xb":
        close_to_others(path)
    return open(path, mode, opener=lambda name, flags: os.open(name, flags, _OWNER_ONLY))


def write(path: Place, text: str) -> None:
    with opened(path) as file:
        file.write(text.encode())


def close_to_others(path: Place) -> None:
    """A group keeps its rights only if they are not just everyone's, for then the owner has chosen to share."""
    with suppress(OSError):  # it is not there, or is not ours to change
        mode = os.stat(path).st_mode
        others = mode & stat.S_IRWXO
        if others and stat.S_ISREG(mode):
            group = mode & stat.S_IRWXG
            os.chmod(path, mode & stat.S_IRWXU | (0 if group >> 3 == others else group))
