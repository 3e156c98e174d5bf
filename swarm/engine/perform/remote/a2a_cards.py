"""Reading a remote peer's A2A card."""

import asyncio
import re
from collections.abc import Sequence

import msgspec
from a2a.client.card_resolver import parse_agent_card
from a2a.types import AgentCard
from a2a.utils.constants import AGENT_CARD_WELL_KNOWN_PATH
from google.protobuf.json_format import MessageToDict, ParseError
from msgspec.structs import replace

from swarm.core import limits
from swarm.core.contract.subjects import ANY
from swarm.core.remote_wire import EXTENSION, VIA_HEADER, Offer, PeerTool
from swarm.core.roster import RemoteCard
from swarm.definitions.remote import Remote
from swarm.engine.perform.remote.a2a_link import Trouble, opened

_LONGEST_SECONDS = 5.0
_PATH = re.compile(r"(?:[\w-][\w.-]*/?)?(?:(?<=/)[\w-][\w.-]*/?)*", re.ASCII)  # nothing that could lead upwards


async def read(remote: Remote, via: Sequence[str]) -> RemoteCard:
    """What the card says, or why it cannot be had. `via` are the servers that wait for it to write their own."""
    # Each server on the way gives up a little sooner than the one that waits for it.
    seconds = min(remote.timeout, _LONGEST_SECONDS) * 0.8 ** len(via)
    try:
        async with asyncio.timeout(seconds):
            return _understood(remote, await _fetched(remote, via))
    except TimeoutError:
        problem = f"no answer within {seconds:g} s"
    except Trouble as trouble:
        problem = str(trouble)
    return RemoteCard(problem=f"its card could not be read: {problem}", open=True)


async def _fetched(remote: Remote, via: Sequence[str]) -> AgentCard:
    headers = {VIA_HEADER: ",".join(via)} if via else {}
    async with opened(remote, "", limits.PEER_CARD_BYTES, headers) as link:
        try:
            response = await link.http.get(remote.url.rstrip("/") + AGENT_CARD_WELL_KNOWN_PATH)
            return parse_agent_card(msgspec.json.decode(link.scrubbed(response.text)))
        except (msgspec.DecodeError, ParseError, RecursionError):
            raise _unusable("it is not an A2A card") from None
        except Exception as error:
            raise link.trouble(error) from None


def _understood(remote: Remote, card: AgentCard) -> RemoteCard:
    known = RemoteCard(path=_path(remote, card))
    extensions = {extension.uri: extension for extension in card.capabilities.extensions}
    if EXTENSION in extensions:
        try:
            offer = msgspec.convert(MessageToDict(extensions[EXTENSION].params), Offer)
        except (msgspec.ValidationError, ValueError) as error:
            raise _unusable(f"its parameters of {EXTENSION} are wrong ({error})") from None
        return replace(known, contract=True, tools=offer.tools, open=not offer.complete, scripted=offer.scripted)
    if any(extension.required for extension in extensions.values()):
        raise _unusable("it requires an extension that this release does not have")
    tools = tuple(PeerTool(name=effect, effect=effect, arguments=(ANY,)) for effect in remote.effects or ())
    return replace(known, tools=tools, open=remote.effects is None, cost=remote.cost)


def _path(remote: Remote, card: AgentCard) -> str:
    """Behind a proxy, a card often names another host than the one that serves it. The given address is used then."""
    urls = [
        each.url
        for each in card.supported_interfaces
        if each.protocol_binding == "JSONRPC" and each.protocol_version.partition(".")[0] == "1"
    ]
    if not urls:
        raise _unusable("it offers no JSON-RPC interface of A2A 1.0")
    base = remote.url.rstrip("/") + "/"
    below = (url.removeprefix(base) for url in urls if url.startswith(base))
    return next((path for path in below if len(path) <= 200 and _PATH.fullmatch(path)), "")


def _unusable(why: str) -> Trouble:
    return Trouble(why, sent=False, passing=False)
