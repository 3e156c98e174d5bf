"""Two agents look at a refund side by side. Policy says refund, fraud says hold, and a stated rule decides.

python examples/policy_and_fraud.py
"""

from swarm import Agent, Call, Context, Join, Swarm, delegate, finish


def lead(ctx: Context) -> Call | list[Call]:
    if not ctx.results:
        return [delegate("policy", "Does the policy allow it?"), delegate("fraud", "Is it safe?")]
    decision = ctx.contract.value("decision")
    return finish(f"The decision is: {decision}.") if decision else finish("No decision.", gaps=["Decide the refund"])


def policy(ctx: Context) -> Call:
    return finish("It came back within 30 days.", facts={"decision": "refund"})


def fraud(ctx: Context) -> Call:
    return finish("The card was reported stolen.", facts={"decision": "hold"})


team = Swarm(
    [
        Agent("lead", run=lead, delegates=["policy", "fraud"], join=Join(conflict=["fraud", "policy"])),
        Agent("policy", run=policy),
        Agent("fraud", run=fraud),
    ]
)

if __name__ == "__main__":
    result = team.run_sync("Refund order 1042.")
    for fact in result.contract.facts:
        if fact.name == "decision":
            print(f"{fact.agent} says {fact.value}" + (f" ({fact.standing})" if fact.standing else ""))
    print(result.answer)
