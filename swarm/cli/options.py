"""The options that several commands share."""

from dataclasses import asdict, dataclass
from typing import Annotated, Any, cast

from cyclopts import Parameter

from swarm.sessions.queries import Filters
from swarm_budgets import Budget, SwarmError

Json = Annotated[bool, Parameter(help="Print JSON.")]
Rules = Annotated[
    list[str] | None,
    Parameter(help="A rule on arguments, such as 'refund.amount max=20'.", negative=(), json_list=False),
]
StoreAt = Annotated[str | None, Parameter(help="The store: a SQLite file, or a postgresql:// URL.")]
BaseUrl = Annotated[str | None, Parameter(help="Another server than the provider's default.")]
Rates = Annotated[str | None, Parameter(help="Dollars per million tokens in and out, as in 2.50,15.")]
# It stays text, so that no digit is lost to a float.
Dollars = Annotated[str | None, Parameter(converter=lambda _, tokens: tokens[0].value.removeprefix("$"))]
Address = Annotated[str | None, Parameter(help="The address of a Temporal server, such as localhost:7233.")]


@Parameter(name="*", group="Budget of a run ('none' lifts a limit)")
@dataclass
class Limits:
    hops: str | None = None
    calls: str | None = None
    tokens: str | None = None
    spend: Annotated[Dollars, Parameter(help="Dollars.")] = None
    seconds: str | None = None
    repeats: str | None = None

    def budget(self, **defaults: Any) -> Budget:
        limits = {name: _limit(name, given) for name, given in asdict(self).items() if given is not None}
        return Budget(**(defaults | limits))


@Parameter(name="*", group="Which runs")
@dataclass
class Which:
    team: Annotated[str | None, Parameter(help="The team's name.")] = None
    caller: Annotated[str | None, Parameter(help="Whom they were for.")] = None
    conversation: str | None = None
    status: Annotated[
        str | None,
        Parameter(name=["--status", "--state"], help="An outcome, or queued, running, interrupted or answered."),
    ] = None
    since: Annotated[str | None, Parameter(help="Begun in or after a month, day or time (UTC), as in 2026-03.")] = None
    until: Annotated[str | None, Parameter(help="Begun up to the end of this month or day.")] = None
    words: Annotated[str | None, Parameter(help="In the message, the answer or the caller's name; or an id.")] = None
    agent: Annotated[str | None, Parameter(help="In which this agent spent something.")] = None
    model: Annotated[str | None, Parameter(help="In which this model was called.")] = None
    needs_person: Annotated[bool, Parameter(help="That wait for a decision, or have an unknown write.")] = False
    cycles: Annotated[bool, Parameter(help="That spent money on a cycle.")] = False
    unfinished: Annotated[bool, Parameter(help="That stopped without completing or asking.")] = False

    def filters(self) -> Filters:
        return cast(Filters, {name: value for name, value in asdict(self).items() if name != "team"})


def _limit(name: str, given: str) -> Any:
    kind = {"spend": str, "seconds": float}.get(name, int)
    try:
        return None if given.casefold() == "none" else kind(given)
    except ValueError:
        raise SwarmError(f"--{name} {given}: give a number in plain digits, or 'none'.") from None
