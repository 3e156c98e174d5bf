"""What the user and the agents said to each other."""

import mimetypes
from os import PathLike
from pathlib import Path
from typing import Self

from msgspec import Struct

from swarm_budgets import SwarmError

MEDIA_TYPES = ("image/png", "image/jpeg", "image/gif", "image/webp", "application/pdf")


class Attachment(Struct, frozen=True, omit_defaults=True):
    """An image or PDF in a message. `tokens` is the most that it can cost, for models that cannot count."""

    data: bytes
    media_type: str
    name: str = ""
    tokens: int | None = None

    def __post_init__(self) -> None:
        if self.media_type not in MEDIA_TYPES and not self.media_type.startswith("text/"):
            raise SwarmError(
                f"Attachment {self.name!r}: models cannot read {self.media_type!r}. "
                f"Convert it to text or to one of {', '.join(MEDIA_TYPES)}."
            )

    @classmethod
    def read(cls, path: str | PathLike[str], *, tokens: int | None = None) -> Self:
        """Read a file, taking its type from its name."""
        file = Path(path)
        media_type = mimetypes.guess_type(file)[0] or file.suffix
        media_type = {".webp": "image/webp", ".md": "text/markdown", "application/json": "text/plain"}.get(
            media_type, media_type
        )
        return cls(file.read_bytes(), media_type, file.name, tokens)

    def __repr__(self) -> str:
        return f"Attachment({self.name!r}, {self.media_type}, {len(self.data)} bytes)"


class Said(Struct, frozen=True, omit_defaults=True):
    """One message of the conversation, verbatim. `agent` is None for the user's."""

    text: str
    agent: str | None = None
    attachments: tuple[Attachment, ...] = ()
    about: tuple[str, ...] = ()  # the constraints that an agent's question is about
    held: tuple[str, ...] = ()  # a digest of each call that those held back, and that the user was asked to agree to


def folded(text: str) -> str:
    """Equal for texts that differ only in letter case, spacing, the kind of apostrophe or a final full stop."""
    return " ".join(text.replace("’", "'").casefold().split()).rstrip(".")
