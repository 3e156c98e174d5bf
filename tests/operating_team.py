"""A help desk whose messages say what becomes of them, and a store that has only what the protocol asks for."""

import re
import time
from unittest import mock

from swarm import Agent, Budget, Price, Swarm, ask, call, transfer
from swarm.stores import SharedStore, Store
from swarm.stores.sqlite import SqliteStore
from tests.kit import playing, recorder

PRICE = Price(3, 15)
FEW_HOPS = Budget(hops=6, repeats=None)


def move(request):
    verb = re.findall(r"(Loop|Ask|Pay|Wire|Read|Say) ", request.text)[-1]
    if request.agent == "triage":
        return transfer("billing", "about money")
    if verb == "Loop":
        return transfer("triage", "not mine")
    if verb == "Ask":
        return ask("Which order?")
    if verb in ("Pay", "Wire") and request.messages[-1].role != "tool":
        return call(verb.casefold())
    if verb == "Read" and "A line of" not in request.text:
        return call("statement")
    return "Your Straße is on file."


def desk(store, name="desk", price=PRICE, **settings):
    tools = [recorder("pay", "money", approval=True)[0], recorder("wire", "money", OSError("line dead"))[0]]
    tools.append(recorder("statement", returns="A line of the statement. " * 300)[0])
    agents = [Agent("triage"), Agent("billing", tools=tools)]
    return Swarm(agents, "mesh", name=name, model=playing(move, price, name="small"), store=store, **settings)


async def month(store):
    """Two runs a day, and their results. One of bo's reads a long statement, and one goes round and round."""
    team = desk(store)
    now = time.time()
    results = []
    for back in range(29, -1, -1):
        with mock.patch("time.time", lambda at=now - back * 86_400: at):
            results.append(await team.run("Say where my order is", caller=("ada", "chen", "דנה")[back % 3]))
            text = {9: "Read me my statement", 17: "Loop my VAT number in"}.get(back, "Say what I owe")
            results.append(await team.run(text, caller="idp|bo", conversation=f"bo {back}", budget=Budget(hops=3)))
    return team, results


def own_store(path):
    inner = SqliteStore(path)
    methods = {name for protocol in (Store, SharedStore) for name in vars(protocol) if not name.startswith("_")}
    return type("OwnStore", (), {name: staticmethod(getattr(inner, name)) for name in methods})()
