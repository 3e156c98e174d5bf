import asyncio
import html
import json
import re
from urllib.parse import quote_plus

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from swarm import (
    Agent,
    Attachment,
    Budget,
    Constraint,
    Context,
    ToolError,
    Trace,
    call,
    delegate,
    finish,
    tool,
    transfer,
)
from swarm.events import ToolFinished
from swarm.records.redaction import redact
from swarm.records.run import encode
from swarm_contracts.compact import compact
from tests.kit import ROOT, recorder, scripted

MASK = r"\[redacted \w{6}\]"


def said(trace):
    """Every key and value of a trace but its times, sizes and hashes, among which any digits may turn up."""
    text = b"\n".join(map(encode, trace)).decode()
    text = re.sub(r'"(at|seconds|tokens|\w+_tokens|input_bound|size|saved)":[-\d.e]+', "", text)
    return re.sub(rf'{MASK}|"[0-9a-f]{{8,}}"|Left: [^"]*', "", text)


def two_turns(returns, answer="Found.", **settings):
    """The second turn's trace holds the first one's request, with the result as JSON and in the compact form."""
    script = {"a": [call("look"), transfer("b")], "b": [call("look", item="y"), answer, "Bye."]}
    look, _ = recorder("look", returns=returns)
    team = scripted(script, [Agent("a", tools=[look]), Agent("b", tools=[look])], **settings)
    return team.run_sync("more", after=team.run_sync("hello")).trace


def masked(text, value, *fields):
    """What becomes of a text in a trace in which a tool gave `value` under the name "secret"."""
    look, _ = recorder("look", returns=lambda item: {"secret": value} if item == "x" else text)
    result = scripted([call("look"), call("look", item="y"), "Done."], [Agent("a", tools=[look])]).run_sync("go")
    return re.sub(MASK, "#", result.trace.redacted("secret", *fields).of(ToolFinished)[1].value)


@pytest.mark.parametrize("carry", ["contract", "transcript"])
@pytest.mark.parametrize("form", [lambda data: data, json.dumps, repr, lambda data: {"body": json.dumps(data)}])
@pytest.mark.parametrize(
    ("value", "telling"),
    [
        ("José Fernandez", "Fernandez"),
        ("12 Elm Street\nSpringfield", "Elm|Springfield"),
        ("hunter\"2'000\\", "hunter"),
        (1.25e22, r"1\.25"),
        ("O-", "O-"),
        ("Ж", r"Ж|u0416"),
        ("Q", "Q"),
        ({"DE89 3704": ["Zoë"]}, "DE89|Zo"),
    ],
)
def test_value_is_gone_from_the_requests_that_a_later_turn_keeps(value, telling, form, carry):
    trace = two_turns(form([{"secret": value, "city": "Paris"}, {"secret": value, "city": "Rome"}]), carry=carry)
    assert re.search(telling, said(trace))
    redacted = trace.redacted("secret")
    assert not re.search(telling, said(redacted))
    assert ("Paris" in said(redacted), redacted.result().answer) == (True, "Bye.")


ESCAPES = [json.dumps, lambda text: json.dumps(text, ensure_ascii=False), repr, ascii, compact]


@settings(max_examples=150, deadline=None)
@given(st.text(st.characters(codec="utf-8"), max_size=40), st.lists(st.sampled_from(ESCAPES), max_size=3))
def test_any_value_is_found_under_any_layers_of_escapes(middle, escapes):
    value = text = f"QQ{middle}ZZ"
    for escape in escapes:
        text = escape(text)
    assert re.fullmatch(r"""got [\\"']*#[\\"']*""", masked(f"got {text}", value))


@pytest.mark.parametrize(
    ("value", "text", "left"),
    [
        ("a&b é@x.org", f"GET /?q={quote_plus('a&b é@x.org')} failed", "GET /?q=# failed"),
        ("O'Neil & Co", f"<b>{html.escape('''O'Neil & Co''')}</b>", "<b>#</b>"),
        ("Straße", "STRASSE", "#"),
        ("José", repr("José".encode()), "b'#'"),
        (125000, "$125,000.00, 1.25e5, 125000.0 or 125.000,00 but 12", "$#, #, # or # but 12"),
        (19.5, "19.50 and 19.55", "# and #5"),
        ("4111 1111 1111 1111", "card 4111-1111-1111-1111, 4111111111111111", "card #, #"),
        (42, "aged 42, order 1425", "aged #, order 1425"),
        ("NY", "NY, any, NYC", "#, any, NYC"),
        (7, "7 days", "7 days"),
        (True, '{"secret": true, "other": true}', '{"secret": #, "other": true}'),
        ("ada@example.com", "bob@example.com", "bob@example.com"),
        ("correct horse battery", "input_value='corr...tery'", "input_value='#...#'"),
        ("12 Elm Street\nSpringfield", "to 12 Elm Street, Springfield", "to #,#"),
        ("other", "Login(secret='tiger') failed for tiger", "Login(secret='#') failed for #"),
        ("other", 'HTTP 400: {"secret": "cut of', 'HTTP 400: {"secret": #'),
    ],
)
def test_other_spellings_are_masked_and_other_values_are_not(value, text, left):
    assert masked(text, value) == left


def test_pattern_matches_through_escapes():
    assert masked(json.dumps("zoë@example.com"), "other", re.compile(r"\w+@[\w.]+")) == '"#"'


@pytest.mark.parametrize("padding", range(940, 990, 7))
def test_value_that_a_shortened_line_cuts_off_is_gone(padding):
    trace = two_turns({"a": "x" * padding, "b": 'ЖЖЖ"ЖЖЖЖ' * 6, "c": "x" * 30_000, "secret": 'ЖЖЖ"ЖЖЖЖ' * 6})
    assert "… [recall" in said(trace)
    assert not re.search("ЖЖЖ", said(trace.redacted("secret")))


def test_value_that_a_gap_cuts_off_is_gone():
    @tool(effect="pay")
    def pay(memo: str, iban: str):
        raise OSError

    team = scripted([call("pay", memo="x" * 475, iban="QQZZ 3704 0044"), "Hm."], [Agent("a", tools=[pay])])
    result = team.run_sync("go")
    assert "QQZZ" in result.gaps[0]
    assert "QQZZ" not in said(result.trace.redacted("iban"))


def test_equal_values_get_equal_masks_in_every_spelling():
    trace = two_turns({"secret": 'Zoë "Z"', "again": json.dumps('ZOË "Z"'), "pay": 1250.0, "text": "1.25e3"})
    value = trace.redacted("secret", "pay").result().contract.value("look")
    assert (value["again"], value["text"]) == (f'"{value["secret"]}"', value["pay"])
    assert value["secret"] != value["pay"]


@pytest.fixture
def busy():
    """Two turns with the value on every path, and a wait for approval at their end."""
    value = "ada@example.com"

    @tool(effect="mail", approval=True)
    def send(email: str):
        return "sent"

    look, _ = recorder("look", returns={"email": value, value: 1})
    broken, _ = recorder("broken", returns=ToolError(f"no {value!r}"))
    rules = [Constraint(f"Write to {value} only")]
    script = {
        "a": [
            [call("look", item=value), call("broken"), call(value), transfer(value)],
            call("note", facts={value: value}, remaining=[value], constraints=[f"Not {value}"]),
            delegate("c", f"check {value}"),
            transfer("b", value),
        ],
        "b": [finish(value, gaps=[value]), call("send", email=value)],
        "c": [f"It is {value}."],
    }
    agents = [Agent("a", tools=[look, broken], delegates=["c"]), Agent("b", tools=[send], description=value)]
    team = scripted(script, agents)
    files = [Attachment(value.encode(), "text/plain", value)]
    first = team.run_sync(value, context={"user": value}, run_id=f"for-{value}", attachments=files)
    return first, team.run_sync("send it", after=first, constraints=rules, budget=Budget(hops=5))


@pytest.mark.parametrize("field", ["email", re.compile(r"\w+@[\w.]+")])
def test_value_is_gone_from_constraints_approvals_keys_names_and_ids(busy, field):
    for result in busy:
        redacted = result.trace.redacted(field)
        assert not re.search("ada@|YWRh", said(redacted))  # the second is its base64
        assert [each.id for each in redacted.result().pending] == [each.id for each in result.pending]
    assert busy[1].pending


@pytest.mark.parametrize("fields", [[re.compile(r"(?s).+")], [re.compile(r"\w")], ["to", "agent", "status", "id"]])
def test_trace_folds_to_the_same_outcome_whatever_is_masked(busy, fields):
    def outcome(result):
        return result.status, result.path, result.usage, [(write.key, write.state) for write in result.writes]

    samples = [Trace.load(file) for file in (ROOT / "tests/formats").glob("trace*.jsonl")]
    assert samples
    for trace in (*samples, *(result.trace for result in busy)):
        assert outcome(trace.redacted(*fields).result()) == outcome(trace.result())


def test_trace_folds_with_a_nested_team_and_two_tools_of_one_name():
    inner = scripted({"c": ["Found."]}, name="inner").as_tool()
    agents = [Agent("a", tools=[recorder("pay", "money")[0], inner]), Agent("b", tools=[recorder("pay", "money")[0]])]
    result = scripted({"a": [call("inner", request="tiger"), transfer("b")], "b": ["Done."]}, agents).run_sync("go")
    for field in ("request", re.compile(r"(?s).+")):
        redacted = result.trace.redacted(field)
        assert ("tiger" in said(redacted), redacted.result().path) == (False, result.path)


def test_field_that_redaction_does_not_know_is_searched():
    event = {"type": "warned", "branch": "0", "agent": "a", "text": "", "new": [{"pin": "9731"}, "is 9731", 9731]}
    assert "9731" not in re.sub(MASK, "", json.dumps(redact([event], ["pin"])))


def test_bounds_of_a_rule_about_a_named_argument_are_its_values():
    rule = {"text": "Only gift_77", "argument": "payment.card", "only": ["gift_77"]}
    assert "gift_77" not in said(two_turns(rule).redacted("card"))


def test_result_of_a_tool_is_a_field_of_that_name():
    assert "tiger" not in said(two_turns("tiger", "It is tiger.").redacted("look"))


@pytest.mark.parametrize(
    ("text", "left"),
    [
        ("{id:7 secret:abc city:Paris}", "{id:7 secret:# city:Paris}"),
        ("[each(secret:abc) id|a|b]", "[each(secret:#) id|a|b]"),
        ("[id secret city|a Q Paris|b Q Rome]", "[id secret city|a # Paris|b # Rome]"),
        ("[id,secret,city|a,Q,Paris]", "[id,secret,city|a,#,Paris]"),
    ],
)
def test_field_is_found_between_spaces_as_between_commas(text, left):
    assert masked(text, "Q") == left


@tool(effect="pay")
def pay(card: str, amount: int, ctx: Context):
    ctx.state.setdefault("log", []).append(card)
    return "Paid."


def paying(*, nested, **options):
    """The trace of the turn after a payment."""
    team = scripted([call("pay", card="CARD4242", amount=7351), "Paid.", "Bye."], [Agent("a", tools=[pay])])
    if nested:
        team = scripted([call("till", request="Pay."), "Paid.", "Bye."], [Agent("b", tools=[team.as_tool("till")])])
    return team.run_sync("Thanks.", after=team.run_sync("Pay.", **options)).trace


def test_value_that_a_tool_copied_into_the_state_is_masked_in_a_later_turn():
    assert "CARD4242" not in said(paying(nested=False).redacted("card"))


def test_value_that_only_the_state_still_holds_is_masked_by_its_key_there():
    trace = paying(nested=True)
    assert said(trace).count("CARD4242") == 1
    assert "CARD4242" not in said(trace.redacted("card", "log"))


@pytest.mark.parametrize("nested", [False, True])
@pytest.mark.parametrize("field", ["amount", re.compile(r"73\d\d")])
def test_amount_that_counted_towards_a_total_is_gone_from_a_later_turn(nested, field):
    trace = paying(nested=nested, constraints=[Constraint("In all", on="pay", argument="amount", total=9000)])
    redacted = trace.redacted(field)
    assert ("7351" in said(trace), "7351" in said(redacted), redacted.result().status) == (True, False, "completed")


def test_masked_total_folds_while_a_remote_peer_is_at_work():
    trace = Trace.load(ROOT / "tests/formats/remote-2.jsonl").redacted("amount")
    statuses = {Trace(trace[:end]).result().status for end in range(1, len(trace))}
    assert "unknown" in statuses


@pytest.mark.parametrize("clash", [False, True])
def test_changes_to_the_state_clash_in_a_redacted_trace_as_they_did_in_the_run(clash):
    began = []

    @tool(read_only=True)  # so that the two calls run side by side
    async def add(item: str, ctx: Context):
        ctx.state["cart"][item] = "rosebud"
        ctx.state["cart"].pop(f"old {item}")
        if clash:
            ctx.state["count"] = ctx.state["count"] + 1
        began.append(item)
        while len(began) < 2:
            await asyncio.sleep(0)

    team = scripted([[call("add", item="tea"), call("add", item="jam")], "Done."], [Agent("a", tools=[add])])
    result = team.run_sync("go", state={"count": 7350, "cart": {"old tea": "x1", "old jam": "x2"}})
    redacted = result.trace.redacted("count", "cart")
    assert (len(began), redacted.result().status, redacted.result().usage) == (2 + clash, "completed", result.usage)
    assert re.findall(r"735\d|rosebud|old tea", said(redacted)) == []
