"""Converting a graph to FP16, with explicit casts around what stays in FP32."""

from collections.abc import Collection, Mapping, Sequence

import numpy as np
import onnx
import onnx_ir as ir

from inpaintrt.arrays import Tensors
from inpaintrt_export.passes.graph.editing import (
    Editor,
    find_variables,
    get_attribute,
    get_constant,
    get_input,
    get_operands,
    list_nodes,
)
from inpaintrt_export.passes.graph.simplify import remove_dead_code
from inpaintrt_export.passes.precision.ranges import measure_magnitudes
from inpaintrt_export.passes.precision.sensitivity import select_sensitive_nodes
from inpaintrt_export.verification.runner import GraphRunner, measure_errors

MAX_HALF_ERROR = 2e-2  # of the output's range
_TARGET_ERROR = MAX_HALF_ERROR / 2  # on the samples, which leaves a margin for other inputs
_MAX_MAGNITUDE = float(np.finfo(np.float16).max) / 4  # with the same purpose
_MIN_MAGNITUDE = float(np.finfo(np.float16).smallest_normal)
_HALF_LIMITS = np.array(np.finfo(np.float16).min), np.array(np.finfo(np.float16).max)
_SEARCH_SAMPLE_COUNT = 2
_HALF, _FLOAT = ir.DataType.FLOAT16, ir.DataType.FLOAT
_FP32_OPERATORS = {"GridSample", "DFT", "STFT", "Range", "BitCast", "CastLike"}  # coordinates, or no FP16 kernel
_EPSILON_CONSUMERS = {"Sqrt", "Pow", "Reciprocal", "Div", "Log"}


def _get_lowered_indices(node: ir.Node, opset: int) -> list[int]:
    """Return the inputs of `node` to make FP16: those whose type is FP32 and which its schema allows in FP16."""
    schema = onnx.defs.get_schema(node.op_type, opset)
    has_subgraph = any(x.type in (ir.AttributeType.GRAPH, ir.AttributeType.GRAPHS) for x in node.attributes.values())
    values = [*get_operands(node), *node.outputs]
    if has_subgraph or node.op_type in _FP32_OPERATORS or not all(isinstance(x.type, ir.TensorType) for x in values):
        return []
    formals = {
        i: schema.inputs[min(i, len(schema.inputs) - 1)] for i, x in enumerate(node.inputs) if x and x.dtype == _FLOAT
    }
    indices = [i for i, x in formals.items() if "tensor(float16)" in x.types and (node.op_type, i) != ("Resize", 1)]
    lowered_types = {formals[index].type_str for index in indices}
    output_types = {
        schema.outputs[min(i, len(schema.outputs) - 1)].type_str
        for i, x in enumerate(node.outputs)
        if x.dtype == _FLOAT
    }
    return indices if output_types <= lowered_types else []


def convert_to_half(model: ir.Model, node_names: Collection[str]) -> ir.Model:
    """Return a copy of `model` in which the named nodes compute in FP16. Inputs and outputs keep their types."""
    model, node_names, halves = model.clone(), set(node_names), dict[ir.Value, ir.Value]()
    for node in list_nodes(model.graph):
        indices = _get_lowered_indices(node, model.opset_imports[""]) if node.name in node_names else []
        if not indices:
            continue
        editor, inputs = Editor(node), list(node.inputs)
        for index, value in enumerate(node.inputs):
            if value and index in indices:
                if value not in halves and (array := get_constant(value)) is not None:
                    with np.errstate(over="ignore"):
                        halves[value] = editor.add_constant(array.astype(np.float16))
                elif value not in halves:
                    halves[value] = editor.add_node("Cast", value, to=int(_HALF))
                    halves[value].dtype = _HALF
                inputs[index] = halves[value]
        if node.op_type == "Clip":  # TensorRT's default bounds are FP32's, and it warns when it narrows them
            bounds = [get_input(node, index) and inputs[index] for index in (1, 2)]
            inputs[1:] = [x or editor.add_constant(limit) for x, limit in zip(bounds, _HALF_LIMITS, strict=True)]
        node.prepend(half_node := ir.node(node.op_type, inputs, node.attributes, num_outputs=len(node.outputs)))
        replacements = []
        for old, new in zip(node.outputs, half_node.outputs, strict=True):
            new.dtype, new.shape = _HALF if old.dtype == _FLOAT else old.dtype, old.shape  # type: ignore[assignment]
            replacements.append(editor.add_node("Cast", new, to=int(_FLOAT)) if old.dtype == _FLOAT else new)
            halves[replacements[-1]] = new
        ir.convenience.replace_nodes_and_values(model.graph, node, [node], [], node.outputs, replacements)
        half_node.name = node.name
    remove_dead_code(model)
    return model


def _list_candidates(model: ir.Model) -> list[ir.Node]:
    """The nodes that can compute in FP16, without the arithmetic on shapes, whose values grow with the image."""
    variables, opset = find_variables(model.graph), model.opset_imports[""]
    return [x for x in list_nodes(model.graph) if x.outputs[0] in variables and _get_lowered_indices(x, opset)]


def _find_out_of_range(nodes: Sequence[ir.Node], magnitudes: Mapping[str, float]) -> dict[str, str]:
    reasons, guarded = {}, set[ir.Value]()
    for node in nodes:
        values = [*get_operands(node), *node.outputs]
        measured = [magnitudes[str(value.name)] for value in values if value.name in magnitudes]
        is_norm_guarded = 0 < get_attribute(node, "epsilon", 1) < float(np.finfo(np.float16).smallest_subnormal)
        if max(measured, default=0) > _MAX_MAGNITUDE:
            reasons[str(node.name)] = "overflow"
        elif is_norm_guarded or any(0 < magnitude < _MIN_MAGNITUDE for magnitude in measured):
            reasons[str(node.name)] = "underflow"
            guarded.update(node.outputs)
        elif node.op_type in _EPSILON_CONSUMERS and guarded.intersection(node.inputs):
            reasons[str(node.name)] = "underflow"  # on other inputs, the epsilon may be all of the operand
            guarded.update(node.outputs if node.op_type != "Div" else ())
    return reasons


def lower_to_half(
    model: ir.Model, samples: Sequence[Tensors], expected: Sequence[Tensors]
) -> tuple[ir.Model, dict[str, str]]:
    """Return `model` in FP16, and why each of the nodes that stay in FP32 does, by name.

    Args:
        model: A simplified FP32 model.
        samples: The inputs on which ranges and errors are measured.
        expected: The outputs for `samples`.
    """
    nodes = _list_candidates(model)
    reasons = _find_out_of_range(nodes, measure_magnitudes(model, samples)) if nodes else {}

    def measure_error(names: Sequence[str]) -> float:
        return max(measure_errors(GraphRunner(convert_to_half(model, names)), samples, expected, worst))

    while True:  # the search runs on the worst samples only, so others may need another round
        names = [str(node.name) for node in nodes if node.name not in reasons]
        errors = measure_errors(GraphRunner(half := convert_to_half(model, names)), samples, expected)
        if max(errors) <= _TARGET_ERROR or not names:
            return half, reasons
        worst = np.argsort(errors)[-_SEARCH_SAMPLE_COUNT:].tolist()
        reasons |= dict.fromkeys(select_sensitive_nodes(names, measure_error, _TARGET_ERROR) or names, "accuracy")
