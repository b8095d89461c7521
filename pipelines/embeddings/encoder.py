"""A sentence-transformers model, run on batches that waste little on padding."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

from igb.errors import needs_extra
from igb.pipelines.embeddings.names import SHORT_NAMES, unusable
from igb.store import files
from igb.store.schema import Array

with needs_extra("embed"):
    import torch
    from huggingface_hub import try_to_load_from_cache
    from sentence_transformers import SentenceTransformer
    from transformers.utils import logging as transformers_logging

# A batch's activations then stay in the processor's cache, and in memory that is reused.
_CPU_BATCH_TOKENS = 768
_DEVICE_BATCH_TOKENS = 16_384
_MOST_PADDING = 0.08


def token_batches(lengths: Array, budget: int) -> Iterator[Array]:
    """Group positions, longest first, within a budget of tokens that counts the padding."""
    order = np.argsort(-lengths, kind="stable")
    while len(order):
        longest = max(int(lengths[order[0]]), 1)
        candidates = lengths[order[: max(budget // longest, 1)]]
        padding = (longest - candidates).cumsum()
        size = max(int((padding <= _MOST_PADDING * budget).sum()), 1)
        yield order[:size]
        order = order[size:]


class Encoder:
    """Turns texts into float32 rows. Threads share one; a worker process loads its own."""

    def __init__(self, source: str) -> None:
        self.source = source
        transformers_logging.disable_progress_bar()  # type: ignore[no-untyped-call]
        self._tokenising = threading.Lock()
        try:
            self._model: Any = SentenceTransformer(source, trust_remote_code=False).eval()
            self.on_cpu = self._model.device.type == "cpu"
            self.width = self.encode(["A first text"]).shape[1]
        except Exception as error:  # The hub and each file format have errors of their own.
            is_code = "trust_remote_code" in str(error)
            cause = str(error).strip().partition("\n")[0] or type(error).__name__
            cause = "it brings code of its own, which igb never runs" if is_code else cause
            raise unusable(source, cause) from error
        # SPECTER was trained with its separator token between title and abstract.
        self.separator = "[SEP]" if source == SHORT_NAMES["specter"] else " "

    def __reduce__(self) -> tuple[Any, ...]:
        return _worker_encoder, (self.source,)

    def encode(self, texts: Sequence[str]) -> Array:
        """Return a row for each of one or more texts."""
        prompt = self._model.prompts.get(self._model.default_prompt_name)
        with self._tokenising:
            inputs = self._model.preprocess(list(texts), prompt=prompt)
        if (mask := inputs.get("attention_mask")) is None:  # Static embeddings have no padding.
            return self._forward(inputs)
        budget = _CPU_BATCH_TOKENS if self.on_cpu else _DEVICE_BATCH_TOKENS
        batches, rows = list(token_batches(mask.sum(1).numpy(), budget)), []
        for batch in batches:
            used = mask[batch].any(0).bool()
            cut = {k: v[batch][:, used] for k, v in inputs.items() if _is_like(v, mask)}
            rows.append(self._forward({**inputs, **cut}))
        return np.concatenate(rows)[np.concatenate(batches).argsort()]

    def describe(self) -> dict[str, Any]:
        """Return what decides the rows, to be recorded with them."""
        weights = files.new_hash()
        for tensor in self._model.state_dict().values():
            weights.update(tensor.cpu().reshape(-1).view(torch.uint8).numpy())
        is_local = Path(self.source).is_dir()
        config = None if is_local else try_to_load_from_cache(self.source, "config.json")
        modules = {type(module).__name__: module for module in self._model}
        limit = self._model.max_seq_length
        return {
            "model": self.source,
            "revision": Path(config).parent.name if isinstance(config, str) else None,
            "weights_checksum": weights.hexdigest(),
            "pooling": getattr(modules.get("Pooling"), "pooling_mode", None),
            "normalised": "Normalize" in modules,
            "max_tokens": limit if isinstance(limit, int) else None,
            "precision": str(self._model.dtype).removeprefix("torch."),
            "paper_text": f"title{self.separator}abstract",
            "sentence_transformers": version("sentence-transformers"),
        }

    def _forward(self, inputs: dict[str, Any]) -> Array:
        device = self._model.device
        moved = {k: v.to(device) if torch.is_tensor(v) else v for k, v in inputs.items()}
        with torch.inference_mode():
            rows: Array = self._model(moved)["sentence_embedding"].float().cpu().numpy()
        return rows[:, : self._model.truncate_dim]


@contextmanager
def one_core_each() -> Iterator[None]:
    """Keep each task on one core, so that none waits for another and results never vary."""
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(before)


def _is_like(value: Any, mask: torch.Tensor) -> bool:
    return torch.is_tensor(value) and value.shape[:2] == mask.shape


@lru_cache(maxsize=1)
def _worker_encoder(source: str) -> Encoder:
    return Encoder(source)
