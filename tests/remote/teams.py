"""Teams that run in processes of their own: `python -m tests.remote.teams NAME PORT FOLDER [URL]`.

Their tools write to files in the folder, so that what happened can be read after a process has been killed.
"""

import sys
import time
from pathlib import Path

from swarm import Agent, Price, Remote, Swarm, call, serve, tool, transfer
from swarm.serve.listening import listen
from tests.kit import playing
from tests.remote.kit import obeys

TOKEN = "between-servers"


def done(folder):
    log = Path(folder) / "done"
    return log.read_text().splitlines() if log.exists() else []


def payments(folder, *, stored=True):
    def log(line):
        with (folder / "done").open("a") as file:
            file.write(f"{line}\n")

    @tool(effect="refund")
    def refund(amount: int) -> str:
        log(f"refund {amount}")
        if amount == 13:  # the bank has it, and the process is killed before it hears so
            time.sleep(600)
        return "paid"

    @tool(effect="email")
    def send_email() -> str:
        log("email")
        return "sent"

    @tool
    def look(page: int) -> str:
        log("look")
        return "nothing yet"

    def desk(ctx):
        return transfer("searcher" if ctx.contract.text == "Search." else "clerk")

    def insists(ctx):
        """It asks for a write again that it has not heard the end of."""
        if [result.outcome for result in ctx.results] == ["unknown"]:
            return ctx.results[0].call
        return obeys(ctx)

    for_ever = playing(lambda request: call("look", page=len(done(folder))), Price(3, 15), max_output_tokens=200)
    agents = [
        Agent("desk", run=desk),
        Agent("clerk", run=insists, tools=[refund, send_email]),
        Agent("searcher", tools=[look], model=for_ever),
    ]
    store = folder / "payments.db" if stored else None
    return Swarm(agents, {"desk": ["clerk", "searcher"]}, name="payments", store=store)


def billing(url):
    agents = [Agent("desk", run=lambda ctx: transfer("payments")), Agent("payments", remote=Remote(url, token=TOKEN))]
    return Swarm(agents, {"desk": ["payments"]}, name="billing")


if __name__ == "__main__":
    name, port, folder, *url = sys.argv[1:]
    team = billing(*url) if name == "billing" else payments(Path(folder), stored=name == "payments")
    listen(serve.app(team, token=TOKEN, peer=True), "127.0.0.1", int(port), print)
