"""What the application has decided about its server."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import InitVar, dataclass, fields
from urllib.parse import urlsplit

from swarm.core.events import Pending
from swarm.definitions.remote import is_address
from swarm.serve.callers import Authenticate, Caller, bearer
from swarm.serve.waiting import OnWaiting
from swarm.sessions.options import checked_budget
from swarm_budgets import Budget, Cap, SwarmError

MayApprove = Callable[[Caller, Pending], bool | Awaitable[bool]]

_LAST_WORDS_SECONDS = 5


@dataclass(frozen=True, kw_only=True)
class Limits:
    """What one process takes on. docs/serving.md says what happens past each."""

    body_bytes: int = 4_000_000
    body_seconds: float = 30
    runs: int = 1_000
    runs_per_caller: int = 250
    requests_per_caller: int = 1_000  # open at once, as streams are
    shutdown_seconds: float = 20
    memory_seconds: float = 86_400  # for which a team without a store keeps an idle conversation

    def __post_init__(self) -> None:
        for field in fields(self):
            value = getattr(self, field.name)
            if type(value) not in (int, float) or not value >= 0:
                raise SwarmError(f"Limits({field.name}={value!r}): give a number, zero or more.")

    @property
    def stream_seconds(self) -> float:
        """How long a shutdown leaves streams open: until their runs have ended, and they have said so."""
        return self.shutdown_seconds + _LAST_WORDS_SECONDS


def only_operators(caller: Caller, pending: Pending) -> bool:
    """Who may approve, unless the application says otherwise."""
    return caller.operator


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Settings:
    """The arguments of `app`, checked. With no `authenticate`, the server answers only its own machine."""

    # The short way to give `authenticate`. They are not kept.
    token: InitVar[str | None] = None
    peer: InitVar[bool] = False
    operator_token: InitVar[str | None] = None

    authenticate: Authenticate | None = None
    may_approve: MayApprove = only_operators
    on_waiting: OnWaiting | None = None
    budget: Budget | None = None
    conversation_budget: Cap | None = None
    origins: Sequence[str] = ()
    hosts: Sequence[str] = ()
    reveal: Sequence[str] = ()
    reveal_state: Sequence[str] = ()
    examples: Sequence[str] = ()
    url: str | None = None
    limits: Limits = Limits()

    def __post_init__(self, token: str | None, peer: bool, operator_token: str | None) -> None:
        if not isinstance(peer, bool) or (peer and token is None):
            raise SwarmError("peer=True makes the holders of token= peers. With authenticate=, use Caller(peer=True).")
        if token is not None or operator_token is not None:
            self._know(token, peer, operator_token)
        self._check()

    def _know(self, token: str | None, peer: bool, operator_token: str | None) -> None:
        if self.authenticate is not None:
            raise SwarmError("Give either tokens or authenticate=. For many tokens, use authenticate=bearer({...}).")
        if token == operator_token:
            raise SwarmError("The token and the operator's token are the same, so every caller could approve. Use two.")
        callers = {token: Caller("client", peer=peer), operator_token: Caller("operator", operator=True, peer=True)}
        object.__setattr__(self, "authenticate", bearer({key: who for key, who in callers.items() if key is not None}))

    def _check(self) -> None:
        if self.authenticate is not None and not callable(self.authenticate):
            raise SwarmError("authenticate= takes a function of the request, which returns a Caller or None.")
        if not callable(self.may_approve):
            raise SwarmError(f"may_approve={self.may_approve!r}: give a function of the Caller and the Pending.")
        if self.on_waiting is not None and not callable(self.on_waiting):
            raise SwarmError(f"on_waiting={self.on_waiting!r}: give a function of the run's Result.")
        checked_budget(self.budget)
        checked_budget(self.conversation_budget)
        for name in ("origins", "hosts", "reveal", "reveal_state", "examples"):
            if isinstance(given := getattr(self, name), str):
                raise SwarmError(f"{name}={given!r}: give a list, such as [{given!r}].")
        for origin in self.origins:
            parts = urlsplit(origin)
            if not parts.netloc or "*" in origin or origin != f"{parts.scheme}://{parts.netloc}".lower():
                raise SwarmError(f"{origin!r} is not an origin. Write one like 'https://shop.example', with no path.")
        if self.url is not None and not is_address(self.url):
            raise SwarmError(
                "url=: give the address at which others reach the team, such as 'https://shop.example/a2a'."
            )
