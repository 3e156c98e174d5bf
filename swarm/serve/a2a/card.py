"""The team's A2A card."""

import hashlib
import os
import re
from importlib.metadata import version

import msgspec
from a2a.server.request_handlers.response_helpers import agent_card_to_dict
from a2a.types import (
    AgentCapabilities,
    AgentCard,
    AgentExtension,
    AgentInterface,
    AgentSkill,
    HTTPAuthSecurityScheme,
    SecurityRequirement,
    SecurityScheme,
    StringList,
)
from a2a.utils.constants import AGENT_CARD_WELL_KNOWN_PATH
from starlette.requests import Request
from starlette.responses import JSONResponse, Response

from swarm.calling.user_call import call_user
from swarm.core import limits
from swarm.core.contract import subjects
from swarm.core.remote_wire import EXTENSION, VIA_HEADER, Offer, PeerTool
from swarm.engine.perform.remote import remote_cards
from swarm.serve.callers import Caller
from swarm.serve.runs import Runs
from swarm_contracts.words import MEDIA_TYPES

PATH = AGENT_CARD_WELL_KNOWN_PATH
_SERVER_ID = re.compile(r"[0-9a-f]{16}")


class Card:
    """Anyone may read it. Only a caller that is a peer is told of the team's tools."""

    def __init__(self, runs: Runs) -> None:
        self._runs = runs
        self._id = os.urandom(8).hex()
        self._version = version("peer-swarm")

    async def respond(self, request: Request) -> Response:
        offer = await self._offer(request) if await self._is_peer(request) else Offer()
        url = self._runs.settings.url or str(request.url.replace(query="")).removesuffix(PATH)
        response = JSONResponse(agent_card_to_dict(self._card(url.rstrip("/") + "/", offer)))
        tag = f'"{hashlib.sha256(response.body).hexdigest()[:32]}"'
        headers = {
            "Cache-Control": f"private, max-age={limits.PEER_CARD_SECONDS}",
            "ETag": tag,
            "Vary": "Authorization",
        }
        if request.headers.get("if-none-match") == tag:
            return Response(status_code=304, headers=headers)
        response.headers.update(headers)
        return response

    async def _is_peer(self, request: Request) -> bool:
        authenticate = self._runs.settings.authenticate
        if authenticate is None:
            return True
        caller = await call_user(authenticate, request)
        return isinstance(caller, Caller) and caller.peer

    async def _offer(self, request: Request) -> Offer:
        """It takes the cards of the team's own remote peers, and those may be waiting for this one."""
        via = _SERVER_ID.findall(request.headers.get(VIA_HEADER, ""))
        team = self._runs.team.compiled
        is_circle = self._id in via  # what lies further round is on the card that this server is writing already
        if not is_circle and len(via) < limits.PEER_DEPTH:
            team = await remote_cards.informed(team, via=[*via, self._id])
        roster = team.roster
        tools = (
            PeerTool(name=name, effect=card.effect, arguments=card.arguments, undeclared=roster.is_undeclared(card))
            for name, card in subjects.tools(roster)
        )
        complete = is_circle or not subjects.is_open(roster)
        return Offer(tools=tuple(dict.fromkeys(tools)), complete=complete, scripted=roster.scripted)

    def _card(self, url: str, offer: Offer) -> AgentCard:
        team = self._runs.team
        description = "; ".join(filter(None, (agent.description for agent in team.agents))) or f"The team {team.name}"
        extension = AgentExtension(uri=EXTENSION, description="Constraints and a budget that hold across teams")
        extension.params.update(msgspec.json.decode(msgspec.json.encode(offer)))
        examples = self._runs.settings.examples
        card = AgentCard(
            name=team.name,
            description=description,
            version=self._version,
            supported_interfaces=[
                AgentInterface(url=url, protocol_binding="JSONRPC", protocol_version=each) for each in ("1.0", "0.3")
            ],
            capabilities=AgentCapabilities(streaming=True, push_notifications=False, extensions=[extension]),
            default_input_modes=["text/plain", "application/json", *MEDIA_TYPES],
            default_output_modes=["text/plain", "application/json"],
            skills=[AgentSkill(id="team", name=team.name, description=description, tags=["team"], examples=examples)],
        )
        if self._runs.settings.authenticate:
            scheme = SecurityScheme(http_auth_security_scheme=HTTPAuthSecurityScheme(scheme="Bearer"))
            card.security_schemes["bearer"].CopyFrom(scheme)
            card.security_requirements.append(SecurityRequirement(schemes={"bearer": StringList()}))
        return card
