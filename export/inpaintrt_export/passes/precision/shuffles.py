"""Pixel shuffles in channels-last order, which is the order that INT8 convolutions run in."""

import numpy as np
import onnx_ir as ir

from inpaintrt_export.passes.graph.editing import (
    Editor,
    get_attribute,
    get_constant,
    get_operands,
    has_default_attributes,
    has_single_use,
)


def shuffle_channels_last(convolution: ir.Node) -> None:
    """If a pixel shuffle follows `convolution`, reorder the filters so that it copies whole rows of channels.

    The runtime cancels the transposes around it against its own.
    """
    output = convolution.outputs[0]
    shuffle = output.consumers()[0] if has_single_use(output) else None
    arrays = [array for array in map(get_constant, get_operands(convolution)[1:]) if array is not None]
    if shuffle is None or shuffle.op_type != "DepthToSpace" or get_attribute(shuffle, "mode") != "CRD":
        return
    if not has_default_attributes(convolution) or len(arrays) < len(get_operands(convolution)) - 1:
        return
    block = get_attribute(shuffle, "blocksize")
    width = len(arrays[0]) // block**2
    order = np.arange(len(arrays[0])).reshape(width, -1).T.ravel()
    for index, array in enumerate(arrays, 1):
        Editor(convolution).set_input(index, array[order])
    output.name = None  # it no longer compares with the PyTorch layer of that name

    editor = Editor(shuffle)
    pixels = editor.add_node("Transpose", output, perm=[0, 2, 3, 1])
    rows = editor.add_node("Reshape", pixels, np.array([0, 0, 0, block, block * width]))
    # The sizes come from the convolution's input, since a second consumer would keep its output from staying in INT8.
    growth = np.reshape(get_attribute(convolution, "pads", [0] * 4), (2, 2)).sum(0) + 1 - arrays[0].shape[2:]
    sizes = editor.add_node("Gather", editor.add_node("Shape", convolution.inputs[0]), np.array([0, 2, 3]))
    sizes = editor.add_node("Add", sizes, np.array([0, *growth]))
    shape = editor.add_node("Mul", sizes, np.array([1, block, block]))
    shape = editor.add_node("Concat", shape, np.array([width]), axis=0)
    pixels = editor.add_node("Reshape", editor.add_node("Transpose", rows, perm=[0, 1, 3, 2, 4]), shape)
    editor.replace_anchor(editor.add_node("Transpose", pixels, perm=[0, 3, 1, 2]))
