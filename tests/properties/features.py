"""What the runs must reach. A property that no run puts to the test proves nothing."""

from swarm import events as ev
from tests.properties.books import INNER, TURNED_BACK

EXPECTED = [
    *(f"status {name}" for name in ("completed", "partial", "failed", "rejected", "cancelled", "waiting", "unknown")),
    *(f"stopped by {name}" for name in ("hops", "calls", "tokens", "spend", "repeats")),
    *(f"carry {name}" for name in ("contract", "transcript", "summary", "custom")),
    *(f"a request for {purpose}" for purpose in ("turn", "intake", "summary", "wrap_up", "complete")),
    *(f"event {name}" for name in ("transferred", "forked", "joined", "vetoed", "decided", "write_settled", "warned")),
    *(f"answered {name}" for name in ("duplicate", "blocked", "denied", "stale", "unknown", "skipped", "sent_back")),
    "answered undecided",
    *(f"write {name}" for name in ("confirmed", "failed", "unknown", "undone")),
    *(f"tool confirm {outcome}" for outcome in ("ok", "failed", "unknown")),
    *(f"tool run {outcome}" for outcome in ("ok", "failed", "broke", "unknown", "refused")),
    *(f"code {job} reject" for job in ("input", "tool", "route", "answer", "wrap_up")),
    *(f"code {job} error" for job in ("input", "intake", "agent")),
    *(f"briefed for {why}" for why in ("control", "room", "fallback")),
    *(f"code {job} turn_back" for job in ("tool", "route", "result")),
    *(f"code {job} ok" for job in ("resolve", "offer", "result")),
    "an answer that a guard turned back",
    "event retried",
    "a hand back after a failure",
    "a denial with a reason",
    "a move from a tool",
    "an answer from a tool",
    "history",
    "a Python agent",
    "an awaited call",
    "a function for a model",
    "a crash",
    "a cancelled task",
    "an approved write",
    "a choice for a person",
    "a rule lifted by the user",
    "a rule lifted by the caller",
    "a rule that cannot be read",
    "an approval that a rule asks for",
    *(f"blocked by {term}" for term in ("forbids", "only", "never", "min", "max", "total", "times")),
    "a rule from the nested team",
    "a write of the nested team",
    "a write that both teams asked for",
    "namesake writes",
    "a write for each of two payloads",
    "a withheld duplicate",
    "an unknown write from an earlier turn",
    "a message left over from an earlier turn",
    *(f"default settings, {status}" for status in ("completed", "partial", "unknown", "waiting")),
    "the default budget running out",
    "a reminder of open work",
    "a plain function that ran",
    "a plain function that a rule blocked",
    "a plain function that is unknown",
    "a plain function that an unknown call held back",
    "completed, by the books",
    "a write that took another's place",
]


def in_run(books, team, result):
    trace = result.trace
    found = {f"status {result.status}", f"stopped by {result.stopped_by}", f"carry {team.compiled.roster.carry}"}
    found |= {f"write {write.state}" for write in result.writes}
    if books.has_defaults:
        found.add(f"default settings, {result.status}")
    if books.has_defaults and result.stopped_by and not (result.trace.start.allowances or trace.of(ev.Retried)):
        found.add("the default budget running out")
    steps = {}
    for event in trace:
        found.add(f"event {event.type}")
        if isinstance(event, ev.ToolStarted):
            steps[event.step] = f"tool {event.mode}"
        elif isinstance(event, ev.CodeStarted):
            steps[event.step] = f"code {event.job}"
        elif isinstance(event, ev.ToolFinished):
            found.add(f"{steps[event.step]} {event.outcome}")
        elif isinstance(event, ev.CodeFinished):
            found.add(f"{steps[event.step]} {event.verdict}")
        elif isinstance(event, ev.Answered):
            found.add(f"answered {event.outcome}")
            if event.outcome == "blocked":
                found |= {
                    f"blocked by {term}"
                    for text, rule in books.rules.items()
                    if text in event.text
                    for term in rule.terms
                }
        elif isinstance(event, ev.Briefed):
            found.add(f"briefed for {event.why}")
    return found | {name for name, met in _meetings(result).items() if met}


def _meetings(result):
    trace = result.trace
    earlier = trace.start.earlier
    notes = trace.of(ev.Noted)
    done = [write for write in result.writes if write.state == "confirmed"]
    by_inner = {write.key: write.agent in INNER for write in done}
    duplicates = [event for event in trace.of(ev.Answered) if event.outcome == "duplicate" and event.key in by_inner]
    cancelled = [str(write.arguments["item"]) for write in done if write.tool == "cancel"]
    answers = {(event.tool, event.outcome) for event in trace.of(ev.Answered)}
    return {
        "a reminder of open work": any(outcome == "reminded" for _, outcome in answers),
        "a plain function that ran": any(step.tool == "jot" for step in trace.of(ev.ToolStarted)),
        "a plain function that a rule blocked": ("jot", "blocked") in answers,
        "a plain function that is unknown": any(write.tool == "jot" for write in result.writes),
        "a plain function that an unknown call held back": ("jot", "unknown") in answers
        and earlier
        and any(write.tool == "jot" for write in earlier.unknown),
        "a choice for a person": any(event.pending.options for event in trace.of(ev.ApprovalAsked)),
        "an approval that a rule asks for": any(event.pending.constraints for event in trace.of(ev.ApprovalAsked)),
        "a hand back after a failure": any(event.recovery for event in trace.of(ev.Transferred)),
        "a denial with a reason": any(event.reason for event in trace.of(ev.Decided)),
        "an answer that a guard turned back": any(
            event.outcome == "sent_back" and TURNED_BACK in event.text for event in trace.of(ev.Answered)
        ),
        "a move from a tool": any(event.moves for event in trace.of(ev.ToolFinished)),
        "an answer from a tool": result.answer.startswith("Signed."),
        "a rule lifted by the user": any(event.lifted for event in notes),
        "a rule that cannot be read": any(event.unreadable for event in notes),
        "a rule from the nested team": any(event.constraints and event.agent in INNER for event in notes),
        "a write of the nested team": any(by_inner.values()),
        "a write that both teams asked for": any(by_inner[each.key] != (each.agent in INNER) for each in duplicates),
        "namesake writes": len(set(cancelled)) < len(cancelled),
        "a write for each of two payloads": sum(write.tool == "close" for write in done) > 1,
        "a withheld duplicate": any("[written/" not in event.text for event in duplicates),
        "an unknown write from an earlier turn": earlier and earlier.unknown,
        "a message left over from an earlier turn": earlier and earlier.conversation and earlier.unread,
    }
