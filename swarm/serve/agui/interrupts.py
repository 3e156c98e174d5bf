"""A decision that a run waits for, as an AG-UI interrupt."""

from datetime import UTC, datetime
from typing import Any

from ag_ui import core as ui

from swarm.core.events import Pending
from swarm.serve.agui.turn import Turn
from swarm.serve.disclosure import Disclosure

_DENIAL = {"approved": {"type": "boolean"}, "reason": {"type": "string"}}


def interrupt(turn: Turn, pending: Pending, disclosure: Disclosure, *, may_approve: bool) -> ui.Interrupt:
    expires = None
    if pending.expires_at is not None:
        expires = datetime.fromtimestamp(min(pending.expires_at, 2**37), UTC).isoformat()
    call = turn.calls_asked.get(pending.id)
    return ui.Interrupt(
        id=f"{turn.key}/{pending.id}",  # as `asking` reads it back
        reason="tool_call" if call else "confirmation",
        message=_question(pending) if may_approve else "This waits for someone else's decision.",
        tool_call_id=call,
        response_schema=_schema(pending) if may_approve else None,
        expires_at=expires,
        metadata={"mayApprove": may_approve, **disclosure.of_pending(pending, may_approve=may_approve)},
    )


def _question(pending: Pending) -> str:
    if pending.tool:
        return f"May {pending.agent} call {pending.tool}?"
    return f"Which is right: {' or '.join(pending.options)}?"


def _schema(pending: Pending) -> dict[str, Any]:
    """With any further keyword, assistant-ui offers no buttons of its own."""
    if pending.tool:
        return {"type": "object", "properties": _DENIAL, "required": ["approved"]}
    return {"type": "object", "properties": {"choice": {"enum": list(pending.options)}}, "required": ["choice"]}
