import re
import subprocess
import sys

import pytest

from tests.kit import ROOT

TOOLS = """
from swarm import Agent, Tool, tool

@tool
def price(item: str, count: int = 1) -> float:
    return 1.0

@tool(effect="email")
async def send(to: str) -> bool:
    return True

class Shop:
    spare: Tool = price

    @tool(effect="refund")
    def refund(self, amount: int) -> str:
        return "paid"

async def main() -> None:
    total: float = price("boots", count=2)
    sent: bool = await send("ada")
    paid: str = Shop().refund(5)
    tools: list[Tool] = [price, send, Shop().refund, Shop().spare, Tool.from_schema("t", "", {}, price)]
    tools[0](anything=1)
    Agent("a", tools=[price, send, Shop().refund, main])
    price(3)  # wrong
    price("boots", cuont=2)  # wrong
    name: str = price("boots")  # wrong
    await send()  # wrong
    Shop().refund("5")  # wrong
"""

TEAMS = """
from dataclasses import dataclass
from typing import Annotated, Any, Literal, assert_type

from swarm import Agent, Context, Deny, Result, Swarm
from swarm.testing import context

@dataclass
class Shop:
    orders: dict[str, str]

@dataclass
class Report:
    title: str

async def desk(ctx: Context[Shop, Report]) -> str:
    assert_type(await ctx.complete("?"), str)
    assert_type(await ctx.complete("?", output=list[int]), list[int])
    assert_type(await ctx.complete("?", output=Report | int), Report | int)
    ctx.deps.odrers  # wrong
    ctx.payload.titel  # wrong
    (await ctx.complete("?", output=Report)).titel  # wrong
    count: int = await ctx.complete("?")  # wrong
    return ctx.payload.title + ctx.deps.orders["1"]

def looser(one: Context[Shop], bare: Context, result: Result, team: Swarm) -> None:
    print(one.payload.anything, bare.deps.anything, result.output.anything, team.run_sync("go").output.anything)
    one.deps.odrers  # wrong

async def main(unknown: Any, kind: type) -> None:
    agents = [Agent("desk", run=desk, accepts=Report)]
    team = Swarm(agents, output=Report)
    result = await team.run("go")
    assert_type(result.output, Report | None)
    looser(context(Shop({})), context(), result, team)
    await desk(context(Shop({}), payload=Report("t")))
    Swarm(agents).run_sync("go").output.anything
    assert_type(Swarm(agents, output=list[int]).run_sync("go").output, list[int] | None)
    assert_type(Swarm(agents, output=Report | int).run_sync("go").output, Report | int | None)
    others: list[Swarm] = [Swarm(agents, output=None)]
    others += [Swarm(agents, output=Literal["a"]), Swarm(agents, output=Annotated[int, "n"])]
    others += [Swarm(agents, output=unknown), Swarm(agents, output=kind)]
    assert_type(team.replace(name="other").supervised(), Swarm[Report])
    assert_type(team.replace(output=int), Swarm[int])
    either: Swarm[int | str] = team.replace(output=int | str)
    assert_type(Result.from_json("", output=Report).output, Report | None)
    Result.from_json("").output.anything
    team.resume_sync(result, {"a1": Deny("No")}, by="ada", settled={"k": True})
    result.output.title  # wrong
    if result.output:
        result.output.titel  # wrong
    number: int | None = team.retry_sync(result).output  # wrong
    async with team.stream("go") as run:
        number = run.result.output  # wrong
    team.resume_sync(result, bye="ada")  # wrong
    team.resume_sync(result, settled=["k"])  # wrong
    team.run_sync("go", budget=5)  # wrong
    await desk(context("shop", payload=Report("t")))  # wrong
"""


@pytest.mark.parametrize("program", [TOOLS, TEAMS], ids=["tools", "teams"])
def test_mypy_flags_every_planted_mistake_and_no_other_line(program, tmp_path):
    (tmp_path / "program.py").write_text(program)
    command = [sys.executable, "-m", "mypy", "--strict", "--follow-imports=silent", tmp_path / "program.py"]
    report = subprocess.run(command, cwd=ROOT, capture_output=True, text=True).stdout
    found = {int(line) for line in re.findall(r"program\.py:(\d+): error", report)}
    assert found == {number for number, line in enumerate(program.split("\n"), 1) if "# wrong" in line}, report
