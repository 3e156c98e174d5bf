import itertools
import re

import pytest
from playwright.sync_api import expect

from swarm import Agent, Budget, Constraint, Swarm, ToolError, Trace, call, ring, transfer
from swarm.events import ToolStarted
from swarm.explain import Story, page, parts
from tests.kit import ROOT, playing, recorder, scripted


@pytest.fixture
def view(tab, tmp_path):
    def view(trace, **options):
        (tmp_path / "run.html").write_text(page(trace, **options), encoding="utf-8")
        tab.goto((tmp_path / "run.html").as_uri())
        return tab

    return view


def going_round(hops, names="abcd"):
    """A run that learns something at every hop until it begins to repeat itself, and the requests of its model."""
    requests = []
    look, _ = recorder("look", returns=lambda key: ToolError("Gone.") if key == "150" else f"Value {key}. " * 8)

    def move(request):
        requests.append(request)
        return [call("look", item=str(min(len(requests) - 1, hops))), transfer(ring(*names)[request.agent][0])]

    team = Swarm([Agent(name, tools=[look]) for name in names], ring(*names), model=playing(move))
    return team.run_sync("go", budget=Budget(hops=None, calls=None, tokens=None)).trace, requests


@pytest.fixture(scope="module")
def long_run():
    return going_round(300)


def test_three_hops_show_the_path_the_budget_and_each_change(view):
    script = {
        "a": [transfer("b", constraints=[Constraint("Be brief")]), "Done."],
        "b": [call("look"), transfer("c")],
        "c": [transfer("a")],
    }
    tab = view(scripted(script, [Agent("b", tools=[recorder("look", returns="K-77")[0]])]).run_sync("go").trace)
    assert [tab.locator(part).count() for part in (".node", ".route.taken", ".route", ".hop[open]")] == [3, 3, 6, 4]
    assert (tab.locator("polyline").count(), tab.locator("script").count()) == (6, 0)
    assert "Be brief" in tab.locator("#hop0 .added").inner_text()
    assert "K-77" in tab.locator("#hop1 .added").inner_text()
    assert re.search(r"\d{4}-\d\d-\d\d \d\d:\d\d:\d\d UTC", tab.locator(".outcome").inner_text())
    tab.click("#hop2 .contract summary")
    assert "“Be brief” (recorded by a)" in tab.locator("#hop2 .contract").inner_text()


def test_long_run_leads_from_a_finding_to_the_exact_request_of_its_hop(view, long_run):
    trace, requests = long_run
    tab = view(trace)
    assert tab.locator(".stressed", has_text="0 of 8 repeats left, which stopped the run").is_visible()
    assert tab.locator("#hop150 .signs i").all_text_contents() == ["look", "✗ failed"]
    assert not tab.locator("#hop150 .diff").is_visible()
    tab.locator(".labelled", has_text="Failed call").get_by_role("link").click()
    expect(tab.locator("#hop150 .diff")).to_be_in_viewport()

    assert tab.locator("#sent150 a[data-count]").count() > 0
    tab.click("#hop150 .sent > summary")
    tab.click("#hop150 .contract > summary")
    expect(tab.locator("#hop150 a[data-count]")).to_have_count(0)
    instructions, _, messages, _ = tab.locator("#sent150 .block").all_text_contents()
    assert instructions == f"instructions{requests[150].instructions}\n"
    assert messages == f"user{requests[150].messages[0].text}\n"
    assert re.findall(r"f(\d+) look", tab.text_content("#hop150 .contract")) == [str(n) for n in range(1, 151)]


def test_page_grows_linearly(long_run):
    first, second, third = (len(page(trace)) for trace, _ in (long_run, going_round(450), going_round(600)))
    assert third - second < 1.05 * (second - first) < 150 * 5_000


def test_long_names_are_whole_and_nothing_in_the_drawing_overlaps(view):
    names = [f"{word}_ESCALATIONS_and_customer_retention" for word in "abcdefghijk"] + ["请款" * 15]
    route = [names[index] for index in (*range(12), 0, 7, 2, 9, 4, 11, 5)]
    moves = iter([*map(transfer, route[1:]), "Done."])
    team = Swarm([Agent(name) for name in names], "mesh", model=playing(lambda _: next(moves)))
    tab = view(team.run_sync("go", budget=Budget(repeats=None)).trace)
    assert ["".join(node.locator("text").all_text_contents()) for node in tab.locator(".node").all()] == names
    boxes = tab.locator(".node, .badge").evaluate_all("all => all.map(each => each.getBoundingClientRect().toJSON())")
    assert len(boxes) == 12 + 18
    for a, b in itertools.combinations(boxes, 2):
        assert a["right"] <= b["left"] or b["right"] <= a["left"] or a["bottom"] <= b["top"] or b["bottom"] <= a["top"]
    assert len({round(box["width"]) for box in boxes[:12]}) == 1  # no name sticks out of its box


def test_long_texts_open_to_the_whole_and_an_approval_is_never_folded(view):
    look, _ = recorder("look", returns="r" * 9_000 + " end of result")
    pay, _ = recorder("pay", "money", approval=True)
    script = [call("look"), call("pay", item="m" * 2_000 + " to account 77")]
    tab = view(scripted(script, [Agent("a", tools=[look, pay])]).run_sync("q" * 5_000 + " end of message").trace)
    assert "to account 77" in tab.inner_text(".outcome")
    assert "to account 77" in tab.inner_text("#hop0 .diff")
    assert "end of" not in tab.inner_text("main")
    tab.click("#hop0 .more summary")
    tab.click("text=The whole message")
    assert re.findall(r"end of (\w+)", tab.inner_text("main")) == ["message", "result"]


def test_later_turn_that_is_still_at_work_shows_its_conversation_in_its_own_direction(view):
    team = scripted(["איזו הזמנה?", call("look"), "Done."], [Agent("a", tools=[recorder("look")[0]])])
    first = team.run_sync("I want a refund.", constraints=[Constraint("Be brief")])
    trace = team.run_sync("הזמנה 1042", after=first).trace
    tab = view(Trace(trace[: trace.events.index(trace.of(ToolStarted)[0]) + 1]), running=True)
    assert tab.inner_text(".status") == "running"
    assert tab.locator(".labelled .text").all_text_contents() == ["I want a refund.", "איזו הזמנה?"]
    directions = tab.locator(".labelled .text, h1").evaluate_all("all => all.map(e => getComputedStyle(e).direction)")
    assert directions == ["ltr", "rtl", "rtl"]
    assert tab.locator("#hop0 .diff > div > b:nth-child(2)").all_text_contents() == ["inherited", "in flight"]
    assert "“Be brief” (from the caller, inherited from an earlier turn)" in tab.text_content("#hop0 .contract")


def test_markup_and_escapes_stay_text(view):
    text = '</title><img src=x onerror="alert(1)"><script>x</script>\x1b[2J' + "w" * 150
    name = '<b id="x">'
    script = {"a": [call("look", item=text), transfer(name, text, facts={text: text})], name: [text]}
    team = scripted(script, [Agent("a", instructions=text, tools=[recorder("look", returns=text)[0]])])
    tab = view(team.run_sync(text).trace, why=name)
    tab.locator("details").evaluate_all("all => all.forEach(each => each.open = true)")
    assert tab.locator("img, script, #x").count() == 0
    assert tab.locator("h1").inner_text() == text.replace("\x1b", "\\x1b")


def test_every_part_stands_alone_wherever_the_run_has_got_to():
    trace = Trace.load(ROOT / "tests/formats/trace-2.jsonl")
    for length in range(1, len(trace) + 1):
        story = Story(Trace(trace[:length]), running=True)
        every = (parts.outcome, parts.route, parts.budget, parts.findings, parts.contract, parts.hops)
        html = "".join(part(story) for part in every) + parts.hop(story, len(story.stays) - 1)
        assert not re.search("<script| style=|The trace ends", html)
        assert (story.status == "running") is (story.state.ended is None)


def test_no_badge_covers_another_among_many_long_names(view):
    names = [f"regional_escalations_and_complaints_{number}" for number in range(14)]
    order = [*range(14), 0, 12, 2, 11, 3, 9, 1, 13, 4, 8, 5, 10, 6]
    script = {name: [] for name in names}
    for here, there in itertools.pairwise(order):
        script[names[here]].append(transfer(names[there]))
    script[names[order[-1]]].append("Done.")
    tab = view(scripted(script).run_sync("go", budget=Budget(hops=40, repeats=None)).trace)
    boxes = tab.locator(".badge rect").evaluate_all("all => all.map((each) => each.getBoundingClientRect().toJSON())")
    apart = [
        a["right"] <= b["left"] or b["right"] <= a["left"] or a["bottom"] <= b["top"] or b["bottom"] <= a["top"]
        for a, b in itertools.combinations(boxes, 2)
    ]
    assert (len(boxes), all(apart)) == (len(order) - 1, True)


def test_right_to_left_cells_of_a_table_stay_under_their_headings(view):
    rows = [{"name": "דנה", "n": number, "city": "חיפה"} for number in (1, 2)]
    tab = view(
        scripted([call("look"), "Done."], [Agent("a", tools=[recorder("look", returns=rows)[0]])]).run_sync("go").trace
    )
    cells = tab.locator("#hop0 .added bdi bdi")
    places = cells.evaluate_all("all => all.map((each) => each.getBoundingClientRect()).map((at) => [at.y, at.x])")
    assert (cells.all_inner_texts(), places) == (["דנה", "חיפה"] * 2, sorted(places))
