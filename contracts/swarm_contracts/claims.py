"""How far a claim is backed by evidence."""

from collections.abc import Iterable
from typing import Any, Literal

from msgspec import Struct, json

from swarm_contracts.facts import Fact


class Claim(Struct, frozen=True):
    """The standing of everything said under one name.

    `sources` counts independent tool calls that agree. `check_failed` means that the latest attempt to check
    it broke, which is not the same as a check that said no.
    """

    name: str
    value: Any
    state: Literal["candidate", "verified", "conflict", "rejected"]
    sources: int = 0
    check_failed: bool = False


def weigh(name: str, facts: Iterable[Fact]) -> Claim | None:
    """Set what agents asserted under `name` against the results of that name, or with a field of that name."""
    asserted: list[Fact] = []
    readings: dict[bytes, Any] = {}  # the latest of each source, so that copies and re-reads count once
    check_failed = False
    for fact in facts:
        if not fact.observed:
            asserted += [fact] if fact.name == name else []
        elif fact.failed:
            check_failed = check_failed or fact.name == name
        elif (in_field := isinstance(fact.value, dict) and name in fact.value) or fact.name == name:
            readings[json.encode([fact.name, fact.scope], order="sorted")] = (
                fact.value[name] if in_field else fact.value
            )
            check_failed = False
    if readings:
        first, *others = readings.values()
        if any(other != first for other in others):
            return Claim(name, None, "conflict", 0, check_failed)
        value = asserted[-1].value if asserted else first
        agrees = str(value).casefold() == str(first).casefold() or value == first
        holds = agrees and (bool(asserted) or first is not False)
        return Claim(name, value, "verified" if holds else "rejected", len(readings), check_failed)
    if not asserted:
        return Claim(name, None, "candidate", 0, True) if check_failed else None
    standing = list({fact.agent: fact for fact in asserted if fact.standing != "rejected"}.values())
    if not standing:
        return Claim(name, asserted[-1].value, "rejected", 0, check_failed)
    disputed = asserted[-1].standing == "conflict"  # an agent can disagree with itself, on two branches
    if disputed or any(fact.value != standing[0].value for fact in standing):
        return Claim(name, None, "conflict", 0, check_failed)
    return Claim(name, standing[0].value, "candidate", 0, check_failed)
