"""What a receiver reads is true: in order, whole, and marked where it may be out of date."""

import json

import pytest

from swarm import Agent, Attachment, Budget, Result, Swarm, SwarmError, Tool, call, delegate, finish, note, transfer
from swarm.core import limits
from swarm.events import Noted
from swarm.explain import loss
from swarm.testing import ScriptedModel
from tests.kit import in_turn, playing, recorder, scripted


def briefing(team, agent, nth=-1):
    return [request for request in team.model.requests if request.agent == agent][nth].messages[0].text.split("\n")


def talk(team, *texts):
    """Each turn goes through JSON, as it would between processes."""
    result = None
    for text in texts:
        result = team.run_sync(text, after=result and Result.from_json(result.to_json()))
    return result


def test_messages_reads_and_writes_are_in_order_over_turns():
    balance, _ = recorder("balance", returns=100)
    credit, _ = recorder("credit", "money", repeatable=True)
    offer = "Il y a deux vols. " * 30 + "Le prix est de 50 €."
    script = {"a": [call("balance"), offer, call("credit"), call("credit"), "Fait.", transfer("b")], "b": ["Ok."]}
    team = scripted(script, [Agent("a", tools=[balance, credit])])
    talk(team, "Bonjour", "D'accord " * 20, "Merci")
    assert briefing(team, "b")[:8] == [
        'user: "Bonjour"',
        "balance() = 100 (may be outdated)",
        f'a: "{offer}"',
        'user: "' + "D'accord " * 20 + '"',
        "credit() = ok (write)",
        "credit() = ok (write)",
        'a: "Fait."',
        'user: "Merci"',
    ]


def test_newer_read_replaces_an_older_one_which_can_be_recalled():
    balance, _ = recorder("balance", returns=in_turn(100, 150))
    credit, _ = recorder("credit", "money")
    script = {
        "a": [call("balance"), call("credit"), transfer("b")],
        "b": [call("balance"), transfer("c")],
        "c": [call("recall", id="f1"), "Ok."],
    }
    team = scripted(script, [Agent(name, tools=[balance, credit]) for name in "ab"])
    result = team.run_sync("go")
    assert briefing(team, "c")[1:3] == ["credit() = ok (write)", "balance() = 150 [replaces f1]"]
    assert team.model.requests[-1].messages[-1].text == "balance() = 100 (may be outdated)"
    assert loss(result.trace).total.lost == 0


def test_failed_read_replaces_no_value_but_a_value_replaces_a_failure():
    one, _ = recorder("one", returns=in_turn(100, ValueError("down")))
    two, _ = recorder("two", returns=in_turn(ValueError("down"), 200))
    both = [call("one"), call("two")]
    team = scripted({"a": [both, both, transfer("b")], "b": ["Ok."]}, [Agent("a", tools=[one, two])])
    team.run_sync("go")
    assert [line[:11] for line in briefing(team, "b")[1:-2]] == ["one() = 100", "one() faile", "two() = 200"]


def test_withheld_read_replaces_nothing_and_a_withheld_write_still_outdates():
    balance, _ = recorder("balance", returns=in_turn(100, 777))
    credit, _ = recorder("credit", "money")
    script = {"a": [call("balance"), transfer("b"), "Ok."], "b": [call("credit"), call("balance"), transfer("a")]}
    team = scripted(script, [Agent("a", tools=[balance], sees=[]), Agent("b", tools=[balance, credit])])
    team.run_sync("go")
    assert briefing(team, "a")[1:-2] == ["balance() = 100 (may be outdated)"]


def test_write_of_unknown_outcome_is_not_called_failed():
    balance, _ = recorder("balance", returns=100)
    credit, _ = recorder("credit", "money", OSError("reset"))
    team = scripted(
        {"a": [call("balance"), call("credit"), transfer("b")], "b": ["Ok."]}, [Agent("a", tools=[balance, credit])]
    )
    team.run_sync("go")
    read, write = briefing(team, "b")[1:3]
    assert read.endswith("(may be outdated)")
    assert write.startswith("credit() is not confirmed: ")


def test_read_of_one_branch_is_outdated_by_a_later_write_of_another():
    look, _ = recorder("look")
    pay, _ = recorder("pay", "money")
    script = {
        "lead": [[delegate("payer", "Pay", after=["reader"]), delegate("reader", "Read")], transfer("b")],
        "payer": [call("pay"), "Ok."],
        "reader": [call("look"), "Ok."],
        "b": ["Ok."],
    }
    agents = [Agent("lead", delegates=["payer", "reader"]), Agent("payer", tools=[pay]), Agent("reader", tools=[look])]
    team = scripted(script, agents)
    team.run_sync("go")
    results = [line for line in briefing(team, "b") if "() = " in line]
    assert results == ["look() = ok (may be outdated)", "pay() = ok (write)"]


def test_equal_answers_of_two_delegations_are_both_shown():
    script = {
        "lead": [[delegate("w", "One"), delegate("w", "Two")], transfer("b")],
        "w": ["Paid.", "Paid."],
        "b": ["Ok."],
    }
    team = scripted(script, [Agent("lead", delegates=["w"])])
    team.run_sync("go")
    assert sum(line.startswith('"answer of w"') for line in briefing(team, "b")) == 2


def test_history_keeps_its_order():
    asked = {"id": "c", "type": "function", "function": {"name": "look", "arguments": "{}"}}
    history = [
        {"role": "user", "content": "One"},
        {"role": "assistant", "tool_calls": [asked]},
        {"role": "tool", "tool_call_id": "c", "content": "found"},
        {"role": "assistant", "content": "Two"},
    ]
    team = scripted(["Ok."])
    team.run_sync("Three", history=history)
    assert briefing(team, "a")[:4] == ['user: "One"', "look() = found", 'a: "Two"', 'user: "Three"']


def test_agent_that_gets_control_back_is_sent_the_start_of_its_last_briefing():
    look, _ = recorder("look", returns=str)
    script = {
        "a": [call("look", item="p"), transfer("b"), "Well?", transfer("b")],
        "b": [call("look", item="q"), transfer("a"), "Ok."],
    }
    team = scripted(script, [Agent(name, tools=[look]) for name in "ab"])
    talk(team, "One", "Two")
    record = briefing(team, "b", 0)[:-2]
    assert len(record) == 2
    assert briefing(team, "b")[:2] == record


@pytest.mark.parametrize("filler", ["word ", "\x01", "語"])
def test_messages_leave_only_for_want_of_room_and_never_without_a_mark(filler):
    requests = []

    def move(request):
        requests.append(request)
        return "Offer. " + filler * 40

    team = Swarm([Agent("a")], model=playing(move), room=2_000, restart=True)
    talk(team, *(f"Turn {turn}" for turn in range(30)), "Start " + filler * 3_000 + " End?")
    assert max(sum(len(each.text.encode()) for each in request.messages) for request in requests) <= 2_000
    first, mark, *_, latest, _ = requests[-1].messages[0].text.split("\n")
    assert (first, mark[:17]) == ('user: "Turn 0"', "[messages m2 to m")
    assert "[recall m61]" in latest
    assert latest.endswith(' End?"')
    assert "recall" in [tool.name for tool in requests[-1].tools]


def test_mark_for_older_results_counts_their_writes():
    look, _ = recorder("look")
    pay, _ = recorder("pay", "money")
    looks = [call("look", item=str(number)) for number in range(limits.SHOWN_FACTS + 1)]
    team = scripted({"a": [call("pay"), looks, transfer("b")], "b": ["Ok."]}, [Agent("a", tools=[look, pay])])
    team.run_sync("go", budget=Budget(tokens=None))
    assert briefing(team, "b")[1].startswith("[results up to f2 are left out, 1 of them writes")


# Work.


@pytest.mark.parametrize("second", [2, "2", "#2", "Ship"])
def test_work_is_marked_done_by_the_number_that_the_holder_was_shown(second):
    script = {
        "a": [transfer("b", remaining=["Refund", "Ship", "Email"])],
        "b": [call("note", done=[1]), transfer("c", done=[second, 9])],
        "c": [finish("Sorry.", status="partial")],
    }
    team = scripted(script)
    result = team.run_sync("go")
    assert 'Remaining: 1. "Refund" 2. "Ship" 3. "Email"' in briefing(team, "b")
    assert (list(result.contract.done), result.contract.remaining) == (["Refund", "Ship"], ("Email",))
    assert "number 9" in result.trace.of(Noted)[-1].problems[0]


def test_python_agent_numbers_work_as_its_contract_lists_it():
    agents = [Agent("a"), Agent("b", run=lambda ctx: finish("Half.", done=[2], status="partial"))]
    result = scripted([transfer("b", remaining=["Refund", "Ship"])], agents).run_sync("go")
    assert result.contract.remaining == ("Refund",)


@pytest.mark.parametrize(("calls", "is_told"), [(20, False), (22, False), (19, True), (40, True), (None, True)])
def test_budget_is_told_again_only_when_it_is_smaller_or_much_larger(calls, is_told):
    team = scripted(["One.", "Two."])
    first = team.run_sync("go", budget=Budget(calls=20, seconds=None))
    team.run_sync("go", after=first, budget=Budget(calls=calls, seconds=None))
    assert ["Left:" in request.messages[-1].text for request in team.model.requests] == [True, is_told]


# Instructions and tools.


@pytest.mark.parametrize("own", ["Be exact.", lambda ctx: "Be exact."])
def test_teams_instructions_come_before_each_agents_own(own):
    team = scripted({"a": [transfer("b")], "b": ["Ok."]}, [Agent("b", own)], instructions="Speak Welsh.")
    team.run_sync("go")
    first, second = (request.instructions for request in team.model.requests)
    assert first.endswith("\nSpeak Welsh.")
    assert second.endswith("\nSpeak Welsh.\nBe exact.")


def test_teams_instructions_must_be_text():
    with pytest.raises(SwarmError, match="instructions="):
        scripted(["Ok."], instructions=["Speak Welsh."])


def test_only_delegates_are_offered_note_and_it_is_taken_from_anyone():
    script = {"lead": [delegate("w", "Look"), [note(facts={"x": 1}), finish("Ok.")]], "w": ["Seen."]}
    team = scripted(script, [Agent("lead", tools=[recorder("pay", "money")[0]], delegates=["w"])])
    result = team.run_sync("go")
    assert {r.agent for r in team.model.requests if any(tool.name == "note" for tool in r.tools)} == {"w"}
    assert (result.answer, result.contract.value("x")) == ("Ok.", 1)


def test_intake_can_name_every_tool_argument_and_shared_effect():
    def write(name, *, when=None, **properties):
        schema = {"type": "object", "properties": {"order": {}, **properties}}
        options = {"when": when} if when else {}
        return Tool.from_schema(name, "", schema, lambda **_: "ok", effect="change", **options)

    card = {"type": "object", "properties": {"id": {}, "amount": {}}}
    tools = [write("pay", card=card), write("ship", when=lambda ctx: False, to={})]
    intake = ScriptedModel(["none"])
    scripted([call("pay"), "Ok."], [Agent("a", tools=tools)], intake=intake).run_sync("go")
    actions = intake.requests[0].instructions.splitlines()[-3:]
    assert actions == ["pay(order, card.id, card.amount)", "ship(order, to)", "change(order): Any of pay, ship."]


# Results.

ROWS = [{"id": f"r{number}", "note": "a, b: c", "price": 1.50} for number in range(9)]


def told(result, **attributes):
    texts = []

    def move(request):
        texts.append(request.messages[-1].text)
        return call("look") if len(texts) == 1 else "Ok."

    Swarm([Agent("a", tools=[recorder("look", returns=result)[0]])], model=playing(move, **attributes)).run_sync("go")
    return texts[1]


@pytest.mark.parametrize("result", [ROWS, json.dumps(ROWS, indent=2)])
def test_script_can_parse_a_result_and_a_providers_model_gets_a_table(result):
    assert told(result) == json.dumps(ROWS, separators=(",", ":"))
    assert told(result, provider="acme", scripted=False).startswith('[each(note:"a, b: c" price:1.5) id|r0|r1|')


def test_text_that_is_no_json_reaches_its_caller_as_it_is():
    text = "[1] Some prose,\n  on two lines. " * 20
    assert told(text, compact_results=True) == text


def picture(name):
    return Attachment(b"x", "image/png", name, tokens=500)


def test_files_follow_the_results_and_the_latest_visible_ones_reach_the_receiver():
    tools = [recorder("draw", None, picture)[0], recorder("scan", None, picture, private=True)[0]]
    names = [str(number) for number in range(limits.SHOWN_ATTACHMENTS + 2)]
    model = ScriptedModel({
        "a": [[call("draw", item=name) for name in names], call("scan", item="secret"), transfer("b")],
        "b": ["Ok."],
    })  # fmt: skip
    Swarm([Agent("a", tools=tools), Agent("b")], "mesh", model=model).run_sync("go")
    _, after_drawing, after_scanning, received = model.requests
    assert [message.role for message in after_drawing.messages[-2:]] == ["tool", "user"]
    assert [file.name for file in after_drawing.messages[-1].attachments] == names[2:]
    assert "2 earlier files are left out" in after_drawing.messages[-1].text
    assert [file.name for each in after_scanning.messages for file in each.attachments] == [*names[3:], "secret"]
    assert [file.name for file in received.messages[0].attachments] == names[2:]
