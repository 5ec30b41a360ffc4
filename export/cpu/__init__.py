"""Second graphs for the stages that a CPU runs sooner when they are worded another way.

They compute the same function at fp32. The plain graphs stay, since a GPU is quicker with those.
"""

from collections.abc import Sequence
from pathlib import Path

import onnx

from engine.runtimes.onnx_cpu import CPU_GRAPH
from export.cpu.gru import unroll_word_gru
from export.cpu.winograd import use_winograd


def write_cpu_graphs(folder: Path, stages: Sequence[str]) -> bool:
    """Whether any stage got one."""
    written = False
    for stage in stages:
        model = onnx.load(folder / f"{stage}.onnx")
        if use_winograd(model.graph) or unroll_word_gru(model.graph):
            onnx.save(model, folder / f"{stage}{CPU_GRAPH}")
            written = True
    return written
