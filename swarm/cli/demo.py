"""`swarm demo`."""

import asyncio
from pathlib import Path

from swarm.cli import live, loading, serving
from swarm.cli.options import Json, Limits
from swarm.cli.terminal import announce, say, say_json, say_result
from swarm.errors import describe
from swarm.records.run import Result
from swarm.team import Swarm
from swarm_budgets import Budget, SwarmError
from swarm_routing import EmbeddingRouter

STORIES = {
    "A constraint that is still enforced two hops later": "Refund order 1042, and don't email me.",
    "A runaway, stopped with a partial answer": "Where is order 1043? Also refund order 1046.",
}
APPROVAL = "Refund order 1042, but ask me before any refund above $20."
ABOUT = "The shop has orders 1042 (kettle), 1043 (desk lamp), 1044 (backpack), 1045 (headphones) and 1046 (armchair)."


def demo(
    message: str | None = None,
    /,
    *,
    model: str | None = None,
    base_url: str | None = None,
    trace: Path | None = None,
    serve: bool = False,
    port: int = serving.PORT,
    json: Json = False,
    limits: Limits | None = None,
) -> None:
    """Run a support team over a small shop. It needs no key.

    Args:
        message: What the customer says. Without it, two stories are played.
        model: Make the agents language models, as in openai:gpt-5.4 or ollama:qwen3.
        base_url: The address of that model's server.
        trace: Save the last run's trace to this file.
        serve: Serve the team, and open its console in a browser.
        port: The port for that.
    """
    team, kind = _team(model, base_url)
    budget = (limits or Limits()).budget(hops=6, calls=20, tokens=40_000, seconds=120)
    if serve and (message or trace or json):
        raise SwarmError("--serve takes no message, --trace or --json. Talk to the team in the console.")
    if json:
        announce(kind, aside=True)
    else:
        say((kind, "bold"))
        say((ABOUT, "dim"))
    if serve:
        serving.show(team, budget, port, examples=[*STORIES.values(), APPROVAL])
        return
    stories = {"": message} if message and message.strip() else STORIES
    if json:
        results = [team.run_sync(each, budget=budget) for each in stories.values()]
        dicts = [result.to_dict() for result in results]
        say_json(dicts if len(dicts) > 1 else dicts[0])
    else:
        results = [_play(team, title, each, budget) for title, each in stories.items()]
    if trace:
        results[-1].trace.save(trace)


def _play(team: Swarm, title: str, message: str, budget: Budget) -> Result:
    say()
    if title:
        say((title, "bold underline"))
    say(("customer  ", "bold"), message)
    result = asyncio.run(live.watch(team, message, budget=budget))
    say_result(result)
    return result


def _team(model: str | None, base_url: str | None) -> tuple[Swarm, str]:
    """The team, and a plain statement of which kind of agents it has."""
    from swarm.demo import language, model_team, python_team

    if model:
        return model_team(loading.model(model, base_url=base_url)), f"Agents: the language model {model}."
    python = "Agents: plain Python, with no language model."
    if not EmbeddingRouter.installed():
        return python_team(), f"{python} Routing: keywords, because the extra `local` is not installed."
    router = language.embedding_router()
    try:
        router.fit()
    except Exception as error:
        cause = describe(error)[:120]
        return python_team(), f"{python} Routing: keywords, because the embedding model did not load ({cause})."
    return python_team(router), f"{python} Routing: local embeddings."
