"""Different writes are never one, and the same write is never made twice."""

import asyncio
from dataclasses import dataclass
from functools import partial
from uuid import uuid4

import pytest
from pydantic import BaseModel, Field, SecretStr

from swarm import Agent, Context, Guards, Join, Swarm, call, confirmed, delegate, finish, note, tool, transfer
from swarm.events import ApprovalAsked
from tests.kit import in_turn, playing, recorder, refusals, scripted, shown


@dataclass
class Order:
    number: str


def one_after_another(first, second, **arguments):
    script = {"a": [call(first.name, **arguments), transfer("b")], "b": [call(second.name, **arguments), "Done."]}
    return scripted(script, [Agent("a", tools=[first]), Agent("b", tools=[second])])


def fan_out(used, tasks, **settings):
    """Each task has a worker call the tool once."""

    def move(request):
        if len(request.messages) > 1:
            return "Done."
        return tasks if request.agent == "lead" else call(used.name, **settings.get("arguments", {}))

    worker = Agent("worker", tools=[used], accepts=settings.get("accepts"))
    return Swarm([Agent("lead", delegates=["worker"]), worker], model=playing(move))


async def test_two_tools_of_one_name_make_two_writes(engine):
    (hotel, hotels), (flight, flights) = recorder("cancel", "booking"), recorder("cancel", "booking")
    result = await engine.run(one_after_another(hotel, flight, item="B7"))
    assert (hotels, flights, len({write.key for write in result.writes})) == (["B7"], ["B7"], 2)


@pytest.mark.parametrize(("channels", "sent"), [(("sms", "sms"), ["sms"]), (("sms", "push"), ["sms", "push"])])
@pytest.mark.parametrize("made_by", ["closure", "partial"])
def test_tools_from_one_factory_are_one_tool_if_they_were_given_the_same(made_by, channels, sent):
    log = []

    def send(channel):
        log.append(channel)

    def made(channel):
        return tool(
            partial(send, channel) if made_by == "partial" else lambda: send(channel), name="send", effect="text"
        )

    one_after_another(*map(made, channels)).run_sync("go")
    assert log == sent


async def test_write_that_takes_its_subject_from_the_payload_is_made_for_each(engine):
    paid = []

    @tool(effect="refund")
    async def refund(amount: int, ctx: Context) -> None:
        paid.append((ctx.payload.number, ctx.idempotency_key))

    tasks = [delegate("worker", f"task {n}", payload={"number": number}) for n, number in enumerate("ABA")]
    result = await engine.run(fan_out(refund, tasks, accepts=Order, arguments={"amount": 5}))
    assert (result.status, sorted(number for number, _ in paid), len(set(paid))) == ("completed", ["A", "B"], 2)


async def test_payload_that_a_write_does_not_read_makes_it_no_other_write(engine):
    keys = []

    @tool(effect="refund")
    async def refund(amount: int, ctx: Context) -> None:
        keys.append(ctx.idempotency_key)

    tasks = [delegate("worker", "pay", payload={"number": number}) for number in "AB"]
    result = await engine.run(fan_out(refund, tasks, accepts=Order, arguments={"amount": 5}))
    assert (result.status, len(keys)) == ("completed", 1)


def test_write_without_arguments_is_about_whatever_it_reads():
    done = []

    @tool(effect="work")
    def carry_out(ctx: Context) -> None:
        done.append(ctx.contract.task or ctx.contract.value("order"))

    fan_out(carry_out, [delegate("worker", task) for task in "ab"]).run_sync("go")
    script = [[note(facts={"order": order}), call("carry_out")] for order in (1, 2, 2)]
    scripted([*script, "Done."], [Agent("a", tools=[carry_out])]).run_sync("go")
    assert (sorted(done[:2]), done[2:]) == (["a", "b"], [1, 2])


@pytest.mark.parametrize(
    ("key", "voters", "status"),
    [(None, ["a"], "partial"), (lambda ctx: ctx.agent, ["a", "b"], "completed"), ("choice", ["a"], "completed")],
)
async def test_write_that_may_or_may_not_be_for_the_agent_is_left_as_a_gap_until_a_key_says(
    engine, key, voters, status
):
    seen = []

    @tool(effect="vote", key=key)
    async def vote(choice: str, ctx: Context) -> None:
        seen.append(ctx.agent)

    result = await engine.run(one_after_another(vote, vote, choice="yes"))
    assert (seen, result.status, "key=" in "".join(result.gaps)) == (voters, status, key is None)


@pytest.mark.parametrize("missing", [None, "", " "])
def test_missing_key_does_not_make_all_writes_one(missing):
    paid = []

    @tool(effect="refund", key="order")
    def refund(amount: int, order: str | None = None) -> None:
        paid.append(amount)

    script = [call("refund", amount=amount, order=missing) for amount in (1, 2, 2)]
    scripted([*script, "Done."], [Agent("a", tools=[refund])]).run_sync("go")
    assert paid == [1, 2]


class Login(BaseModel):
    password: SecretStr
    site: str = Field("", exclude=True)
    request: str = Field(default_factory=lambda: uuid4().hex)


def test_hidden_fields_tell_writes_apart_and_made_up_ones_do_not():
    saved = []

    @tool(effect="login")
    def save(login: Login) -> None:
        saved.append((login.password.get_secret_value(), login.site))

    logins = [("x", "a"), ("y", "a"), ("y", "b"), ("y", "b")]
    script = [call("save", login={"password": password, "site": site}) for password, site in logins]
    scripted([*script, "Done."], [Agent("a", tools=[save])]).run_sync("go")
    assert saved == logins[:3]


def test_duplicate_under_a_key_says_that_its_other_arguments_were_not_applied():
    @tool(effect="refund", key="order")
    def refund(order: int, amount: int) -> None:
        """Refund."""

    team = scripted([*(call("refund", order=1, amount=n) for n in (5, 9)), "Done."], [Agent("a", tools=[refund])])
    team.run_sync("go")
    assert "these were not applied" in shown(team, "a")


async def test_presumed_write_runs_again_only_after_another_write(engine):
    count, counts = recorder("count", "count", repeatable="after_another_write")
    script = [call("count"), call("count"), call("insert"), call("count"), "Done."]
    result = await engine.run(scripted(script, [Agent("a", tools=[count, recorder("insert", "insert")[0]])]))
    assert (len(counts), refusals(result)) == (2, ["duplicate"])


@pytest.mark.usefixtures("no_backoff")
def test_read_back_that_broke_once_does_not_stand_for_an_approval():
    sent = []
    for run in range(8):
        found = in_turn(*[OSError()] * (run % 4), None)

        async def look_up(found=found):
            if isinstance(outcome := found(None), Exception):
                raise outcome

        @tool(effect="refund", key="order", approval=lambda amount: amount > 100, confirm=look_up)
        async def refund(order: int, amount: int) -> None:
            sent.append(amount)
            raise OSError

        async def move(request, run=run):
            if len(request.messages) > 1:
                return "Done."
            if request.agent == "lead":
                return [delegate("small", "pay"), delegate("large", "pay")]
            for _ in range(3 * run * (request.agent == "large")):
                await asyncio.sleep(0)
            return call("refund", order=1, amount=5_000 if request.agent == "large" else 20)

        workers = [Agent(name, tools=[refund]) for name in ("small", "large")]
        Swarm([Agent("lead", delegates=["small", "large"]), *workers], model=playing(move)).run_sync("go")
        assert 5_000 not in sent


async def test_approval_covers_one_payload(engine):
    paid = []

    @tool(effect="refund", approval=True)
    async def refund(ctx: Context) -> None:
        paid.append(ctx.payload.number)

    team = fan_out(refund, [delegate("worker", "pay", payload={"number": number}) for number in "AB"], accepts=Order)
    waiting = await engine.run(team)
    decisions = {pending.id: pending.payload == {"number": "B"} for pending in waiting.pending}
    await engine.resume(team, waiting, decisions)
    assert (len(decisions), paid) == (2, ["B"])


async def test_approval_of_one_tool_is_none_of_its_namesake(engine):
    (hotel, hotels), (flight, flights) = (recorder("cancel", "booking", approval=True) for _ in "12")
    script = {"lead": [[delegate("a", "go"), delegate("b", "go")], "Done."]}
    script |= {name: [call("cancel"), "Over."] for name in "ab"}
    agents = [Agent("lead", delegates=["a", "b"]), Agent("a", tools=[hotel]), Agent("b", tools=[flight])]
    waiting = await engine.run(team := scripted(script, agents, {}))
    result = await engine.resume(team, waiting, {each.id: each.agent == "b" for each in waiting.pending})
    assert (hotels, flights, len(result.trace.of(ApprovalAsked))) == ([], ["x"], 2)


async def test_guards_see_the_arguments_and_payload_that_will_be_used(engine):
    seen = []

    @tool(effect="refund")
    async def refund(order: int, items: list[Order], amount: int = 5_000) -> None:
        """Refund."""

    def look(asked):
        seen.append(asked.arguments.get("payload", asked.arguments))

    script = {"a": [call("refund", order="1042", items=[{"number": "7"}]), transfer("B", payload=["3"])], "b": ["Ok."]}
    agents = [Agent("a", tools=[refund]), Agent("b", accepts=list[int])]
    await engine.run(scripted(script, agents, guards=Guards(tool=look, transfer=look)))
    assert seen == [{"order": 1042, "items": [{"number": "7"}], "amount": 5_000}, [3]]


async def test_confirmed_means_this_turns_write_while_it_stands(engine):
    pay, _ = recorder("pay", "refund", undo=lambda: None)
    script = [call("pay"), "Paid.", "Paid that too.", finish("No.", status="partial")]
    team = scripted(script, [Agent("a", tools=[pay])], done_when=confirmed("refund"))
    first = await engine.run(team)
    second = await engine.run(team, "And the other.", after=first)
    assert (first.status, refusals(second)) == ("completed", ["sent_back"])
    assert not confirmed("refund")((await engine.undo(team, first)).contract)


async def test_undo_and_confirm_get_the_context_of_their_write(engine):
    seen = []

    def look(ctx: Context):
        seen.append((ctx.agent, ctx.payload, ctx.contract.task, ctx.contract.value("card")))
        return True

    @tool(effect="refund", confirm=look, undo=look)
    async def refund(ctx: Context) -> None:
        raise OSError

    script = {
        "lead": [delegate("w", "pay", payload={"number": "A"}, facts={"card": 1}), finish("Done.", facts={"card": 2})],
        "w": [call("refund"), "Paid."],
    }
    team = scripted(script, [Agent("lead", delegates=["w"]), Agent("w", tools=[refund], accepts=Order)], {})
    await engine.undo(team, await engine.run(team))
    assert seen == [("w", Order("A"), "pay", 1)] * 2


async def test_confirm_in_a_later_turn_is_told_the_run_that_made_the_write(engine):
    runs = []

    def look(ctx: Context):
        runs.append(ctx.run_id)
        if len(runs) == 1:
            raise OSError
        return True

    pay, paid = recorder("pay", "money", OSError(), confirm=look, retries=0)
    team = scripted([call("pay"), "Hm."] * 2, [Agent("a", tools=[pay])])
    first = await engine.run(team)
    second = await engine.run(team, "Well?", after=first)
    assert (second.status, paid, runs) == ("completed", ["x"], [first.run_id] * 2)


@pytest.mark.parametrize(("happened", "attempts"), [(True, 1), (False, 2)])
@pytest.mark.parametrize("turns_between", [0, 2])
async def test_later_turns_learn_that_a_write_was_settled(engine, happened, attempts, turns_between):
    pay, paid = recorder("pay", "money", in_turn(OSError(), "ok"))
    team = scripted([call("pay"), "Hm.", *["Wait."] * turns_between, call("pay"), "Done."], [Agent("a", tools=[pay])])
    latest = first = await engine.run(team)
    for _ in range(turns_between):
        latest = await engine.run(team, "Well?", after=latest)
    await engine.resume(team, first, settled={first.writes[0].key: happened})
    result = await engine.run(team, "Try again.", after=latest)
    assert (result.status, len(paid)) == ("completed", attempts)
    assert ("found that it happened" if happened else "did not happen") in shown(team, "a", -2)


@pytest.mark.parametrize(
    ("found", "state"),
    [("0", "failed"), ("()", "failed"), ("''", "failed"), ("[0]", "confirmed"), ("array([1]).any()", "confirmed"),
     ("array([])", "failed"), ("array([3, 4])", "confirmed"), ("array([3, 4]) == 5", "failed")],
)  # fmt: skip
def test_confirm_may_return_a_count_or_a_table(found, state):
    value = eval(found, {"array": pytest.importorskip("numpy").array})
    pay, _ = recorder("pay", "money", OSError(), confirm=lambda: value)
    assert scripted([call("pay"), "Over."], [Agent("a", tools=[pay])]).run_sync("go").writes[0].state == state


@pytest.mark.parametrize(("rule", "value"), [(None, None), (["judge"], None), (lambda _, by: "judge #2", "refund")])
async def test_agent_that_disagrees_with_itself_is_in_conflict(engine, rule, value):
    def judge(ctx):
        return finish(ctx.contract.task, facts={"decision": ctx.contract.task, "order": 7})

    script = {"lead": [[delegate("judge", "hold"), delegate("judge", "refund")], "Done."]}
    agents = [Agent("lead", delegates=["judge"], join=Join(conflict=rule)), Agent("judge", run=judge)]
    contract = (await engine.run(scripted(script, agents, {}))).contract
    assert (contract.value("decision"), contract.value("order")) == (value, 7)
    assert contract.claim("decision").state == ("candidate" if value else "conflict")


async def test_person_chooses_between_two_answers_of_one_agent(engine):
    script = {"lead": [[delegate("judge", "hold"), delegate("judge", "refund")], "Done."]}
    judge = Agent("judge", run=lambda ctx: finish("Seen.", facts={"decision": ctx.contract.task}))
    team = scripted(script, [Agent("lead", delegates=["judge"], join=Join(conflict="person")), judge], {})
    waiting = await engine.run(team)
    assert waiting.pending[0].options == {"judge #1": {"decision": "hold"}, "judge #2": {"decision": "refund"}}
    assert waiting.contract.claim("decision").state == "conflict"
    assert (await engine.resume(team, waiting, {"a1": "judge #1"})).contract.value("decision") == "hold"
