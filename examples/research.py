"""A research team in typed stages: a planner, 15 searches side by side, and a writer. The model is scripted.

python examples/research.py
"""

import re

from pydantic import BaseModel

from swarm import Agent, Budget, Call, Context, Join, Reply, Request, Swarm, call, delegate, finish, transfer
from swarm.testing import FunctionModel, estimated


class Plan(BaseModel):
    queries: list[str]


class Finding(BaseModel):
    query: str
    summary: str


class Report(BaseModel):
    title: str
    sources: int


def search(query: str) -> str:
    """Search the web."""
    return f"RAW PAGE about {query}. " + "Menus, cookie banners and advertisements. " * 50


def lead(ctx: Context) -> Call | list[Call]:
    """Plain Python runs the stages. What a delegate puts out comes back as a fact."""
    plan = ctx.contract.value("output of planner")
    if plan is None:
        return delegate("planner", "Plan the searches.")
    if not ctx.contract.values("output of searcher"):
        return [delegate("searcher", query) for query in Plan(**plan).queries]
    return transfer("writer", "The searches are in.")


def scripted(request: Request) -> Reply:
    """Stands in for a language model. For a real one, give the team a name such as "openai:gpt-5.4"."""
    if request.agent == "planner":
        queries = [f"kettle sales in {year}" for year in range(2010, 2025)]
        return estimated(request, finish("Planned.", output=Plan(queries=queries)))
    if request.agent == "searcher":
        query = re.findall(r'Your task.*"(.+)"', request.text)[0]
        if "RAW PAGE" not in request.text:
            return estimated(request, call("search", query=query))
        return estimated(request, finish("Found.", output=Finding(query=query, summary=f"Up in {query[-4:]}.")))
    summaries = set(re.findall(r"Up in \d+", request.text))
    print(f"The writer is shown {len(summaries)} summaries and {request.text.count('RAW PAGE')} raw pages.")
    return estimated(request, finish("Sales rose every year.", output=Report(title="Kettles", sources=len(summaries))))


team = Swarm(
    [
        # With reads=False, the pages stay with the searchers, and only their findings are merged.
        Agent("lead", run=lead, delegates=["planner", "searcher"], join=Join(reads=False)),
        Agent("planner", "Plan 15 web searches that answer the question.", output=Plan),
        Agent("searcher", "Search once, and sum up what you find.", [search], output=Finding),
        Agent("writer", "Write the report from the findings."),
    ],
    routes={"lead": ["writer"]},
    model=FunctionModel(scripted),
    output=Report,
    width=15,
)

if __name__ == "__main__":
    # A delegation costs two hops, there and back.
    result = team.run_sync("How have kettle sales changed?", budget=Budget(hops=40))
    print(f"{result.status}: {result.output!r}")
