"""Simplifying a graph whose input shapes are all fixed, so that each remaining node is a kernel that does work."""

from collections.abc import Collection

import numpy as np
import onnx_ir as ir
from onnx_ir.passes import common

from inpaintrt.artifacts.subgraph import VIEW_OPERATORS
from inpaintrt_export.passes.graph.editing import (
    Editor,
    find_variables,
    get_attribute,
    get_operands,
    get_producer,
    list_nodes,
)
from inpaintrt_export.passes.graph.simplify import remove_dead_code
from inpaintrt_export.verification.runner import GraphRunner


def _fold_constants(model: ir.Model) -> None:
    """Replace all that depends only on shapes and initializers. One run finds the values, without shape inference."""
    graph, variables = model.graph, find_variables(model.graph)
    operands = (value for node in graph if node.outputs[0] in variables for value in get_operands(node))
    constants = {value: producer for value in operands if value not in variables and (producer := value.producer())}
    zeros = {str(x.name): np.zeros(x.shape.numpy(), x.dtype.numpy()) for x in graph.inputs if x.shape and x.dtype}
    arrays = GraphRunner(model, extra_outputs=[str(value.name) for value in constants])(zeros)
    for value, producer in constants.items():
        value.replace_all_uses_with(Editor(producer).add_constant(arrays[str(value.name)]))
    remove_dead_code(model)


def _find_equal_value(node: ir.Node) -> ir.Value | None:
    """Return an earlier value that equals the output of `node`, if there is one."""
    source, output = get_operands(node)[0], node.outputs[0]
    if node.op_type == "Transpose" and (first := get_producer(source, "Transpose")):
        order = np.take(get_attribute(first, "perm"), get_attribute(node, "perm"))
        return first.inputs[0] if (np.diff(order) > 0).all() else None
    is_same_type = output.shape is not None and (source.shape, source.dtype) == (output.shape, output.dtype)
    return source if is_same_type and node.op_type in ("Reshape", "Cast", "Identity", "Pad", "Expand") else None


def _is_view(node: ir.Node) -> bool:
    """Whether `node` only changes the shape, as a transpose of axes of size 1 does."""
    if node.op_type != "Transpose" or (shape := get_operands(node)[0].shape) is None:
        return node.op_type in VIEW_OPERATORS
    return bool((np.diff([axis for axis in get_attribute(node, "perm") if shape[axis] != 1]) > 0).all())


def _remove_copies(graph: ir.Graph, unchecked: Collection[str]) -> None:
    stage_outputs: set[str | None] = set()
    for node in list_nodes(graph):
        output = node.outputs[0]
        if _is_view(node) and output.shape is not None:
            node.op_type = "Reshape"
            node.attributes.clear()
            if (first := get_producer(node.inputs[0], "Reshape")) and first.outputs[0].name not in stage_outputs:
                node.replace_input_with(0, first.inputs[0])
            Editor(node).set_input(1, np.array(output.shape.numpy(), np.int64))
        if not output.is_graph_output() and (equal := _find_equal_value(node)):
            output.replace_all_uses_with(equal)
            is_stage_output = str(node.name).endswith(f"{output.name}/cast") and output.name not in unchecked
            if is_stage_output and equal.name not in stage_outputs and equal.producer():
                equal.name, output.name = output.name, equal.name
                stage_outputs.add(equal.name)


def simplify_static_graph(model: ir.Model, unchecked: Collection[str]) -> None:
    """Rewrite `model` in place. It keeps its function and, for `verify`, its stages' outputs but `unchecked`."""
    _fold_constants(model)
    for value in (value for node in model.graph for value in node.outputs if not value.is_graph_output()):
        value.shape = None
    common.ShapeInferencePass(check_type=False, strict_mode=False)(model)
    _remove_copies(model.graph, unchecked)
    remove_dead_code(model)
    common.DeduplicateInitializersPass(size_limit=1 << 20)(model)
    common.CommonSubexpressionEliminationPass()(model)
    remove_dead_code(model)
