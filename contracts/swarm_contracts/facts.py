"""What a run has established and how, who may see it, and when one fact stands for another."""

from collections.abc import Collection, Iterable, Mapping
from typing import Any, Literal

from msgspec import Struct, json
from msgspec.structs import replace

from swarm_contracts.compact import leaves
from swarm_contracts.log import copied
from swarm_contracts.sameness import meaning
from swarm_contracts.shown import Shown, spelled
from swarm_contracts.words import Attachment

Kind = Literal["observed", "inferred", "assumption", "ruled_out", "artifact"]

_MOST_VALUES = 50  # of one call, that are looked for inside the texts of another


class Fact(Struct, frozen=True, omit_defaults=True):
    """A tool's result (kind "observed", named after the tool), or something that an agent asserted."""

    id: str
    name: str
    value: Any
    kind: Kind
    agent: str
    at: float = 0.0  # when it was read or asserted, in seconds since the epoch
    confidence: float = 1.0
    source: int | None = None  # the step whose call returned it
    scope: dict[str, Any] | None = None  # that call's arguments
    version: int = 1  # goes up when the same source gives another value
    effect: str | None = None
    failed: bool = False  # the call failed, and `value` says why
    private: bool = False
    standing: Literal["conflict", "rejected"] | None = None  # set where branches disagreed
    relayed: bool = False  # the runtime made it of an agent's answer or payload, so it claims nothing
    attachments: tuple[Attachment, ...] = ()  # the files in a tool's result
    posing: bool = False  # it is asserted under the name of a tool's result, so it never answers for that name

    @property
    def observed(self) -> bool:
        """Whether a tool returned it."""
        return self.kind == "observed"

    @property
    def number(self) -> int:
        """Its place among all the facts of a conversation, in the order in which they came about."""
        return int(self.id[1:])

    def detached(self) -> "Fact":
        """A copy that shares nothing changeable with this one."""
        return replace(self, value=copied(self.value), scope=copied(self.scope))


def latest_named(newest_first: Iterable[Fact], name: str) -> Fact | None:
    """The latest fact of this name, leaving out failed calls, overruled claims, and claims to be a tool's result."""
    named = (fact for fact in newest_first if fact.name == name)
    return next((fact for fact in named if not (fact.failed or fact.standing or fact.posing)), None)


def may_see(viewer: str, sees: Collection[str] | None, author: str | None, private: bool) -> bool:
    """Whether an agent may see what `author` established. What has no author is for everyone."""
    if author is None or author == viewer:
        return True
    return not private and (sees is None or author in sees)


def reading_of(tool: str, arguments: Mapping[str, Any] | None) -> bytes:
    """The source of what this call returns."""
    return json.encode((tool, arguments), order="sorted")


def source(fact: Fact) -> bytes:
    """Equal for facts that are readings of the same thing, or assertions under one name. Failures stand apart."""
    if not fact.observed:
        return json.encode((fact.name, fact.kind))
    if fact.failed:
        return reading_of(fact.name, fact.scope) + b"!"
    return reading_of(fact.name, fact.scope)


def repeats(fact: Fact, before: Fact, sees: Collection[str] | None) -> bool:
    """Whether an assertion adds nothing to an earlier one of the same value, for a holder that `sees` these agents.

    Doubt is worth recording, and certainty is not: an assertion gains nothing by being repeated.
    Two answers in the same words are still two answers.
    """
    if fact.observed or fact.relayed or before.standing != fact.standing or fact.confidence < before.confidence:
        return False
    return may_see(fact.agent, sees, before.agent, private=False)


def newest_reading(
    facts: Iterable[Fact], tool: str, arguments: Mapping[str, Any], about: Mapping[str, str] | None = None
) -> Fact | None:
    """The newest result of a tool about the same subject as these arguments.

    `about` maps that tool's arguments to these. Without it, as up to format 2, those that both calls have must agree.
    """
    newest = None
    for fact in facts:
        if fact.name != tool or not fact.observed or fact.failed:
            continue
        scope = fact.scope or {}
        pairs = {name: name for name in scope if name in arguments} if about is None else about
        agrees = all(meaning(scope.get(theirs)) == meaning(arguments.get(ours)) for theirs, ours in pairs.items())
        if agrees and (newest is None or fact.at > newest.at):
            newest = fact
    return newest


def share_a_subject(read: Any, write: Any) -> bool:
    """Nothing declares what a call is about, so their values have to tell: one of either stands in the other.

    A call with no values may be about anything.
    """
    looked_for = _values(read)
    written = _values(write)
    if not (looked_for and written):
        return True
    shown = Shown("\n".join(written))
    return not set(looked_for).isdisjoint(written) or any(map(shown.has, looked_for[:_MOST_VALUES]))


def may_outdate(write: Fact, read: Fact) -> bool:
    """Whether they share a subject, or the read's result names one of the write's, as a list of orders does."""
    if read.scope == write.scope or share_a_subject(read.scope, write.scope):
        return True
    result = Shown(json.encode(read.value).decode().casefold())
    return any(value in result.text and result.has(value) for value in _values(write.scope)[:_MOST_VALUES])


def _values(arguments: Any) -> list[str]:
    given = (leaf for leaf in leaves(arguments) if leaf is not None and not isinstance(leaf, bool))
    return [text for leaf in given if (text := spelled(leaf).strip().removeprefix("#").casefold())]
