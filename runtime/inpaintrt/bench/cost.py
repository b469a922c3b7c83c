"""What a graph costs on any device: its nodes, multiply-adds and bytes written."""

import math
from dataclasses import dataclass

import onnx
from onnx import TensorProto, helper

from inpaintrt.arrays import Tensors
from inpaintrt.artifacts.subgraph import VIEW_OPERATORS, find_variable_tensors
from inpaintrt.backends.onnxruntime import create_ort_session, load_onnxruntime


@dataclass(frozen=True)
class GraphCost:
    nodes: int
    giga_multiply_adds: float  # of convolutions and matrix products
    network_mb: float  # written by the network's nodes
    other_mb: float  # written by the stages around it


def _count_multiply_adds(node: onnx.NodeProto, shapes: dict[str, list[int]]) -> int:
    if node.op_type in ("Conv", "ConvTranspose"):
        positions = node.output[0] if node.op_type == "Conv" else node.input[0]
        return math.prod(shapes[positions]) * math.prod(shapes[node.input[1]][1:])
    return math.prod(shapes[node.output[0]]) * shapes[node.input[0]][-1] if node.op_type in ("MatMul", "Gemm") else 0


def measure_cost(graph: bytes, inputs: Tensors) -> GraphCost:
    """Run `graph` once on the CPU, without fusing any node. Views, and what depends only on shapes, are free."""
    model = onnx.shape_inference.infer_shapes(onnx.load_from_string(graph))
    values = *model.graph.value_info, *model.graph.input, *model.graph.output
    dtypes = {value.name: value.type.tensor_type.elem_type for value in values}
    nodes = list(model.graph.node)
    variables = find_variable_tensors(((x.input, x.output, x.op_type) for x in nodes), inputs)
    working = [node for node in nodes if node.output[0] in variables and node.op_type not in VIEW_OPERATORS]

    names = list(dict.fromkeys(name for node in working for name in (*node.input[:2], *node.output) if name))
    model.graph.node.extend(helper.make_node("Shape", [name], [f"{name}/cost"]) for name in names)
    del model.graph.output[:]
    model.graph.output.extend(helper.make_tensor_value_info(f"{x}/cost", TensorProto.INT64, None) for x in names)
    session = create_ort_session(load_onnxruntime("cpu"), model.SerializeToString(), "CPUExecutionProvider", {}, False)
    shapes = {name: shape.tolist() for name, shape in zip(names, session.run(None, inputs), strict=True)}

    has_stages, written = any("network/" in node.name for node in nodes), {True: 0, False: 0}
    for node in working:
        for name in filter(None, node.output):
            size = helper.tensor_dtype_to_np_dtype(dtypes.get(name) or TensorProto.FLOAT).itemsize
            written["network/" in node.name or not has_stages] += size * math.prod(shapes[name])
    multiply_adds = sum(_count_multiply_adds(node, shapes) for node in working)
    return GraphCost(len(nodes), multiply_adds / 1e9, written[True] / 1e6, written[False] / 1e6)
