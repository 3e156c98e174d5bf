"""How far a claim is backed by evidence."""

from collections.abc import Iterable
from typing import Any, Literal

from msgspec import Struct

from swarm_contracts.facts import Fact, source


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
    readings: dict[bytes, object] = {}  # the latest of each source, so that copies and re-reads count once
    check_failed = False
    for fact in facts:
        if not fact.observed:
            if fact.name == name:
                asserted.append(fact)
        elif fact.failed:
            check_failed = check_failed or fact.name == name
        elif isinstance(fact.value, dict) and name in fact.value:
            readings[source(fact)] = fact.value[name]
            check_failed = False
        elif fact.name == name:
            readings[source(fact)] = fact.value
            check_failed = False
    if readings:
        return _by_evidence(name, list(readings.values()), asserted, check_failed)
    if asserted:
        return _by_assertions(name, asserted, check_failed)
    if check_failed:
        return Claim(name, None, "candidate", 0, check_failed)
    return None


def _by_evidence(name: str, readings: list[object], asserted: list[Fact], check_failed: bool) -> Claim:
    first, *others = readings
    if any(other != first for other in others):
        return Claim(name, None, "conflict", 0, check_failed)
    if asserted:
        value = asserted[-1].value
        holds = str(value).casefold() == str(first).casefold() or value == first
    else:
        value = first
        holds = first is not False  # a check that said no
    if holds:
        return Claim(name, value, "verified", len(readings), check_failed)
    return Claim(name, value, "rejected", len(readings), check_failed)


def _by_assertions(name: str, asserted: list[Fact], check_failed: bool) -> Claim:
    standing = list({fact.agent: fact for fact in asserted if fact.standing != "rejected"}.values())
    if not standing:
        return Claim(name, asserted[-1].value, "rejected", 0, check_failed)
    disputed = asserted[-1].standing == "conflict"  # an agent can disagree with itself, on two branches
    if disputed or any(fact.value != standing[0].value for fact in standing):
        return Claim(name, None, "conflict", 0, check_failed)
    return Claim(name, standing[0].value, "candidate", 0, check_failed)
