"""Writing a graph as one ONNX file of standard operators."""

import ast
import logging
import warnings

import numpy as np
import onnx_ir as ir
import torch
from onnx_ir.passes.common import ClearMetadataAndDocStringPass, NameFixPass
from torch import nn

from inpaintrt.artifacts.composition import OPSET
from inpaintrt.artifacts.metadata import IMAGE_AXES, InputShape
from inpaintrt_export.graphs.exportable import ExportableModel
from inpaintrt_export.passes.deploy_form import DeployForm
from inpaintrt_export.passes.graph.pipeline import run_export_passes

LAYER_PREFIX = "layer:"
_MIN_HALVED_SIZE = 4096  # elements


def to_onnx(exportable: ExportableModel) -> ir.Model:
    info = exportable.info
    # No two sizes are equal or a multiple of the stride, so that the trace assumes neither.
    other_axes = {axis: 37 + 6 * index for index, axis in enumerate(sorted(info.dynamic_axes - {*IMAGE_AXES}))}
    if "cell_height" in other_axes:  # these must divide the frame's sides
        other_axes |= {"cell_height": 5, "cell_width": 7, "image_height": 5 * 23, "image_width": 7 * 29}
    if "nv12_height" in other_axes:
        other_axes |= {"nv12_height": 3 * 23, "image_height": 2 * 23, "image_width": 2 * 29}
    shapes = info.get_input_shapes(InputShape(2, 2 * info.stride + 3, 3 * info.stride + 5), other_axes)
    example = tuple(torch.zeros(shapes[name], dtype=getattr(torch, dtype)) for name, (dtype, _) in info.inputs.items())
    axes = [
        {axis: size for axis, size in enumerate(shape) if isinstance(size, str)} for _, shape in info.inputs.values()
    ]

    def equate_axes(_: nn.Module, inputs: tuple[torch.Tensor, ...]) -> None:
        """The tracer gives each input its own symbols, and is slow to simplify expressions that mix them."""
        size_by_name: dict[str, int] = {}
        for tensor, names in zip(inputs, axes, strict=True):
            for axis, name in names.items():
                torch._check(tensor.shape[axis] == size_by_name.setdefault(name, tensor.shape[axis]))

    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(), exportable.module.register_forward_pre_hook(equate_axes):
        warnings.simplefilter("ignore")
        program = torch.onnx.export(
            exportable.module,
            example,
            input_names=list(info.inputs),
            output_names=list(exportable.module.outputs),
            dynamic_shapes=tuple(axes),
            opset_version=OPSET,
            verbose=False,
        )
    assert program is not None
    model = program.model
    _name_layers(model.graph, exportable.module)
    if isinstance(exportable, DeployForm):
        run_export_passes(model, use_winograd=exportable.is_for_cpu)
    _read_shapes_after_casts(model.graph)
    _store_weights_as_half(model.graph)
    ClearMetadataAndDocStringPass()(model)  # stack traces name the exporting machine's files
    NameFixPass()(model)
    for value in (*model.graph.inputs, *model.graph.outputs, *model.graph.initializers.values()):
        value.metadata_props.clear()
    for node in model.graph:
        for value in node.outputs:
            value.metadata_props.clear()
    if exportable.module.outputs[0] == "output":
        model.graph.outputs[0].shape = model.graph.inputs[0].shape
    model.metadata_props.update(info.to_metadata())
    return model


def get_named_layers(module: nn.Module) -> dict[str, nn.Module]:
    """The batch norms and the modules that hold a kernel or a matrix. A convolution-norm pair is one layer."""
    layers, folded = dict[str, nn.Module](), set[nn.Module]()
    for name, layer in module.named_modules():
        if isinstance(layer, nn.Sequential) and [type(x) for x in layer] == [nn.Conv2d, nn.BatchNorm2d]:
            layers[name] = layer
            folded.update(layer)
        elif isinstance(layer, nn.BatchNorm2d) or any(weight.ndim > 1 for weight in layer.parameters(recurse=False)):
            layers |= {} if layer in folded else {name: layer}
    return layers


def _name_layers(graph: ir.Graph, module: nn.Module) -> None:
    """Name each layer's output after its PyTorch module, so that `verify` can compare the two."""
    layers, last = get_named_layers(module), {}
    for node in graph:
        for scope in ast.literal_eval(node.metadata_props.get("pkg.torch.onnx.name_scopes", "[]")):
            if scope in layers:
                last[scope] = node.outputs[0]
    for scope, value in last.items():
        if not value.is_graph_output():
            value.name = LAYER_PREFIX + scope


def _read_shapes_after_casts(graph: ir.Graph) -> None:
    """TensorRT documents no operator on a uint8 tensor but Cast, so Shape reads the cast tensor."""
    for value in graph.inputs:
        users = value.consumers()
        cast = next((node for node in users if node.op_type == "Cast"), None)
        if cast and value.dtype == ir.DataType.UINT8:
            graph.remove(cast)
            graph.insert_before(graph[0], cast)
            for node in users:
                if node.op_type == "Shape":
                    node.replace_input_with(0, cast.outputs[0])


def _store_weights_as_half(graph: ir.Graph) -> None:
    """Halve the file where that loses no bit, as for a checkpoint stored in FP16. Runners fold the casts on loading."""
    for weight in list(graph.initializers.values()):
        assert weight.const_value is not None
        array = weight.const_value.numpy()
        if array.dtype == np.float32 and array.size >= _MIN_HALVED_SIZE and np.array_equal(array.astype("f2"), array):
            tensor = ir.tensor(array.astype(np.float16), name=weight.name)  # so that it equals the FP16 graph's
            half = ir.val(weight.name, ir.DataType.FLOAT16, weight.shape, const_value=tensor)
            graph.insert_before(graph[0], cast := ir.node("Cast", [half], {"to": int(ir.DataType.FLOAT)}))
            weight.replace_all_uses_with(cast.outputs[0])
            del graph.initializers[str(weight.name)]
            graph.register_initializer(half)


def serialize_onnx(exportable: ExportableModel) -> bytes:
    return ir.to_proto(to_onnx(exportable)).SerializeToString()
