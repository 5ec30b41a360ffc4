"""3x3 convolutions by Winograd's minimal filtering, with a quarter of the multiplications.

A tile of the output is A [(G w G') * (B x B')] A'. Over all tiles and channels, that is three
matrix products.
"""

import numpy as np
from onnx import GraphProto, NodeProto, TensorProto, helper, numpy_helper, shape_inference

from engine.buckets import Array
from export.cpu.editing import Nodes

TILE, PATCH = 4, 6  # the sides of an output tile, and of the input that it depends on
_POINTS = (0, 1, -1, 2, -0.5)  # and infinity
_FEWEST_CHANNELS = 128  # with fewer, the transforms cost what they save


def use_winograd(graph: GraphProto) -> bool:
    """Rewrite each wide fp32 3x3 convolution of stride 1, with the ReLU that follows it."""
    weights = {t.name: t for t in graph.initializer if t.data_type == TensorProto.FLOAT}
    found = [
        (conv, relu)
        for conv, relu in zip(graph.node, graph.node[1:], strict=False)
        if (conv.op_type, relu.op_type) == ("Conv", "Relu")
        and conv.input[1] in weights
        and weights[conv.input[1]].dims[1] >= _FEWEST_CHANNELS
        and _ints(conv, "kernel_shape") + _ints(conv, "strides") == [3, 3, 1, 1]
    ]
    if not found:
        return False
    inferred = shape_inference.infer_shapes(helper.make_model(graph)).graph.value_info
    shapes = {info.name: info.type.tensor_type.shape.dim for info in inferred}
    for conv, relu in found:
        op, (x, w, bias) = Nodes(graph, conv.name), conv.input
        _convolve(op, x, w, numpy_helper.to_array(weights[bias]), shapes[x][-1].dim_value)
        op.replace([conv, relu])
    return True


def _convolve(op: Nodes, x: str, w: str, bias: Array, side: int) -> None:
    """As many channels come out as go in. Constants are folded when the graph is loaded."""
    a, g, b = _powers(TILE).T, _powers(3), np.linalg.inv(_powers(PATCH)).T
    channels, across, cells = len(bias), -(-side // TILE), PATCH**2
    padded = across * TILE + 2

    after = padded - side - 1
    x = op("Pad", op("Transpose", x, perm=[0, 2, 3, 1]), [0, 1, 1, 0, 0, after, after, 0])
    down, right, i, j = np.ogrid[:across, :across, :PATCH, :PATCH]
    patches = ((down * TILE + i) * padded + right * TILE + j).reshape(-1, cells)
    x = op("Gather", op("Reshape", x, [0, -1, channels]), patches, axis=1)
    x = op("MatMul", np.kron(b, b), x)  # (pictures, tiles, cells, channels)

    # One product for each cell of a patch, as a grouped convolution: its weights are packed once.
    w = op("MatMul", np.kron(g, g), op("Transpose", op("Reshape", w, [-1, 9])))
    w = op("Reshape", w, [-1, channels, 1, 1])
    biases = np.outer(np.arange(cells) == PATCH + 1, bias)  # this cell counts once in each output
    x = op("Transpose", op("Reshape", x, [1, 1, -1, cells * channels]), perm=[0, 3, 1, 2])
    y = op("Transpose", op("Conv", x, w, biases.ravel(), group=cells), perm=[0, 2, 3, 1])
    y = op("MatMul", np.kron(a, a), op("Reshape", y, [-1, cells, channels]))

    (down, i), (right, j) = (divmod(axis, TILE) for axis in np.ogrid[:side, :side])
    pixels = ((down * across + right) * TILE + i) * TILE + j
    y = op("Reshape", op("Relu", y), [-1, (across * TILE) ** 2, channels])
    y = op("Gather", y, pixels, axis=1)
    # ONNX Runtime fuses the residual sum that follows only if it knows the batch to be the same.
    shape = [op.graph.input[0].type.tensor_type.shape.dim[0].dim_param, side, side, channels]
    op.graph.value_info.append(helper.make_tensor_value_info(y, TensorProto.FLOAT, shape))
    op("Transpose", y, perm=[0, 3, 1, 2])


def _powers(count: int) -> Array:
    """Evaluates a polynomial with this many coefficients at each of the points."""
    return np.vstack([np.vander(_POINTS, count, increasing=True), np.eye(count)[-1]])


def _ints(node: NodeProto, name: str) -> list[int]:
    return [value for field in node.attribute if field.name == name for value in field.ints]
