"""No agent sees a message that has not passed the guard and intake, and no order of events loses a rule."""

import pytest

from swarm import Agent, Call, Constraint, Guards, Swarm, ask, call, delegate, note, transfer
from tests.kit import in_turn, recorder, refusals, scripted, shown

NO_EMAIL = Constraint("No email", ["email"])


def mailing(script, **settings):
    email, sent = recorder("send_email", "email")
    return scripted(script, [Agent("a", tools=[email, recorder("send_text", "sms")[0]])], **settings), sent


def user(text):
    return {"role": "user", "content": text}


@pytest.mark.parametrize("carry", ["contract", "transcript"])
async def test_history_passes_the_guard_and_intake_and_what_is_refused_is_left_out(engine, carry):
    read = []

    def intake(text):
        read.append(text)
        return [NO_EMAIL] * ("email" in text)

    guards = Guards(input=lambda text: "hunter2" not in text)
    team, sent = mailing([call("send_email"), "Done."], intake=intake, guards=guards, carry=carry)
    result = await engine.run(team, "Go.", history=[user("It is hunter2."), user("Don't email me."), user("Hello.")])
    assert (result.status, sent, read) == ("completed", [], ["Don't email me.", "Hello.", "Go."])
    assert "hunter2" not in shown(team, "a") + result.contract.to_json()


@pytest.mark.parametrize("second_verdict", [True, False])
async def test_message_that_the_guard_broke_on_is_put_to_it_again(engine, second_verdict):
    verdicts = in_turn(OSError(), second_verdict, True)

    def guard(text):
        if isinstance(verdict := verdicts(text), Exception):
            raise verdict
        return verdict

    team = scripted(["Hello."], guards=Guards(input=guard))
    result = await engine.run(team, "Again.", after=await engine.run(team, "First words."))
    assert (result.status, "First words." in shown(team, "a")) == ("completed", second_verdict)


async def test_rule_that_is_lifted_and_stated_more_narrowly_in_one_call_holds(engine):
    wide, narrow = Constraint("No contact", ["email", "sms"]), Constraint("No contact", ["email"])
    change = note(lift={"No contact": "texts are fine"}, constraints=[narrow])
    team, sent = mailing(["Ok.", call("send_email"), "Done."], intake=lambda text: change if "fine" in text else [wide])
    result = await engine.run(team, "Texts are fine.", after=await engine.run(team))
    assert (sent, result.contract.forbidden) == ([], {"email"})


async def test_words_from_before_a_rule_was_stated_again_do_not_lift_it(engine):
    lift = note(lift={"No email": "write to me"})
    found = {"Don't email me.": [NO_EMAIL], "No, on second thoughts.": [NO_EMAIL], "Go on.": lift}
    team, sent = mailing([*["Ok."] * 3, call("send_email"), "No."], intake=lambda text: found.get(text))
    result = None
    for text in ("Don't email me.", "You may write to me.", "No, on second thoughts.", "Go on."):
        result = await engine.run(team, text, after=result)
    assert (sent, len(result.contract.constraints)) == ([], 1)


async def test_caller_that_lifts_its_own_rule_leaves_the_users(engine):
    team, sent = mailing([note(constraints=[Constraint("no email.", ["email"])]), "Ok.", call("send_email"), "No."])
    await engine.run(team, "Go.", after=await engine.run(team, constraints=[NO_EMAIL]), lift=[NO_EMAIL])
    assert sent == []


@pytest.mark.parametrize("ending", [ask("Which?"), "Done."])
async def test_rule_given_to_an_ended_run_binds_the_next_turn_even_after_the_older_result(engine, ending):
    team, sent = mailing([ending, call("send_email"), "No."])
    first = await engine.run(team)
    assert (await engine.resume(team, first, constraints=[NO_EMAIL])).contract.forbidden == {"email"}
    await engine.run(team, "More.", after=first)
    assert (sent, "No email" in shown(team, "a", 1)) == ([], True)


@pytest.mark.parametrize("beside", [call("send_email"), transfer("b"), delegate("b", "mail")])
@pytest.mark.parametrize("unreadable", [Call("note", '{"constraints": [{"te'), Call("note", {"constraints": [7]})])
async def test_nothing_acts_beside_a_rule_that_could_not_be_read(engine, unreadable, beside):
    email, sent = recorder("send_email", "email")
    agents = [Agent("a", tools=[email], delegates=["b"]), Agent("b", tools=[email])]
    result = await engine.run(scripted({"a": [[beside, unreadable], "Stopped."], "b": []}, agents))
    assert (result.path, sent, refusals(result)) == (["a"], [], ["invalid", "skipped"])


def checking(kind, check):
    """A team that says which of the user's messages it has been shown."""
    agent = Agent("a", run=lambda ctx: " ".join(said.text for said in ctx.contract.messages if said.agent is None))
    return Swarm([agent], **({"guards": Guards(input=check)} if kind == "guard" else {"intake": check}))


async def test_message_that_the_guard_always_raises_for_fails_only_its_own_turn(engine):
    def check(text):
        text.encode("ascii")

    team, result, statuses = checking("guard", check), None, []
    for text in ("one", "café", "thé", "two", "three"):
        result = await engine.run(team, text, after=result)
        statuses.append(result.status)
    assert (statuses, result.answer) == (["completed", "failed", "failed", "completed", "completed"], "one two three")


@pytest.mark.parametrize("kind", ["guard", "intake"])
async def test_no_message_is_lost_while_a_check_is_down(engine, kind):
    down = [ConnectionError()]

    def check(text):
        if down:
            raise down[0]

    team, result = checking(kind, check), None
    for text in ("one", "two", "three"):
        result = await engine.run(team, text, after=result)
        assert result.status == "failed"
    down.clear()
    assert (await engine.run(team, "four", after=result)).answer == "one two three four"
