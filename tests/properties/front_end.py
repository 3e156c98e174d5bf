"""What must hold of any run as a customer's front end is told it."""

from collections import Counter

from swarm.serve.agui.turn import Turn
from swarm.serve.disclosure import Disclosure
from tests.properties.books import INDISCREET


def check(books, result):
    turn = Turn("key", Disclosure(result.trace.start.roster, ()))
    told = [each for event in result.trace for each in turn.see(event)]
    kinds = Counter(each.type.value for each in told)
    assert kinds["TEXT_MESSAGE_START"] == kinds["TEXT_MESSAGE_END"]
    assert kinds["TOOL_CALL_START"] == kinds["TOOL_CALL_RESULT"] or result.pending
    assert turn.overview()["status"] == result.status
    of_tools = "".join(each.model_dump_json() for each in told if each.type.value.startswith("TOOL_"))
    assert "/private/" not in of_tools
    assert not (books.has_guards and INDISCREET in repr(told))
    said = [each.content for each in turn.messages.values() if each.role == "assistant" and each.content]
    assert "".join("".join(said).split()).endswith("".join(result.answer.split()))
