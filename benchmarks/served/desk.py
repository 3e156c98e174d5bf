"""The team that both releases serve. Each turn looks an order up or refunds it, and streams an answer."""

import os
from itertools import count

from swarm import Agent, Price, Reply, Swarm, Usage, call, tool

ANSWER = ("That is done. ", "You will have ", "an email about it ", "within the hour.")
orders = count()


@tool
async def look_up(order: int) -> dict:
    return {"order": order, "status": "shipped", "notes": "Left with the neighbour. " * 20}


@tool(effect="refund")
async def refund(order: int) -> str:
    return "Refunded."


class Scripted:
    scripted = True
    price = Price(1, 4)

    async def complete(self, request):
        if request.messages[-1].role == "tool":
            return Reply("".join(ANSWER), usage=Usage(400, 50))
        return Reply(calls=[call(os.environ["TOOL"], order=next(orders))], usage=Usage(400, 50))

    async def stream(self, request, on_text):
        reply = await self.complete(request)
        for piece in ANSWER if reply.text else ():
            await on_text(piece)
        return reply


team = Swarm([Agent("desk", tools=[look_up, refund])], model=Scripted(), store=os.environ["STORE"])
