"""Attachments as providers take them."""

import base64

from swarm_contracts import Attachment
from swarm_contracts.compact import quoted


def as_base64(file: Attachment) -> str:
    return base64.b64encode(file.data).decode()


def as_url(file: Attachment) -> str:
    return f"data:{file.media_type};base64,{as_base64(file)}"


def as_text(file: Attachment) -> str | None:
    """A text file, quoted like everything else that a user wrote; None for an image or PDF."""
    if not file.media_type.startswith("text/"):
        return None
    return f"{quoted(file.name)}: {quoted(file.data.decode('utf-8-sig', errors='replace'))}"
