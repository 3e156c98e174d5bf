"""Who can read what we write, and what an error says of a store's address."""

import os
import stat
import traceback
from pathlib import Path

import pytest
from pydantic import PostgresDsn

from swarm import SwarmError
from swarm.cli import main
from swarm.stores import open_store
from tests.kit import scripted

ADDRESSES = [
    "host=127.0.0.1 dbname=shop password=hunter2",
    "password = hunter2 host=/tmp",
    "Host=127.0.0.1;Password=hunter2",
    "app:hunter2@127.0.0.1/shop",
    "password=hunter2 options=x://y",
    "mysql://app:hunter2@127.0.0.1/shop",
    "postgresql://app:a@hunter2@127.0.0.1:1/shop",
    "postgresql://127.0.0.1:1/hunter2@127.0.0.1/shop",
    "$DATABASE_URL",
    "",
]
OBJECTS = [Path("postgresql://app:hunter2@127.0.0.1/shop"), PostgresDsn("postgresql://app:hunter2@127.0.0.1/shop")]


@pytest.fixture(autouse=True)
def open_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    before = os.umask(0)
    yield
    os.umask(before)


def modes():
    return {str(file): stat.S_IMODE(file.stat().st_mode) for file in Path().rglob("*") if file.is_file()}


def test_a_store_a_trace_and_its_page_are_their_owners_alone():
    team = scripted(["Noted."], store="runs.db")
    Path("old.jsonl").touch(0o644)
    trace = team.run_sync("My passport is X1.").trace
    trace.save("new.jsonl")
    trace.save("old.jsonl")
    assert main(["trace", "new.jsonl", "--html", "page.html"]) == 0
    files = ["runs.db", "runs.db-wal", "runs.db-shm", "new.jsonl", "old.jsonl", "page.html"]
    assert modes() == dict.fromkeys(files, 0o600)


def test_the_files_of_a_comparison_are_their_owners_alone():
    Path("cases.jsonl").write_text('{"id": "1", "text": "Where is order 1043?"}\n')
    assert main(["bench", "swarm.demo:stand_in_team", "cases.jsonl", "--out", "out"]) == 0
    written = {name: mode for name, mode in modes().items() if name != "cases.jsonl"}
    assert ({Path(name).suffix for name in written}, set(written.values())) == (
        {".json", ".jsonl", ".csv", ".html"},
        {0o600},
    )


@pytest.mark.parametrize(("before", "after"), [(0o644, 0o600), (0o664, 0o660), (0o660, 0o660), (0o640, 0o640)])
def test_an_older_store_is_closed_to_all_but_a_group_that_was_chosen(before, after):
    older = scripted(["Noted."], store="runs.db")
    older.run_sync("Hello", run_id="r")
    for file in modes():
        os.chmod(file, before)
    assert [run.run_id for run in open_store("runs.db").runs()] == ["r"]
    assert set(modes().values()) == {after}


@pytest.mark.parametrize("address", [*ADDRESSES, *OBJECTS])
def test_an_address_that_cannot_be_used_is_neither_a_file_nor_repeated(address):
    with pytest.raises(SwarmError, match="postgresql://") as raised:
        scripted(["Hello."], store=address).run_sync("Hello")
    assert ("hunter2" in "".join(traceback.format_exception(raised.value)), modes()) == (False, {})


@pytest.mark.parametrize("address", ADDRESSES[:-2])
@pytest.mark.parametrize("command", [["runs", "--store"], ["conversations", "--store"], ["trace"]])
def test_a_command_does_not_repeat_an_address(command, address, capsys):
    assert main([*command, address]) == 2
    assert "hunter2" not in "".join(capsys.readouterr())


def test_a_file_that_is_named_like_an_address_opens_by_its_path(tmp_path):
    assert scripted(["Hello."], store=tmp_path / "env=prod.db").run_sync("Hello").answer == "Hello."
    assert "env=prod.db" in modes()
