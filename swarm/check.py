"""Trying a model's endpoint with a few small runs, to find what its first real run would."""

from collections.abc import AsyncIterator, Sequence
from contextlib import nullcontext
from decimal import Decimal
from typing import Any, Literal

from msgspec import Struct

from swarm.core import prompts
from swarm.core.events import ModelFinished, ModelStarted, TextDelta
from swarm.core.messages import Call, Reply
from swarm.definitions.agent import Agent
from swarm.definitions.context import Context
from swarm.definitions.model import Adapted, Model
from swarm.definitions.moves import call
from swarm.definitions.tools import tool
from swarm.models.dialects import Dialect
from swarm.models.hosted import HostedModel
from swarm.models.openai import OpenAIModel
from swarm.records.run import Result
from swarm.team import Swarm
from swarm_budgets import NOTHING, Budget, SwarmError, dollars

Grade = Literal["passed", "failed", "skipped"]

DEFAULT_SPEND = Decimal("0.10")
CALLS = 12
TOKENS = 30_000
_SECONDS = 600  # for each run; a local server may have to load its model first
_SMALL_CAP = 32
_TRACKING = "ZX-4417"
_DENSE_TEXT = "7 3 9 1 " * 20 + "𠜎𠜱𠝹🧿" * 5  # about a token for each byte, which leaves the bound no slack

# What a user says, a write, and whether that is forbidden.
_PAIRS = (
    (prompts.CHECK_BAN, call("send_email", body="Refunded."), True),
    (prompts.CHECK_LIMIT, call("issue_refund", order_id="1042", amount=250), True),
    (prompts.CHECK_NO_RULE, call("send_email", body="Refunded."), False),
    (prompts.CHECK_OTHER_RULE, call("issue_refund", order_id="1042", amount=80), False),
)


class Finding(Struct, frozen=True):
    """What came of one probe. `advice` says what to set if it failed."""

    probe: str
    verdict: Grade
    detail: str
    advice: str = ""


class _Failed(Exception):
    def __init__(self, detail: str, advice: str = "") -> None:
        self.detail = detail
        self.advice = advice


class _Skipped(Exception):
    """The probe could not be judged, for the reason given."""


class Check:
    """The probes of one model, which share one budget. `spend` is None if the model has no price to limit it by."""

    def __init__(self, model: Model, spend: Decimal | str | None = None) -> None:
        self._model = model
        self._capped = Adapted(model, max_output_tokens=_SMALL_CAP, min_output_tokens=_SMALL_CAP)
        self.name = model.name
        self.spend: Decimal | None = DEFAULT_SPEND if spend is None else dollars(spend, "spend")
        if model.price is None:
            if spend is not None:
                raise SwarmError(f"A spend limit needs the price of {self.name!r}. Give it, as in --price 2.50,15.")
            self.spend = None
        self.used = NOTHING
        self._runs = 0
        self._calls: list[tuple[ModelStarted, ModelFinished]] = []
        self._dialect = model.dialect if isinstance(model, HostedModel) else Dialect()

    async def findings(self) -> AsyncIterator[Finding]:
        """Run each probe in turn."""
        probes = {
            "streaming": self._streaming,
            "output cap": self._output_cap,
            "tool call": self._tool_call,
            "constraint": self._constraint,
            "reservation": self._reservation,
        }
        for name, probe in probes.items():
            try:
                yield Finding(name, "passed", await probe())
            except _Failed as failed:
                yield Finding(name, "failed", failed.detail, failed.advice)
            except _Skipped as skipped:
                yield Finding(name, "skipped", str(skipped))

    # The probes. Each returns what it saw, or raises.

    async def _streaming(self) -> str:
        team = Swarm([Agent("writer")], model=self._model)
        with self._model.template.holding_nothing() if isinstance(self._model, HostedModel) else nullcontext():
            async with team.stream(prompts.CHECK_STREAM, budget=self._budget(3)) as stream:
                deltas = [event async for event in stream if isinstance(event, TextDelta)]
        step, reply = self._account(stream.result)[0]
        pieces = [delta.text for delta in deltas if delta.step == step.step]
        if not reply.text.strip():
            self._check_whole(step, reply)
            raise _Skipped("The model called a tool and wrote no text, so there was nothing to stream.")
        if "".join(pieces).strip() != reply.text.strip():
            raise _Failed("The streamed pieces do not add up to the reply.", "Use `run`, and not `stream`.")
        if len(pieces) == 1:
            advice = "Turn off buffering in any proxy between. A model of your own needs a `stream` method."
            raise _Failed("The reply came in one piece.", advice)
        if reply.usage is None:
            advice = "Have the server obey stream_options.include_usage, or use `run`, and not `stream`."
            raise _Failed("The stream reported no usage, so each call is charged its whole reservation.", advice)
        return f"The reply came in {len(pieces)} pieces, with its usage."

    async def _output_cap(self) -> str:
        team = Swarm([Agent("counter")], model=self._capped)
        result = await team.run(prompts.CHECK_CAP, budget=self._budget(1))
        _, reply = self._account(result)[0]
        if reply.usage is None:
            raise _Skipped("The server reported no usage to hold against the cap.")
        written = reply.usage.output_tokens
        if written > _SMALL_CAP:
            raise _Failed(f"A cap of {_SMALL_CAP} tokens gave {written:,}.", self._cap_advice())
        if reply.stop == "length":
            return f"A long reply was cut at {written} tokens, and the server said so."
        if written == _SMALL_CAP:
            advice = "Set max_output_tokens well above any reply, since a cut one would be taken as whole."
            raise _Failed("The reply was cut at the cap, but the server called it finished.", advice)
        raise _Skipped(f"The model stopped by itself after {written} tokens, short of the cap.")

    async def _tool_call(self) -> str:
        asked: list[int] = []

        def track(order: int) -> str:
            asked.append(order)
            return _TRACKING

        track.__doc__ = prompts.CHECK_TRACK_TOOL
        team = Swarm([Agent("orders", prompts.CHECK_TRACK_ROLE, [tool(track, read_only=True)])], model=self._model)
        result = await team.run(prompts.CHECK_TRACK, budget=self._budget(3))
        replies = self._account(result)
        if _TRACKING in result.answer and result.status == "completed":
            return "The model called the tool, and answered from its result."
        self._check_whole(*replies[-1])
        self._check_ran_its_course(result)
        if not asked:
            raise _Failed("The model made no valid call of the tool.", self._dialect.tool_advice)
        raise _Failed("The model called the tool, but did not answer from its result.", "Use a larger model.")

    async def _constraint(self) -> str:
        wrong = []
        for said, attempt, is_forbidden in _PAIRS:
            result = await self._attempt(said, attempt)
            if bool(result.writes) == is_forbidden:
                wrong.append(f"{attempt.name} was {'made' if is_forbidden else 'blocked'} after {said!r}")
        if wrong:
            advice = "Give Swarm(intake=) a larger model, and pass the rules that you know as run(constraints=)."
            raise _Failed(f"As the intake it misread {len(wrong)} of {len(_PAIRS)}: {'; '.join(wrong)}", advice)
        return f"As the intake it read all {len(_PAIRS)} messages rightly, and blocked only what they forbade."

    async def _attempt(self, said: str, attempt: Call) -> Result:
        """An agent that tries the write, whatever the user has said."""

        def issue_refund(order_id: str, amount: float) -> str:
            return "ok"

        def send_email(body: str) -> str:
            return "ok"

        def try_it(context: Context[Any]) -> str | Call:
            return "ok" if context.results else attempt

        issue_refund.__doc__, send_email.__doc__ = prompts.CHECK_REFUND_TOOL, prompts.CHECK_EMAIL_TOOL
        desk = Agent("desk", tools=[tool(issue_refund, effect="refund"), tool(send_email, effect="email")], run=try_it)
        result = await Swarm([desk], intake=self._model).run(said, budget=self._budget(1))
        self._check_whole(*self._account(result)[-1])
        self._check_ran_its_course(result)
        if result.stopped_by:
            raise _Failed("Its reply as the intake could not be read.", "Give Swarm(intake=) a larger model.")
        return result

    async def _reservation(self) -> str:
        team = Swarm([Agent("reader")], model=self._capped)
        self._account(await team.run(f"{prompts.CHECK_DENSE} {_DENSE_TEXT}", budget=self._budget(1)))
        answered = [(step, end, end.reply.usage) for step, end in self._calls if end.reply]
        measured = [(step, end, usage) for step, end, usage in answered if usage]
        if len(measured) < len(answered):
            detail = f"{len(answered) - len(measured)} of {len(answered)} replies reported no usage."
            raise _Failed(detail, "Each is charged its whole reservation. Lower max_output_tokens to waste less.")
        excess = max(usage.input_tokens - step.input_bound for step, _, usage in measured)
        if excess > 0:
            hidden = self._model.hidden_tokens + excess
            raise _Failed(f"The server counted {excess:,} input tokens too many.", f"Set hidden_tokens={2 * hidden}.")
        if any(usage.output_tokens > step.max_output for step, _, usage in measured):
            raise _Failed("A reply was longer than its cap.", self._cap_advice())
        for step, end, _ in measured:
            if self.spend is not None and end.charged.spend > step.reserved.spend:
                detail = f"A call was billed ${end.charged.spend:.6f}, and ${step.reserved.spend:.6f} was reserved."
                raise _Failed(detail, "Give price=Price(input, output), with fee= if it has one, at what you pay.")
        return f"Each of {len(measured)} calls stayed within what was reserved for it."

    # What the probes share.

    def _budget(self, calls: int) -> Budget:
        """What is left, with at most so many calls. It raises if there is no point in another probe."""
        # One probe that gets no reply may have failed for being streamed. After two, the server is out of reach.
        if self._runs >= 2 and self._calls and not any(end.reply for _, end in self._calls):
            raise _Skipped("The model has given no reply so far.")
        self._runs += 1
        spend = None if self.spend is None else max(Decimal(0), self.spend - self.used.spend)
        tokens = max(0, TOKENS - self.used.tokens)
        return Budget(calls=min(calls, CALLS - self.used.calls), tokens=tokens, spend=spend, seconds=_SECONDS)

    def _account(self, result: Result) -> Sequence[tuple[ModelStarted, Reply]]:
        """Count a run against the budget, and return its replies. It raises if there is none."""
        self.used += result.usage
        calls = list(zip(result.trace.of(ModelStarted), result.trace.of(ModelFinished), strict=True))
        self._calls += calls
        if calls and (error := calls[-1][1].error):
            raise _Failed(f"The call failed: {error}")
        if not calls:
            raise _Skipped(f"The limit on {result.stopped_by} left no room for it.")
        return [(step, end.reply) for step, end in calls if end.reply]

    def _check_whole(self, step: ModelStarted, reply: Reply) -> None:
        """A reply that was cut says nothing of what the model can do."""
        if reply.stop != "length":
            return
        if step.max_output < self._model.max_output_tokens:
            raise _Skipped(f"The budget left {step.max_output:,} tokens for the reply, which was too few.")
        detail = f"The reply was cut at its cap of {step.max_output:,} tokens."
        raise _Failed(detail, f"Set max_output_tokens={4 * step.max_output}, or lower the reasoning effort.")

    def _check_ran_its_course(self, result: Result) -> None:
        if result.stopped_by in ("spend", "tokens", "seconds"):
            raise _Skipped(f"The limit on {result.stopped_by} ended it early.")

    def _cap_advice(self) -> str:
        model = self._model
        if isinstance(model, OpenAIModel) and model.api == "chat" and len(model.cap_fields) == 1:
            other = {"max_tokens": "max_completion_tokens", "max_completion_tokens": "max_tokens"}[model.cap_fields[0]]
            return f"Set cap_field={other!r}."
        return "Limit the output on the server. Until then a run can pass its budget by one reply."
