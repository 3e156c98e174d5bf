"""How many of the values behind a recorded call were in the request that the call answers."""

import re

from benchmarks.desks import OWNERS

NEED_CONSENT = ("send_certificate", "cancel_", "update_", "book_")
AMOUNT_OR_FLIGHT = re.compile(r"(?<=\$)\d+|HAT\d+")


def texts_in(value):
    """Every string in the arguments that is too long to match by chance."""
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, list):
        return [text for item in value for text in texts_in(item)]
    if isinstance(value, str) and len(value) > 2:
        return [value]
    return []


def arguments_in_view(request, name, arguments, past):
    """The call's values that an earlier message or result held."""
    if name not in OWNERS:
        return {}
    transcript = "\n".join(message["content"] or "" for message in past)
    needed = [text for text in texts_in(arguments) if text in transcript]
    shown = request.text
    return {"arguments": len(needed), "arguments seen": sum(text in shown for text in needed)}


def offers_in_view(request, name, past):
    """Before a write, the amounts and flights in the last two messages to the user, which are what was agreed to."""
    if not name.startswith(NEED_CONSENT):
        return {}
    said = [each["content"] for each in past if each["role"] == "assistant" and not each.get("tool_calls")]
    offered = set(AMOUNT_OR_FLIGHT.findall(" ".join(said[-2:])))
    shown = request.text.removeprefix(request.instructions)  # the policy names amounts of its own
    seen = [value for value in offered if re.search(rf"\b{value}\b", shown)]
    return {"offers": len(offered), "offers seen": len(seen)}
