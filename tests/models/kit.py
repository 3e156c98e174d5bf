import json

from swarm import Agent, Swarm
from swarm.events import ModelFinished, ModelStarted


def alone(model, *tools, **settings):
    """It has no intake unless one is named, so that the server's script is all the agent's."""
    return Swarm([Agent("a", tools=tools)], model=model, **{"intake": False} | settings)


def sent(server, nth=-1):
    return json.dumps(server.bodies[nth], ensure_ascii=False)


def reserved(result, nth=0):
    return result.trace.of(ModelStarted)[nth].reserved


def replies(result):
    return [event.reply for event in result.trace.of(ModelFinished) if event.reply]


def chat(message, deltas, reason="stop", tokens=(100, 10)):
    """The two forms of one reply in Chat Completions, as the arguments of `Raw`."""
    usage = {"prompt_tokens": tokens[0], "completion_tokens": tokens[1]}
    choice = {"finish_reason": reason} | ({} if message is None else {"message": message})
    chunks = [{"choices": [{"delta": delta}]} for delta in deltas]
    return {"choices": [choice], "usage": usage}, [*chunks, {"choices": [{"finish_reason": reason}], "usage": usage}]
