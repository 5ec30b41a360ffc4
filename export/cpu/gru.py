"""A bidirectional GRU over word vectors, as a loop of matrix operations.

ONNX Runtime's own GRU applies its gates one sentence at a time. It also multiplies each word's
vector by the input weights, which here is done once for the whole vocabulary.
"""

import numpy as np
from onnx import GraphProto, TensorProto, helper, numpy_helper

from engine.buckets import Array
from export.cpu.editing import Nodes

_SHUT = 50.0  # an update gate at this input is 1, and keeps the state as it is


def unroll_word_gru(graph: GraphProto) -> bool:
    """Rewrite a look-up, the GRU that reads it, and the transposition of its output."""
    weights = {tensor.name: tensor for tensor in graph.initializer}
    makers = {node.output[0]: node for node in graph.node}
    for gru, transpose in zip(graph.node, graph.node[1:], strict=False):
        look_up = makers.get(gru.input[0]) if gru.op_type == "GRU" else None
        if look_up and look_up.op_type == "Gather" and look_up.input[0] in weights:
            break
    else:
        return False
    (table, tokens), lengths = look_up.input, gru.input[4]  # tokens: (steps, sentences)
    op = Nodes(graph, gru.name)
    steps = op("Range", 0, op("Gather", op("Shape", tokens), 0), 1)
    real = op("Less", op("Reshape", steps, [-1, 1]), op("Cast", lengths, to=TensorProto.INT64))
    read = op("Where", real, tokens, np.int32(weights[table].dims[0]))
    w, r, b = (numpy_helper.to_array(weights[name]) for name in gru.input[1:4])
    ways = [_one_way(op, table, read, w[way], r[way], b[way], way) for way in (0, 1)]
    op("Concat", *ways, axis=2)
    for node in graph.node:  # the tokens have the same first axes
        if node.op_type == "Shape" and node.input[0] == look_up.output[0]:
            node.input[0] = tokens
    op.replace([look_up, gru, transpose])
    return True


def _one_way(op: Nodes, table: str, tokens: str, w: Array, r: Array, b: Array, way: int) -> str:
    """(steps, sentences, hidden). Padding is one word past the vocabulary, which changes nothing."""
    hidden = r.shape[1]
    w, r = (matrix.reshape(3, hidden, -1).mT for matrix in (w, r))  # gates z, r, n
    b_w, b_r = b.reshape(2, 3, hidden)
    step = Nodes(op.graph, f"step_{way}")
    h, token, x = f"state_{way}", f"token_{way}", []
    for gate, bias in enumerate([b_w[0] + b_r[0], b_w[1] + b_r[1], b_w[2]]):
        words = op("Concat", op("Gemm", table, w[gate], bias), np.full((1, hidden), _SHUT), axis=0)
        x.append(step("Gather", words, token))  # `words` is folded when the graph is loaded
    update, reset = (step("Sigmoid", step("Gemm", h, r[gate], x[gate])) for gate in (0, 1))
    new = step("Tanh", step("Add", x[2], step("Mul", reset, step("Gemm", h, r[2], b_r[2]))))
    after = step("Add", new, step("Mul", update, step("Sub", h, new)))
    outputs = [after, step("Identity", after)]
    declare = helper.make_tensor_value_info
    body = helper.make_graph(
        step.made,
        f"step_{way}",
        [declare(h, TensorProto.FLOAT, None), declare(token, TensorProto.INT32, None)],
        [declare(name, TensorProto.FLOAT, None) for name in outputs],
    )
    zeros = op("ConstantOfShape", op("Concat", op("Shape", tokens, start=1), [hidden], axis=0))
    order = {"scan_input_directions": [way], "scan_output_directions": [way]}
    return op.several(2, "Scan", zeros, tokens, body=body, num_scan_inputs=1, **order)[1]
