"""A router that learns from example requests and runs on this machine (extra `local`)."""

import math
import threading
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from importlib.util import find_spec
from typing import Any, Self, TypedDict, Unpack

from swarm_routing.encoder import MODEL, Encoder
from swarm_routing.history import MOST_EXAMPLES, NotATrace, Recorded, examples_in, routings_in, wording
from swarm_routing.routers import Choice, unreachable
from swarm_routing.sampling import fewest_items, most_misses

_RIDGE = 0.3
_WRONG_CONFIDENCE = 0.8  # any surer, and a few hundred examples leave many more requests to the model
_DECLINE_CONFIDENCE = 0.95  # requests that are out of scope vary far more than any sample of them
_ROUNDING = 1e-5  # a text scores a little otherwise by itself than in a batch


class RouterOptions(TypedDict, total=False):
    """The options of an `EmbeddingRouter` that are not learnt."""

    threshold: float
    max_wrong: float | None
    out_of_scope: Sequence[str]
    decline: float
    model: str | Encoder


class EmbeddingRouter:
    """Picks the peer whose examples a request is like, and is unsure below `threshold`.

    Scores come from kernel ridge regression on sentence embeddings: near 1 for an example, near 0 for a request
    unlike any. `out_of_scope` requests set the threshold instead, so that at least `decline` of new ones fall below it.
    With `max_wrong`, the best peer must also lead by so much that at most that share of requests go to a wrong one.
    It is unsure of requests that are most like those in `keep`.
    `model` is a Hugging Face name or a folder with `tokenizer.json` and `onnx/model.onnx`.
    """

    def __init__(
        self,
        examples: Mapping[str, Sequence[str]],
        *,
        threshold: float = 0.2,
        max_wrong: float | None = None,
        keep: Sequence[str] = (),
        out_of_scope: Sequence[str] = (),
        decline: float = 0.85,
        model: str | Encoder = MODEL,
    ) -> None:
        self.examples = {peer: _listed(texts) for peer, texts in examples.items()}
        self.keep = _listed(keep)
        self.threshold = threshold
        self.max_wrong = max_wrong
        self.margin: float | None = None  # the lead that `max_wrong` demands, once it is fitted
        self._out_of_scope = _listed(out_of_scope)
        self._decline = decline
        self._encoder = model if isinstance(model, Encoder) else Encoder(model)
        self._fault_in_traces: str | None = None
        self._groups: dict[str | None, list[str]] = {}  # the columns of the scores; None is for `keep`
        self._fitted: tuple[Any, Any] | None = None
        self._fitting = threading.Lock()

    @classmethod
    def from_traces(cls, traces: Recorded | Iterable[Recorded], agent: str, **options: Unpack[RouterOptions]) -> Self:
        """A router to stand in for `agent`, with examples from its transfers in completed runs, unless they bounced."""
        try:
            examples, kept = examples_in(routings_in(traces, agent))
            fault = (
                f"the router has nothing to learn from: no completed run has a transfer by {agent!r} that did not "
                "bounce. Check the name, or give more traces."
            )
        except NotATrace as error:
            examples, kept, fault = {}, [], str(error)
        router = cls(examples, keep=kept, **options)
        router._fault_in_traces = None if examples else fault
        return router

    @staticmethod
    def installed() -> bool:
        """Whether the extra `local` is there."""
        return all(find_spec(name) for name in ("onnxruntime", "tokenizers", "huggingface_hub"))

    def problems(self, peers: Collection[str]) -> Iterator[str]:
        yield from self._mistakes()
        yield from unreachable(self.examples, peers)
        for peer, texts in self.examples.items():
            if not texts:
                yield f"the router has no examples for {peer!r}. Add some."
        count = sum(map(len, self.examples.values())) + len(self.keep)
        if count > MOST_EXAMPLES:
            yield f"the router has {count:,} examples, and the limit is {MOST_EXAMPLES:,}. Use a sample."
        if not self.installed():
            yield "EmbeddingRouter needs the extra `local`. In the project's folder: pip install '.[local]'"

    def _mistakes(self) -> Iterator[str]:
        """Those with which it cannot be fitted."""
        if self._fault_in_traces:
            yield self._fault_in_traces
        if self.max_wrong is not None and not (isinstance(self.max_wrong, int | float) and 0 < self.max_wrong < 1):
            yield f"max_wrong={self.max_wrong!r}. Give a share above 0 and below 1, such as 0.04."
        if self._out_of_scope and not (isinstance(self._decline, int | float) and 0 <= self._decline <= 1):
            yield f"decline={self._decline!r}. Give a share from 0 to 1, such as 0.85."

    # Choosing.

    def choose(self, text: str, peers: Sequence[str]) -> Choice:
        scores = self._scores(text)
        best = max((name for name in scores if name is None or name in peers), key=scores.__getitem__, default=None)
        if best not in scores or scores[best] < self.threshold:
            return Choice(None, f"no peer scores {self.threshold:.2f} or more")
        if best is None:
            return Choice(None, "closest to the requests that it keeps")
        if self.max_wrong is not None and self.margin == math.inf:
            needed = fewest_items(self.max_wrong, _WRONG_CONFIDENCE)
            return Choice(None, f"max_wrong={self.max_wrong:g} needs {needed:,} different examples or more")
        # A peer that is out of reach is still a rival: the request may well be its own.
        lead = scores[best] - max((score for name, score in scores.items() if name != best), default=0.0)
        if self.margin is not None and lead <= self.margin:
            return Choice(None, f"{best} leads by {lead:.2f}, and max_wrong needs more than {self.margin:.2f}")
        return Choice(best, f"closest to the examples for {best} (score {scores[best]:.2f})")

    def _scores(self, text: str) -> dict[str | None, float]:
        """How well a request fits each peer, and those that are kept. The first call fits the router."""
        known, weights = self.fit()
        row = _likeness(self._embed([text]), known) @ weights
        return dict(zip(self._groups, row[0].tolist(), strict=True))

    # Learning.

    def fit(self) -> tuple[Any, Any]:
        """Load the model and learn the examples, once. Call it at start-up to keep that out of the first run."""
        with self._fitting:
            if self._fitted is None:
                self._fitted = self._learn()
            return self._fitted

    def _learn(self) -> tuple[Any, Any]:
        import numpy as np

        for mistake in self._mistakes():
            raise ValueError(mistake)
        groups = self._groups = self._grouped()
        known = self._embed([text for texts in groups.values() for text in texts])
        targets = np.repeat(np.eye(len(groups)), [len(texts) for texts in groups.values()], axis=0)
        system = _likeness(known, known) + _RIDGE * np.eye(len(known))
        weights = np.linalg.solve(system, targets)
        if self._out_of_scope:
            strays = _likeness(self._embed(self._out_of_scope), known) @ weights
            self.threshold = self._threshold_above(strays[:, : len(self.examples)].max(axis=1).tolist())
        if self.max_wrong is not None:
            # In ridge regression, this is exactly how each example would score if all but it had been learnt.
            left_out = targets - weights / np.linalg.inv(system).diagonal()[:, None]
            self.margin = self._margin_for(self.max_wrong, left_out.tolist(), targets.argmax(axis=1).tolist())
        return known, weights

    def _grouped(self) -> dict[str | None, list[str]]:
        groups: dict[str | None, list[str]] = dict(self.examples.items())
        if self.keep:
            groups[None] = self.keep
        if self.max_wrong is None:
            return groups
        # An example that is left out would be vouched for by its own copy.
        return {name: list({wording(text): text for text in texts}.values()) for name, texts in groups.items()}

    def _threshold_above(self, strays: list[float]) -> float:
        """Above enough of these scores that `decline` of new ones fall below it; above all, if they are too few."""
        passing = most_misses(len(strays), 1 - self._decline, _DECLINE_CONFIDENCE) or 0
        if passing == len(strays):
            return min(strays)
        return sorted(strays, reverse=True)[passing] + _ROUNDING

    def _margin_for(self, max_wrong: float, rows: list[list[float]], labels: list[int]) -> float:
        """The smallest lead above which few enough of the examples, each scored without itself, go astray."""
        allowed = most_misses(len(rows), max_wrong, _WRONG_CONFIDENCE)
        if allowed is None:
            return math.inf
        wrong_leads = []
        for row, label in zip(rows, labels, strict=True):
            best = row.index(max(row))
            is_routed = best < len(self.examples) and row[best] >= self.threshold
            if is_routed and best != label:
                wrong_leads.append(row[best] - sorted(row)[-2])
        if len(wrong_leads) <= allowed:
            return 0.0
        return sorted(wrong_leads, reverse=True)[allowed]

    def _embed(self, texts: Sequence[str]) -> Any:
        import numpy as np

        return np.array([self._encoder.vector(text) for text in texts])


def _listed(texts: Sequence[str]) -> list[str]:
    return [texts] if isinstance(texts, str) else list(texts)


def _likeness(these: Any, those: Any) -> Any:
    return (these @ those.T).clip(min=0) ** 2
