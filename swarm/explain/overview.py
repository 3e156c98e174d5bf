"""Figures over many runs."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

from swarm.explain.story import Story
from swarm.records.run import Trace


def percentile(values: Sequence[float], share: float) -> float:
    """The nearest-rank percentile, which is always a value that occurred."""
    return sorted(values)[max(0, math.ceil(share * len(values)) - 1)] if values else 0.0


def overview(traces: Iterable[Trace]) -> dict[str, Any]:
    """Outcome rates; mean, p50, p95 and maximum of what runs used; and the busiest edges."""
    outcomes, edges, usages = Counter[str](), Counter[tuple[str, str]](), []
    scripted = False
    for trace in traces:
        scripted = scripted or trace.start.roster.scripted
        story = Story(trace)
        outcomes[story.status] += 1
        edges.update(story.edges())
        usages.append(story.usage)
    usage = {}
    for name in ("hops", "calls", "tokens", "spend", "seconds"):
        values = [float(getattr(each, name)) for each in usages]
        ranks = {"p50": 0.5, "p95": 0.95, "max": 1.0}
        usage[name] = {"mean": sum(values) / (len(values) or 1)} | {k: percentile(values, q) for k, q in ranks.items()}
    return {
        "runs": len(usages),
        "scripted": scripted,
        "outcomes": {status: count / len(usages) for status, count in outcomes.most_common()},
        "usage": usage,
        "edges": [{"sender": sender, "to": to, "count": count} for (sender, to), count in edges.most_common(10)],
    }
