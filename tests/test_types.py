import re
import subprocess
import sys

from tests.kit import ROOT

PROGRAM = """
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


def test_mypy_checks_direct_calls_of_a_tool(tmp_path):
    (tmp_path / "program.py").write_text(PROGRAM)
    command = [sys.executable, "-m", "mypy", "--strict", "--follow-imports=silent", tmp_path / "program.py"]
    report = subprocess.run(command, cwd=ROOT, capture_output=True, text=True).stdout
    found = {int(line) for line in re.findall(r"program\.py:(\d+): error", report)}
    assert found == {number for number, line in enumerate(PROGRAM.split("\n"), 1) if "# wrong" in line}, report
