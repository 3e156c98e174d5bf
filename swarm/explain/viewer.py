"""One run as a page that works offline."""

from swarm.explain import parts
from swarm.explain.hops import Timeline
from swarm.explain.markup import Markup, document, fold, tag
from swarm.explain.story import Story
from swarm.records.run import Trace


def page(trace: Trace, *, why: str | None = None, running: bool | None = None) -> str:
    """The outcome, the route, the budget, findings, and each hop with all that its model read and said.

    `why` adds the chain of decisions that gave that agent control. `running` is as for `Story`.
    """
    return page_of(Story(trace, running=running), why=why)


def page_of(story: Story, *, why: str | None = None, verdict: Markup | None = None) -> str:
    """`verdict` is what a comparison makes of the run. It stands first."""
    timeline = Timeline(story)
    rows = timeline.rows(opened={stay.number for stay in story.why(why)} if why else ())
    final = "The contract at the end" if story.state.ended else "The contract now"
    return document(
        f"Run {story.run_id}",
        verdict,
        _section("Earlier turns", parts.conversation(story)),
        tag("section", parts.outcome(story), class_="outcome"),
        _section(f"Why {why} got control", parts.why(story, why)) if why else None,
        tag("div", _section("Route", parts.route(story)), _section("Budget left", parts.budget(story)), class_="pair"),
        _section("Findings", parts.findings(story)),
        _section("Hops", rows),
        tag("section", fold(final, parts.contract(story))),
        script=parts.script() if timeline.blocks.linked else "",
    )


def _section(title: str, content: Markup) -> Markup | None:
    if not content:
        return None
    return tag("section", tag("h2", title), content)
