"""Finding the first layer at which an ONNX graph diverges from its checkpoint."""

from functools import partial

import numpy as np
from torch import Tensor, nn

from inpaintrt.arrays import Tensors
from inpaintrt.artifacts.metadata import GraphSource, read_info
from inpaintrt_export.graphs.exportable import ExportableModel
from inpaintrt_export.onnx_writer import LAYER_PREFIX, get_named_layers
from inpaintrt_export.passes.deploy_form import optimize_for_inference
from inpaintrt_export.torch_backend import TorchSession
from inpaintrt_export.verification.runner import GraphRunner, parse_model

_MAX_RELATIVE_ERROR = {"fp32": 1e-3, "fp16": 2e-2, "int8": 0.25}  # relative root mean square error


def _record_layer_outputs(exportable: ExportableModel, precision: str, inputs: Tensors) -> Tensors:
    optimized, outputs = optimize_for_inference(exportable, precision), {}

    def record_output(name: str, layer: nn.Module, _: object, output: Tensor) -> None:
        outputs[LAYER_PREFIX + name] = output.numpy().copy()

    for name, layer in get_named_layers(optimized.module.float()).items():
        layer.register_forward_hook(partial(record_output, name))
    TorchSession(optimized)(**inputs)
    return outputs


def describe_divergence(
    exportable: ExportableModel, graph: GraphSource | None, inputs: Tensors, network_inputs: Tensors
) -> str:
    """Return a sentence that names the first layer of `graph` that differs from the network `exportable`.

    `graph` gives its network `network_inputs` when it runs on `inputs`.
    """
    if graph is None:
        return "only an ONNX file shows its layers, so verify the one that this came from"
    model, info = parse_model(graph), read_info(graph)
    layers = [str(x.name) for node in model.graph for x in node.outputs if str(x.name).startswith(LAYER_PREFIX)]
    expected = _record_layer_outputs(exportable, info.precision, network_inputs)
    for name, actual in GraphRunner(model, extra_outputs=layers)({x: inputs[x] for x in info.inputs}).items():
        layer = f"the first layer that diverges is {name.removeprefix(LAYER_PREFIX)}"
        if name.startswith(LAYER_PREFIX) and not np.isfinite(actual).all():
            return f"{layer}, which has {np.count_nonzero(~np.isfinite(actual))} non-finite values"
        if name in expected and actual.shape == expected[name].shape:
            error = np.linalg.norm(actual - expected[name]) / max(float(np.linalg.norm(expected[name])), 1e-6)
            if error > _MAX_RELATIVE_ERROR[info.precision]:
                return f"{layer}, which is off by {error:.1%}"
    return "every layer agrees on the CPU, so the fault is in the backend or after the last layer"
