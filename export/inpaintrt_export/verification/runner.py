"""Running any ONNX graph on the CPU, and measuring how far its outputs are from another's."""

from collections.abc import Sequence

import numpy as np
import onnx_ir as ir
import onnxruntime
from google.protobuf.message import EncodeError
from onnx_ir.passes import common

from inpaintrt.arrays import Array, Tensors
from inpaintrt.backends.onnxruntime import create_ort_session
from inpaintrt.errors import InputError
from inpaintrt_export.verification.probe import round_to_half

_FATAL = 4  # ONNX Runtime's log level at which it does not also print the errors that it raises


def serialize_model(model: ir.Model) -> bytes:
    try:
        return ir.to_proto(model).SerializeToString()
    except (EncodeError, ValueError) as error:
        raise InputError("the graph is over 2 GB, the limit of a single ONNX file") from error


class GraphRunner:
    """Runs `model` operator by operator. Unless `optimize` is set, FP16 results are really rounded to half."""

    def __init__(self, model: ir.Model, optimize: bool = False) -> None:
        model = model.clone()
        if not optimize:
            common.ShapeInferencePass(check_type=False, strict_mode=False)(model)
            round_to_half(model.graph)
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


def compute_relative_errors(actual: Sequence[Tensors], expected: Sequence[Tensors], rms: bool = False) -> list[float]:
    """Return each sample's largest or root mean square error in its worst output, as a fraction of that one's range.

    The range is that of the sample, or the median one if that is larger. Only finite expected values are compared,
    and the largest error of a uint8 output does not count its first level, which rounding decides.
    """
    errors = np.zeros(len(expected))
    for name in expected[0]:
        ranges = np.array([_compute_range(outputs[name]) for outputs in expected])
        for index, output_range in enumerate(np.maximum(ranges, np.median(ranges))):
            prediction, target = actual[index][name], expected[index][name]
            if prediction.shape != target.shape:
                errors[index] = np.inf
            elif (is_finite := np.isfinite(target)).any():
                difference = np.abs(prediction[is_finite].astype(np.float64) - target[is_finite])
                error = np.sqrt(np.square(difference).mean()) if rms else difference.max() - (target.dtype == np.uint8)
                errors[index] = max(errors[index], np.inf if np.isnan(error) else error / (output_range or 1))
    return errors.tolist()
