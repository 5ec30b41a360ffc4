"""Made-up rows to trace a model with, and the check that an export scores as its source does."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch

from engine.errors import ModelError
from engine.images.ela import SIDE
from engine.models.protocol import Inference, Item, Model
from engine.runtimes.protocol import Runtime
from engine.runtimes.torch_memory import upload
from training.stages import Stage, Tensors, TorchRuntime

EXACT, ROUNDED = 1e-4, 0.02  # in a probability: fp32 on the CPU, and anything else
_WORDS = "the council said a new bridge would open in May. Nobody believes it! Why not?".split()  # noqa: SIM905


class Recorder(TorchRuntime):
    """PyTorch, keeping the first inputs of each stage."""

    def __init__(self, stages: Mapping[str, Stage]) -> None:
        super().__init__(stages, "cpu")
        self.examples: dict[str, Tensors] = {}

    def run(self, stage: str, inputs: Mapping[str, Any]) -> Tensors:
        self.examples.setdefault(stage, {name: upload(v, "cpu") for name, v in inputs.items()})
        return super().run(stage, inputs)


def probe(model: Model, runtime: Runtime, rows: int) -> Inference:
    """Score rows whose shapes follow from their number. Some lack components."""
    random = np.random.default_rng(rows)
    items = []
    with torch.no_grad(), runtime.lane():
        for at in range(rows):
            parts = [p for n, p in enumerate(model.components) if at < 2 or (at + n) % 3]
            row = {part.name: _cell(part.kind, random, 2 + rows * at % 7) for part in parts}
            pictures = row.pop("images", ())
            item = Item(row, model.prepare(row, explain=True))
            for place, pair in enumerate(pictures):
                item.images[place] = runtime.run("image", {"pictures": pair})["features"]
            items += [item] if item.usable else []
        return model.infer(items, runtime, explain=True)


def check(model: Model, source: Runtime, export: Runtime, tolerance: float) -> float:
    """The largest difference, on a lone row and on a batch, neither of which was traced."""
    gaps = []
    for rows in (1, 5):
        expected, found = probe(model, source, rows), probe(model, export, rows)
        gaps.append(np.abs(expected.probabilities - found.probabilities).max())
        # A network that hardly counts towards the score must still be the same network.
        spread = np.linalg.norm(expected.embeddings - found.embeddings)
        gaps.append(spread / np.linalg.norm(expected.embeddings))
    gap = np.max(gaps)
    if not gap <= tolerance:
        raise ModelError(
            f"The export's scores differ from {source.name}'s by {gap:.2g}, and at most "
            f"{tolerance:g} is allowed. Nothing was written."
        )
    return float(gap)


def _cell(kind: str, random: np.random.Generator, size: int) -> Any:
    def text(words: int) -> str:
        return " ".join(random.choice(_WORDS, words))

    if kind == "images":
        blocks = random.integers(0, 256, (1 + size % 2, 2, 8, 8, 3), np.uint8)
        return list(blocks.repeat(SIDE // 8, axis=2).repeat(SIDE // 8, axis=3))
    if kind == "texts":
        return [text(words) for words in range(1, size + 1)]
    return float(size) if kind == "number" else text(4 * size)
