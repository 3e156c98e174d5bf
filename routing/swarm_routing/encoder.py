"""Turning a text into a vector, with a sentence model that runs on this machine (extra `local`)."""

from functools import cache
from pathlib import Path
from typing import Any

MODEL = "Xenova/all-MiniLM-L6-v2"


class Encoder:
    """With `remember`, it keeps every vector, for routers that are fitted on much the same texts."""

    def __init__(self, model: str, *, remember: bool = False) -> None:
        self._model = model
        self._remember = remember
        self._known: dict[str, Any] = {}

    def vector(self, text: str) -> Any:
        """Of length 1. One text at a time needs no padding, and is as quick on a CPU as a batch."""
        import numpy as np

        if text in self._known:
            return self._known[text]
        tokenizer, session = _load(self._model)
        ids = np.array([tokenizer.encode(text[:4_000]).ids], dtype=np.int64)
        inputs = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
        wanted = {entry.name: inputs[entry.name] for entry in session.get_inputs()}
        mean = session.run(None, wanted)[0][0].mean(axis=0)
        vector = mean / np.linalg.norm(mean)
        if self._remember:
            self._known[text] = vector
        return vector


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
