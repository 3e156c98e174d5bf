"""The page of each turn of a trial, under what the comparison made of that trial."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from swarm.compare.trials import Trial
from swarm.compare.workloads.cases import Case
from swarm.compare.workloads.reasons import Miss, StepError
from swarm.core import events as ev
from swarm.explain.hops import link_to_calls
from swarm.explain.markup import Markup, fold, folded, soft, tag
from swarm.explain.story import Stay, Story
from swarm.explain.viewer import page_of
from swarm.records.run import Trace

_WRITES = 8  # the latest, as places to look


class _Place(NamedTuple):
    """A hop that is worth reading, and what happened in it."""

    turn: int
    stay: Stay
    what: str


def pages(trial: Trial, case: Case, traces: Sequence[Trace]) -> Iterator[tuple[str, str]]:
    """Each turn's run id, and its page."""
    turns = [Story(trace) for trace in traces]
    for number, story in enumerate(turns):
        yield trial.run_ids[number], page_of(story, verdict=_Verdict(trial, case, turns, number).section())


class _Verdict:
    """As the page of turn `here` shows it."""

    def __init__(self, trial: Trial, case: Case, turns: Sequence[Story], here: int) -> None:
        self._trial = trial
        self._case = case
        self._turns = turns
        self._here = here

    def section(self) -> Markup:
        trial = self._trial
        word = "passed" if trial.passed else "failed"
        by_places: dict[tuple[_Place, ...], list[Miss]] = {}
        for miss in trial.misses:
            by_places.setdefault(tuple(self._places(miss)), []).append(miss)
        reasons = (
            tag("li", (folded(miss.text) for miss in misses), map(self._link, places))
            for places, misses in by_places.items()
        )
        return tag(
            "section",
            tag("p", tag("a", "← The report", href="../report.html#cases"), tag("span", self._about(), class_="soft")),
            tag("p", "✓" if trial.passed else "✗", " Case ", tag("bdi", self._case.id), f" {word}", class_="headline"),
            tag("ul", reasons, map(self._error, trial.errors)),
            self._remarks(),
            class_=f"verdict {word}",
        )

    def _about(self) -> str:
        key = self._trial.key
        about = f" · {key.mode} · run {key.repeat + 1}"
        if key.scale != 1:
            about += f" · {key.scale:g}× the budget"
        if key.fault:
            about += f" · with a fault injected in {key.fault}"
        return about

    def _remarks(self) -> Iterator[Markup]:
        trial = self._trial
        if not trial.passed and self._turns[self._here].status == "completed":
            yield soft("The run's own status, completed, says only that the team gave an answer.")
        if trial.fault_missed:
            yield soft("That agent never moved, so the fault never struck.")
        if self._case.user:
            yield fold("What the simulated user was told", folded(self._case.user, 2_000))
        if len(self._turns) > 1:
            yield tag("p", "Turn", ((" ", self._turn(number)) for number in range(len(self._turns))), class_="turns")

    def _turn(self, number: int) -> Markup:
        if number == self._here:
            return tag("b", number + 1)
        return tag("a", number + 1, href=f"{self._trial.run_ids[number]}.html")

    def _error(self, error: StepError) -> Markup:
        origin = "Injected fault" if error.injected else "Real error"
        places = self._at_step(error.run_id, error.step, "this happened")
        words = folded(f"{origin}, in the {error.source} of {error.agent}: {error.text}")
        return tag("li", words, map(self._link, places), class_="error")

    def _link(self, place: _Place) -> Markup:
        stay = place.stay
        file = "" if place.turn == self._here else f"{self._trial.run_ids[place.turn]}.html"
        where = f"#{stay.number}"
        if len(self._turns) > 1:
            where = f"turn {place.turn + 1}, {where}"
        verb = "was sent" if stay.exchanges else "did"
        link = link_to_calls(stay, f"What {stay.label} {verb} when {place.what}", file)
        return tag("p", link, tag("span", f" ({where})", class_="soft"))

    def _places(self, miss: Miss) -> list[_Place]:
        """The hop at fault where a miss names its step. Otherwise those where things most likely went wrong."""
        found: list[_Place] = []
        name = miss.subject
        if miss.run_id and miss.step is not None:
            found = self._at_step(miss.run_id, miss.step, "it made that write")
        elif miss.kind == "agent":
            found = [_Place(n, stay, f"{name} was on offer") for n, stay in self._stays() if name in stay.offered]
        elif miss.kind == "tool":
            found = [_Place(n, stay, f"it could call {name}") for n, stay in self._stays() if self._has(n, stay, name)]
        elif miss.kind in ("state", "scorer"):
            places = self._writes()[-_WRITES:]
            last = self._last_word()
            if all(place.stay is not last.stay for place in places):
                places.append(last)
            return places
        return found[:1] or [self._last_word()]

    def _stays(self) -> Iterator[tuple[int, Stay]]:
        return ((number, stay) for number, story in enumerate(self._turns) for stay in story.stays)

    def _has(self, turn: int, stay: Stay, tool: str) -> bool:
        seat = self._turns[turn].state.roster.within(stay.team).seats.get(stay.agent)
        return seat is not None and tool in seat.tools

    def _at_step(self, run_id: str, step: int, what: str) -> list[_Place]:
        for number, story in enumerate(self._turns):
            if story.run_id == run_id and (stay := story.stay_of(step)):
                return [_Place(number, stay, what)]
        return []

    def _writes(self) -> list[_Place]:
        places = []
        for number, stay in self._stays():
            tools = [event.tool for event in stay.events if isinstance(event, ev.ToolStarted) and event.key]
            if tools:
                places.append(_Place(number, stay, f"it called {', '.join(dict.fromkeys(tools))}"))
        return places

    def _last_word(self) -> _Place:
        """A supervisor may pass an answer on unread, so it is the last hop in which a model or code moved."""
        story = self._turns[-1]
        stay = next((stay for stay in reversed(story.stays) if stay.by), story.last)
        return _Place(len(self._turns) - 1, stay, "it had the last word")
