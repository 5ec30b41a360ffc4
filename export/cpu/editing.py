"""Writing ONNX nodes as nested calls, and putting them in the place of others."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from onnx import GraphProto, NodeProto, helper, numpy_helper


class Nodes:
    """`op("Add", x, 1.0)` adds a node and returns its output's name. Numbers become constants."""

    def __init__(self, graph: GraphProto, prefix: str) -> None:
        self.graph, self._prefix = graph, prefix
        self.made: list[NodeProto] = []

    def __call__(self, kind: str, *inputs: Any, **attributes: Any) -> str:
        return self.several(1, kind, *inputs, **attributes)[0]

    def several(self, count: int, kind: str, *inputs: Any, **attributes: Any) -> list[str]:
        name = f"{self._prefix}/{len(self.made)}_{kind}"
        given = [self._named(value, f"{name}_input_{at}") for at, value in enumerate(inputs)]
        outputs = [f"{name}_output_{at}" for at in range(count)]
        self.made.append(helper.make_node(kind, given, outputs, name, **attributes))
        return outputs

    def replace(self, old: Sequence[NodeProto]) -> None:
        """The last node made takes over the output of the last old one."""
        self.made[-1].output[0] = old[-1].output[0]
        at = list(self.graph.node).index(old[-1])
        for node in reversed(self.made):
            self.graph.node.insert(at, node)
        for node in old:
            self.graph.node.remove(node)

    def _named(self, value: Any, name: str) -> str:
        if isinstance(value, str):
            return value
        array = np.asarray(value)
        array = array.astype(np.float32) if array.dtype == np.float64 else array
        self.graph.initializer.append(numpy_helper.from_array(array, name))
        return name
