"""The operator's console, in Chromium."""

import asyncio
import shutil
import time
from types import SimpleNamespace

import pytest
import pytest_asyncio
from fastapi import FastAPI
from playwright.async_api import async_playwright, expect
from starlette.responses import HTMLResponse

from swarm import Agent, Constraint, ask, call
from swarm.demo import python_team
from swarm.events import Decided, Halted, WriteSettled
from swarm.serve import Caller, app
from tests.kit import recorder, required, scripted
from tests.operating_team import desk, month
from tests.serve.kit import Page, Shop, body, serving

QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]
TWO_HOURS_ON = SimpleNamespace(time=lambda: time.time() + 7200, monotonic=time.monotonic)
# Notes of each card's button, as it is put on the page, whether it would take a click.
WATCH_NEW_BUTTONS = """() => {
    window.bornLive = new Set();
    const note = () => document.querySelectorAll(".decision button").forEach((each) => bornLive.add(!each.disabled));
    new MutationObserver(note).observe(document.getElementById("turns"), {childList: true, subtree: true});
}"""
expect.set_options(timeout=30_000)
pytestmark = pytest.mark.asyncio(loop_scope="module")


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def browser():
    program = required(shutil.which("chromium") or shutil.which("chromium-browser"), "Chromium")
    async with async_playwright() as playwright:
        yield await playwright.chromium.launch(executable_path=program, args=QUIET)


@pytest_asyncio.fixture(loop_scope="module")
async def tab(browser):
    tab = await browser.new_page(viewport={"width": 1400, "height": 900})
    faults = []
    tab.on("pageerror", lambda error: faults.append(error))
    yield tab
    await tab.close()
    assert faults == []


def customer_or_dana(request):
    return Caller("ada") if "authorization" in request.headers else Caller("dana", operator=True)


async def say(tab, text):
    await tab.get_by_label("Message").fill(text)
    await tab.keyboard.press("Enter")


async def test_an_operator_talks_to_the_demo_team_and_approves(tab):
    example = "Refund order 1042, but ask me before any refund above $20."
    async with serving(app(python_team(), examples=[example])) as url:
        await tab.goto(f"{url}/console")
        await tab.get_by_role("button", name=example).click()
        await expect(tab.locator(".decision")).to_contain_text('issue_refund(order_id="1042")')
        await expect(tab.locator("#contract")).to_contain_text("unless_approved")
        await expect(tab.locator("#route .node.last text")).to_have_text("refunds")
        await tab.get_by_role("button", name="Approve").click()
        await expect(tab.locator("#outcome")).to_contain_text("completed")
        await expect(tab.locator("#route .node.last text")).to_have_text("notifications")
        await expect(tab.locator("#budget")).to_contain_text("18 of 20 hops left")
        await say(tab, "Where is order 1044?")
        await expect(tab.locator(".reply").nth(1)).to_contain_text("backpack")
        await tab.reload()
        await expect(tab.locator("article")).to_have_count(2)
        await tab.set_viewport_size({"width": 390, "height": 800})
        assert await tab.evaluate("document.documentElement.scrollWidth <= innerWidth")


async def test_a_mounted_console_shows_a_run_at_work_and_cancels_it(tab):
    outer = FastAPI()
    outer.mount("/teams/shop", served := app(Shop().team))
    async with serving(outer) as url, served.lifespan():
        await tab.goto(f"{url}/teams/shop/console/")
        await say(tab, "Slow job")
        await expect(tab.locator(".reply .text")).to_have_text("Done")
        await expect(tab.locator("#outcome .status")).to_have_text("running")
        await expect(tab.locator("#route .node.last text")).to_have_text("desk")
        tab.once("dialog", lambda dialog: dialog.accept())
        await tab.get_by_role("button", name="Cancel").click()
        await expect(tab.locator("#outcome .status")).to_have_text("cancelled")
        await expect(tab.locator("#outcome")).to_contain_text("Cancelled by operator.")


async def test_a_customers_run_is_cancelled_only_once_confirmed_and_in_the_operators_name(tab):
    shop = Shop()
    async with serving(app(shop.team, authenticate=customer_or_dana)) as url:
        await Page(url, "ada").send("Refund 310")
        [run] = await shop.team.stored_runs()
        await tab.goto(f"{url}/console?run={run.run_id}")
        posted = []
        tab.on("request", lambda request: request.method == "POST" and posted.append(request.url))
        tab.once("dialog", lambda dialog: dialog.dismiss())
        await tab.get_by_role("button", name="Cancel").click()
        tab.once("dialog", lambda dialog: dialog.accept())
        await tab.get_by_role("button", name="Cancel").click()
        await expect(tab.locator("#outcome .status")).to_have_text("cancelled")
    reasons = [each.reason for each in (await shop.team.trace(run.run_id)).of(Halted)]
    assert (posted, reasons) == ([f"{url}/console/cancel"], ["Cancelled by dana."])


async def test_a_double_click_pays_one_call_though_the_next_card_takes_its_place(tab):
    pay, paid = recorder("pay", effect="pay", approval=True)
    team = scripted([[call("pay", item="first"), call("pay", item="other")], "Paid."], [Agent("a", tools=[pay])])
    await team.run("Pay", conversation="c", run_id="r")
    approve = tab.get_by_role("button", name="Approve").first
    async with serving(app(team)) as url:
        await tab.goto(f"{url}/console?run=r")
        await tab.evaluate(WATCH_NEW_BUTTONS)
        await approve.click()
        await expect(tab.locator(".decision")).to_have_count(1)
        await expect(tab.locator(".decision")).to_contain_text("other")
        await expect(approve).to_be_enabled()
        posted = []
        tab.on("request", lambda request: request.method == "POST" and posted.append(request.url))
        await approve.hover()
        await tab.mouse.down(click_count=2)  # however late the second half comes
        await tab.mouse.up(click_count=2)
        assert (paid, await tab.evaluate("[...bornLive]")) == (["first"], [False])
        await tab.get_by_role("button", name="Deny").click()
        await expect(tab.locator(".reply .text")).to_have_text("Paid.")
    assert (paid, len(posted)) == (["first"], 1)


async def test_a_card_that_expires_while_it_is_open_says_so(tab, monkeypatch):
    pay, paid = recorder("pay", effect="pay", approval=True, expires=3600)
    team = scripted([call("pay"), "It lapsed."], [Agent("a", tools=[pay])])
    await team.run("Pay", conversation="c", run_id="r")
    await tab.clock.install()
    async with serving(app(team)) as url:
        await tab.goto(f"{url}/console?run=r")
        await expect(tab.get_by_role("button", name="Approve")).to_be_enabled()
        monkeypatch.setattr("swarm.serve.console.panels.time", TWO_HOURS_ON)
        await tab.clock.fast_forward("02:00:00")
        await expect(tab.locator(".decision")).to_contain_text("It has expired")
        await expect(tab.get_by_role("button", name="Approve")).to_have_count(0)
    assert paid == []


async def test_a_click_that_comes_after_the_expiry_is_refused_and_not_recorded(tab, monkeypatch):
    pay, paid = recorder("pay", effect="pay", approval=True, expires=3600)
    team = scripted([call("pay"), "It lapsed."], [Agent("a", tools=[pay])])
    await team.run("Pay", conversation="c", run_id="r")
    async with serving(app(team)) as url:
        await tab.goto(f"{url}/console?run=r")
        monkeypatch.setattr("swarm.serve.runs.time", TWO_HOURS_ON)
        await tab.get_by_role("button", name="Approve").click()
        await expect(tab.get_by_role("alert")).to_contain_text("had expired")
    assert (list((await team.trace("r")).of(Decided)), paid) == ([], [])


async def test_a_card_goes_as_soon_as_another_run_is_opened(tab):
    shop = Shop()
    await shop.team.run("Refund 310", conversation="c", run_id="waits")
    await shop.team.run("Say hello", conversation="d", run_id="other")
    async with serving(app(shop.team)) as url:
        await tab.goto(f"{url}/console?run=waits")
        await expect(tab.get_by_role("button", name="Approve")).to_be_enabled()
        await tab.evaluate("() => { window.fetch = () => new Promise(() => {}); }")  # no answer ever comes
        await tab.locator('#runs [data-open="other"]').click()
        assert (tab.url.endswith("run=other"), await tab.locator("#turns button").count()) == (True, 0)


async def test_what_an_operator_writes_makes_no_write_that_a_customers_rule_might_have_stopped(tab):
    pay, paid = recorder("pay", effect="pay")
    team = scripted([call("pay", item="one"), call("pay", item="two"), "Paid."], [Agent("a", tools=[pay])])
    async with serving(app(team, authenticate=customer_or_dana)) as url:
        await tab.goto(f"{url}/console")
        await expect(tab.locator("#notice")).to_contain_text("You write as dana, under no customer's rules")
        await say(tab, "Pay twice")
        await expect(tab.locator(".decision")).to_contain_text("one")
        assert paid == []
        await tab.get_by_role("button", name="Approve").click()
        await expect(tab.locator(".decision")).to_contain_text("two")
    assert paid == ["one"]


async def test_an_operator_signs_in_and_denies_a_customers_call(tab):
    shop = Shop()
    async with serving(app(shop.team, token="customer", operator_token="staff")) as url:
        await Page(url, "customer").send("Refund 310")
        await tab.goto(f"{url}/console")
        for token, told in (("wrong", "does not know you"), ("customer", "is for operators"), ("staff", "")):
            await tab.get_by_label("token").fill(token)
            await tab.keyboard.press("Enter")
            await expect(tab.locator("#trouble")).to_contain_text(told)
        await tab.locator("#waiting button").click()
        await expect(tab.locator("#whose")).to_have_text("Conversation of client")
        await expect(tab.get_by_label("Message")).to_be_hidden()
        await tab.get_by_label("Reason").fill("Offer a voucher")
        await tab.get_by_role("button", name="Deny").click()
        await expect(tab.locator("#findings")).to_contain_text("operator denied refund(amount=310)")
        await expect(tab.locator(".reply .text")).to_have_text("Done with 310.")
        await tab.get_by_role("button", name="Sign out").click()
        await expect(tab.get_by_label("token")).to_be_visible()
        assert await tab.evaluate("sessionStorage.length") == 0
    [run] = await shop.team.stored_runs()
    [decided] = (await shop.team.trace(run.run_id)).of(Decided)
    assert (decided.answer, decided.by, decided.reason, shop.refunds) == (False, "operator", "Offer a voucher", [])


async def test_questions_to_customers_do_not_crowd_out_an_approval(monkeypatch):
    monkeypatch.setattr("swarm.serve.console.endpoint.LISTED_RUNS", 2)
    pay = recorder("pay", effect="pay", approval=True)[0]
    team = scripted([call("pay"), *[ask("Which?")] * 3, "Paid."], [Agent("a", tools=[pay])])
    async with serving(app(team)) as url:
        for name in ("pay", "q1", "q2", "q3"):
            await team.run(name, conversation=name, run_id=name)
        before = (await Page(url).get("/console/runs")).json()["panels"]["waiting"]
        await team.resume("pay", {"a1": True})
        after = (await Page(url).get("/console/runs")).json()["panels"]["waiting"]
    assert (before.count("<button"), 'data-open="pay"' in before, after) == (1, True, "")


async def test_an_operator_resumes_a_run_whose_approval_has_lapsed(tab):
    pay, paid = recorder("pay", effect="pay", approval=True, expires=0.05)
    team = scripted([call("pay"), "It lapsed."], [Agent("a", tools=[pay])])
    await team.run("Pay", conversation="c", run_id="r")
    await asyncio.sleep(0.06)
    async with serving(app(team)) as url:
        await tab.goto(f"{url}/console?run=r")
        await expect(tab.locator(".decision")).to_contain_text("It has expired")
        await expect(tab.get_by_role("button", name="Approve")).to_have_count(0)
        await tab.get_by_role("button", name="Resume").click()
        await expect(tab.locator(".reply .text")).to_have_text("It lapsed.")
    assert paid == []


@pytest.mark.parametrize(("button", "happened"), [("It happened", True), ("It did not happen", False)])
async def test_an_operator_settles_a_nested_teams_unknown_write_after_a_later_turn(tab, button, happened):
    pay, paid = recorder("pay", effect="pay", returns=RuntimeError("the line went dead"))
    bank = scripted([call("pay", item="x"), "Unsure."], [Agent("teller", tools=[pay])], name="bank")
    team = scripted([call("bank", request="Pay"), "Unsure.", "Hello."], [Agent("a", tools=[bank.as_tool()])])
    async with serving(app(team)) as url:
        await Page(url).send("Pay")
        await Page(url).send("Hello", id="m2")
        [run] = await team.stored_runs("unknown")
        await tab.goto(f"{url}/console?run={run.run_id}")
        await expect(tab.locator(".decision .block")).to_have_text('pay(item="x")')
        await tab.get_by_role("button", name=button).click()
        await expect(tab.locator(".decision")).to_have_count(0)
        [settled] = (await team.trace(run.run_id)).of(WriteSettled)
        again = await Page(url).post("/console/settle", {"run": run.run_id, "key": settled.key, "happened": True})
    assert (settled.happened, settled.by, again.status_code, paid) == (happened, "operator", 409, ["x"])
    assert await team.stored_runs("unknown") == []


async def test_a_stored_run_opens_by_its_id_and_its_text_stays_text(tab, tmp_path):
    markup = '"><img src=x onerror="document.title=1"><script>document.title=1</script>'
    pay = recorder("pay", effect="pay", approval=True)[0]
    team = scripted([call("pay", item=markup)], [Agent("a", tools=[pay])], store=tmp_path / "runs.db")
    await team.run(markup, run_id=markup)
    await scripted(["Hello."], name="other", store=tmp_path / "runs.db").run("Another team's", run_id="theirs")
    async with serving(app(team, may_approve=lambda *_: False, examples=[markup])) as url:
        await tab.goto(f"{url}/console?run=theirs")
        await expect(tab.get_by_role("alert")).to_have_text("There is no such run.")
        await expect(tab.locator("#runs button")).to_have_count(1)
        await tab.get_by_label("Search").fill(markup)
        await tab.keyboard.press("Enter")
        await expect(tab.locator("#chips")).to_contain_text(markup)
        await tab.locator("#runs button").click()
        await expect(tab.locator(".said")).to_have_text(markup)
        await expect(tab.locator(".decision")).to_contain_text("does not let you decide")
        assert (await tab.locator("img").count(), await tab.locator("script").count()) == (0, 1)
        refused = await Page(url).post("/console/decide", {"run": markup, "id": "a1", "answer": True})
    assert refused.status_code == 403


async def test_another_page_starts_no_run_unless_its_origin_is_listed(tab):
    post = """async ([url, body, type]) => {
        const sent = {method: "POST", headers: {"Content-Type": type}, body: JSON.stringify(body)};
        return fetch(url, sent).then((response) => response.text(), () => "blocked");
    }"""
    async with serving(HTMLResponse("<p>A shop</p>"), lifespan="off") as elsewhere:
        await tab.goto(elsewhere)
        for origins, runs in (([], 0), ([elsewhere], 1)):
            shop = Shop()
            async with serving(app(shop.team, origins=origins)) as url:
                for kind in ("text/plain", "application/json"):
                    told = await tab.evaluate(post, [f"{url}/ag-ui", body("Say hello"), kind])
                    message = {"conversation": "c", "key": "k", "text": "Say hello"}
                    await tab.evaluate(post, [f"{url}/console/say", message, kind])
                policy = (await Page(url).get("/console")).headers["content-security-policy"]
            assert (len(await shop.team.stored_runs()), "RUN_FINISHED" in told) == (runs, bool(runs))
    assert "frame-ancestors 'none'" in policy


@pytest.mark.parametrize("width", [1280, 390])
async def test_an_operator_gets_from_a_month_to_one_customers_cost_and_on_to_the_hop_that_caused_it(tab, width):
    team, results = await month(":memory:")
    bo = sum(result.usage.spend for result in results if result.trace.start.caller == "idp|bo")
    await tab.set_viewport_size({"width": width, "height": 800})
    fits = "document.documentElement.scrollWidth <= innerWidth"
    async with serving(app(team)) as url:
        await tab.goto(f"{url}/console")
        await tab.get_by_role("button", name="Costs").click()
        spent = tab.locator(".totals b").first
        await expect(spent).to_have_text(f"${sum(result.usage.spend for result in results):.4f}")
        await expect(tab.locator(".days a")).to_have_count(30)
        await expect(tab.locator("#by-caller [scope=row]").first).to_have_text("idp|bo")
        assert await tab.evaluate(fits)
        await tab.locator("#by-caller").get_by_role("link", name="idp|bo").click()
        await expect(spent).to_have_text(f"${bo:.4f}")
        await tab.locator("#costliest button").first.click()
        await expect(tab.locator("#whose")).to_have_text("Conversation of idp|bo", use_inner_text=True)
        finding = tab.locator("#findings .labelled", has_text="Costliest hop")
        await expect(finding).to_be_in_viewport()
        await finding.get_by_role("link").click()
        await expect(tab.locator("#hop1 .added", has_text="statement()")).to_be_in_viewport()
        assert await tab.evaluate(fits)
        for _ in ("hop", "run"):
            await tab.go_back()
        await expect(spent).to_have_text(f"${bo:.4f}")
        await expect(spent).to_be_visible()
        await tab.locator(".days a").first.click()
        await expect(tab.locator(".days a")).to_have_count(1)


async def test_runs_are_searched_and_paged_and_the_filter_and_focus_stay(tab, monkeypatch):
    monkeypatch.setattr("swarm.serve.console.endpoint.LISTED_RUNS", 2)
    team = desk(":memory:")
    for text in ("Say red one", "Say blue", "Say red two", "Say red three", "Wire it"):
        await team.run(text, run_id=text)
    listed = tab.locator("#runs .words")
    async with serving(app(team)) as url:
        await tab.goto(f"{url}/console")
        await expect(tab.locator("#waiting button")).to_contain_text("has an unknown write")
        await tab.get_by_label("Search").fill("RED")
        await tab.keyboard.press("Enter")
        await expect(listed).to_have_text(["Say red three", "Say red two"])
        await tab.get_by_role("link", name="Next").click()
        await expect(listed).to_have_text(["Say red one"])
        await tab.locator("#runs button").press("Enter")
        await expect(tab.locator("#runs [aria-current]")).to_be_focused()
        await tab.reload()
        await expect(listed).to_have_text(["Say red one"])
        await expect(tab.get_by_label("Search")).to_have_value("RED")
        await tab.goto(f"{url}/console?run=unknown")
        await expect(tab.get_by_role("alert")).to_have_text("There is no such run.")
        await tab.go_back()
        await expect(tab.locator(".said")).to_have_text("Say red one")
        await tab.goto(f"{url}/console?since=soon")
        await expect(tab.get_by_role("alert")).to_contain_text("give a month, a day or a time")


async def test_a_long_conversation_is_whole_and_open_at_its_run_with_the_rules_in_sight(tab, monkeypatch):
    team = desk(None)
    for number in range(1, 27):
        text = {14: "Pay it", 3: "Ask me"}.get(number, f"Say {number}")
        await team.run(text, conversation="c", run_id=f"t{number}", constraints=[Constraint("No wires", ["wire"])])
    await tab.set_viewport_size({"width": 1280, "height": 800})
    async with serving(app(team)) as url:
        await tab.goto(f"{url}/console?run=t14")
        await expect(tab.locator("article")).to_have_count(26)
        await expect(tab.locator(".decision")).to_be_in_viewport()
        await expect(tab.locator("#rules")).to_be_in_viewport(ratio=1)
        await expect(tab.locator("article .dot").nth(2)).to_have_text("answered")
        monkeypatch.setattr("swarm.serve.console.endpoint.SHOWN_TURNS", 10)
        await tab.get_by_role("button", name="Show 8 earlier turns").click()
        await expect(tab.locator("article[aria-current] .said")).to_have_text("Say 8")
        await expect(tab.locator(".said").last).to_have_text("Say 12")


async def test_what_is_typed_outlasts_another_decision_and_a_reload(tab):
    pay = recorder("pay", effect="pay", approval=True)[0]
    team = scripted([[call("pay", item="first"), call("pay", item="other")], "Paid."], [Agent("a", tools=[pay])])
    await team.run("Pay", conversation="c", run_id="r")
    async with serving(app(team)) as url:
        await tab.goto(f"{url}/console?run=r")
        await tab.get_by_label("Reason").last.fill("Too much")
        await tab.get_by_role("button", name="Approve").first.click()
        await expect(tab.locator(".decision")).to_have_count(1)
        await expect(tab.get_by_label("Reason")).to_have_value("Too much")
        await tab.reload()
        await expect(tab.get_by_label("Reason")).to_have_value("Too much")


async def test_a_phone_follows_its_conversation_from_another_tab_and_stays_where_it_was_scrolled(tab):
    team = desk(None)
    await tab.set_viewport_size({"width": 390, "height": 700})
    async with serving(app(team)) as url:

        async def from_elsewhere(number):
            said = await Page(url).post(
                "/console/say", {"conversation": "k", "key": str(number), "text": f"Say {number}"}
            )
            return said.json()["run"]

        runs = [await from_elsewhere(number) for number in range(5)]
        await tab.goto(f"{url}/console?run={runs[0]}")
        await say(tab, "Say mine")
        await expect(tab.locator("article[aria-current] .reply")).to_be_in_viewport()
        await expect(tab.locator("article[aria-current] .said")).to_have_text("Say mine")
        await expect(tab.locator("#outcome .status")).to_have_text("completed")
        await tab.locator("#route").scroll_into_view_if_needed()
        latest = await from_elsewhere(6)
        await expect(tab.locator("#outcome")).to_contain_text(latest)
        await expect(tab.locator("#route")).to_be_in_viewport()
