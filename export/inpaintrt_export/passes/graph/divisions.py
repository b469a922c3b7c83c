"""The division by the count of known pixels, in both common forms of partial convolution."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import onnx_ir as ir

from inpaintrt_export.passes.graph.editing import (
    Editor,
    get_constant,
    get_input,
    get_operands,
    get_producer,
    get_scalar,
    list_nodes,
)

_EPSILON, _MAX_EPSILON = 1e-8, 1e-5
_ONE = np.array(1, np.float32)


class _Ratio(NamedTuple):
    """`window_size / (count + epsilon) * clip(count, 0, 1)`, with or without the epsilon."""

    product: ir.Node
    division: ir.Node
    known_count: ir.Value
    clipped_count: ir.Value
    window_size: float


def _split_scalar(value: ir.Value, operator: str, identity: float) -> tuple[ir.Value, float]:
    """Read `value` as the commutative `operator` of a tensor and a scalar, which is `identity` if it is absent."""
    if node := get_producer(value, operator):
        for tensor, other in (get_operands(node), get_operands(node)[::-1]):
            if (scalar := get_scalar(other)) is not None:
                return tensor, scalar
    return value, identity


def _find_ratios(graph: ir.Graph) -> Iterator[_Ratio]:
    for node in list_nodes(graph, "Mul"):
        for ratio, clipped in (get_operands(node), get_operands(node)[::-1]):
            quotient, factor = _split_scalar(ratio, "Mul", 1)
            clip, division = get_producer(clipped, "Clip"), get_producer(quotient, "Div", "Reciprocal")
            if not clip or not division or [get_scalar(get_input(clip, index)) for index in (1, 2)] != [0, 1]:
                continue
            numerator = get_scalar(division.inputs[0]) if division.op_type == "Div" else 1
            count, epsilon = _split_scalar(get_operands(division)[-1], "Add", 0)
            if numerator and count is clip.inputs[0] and get_producer(count, "Conv") and 0 <= epsilon <= _MAX_EPSILON:
                yield _Ratio(node, division, count, clipped, numerator * factor)
                break


def restore_epsilons(model: ir.Model) -> int:
    """Put back the `+ 1e-8` that `torch.onnx.export` deletes, so that the graph computes what PyTorch does."""
    broken = [ratio for ratio in _find_ratios(model.graph) if ratio.division.inputs[-1] is ratio.known_count]
    for ratio in broken:
        total = Editor(ratio.division).add_node("Add", ratio.known_count, np.array(_EPSILON, np.float32))
        ratio.division.replace_input_with(len(ratio.division.inputs) - 1, total)
    return len(broken)


def _rewrite_ratio(ratio: _Ratio) -> None:
    """`clip(count) / count` is 0 at 0 and `1 / max(count, 1)` above it, which needs no epsilon."""
    editor = Editor(ratio.product)
    window_size = np.array(ratio.window_size, np.float32)
    quotient = editor.add_node("Div", window_size, editor.add_node("Max", ratio.known_count, _ONE))
    editor.replace_anchor(editor.add_node("Mul", quotient, editor.add_node("Ceil", ratio.clipped_count)))


def _rewrite_masked_fill(node: ir.Node) -> bool:
    """Turn `where(count == 0, 0, x / where(count == 0, 1, count) + bias)` into products with one-channel factors."""
    is_hole, fill, result = get_operands(node)
    addition, comparison = get_producer(result, "Add"), get_producer(is_hole, "Equal")
    division = get_producer(addition.inputs[0] if addition else result, "Div")
    guard = get_producer(division.inputs[1], "Where") if division else None
    if not (comparison and division and guard) or get_scalar(fill) != 0 or get_scalar(comparison.inputs[1]) != 0:
        return False
    counter = get_producer(comparison.inputs[0], "Conv")
    weight = get_constant(counter.inputs[1]) if counter else None
    is_guarded = guard.inputs[0] is is_hole and get_scalar(guard.inputs[1]) and guard.inputs[2] is comparison.inputs[0]
    if weight is None or not is_guarded or not (weight > 0).all():
        return False

    # The window size moves into the factor, so that the convolution's output has the scale of the layer's.
    editor, window_size = Editor(node), np.array(weight[0].sum(), np.float32)
    response = editor.add_node("Mul", division.inputs[0], np.array(1 / window_size))
    output = editor.add_node("Mul", response, editor.add_node("Div", window_size, guard.outputs[0]))
    is_known = editor.add_node("Cast", editor.add_node("Not", is_hole), to=int(ir.DataType.FLOAT))
    output = editor.add_node("Add", output, addition.inputs[1]) if addition else output
    editor.replace_anchor(editor.add_node("Mul", output, is_known))
    return True


def rewrite_divisions(model: ir.Model) -> int:
    """Returns the number of partial convolutions found."""
    ratios = list(_find_ratios(model.graph))
    for ratio in ratios:
        _rewrite_ratio(ratio)
    return len(ratios) + sum(map(_rewrite_masked_fill, list_nodes(model.graph, "Where")))
