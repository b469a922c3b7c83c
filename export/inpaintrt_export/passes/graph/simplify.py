"""Bringing the output of any exporter into one form."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import onnx_ir as ir
from onnx_ir.passes import common
from onnxscript import optimizer

from inpaintrt.arrays import Array
from inpaintrt_export.passes.graph.editing import (
    ELEMENTWISE_OPERATORS,
    Editor,
    get_attribute,
    get_constant,
    get_operands,
    get_producer,
    list_nodes,
)


def remove_dead_code(model: ir.Model) -> None:
    common.RemoveUnusedNodesPass()(model)
    common.NameFixPass()(model)
    common.LiftConstantsToInitializersPass(lift_all_constants=True, size_limit=0)(model)


@contextmanager
def keep_output_shapes(model: ir.Model) -> Iterator[None]:
    """Put back the declared shapes of the outputs, which shape inference refines inside the block."""
    shapes = [value.shape and value.shape.copy() for value in model.graph.outputs]
    yield
    for value, shape in zip(model.graph.outputs, shapes, strict=True):
        value.shape = shape or value.shape


def _find_weight_producers(graph: ir.Graph) -> set[ir.Node]:
    """The nodes that a convolution's parameters depend on. They are worth folding at any size."""
    producers: set[ir.Node] = set()
    for node in reversed(graph):
        uses = [use for value in node.outputs for use in value.uses()]
        if any(user in producers or (user.op_type == "Conv" and index > 0) for user, index in uses):
            producers.add(node)
    return producers


def _is_padding_list(node: ir.Node) -> bool:
    """The TorchScript exporter builds `pads` from a ConstantOfShape. Unfolded, it hides every later shape."""
    shape = get_constant(node.inputs[0]) if node.op_type == "ConstantOfShape" else None
    return shape is not None and shape.size == 1 and node.outputs[0].dtype == ir.DataType.INT64


def simplify_graph(model: ir.Model) -> None:
    """Fold constants and infer shapes. onnxscript's rewrite rules are left out, since one deletes `+ 1e-8`."""
    remove_dead_code(model)
    common.ShapeInferencePass(check_type=False, strict_mode=False)(model)
    producers = _find_weight_producers(model.graph)

    def should_fold(node: ir.Node) -> bool | None:
        """None leaves the choice to onnxscript."""
        return node in producers or _is_padding_list(node) or None

    optimizer.fold_constants(model, onnx_shape_inference=True, should_fold=should_fold)
    remove_dead_code(model)
    common.ShapeInferencePass(check_type=False, strict_mode=False)(model)


def _get_unexpanded_constant(value: ir.Value) -> Array | None:
    """Return the smallest array that broadcasts to `value`, if that is a constant or an expanded one."""
    if filled := get_producer(value, "ConstantOfShape"):
        return get_attribute(filled, "value", ir.tensor(np.zeros(1, np.float32))).numpy().reshape(())
    expanded = get_producer(value, "Expand")
    original = array = get_constant(expanded.inputs[0] if expanded else value)
    if array is None or original is None or not array.size:
        return None
    for axis in range(array.ndim):
        first = array.take([0], axis)
        array = first if (array == first).all() else array
    return array if expanded or array.size < original.size else None


def _covers_shape(operand: ir.Value, constant: ir.Value) -> bool:
    """Whether `constant` adds nothing to the shape of `operand`. As in PyTorch's tracer, a dynamic axis is not 1."""
    if operand.shape is None or constant.shape is None or len(operand.shape) < len(constant.shape):
        return False
    return all(size != 1 or other == 1 for size, other in zip(operand.shape[::-1], constant.shape[::-1], strict=False))


def shrink_broadcast_constants(model: ir.Model) -> int:
    """Undo `expand_as`, `ones_like` and `zeros_like` where the operator broadcasts anyway."""
    count = 0
    for node in list_nodes(model.graph, *ELEMENTWISE_OPERATORS):
        for index, value in enumerate(node.inputs):
            if value is None or not any(x is not value and _covers_shape(x, value) for x in get_operands(node)):
                continue
            if (array := _get_unexpanded_constant(value)) is not None:
                Editor(node).set_input(index, array)
                count += 1
    return count
