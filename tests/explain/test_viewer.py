import shutil

import pytest
from playwright.sync_api import sync_playwright

from swarm import Agent, Budget, Constraint, Swarm, call, ring, transfer
from swarm.explain import page
from tests.kit import playing, recorder, required, scripted

QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]


@pytest.fixture(scope="module")
def browser():
    program = required(shutil.which("chromium") or shutil.which("chromium-browser"), "Chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=QUIET)


@pytest.fixture
def view(browser, tmp_path):
    tab, fetched = browser.new_page(offline=True, viewport={"width": 1100, "height": 800}), []
    tab.on("request", lambda request: fetched.append(request.url))

    def view(result):
        (tmp_path / "run.html").write_text(page(result.trace), encoding="utf-8")
        tab.goto((tmp_path / "run.html").as_uri())
        assert tab.evaluate("document.documentElement.scrollWidth <= innerWidth")
        return tab

    yield view
    tab.close()
    assert fetched == [(tmp_path / "run.html").as_uri()]


def test_three_hops_show_the_path_the_budget_and_each_change(view):
    script = {
        "a": [transfer("b", constraints=[Constraint("Be brief")])],
        "b": [call("look"), transfer("c")],
        "c": [transfer("a")],
    }
    script["a"].append("Done.")
    tab = view(scripted(script, [Agent("b", tools=[recorder("look", returns="K-77")[0]])]).run_sync("go"))
    assert [tab.locator(part).count() for part in (".node", ".route.taken", ".route", "details[open]")] == [3, 3, 6, 4]
    assert tab.locator("polyline").count() >= 3
    assert "Be brief" in tab.locator("#hop0 .added").inner_text()
    assert "K-77" in tab.locator("#hop1 .added").inner_text()


def test_300_hops_start_folded_and_open_on_a_click(view):
    names = "abcd"
    model = playing(lambda request: transfer(ring(*names)[request.agent][0]))
    team = Swarm([Agent(name) for name in names], ring(*names), model=model)
    tab = view(team.run_sync("go", budget=Budget(hops=300, calls=None, repeats=None)))
    assert (tab.locator("details").count(), tab.locator(".badge").all_text_contents()) == (301, ["75×"] * 4)
    assert not tab.locator("#hop150 .diff").is_visible()
    tab.click("#hop150 summary")
    assert tab.locator("#hop150 .diff").is_visible()


def test_markup_and_escapes_stay_text(view):
    text, name = '</title><img src=x onerror="alert(1)"><script>x</script>\x1b[2J' + "w" * 300, '<b id="x">'
    script = {"a": [call("look", item=text), transfer(name, text, facts={text: text})], name: [text]}
    tab = view(scripted(script, [Agent("a", tools=[recorder("look", returns=text)[0]])]).run_sync(text))
    assert tab.locator("img, script, #x").count() == 0
    assert tab.locator("h1").inner_text() == text.replace("\x1b", "\\x1b")
