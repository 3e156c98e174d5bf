"""Reading a customer's message without a language model: the rules that it sets, and the jobs that it asks for."""

import json
import re
from collections.abc import Iterator
from pathlib import Path

from swarm import Constraint, EmbeddingRouter, Router, RuleRouter
from swarm.demo import caps
from swarm.demo.shop import ITEMS

_RULES = {  # for each kind of job, the rule that the keyword router uses
    "track": r"\b(where|track|deliver|ship|my orders|status of (my )?order|parcel|package)",
    "cancel": r"\bcancel",
    "refund": r"^(?!.*\b(policy|status|how long|yet)\b).*\b(refund|money back|return|reimburse)",
    "check the refund of": r"\brefund.*\b(status|yet)\b|\bstatus\b.*\brefund",
    "explain the refund policy": r"\bpolicy|how long.*\b(refund|return)",
    "check the charges for": r"\b(charge|bill|invoice|pay|paid|cost)",
    "email the customer": r"\be-?mail me",
    "text the customer": r"\b(text me|sms)",
}
_WRITES = {  # a job that changes something also needs one of these words, since a near miss would be costly
    "refund": r"refund|money|return|reimburs|send\w* (\w+ )*back|pay me back|credit",
    "cancel": r"cancel|call\w* (\w+ )*off|stop|scrap|withdraw|no longer want|mistake|changed my mind",
}
_HARMLESS = {"refund": "explain the refund policy", "cancel": "track"}  # what each is taken for without such a word
_EFFECTS = {
    "email": r"\b(e-?mail|mail|inbox|contact|notif|messag)",
    "text": r"\b(text|sms|contact|notif|messag)",
    "refund": r"\b(refund|reimburs|revers)",
    "cancellation": r"\bcancel",
}
_PROHIBITION = re.compile(
    r"(\b(don'?t|do not|never)(?! (you|have|see|get|got|know|understand|forget|think|remember|like|receive|mind)\w*)"
    r"|\b(no need|no more|rather not|rather than|instead of"
    r"|prefer not|not by|not via|without|stop|quit|skip|avoid|keep out of|hold off)"
    r"|(?<!got )(?<!had )(?<!has )(?<!was )(?<!have )(?<!still )(?<!received )\b(no|zero)"
    r"(?= (\w+ )?(e-?mail|mail|text|sms|messag|notif|contact|refund|cancel)))\b.*",
    re.IGNORECASE,
)
_CLAUSES = re.compile(
    r"[.;!?\n]+(?:\s|$)|,| - |\b(?:and(?! (?:order )?#?\d)|but|also|then|plus|just|instead(?! of)|because)\b",
    re.IGNORECASE,
)
_MOST_CLAUSES = 40


def embedding_router() -> EmbeddingRouter:
    return EmbeddingRouter(json.loads(Path(__file__).with_name("examples.json").read_bytes()), threshold=0.15)


def keyword_router() -> RuleRouter:
    return RuleRouter(_RULES)


def _clauses(text: str) -> Iterator[tuple[str, str]]:
    """Each clause, as what it asks for and what it rules out."""
    uncapped, _ = caps.split(text)
    for clause in map(str.strip, _CLAUSES.split(uncapped)):
        match = _PROHIBITION.search(clause)
        rules_out = match and any(re.search(pattern, match[0], re.IGNORECASE) for pattern in _EFFECTS.values())
        if match and rules_out:
            yield clause[: match.start()].strip(), match[0]
        else:
            yield clause, ""


def constraints(text: str) -> list[Constraint]:
    """The team's intake: clauses such as "don't email me", and caps such as "no more than $20"."""
    rules = (rule for _, rule in _clauses(text) if rule)
    bans = [
        Constraint(rule, [effect for effect, word in _EFFECTS.items() if re.search(word, rule, re.I)]) for rule in rules
    ]
    _, limits = caps.split(text)
    return bans + limits


def _orders(text: str) -> list[str]:
    numbers = re.findall(r"(?<![$\d.])\d{4,}(?!\.?\d)", text)
    return list(
        dict.fromkeys(numbers or [id_ for id_, item in ITEMS.items() if item.split()[-1].rstrip("s") in text.lower()])
    )


def jobs(text: str, router: Router) -> list[str]:
    """Such as "refund order 1042". A job that needs an order and has none ends in "order ?"."""
    asks = [ask for ask, _ in _clauses(text) if ask][:_MOST_CLAUSES]
    whole = " ".join(asks)
    found = [job for ask in asks if " " in ask for job in _jobs_in(ask, whole, text, router)]
    if whole and not found:  # no clause says enough alone
        found = _jobs_in(whole, whole, text, router)
    found = found or [f"track order {each}" for each in _orders(whole)]
    if any(job.startswith(("refund", "cancel")) for job in found) and "text the customer" not in found:
        found.append("email the customer")  # the shop confirms every change, unless it may not
    return sorted(
        dict.fromkeys(job.replace("track order ?", "list the orders") for job in found), key=lambda j: "customer" in j
    )


def _jobs_in(ask: str, whole: str, text: str, router: Router) -> list[str]:
    """Those of one clause. `whole` is all the clauses that ask for something, and `text` the message as it came."""
    kind = router.choose(re.sub(r"#?\d+", "", ask), list(_RULES)).to
    if kind is None:
        return []
    if kind in _WRITES and not re.search(_WRITES[kind], whole, re.IGNORECASE):
        kind = _HARMLESS[kind]
    if kind.endswith(("policy", "customer")):
        return [kind]
    named = _orders(ask)
    if not named:
        named = _orders(whole)
        if kind not in _WRITES:
            named = named or _orders(caps.split(text)[0])
        elif len(named) > 1:  # a write does not guess between orders
            named = []
    return [f"{kind} order {each}" for each in named or ["?"]]
