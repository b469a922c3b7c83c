"""Running any ONNX graph on the CPU so that its faults show, and measuring how far its outputs are from another's.

ONNX Runtime computes FP16 graphs in FP32 on the CPU, which hides overflow. Here each operator computes in FP32 and
its result is rounded to half, as on a GPU that accumulates in FP32.
"""

from collections.abc import Collection, Sequence

import numpy as np
import onnx
import onnx_ir as ir
import onnxruntime
from google.protobuf.message import EncodeError
from onnx_ir.passes import common

from inpaintrt.arrays import Array, Tensors
from inpaintrt.artifacts.metadata import GraphSource, read_graph_bytes
from inpaintrt.backends.onnxruntime import create_ort_session
from inpaintrt.checks import NON_FINITE
from inpaintrt.errors import InputError
from inpaintrt_export.onnx_writer import LAYER_PREFIX

_FATAL = 4  # ONNX Runtime's log level at which it does not also print the errors that it raises
_HALF, _FLOAT = ir.DataType.FLOAT16, ir.DataType.FLOAT


def _make_cast_node(value: ir.Value, to: ir.DataType) -> ir.Node:
    node = ir.node("Cast", [value], {"to": int(to)})
    node.outputs[0].dtype = to
    return node


def _round_to_half(graph: ir.Graph) -> None:
    for node in list(graph):
        halves = [(index, value) for index, value in enumerate(node.inputs) if value and value.dtype == _HALF]
        if not halves or node.op_type == "Cast":
            continue
        for index, value in halves:
            graph.insert_before(node, widen := _make_cast_node(value, _FLOAT))
            node.replace_input_with(index, widen.outputs[0])
        for output in (value for value in node.outputs if value.dtype == _HALF):
            graph.insert_after(node, narrow := _make_cast_node(output, _HALF))
            output.replace_all_uses_with(narrow.outputs[0], replace_graph_outputs=True)
            narrow.replace_input_with(0, output)
            narrow.outputs[0].name, output.name = output.name, f"wide:{output.name}"
            output.type = ir.TensorType(_FLOAT)  # a cloned graph shares the old type object with its source


def _count_non_finite(graph: ir.Graph) -> None:
    """In the layers' outputs, and before each clip, since the last clip and cast would hide them."""
    layers = [value for node in graph for value in node.outputs if str(value.name).startswith(LAYER_PREFIX)]
    clipped = [node.inputs[0] for node in graph if node.op_type == "Clip"]

    def append_node(operator: str, *inputs: ir.Value, **attributes: int) -> ir.Value:
        graph.append(node := ir.node(operator, inputs, attributes))
        return node.outputs[0]

    counts = []
    for value in (*layers, *clipped, *graph.outputs):
        if value and value.dtype in (_HALF, _FLOAT):
            wide = append_node("Cast", value, to=int(_FLOAT))
            counts.append(
                append_node(
                    "ReduceSum",
                    append_node("Cast", append_node("IsNaN", append_node("Sub", wide, wide)), to=int(_FLOAT)),
                    keepdims=0,
                )
            )
    total = append_node("Sum", *counts)
    total.name, total.dtype = NON_FINITE, _FLOAT
    graph.outputs.append(total)


def parse_model(graph: GraphSource) -> ir.Model:
    return ir.from_proto(onnx.load_from_string(read_graph_bytes(graph)))


def serialize_model(model: ir.Model) -> bytes:
    try:
        return ir.to_proto(model).SerializeToString()
    except (EncodeError, ValueError) as error:
        raise InputError("the graph is over 2 GB, the limit of a single ONNX file") from error


class GraphRunner:
    """Runs `model` operator by operator.

    Args:
        model: It is not changed.
        optimize: Whether to run it as ONNX Runtime does by default, instead of really rounding FP16 results to half.
        extra_outputs: Inner tensors to return too, of those that `model` has.
        count_non_finite: Whether to add the output NON_FINITE.
    """

    def __init__(
        self,
        model: ir.Model,
        optimize: bool = False,
        extra_outputs: Collection[str] = (),
        count_non_finite: bool = False,
    ) -> None:
        model, names = model.clone(), set(extra_outputs)
        if not optimize:
            common.ShapeInferencePass(check_type=False, strict_mode=False)(model)
            _round_to_half(model.graph)
        if count_non_finite:
            _count_non_finite(model.graph)
        inner = (value for node in model.graph for value in node.outputs if not value.is_graph_output())
        model.graph.outputs.extend([value for value in inner if value.name in names])
        common.NameFixPass()(model)
        self._session = create_ort_session(onnxruntime, serialize_model(model), "CPUExecutionProvider", {}, optimize)

    def __call__(self, inputs: Tensors) -> Tensors:
        """Raises InputError if the graph rejects `inputs`."""
        names, options = [output.name for output in self._session.get_outputs()], onnxruntime.RunOptions()
        options.log_severity_level = _FATAL
        try:
            return dict(zip(names, self._session.run(names, inputs, options), strict=True))
        except Exception as error:  # its errors share no base class
            shapes = ", ".join(f"{name} {list(array.shape)}" for name, array in inputs.items())
            raise InputError(f"the graph fails on {shapes}: {error}") from error


def _compute_range(array: Array) -> float:
    finite = array[np.isfinite(array)].astype(np.float64)
    return float(np.ptp(finite)) if finite.size else 0


def _compute_error(actual: Array, expected: Array, rms: bool) -> float:
    if actual.shape != expected.shape:
        return np.inf
    if not (is_finite := np.isfinite(expected)).any():
        return 0
    difference = np.abs(actual[is_finite].astype(np.float64) - expected[is_finite])
    error = np.sqrt(np.square(difference).mean()) if rms else difference.max() - (expected.dtype == np.uint8)
    return np.inf if np.isnan(error) else error


def measure_errors(
    run: GraphRunner,
    samples: Sequence[Tensors],
    expected: Sequence[Tensors],
    indices: Sequence[int] = (),
    rms: bool = False,
) -> list[float]:
    """Return the largest or root mean square error in the worst output, as a fraction of that one's range, for each of
    `samples`, or for those at `indices`.

    The range is that of the sample, or the median one if that is larger. Only finite expected values are compared,
    and the largest error of a uint8 output does not count its first level, which rounding decides.
    """
    ranges = np.array([list(map(_compute_range, outputs.values())) for outputs in expected])
    ranges, errors = np.maximum(ranges, np.median(ranges, 0)), []
    for index in indices or range(len(samples)):
        actual = run(samples[index])
        differences = [_compute_error(actual[name], target, rms) for name, target in expected[index].items()]
        errors.append(float(np.max(differences / np.where(ranges[index], ranges[index], 1), initial=0)))
    return errors
