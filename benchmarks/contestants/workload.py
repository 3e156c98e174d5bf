"""What every contestant is given: the ring, and the tools of the scenes.

An empty hop is one reply, which hands off. A working hop is three: a read, a write, and then the handoff.
"""

import asyncio
from collections.abc import Iterator
from contextvars import ContextVar
from dataclasses import dataclass, field

NAMES = [f"agent_{number}" for number in range(4)]
NEXT = dict(zip(NAMES, NAMES[1:] + NAMES[:1], strict=True))
INSTRUCTION = "Hand the task to the next agent."
TASK = "go"
HANDOFF = "handoff"  # each framework has its own name for this tool
WORK = ("read_order", "refund_order")


@dataclass
class Move:
    """One reply of the scripted model."""

    id: str
    tool: str
    arguments: dict

    def spelt(self, handoff, **arguments):
        """The name and arguments of the call, in a framework whose handoff is spelt as given."""
        if self.tool == HANDOFF:
            return handoff, arguments
        return self.tool, self.arguments


@dataclass
class _Script:
    """One run's progress, kept apart so that the scripted model need not read the history."""

    moves: Iterator[Move]
    latency: float
    ran: list = field(default_factory=list)


_script = ContextVar("script")


def _moves(hops, work):
    for hop in range(hops):
        for tool in work:
            yield Move(f"call_{tool}_{hop}", tool, {"key": f"K{hop}"})
        yield Move(f"call_{hop}", HANDOFF, {})


async def model_call(*, may_move=True):
    """Play one model call: the next move, or None to answer "done"."""
    if latency := _script.get().latency:
        await asyncio.sleep(latency)
    return next_move() if may_move else None


def next_move():
    return next(_script.get().moves, None)


async def checked(run, hops, latency=0, working=False):
    """A run returns the handoffs that its framework recorded, and its answer. Every read and write must have run."""
    work = WORK if working else ()
    script = _Script(_moves(hops, work), latency)
    _script.set(script)
    outcome = await run()
    assert outcome == (hops, "done"), outcome
    assert script.ran == [(tool, f"K{hop}") for hop in range(hops) for tool in work], script.ran


async def read_order(key: str) -> dict:
    """Look up an order."""
    _script.get().ran.append(("read_order", key))
    return {"order_id": key, "item": "kettle", "status": "delivered", "total": 39.9}


async def refund_order(key: str) -> str:
    """Refund an order."""
    _script.get().ran.append(("refund_order", key))
    return f"refunded {key}"


def ring_members(working):
    """Each agent's name, instructions, tools and peers. The email is never sent: it is there to be forbidden."""
    tools = [read_order, refund_order, send_email] if working else [lookup]
    return [(name, INSTRUCTION, tools, [to]) for name, to in NEXT.items()]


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
