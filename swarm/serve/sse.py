"""Server-sent events, on sse_starlette."""

import asyncio
from collections.abc import AsyncIterator

from sse_starlette import EventSourceResponse, ServerSentEvent

HEARTBEAT_SECONDS = 15  # proxies close a stream that stays silent, as one does during a long tool call
_MOST_UNSENT = 64  # events, past which they wait for the client


def event_stream(events: AsyncIterator[bytes], grace: float) -> EventSourceResponse:
    """A response of these encoded events. A shutdown leaves it open for `grace` seconds.

    Events come in bursts, and to send one costs more than to make it. So those that are ready go out together.
    """
    unsent: asyncio.Queue[bytes | None] = asyncio.Queue(_MOST_UNSENT)

    async def make() -> None:
        async for event in events:
            await unsent.put(event)
        await unsent.put(None)

    async def bursts() -> AsyncIterator[bytes]:
        while burst := await unsent.get():
            rest = [unsent.get_nowait() for _ in range(unsent.qsize())]
            yield b"".join(filter(None, [burst, *rest]))
            if None in rest:
                return

    return EventSourceResponse(
        bursts(), data_sender_callable=make, ping=HEARTBEAT_SECONDS, sep="\n", shutdown_grace_period=grace
    )


def encoded(line: str, name: str | None = None) -> bytes:
    """An event whose data is a line of JSON."""
    return ServerSentEvent(line, event=name, sep="\n").encode()
