"""Measuring the magnitude of every FP32 tensor of a graph."""

from collections.abc import Iterable

import numpy as np
import onnx_ir as ir

from inpaintrt.arrays import Tensors
from inpaintrt_export.passes.graph.editing import get_constant
from inpaintrt_export.verification.runner import GraphRunner


def measure_magnitudes(model: ir.Model, samples: Iterable[Tensors]) -> dict[str, float]:
    """Return the largest absolute value of each FP32 tensor over `samples`, by name."""
    model = model.clone()
    graph, names = model.graph, []
    values = [*graph.inputs, *(value for node in graph for value in node.outputs)]
    graph.outputs.clear()
    # ONNX Runtime evaluates the last leaf first. In forward order, every tensor would stay in memory until the end.
    for value in reversed(values):
        if value.dtype == ir.DataType.FLOAT and value.name:
            absolute = ir.node("Abs", [value])
            graph.extend([absolute, maximum := ir.node("ReduceMax", absolute.outputs, {"keepdims": 0})])
            maximum.outputs[0].dtype = ir.DataType.FLOAT
            graph.outputs.append(maximum.outputs[0])
            names.append(value.name)
    run = GraphRunner(model)
    maxima = np.nan_to_num([list(run(inputs).values()) for inputs in samples], nan=np.inf).max(0)

    constants = {name: get_constant(value) for name, value in graph.initializers.items()}
    return dict(zip(names, maxima.tolist(), strict=True)) | {
        name: float(np.abs(array).max(initial=0))
        for name, array in constants.items()
        if array is not None and array.dtype == np.float32
    }
