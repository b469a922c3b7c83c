"""Merging nearest-neighbour upsampling into the convolution after it, and splitting transposed convolutions."""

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
    has_default_attributes,
    list_nodes,
)

_MAX_MERGED_FILTERS = 512 * 512  # from here a layer's map is so small that reading its weights is the cost
_REPEATING_MODES = {  # the coordinate and rounding modes in which a factor of 2 repeats each pixel
    ("asymmetric", "floor"),
    ("asymmetric", "round_prefer_floor"),
    *((x, f"round_prefer_{y}") for x in ("half_pixel", "pytorch_half_pixel") for y in ("floor", "ceil")),
}


def _merge_upsampling_kernel(weight: Array) -> Array:
    """Return the [in,out,4,4] kernel of the stride-2 transposed convolution that equals nearest x2 and `weight`."""
    paddings = [((0, 0), (0, 0), (top, 1 - top), (left, 1 - left)) for top in (0, 1) for left in (0, 1)]
    return np.sum([np.pad(weight[:, :, ::-1, ::-1], padding) for padding in paddings], 0).swapaxes(0, 1)


def get_phase_kernels(node: ir.Node) -> Array | None:
    """Return the [4*out,in,2,2] filters that apply `node`, if that is a 4x4 stride-2 transposed convolution.

    They take a padding of 1 and are in a pixel shuffle's order. The shuffled result has a border of one pixel to crop.
    """
    weight = get_constant(node.inputs[1])
    is_doubling = has_default_attributes(node, strides=[2, 2], pads=[1] * 4, output_shape=None)
    if weight is None or weight.shape[2:] != (4, 4) or not is_doubling:
        return None
    kernels = [weight[:, :, row::2, column::2][:, :, ::-1, ::-1] for row in (0, 1) for column in (0, 1)]
    return np.stack(kernels).transpose(2, 0, 1, 3, 4).reshape(-1, len(weight), 2, 2)


def _split_into_phases(node: ir.Node) -> bool:
    kernels, bias = get_phase_kernels(node), get_constant(get_input(node, 2))
    if kernels is None or (get_input(node, 2) and bias is None):
        return False
    editor, parameters = Editor(node), [kernels] if bias is None else [kernels, bias.repeat(4)]
    phases = editor.add_node("Conv", node.inputs[0], *parameters, pads=[1] * 4)
    shuffled = editor.add_node("DepthToSpace", phases, blocksize=2, mode="CRD")
    editor.replace_anchor(editor.add_node("Slice", shuffled, np.array([1, 1]), np.array([-1, -1]), np.array([2, 3])))
    return True


def split_transposed_convolutions(model: ir.Model) -> int:
    """Runners have faster kernels for a 2x2 convolution and a pixel shuffle, and can quantise them."""
    return sum(map(_split_into_phases, list_nodes(model.graph, "ConvTranspose")))


def _get_upsampled_source(value: ir.Value) -> ir.Value | None:
    """Return the tensor whose pixels `value` repeats 2x2."""
    node = get_producer(value, "Resize")
    if node is None or get_attribute(node, "mode", "nearest") != "nearest" or "axes" in node.attributes:
        return None
    source, scales = get_operands(node)[0], get_constant(get_input(node, 2))
    if get_input(node, 3) and source.shape and value.shape and source.shape.is_static() and value.shape.is_static():
        scales = np.divide(value.shape.numpy(), source.shape.numpy())
    coordinates = get_attribute(node, "coordinate_transformation_mode", "half_pixel")
    repeats = (coordinates, get_attribute(node, "nearest_mode", "round_prefer_floor")) in _REPEATING_MODES
    return source if repeats and scales is not None and scales.tolist() == [1, 1, 2, 2] else None


def _get_upsampled_factors(value: ir.Value) -> list[ir.Value]:
    """Return the low-resolution factors of an upsampled tensor or of a product of two, such as features and mask."""
    product = get_producer(value, "Mul")
    sources = [_get_upsampled_source(x) for x in (get_operands(product) if product else [value])]
    return [source for source in sources if source] if all(sources) else []


def _merge_into_convolution(node: ir.Node) -> bool:
    source, weight = get_operands(node)[0], get_constant(node.inputs[1])
    if weight is None or weight.shape[2:] != (3, 3) or not has_default_attributes(node, pads=[1] * 4):
        return False
    concat = get_producer(source, "Concat")
    parts = get_operands(concat) if concat and get_attribute(concat, "axis") in (1, -3) else [source]
    widths = [get_channel_count(part) or 0 for part in parts]
    index = next((i for i, part in enumerate(parts) if _get_upsampled_factors(part)), None)
    if index is None or not all(widths) or len(weight) == 1 or widths[index] * len(weight) >= _MAX_MERGED_FILTERS:
        return False

    editor, factors, bias = Editor(node), _get_upsampled_factors(parts.pop(index)), get_input(node, 2)
    channels = np.s_[sum(widths[:index]) : sum(widths[: index + 1])]
    small = editor.add_node("Mul", *factors) if len(factors) > 1 else factors[0]
    kernel, biases = _merge_upsampling_kernel(weight[:, channels]), [bias] if bias and not parts else []
    output = editor.add_node("ConvTranspose", small, kernel, *biases, strides=[2, 2], pads=[1] * 4)
    if parts:
        skip = editor.add_node("Concat", *parts, axis=1) if len(parts) > 1 else parts[0]
        output = editor.add_node("Add", output, editor.copy_node(node, skip, np.delete(weight, channels, 1), bias))
    editor.replace_anchor(output)
    return True


def merge_upsampling(model: ir.Model) -> int:
    """After nearest x2, a 3x3 window covers only 2x2 different pixels, so 4 products do the work of 9.

    The result is a transposed convolution, for `split_transposed_convolutions`.
    """
    return sum(map(_merge_into_convolution, list_nodes(model.graph, "Conv")))
