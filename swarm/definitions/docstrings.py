"""Splitting a docstring into what it says of each parameter and all the rest, in Google, NumPy, Sphinx or Epydoc style.

Only entries for real parameters are taken out. Whatever is not understood stays in the description, so no word is lost.
"""

import re
from collections.abc import Collection
from typing import NamedTuple

_HEADING = re.compile(r"[#* ]*(?:(?:keyword|other|optional|required) )?(?:arg|argument|param|parameter)s?[:* ]*", re.I)
_OTHER_HEADING = re.compile(r"#+ .*|\**[A-Z][A-Za-z ]*:\**|(?:Returns?|Yields?|Raises|Examples?|Notes?):.*")
_UNDERLINE = re.compile(r"-{3,}|={3,}")
_GOOGLE = re.compile(r"(?:[-*] +)?[`*]*(?P<names>\w+)[`*]* *(?:\(.*?\))? *(?::|--? )(?P<text>.*)")
_NUMPY = re.compile(r"(?P<names>\w+(?:, *\w+)*)(?: *: *(?P<text>.*))?")
_FIELD = re.compile(r"[:@](?P<kind>param|parameter|arg|argument|key|keyword|kwarg|type) (?:[^:]* )?(\w+) *:(.*)")


class Docstring(NamedTuple):
    description: str
    parameters: dict[str, str]


def parse(text: str, names: Collection[str]) -> Docstring:
    """`names` are the function's parameters, and `text` has had its margin removed."""
    reader = _Reader(text.splitlines(), names)
    rest = re.sub(r"\n{3,}", "\n\n", "\n".join(reader.read())).strip()
    summary, _, details = rest.partition("\n")
    return Docstring(f"{summary}\n{details.lstrip()}".strip(), reader.parameters)


def _indent(line: str) -> int:
    return len(line) - len(line.lstrip())


class _Reader:
    def __init__(self, lines: list[str], names: Collection[str]) -> None:
        self._lines = [line.rstrip() for line in lines]
        self._names = names
        self._at = 0
        self.parameters: dict[str, str] = {}

    def read(self) -> list[str]:
        """The lines that describe no parameter."""
        kept = []
        while self._at < len(self._lines):
            line = self._next()
            field = _FIELD.fullmatch(line.strip())
            if field and field[2] in self._names:
                text = self._entry(line, field[3])
                if field["kind"] != "type":
                    self._describe(field[2], text)
            elif _HEADING.fullmatch(line.strip()):
                kept += self._section(line)
            else:
                kept.append(line)
        return kept

    def _section(self, heading: str) -> list[str]:
        """What is left of a section of parameters."""
        head = [heading]
        underlined = self._is_underline(self._at)
        if underlined:
            head.append(self._next())
        described = False
        left = []
        while self._at < len(self._lines) and not self._ends_section(heading):
            line = self._next()
            if self._take_entry(line, underlined=underlined):
                described = True
            else:
                left.append(line)
        if described and not any(_indent(line) > _indent(heading) for line in left):
            return left
        return head + left

    def _ends_section(self, heading: str) -> bool:
        line = self._lines[self._at]
        if _indent(line) > _indent(heading) or line.strip(": ") in self._names:
            return False
        is_heading = _HEADING.fullmatch(line.strip()) or _OTHER_HEADING.fullmatch(line.strip())
        return bool(is_heading or _FIELD.fullmatch(line.strip()) or self._is_underline(self._at + 1))

    def _take_entry(self, line: str, *, underlined: bool) -> bool:
        entry = _NUMPY.fullmatch(line.strip()) if underlined else None
        entry = entry or _GOOGLE.fullmatch(line.strip())
        names = entry["names"].replace(",", " ").split() if entry else []
        if not entry or not all(name in self._names for name in names):
            return False
        text = entry["text"] or ""
        if entry.re is _NUMPY and _indent(self._peek()) > _indent(line):
            text = ""  # it is the type, which the schema has
        text = self._entry(line, text)
        for name in names:
            self._describe(name, text)
        return True

    def _entry(self, first: str, text: str) -> str:
        """An entry's text, with the lines that are indented under its first."""
        parts = [text]
        for at in range(self._at, len(self._lines)):
            line = self._lines[at]
            if line and _indent(line) <= _indent(first):
                break
            parts.append(line)
            if line:
                self._at = at + 1
        return "\n".join(part.strip() for part in parts).strip()

    def _describe(self, name: str, text: str) -> None:
        self.parameters[name] = f"{self.parameters.get(name, '')}\n{text}".strip()

    def _is_underline(self, at: int) -> bool:
        return at < len(self._lines) and bool(_UNDERLINE.fullmatch(self._lines[at].strip()))

    def _peek(self) -> str:
        return self._lines[self._at] if self._at < len(self._lines) else ""

    def _next(self) -> str:
        self._at += 1
        return self._lines[self._at - 1]
