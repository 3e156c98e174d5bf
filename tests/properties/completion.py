"""Whether `completed` is true. The trace gives the attempts and their order, and the books what became of each."""

from swarm import events as ev
from tests.properties.services import EFFECTS


def check(books, result):
    assert result.run_id not in books.unanswered.values(), "completed, with a write in doubt"
    owed = {}  # by effect, a write that was not made
    steps = {}
    for event in result.trace:
        if isinstance(event, ev.ToolStarted) and event.tool in EFFECTS and event.mode != "undo":
            steps[event.step] = event
        elif isinstance(event, ev.Answered) and event.tool in EFFECTS and event.outcome in ("blocked", "denied"):
            if not _is_a_ban(books, event.tool, event.outcome, event.text):
                owed[EFFECTS[event.tool]] = event
        elif isinstance(event, ev.ToolFinished) and (step := steps.get(event.step)):
            _account_for(books, owed, step, event)
    assert not owed, f"completed, and nothing took the place of {owed}"
    books.reached["completed, by the books"] += 1


def _account_for(books, owed, step, event):
    effect = EFFECTS[step.tool]
    if step.key in books.landed and books.landed[step.key].standing:
        if event.outcome == "ok" and owed.pop(effect, None):
            books.reached["a write that took another's place"] += 1
    elif step.mode == "run" and not _is_a_ban(books, step.tool, event.outcome, event.error):
        owed[effect] = step


def _is_a_ban(books, tool, outcome, told):
    bans = (text for text, rule in books.rules.items() if rule.bans(tool, EFFECTS[tool]))
    return outcome == "blocked" and any(text in told for text in bans)
