"""Reading a workload from CSV, JSON Lines or JSON, as people and spreadsheets save them."""

import csv
import io
import json
import os
import re
from collections.abc import Collection, Iterator
from pathlib import Path

from swarm.compare.workloads import datasets
from swarm.compare.workloads.cases import Workload
from swarm.compare.workloads.columns import FIELDS, Row, field_of, is_note, read_case
from swarm_budgets import SwarmError

MOST_BYTES = 100_000_000
_HEADER_WITHIN = 30  # rows

_Line = tuple[int, Row]


def read_workload(path: str | os.PathLike[str], *, notes: Collection[str] = ()) -> Workload:
    """The cases in a file, without the columns in `notes`. The τ-bench and CLINC150 files are known by their shape."""
    notes = [notes] if isinstance(notes, str) else notes
    file = Path(path)
    text = datasets.read_text(file, MOST_BYTES)
    if _is_json(file, text):
        rows = list(_json_rows(text, file))
        if public := datasets.recognise(file, [row for _, row in rows]):
            return Workload(public, name=file.name)
    else:
        rows = list(_csv_rows(text, file, notes))
    cases = []
    for line, row in rows:
        try:
            cases.append(read_case(row, notes))
        except (SwarmError, ValueError) as error:
            raise SwarmError(f"{file}, line {line}: {error}") from None
    if not cases:
        raise SwarmError(f"{file} holds no cases. Add a row or a line for each request.")
    return Workload(cases, name=file.name)


def _is_json(file: Path, text: str) -> bool:
    suffix = file.suffix.casefold()
    if suffix in (".json", ".jsonl", ".csv", ".tsv"):
        return suffix.startswith(".json")
    return re.match(r"\s*(?:(?://|#).*\n\s*)*(?:[{\[]|\Z)", text) is not None


def _json_rows(text: str, file: Path) -> Iterator[_Line]:
    """Objects one after another, on a line each or not, or in a list."""
    decoder = json.JSONDecoder()
    gap = re.compile(r"(?:[\s,\x1a]|(?://|#).*)*")
    at = 0
    line = 1
    while match := gap.match(text, at):
        line += text.count("\n", at, match.end())
        if match.end() == len(text):
            return
        try:
            value, at = decoder.raw_decode(text, match.end())
        except json.JSONDecodeError as error:
            raise SwarmError(f"{file}, line {error.lineno}: this is not JSON ({error.msg}).") from None
        except RecursionError as error:
            raise SwarmError(f"{file}, line {line}: this is not JSON ({error}).") from None
        for row in value if isinstance(value, list) else [value]:
            if not isinstance(row, dict):
                raise SwarmError(f'{file}, line {line}: a case is an object, such as {{"request": "..."}}.')
            yield line, row
        line += text.count("\n", match.end(), at)


def _csv_rows(text: str, file: Path, notes: Collection[str]) -> Iterator[_Line]:
    separator, skip, header = _find_header(text, file, notes)
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True)
    try:
        for index, cells in enumerate(reader):
            if index <= skip or not "".join(cells).strip(" \t\x1a`") or [cell.strip() for cell in cells] == header:
                continue
            if "".join(cells[len(header) :]).strip():
                raise csv.Error(
                    f"it has {len(cells)} cells and the header {len(header)}. Quote cells that hold {separator!r}"
                )
            yield reader.line_num, {name: cell for name, cell in zip(header, cells, strict=False) if name}
    except csv.Error as error:
        raise SwarmError(f"{file}, line {reader.line_num}: {error}.") from None


def _find_header(text: str, file: Path, notes: Collection[str]) -> tuple[str, int, list[str]]:
    """The separator and row under which most cells name fields, the request or user too. Titles may stand above."""
    candidates = []
    for separator in ",;\t|":
        rows = csv.reader(io.StringIO(text[:100_000], newline=""), delimiter=separator, skipinitialspace=True)
        for index, cells in zip(range(_HEADER_WITHIN), rows, strict=False):
            fields = [None if is_note(cell, notes) else field_of(cell) for cell in cells]
            if "request" in fields or "simulated_user" in fields:
                rank = ("request" in fields, len(set(fields) - {None}))
                candidates.append((rank, separator, index, [cell.strip() for cell in cells]))
    if not candidates:
        raise SwarmError(f"{file}: no header has a column named 'request'. The columns are: {', '.join(FIELDS)}.")
    _, separator, index, header = max(candidates, key=lambda candidate: candidate[0])
    if twice := {name for name in header if name and not is_note(name, notes) and header.count(name) > 1}:
        raise SwarmError(f"{file}: the header has {twice.pop()!r} twice. Remove one.")
    return separator, index, header
