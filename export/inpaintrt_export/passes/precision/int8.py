"""Quantising convolutions to explicit Q/DQ with ONNX Runtime's quantiser, in the form that TensorRT also takes.

That form is symmetric int8, with a scale for each filter and a float bias.
"""

import logging
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from functools import cache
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
from inpaintrt_export.passes.precision.shuffles import shuffle_channels_last
from inpaintrt_export.verification.runner import GraphRunner, measure_errors

MAX_INT8_ERROR = 5e-2  # root mean square, of the output's range, on any one sample
_TARGET_ERRORS = (1.2e-2, 9e-3, 7e-3, 5e-3)  # the same, for the first model and for each further one
_MIN_CHANNEL_COUNT = 8  # a narrower convolution gains nothing, and often reads the image or counts mask pixels
_MEASURED_SAMPLE_COUNT, _SEARCH_SAMPLE_COUNT = 24, 2
_LAYER_INDEX = "quantized_layer_index"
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


def _bypass_quantization(dequantized: ir.Value, condition: ir.Value | None = None) -> None:
    """Remove the Q/DQ pair before `dequantized`, or apply it only where `condition` is true."""
    dequantize = get_producer(dequantized, "DequantizeLinear")
    if dequantize and (quantize := get_producer(dequantize.inputs[0], "QuantizeLinear")):
        editor = Editor(dequantize)
        selection = (
            ("Where", condition, editor.copy_node(dequantize, *dequantize.inputs)) if condition else ("Identity",)
        )
        editor.replace_anchor(editor.add_node(*selection, quantize.inputs[0]))


def _bypass_output_quantization(node: ir.Node, condition: ir.Value | None = None) -> None:
    for quantize in node.outputs[0].consumers():
        for dequantize in quantize.outputs[0].consumers() if quantize.op_type == "QuantizeLinear" else ():
            _bypass_quantization(dequantize.outputs[0], condition)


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


def _restore_layers(quantized: ir.Model, model: ir.Model, names: Sequence[str], selectable: bool = False) -> ir.Model:
    """Return a copy of `quantized` in which the convolutions `names` are those of `model` again.

    If `selectable`, a new input gives the index in `names` of one whose activations are still quantised.
    """
    quantized, index = quantized.clone(), ir.val(_LAYER_INDEX, ir.DataType.INT64, [])
    quantized.graph.inputs.extend([index] if selectable else [])
    weights = {node.name: get_constant(node.inputs[1]) for node in list_nodes(model.graph, "Conv")}
    for node in list_nodes(quantized.graph, "Conv"):
        if node.name in names and (weight := weights[node.name]) is not None:
            position = np.array(names.index(node.name))
            condition = Editor(quantized.graph[0]).add_node("Equal", index, position) if selectable else None
            _bypass_quantization(get_operands(node)[0], condition)
            _bypass_output_quantization(node, condition)
            Editor(node).set_input(1, weight)
    remove_dead_code(quantized)
    common.RemoveUnusedOpsetsPass()(quantized)
    return quantized


def generate_int8_models(model: ir.Model, samples: Sequence[Tensors]) -> Iterator[tuple[ir.Model, list[str]]]:
    """Yield the simplified FP32 `model` in INT8, with the names of the convolutions that stay in FP32.

    Each further model keeps more of them. Ranges come from all of `samples`, and errors from the last 24.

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
    quantized, samples = _quantize_candidates(model, samples), samples[-_MEASURED_SAMPLE_COUNT:]
    expected = list(map(GraphRunner(model, optimize=True), samples))
    errors = measure_errors(GraphRunner(quantized, optimize=True), samples, expected, rms=True)
    worst = np.argsort(errors)[-_SEARCH_SAMPLE_COUNT:].tolist()

    @cache
    def rank_layers() -> list[str]:
        """By each one's own error in the output. Those are independent, so their squares add up."""
        run = GraphRunner(_restore_layers(quantized, model, names, selectable=True), optimize=True)
        selections = ([x | {_LAYER_INDEX: np.array(index)} for x in samples] for index in range(len(names)))
        layer_errors = [np.linalg.norm(measure_errors(run, x, expected, worst, rms=True)) for x in selections]
        return [names[index] for index in np.argsort(layer_errors)[::-1]]

    @cache
    def measure_error(fp32_count: int) -> float:
        run = GraphRunner(_restore_layers(quantized, model, rank_layers()[:fp32_count]), optimize=True)
        return max(measure_errors(run, samples, expected, worst, rms=True))

    count = -1
    for target in _TARGET_ERRORS:
        if count < 0 and max(errors) <= target:
            count = 0
        else:
            count = bisect_left(range(len(names)), -target, count + 1, key=lambda x: -measure_error(x))
        if count == len(names):
            raise InputError("every convolution of the graph loses too much accuracy in INT8: use fp16")
        sensitive = rank_layers()[:count] if count else []
        yield _restore_layers(quantized, model, sensitive), sensitive
