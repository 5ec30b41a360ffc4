"""ONNX Runtime on the CPU. It needs neither torch nor a network."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path

import numpy as np
import onnxruntime

from engine.buckets import Array

CPU_GRAPH = ".cpu.onnx"  # a stage's graph as reworded for the CPU, where that is quicker


def session_options(threads: int) -> onnxruntime.SessionOptions:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 3
    options.enable_mem_pattern = False  # it plans anew for each shape, and shapes rarely repeat
    # The workers share these cores, so an idle thread must not hold on to one.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    options.add_session_config_entry("session.set_denormal_as_zero", "1")
    return options


class OnnxCpu:
    name = "ONNX Runtime on the CPU"
    device = "cpu"

    def __init__(self, folder: Path, stages: Sequence[str], threads: int, lanes: int = 1) -> None:
        """Up to `lanes` batches at once. If that is several, only the first stage has `threads`."""
        self.lanes = lanes
        self._sessions = {
            stage: onnxruntime.InferenceSession(
                _graph(folder, stage),
                session_options(threads if lanes == 1 or stage == stages[0] else 1),
                providers=["CPUExecutionProvider"],
            )
            for stage in stages
        }

    def run(self, stage: str, inputs: Mapping[str, Array]) -> dict[str, Array]:
        session = self._sessions[stage]
        names = [output.name for output in session.get_outputs()]
        feed = {needed.name: inputs[needed.name] for needed in session.get_inputs()}
        return dict(zip(names, session.run(names, feed), strict=True))

    def concat(self, tensors: Sequence[Array]) -> Array:
        return np.concatenate(tensors)

    def fetch(self, tensor: Array) -> Array:
        return tensor

    def lane(self) -> AbstractContextManager[None]:
        return nullcontext()

    def pin(self, memory: Array) -> Callable[[], object]:
        return lambda: None


def _graph(folder: Path, stage: str) -> Path:
    reworded = folder / f"{stage}{CPU_GRAPH}"
    return reworded if reworded.exists() else folder / f"{stage}.onnx"
