"""`swarm conversations`: the conversations in a store."""

from json import dumps

from cyclopts import App

from swarm.cli import stored
from swarm.cli.options import Json, StoreAt
from swarm.cli.terminal import complain, local_time, say, say_json, say_table
from swarm.compare.workloads.recorded import case_of
from swarm.explain.amounts import budget_line, counted
from swarm.explain.changes import pending_text, short
from swarm.sessions.records import conversations_of, read_conversation
from swarm_budgets import Cap, SwarmError

app = App(name="conversations", help="List, show and delete the conversations in a store.")


@app.default
def list_conversations(
    *, store: StoreAt = None, caller: str | None = None, prefix: str = "", limit: int = 50, json: Json = False
) -> None:
    """List conversations, newest first.

    Args:
        caller: Only this caller's.
        prefix: Only those whose ids begin with this.
    """
    if caller is None:
        found = stored.shared_store(store).conversations(prefix, limit)
    else:
        found = conversations_of(stored.storage(store), caller, None, prefix)[:limit]
    if json:
        say_json(found)
        return
    rows = [(each.id, each.turns, local_time(each.updated), each.team, short(each.text, 50)) for each in found]
    say_table(counted(len(found), "conversation"), ["conversation", "turns", "updated", "team", "first message"], rows)


@app.command
def show(conversation: str, /, *, store: StoreAt = None, json: Json = False) -> None:
    """Print a conversation's messages and rules, its runs, and what they wait for."""
    found = read_conversation(stored.shared_store(store), conversation)
    if found is None:
        raise _unknown(conversation)
    if json:
        say_json(found)
        return
    for said in found.messages:
        files = "".join(f" [{file.name or file.media_type}]" for file in said.attachments)
        say((f"{said.agent or 'user'}> ", "bold cyan" if said.agent else "bold"), said.text, files)
    say()
    for rule in found.constraints:
        say(("rule  ", "bold"), rule.text)
    for run_id, waiting in found.pending.items():
        for pending in waiting:
            say((f"run {run_id} waits for {pending.id}  ", "bold yellow"), pending_text(pending))
    rows = [(run.run_id, run.state, short(run.text, 50)) for run in found.runs]
    say_table(f"{counted(len(rows), 'run')} · {budget_line(found.used, Cap())}", ["run", "state", "message"], rows)


@app.command
def case(conversation: str, /, *, store: StoreAt = None) -> None:
    """Print a conversation, or one run, as a line for a JSON Lines workload. It holds the user's words as they are."""
    runs = stored.shared_store(store)
    ids = [run.run_id for run in runs.turns(conversation)] or [conversation]
    turns = list(filter(None, map(runs.load, ids)))
    if not turns:
        raise _unknown(conversation)
    row, lost = case_of(conversation, turns)
    print(dumps(row))
    for sentence in lost:
        complain(sentence)


@app.command
def delete(conversation: str, /, *, store: StoreAt = None, json: Json = False) -> None:
    """Delete a conversation, with all its runs and files."""
    count = stored.shared_store(store).delete_conversation(conversation)
    if not count:
        raise _unknown(conversation)
    if json:
        say_json({"deleted": count})
    else:
        say(f"Deleted {conversation}, with {counted(count, 'run')}.")


def _unknown(conversation: str) -> SwarmError:
    return SwarmError(f"The store has no conversation {conversation!r}. `swarm conversations` lists those that it has.")
