"""The options that several commands share."""

from dataclasses import asdict, dataclass
from typing import Annotated, Any

from cyclopts import Parameter

from swarm_budgets import Budget, SwarmError

Json = Annotated[bool, Parameter(help="Print JSON.")]
Rules = Annotated[
    list[str] | None,
    Parameter(help="A rule on arguments, such as 'refund.amount max=20'.", negative=(), json_list=False),
]
StoreAt = Annotated[str | None, Parameter(help="The store: a SQLite file, or a postgresql:// URL.")]
Address = Annotated[str | None, Parameter(help="The address of a Temporal server, such as localhost:7233.")]


@Parameter(name="*", group="Budget of a run ('none' lifts a limit)")
@dataclass
class Limits:
    hops: str | None = None
    calls: str | None = None
    tokens: str | None = None
    spend: Annotated[str | None, Parameter(help="Dollars.")] = None
    seconds: str | None = None
    repeats: str | None = None

    def budget(self, **defaults: Any) -> Budget:
        limits = dict(defaults)
        for name, given in asdict(self).items():
            if given is None:
                continue
            try:
                limits[name] = _limit(name, given)
            except ValueError:
                raise SwarmError(f"--{name} {given}: give a number in plain digits, or 'none'.") from None
        return Budget(**limits)


def _limit(name: str, given: str) -> int | float | str | None:
    if given.casefold() == "none":
        return None
    if name == "spend":
        return given.removeprefix("$")  # it stays text, so that no digit is lost to a float
    if name == "seconds":
        return float(given)
    return int(given)
