"""Quantising convolutions to explicit Q/DQ with ONNX Runtime's quantiser, in the form that TensorRT also takes.

That form is symmetric int8, with a scale for each filter and a float bias.
"""

import logging
from collections.abc import Collection, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import onnx
import onnx_ir as ir
from onnx_ir.passes import common
from onnxruntime.quantization import CalibrationDataReader, quantize_static

from inpaintrt.arrays import Array, Tensors
from inpaintrt.errors import InputError
from inpaintrt_export.passes.graph.editing import (
    Editor,
    get_constant,
    get_operands,
    get_producer,
    has_single_use,
    list_nodes,
)
from inpaintrt_export.passes.graph.simplify import remove_dead_code
from inpaintrt_export.passes.precision.sensitivity import select_sensitive_nodes
from inpaintrt_export.passes.precision.shuffles import shuffle_channels_last
from inpaintrt_export.verification.runner import GraphRunner, compute_relative_errors

MAX_INT8_ERROR = 5e-2  # root mean square, of the output's range, on any one sample
_TARGET_ERROR = 7e-3  # the same, over the samples together
_MIN_CHANNEL_COUNT = 8  # a narrower convolution gains nothing, and often reads the image or counts mask pixels
_SEARCH_SAMPLE_COUNT = 12
_QUANTIZER_OPTIONS = {"ActivationSymmetric": True, "QuantizeBias": False}


class _SampleReader(CalibrationDataReader):
    def __init__(self, samples: Sequence[Tensors]) -> None:
        self._samples = iter(samples)

    def get_next(self) -> Tensors | None:
        return next(self._samples, None)


def _list_candidates(graph: ir.Graph) -> list[ir.Node]:
    weights = {node: get_constant(node.inputs[1]) for node in list_nodes(graph, "Conv")}
    return [x for x, weight in weights.items() if weight is not None and min(weight.shape[:2]) >= _MIN_CHANNEL_COUNT]


def _compute_filter_ranges(weight: Array) -> list[dict[str, Any]]:
    """Return the quantiser's overrides under which the kernels of an x86 CPU without VNNI cannot saturate.

    Those sum the products of two adjacent channels in 16 bits, so two such weights of one sign must share 128 levels.
    """
    rows = weight.reshape(*weight.shape[:2], -1).swapaxes(1, 2).reshape(len(weight), -1)
    pairs = np.pad(rows, ((0, 0), (0, rows.shape[1] % 2))).reshape(len(rows), -1, 2)
    limits = np.maximum(np.abs(pairs.sum(2)).max(1), np.abs(rows).max(1))
    return [{"axis": 0, "symmetric": True, "rmin": np.array(-limit), "rmax": np.array(limit)} for limit in limits]


def _bypass_quantization(dequantized: ir.Value) -> None:
    dequantize = get_producer(dequantized, "DequantizeLinear")
    if quantize := get_producer(dequantize.inputs[0], "QuantizeLinear") if dequantize else None:
        editor = Editor(dequantize)  # type: ignore[arg-type]
        editor.replace_anchor(editor.add_node("Identity", quantize.inputs[0]))


def _bypass_output_quantization(node: ir.Node) -> None:
    for quantize in node.outputs[0].consumers():
        for dequantize in quantize.outputs[0].consumers() if quantize.op_type == "QuantizeLinear" else ():
            _bypass_quantization(dequantize.outputs[0])


def _quantize_candidates(model: ir.Model, samples: Sequence[Tensors]) -> ir.Model:
    """Each convolution gets its own Q/DQ pairs, so that skip connections read the tensor in FP32."""
    model = model.clone()
    convolutions, activations = _list_candidates(model.graph), []
    for node in convolutions:
        node.replace_input_with(0, Editor(node).add_node("Identity", node.inputs[0]))
        if has_single_use(output := node.outputs[0]) and (user := output.consumers()[0]).op_type == "Relu":
            activations.append(str(user.name))  # the quantiser then spends no levels on values that it discards
        elif len(output.uses()) > 1:  # ONNX Runtime has no fast kernel behind a Q/DQ pair with several consumers
            node.append(identity := ir.node("Sum", [None]))  # it would remove an Identity
            for user, index in list(output.uses()):
                user.replace_input_with(index, identity.outputs[0])
            identity.replace_input_with(0, output)
    remove_dead_code(model)
    weights = {str(get_operands(node)[1].name): get_constant(node.inputs[1]) for node in convolutions}
    overrides = {name: _compute_filter_ranges(weight) for name, weight in weights.items() if weight is not None}

    with TemporaryDirectory() as directory:
        source, target = Path(directory, "fp32.onnx"), Path(directory, "int8.onnx")
        ir.save(model, source)
        logging.disable(logging.WARNING)  # it advises the preprocessing that the graph passes have done
        try:
            quantize_static(
                source,
                target,
                _SampleReader(samples),
                op_types_to_quantize=["Conv", "Relu"],
                nodes_to_quantize=[*(str(node.name) for node in convolutions), *activations],
                per_channel=True,
                extra_options=_QUANTIZER_OPTIONS | {"TensorQuantOverrides": overrides},
            )
        finally:
            logging.disable(logging.NOTSET)
        quantized = ir.from_proto(onnx.load(target))
    for node in list_nodes(quantized.graph, "Relu"):
        if node.name in activations:
            _bypass_output_quantization(node)
    quantized.metadata_props.clear()
    quantized.metadata_props.update(model.metadata_props)
    return quantized


def _restore_layers(quantized: ir.Model, model: ir.Model, node_names: Collection[str]) -> ir.Model:
    """Return a copy of `quantized` in which the named convolutions are those of `model` again."""
    quantized = quantized.clone()
    weights = {node.name: get_constant(node.inputs[1]) for node in list_nodes(model.graph, "Conv")}
    for node in list_nodes(quantized.graph, "Conv"):
        if node.name in node_names and (weight := weights[node.name]) is not None:
            _bypass_quantization(get_operands(node)[0])
            _bypass_output_quantization(node)
            Editor(node).set_input(1, weight)
    remove_dead_code(quantized)
    common.RemoveUnusedOpsetsPass()(quantized)
    return quantized


def lower_to_int8(
    model: ir.Model, samples: Sequence[Tensors], last_fp32_count: int = 0
) -> tuple[ir.Model, dict[str, str]]:
    """Return the simplified FP32 `model` in INT8, and the sensitive convolutions that stay in FP32, with the reason.

    Ranges come from all of `samples`, and sensitivity from the first 12. The last `last_fp32_count` convolutions count
    as sensitive.

    Raises:
        InputError: No convolution can be quantised within the error bound.
    """
    names = [str(node.name) for node in _list_candidates(model.graph)]
    if not names:
        raise InputError(f"the graph has no convolution of {_MIN_CHANNEL_COUNT} channels or more to quantise: use fp16")
    model = model.clone()
    for node in _list_candidates(model.graph):
        shuffle_channels_last(node)
    remove_dead_code(model)
    quantized = _quantize_candidates(model, samples)
    search_samples = samples[:_SEARCH_SAMPLE_COUNT]
    expected = list(map(GraphRunner(model, optimize=True), search_samples))

    def measure_error(lowered: Sequence[str]) -> float:
        run = GraphRunner(_restore_layers(quantized, model, set(names) - set(lowered)), optimize=True)
        errors = compute_relative_errors(list(map(run, search_samples)), expected, rms=True)
        return float(np.sqrt(np.square(errors).mean()))

    searched = names[: max(len(names) - last_fp32_count, 0)]
    sensitive = select_sensitive_nodes(searched, measure_error, _TARGET_ERROR) + names[len(searched) :]
    if len(sensitive) == len(names):
        raise InputError("every convolution of the graph loses too much accuracy in INT8: use fp16")
    return _restore_layers(quantized, model, sensitive), dict.fromkeys(sensitive, "accuracy")
