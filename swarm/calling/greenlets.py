"""Running event loops side by side under gevent.

gevent makes each thread a greenlet, and all of them share one real thread. But asyncio notes its running loop by the
real thread, so a second request would find the first one's loop in its way. Here that note follows the greenlet, as
gevent has `threading.local` do.
"""

import asyncio
import sys
from collections.abc import Callable
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary, WeakSet

_hubs: WeakSet[Any] = WeakSet()  # gevent's schedulers whose switches are followed; each real thread has one


class _Running(NamedTuple):
    loop: asyncio.AbstractEventLoop
    task: asyncio.Task[Any] | None
    hooks: Any  # by which the loop closes its async generators


def are_threads() -> bool:
    monkey = sys.modules.get("gevent.monkey")
    return bool(monkey and monkey.is_module_patched("threading"))


def give_each_its_loop() -> None:
    """It does nothing without gevent, or a second time."""
    if not are_threads():
        return
    hub = sys.modules["gevent"].get_hub()
    if hub not in _hubs:
        _hubs.add(hub)
        greenlet = sys.modules["greenlet"]
        greenlet.settrace(_following(hub, greenlet.gettrace()))


def _following(hub: object, earlier: Callable[[str, Any], None] | None) -> Callable[[str, Any], None]:
    """Only gevent's switches go through its hub. SQLAlchemy's, for one, are within a task, and must keep its loop."""
    put_by: WeakKeyDictionary[Any, _Running] = WeakKeyDictionary()

    def on_switch(event: str, greenlets: Any) -> None:
        origin, target = greenlets
        if target is hub and (loop := asyncio._get_running_loop()):
            running = put_by[origin] = _Running(loop, asyncio.current_task(loop), sys.get_asyncgen_hooks())
            if running.task:
                asyncio._leave_task(loop, running.task)
            asyncio._set_running_loop(None)
            sys.set_asyncgen_hooks(None, None)
        elif origin is hub and target in put_by:
            running = put_by.pop(target)
            asyncio._set_running_loop(running.loop)
            sys.set_asyncgen_hooks(*running.hooks)
            if running.task:
                asyncio._enter_task(running.loop, running.task)
        if earlier:
            earlier(event, greenlets)

    return on_switch
