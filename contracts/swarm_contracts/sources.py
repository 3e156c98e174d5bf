"""Where a value came from: the user's own words, or a tool's result.

Only those two are evidence. What an agent says is not looked at, so a value gains nothing by being repeated. Nor
does it by being given to a tool that hands it back.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from swarm_contracts.compact import leaves, unpacked
from swarm_contracts.facts import Fact, reading_of
from swarm_contracts.sameness import meaning
from swarm_contracts.shown import spelled
from swarm_contracts.values import as_amount, as_number
from swarm_contracts.words import Said

USER = "user"

_LETTER = r"[^\W\u2e80-\uffff]"  # scripts that put no spaces between words have none of these
# A word goes on over the marks that join the parts of an address, an id or a number. The name before an @ is
# a word by itself, as a handle is.
_BEGINS = rf"(?<!{_LETTER})(?<!@)(?<!{_LETTER}[-.+/'])(?<!\d[,:])"
_ENDS = rf"(?!{_LETTER}|[-.+/']{_LETTER}|[,:]\d)"
_AMOUNT = re.compile(rf"{_BEGINS}(?<!(?<![\w.])[.,])-?\d[\d.,']*(?<=\d){_ENDS}")  # ".50" is not 50
_GROUPED_FROM = 12  # characters, from which people write an id in groups, as they do an IBAN
_LONGEST = 2_000


def origin(value: object, sources: Sequence[str], messages: Sequence[Said], newest_first: Iterable[Fact]) -> str | None:
    """The first of the sources that holds the value, in words. None if none does."""
    if USER in sources:
        for number, said in enumerate(messages, 1):
            if said.agent is None and mentions(said.text, value):
                return f"the user's message m{number}"
    wanted = meaning(value)
    seen = set()
    for fact in newest_first:
        paths = [source for source in sources if source.partition(".")[0] == fact.name]
        if not paths or not fact.observed or fact.failed or (call := reading_of(fact.name, fact.scope)) in seen:
            continue
        seen.add(call)  # a later reading takes the place of an earlier one
        for source in paths:
            found = _beneath(unpacked(fact.value), source.split(".")[1:])
            if any(meaning(each) == wanted for each in found) and not _is_echoed(value, fact):
                return f"{source} in {fact.id}"
    return None


def mentions(text: str, value: object) -> bool:
    """Whether a value stands in a text as whole words, or as an amount in any usual spelling."""
    words = spelled(value).strip()
    if (number := as_number(value)) is not None:
        return any(as_number(as_amount(found) or found) == number for found in _AMOUNT.findall(text))
    if not 0 < len(words) <= _LONGEST:
        return False
    pattern = r"\s+".join(map(re.escape, words.split()))
    joined = words.replace(" ", "")
    if len(joined) >= _GROUPED_FROM and joined.isalnum() and not joined.isalpha():
        pattern = r"\s*".join(joined)
    return re.search(_BEGINS + pattern + _ENDS, text, re.IGNORECASE) is not None


def _is_echoed(value: object, fact: Fact) -> bool:
    given = (each for each in leaves(fact.scope or {}) if each is not None)
    return any(meaning(each) == meaning(value) or mentions(spelled(each), value) for each in given)


def _beneath(value: Any, path: Sequence[str]) -> Iterator[Any]:
    """All that stands at a path, through any lists. The keys of an object of records are ids too."""
    if isinstance(value, list):
        for item in value:
            yield from _beneath(item, path)
    elif isinstance(value, dict) and path and path[0] in value:
        yield from _beneath(value[path[0]], path[1:])
    elif isinstance(value, dict):
        is_by_id = all(isinstance(item, dict) for item in value.values())
        if is_by_id and not path:
            yield from value
        for item in value.values() if is_by_id or not path else ():
            yield from _beneath(item, path)
    elif not path and value is not None:
        yield value
