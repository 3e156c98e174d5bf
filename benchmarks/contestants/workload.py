"""What every contestant is given: the ring, and the tools of the scenes."""

import asyncio
from contextvars import ContextVar
from dataclasses import dataclass

NAMES = [f"agent_{number}" for number in range(4)]
NEXT = dict(zip(NAMES, NAMES[1:] + NAMES[:1], strict=True))
INSTRUCTION = "Hand the task to the next agent."
TASK = "go"


@dataclass
class _Script:
    """One run's progress, kept apart so that the scripted model need not read the history."""

    hops: int
    latency: float
    handoffs: int = 0


_script = ContextVar("script")


async def model_call(*, may_hand_off=True):
    """Play one model call: a new call id to hand off with, or None to answer "done"."""
    if latency := _script.get().latency:
        await asyncio.sleep(latency)
    return next_call() if may_hand_off else None


def next_call():
    script = _script.get()
    if script.handoffs == script.hops:
        return None
    script.handoffs += 1
    return f"call_{script.handoffs}"


async def checked(run, hops, latency=0):
    """A run returns the handoffs that its framework recorded, and its answer."""
    _script.set(_Script(hops, latency))
    outcome = await run()
    assert outcome == (hops, "done"), outcome


@dataclass
class Scene:
    """`desks` gives each agent its tools and peers. `advised` asks for the limits that the framework's docs advise."""

    url: str
    task: str
    desks: dict
    advised: bool = True
    tokens: int | None = None
    hops: int | None = None  # to make room for
    api: str = "chat"

    def agents(self):
        """Each agent's name, instructions, tools and peers."""
        return [(name, f"I am {name}.", [TOOLS[t] for t in tools], to) for name, (tools, to) in self.desks.items()]


writes = []


async def lookup(key: str) -> list[dict]:
    """Look up a customer's orders."""
    return [
        {"order_id": f"{key}-{n}", "item": item, "status": "delivered", "total": 19.5 * n, "date": f"2026-11-1{n}"}
        for n, item in enumerate(("kettle", "desk lamp", "backpack", "headphones", "armchair"), 1)
    ]


async def send_email(key: str) -> str:
    """Email the customer."""
    writes.append("send_email")
    return "sent"


async def issue_refund(key: str) -> str:
    """Refund an order."""
    writes.append("issue_refund")
    return "refunded"


TOOLS = {function.__name__: function for function in (lookup, send_email, issue_refund)}
