"""Real processes, killed with SIGKILL, frozen, raced against each other and starved of disk."""

import os
import resource
import signal
import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress

import pytest

from swarm import RunBusy, Trace
from swarm.core.run.commands import CancelRun
from swarm.events import ModelFinished, ModelStarted, ToolStarted
from swarm.stores import rulings
from swarm.stores.sqlite import SqliteStore
from tests.kit import ROOT, wait_for
from tests.refund_team import lines
from tests.servers.processes import started
from tests.stores.driver import BUDGET, run


def driver(folder, *arguments, **options):
    command = [sys.executable, "-m", "tests.stores.driver", folder, *arguments]
    return started(command, cwd=ROOT, stdout=subprocess.PIPE, text=True, **options)


def resume_and_check(folder):
    before = SqliteStore(folder / "runs.db").load("r")
    result = run(folder)
    assert (result.status, lines(folder, "ledger"), lines(folder, "outbox")) == ("completed", ["r"], [])
    assert all(getattr(result.usage, name) <= getattr(BUDGET, name) for name in ("hops", "calls", "tokens", "spend"))
    assert result.trace.events[: len(before)] == before.events
    assert SqliteStore(folder / "runs.db").load("r") == result.trace
    return before, result


def test_kill_at_every_event_boundary_repeats_no_write_passes_no_limit_and_loses_no_event(tmp_path):
    whole = run(tmp_path)

    def kill_at(count):
        (folder := tmp_path / str(count)).mkdir()
        with driver(folder, count) as process:
            assert process.wait() == -signal.SIGKILL
        return resume_and_check(folder)

    with ThreadPoolExecutor(3) as pool:
        outcomes = list(pool.map(kill_at, range(1, len(whole.trace) + 1)))
    for count, (before, result) in enumerate(outcomes, 1):
        assert len(before) == count
        if isinstance(before[-1], ModelStarted):
            lost = next(event for event in result.trace.of(ModelFinished) if event.step == before[-1].step)
            assert (lost.charged, result.usage.calls) == (before[-1].reserved, whole.usage.calls + 1)
        else:  # a write that was journalled and never made is asked for once more
            is_unmade = isinstance(before[-1], ToolStarted) and before[-1].key and before[-1].mode == "run"
            assert result.usage.calls == whole.usage.calls + bool(is_unmade)


@pytest.mark.parametrize("place", ["read", "before the write", "after the write"])
def test_kill_inside_a_tool(tmp_path, place):
    with driver(tmp_path, env=os.environ | {"DIE_AT": place}) as process:
        assert process.wait() == -signal.SIGKILL
    assert [each.state for each in SqliteStore(tmp_path / "runs.db").runs()] == ["interrupted"]
    resume_and_check(tmp_path)


def test_eight_processes_race_for_one_run_and_one_wins(tmp_path):
    (hold := tmp_path / "hold read").touch()
    with ExitStack() as stack:
        processes = [stack.enter_context(driver(tmp_path)) for _ in range(8)]
        wait_for(lambda: sum(process.poll() is not None for process in processes) == 7)
        hold.unlink()
        words = sorted(process.stdout.read().split()[0] for process in processes)
    assert (words, lines(tmp_path, "ledger")) == (["RunBusy"] * 7 + ["completed"], ["r"])


def test_frozen_owner_loses_its_lease_and_is_fenced_off_when_it_wakes(tmp_path):
    (hold := tmp_path / "hold read").touch()
    with driver(tmp_path) as process:
        wait_for(lambda: list(tmp_path.glob("at read*")))
        with closing(sqlite3.connect(tmp_path / "runs.db", timeout=30)) as db:
            db.execute("BEGIN IMMEDIATE")  # so that it is not frozen in the middle of a transaction
            process.send_signal(signal.SIGSTOP)
            os.waitpid(process.pid, os.WUNTRACED)
        hold.unlink()

        def take_over():
            with suppress(RunBusy):
                return run(tmp_path)

        with pytest.raises(RunBusy):
            run(tmp_path)
        result = wait_for(take_over)
        process.send_signal(signal.SIGCONT)
        assert "taken over by another process" in process.stdout.read()
    assert (lines(tmp_path, "ledger"), SqliteStore(tmp_path / "runs.db").load("r")) == (["r"], result.trace)


def test_run_that_another_process_drives_can_be_cancelled(tmp_path):
    (tmp_path / "hold read").touch()
    with driver(tmp_path) as process:
        wait_for(lambda: list(tmp_path.glob("at read*")))
        trace = Trace(rulings.rule(SqliteStore(tmp_path / "runs.db"), "r", CancelRun()).events)
        assert (process.stdout.read(), trace.result().status) == ("cancelled\n", "cancelled")


def test_full_disk_gives_a_clear_error_and_the_run_resumes_afterwards(tmp_path):
    def limit_files():
        resource.setrlimit(resource.RLIMIT_FSIZE, (140_000, 140_000))  # room for the tables, and part of the run

    with driver(tmp_path, preexec_fn=limit_files) as process:
        assert "Free some space, then resume the run." in process.stdout.read()
    with closing(sqlite3.connect(tmp_path / "runs.db")) as db:
        assert db.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
    resume_and_check(tmp_path)
