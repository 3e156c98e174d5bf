"""Reading a remote peer's A2A card."""

import asyncio
import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Any
from urllib.parse import urlsplit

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
from swarm.records import data

_LONGEST_SECONDS = 5.0
_LONGEST = 200  # a path or a tenant
_OLD_PATH = "/.well-known/agent.json"  # before 0.3
_LEGACY = re.compile(r"0\.[23](\.|$)")  # 0.2 has the same methods
_OWN_NAMES = ("localhost", "127.0.0.1", "0.0.0.0", "::", "::1")
_CONNECTION = ("supportedInterfaces", "url", "preferredTransport", "protocolVersion", "additionalInterfaces")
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
    try:
        return await _at(remote, AGENT_CARD_WELL_KNOWN_PATH, via)
    except Trouble as trouble:
        if trouble.status == 404:
            with suppress(Trouble):
                return await _at(remote, _OLD_PATH, via)
        raise


async def _at(remote: Remote, path: str, via: Sequence[str]) -> AgentCard:
    headers = {VIA_HEADER: ",".join(via)} if via else {}
    async with opened(remote, RemoteCard(), limits.PEER_CARD_BYTES, headers) as link:
        try:
            response = await link.http.get(remote.url.rstrip("/") + path)
            given = msgspec.json.decode(data.clean_json(link.scrubbed(response.text).encode()), type=dict[str, Any])
            return parse_agent_card(_needed(given))
        except (msgspec.DecodeError, ParseError, RecursionError):
            raise _unusable("it is not an A2A card") from None
        except Exception as error:
            raise link.trouble(error) from None


def _needed(card: dict[str, Any]) -> dict[str, Any]:
    """A fault in its skills, or in anything else that is never read here, is no reason not to call it."""
    needed = {name: card[name] for name in _CONNECTION if card.get(name)}
    if isinstance(capabilities := card.get("capabilities"), dict):
        needed["capabilities"] = {"extensions": capabilities.get("extensions")}
    return needed


def _understood(remote: Remote, card: AgentCard) -> RemoteCard:
    known = _endpoint(remote, card)
    extensions = {extension.uri: extension for extension in card.capabilities.extensions}
    if EXTENSION in extensions and not known.legacy:
        try:
            offer = msgspec.convert(MessageToDict(extensions[EXTENSION].params), Offer)
        except (msgspec.ValidationError, ValueError) as error:
            raise _unusable(f"its parameters of {EXTENSION} are wrong ({error})") from None
        return replace(known, contract=True, tools=offer.tools, open=not offer.complete, scripted=offer.scripted)
    if any(extension.required for extension in extensions.values()):
        raise _unusable("it requires an extension that this release does not have")
    tools = tuple(PeerTool(name=effect, effect=effect, arguments=(ANY,)) for effect in remote.effects or ())
    return replace(known, tools=tools, open=remote.effects is None, cost=remote.cost)


def _endpoint(remote: Remote, card: AgentCard) -> RemoteCard:
    """Behind a proxy, a card often names another host than the one that serves it. The given address is used then."""
    offered = [
        each for each in card.supported_interfaces if each.protocol_binding.upper().replace("-", "") == "JSONRPC"
    ]
    current = [each for each in offered if each.protocol_version.partition(".")[0] == "1"]
    interfaces = current or [each for each in offered if _LEGACY.match(each.protocol_version)]
    if not interfaces:
        raise _unusable("it offers no JSON-RPC interface of A2A 1.0 or 0.3")
    below = ((each, path) for each in interfaces if (path := _below(remote.url, each.url)) is not None)
    chosen, path = next(below, (interfaces[0], "/"))
    if len(chosen.tenant) > _LONGEST:
        raise _unusable("its tenant is too long")
    return RemoteCard(path=path[1:], bare=not path, tenant=chosen.tenant, legacy=not current)


def _below(address: str, named: str) -> str | None:
    """What a card's URL adds to the address. A server may not know its own name, or that TLS ends in front of it."""
    given = urlsplit(address)
    try:
        parts = urlsplit(named)
        is_itself = parts.hostname in _OWN_NAMES and parts.port == given.port
    except ValueError:
        return None
    base = given.path.rstrip("/")
    is_here = parts.netloc in ("", given.netloc) or is_itself
    if not (is_here and parts.path.startswith(base)) or parts.query:
        return None
    path = parts.path.removeprefix(base)
    is_sound = path.startswith("/") and len(path) <= _LONGEST and _PATH.fullmatch(path[1:])
    return path if is_sound or not path else None


def _unusable(why: str) -> Trouble:
    return Trouble(why, sent=False, passing=False)
