"""The order of the passes that keep a graph's function and precision."""

import numpy as np
import onnx_ir as ir

from inpaintrt_export.passes.graph.divisions import rewrite_divisions
from inpaintrt_export.passes.graph.editing import Editor, get_constant, get_operands, list_nodes
from inpaintrt_export.passes.graph.masks import narrow_identical_channels
from inpaintrt_export.passes.graph.norms import fold_norms
from inpaintrt_export.passes.graph.simplify import (
    keep_output_shapes,
    remove_dead_code,
    shrink_broadcast_constants,
    simplify_graph,
)
from inpaintrt_export.passes.graph.upsampling import merge_upsampling, split_transposed_convolutions
from inpaintrt_export.passes.graph.winograd import use_winograd_convolutions

_PASSES = {
    "expanded constants shrunk": shrink_broadcast_constants,
    "partial convolutions given a safe division": rewrite_divisions,
    "mask convolutions narrowed to one channel": narrow_identical_channels,
    "batch norms folded": fold_norms,
    "upsamplings merged into a convolution": merge_upsampling,
    "transposed convolutions or merged upsamplings split into 2x2 kernels": split_transposed_convolutions,
}


def run_graph_passes(model: ir.Model) -> dict[str, int]:
    """Rewrite `model` in place, and return how many sites each pass changed, by its description."""
    changes = {}
    with keep_output_shapes(model):
        simplify_graph(model)
        for description, run_pass in _PASSES.items():
            changes[description] = run_pass(model)
            simplify_graph(model)
    return changes


def _round_new_constants(graph: ir.Graph) -> None:
    """Round to FP16 the FP32 constants that folding, here or in PyTorch's exporter, gave to FP16 operators."""
    for node in list_nodes(graph):
        if node.op_type == "Cast" or not any(x.dtype == ir.DataType.FLOAT16 for x in get_operands(node)):
            continue
        node.outputs[0].dtype = node.outputs[0].dtype or ir.DataType.FLOAT16
        for index, array in enumerate(map(get_constant, node.inputs if node.op_type in ("Conv", "Add") else ())):
            if array is not None and array.dtype == np.float32:
                Editor(node).set_input(index, array.astype(np.float16))


def run_export_passes(model: ir.Model, use_winograd: bool) -> None:
    """Rewrite one of our own networks in place, in FP32 or FP16. Its masks and divisions need no pass."""
    fold_norms(model, ["BatchNormalization"])
    merge_upsampling(model)
    if use_winograd:
        use_winograd_convolutions(model)
    split_transposed_convolutions(model)
    _round_new_constants(model.graph)
    remove_dead_code(model)
