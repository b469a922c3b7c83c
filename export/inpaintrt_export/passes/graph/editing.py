"""Reading and editing an onnx-ir graph."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx_ir as ir

from inpaintrt.arrays import Array
from inpaintrt.artifacts.subgraph import find_variable_tensors

ELEMENTWISE_OPERATORS = frozenset(
    ("Add", "Sub", "Mul", "Div", "Max", "Min", "Pow", "Where", "Equal", "Greater", "GreaterOrEqual", "Less")
) | frozenset(
    ("LessOrEqual", "And", "Or", "Not", "Cast", "Clip", "Reciprocal", "Abs", "Neg", "Sign", "Ceil", "Floor", "Round")
) | {"Sqrt", "Relu", "LeakyRelu", "Sigmoid", "Tanh", "Identity"}  # fmt: skip


def list_nodes(graph: ir.Graph, *operators: str) -> list[ir.Node]:
    """Return the standard nodes of `operators`, or of any operator, in a list that edits do not invalidate."""
    return [node for node in graph if not node.domain and (not operators or node.op_type in operators)]


def find_variables(graph: ir.Graph) -> set[ir.Value]:
    return find_variable_tensors(((get_operands(node), node.outputs, node.op_type) for node in graph), graph.inputs)


def get_input(node: ir.Node, index: int) -> ir.Value | None:
    return node.inputs[index] if index < len(node.inputs) else None


def get_operands(node: ir.Node) -> list[ir.Value]:
    return [value for value in node.inputs if value is not None]


def get_producer(value: ir.Value | None, *operators: str) -> ir.Node | None:
    node = value.producer() if value else None
    return node if node is not None and not node.domain and node.op_type in operators else None


def get_attribute(node: ir.Node, name: str, default: Any = None) -> Any:
    value = node.attributes[name].value if name in node.attributes else default
    return list(value) if isinstance(value, tuple) else value


def get_constant(value: ir.Value | None) -> Array | None:
    tensor = ir.convenience.get_const_tensor(value) if value else None
    return None if tensor is None else tensor.numpy()


def get_scalar(value: ir.Value | None) -> float | None:
    array = get_constant(value)
    return float(array.item()) if array is not None and array.size == 1 else None


def get_channel_count(value: ir.Value) -> int | None:
    """Return the size of axis 1 that `value` has when it is broadcast to NCHW, if that is static."""
    if value.shape is None or len(value.shape) > 4:
        return None
    size = value.shape[-3] if len(value.shape) >= 3 else 1
    return size if isinstance(size, int) else None


def has_rank(value: ir.Value, rank: int) -> bool:
    return value.shape is not None and len(value.shape) == rank


def has_default_attributes(convolution: ir.Node, **overrides: Any) -> bool:
    """Whether `convolution` has `overrides`, and is otherwise dense and 2D, with stride 1 and explicit padding."""
    defaults = {"strides": [1, 1], "dilations": [1, 1], "group": 1, "auto_pad": "NOTSET", "output_padding": [0, 0]}
    return all(get_attribute(convolution, name, defaults.get(name)) == x for name, x in (defaults | overrides).items())


def has_single_use(value: ir.Value) -> bool:
    return len(value.uses()) == 1 and not value.is_graph_output()


@dataclass(frozen=True)
class Editor:
    """Inserts nodes before `anchor`."""

    anchor: ir.Node

    def add_node(self, operator: str, *inputs: ir.Value | Array | None, **attributes: Any) -> ir.Value:
        values = [self.add_constant(x) if isinstance(x, np.ndarray) else x for x in inputs]
        self.anchor.prepend(node := ir.node(operator, values, attributes))
        return node.outputs[0]

    def add_constant(self, array: Array) -> ir.Value:
        tensor = ir.tensor(np.array(array, order="C"))
        value = self.add_node("Constant", value=tensor)
        value.const_value, value.dtype, value.shape = tensor, tensor.dtype, ir.Shape(array.shape)
        return value

    def copy_node(self, node: ir.Node, *inputs: ir.Value | Array | None) -> ir.Value:
        """Apply the operator and attributes of `node` to other inputs."""
        return self.add_node(node.op_type, *inputs, **node.attributes)

    def set_input(self, index: int, array: Array) -> None:
        """Give the anchor its own constant, since the present one may be shared."""
        self.anchor.resize_inputs(max(len(self.anchor.inputs), index + 1))
        self.anchor.replace_input_with(index, self.add_constant(array))

    def replace_anchor(self, value: ir.Value) -> ir.Value:
        """Remove the anchor. Returns the value that its consumers now read, which has its name, type and shape."""
        graph, old = self.anchor.graph, self.anchor.outputs[0]
        assert graph is not None
        new = self.add_node("Identity", value) if value.is_graph_output() or value.is_graph_input() else value
        new.name, new.type, new.shape = old.name, old.type, old.shape
        old.replace_all_uses_with(new, replace_graph_outputs=True)
        graph.remove(self.anchor, safe=True)
        return new
