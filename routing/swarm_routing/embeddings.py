"""A router that learns from example requests and runs on this machine (extra `local`)."""

import threading
from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from swarm_routing.routers import Choice, unreachable

MODEL = "Xenova/all-MiniLM-L6-v2"
MOST_EXAMPLES = 10_000  # fitting takes memory in the square of this
_RIDGE = 0.3


class EmbeddingRouter:
    """Picks the peer whose examples a request is like, and is unsure below `threshold`.

    Scores come from kernel ridge regression on sentence embeddings: near 1 for an example, near 0 for a request
    unlike any. `out_of_scope` requests set the threshold instead, so that `decline` of them fall below it.
    `model` is a Hugging Face name or a folder with `tokenizer.json` and `onnx/model.onnx`.
    """

    def __init__(
        self,
        examples: Mapping[str, Sequence[str]],
        *,
        threshold: float = 0.2,
        out_of_scope: Sequence[str] = (),
        decline: float = 0.85,
        model: str = MODEL,
    ) -> None:
        self._examples = {peer: [texts] if isinstance(texts, str) else list(texts) for peer, texts in examples.items()}
        self._out_of_scope, self._decline, self._model = list(out_of_scope), decline, model
        self._fitted: tuple[Any, Any] | None = None
        self._fitting = threading.Lock()
        self.threshold = threshold

    @staticmethod
    def installed() -> bool:
        """Whether the extra `local` is there."""
        return all(find_spec(name) for name in ("onnxruntime", "tokenizers", "huggingface_hub"))

    def problems(self, peers: Collection[str]) -> Iterator[str]:
        yield from unreachable(self._examples, peers)
        yield from (
            f"the router has no examples for {peer!r}. Add some." for peer, t in self._examples.items() if not t
        )
        if (count := sum(map(len, self._examples.values()))) > MOST_EXAMPLES:
            yield f"the router has {count:,} examples, and the limit is {MOST_EXAMPLES:,}. Use a sample."
        if not self.installed():
            yield "EmbeddingRouter needs the extra `local`. In the project's folder: pip install '.[local]'"

    def choose(self, text: str, peers: Sequence[str]) -> Choice:
        scores = {peer: score for peer, score in self.scores(text).items() if peer in peers}
        best = max(scores, key=scores.__getitem__, default=None)
        if best is None or scores[best] < self.threshold:
            return Choice(None, f"no peer scores {self.threshold:.2f} or more")
        return Choice(best, f"closest to the examples for {best} (score {scores[best]:.2f})")

    def scores(self, text: str) -> dict[str, float]:
        """How well a request fits each peer. The first call fits the router."""
        known, weights = self.fit()
        row = _likeness(_embed(self._model, [text]), known) @ weights
        return dict(zip(self._examples, row[0].tolist(), strict=True))

    def fit(self) -> tuple[Any, Any]:
        """Load the model and learn the examples, once. Call it at start-up to keep that out of the first run."""
        import numpy as np

        with self._fitting:
            if self._fitted is None:
                groups = list(self._examples.values())
                known = _embed(self._model, [text for texts in groups for text in texts])
                targets = np.repeat(np.eye(len(groups)), [len(texts) for texts in groups], axis=0)
                weights = np.linalg.solve(_likeness(known, known) + _RIDGE * np.eye(len(known)), targets)
                if self._out_of_scope:
                    strays = _likeness(_embed(self._model, self._out_of_scope), known) @ weights
                    self.threshold = float(np.quantile(strays.max(axis=1), self._decline))
                self._fitted = known, weights
            return self._fitted


def _likeness(these: Any, those: Any) -> Any:
    return (these @ those.T).clip(min=0) ** 2


def _embed(model: str, texts: Sequence[str]) -> Any:
    import numpy as np

    tokenizer, session = _load(model)
    wanted = [entry.name for entry in session.get_inputs()]
    vectors = []
    for text in texts:  # one at a time needs no padding, and is as quick on a CPU
        ids = np.array([tokenizer.encode(text[:4_000]).ids], dtype=np.int64)
        inputs = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
        mean = session.run(None, {name: inputs[name] for name in wanted})[0][0].mean(axis=0)
        vectors.append(mean / np.linalg.norm(mean))
    return np.array(vectors)


@cache
def _load(model: str) -> tuple[Any, Any]:
    import onnxruntime
    from tokenizers import Tokenizer

    onnxruntime.disable_telemetry_events()
    tokenizer = Tokenizer.from_file(_file(model, "tokenizer.json"))
    tokenizer.padding = None
    return tokenizer.compile(), onnxruntime.InferenceSession(_file(model, "onnx/model.onnx"))


def _file(model: str, name: str) -> str:
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    if Path(model).is_dir():
        return str(Path(model, name))
    cached = try_to_load_from_cache(model, name)
    return cached if isinstance(cached, str) else hf_hub_download(model, name)
