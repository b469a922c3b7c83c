"""Wrapping a foreign graph into the scene graph's contract."""

import numpy as np
import onnx_ir as ir

from inpaintrt.errors import InputError
from inpaintrt_export.graphs.exportable import make_image_spec
from inpaintrt_export.importers.signature import Signature, describe_interface
from inpaintrt_export.passes.graph.editing import Editor
from inpaintrt_export.passes.graph.simplify import remove_dead_code

INPUT_SPECS = {"image": make_image_spec(None, 3), "mask": make_image_spec(None, 1)}
PREDICTION = "prediction"  # the network's whole output in levels, NHWC, before clipping and compositing
_FLOAT = int(ir.DataType.FLOAT)
_ZERO, _WHITE = np.array(0, np.float32), np.array(255, np.float32)
_TO_PLANES, _TO_PIXELS = [0, 3, 1, 2], [0, 2, 3, 1]


def select_output(graph: ir.Graph, signature: Signature) -> ir.Value:
    """Return the output that holds the image. Raises InputError if there is none, or several."""
    name = signature.options.output_name
    candidates = [x for x in graph.outputs if name in (None, x.name) and signature.get_shape(x)[1] in (None, 3)]
    if len(candidates) != 1:
        raise InputError(f"{describe_interface(graph)}: name one output of 3 channels with `output_name`")
    return candidates[0]


def _get_size(editor: Editor, planes: ir.Value) -> ir.Value:
    return editor.add_node("Gather", editor.add_node("Shape", planes), np.array([2, 3]))


def _resize(editor: Editor, planes: ir.Value, size: ir.Value) -> ir.Value:
    leading_sizes = editor.add_node("Gather", editor.add_node("Shape", planes), np.array([0, 1]))
    sizes = editor.add_node("Concat", leading_sizes, size, axis=0)
    return editor.add_node("Resize", planes, None, None, sizes, mode="linear")


def _pad_to_multiple(editor: Editor, planes: ir.Value, multiple: int) -> ir.Value:
    size = _get_size(editor, planes)
    count = editor.add_node("Div", editor.add_node("Add", size, np.array(multiple - 1)), np.array(multiple))
    padding = editor.add_node("Sub", editor.add_node("Mul", count, np.array(multiple)), size)
    pads = editor.add_node("Concat", np.zeros(6, np.int64), padding, axis=0)
    return editor.add_node("Pad", planes, pads, mode="edge")


def _swap_red_and_blue(editor: Editor, planes: ir.Value, signature: Signature) -> ir.Value:
    return editor.add_node("Gather", planes, np.array([2, 1, 0]), axis=1) if signature.options.bgr else planes


def _connect_inputs(editor: Editor, signature: Signature, image: ir.Value, hole: ir.Value) -> None:
    """Encode the planes `image`, in levels, and `hole`, non-zero in the hole, and feed them to the network."""
    options, (scale, shift) = signature.options, signature.get_encoding()
    if radius := options.dilation:
        hole = editor.add_node("MaxPool", hole, kernel_shape=[2 * radius + 1] * 2, pads=[radius] * 4)
    is_hole = editor.add_node("Greater", hole, _ZERO)
    known_value, hole_value, blank_value = (
        np.array(x, np.float32) for x in (*signature.mask_values, options.blank_value)
    )
    mask = editor.add_node("Where", is_hole, hole_value, known_value)
    image = editor.add_node("Add", editor.add_node("Mul", _swap_red_and_blue(editor, image, signature), scale), shift)
    image = editor.add_node("Where", is_hole, blank_value, image)

    if signature.mask is None:
        feeds = {signature.image: editor.add_node("Concat", *(image, mask)[:: -1 if options.mask_first else 1], axis=1)}
    else:
        is_wide = signature.get_shape(signature.mask)[1] == 3
        mask = editor.add_node("Concat", mask, mask, mask, axis=1) if is_wide else mask
        feeds = {signature.image: image, signature.mask: mask}
    for target, planes in feeds.items():
        assert target.dtype is not None
        planes = editor.add_node("Transpose", planes, perm=_TO_PIXELS) if signature.layout == "nhwc" else planes
        planes = editor.add_node("Round", planes) if target.dtype.is_integer() else planes
        target.replace_all_uses_with(editor.add_node("Cast", planes, to=int(target.dtype)))


def _decode_output(editor: Editor, signature: Signature, output: ir.Value) -> ir.Value:
    scale, shift = signature.get_encoding(of_output=True)
    planes = editor.add_node("Cast", output, to=_FLOAT)
    planes = editor.add_node("Transpose", planes, perm=_TO_PLANES) if signature.layout == "nhwc" else planes
    return _swap_red_and_blue(editor, editor.add_node("Div", editor.add_node("Sub", planes, shift), scale), signature)


def wrap_network(model: ir.Model, signature: Signature, multiple: int) -> None:
    """Edit `model` in place. The hole is blanked on the way in, and the rest is restored on the way out."""
    graph, output = model.graph, select_output(model.graph, signature)
    for value in (value for node in graph.all_nodes() for value in node.outputs):
        value.shape = None  # the names of the network's axes may be those of the wrapper's
        value.name = f"adopted/{value.name}" if value.name else value.name
    image, mask = (ir.val(name, ir.DataType.UINT8, ir.Shape(shape)) for name, (_, shape) in INPUT_SPECS.items())
    fixed_size = signature.get_shape(signature.image)[2:]

    head = Editor(graph[0])
    photo = head.add_node("Cast", image, to=_FLOAT)
    is_hole = head.add_node("Greater", head.add_node("Cast", mask, to=_FLOAT), _ZERO)
    pixels = head.add_node("Where", is_hole, _ZERO, photo), head.add_node("Cast", is_hole, to=_FLOAT)
    planes = [head.add_node("Transpose", x, perm=_TO_PLANES) for x in pixels]
    size = _get_size(head, planes[0])
    if all(fixed_size):
        planes = [_resize(head, x, head.add_constant(np.array(fixed_size))) for x in planes]
    elif multiple > 1:
        planes = [_pad_to_multiple(head, x, multiple) for x in planes]
    _connect_inputs(head, signature, *planes)

    graph.append(last := ir.node("Cast", [None], {"to": int(ir.DataType.UINT8)}))
    tail = Editor(last)
    fill = _decode_output(tail, signature, output)
    if all(fixed_size):
        fill = _resize(tail, fill, size)
    elif multiple > 1:
        fill = tail.add_node("Slice", fill, np.array([0, 0]), size, np.array([2, 3]))
    prediction = tail.add_node("Transpose", fill, perm=_TO_PIXELS)
    levels = tail.add_node("Round", tail.add_node("Clip", prediction, _ZERO, _WHITE))
    last.replace_input_with(0, tail.add_node("Where", is_hole, levels, photo))

    result = last.outputs[0]
    prediction.name, result.name, result.type, result.shape = PREDICTION, "output", image.type, image.shape
    graph.inputs.clear()
    graph.inputs.extend([image, mask])
    graph.outputs.clear()
    graph.outputs.append(result)
    remove_dead_code(model)
