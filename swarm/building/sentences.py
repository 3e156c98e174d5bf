"""Checking what a team says to its users in place of the runtime's own sentences."""

from collections.abc import Mapping
from string import Formatter

from swarm.building.lineup import Lineup
from swarm.core.prompts import SENTENCES, TOOL_IN_WORDS
from swarm_budgets import SwarmError
from swarm_routing import did_you_mean

_MAY_BE_EMPTY = ("so_far", "looked_up", "which_of")


def check(team: Lineup) -> None:
    given = team.settings.sentences
    if not isinstance(given, Mapping):
        raise SwarmError(
            f"sentences={given!r:.80}: give a dict, such as {{'declined': 'Dabei kann ich nicht helfen.'}}."
        )
    known = SENTENCES | {TOOL_IN_WORDS + tool.name: "" for _, tool in team.tools_within()}
    for name, text in given.items():
        if name not in known:
            raise SwarmError(f"sentences: there is no sentence {name!r}. {did_you_mean(str(name), known)}")
        if not isinstance(text, str) or not (text.strip() or name in _MAY_BE_EMPTY):
            raise SwarmError(f"sentences[{name!r}] is {text!r:.80}. Give it words, since the user must be told this.")
        if name in SENTENCES:
            _check_blanks(name, text)


def _check_blanks(name: str, text: str) -> None:
    offered = _blanks(SENTENCES[name])
    try:
        used = _blanks(text)
    except ValueError as error:
        raise SwarmError(f"sentences[{name!r}]: {error}. Write a brace as {{{{ or }}}}.") from None
    if unknown := used - offered:
        has = ", ".join(sorted(offered)) or "none"
        raise SwarmError(f"sentences[{name!r}] has the blank {min(unknown)}, and its blanks are: {has}.")
    if name == "held_back" and "{calls}" not in used:
        raise SwarmError("sentences['held_back'] needs {calls}, since the user's reply may agree to those calls.")


def _blanks(text: str) -> set[str]:
    """Each as it is written, so that one with a format or a conversion is none of ours."""
    fields = (parts[1:] for parts in Formatter().parse(text) if parts[1] is not None)
    return {f"{{{name}{f'!{how}' if how else ''}{f':{spec}' if spec else ''}}}" for name, spec, how in fields}
