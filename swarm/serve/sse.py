"""Server-sent events."""

import asyncio
from collections.abc import AsyncIterator

from starlette.responses import StreamingResponse

HEARTBEAT_SECONDS = 15.0  # proxies close a stream that stays silent, as one does during a long tool call
_HEADERS = {"Cache-Control": "no-store", "X-Accel-Buffering": "no"}


def event_stream(lines: AsyncIterator[str]) -> StreamingResponse:
    """A response with one event for each of these lines of JSON."""
    return StreamingResponse(_framed(lines), media_type="text/event-stream", headers=_HEADERS)


async def _framed(lines: AsyncIterator[str]) -> AsyncIterator[str]:
    while True:
        coming = asyncio.ensure_future(anext(lines, None))
        try:
            while not (await asyncio.wait([coming], timeout=HEARTBEAT_SECONDS))[0]:
                yield ": still here\n\n"
        finally:
            coming.cancel()
        line = coming.result()
        if line is None:
            return
        yield f"data: {line}\n\n"
