"""A team as plain data: all that planning needs to know, and nothing that it could call."""

from collections.abc import Iterator
from decimal import Decimal
from functools import cached_property
from typing import Any, Literal

from msgspec import Struct
from msgspec.structs import replace

from swarm.core import prompts
from swarm.core.formats import Planned
from swarm.core.remote_wire import PeerTool
from swarm_budgets import Cap, Price
from swarm_contracts import Constraint

Place = tuple[str, ...]  # the way to a nested team: an agent and its tool, for each level. Empty for the run's own.


class Card(Struct, frozen=True, omit_defaults=True, kw_only=True):
    """A part of the roster."""


class ModelCard(Card, frozen=True, kw_only=True):
    name: str
    provider: str = ""
    price: Price | None = None
    max_output: int = 4096
    min_output: int = 64  # a smaller cap would buy nothing of use
    hidden: int = 0  # tokens that the server may add to a request
    counts: bool = False
    takes_pdf: bool = True
    compact_results: bool = False  # it is sent its own tools' results as a briefing shows them, and not as JSON
    scripted: bool = False  # its figures show what the framework costs, not how well a model reasons
    fixed: bool = False  # it is a list of replies, and has none for a call that its author did not foresee
    retries: int = 2


class Fresh(Struct, frozen=True):
    """A tool's need for a result of the tool `name`, read at most `seconds` ago, and about the same subject.

    `about` maps each of that tool's arguments which names the subject to this tool's. By default, those they share.
    """

    name: str
    seconds: float
    about: dict[str, str] | None = None


def are_plain(arguments: dict[str, Any], kinds: dict[str, str]) -> bool:
    """Whether these are exactly the arguments named, each of its very type, so that validation would change nothing."""
    if len(arguments) != len(kinds):
        return False
    for name, value in arguments.items():  # noqa: SIM110, since a generator takes three times as long
        if type(value).__name__ != kinds.get(name):
            return False
    return True


class ToolCard(Card, frozen=True, kw_only=True, dict=True):
    effect: str | None = None
    read_only: bool = False
    description: str = ""  # for the intake, of a tool that may write
    choices: dict[str, tuple[str, ...]] = {}  # and the values of each argument that has a closed list
    checked: bool = False  # user code has a say before it runs
    plain: dict[str, str] | None = None  # of a write in which it has none: the Python type of each argument
    key: str | None = None  # and the argument that tells its writes apart
    approval: bool = False
    expires: float | None = None
    confirms: bool = False
    undoes: bool = False
    repeatable: bool = False
    presumed: bool = False  # it may be a read, so it can run again once another write has come between
    takes_context: bool = False
    arguments: tuple[str, ...] = ()  # the names, paths and derived values that a constraint can name
    final: bool = False  # its result is the answer
    volatile: bool = False  # its check looks at the world, so it is made only when the call's turn has come
    cost: Decimal = Decimal(0)
    private: bool = False
    requires: tuple[Fresh, ...] = ()
    retries: int = 2
    team: Cap | None = None  # for a nested team, the most that it may draw
    roster: "Roster | None" = None  # and that team

    @cached_property
    def may_write(self) -> bool:
        """A tool that declares nothing may do anything. The tools of a nested team answer for themselves."""
        return bool(self.effect) or not (self.read_only or self.roster)


class JoinCard(Card, frozen=True, kw_only=True):
    quorum: int | None = None
    seconds: float | None = None
    retries: int = 0
    priority: tuple[str, ...] = ()
    reviewer: str | None = None
    rounds: int = 0
    reads: bool = True  # the branches' reads are merged too
    arbiter: Literal["code", "person"] | None = None


class RemoteCard(Card, frozen=True, kw_only=True):
    """A peer in another process, as its A2A card and the team's own word describe it."""

    problem: str | None = None  # why its card could not be read
    contract: bool = False  # it takes a contract and a grant; otherwise it is a plain A2A agent
    tools: tuple[PeerTool, ...] = ()
    open: bool = False  # it may have effects beyond those of these tools
    cost: Decimal | None = None  # of one call of a plain agent
    scripted: bool = False
    path: str = ""  # of its endpoint, below its address
    bare: bool = False  # its endpoint is its address, with no slash after it
    tenant: str = ""
    legacy: bool = False  # it speaks A2A 0.3

    @property
    def effects(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(tool.effect for tool in self.tools if tool.effect))

    @property
    def can_write(self) -> bool:
        return self.open or any(tool.effect or tool.undeclared for tool in self.tools)


class Seat(Card, frozen=True, kw_only=True):
    """One agent."""

    description: str = ""
    tools: dict[str, ToolCard] = {}
    peers: tuple[str, ...] = ()
    gated: tuple[str, ...] = ()  # transfers and delegations to these need user code's consent
    delegates: tuple[str, ...] = ()
    join: JoinCard = JoinCard()
    models: tuple[ModelCard, ...] = ()  # the first choice, then fallbacks
    code: bool = False  # a function or router moves first
    obeys: bool = False  # it is a Python agent, whose code may go by the constraints that it sees
    for_model: bool = False  # a function gets its replies from a model, so it is briefed and believed as a model is
    reads: bool = False  # its models are the intake for its own writes, since the team has none
    dynamic: bool = False  # its instructions come from a function
    conditional: bool = False  # some of its tools are on offer only at times
    typed: bool = False  # it has an output type of its own
    can_finish: bool = True
    sees: tuple[str, ...] | None = None
    cap: Cap | None = None
    queue: str | None = None
    remote: RemoteCard | None = None
    size: int = 0  # bytes of its instructions and tool schemas
    digest: str = ""  # of the same, and of its model's name


class Namesake(Struct, frozen=True, array_like=True):
    """Which of several tools of one name an agent has. `holder` is the place of its team, then its name."""

    holder: tuple[str, ...]
    number: int


class Roster(Card, frozen=True, kw_only=True, dict=True):
    """The whole team."""

    name: str
    entry: str
    seats: dict[str, Seat]
    format: int = 2  # that of the release that built it, whose decisions a replay has to make again
    revision: int = 0  # and that release's, from formats.py
    effects: tuple[str, ...] = ()
    constraints: tuple[Constraint, ...] = ()  # the team's own
    returns: str | int = "any"
    done_when: tuple[str, ...] = ()
    checks_input: bool = False
    checks_answer: bool = False
    guards_output: bool = False
    guards_results: bool = False
    recover: bool = False
    intake_code: bool = False
    readers: tuple[ModelCard, ...] = ()  # the intake's model, then its fallbacks
    reads_requests: bool = False  # the intake was named, so it reads even where this team is another's tool
    intake: ModelCard | None = None  # up to format 2, the model that read each message before any agent acted
    carry: Literal["contract", "transcript", "summary", "custom"] = "contract"
    room: int = 96_000
    wrap_up: bool = False
    restart: bool = False
    width: int = 8
    depth: int = 3
    supervised: bool = False
    namesakes: dict[str, tuple[Namesake, ...]] = {}
    sentences: dict[str, str] = {}

    def says(self, sentence: str, **blanks: str) -> str:
        """One of the runtime's sentences for the user, in the team's words if it has its own."""
        return self.sentences.get(sentence, prompts.SENTENCES[sentence]).format(**blanks)

    def in_words(self, tool: str) -> str:
        return self.sentences.get(prompts.TOOL_IN_WORDS + tool) or prompts.spoken(tool)

    @cached_property
    def old(self) -> Planned:
        return Planned(self.format, self.revision)

    @cached_property
    def scripted(self) -> bool:
        if any(card.scripted for card in self.remotes()):
            return True
        return any(card.scripted for team in self.teams() for seat in team.seats.values() for card in seat.models)

    def readers_for(self, agent: str) -> tuple[ModelCard, ...]:
        """The intake's models, for the writes of this agent."""
        if self.intake:
            return (self.intake,)
        if self.readers and (seat := self.seats.get(agent)) and seat.reads:
            return seat.models
        return self.readers

    def undeclared_tools(self) -> tuple[str, ...]:
        """Those of its nested teams too."""
        tools = (each for team in self.teams() for seat in team.seats.values() for each in seat.tools.items())
        return tuple(dict.fromkeys(name for name, card in tools if self.is_undeclared(card)))

    def is_undeclared(self, card: ToolCard) -> bool:
        """Whether a tool may write and does not say so."""
        return card.may_write and not card.effect and not self.old.takes_undeclared_tools_for_reads

    def teams(self) -> "Iterator[Roster]":
        """This team, and all that are nested in it."""
        yield self
        for seat in self.seats.values():
            for card in seat.tools.values():
                if card.roster:
                    yield from card.roster.teams()

    @cached_property
    def policy(self) -> tuple[Constraint, ...]:
        """Its own rules, and those of its nested teams, each of which binds only where that team works."""
        rules = list(self.constraints)
        for agent, seat in self.seats.items():
            for name, card in seat.tools.items():
                inner = card.roster.policy if card.roster else ()
                rules += (replace(rule, within=(agent, name, *rule.within)) for rule in inner)
        return tuple(rules)

    @cached_property
    def nests_teams(self) -> bool:
        return any(team is not self for team in self.teams())

    @cached_property
    def nests_rules(self) -> bool:
        return any(rule.within for rule in self.policy)

    @cached_property
    def reserved_names(self) -> frozenset[str]:
        """Those of the facts that only a tool can make."""
        names = {name for seat in self.seats.values() for name in seat.tools}
        for agent, seat in self.seats.items():
            names.update(f"{agent}/{tool.name}" for tool in (seat.remote.tools if seat.remote else ()))
        return frozenset(names)

    def remotes(self) -> Iterator[RemoteCard]:
        """Those of its nested teams too."""
        for team in self.teams():
            yield from (seat.remote for seat in team.seats.values() if seat.remote)

    def within(self, place: Place) -> "Roster":
        """A nested team. One that a changed team no longer has is empty."""
        if not place:
            return self
        agent, tool, *further = place
        inner = self.card(agent, tool).roster or Roster(name=tool, entry="", seats={})
        return inner.within(tuple(further))

    def same_tool(self, name: str, holder: tuple[str, ...], other: tuple[str, ...]) -> bool:
        """Whether two agents have the same tool of this name. In doubt they do, so that no write is made twice."""
        numbers = {each.number for each in self.namesakes.get(name, ()) if each.holder in (holder, other)}
        return len(numbers) < 2

    @cached_property
    def caps_spend(self) -> bool:
        """Whether any agent or nested team has a limit in dollars of its own."""
        seats = [seat for team in self.teams() for seat in team.seats.values()]
        caps = [cap for seat in seats for cap in (seat.cap, *(card.team for card in seat.tools.values()))]
        return any(cap and cap.spend is not None for cap in caps)

    @cached_property
    def withholds(self) -> bool:
        """Whether any fact is kept from any agent."""
        seats = self.seats.values()
        return any(seat.sees is not None or any(card.private for card in seat.tools.values()) for seat in seats)

    def card(self, agent: str, tool: str) -> ToolCard:
        """An agent's tool. One that a changed team no longer has can neither be read back nor undone."""
        try:
            return self.seats[agent].tools[tool]
        except KeyError:
            return ToolCard()
