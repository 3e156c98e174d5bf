"""What the user and the agents said to each other."""

import mimetypes
from os import PathLike
from pathlib import Path
from typing import Self

from msgspec import Struct
from msgspec.structs import force_setattr, replace

from swarm_budgets import SwarmError

MEDIA_TYPES = ("image/png", "image/jpeg", "image/gif", "image/webp", "application/pdf")
_TEXT_TYPES = ("application/json", "application/xml", "application/yaml", "application/x-yaml", "application/x-ndjson")
# Windows has its own idea of some of these, and Python knows others only from the machine's tables.
_SUFFIXES = {".webp": "image/webp", ".md": "text/markdown", ".csv": "text/csv", ".json": "text/plain"}
_WINDOWS_ENCODINGS = ["utf_16", "cp1252"]  # with more to choose from, short files are often taken for the wrong one


class Attachment(Struct, frozen=True, omit_defaults=True):
    """An image, PDF or text in a message. `tokens` is the most that it can cost, for models that cannot count."""

    data: bytes
    media_type: str
    name: str = ""
    tokens: int | None = None

    def __post_init__(self) -> None:
        force_setattr(self, "name", self.name.encode(errors="replace").decode())
        if _is_readable(self.media_type):
            return
        if self.media_type.partition(";")[0] in _TEXT_TYPES:
            force_setattr(self, "media_type", "text/plain")
        elif (by_name := _SUFFIXES.get(Path(self.name).suffix.lower(), "")).startswith("text/"):
            force_setattr(self, "media_type", by_name)  # on Windows, a browser calls a CSV file Excel's
        else:
            raise SwarmError(
                f"Attachment {self.name!r}: models cannot read {self.media_type!r}. "
                f"Convert it to text or to one of {', '.join(MEDIA_TYPES)}."
            )

    @classmethod
    def read(cls, path: str | PathLike[str], *, tokens: int | None = None) -> Self:
        """Read a file, taking its type from its name."""
        file = Path(path)
        media_type = _SUFFIXES.get(file.suffix.lower()) or mimetypes.guess_type(file)[0] or file.suffix
        return cls(file.read_bytes(), media_type, file.name, tokens)

    def in_utf8(self) -> Self:
        """The file as a run keeps it. A text's encoding is the `charset` of its type, or else found from its bytes."""
        if not self.media_type.startswith("text/"):
            return self
        kind, _, charset = self.media_type.replace(" ", "").lower().partition(";charset=")
        if not charset and self.data.decode(errors="ignore").encode() == self.data:
            return self
        from charset_normalizer import from_bytes

        choices = [charset.strip('"')] if charset else _WINDOWS_ENCODINGS
        text = from_bytes(self.data, cp_isolation=choices, threshold=1).best()
        if text is None:
            raise SwarmError(
                f"Attachment {self.name!r} is not in UTF-8, UTF-16 or Windows-1252. "
                "Save it as UTF-8, or name its encoding, as in 'text/csv; charset=cp1251'."
            )
        return replace(self, data=str(text).encode(), media_type=kind)

    def __repr__(self) -> str:
        return f"Attachment({self.name!r}, {self.media_type}, {len(self.data)} bytes)"


def _is_readable(media_type: str) -> bool:
    return media_type in MEDIA_TYPES or media_type.startswith("text/")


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
