"""Finding a cap on refunds in a customer's message, such as "no more than $20"."""

import re
from decimal import Decimal

from swarm import Constraint

_SMALL = "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen"
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety"
_NUMBERS = {word: value for value, word in enumerate(f"{_SMALL} seventeen eighteen nineteen".split())}
_NUMBERS |= {word: 20 + 10 * place for place, word in enumerate(_TENS.split())}

_WORD = rf"(?:{'|'.join(_NUMBERS)}|(?:a )?hundred)\b"
_SPELLED = rf"{_WORD}(?:[ -](?:and )?{_WORD}){{0,4}}"
_DIGITS = r"(?:\d{1,3}(?:,\d{3}){1,3}|\d{1,12})(?:\.\d\d?)?(?!\d)"
_MONEY = rf"(?:(?:US)?\$ ?|USD ?){_DIGITS}(?: dollars)?|(?:{_DIGITS}|{_SPELLED}) ?(?:\$|(?:dollars?|bucks|USD)\b)"
# A bare number is money only where its clause ends, and if it is too short to be an order's.
_BARE = rf"(?:\d{{1,3}}(?:\.\d\d?)?|{_SPELLED})(?=[.,;!?]?\s*$|[.,;!?]\s| (?:and|but|please|each|in|for|on)\b)"
_AMOUNT = rf"(?P<amount>{_MONEY}|{_BARE})"
_OVER = r"(?:more than|over|above|beyond|past|exceed\w*|(?:higher|greater) than)"
_NOT = r"(?:no|not|nothing|never|don't|dont|do not|can't|cannot|mustn't|shouldn't|without|unless)"
_BETWEEN = r"(?:(?!but\b|and\b|e-?mail|text)[\w']+ ){0,5}?"
_WORDINGS = [
    rf"\b(?P<ask>ask|check with) me {_BETWEEN}{_OVER} {_AMOUNT}",
    rf"\b{_NOT} {_BETWEEN}{_OVER} {_AMOUNT}",
    rf"\b(?:at (?:the )?most|up to|max(?:imum)?|cap(?:ped)?|limit(?:ed)?|ceiling|within)\b"
    rf":? (?:(?:it|that|the|refunds?|amount|of|at|to|is) ){{0,4}}{_AMOUNT}",
    rf"(?<!no )(?<!not )\b(?P<below>under|below|less than) {_AMOUNT}",
    rf"\b(?:only|just) (?:refund |pay )?(?:me )?(?P<amount>{_MONEY})",
    rf"(?<![\w.,])(?P<amount>{_MONEY}),? (?:is (?:the|my) )?"
    r"(?:max(?:imum)?|at (?:the )?most|tops|or (?:less|under|below)|limit|cap|only|(?:and )?no more)\b",
]
_CAPS = [re.compile(rf"{wording}(?P<each> each| apiece| per \w+)?", re.IGNORECASE) for wording in _WORDINGS]


def split(text: str) -> tuple[str, list[Constraint]]:
    """The message without its caps, and each of them as a rule on the `amount` that the refund tools derive."""
    text = text.replace("’", "'")
    rules: list[Constraint] = []
    for cap in _CAPS:
        rules += map(_rule, cap.finditer(text))
        text = cap.sub(_gap, text)
    return text, rules


def _gap(match: re.Match[str]) -> str:
    """In "only refund $20 of 1042", the request stands inside the cap."""
    if re.match(r"(only|just) refund", match[0], re.IGNORECASE):
        return "refund"
    return ""


def _rule(match: re.Match[str]) -> Constraint:
    parts = match.groupdict()
    limit = _number(parts["amount"])
    if parts.get("below"):
        limit -= Decimal("0.01")
    bound = int(limit) if limit == int(limit) else float(limit)
    if parts.get("ask") or parts["each"]:
        return Constraint(match[0], on="refund", argument="amount", max=bound, unless_approved=bool(parts.get("ask")))
    return Constraint(match[0], on="refund", argument="amount", total=bound)


def _number(amount: str) -> Decimal:
    if digits := re.search(_DIGITS, amount):
        return Decimal(digits[0].replace(",", ""))
    number = 0
    for word in re.findall(r"\w+", amount.casefold()):
        if word == "hundred":
            number = max(number, 1) * 100
        else:
            number += _NUMBERS.get(word, 0)
    return Decimal(number)
