"""A model that plays the user of a case.

Each of its messages is a small run of its own, so that its calls are reserved, retried and priced like any other, and
nothing that it uses is charged to the team.
"""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, replace

from msgspec import json

from swarm.compare.workloads.reasons import Miss
from swarm.core import prompts
from swarm.core.events import ModelFinished, ModelStarted, Pending
from swarm.definitions.agent import Agent
from swarm.definitions.context import Context
from swarm.definitions.guards import Deny
from swarm.definitions.model import Model, Models
from swarm.models import resolve
from swarm.records.run import Result
from swarm.sessions.options import Decision
from swarm.team import Swarm
from swarm_budgets import NOTHING, Budget, Cap, Ledger, SwarmError
from swarm_budgets.money import Dollars
from swarm_contracts.compact import quoted

NAME = "simulated user"
_SECONDS = 300  # for one message


@dataclass(frozen=True)
class SimulatedUser:
    """Who plays each `Case(user=)`, and the most that they may use in one conversation.

    The model is the team's unless one is given, and `spend` is that of the team's budget.
    """

    model: Models | None = None
    _: KW_ONLY
    spend: Dollars | None = None
    tokens: int = 500_000
    turns: int = 30

    def __post_init__(self) -> None:
        if type(self.turns) is not int or self.turns < 1:
            raise SwarmError(f"The simulated user's turns are {self.turns!r}. Give a whole number, 1 or more.")
        object.__setattr__(self, "spend", self.cap.spend)

    @property
    def cap(self) -> Cap:
        return Cap(tokens=self.tokens, spend=self.spend)

    def beside(self, team: Swarm, budget: Budget) -> "SimulatedUser":
        """With what was left open taken from the team and its budget."""
        models = resolve(self.model or team.model) or next(filter(None, team.compiled.models.values()), ())
        if not models:
            raise SwarmError(
                "A case's user is played by a model, and the team has none. "
                "Give --user-model, or compare(user=SimulatedUser(model))."
            )
        spend = budget.named_spend if self.spend is None else self.spend
        for model in models:
            if spend is not None and model.price is None:
                raise SwarmError(
                    f"The simulated user's spend limit needs the price of {model.name!r}, which is not known. "
                    "Give it price=Price(input, output)."
                )
        return replace(self, model=models, spend=spend)

    @property
    def models(self) -> tuple[Model, ...]:
        return resolve(self.model)


async def _speak(ctx: Context) -> str:
    """A team of this one agent answers a prompt with what the model makes of it."""
    return await ctx.complete(ctx.contract.messages[-1].text)


class Speaker:
    """The simulated user of one conversation."""

    def __init__(self, user: SimulatedUser, instructions: str) -> None:
        self._user = user
        self._team = Swarm([Agent(NAME, run=_speak)], model=user.model, name=NAME)
        self._brief = prompts.SIMULATED_USER.format(instructions=instructions, leaves=prompts.USER_LEAVES)
        self.used = NOTHING
        self.latest: Result | None = None

    async def next_message(self, turns: Sequence[Result], run_id: str | None = None) -> str | Miss | None:
        """What the user says after these turns, or why they cannot go on, or None if they are done."""
        said = await self._say(self._prompt(turns), run_id)
        if isinstance(said, Miss):
            return said
        if prompts.USER_LEAVES in said:
            return None
        if len(turns) >= self._user.turns:
            return Miss("user", f"the simulated user was not done after {len(turns)} turns", "turns")
        return said

    async def decision(self, turns: Sequence[Result], pending: Pending) -> Decision | Miss:
        """On a call that waits because of the user's own rule. Anything but a plain yes denies it."""
        question = prompts.USER_DECIDES.format(
            rules=prompts.quotes(pending.constraints),
            tool=pending.tool,
            arguments=json.encode(pending.arguments | pending.derived).decode(),
            approves=prompts.USER_APPROVES,
        )
        said = await self._say(f"{self._prompt(turns)}\n{question}")
        if isinstance(said, Miss):
            return said
        return said == prompts.USER_APPROVES or Deny(said)

    async def _say(self, prompt: str, run_id: str | None = None) -> str | Miss:
        result = await self._team.run(prompt, budget=self._left(), run_id=run_id)
        self.latest = result
        self.used += result.usage
        if result.status != "completed":
            return self._failure(result)
        return result.answer.strip()

    def _prompt(self, turns: Sequence[Result]) -> str:
        """It only grows at the end, so that a provider can cache it."""
        lines = [self._brief]
        for turn in turns:
            lines.append(prompts.USER_SAID.format(text=quoted(turn.trace.start.said.text)))
            lines.append(prompts.USER_HEARD.format(text=quoted(turn.answer)))
        return "\n".join(lines)

    def _left(self) -> Budget:
        ledger = Ledger(self._user.cap)
        ledger.charge(self.used)
        left = ledger.left()
        return Cap(spend=left.spend).over(Budget(tokens=left.tokens, seconds=_SECONDS))

    def _failure(self, result: Result) -> Miss:
        if result.stopped_by in ("spend", "tokens"):
            return Miss("user", f"the simulated user reached its limit on {result.stopped_by}", result.stopped_by)
        starts = result.trace.of(ModelStarted)
        ends = result.trace.of(ModelFinished)
        if ends and ends[-1].reply and ends[-1].reply.stop == "length":
            allowed = self._user.models[-1].max_output_tokens
            if starts[-1].max_output < allowed:  # what was left bought less than a whole reply
                return Miss("user", "the simulated user reached its limit in the middle of a message", "budget")
        cause = "; ".join(result.gaps)
        if ends and ends[-1].error:  # without the words about the code that asked
            cause = ends[-1].error
        return Miss("user", f"the simulated user's model failed: {cause}", "model")
