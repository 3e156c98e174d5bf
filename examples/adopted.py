"""Agents of three frameworks keep one user's rules, on one budget.

python examples/adopted.py           # on each framework's scripted model
python examples/adopted.py gpt-5.4   # on a real one, which reads the rules too. It needs langchain-openai.
"""

import sys

import agents
import pydantic_ai
from agents import testing
from langchain.agents import create_agent
from langchain_core.language_models import GenericFakeChatModel
from langchain_core.messages import AIMessage
from pydantic_ai.models.function import FunctionModel

from swarm import Budget, Constraint, Swarm, chain
from swarm.adapters import adopt

agents.set_tracing_disabled(True)


def find_order(order_id: str) -> dict:
    """Look an order up."""
    return {"id": order_id, "item": "armchair", "total": 310}


def issue_refund(order_id: str, amount: float) -> str:
    """Pay an order back."""
    print(f"bank: refunded ${amount:g} for order {order_id}")
    return "refunded"


def send_email(body: str) -> str:
    """Email the customer."""
    print(f"mail: {body}")
    return "sent"


def scripted_models():
    """They try both things that the user has ruled out."""

    class Mailer(GenericFakeChatModel):
        def bind_tools(self, tools, **options):
            return self

    triage = [("find_order", {"order_id": "1046"}), ("transfer", {"to": "refunds", "reason": "Wants a refund"})]
    refunds = [("issue_refund", {"order_id": "1046", "amount": amount}) for amount in (310, 100)]
    refunds.append(("transfer", {"to": "notifications", "reason": "Refunded $100"}))
    email = AIMessage("", tool_calls=[{"name": "send_email", "args": {"body": "Refunded."}, "id": "1"}])
    return (
        testing.ScriptedModel([[testing.function_call(name, given, call_id=name)] for name, given in triage]),
        FunctionModel(lambda *_: pydantic_ai.ModelResponse([pydantic_ai.ToolCallPart(*refunds.pop(0))])),
        Mailer(messages=iter([email, "I refunded $100, and sent no email."])),
    )


def scripted_intake(text: str) -> list[Constraint]:
    return [
        Constraint("Don't email me", forbids=["email"]),
        Constraint("Refund at most $100", on="refund", argument="amount", total=100),
    ]


name = sys.argv[1] if sys.argv[1:] else None
models = (name, f"openai:{name}", f"openai:{name}") if name else scripted_models()

# Three agents as their own frameworks write them. None knows of the others, or of peer-swarm.
triage = agents.Agent(
    "triage", instructions="Look the order up.", tools=[agents.function_tool(find_order)], model=models[0]
)
refunds = pydantic_ai.Agent(models[1], name="refunds", instructions="Refund the order.", tools=[issue_refund])
notifications = create_agent(models[2], [send_email], system_prompt="Tell the customer.", name="notifications")

team = Swarm(
    [
        adopt(triage, read_only=["find_order"], can_finish=False),
        adopt(refunds, effects={"issue_refund": "refund"}, description="Refunds", can_finish=False),
        adopt(notifications, effects={"send_email": "email"}, description="Tells the customer what was done"),
    ],
    routes=chain("triage", "refunds", "notifications"),
    intake=None if name else scripted_intake,
)

if __name__ == "__main__":
    result = team.run_sync("Refund order 1046. Don't email me, and refund at most $100.", budget=Budget(calls=20))
    print(f"{result.status}: {result.answer}")
    print(" → ".join(result.path), f"in {result.usage.calls} calls")
    for gap in result.gaps:
        print(f"gap: {gap}")
