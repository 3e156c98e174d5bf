"""Reading what a plain A2A agent has made. Each part reaches the run, or is named as missing."""

from collections.abc import Callable, Iterable

from a2a.types import Part, Task
from msgspec import json

from swarm.core import limits, prompts
from swarm.core.remote_wire import Outcome, Report
from swarm.engine.perform.remote import a2a_data
from swarm.records import data
from swarm_budgets import SwarmError
from swarm_contracts import Attachment, Fact

_NAME_CHARS = 200


class Answer:
    """`scrubbed` takes the token out of a text. It raises ValueError for a reply that cannot be kept."""

    def __init__(self, task: Task, scrubbed: Callable[[str], str]) -> None:
        self._scrubbed = scrubbed
        self._values: list[object] = []
        self._facts: list[Fact] = []
        self._mentions: list[str] = []  # of its files, for the user
        self._gaps: list[str] = []
        self._texts = [self._read(artifact.parts) for artifact in task.artifacts]
        said = self._read(task.status.message.parts)
        if not any(said.strip() in text for text in self._texts):
            self._texts.append(said)

    def report(self, status: Outcome) -> Report:
        """Its last data is the output, and any other is a fact, as its files are."""
        output = self._values.pop() if self._values else None
        for value in self._values:
            self._add_fact("data", value)
        answer = "\n\n".join(filter(None, self._texts))
        if status == "completed" and not (answer.strip() or self._mentions) and output is None:
            answer = prompts.NO_WORDS  # asking again could repeat a write
        if status == "waiting" and not answer.strip():
            answer = prompts.NEEDS_MORE
        if self._mentions:
            answer = (answer + prompts.ATTACHED.format(names=", ".join(self._mentions))).lstrip()
        data.plain(answer, limits.REPLY_BYTES)
        if self._gaps and status == "completed":
            status = "partial"
        return Report(status=status, answer=answer, output=output, facts=tuple(self._facts), gaps=tuple(self._gaps))

    def _read(self, parts: Iterable[Part]) -> str:
        """A streamed answer is stored as one part for each piece."""
        pieces = []
        for part in parts:
            if _is_working(part):
                continue
            if part.HasField("text"):
                pieces.append(part.text)
            elif part.HasField("data"):
                encoded = data.encoded(data.plain(a2a_data.value_of(part))).decode()
                self._values.append(json.decode(self._scrubbed(encoded)))
            elif part.HasField("raw") or part.HasField("url"):
                self._file(part)
        return self._scrubbed("".join(pieces))

    def _file(self, part: Part) -> None:
        name = self._scrubbed(part.filename or part.media_type or "file")[:_NAME_CHARS]
        if part.HasField("url"):  # it is never fetched
            url = data.plain(self._scrubbed(part.url))
            self._mentions.append(f"{name} <{url}>")
            self._add_fact(name, url)
            return
        try:
            file = Attachment(part.raw, part.media_type, name).in_utf8()
        except SwarmError:
            kind = part.media_type[:_NAME_CHARS]
            self._gaps.append(prompts.FILE_NOT_KEPT.format(name=name, kind=kind, size=len(part.raw)))
            return
        if file.media_type.startswith("text/"):
            file = Attachment(self._scrubbed(file.data.decode()).encode(), file.media_type, name)
        self._mentions.append(name)
        self._add_fact(name, prompts.FILE_RETURNED.format(name=name), file)

    def _add_fact(self, name: str, value: object, *files: Attachment) -> None:
        self._facts.append(Fact(f"f{len(self._facts) + 1}", name, value, "artifact", "", attachments=files))


def _is_working(part: Part) -> bool:
    """A model's reasoning, or its calls of its own tools, as Google's ADK and pydantic-ai's server mark them."""
    marks = part.metadata.fields

    def mark(name: str) -> str:
        return str(marks[name].string_value) if name in marks else ""

    if any(name in marks and marks[name].bool_value for name in ("adk_thought", "thought")):
        return True
    return mark("type") == "thinking" or mark("adk_type") in ("function_call", "function_response")
