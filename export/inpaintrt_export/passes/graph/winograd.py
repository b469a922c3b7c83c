"""Winograd's convolution (Lavin and Gray 2016) in standard operators, for FP32 on CPUs.

A 4x4 tile of outputs takes 36 products in place of 144 with a 3x3 kernel, and 25 in place of 64 with a 2x2 one.
GPU libraries choose such algorithms themselves, and FP16 is too coarse for it.
"""

import numpy as np
import onnx_ir as ir

from inpaintrt.arrays import Array
from inpaintrt_export.passes.graph.editing import (
    Editor,
    get_attribute,
    get_constant,
    get_input,
    get_operands,
    has_default_attributes,
    list_nodes,
)
from inpaintrt_export.passes.graph.upsampling import get_phase_kernels

_TILE = 4
_POINTS = (0.0, 1.0, -1.0, 2.0, -0.5)
_MIN_SAVING = 48  # products per transformed value, below which the transforms cost more than is saved
_MAX_FILTERS = 256 * 512  # beyond this a layer's map is small, and reading the larger weights is the cost


def _make_transforms(kernel: int) -> tuple[Array, Array, Array]:
    """The transforms of the input, the kernel and the output along one axis, from Toom-Cook interpolation."""
    span = _TILE + kernel - 1

    def make_vandermonde(terms: int) -> Array:  # at each point, and at infinity
        return np.vstack([np.vander(_POINTS[: span - 1], terms, increasing=True), np.eye(terms)[-1]])

    return np.linalg.inv(make_vandermonde(span)).T, make_vandermonde(kernel), make_vandermonde(_TILE)


def _join_sizes(editor: Editor, *sizes: int | ir.Value) -> ir.Value:
    return editor.add_node("Concat", *(np.array([x]) if isinstance(x, int) else x for x in sizes), axis=0)


def _reshape(editor: Editor, value: ir.Value, *sizes: int | ir.Value) -> ir.Value:
    """A size of 0 keeps that of the same axis."""
    is_static = all(isinstance(size, int) for size in sizes)
    return editor.add_node("Reshape", value, np.array(sizes) if is_static else _join_sizes(editor, *sizes))


def _add_convolution(
    editor: Editor, x: ir.Value, size: ir.Value, weight: Array, scale: int, plane_count: int = 1
) -> ir.Value:
    """Apply `weight`, with a padding of 1, to `plane_count` consecutive planes of `size` for each of its inputs.

    With `scale` 2, `weight` holds the phase kernels of a transposed convolution, and the result is that one's.
    """
    (filter_count, input_count, kernel, _), side, skip = weight.shape, _TILE * scale, scale - 1
    span, add_node = _TILE + kernel - 1, editor.add_node
    input_transform, kernel_transform, output_transform = _make_transforms(kernel)
    tile_filters = np.kron(input_transform, input_transform).reshape(-1, 1, span, span).astype(np.float32)
    row_transform = np.kron(output_transform, np.eye(scale)).astype(np.float32)
    weight = weight.reshape(-1, scale, scale, input_count, kernel, kernel)
    weight = np.einsum("py,qx,oabiyx->paqboi", kernel_transform, kernel_transform, weight, optimize=True)
    weight = weight.astype(np.float32).reshape(span, scale, span, -1, input_count)

    tile_counts = add_node("Div", add_node("Add", size, np.array([_TILE + 1, _TILE + 2 - kernel])), np.array(_TILE))
    padded_size = add_node("Add", add_node("Mul", tile_counts, np.array(_TILE)), np.array([0, kernel - 1]))
    padding = add_node("Sub", add_node("Sub", padded_size, size), np.array(1))
    output_width = add_node("Mul", add_node("Gather", tile_counts, np.array([1])), np.array(side))

    # The planes lie one below the other, so that one convolution leaves its results in the product's order.
    x = add_node("Pad", x, add_node("Concat", np.array([0, 0, 1, 1, 0, 0]), padding, axis=0))
    x = _reshape(editor, x, 0, 1, -1, add_node("Gather", padded_size, np.array([1])))
    x = add_node("Conv", x, tile_filters, strides=[_TILE] * 2, pads=[0, 0, kernel - 1, 0])
    x = add_node("MatMul", weight, _reshape(editor, x, 0, span, 1, span, input_count, -1))

    x = add_node("Transpose", _reshape(editor, x, 0, span * scale, span * scale, -1), perm=[0, 1, 3, 2])
    x = add_node("MatMul", row_transform.T, _reshape(editor, add_node("MatMul", x, row_transform), 0, 0, -1))
    x = add_node("Transpose", _reshape(editor, x, 0, 0, -1, output_width), perm=[0, 2, 1, 3])
    x = _reshape(editor, x, 0, filter_count // scale**2 * plane_count, -1, output_width)
    ends = add_node("Add", add_node("Mul", size, np.array(scale)), np.array(skip))
    return add_node("Slice", x, np.array([skip, skip]), ends, np.array([2, 3]))


def _add_dilated_convolution(editor: Editor, x: ir.Value, weight: Array, step: int) -> ir.Value | None:
    """A dilated convolution is a plain one on each phase. Returns None unless `step` divides the static sides."""
    sides = [side // step for side in (x.shape or ())[2:] if isinstance(side, int) and side % step == 0]
    if len(sides) != 2:
        return None
    cells = _reshape(editor, x, 0, 0, sides[0], step, sides[1], step)
    phases = _reshape(editor, editor.add_node("Transpose", cells, perm=[0, 1, 3, 5, 2, 4]), 0, -1, *sides)
    phases = _add_convolution(editor, phases, editor.add_constant(np.array(sides)), weight, 1, step**2)
    return editor.add_node("DepthToSpace", phases, blocksize=step, mode="CRD")


def _get_dilation(node: ir.Node) -> int | None:
    """Return None unless `node` is a dense convolution with a stride of 1, whose padding is its dilation."""
    step = get_attribute(node, "dilations", [1])[0]
    return step if has_default_attributes(node, dilations=[step] * 2, pads=[step] * 4) else None


def _rewrite_convolution(node: ir.Node, min_saving: int) -> bool:
    if node.op_type == "Conv":
        weight, step, scale = get_constant(node.inputs[1]), _get_dilation(node), 1
    else:
        weight, step, scale = get_phase_kernels(node), 1, 2
    if weight is None or step is None or weight.shape[2:] != (4 - scale,) * 2:
        return False
    if not min_saving * sum(weight.shape[:2]) <= weight.shape[0] * weight.shape[1] <= _MAX_FILTERS:
        return False
    editor, source, bias = Editor(node), get_operands(node)[0], get_input(node, 2)
    if step > 1:
        output = _add_dilated_convolution(editor, source, weight, step)
    else:
        output = _add_convolution(editor, source, editor.add_node("Shape", source, start=2), weight, scale)
    if output is not None:
        editor.replace_anchor(editor.add_node("Add", output, _reshape(editor, bias, -1, 1, 1)) if bias else output)
    return output is not None


def use_winograd_convolutions(model: ir.Model, min_saving: int = _MIN_SAVING) -> int:
    """Rewrite the wide 3x3 and 4x4 transposed convolutions of an FP32 `model`, and return their number."""
    return sum(_rewrite_convolution(node, min_saving) for node in list_nodes(model.graph, "Conv", "ConvTranspose"))
