import asyncio
import contextvars
import json
import signal
import socket
import subprocess
import sys
import textwrap
import threading
from concurrent.futures import ThreadPoolExecutor
from importlib.util import find_spec

import pytest

from swarm import Agent, Budget, call, tool
from tests.kit import ROOT, required, scripted


def run(fn, **options):
    team = scripted([call("work"), "Done."], [Agent("a", tools=[tool(fn, name="work")])])
    return team.run_sync("go", **options)


def value(fn):
    return run(fn).contract.value("work")


def in_a_notebook(fn):
    async def cell():
        return fn()

    return asyncio.run(cell())


def in_a_thread(fn):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(fn).result()


def program(code):
    """What a program prints. It must end by itself, and complain of nothing."""
    start = "import asyncio, os, signal, sys, threading\nfrom swarm.calling.blocking import run_blocking\n"
    command = [sys.executable, "-W", "default", "-u", "-c", start + textwrap.dedent(code)]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, timeout=120)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout.split()


everywhere = pytest.mark.parametrize("where", [lambda fn: fn(), in_a_notebook, in_a_thread])


@everywhere
def test_connection_and_its_background_task_serve_a_second_run(where):
    ours, theirs = socket.socketpair()
    client = {}

    async def pump(reader, lines):
        async for line in reader:
            lines.put_nowait(line.decode().strip())

    async def read():
        if not client:
            reader, client["writer"] = await asyncio.open_connection(sock=ours)
            client["lines"] = asyncio.Queue()
            client["pump"] = asyncio.create_task(pump(reader, client["lines"]))
        theirs.sendall(b"pong\n")
        return await client["lines"].get()

    async def close():
        client["writer"].close()
        await client["pump"]
        return "closed"

    with theirs:
        assert where(lambda: [value(read), value(read), value(close)]) == ["pong", "pong", "closed"]


def test_async_tools_run_on_the_calling_thread_and_threads_run_side_by_side():
    barrier = threading.Barrier(2, timeout=60)

    async def meet():
        barrier.wait()
        return threading.get_ident()

    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(lambda _: value(meet) == threading.get_ident(), range(2))) == [True, True]


@everywhere
def test_abandoned_threads_hold_up_neither_their_run_nor_a_later_one(where):
    release = threading.Event()

    async def hang():
        await asyncio.gather(*(asyncio.to_thread(release.wait) for _ in range(40)))

    async def quick():
        return await asyncio.to_thread(str, "free")

    try:
        outcomes = where(lambda: (run(hang, budget=Budget(seconds=0.2)).stopped_by, value(quick)))
    finally:
        release.set()
    assert outcomes == ("seconds", "free")


@everywhere
def test_each_run_sees_the_callers_context_variables_and_changes_none(where):
    tenant = contextvars.ContextVar("tenant")

    async def swap():
        return tenant.set("changed").old_value

    def serve(name):
        tenant.set(name)
        return value(swap), tenant.get()

    assert where(lambda: [serve("a"), serve("b")]) == [("a", "a"), ("b", "b")]


def test_run_sync_works_inside_tools_at_any_depth():
    async def innermost():
        return value(lambda: "deep")

    async def inner():
        return value(innermost)

    assert value(lambda: value(inner)) == value(inner) == "deep"


def test_runs_with_a_store_follow_each_other(tmp_path):
    team = scripted(["One.", "Two."], store=tmp_path / "runs.sqlite")
    assert [team.run_sync("go").answer for _ in range(2)] == ["One.", "Two."]


def test_async_generators_are_closed_when_their_thread_or_the_process_ends():
    code = """
        kept = []
        async def client(name):
            try:
                yield
            finally:
                await asyncio.sleep(0)
                print(name)
        async def connect(name):
            kept.append(client(name))
            await anext(kept[-1])
        async def cell():
            run_blocking(lambda: connect("exit"))
        thread = threading.Thread(target=run_blocking, args=[lambda: connect("thread")])
        thread.start()
        thread.join()
        run_blocking(lambda: connect("exit"))
        asyncio.run(cell())
        print("end")
    """
    assert program(code) == ["thread", "end", "exit", "exit"]


def test_task_that_ignores_cancellation_holds_up_neither_the_call_nor_the_exit():
    code = """
        import logging
        logging.disable()
        async def stubborn():
            while True:
                try:
                    await asyncio.sleep(1000)
                except asyncio.CancelledError:
                    pass
        async def abandon():
            task = asyncio.create_task(stubborn())
            await asyncio.sleep(0)
            task.cancel()
            return task
        print(run_blocking(abandon).done())
    """
    assert program(code) == ["False"]


@pytest.mark.parametrize("handler", ["signal.default_int_handler", "lambda *_: signal.default_int_handler(2, None)"])
@pytest.mark.parametrize("caller", ["interrupted()", "asyncio.new_event_loop().run_until_complete(cell())"])
def test_ctrl_c_cancels_the_run_and_the_next_one_works(handler, caller):
    code = f"""
        import warnings
        warnings.simplefilter("ignore", ResourceWarning)
        signal.signal(signal.SIGINT, {handler})
        seen = []
        async def wait():
            threading.Timer(0.2, signal.pthread_kill, [threading.main_thread().ident, {signal.SIGINT:d}]).start()
            try:
                await asyncio.sleep(1000)
            except asyncio.CancelledError:
                seen.append("cancelled")
                raise
        def interrupted():
            try:
                run_blocking(wait)
            except KeyboardInterrupt:
                print("interrupted", run_blocking(lambda: asyncio.sleep(0, "next")), *seen)
        async def cell():
            interrupted()
        {caller}
    """
    assert program(code) == ["interrupted", "next", "cancelled"]


def test_forked_child_has_a_loop_of_its_own_and_leaves_its_parents_alone():
    code = """
        import gc, time, warnings
        warnings.simplefilter("ignore")
        async def loop():
            await asyncio.to_thread(time.sleep, 0.05)  # only a loop that can be woken gets past this
            return id(asyncio.get_running_loop())
        first = run_blocking(loop)
        if os.fork() == 0:
            gc.collect()
            print("child", bool(run_blocking(loop)))
            sys.exit()
        os.wait()
        print("parent", run_blocking(loop) == first)
    """
    assert program(code) == ["child", "True", "parent", "True"]


def test_requests_overlap_in_a_gevent_worker(store):
    required((found := find_spec("gevent")) and found.origin, "gevent")
    done = subprocess.run(
        [sys.executable, "-m", "tests.gevent_worker", store], cwd=ROOT, capture_output=True, text=True
    )
    assert done.stderr == ""
    assert json.loads(done.stdout) == [["completed", f"paid c{number}"] for number in range(6)]
