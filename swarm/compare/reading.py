"""Reading a workload from CSV, JSON Lines or JSON, as people and spreadsheets save them."""

import csv
import io
import json
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from swarm.compare import datasets
from swarm.compare.cases import Workload
from swarm.compare.columns import FIELDS, NAMES, column_key, read_case
from swarm_budgets import SwarmError

MOST_BYTES = 100_000_000
_HEADER_WITHIN = 30  # rows

Row = tuple[int, dict[str, Any]]


def read_workload(path: str | os.PathLike[str]) -> Workload:
    """The cases in a file. The τ-bench and CLINC150 files are known by their shape."""
    file = Path(path)
    text = datasets.read_text(file, MOST_BYTES)
    suffix, looks_like_json = file.suffix.casefold(), re.match(r"\s*(?:(?://|#).*\n\s*)*(?:[{\[]|\Z)", text)
    if suffix in (".json", ".jsonl") or (looks_like_json and suffix not in (".csv", ".tsv")):
        rows = list(_json_rows(text, file))
        if public := datasets.recognise(file, [row for _, row in rows]):
            return Workload(public)
    else:
        rows = list(_csv_rows(text, file))
    cases = []
    for line, row in rows:
        try:
            cases.append(read_case(row))
        except (SwarmError, ValueError) as error:
            raise SwarmError(f"{file}, line {line}: {error}") from None
    if not cases:
        raise SwarmError(f"{file} holds no cases. Add a row or a line for each request.")
    return Workload(cases)


def _json_rows(text: str, file: Path) -> Iterator[Row]:
    """Objects one after another, on a line each or not, or in a list."""
    decoder, gap, at, line = json.JSONDecoder(), re.compile(r"(?:[\s,\x1a]|(?://|#).*)*"), 0, 1
    while match := gap.match(text, at):
        line += text.count("\n", at, match.end())
        if match.end() == len(text):
            return
        try:
            value, at = decoder.raw_decode(text, match.end())
        except (json.JSONDecodeError, RecursionError) as error:
            raise SwarmError(
                f"{file}, line {getattr(error, 'lineno', line)}: this is not JSON ({getattr(error, 'msg', error)})."
            ) from None
        for row in value if isinstance(value, list) else [value]:
            if not isinstance(row, dict):
                raise SwarmError(f'{file}, line {line}: a case is an object, such as {{"request": "..."}}.')
            yield line, row
        line += text.count("\n", match.end(), at)


def _csv_rows(text: str, file: Path) -> Iterator[Row]:
    separator, skip, header = _find_header(text, file)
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


def _find_header(text: str, file: Path) -> tuple[str, int, list[str]]:
    """The separator and row under which most cells name fields, the request or user too. Titles may stand above."""
    candidates = []
    for separator in ",;\t|":
        rows = csv.reader(io.StringIO(text[:100_000], newline=""), delimiter=separator, skipinitialspace=True)
        for index, cells in zip(range(_HEADER_WITHIN), rows, strict=False):
            fields = [NAMES.get(column_key(cell)) for cell in cells]
            if "request" in fields or "user" in fields:
                rank = ("request" in fields, len(set(fields) - {None}))
                candidates.append((rank, separator, index, [cell.strip() for cell in cells]))
    if not candidates:
        raise SwarmError(f"{file}: no header has a column named 'request'. The columns are: {', '.join(FIELDS)}.")
    _, separator, index, header = max(candidates, key=lambda candidate: candidate[0])
    if twice := {name for name in header if column_key(name) in NAMES and header.count(name) > 1}:
        raise SwarmError(f"{file}: the header has {twice.pop()!r} twice. Remove one.")
    return separator, index, header
