"""A plain handoff: one growing transcript, and a `transfer_to_x` tool with no arguments for each peer."""

from benchmarks.bill.provider import compact, written
from benchmarks.bill.recording import calls_in, desk_for
from benchmarks.desks import DESKS

NO_ARGUMENTS = {"type": "object", "properties": {}}


def handoffs(holder):
    return [
        {"name": f"transfer_to_{desk}", "description": f"Hand off to {desk}.", "parameters": NO_ARGUMENTS}
        for desk in DESKS
        if desk != holder
    ]


def replay(recording, account):
    holder = next(iter(DESKS))
    transcript = []

    def reply(text, calls):
        tools = recording.tools(holder) + handoffs(holder)
        message = written("assistant", text, calls)
        account.charge(tools, recording.instructions(holder), "".join(transcript), message)
        transcript.append(message)

    for message in recording.messages:
        if message["role"] != "assistant":
            transcript.append(written(message["role"], message["content"]))
            continue
        desk = desk_for(message, holder)
        if desk != holder:
            reply("", [(f"transfer_to_{desk}", {})])
            transcript.append(written("tool", compact({"assistant": desk})))
            holder = desk
        reply(message["content"], calls_in(message))
    return account.tally
