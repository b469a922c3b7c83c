"""Computing identical channels once.

A tensor is described as consecutive groups of channels. The description follows from weights and operators alone, so
it holds for every input: an input with several channels is never assumed to have equal ones.
"""

from typing import NamedTuple

import numpy as np
import onnx_ir as ir

from inpaintrt_export.passes.graph.editing import (
    ELEMENTWISE_OPERATORS,
    Editor,
    get_attribute,
    get_channel_count,
    get_constant,
    get_input,
    get_operands,
    has_rank,
    list_nodes,
)


class _Group(NamedTuple):
    value: ir.Value
    width: int  # the channels that the group stands for
    is_uniform: bool  # whether `value` has one channel and not `width`


def _has_repeats(groups: list[_Group]) -> bool:
    return any(group.is_uniform and group.width > 1 for group in groups)


class _ChannelNarrower:
    def __init__(self) -> None:
        self._groups: dict[ir.Value, list[_Group]] = {}
        self.convolution_count = 0

    def visit_node(self, node: ir.Node) -> None:
        """Compute the groups of the output, and rebuild the output from them for consumers that need all of it."""
        output = node.outputs[0]
        width = get_channel_count(output)
        if not width or len(node.outputs) > 1 or not has_rank(output, 4):
            return
        if node.op_type == "Concat":
            self._describe_concat(node, width)
            return
        editor, groups = Editor(node), None
        if node.op_type == "Conv":
            groups = self._narrow_convolution(editor, width)
        elif node.op_type in ("Expand", "Tile"):
            groups = self._narrow_expansion(editor, width)
        elif node.op_type in ELEMENTWISE_OPERATORS:
            groups = self._narrow_elementwise(editor, width)
        elif node.op_type in ("Resize", "MaxPool", "AveragePool", "Pad", "BatchNormalization"):
            groups = self._narrow_channelwise(editor, width)
        if groups:
            parts = [
                editor.add_node("Tile", x.value, np.array([1, x.width, 1, 1])) if _has_repeats([x]) else x.value
                for x in groups
            ]
            whole = editor.add_node("Concat", *parts, axis=1) if len(parts) > 1 else parts[0]
            whole = editor.replace_anchor(whole)
            self._groups[whole] = groups

    def _get_groups(self, value: ir.Value) -> list[_Group]:
        """Return no group if the channel count is unknown."""
        width = get_channel_count(value)
        return self._groups.get(value) or ([_Group(value, width, width == 1)] if width else [])

    def _describe_concat(self, node: ir.Node, width: int) -> None:
        parts = [self._get_groups(value) for value in get_operands(node)]
        if get_attribute(node, "axis") in (1, -3) and all(parts):
            groups = [group for part in parts for group in part]
            is_repeat = all(group.is_uniform and group.value is groups[0].value for group in groups)
            self._groups[node.outputs[0]] = [groups[0]._replace(width=width)] if is_repeat else groups

    def _narrow_expansion(self, editor: Editor, width: int) -> list[_Group] | None:
        source, shape = get_operands(editor.anchor)
        groups = self._get_groups(source)
        if width == 1 or len(groups) != 1 or not groups[0].is_uniform or not has_rank(source, 4):
            return None
        if shape.shape is None or list(shape.shape) != [4]:
            return None
        if editor.anchor.op_type == "Tile" and np.array_equal(get_constant(shape), [1, width, 1, 1]):  # type: ignore[arg-type]
            return [groups[0]._replace(width=width)]
        shape = editor.add_node("Where", np.array([False, True, False, False]), np.ones(4, np.int64), shape)
        return [_Group(editor.copy_node(editor.anchor, groups[0].value, shape), width, True)]

    def _narrow_convolution(self, editor: Editor, width: int) -> list[_Group] | None:
        """Equal filters give one output channel, and equal input channels share the sum of their kernels."""
        node = editor.anchor
        source, bias_value = get_operands(node)[0], get_input(node, 2)
        weight, bias, groups = get_constant(node.inputs[1]), get_constant(bias_value), self._get_groups(source)
        if weight is None or (bias_value and bias is None) or get_attribute(node, "group", 1) != 1:
            return None
        is_uniform = all(array is None or (array == array[:1]).all() for array in (weight[-2:], weight, bias))
        if not (is_uniform and width > 1) and not _has_repeats(groups):
            return None
        if is_uniform:
            weight, bias = weight[:1], None if bias is None else bias[:1]
            self.convolution_count += 1
        if _has_repeats(groups):
            kernels = np.split(weight, np.cumsum([group.width for group in groups[:-1]], dtype=int), 1)
            pairs = zip(kernels, groups, strict=True)
            weight = np.concatenate([x.sum(1, keepdims=True) if group.is_uniform else x for x, group in pairs], 1)
            values = [group.value for group in groups]
            source = editor.add_node("Concat", *values, axis=1) if len(values) > 1 else values[0]
        return [_Group(editor.copy_node(node, source, weight, bias), width, is_uniform)]

    def _narrow_elementwise(self, editor: Editor, width: int) -> list[_Group] | None:
        operands = {value: self._get_groups(value) for value in get_operands(editor.anchor)}
        layout = max((groups for groups in operands.values() if _has_repeats(groups)), key=len, default=None)
        if layout is None:
            return None
        widths = [group.width for group in layout]
        for value, groups in operands.items():
            if len(groups) == 1 and groups[0].is_uniform:
                operands[value] = groups * len(layout)
            elif len(layout) == 1 and groups:
                operands[value] = [_Group(value, width, False)]
            elif [group.width for group in groups] != widths:
                return None
        return [
            _Group(
                editor.copy_node(editor.anchor, *(x and operands[x][index].value for x in editor.anchor.inputs)),
                group_width,
                all(groups[index].is_uniform for groups in operands.values()),
            )
            for index, group_width in enumerate(widths)
        ]

    def _narrow_channelwise(self, editor: Editor, width: int) -> list[_Group] | None:
        """An operator that treats each channel alike applies to each group."""
        node = editor.anchor
        source, *parameters = node.inputs
        groups = self._get_groups(source) if source else []
        if not source or not _has_repeats(groups) or get_channel_count(source) != width:
            return None
        if node.op_type == "BatchNormalization":
            arrays = [x for x in map(get_constant, parameters) if x is not None and (x == x[0]).all()]
            if len(arrays) < 4 or len(groups) > 1:
                return None
            parameters = [editor.add_constant(array[:1]) for array in arrays]
        elif node.op_type == "Pad":
            pads = get_constant(parameters[0])
            if pads is None or get_input(node, 3) or pads[1::4].any():
                return None
        elif node.op_type == "Resize" and (sizes := get_input(node, 3)):
            if "axes" in node.attributes or not all(group.is_uniform for group in groups):
                return None
            parameters[2] = editor.add_node("Where", np.arange(4) == 1, np.ones(4, np.int64), sizes)
        return [group._replace(value=editor.copy_node(node, group.value, *parameters)) for group in groups]


def narrow_identical_channels(model: ir.Model) -> int:
    """Returns the number of convolutions that now compute one channel."""
    narrower = _ChannelNarrower()
    for node in list_nodes(model.graph):
        narrower.visit_node(node)
    return narrower.convolution_count
