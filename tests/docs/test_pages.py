"""Runs the manual. CONTRIBUTING.md says how to write a page's blocks."""

import contextlib
import doctest
import io
import json
import re
import shlex
import subprocess
import sys
from pathlib import Path
from types import ModuleType

import pytest

import swarm
from swarm import events
from swarm.cli import app
from swarm.core import limits
from swarm.definitions.tools import ToolOptions
from swarm.sessions.options import RunOptions
from tests.kit import ROOT, SWARM, forbids, refusals
from tests.servers.processes import started
from tests.servers.provider import KEY, NO_RULES, Turn

PAGES = {page.name: page for page in (ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted(ROOT.glob("docs/*.md")))}
TEXTS = {name: page.read_text(encoding="utf-8") for name, page in PAGES.items()}
ON_OPENAI = ("README.md", "tutorial.md")
ON_TEMPORAL = ("temporal.md", "upgrading.md")
SERVED_AT = "http://127.0.0.1:8000"
BLOCK = re.compile(r"^```(python|console)\n(.*?)^```\n(?:\n```text\n(.*?)^```)?", re.MULTILINE | re.DOTALL)


def check(expected, printed):
    flags = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
    assert doctest.OutputChecker().check_output(expected, printed, flags), f"Expected:\n{expected}\nGot:\n{printed}"


class Reader:
    """Does what a page says, in the current folder."""

    def __init__(self, names, servers):
        self.names = names
        self.servers = servers
        self.address = SERVED_AT

    def python(self, code, expected, page):
        if saved := re.match(r"# (\w+\.py)\n", code):
            Path(saved[1]).write_text(code, encoding="utf-8")
            return
        with contextlib.redirect_stdout(io.StringIO()) as printed:
            exec(compile(code.replace(SERVED_AT, self.address), page, "exec"), self.names)
        check(expected, printed.getvalue())

    def console(self, code):
        for entry in re.split(r"^\$ swarm ", code, flags=re.MULTILINE)[1:]:
            command, _, shown = entry.replace("\\\n", "").partition("\n")
            arguments = [*SWARM, *shlex.split(command)]
            if command.startswith("serve "):
                self.serve(arguments, shown)
                continue
            done = subprocess.run(arguments, capture_output=True, text=True)
            assert done.returncode != 2, done.stderr
            check(shown, done.stdout + done.stderr)

    def serve(self, arguments, shown):
        """The server stays up for the rest of the page, on a free port that stands in for the page's."""
        server = self.servers.enter_context(started([*arguments, "--port", 0], stdout=subprocess.PIPE, text=True))
        printed = "".join(server.stdout.readline() for _ in shown.splitlines())
        self.address = re.search(r"http://127\.0\.0\.1:\d+", printed)[0]
        check(shown.replace(SERVED_AT, self.address), printed)


@pytest.fixture
def follow(tmp_path, monkeypatch):
    """Do what a page says, in an empty folder beside the examples. Returns the names that its code defines."""
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setitem(sys.modules, "page", page := ModuleType("page"))

    def run(name):
        with contextlib.ExitStack() as servers:
            reader = Reader(vars(page), servers)
            for language, code, expected in BLOCK.findall(TEXTS[name]):
                if language == "python":
                    reader.python(code, expected, name)
                else:
                    reader.console(code)
        return page

    yield run
    for saved in tmp_path.glob("*.py"):
        sys.modules.pop(saved.stem, None)


@pytest.mark.parametrize(
    "name",
    [name for name, text in TEXTS.items() if BLOCK.search(text) and name not in (*ON_OPENAI, *ON_TEMPORAL, "ci.md")],
)
def test_page_does_what_it_shows(follow, name):
    follow(name)


@pytest.mark.parametrize("name", ON_TEMPORAL)
def test_temporal_page_does_what_it_shows(name, follow, temporal_address, monkeypatch):
    monkeypatch.setenv("TEMPORAL_ADDRESS", temporal_address)
    follow(name)


def test_ci_pages_gate_passes_on_the_same_prompt_and_fails_on_a_worse_one(follow):
    follow("ci.md")
    [command] = re.findall(r"^ +- run: swarm (.*)", TEXTS["ci.md"], re.MULTILINE)
    codes = []
    for number, prompt in enumerate(("Always give the order's number.", "Be brief.")):
        Path("desk.py").write_text(Path("desk.py").read_text().replace("Always give the order's number.", prompt))
        arguments = shlex.split(command.replace("--out report", f"--out report{number}"))
        codes.append(subprocess.run([*SWARM, *arguments], capture_output=True).returncode)
    assert codes == [0, 10]


def test_readmes_example_runs_through_the_openai_sdk(follow, server, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", f"{server.url}/v1")
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    moves = [("transfer", {"to": "notifications"}), ("send_email", {"body": "It has shipped."})]
    server.script = [Turn(calls=[(name, name, json.dumps(given))]) for name, given in moves]
    server.script += [Turn(forbids("Don't email me", "send_email")), Turn("It has shipped.")]
    result = follow("README.md").result
    assert (result.status, refusals(result), result.usage.spend > 0) == ("completed", ["blocked"], True)


def test_tutorial_needs_no_key_until_its_last_command(follow, server, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", f"{server.url}/v1")
    monkeypatch.delenv("OPENAI_API_KEY", raising=False)
    follow("tutorial.md")

    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    moves = [("transfer", {"to": "refunds"}), ("issue_refund", {"order_id": "1046", "amount": 310})]
    server.script = [*(Turn(calls=[(name, name, json.dumps(given))]) for name, given in moves), NO_RULES]
    server.script.append(Turn("I may not."))
    [command] = re.findall(r"^swarm (.*)", TEXTS["tutorial.md"], re.MULTILINE)
    printed = subprocess.run([*SWARM, *shlex.split(command)], text=True, capture_output=True).stdout
    check("... blocked ... but amount is 310. ... partial I may not. ...", printed)


@pytest.mark.parametrize("name", PAGES)
def test_links_lead_somewhere(name):
    for target, _, anchor in (link.partition("#") for link in re.findall(r"\]\(([^):]+)\)", TEXTS[name])):
        file = PAGES[name].parent / target if target else PAGES[name]
        assert file.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", file.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings]


def fields(cls):
    return [name for name, field in cls.__dataclass_fields__.items() if field.init and field.repr]


@pytest.mark.parametrize(
    ("name", "wanted"),
    [
        ("README.md", [name for name, page in PAGES.items() if page.parent != ROOT]),
        ("README.md", [file.name for file in ROOT.glob("examples/*.py")]),
        ("api.md", [*swarm.__all__, *fields(swarm.Swarm), *RunOptions.__annotations__, *swarm.Status]),
        ("agents.md", fields(swarm.Agent)),
        ("tools.md", list(ToolOptions.__annotations__)),
        ("traces.md", [each for each in events.__all__ if each not in ("Event", "Started", "Finished")]),
        ("cli.md", [f"swarm {command}" for command in app if not command.startswith("-")]),
        ("limits.md", [f"{value:,.0f}" for name, value in vars(limits).items() if name.isupper()]),
    ],
)
def test_reference_leaves_nothing_out(name, wanted):
    assert [each for each in wanted if not re.search(rf"\b{re.escape(each)}\b(?!,\d)", TEXTS[name])] == []
