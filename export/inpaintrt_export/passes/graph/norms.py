"""Folding batch norms and other per-channel scales and shifts into the convolution before them."""

from collections.abc import Collection

import numpy as np
import onnx_ir as ir

from inpaintrt.arrays import Array
from inpaintrt_export.passes.graph.editing import (
    Editor,
    get_attribute,
    get_channel_count,
    get_constant,
    get_input,
    get_operands,
    get_producer,
    has_rank,
    has_single_use,
    list_nodes,
)

_CONVOLUTIONS = ("Conv", "ConvTranspose")
_SIGNS = {"Add": 1, "Sub": -1}
_FOLDED_TYPES = (ir.DataType.FLOAT, ir.DataType.FLOAT16)


def _read_affine(node: ir.Node, width: int) -> tuple[ir.Value, Array, Array] | None:
    """Return the input of `node`, and the scale and shift that it applies to each of `width` channels."""
    source, *parameters = get_operands(node)
    if node.op_type in ("Add", "Mul") and get_constant(source) is not None:
        source, parameters = parameters[0], [source]
    arrays = [array for array in map(get_constant, parameters) if array is not None]
    if len(arrays) < len(parameters) or get_channel_count(source) != width or not has_rank(source, 4):
        return None
    if node.op_type == "BatchNormalization":
        gain, bias, mean, variance = (array.astype(np.float64) for array in arrays)
        scale = gain / np.sqrt(variance + get_attribute(node, "epsilon", 1e-5))
        return (source, scale, bias - mean * scale) if len(node.outputs) == 1 else None
    if arrays[0].size not in (1, get_channel_count(parameters[0])):
        return None
    vector, ones = np.broadcast_to(arrays[0].ravel().astype(np.float64), width), np.ones(width)
    return (source, vector, 0 * ones) if node.op_type == "Mul" else (source, ones, vector * _SIGNS[node.op_type])


def _to_planes(vector: Array) -> Array:
    return vector.astype(np.float32).reshape(1, -1, 1, 1)


def _absorb_scale(value: ir.Value, scale: Array) -> bool:
    """Multiply `value` by `scale` through the weights of a convolution that only `value` depends on."""
    node = get_producer(value, *_CONVOLUTIONS, "Mul", "Add")
    if node is None or not has_single_use(value) or get_channel_count(value) != len(scale):
        return False
    if is_absorbed := _scale_operands(node, scale):
        value.name = None  # it no longer compares with the PyTorch layer of that name
    return is_absorbed


def _scale_operands(node: ir.Node, scale: Array) -> bool:
    if node.op_type == "Mul":
        return any(_absorb_scale(operand, scale) for operand in get_operands(node))
    if node.op_type == "Add":
        affine = _read_affine(node, len(scale))
        if affine is None or not _absorb_scale(affine[0], scale):
            return False
        node.replace_input_with(0, affine[0])
        Editor(node).set_input(1, _to_planes(affine[2] * scale))
        return True
    arrays = [array for array in map(get_constant, get_operands(node)[1:]) if array is not None]
    is_transposed = node.op_type == "ConvTranspose"
    if len(arrays) < len(get_operands(node)) - 1 or (is_transposed and get_attribute(node, "group", 1) != 1):
        return False
    for index, array in enumerate(arrays, 1):
        trailing_axes = [1] * (array.ndim - 1 - is_transposed)  # a transposed kernel has its filters on axis 1
        Editor(node).set_input(index, array * scale.astype(np.float32).reshape(-1, *trailing_axes))
    return True


def _absorb_shift(value: ir.Value, shift: Array) -> bool:
    """Add `shift` to `value` through the bias or the addition that produces it."""
    node = get_producer(value, *_CONVOLUTIONS, "Add")
    if node is None or not has_single_use(value):
        return False
    if node.op_type == "Add":
        if affine := _read_affine(node, len(shift)):
            node.replace_input_with(0, affine[0])
            Editor(node).set_input(1, _to_planes(affine[2] + shift))
        return affine is not None
    bias = get_constant(node.inputs[2]) if get_input(node, 2) else np.zeros(len(shift))
    if bias is not None:
        Editor(node).set_input(2, (bias + shift).astype(np.float32))
    return bias is not None


def fold_norms(model: ir.Model, operators: Collection[str] = ("BatchNormalization", "Mul", *_SIGNS)) -> int:
    """A scale passes through the product with a mask factor, and a shift stays behind it. Returns the norms folded.

    The new constants are FP32, also in an FP16 graph.
    """
    count = 0
    for node in list_nodes(model.graph, *operators):
        output = node.outputs[0]
        width = get_channel_count(output)
        affine = _read_affine(node, width) if width and output.dtype in _FOLDED_TYPES else None
        if affine is None or not np.isfinite(affine[1] + affine[2]).all():
            continue
        editor, (source, scale, shift) = Editor(node), affine
        if (scale != 1).any() and not _absorb_scale(source, scale):
            continue
        if shift.any() and not _absorb_shift(source, shift):
            source = editor.add_node("Add", source, _to_planes(shift))
        editor.replace_anchor(source)
        count += node.op_type == "BatchNormalization"
    return count
