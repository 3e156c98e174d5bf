"""Runs the manual. CONTRIBUTING.md says how to write a page's blocks."""

import contextlib
import doctest
import io
import json
import re
import shlex
import subprocess
import sys
from types import ModuleType

import pytest

import swarm
from swarm import events
from swarm.cli import app
from swarm.core import limits
from swarm.definitions.tools import ToolOptions
from swarm.engine.arguments import RunOptions
from tests.kit import ROOT, SWARM, refusals
from tests.servers.provider import KEY, Turn

PAGES = {page.name: page for page in (ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted(ROOT.glob("docs/*.md")))}
TEXTS = {name: page.read_text(encoding="utf-8") for name, page in PAGES.items()}
ON_TEMPORAL = ("temporal.md", "upgrading.md")
BLOCK = re.compile(r"^```(python|console)\n(.*?)^```\n(?:\n```text\n(.*?)^```)?", re.MULTILINE | re.DOTALL)


def check(expected, printed):
    flags = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
    assert doctest.OutputChecker().check_output(expected, printed, flags), f"Expected:\n{expected}\nGot:\n{printed}"


@pytest.fixture
def follow(tmp_path, monkeypatch):
    """Do what a page says, in an empty folder beside the examples. Returns the names that its code defines."""
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(sys.modules, "page", page := ModuleType("page"))

    def run(name):
        for language, code, expected in BLOCK.findall(TEXTS[name]):
            if language == "python":
                with contextlib.redirect_stdout(io.StringIO()) as printed:
                    exec(compile(code, name, "exec"), vars(page))
                check(expected, printed.getvalue())
                continue
            for entry in re.split(r"^\$ swarm ", code, flags=re.MULTILINE)[1:]:
                command, _, shown = entry.replace("\\\n", "").partition("\n")
                done = subprocess.run([*SWARM, *shlex.split(command)], capture_output=True, text=True)
                assert done.returncode != 2, done.stderr
                check(shown, done.stdout + done.stderr)
        return page

    return run


@pytest.mark.parametrize(
    "name", [name for name, text in TEXTS.items() if BLOCK.search(text) and name not in ("README.md", *ON_TEMPORAL)]
)
def test_page_does_what_it_shows(follow, name):
    follow(name)


@pytest.mark.parametrize("name", ON_TEMPORAL)
def test_temporal_page_does_what_it_shows(name, follow, temporal_address, monkeypatch):
    monkeypatch.setenv("TEMPORAL_ADDRESS", temporal_address)
    follow(name)


def test_readmes_example_runs_through_the_openai_sdk(follow, server, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", f"{server.url}/v1")
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    rule = {"to": "notifications", "constraints": [{"text": "No email", "forbids": ["email"]}]}
    moves = [("transfer", rule), ("send_email", {"body": "It has shipped."})]
    server.script = [*(Turn(calls=[(name, name, json.dumps(given))]) for name, given in moves), Turn("It has shipped.")]
    result = follow("README.md").result
    assert (result.status, refusals(result), result.usage.spend > 0) == ("completed", ["blocked"], True)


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
