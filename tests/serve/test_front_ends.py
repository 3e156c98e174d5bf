"""Front ends as they come: the example page on assistant-ui in Chromium, and CopilotKit's core in Node."""

import asyncio
import json
import os
import shutil
import subprocess

import pytest
from playwright.async_api import async_playwright, expect

from examples.chat.app import site
from swarm import Agent, ModelError, Swarm, call, tool
from swarm.serve import app
from swarm.testing import estimated
from tests.kit import ROOT, required
from tests.serve.kit import serving
from tests.serve.test_console import QUIET

pytestmark = [pytest.mark.node, pytest.mark.timeout(180)]
WORDS = ("Refund", "Email", "Fail", "Say")


class Desk:
    """A scripted model that goes by the user's latest word. It numbers its answers."""

    scripted = True

    def __init__(self):
        self.writes = []
        self.requests = []
        self.answers = 0
        self.has_failed = False
        self.is_thinking = asyncio.Event()
        self.go_on = asyncio.Event()

        @tool(effect="refund", approval=True)
        def refund(amount: int) -> str:
            self.writes.append("refund")
            return "paid"

        @tool(effect="email")
        def email() -> str:
            self.writes.append("email")
            return "sent"

        self.team = Swarm([Agent("desk", tools=[refund, email])], model=self)

    async def complete(self, request):
        self.requests.append(request)
        at, word = max((request.text.rfind(f"{word} "), word) for word in WORDS)
        has_called = f"{word.lower()}(" in request.text[at:] and any(each.role == "tool" for each in request.messages)
        if word == "Fail" and not self.has_failed:
            self.has_failed = True
            raise ModelError("down")
        if word == "Refund" and not has_called:
            return estimated(request, call("refund", amount=310))
        if word == "Email" and not has_called:
            self.is_thinking.set()
            await self.go_on.wait()
            return estimated(request, call("email"))
        self.answers += 1
        return estimated(request, f"Answer {self.answers}.")

    async def after_stop(self):
        await asyncio.sleep(0.5)  # for the closed connection to reach the server
        self.go_on.set()
        while await self.team.stored_runs(state="running"):
            await asyncio.sleep(0.02)


@pytest.mark.browser
async def test_a_customer_approves_regenerates_edits_retries_attaches_stops_and_reloads_in_assistant_ui():
    required(ROOT / "examples/chat/node_modules/esbuild", "The example page's packages")
    subprocess.run(["npm", "run", "--silent", "build"], cwd=ROOT / "examples/chat", check=True)
    program = required(shutil.which("chromium") or shutil.which("chromium-browser"), "Chromium")
    desk = Desk()
    async with serving(site(desk.team)) as url, async_playwright() as playwright:
        tab = await (await playwright.chromium.launch(executable_path=program, args=QUIET)).new_page()
        faults = []
        tab.on("pageerror", lambda error: faults.append(error))

        async def press(name):
            await tab.get_by_role("button", name=name).last.click()

        async def say(text):
            await tab.get_by_label("Message", exact=True).fill(text)
            await press("Send")

        async def shows(*texts, gone=None):
            for text in texts:
                await expect(tab.get_by_text(text)).to_have_count(1, timeout=30_000)
            await expect(tab.get_by_role("button", name="Stop")).to_be_disabled(timeout=30_000)
            if gone:
                await expect(tab.get_by_text(gone)).to_have_count(0)

        await tab.goto(url)
        await say("Refund me")
        await shows('refund {"amount":310}')
        await press("Approve")
        await shows("Answer 1.")
        await press("Again")
        await shows("Answer 2.", gone="Answer 1.")

        await say("Say Rome")
        await shows("Answer 3.")
        await press("Edit")
        await tab.get_by_label("Edited message").fill("Say Oslo")
        await press("Save")
        await shows("Answer 2.", "Answer 4.", gone="Rome")
        assert "Rome" not in desk.requests[-1].text

        await say("Fail once")
        await shows("Fail once")
        await press("Again")
        await shows("Answer 5.")

        async with tab.expect_file_chooser() as choosing:
            await press("Attach")
        await (await choosing.value).set_files(ROOT / "docs/console.png")
        await shows("console.png")
        await say("Say what this is")
        await shows("Answer 6.")
        assert [file.name for each in desk.requests[-1].messages for file in each.attachments] == ["console.png"]

        await say("Email Bob")
        await desk.is_thinking.wait()
        await press("Stop")
        await desk.after_stop()
        assert desk.writes == ["refund"]
        await tab.reload()
        await shows("Say Oslo", "Answer 7.", gone="Rome")
    assert (desk.writes, faults) == (["refund", "email"], [])


async def test_a_customer_approves_regenerates_retries_and_stops_in_copilotkit():
    node = required(shutil.which("node"), "Node.js")
    required(ROOT / "tests/serve/client/node_modules/@copilotkit/core", "@copilotkit/core")
    desk = Desk()
    steps = [{"say": "Refund me"}, {"again": True}, {"say": "Fail once"}, {"again": True}]
    async with serving(app(desk.team, may_approve=lambda caller, pending: True)) as url:
        script = ROOT / "tests/serve/client/copilot.mjs"
        command = [node, script, f"{url}/ag-ui", json.dumps([*steps, {"say": "Email Bob", "stop": True}])]
        quiet = os.environ | {"COPILOTKIT_TELEMETRY_DISABLED": "true", "DO_NOT_TRACK": "1"}
        process = await asyncio.create_subprocess_exec(*command, stdout=-1, env=quiet)
        approved, regenerated, _, retried, _ = json.loads((await process.communicate())[0])
        await desk.after_stop()
    assert (approved, regenerated) == (["Refund me", "Answer 1."], ["Refund me", "Answer 2."])
    assert (retried, desk.writes) == (["Refund me", "Answer 2.", "Fail once", "Answer 3."], ["refund"])
    assert desk.is_thinking.is_set()
