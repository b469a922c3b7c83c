"""Reading an ONNX file that another program wrote."""

from pathlib import Path

import onnx
import onnx_ir as ir
from google.protobuf.message import DecodeError
from onnx_ir.passes import common

from inpaintrt.errors import InputError
from inpaintrt.io.file_types import FileType, check_file_type
from inpaintrt_export.passes.graph.editing import get_attribute, get_producer

_MIN_OPSET = 13
_INT8_OPERATORS = {"DequantizeLinear", "QLinearConv", "QLinearMatMul", "ConvInteger", "MatMulInteger"}


def load_foreign_model(path: Path, output_path: Path) -> ir.Model:
    """Return the model at `path` in opset 13 or later, sorted, with external weights and functions inlined.

    Raises:
        InputError: `path` is not a whole ONNX model, cannot be converted, or is `output_path`.
    """
    check_file_type(path, FileType.ONNX)
    try:
        proto = onnx.load(path, format="protobuf")
    except (DecodeError, onnx.checker.ValidationError, ValueError) as error:
        raise InputError(f"{path} is not a whole ONNX file, or its external weights are missing") from error
    if not proto.graph.node or not proto.graph.output:
        raise InputError(f"{path} is not a whole ONNX file: it has no nodes or no outputs")
    if output_path.exists() and output_path.samefile(path):
        raise InputError(f"{output_path} is the input: name another output")
    model = ir.from_proto(proto)
    try:
        model.graph.sort()  # ONNX Runtime accepts nodes in any order, but the passes do not
    except ValueError as error:
        raise InputError(f"{path} is not a valid ONNX graph: its nodes form a cycle") from error
    if model.opset_imports.get("", _MIN_OPSET) < _MIN_OPSET:
        try:
            model = ir.from_proto(onnx.version_converter.convert_version(ir.to_proto(model), _MIN_OPSET))
        except (RuntimeError, onnx.version_converter.ConvertError) as error:
            raise InputError(f"{path} cannot be converted to opset {_MIN_OPSET}: export it again in that") from error
    model.ir_version = max(model.ir_version, 7)
    common.RemoveInitializersFromInputsPass()(model)
    common.InlinePass()(model)
    return model


def detect_precision(model: ir.Model) -> str:
    """Return the lowest precision in which `model` computes. Weights that are only stored in FP16 do not count."""
    nodes = list(model.graph.all_nodes())
    if any(node.op_type in _INT8_OPERATORS for node in nodes):
        return "int8"
    operands = [value for node in nodes if node.op_type != "Cast" for value in node.inputs if value]
    tensors: list[ir.Value | ir.TensorProtocol] = [
        *operands,
        *(x for x in map(ir.convenience.get_const_tensor, operands) if x is not None),
    ]
    casts = filter(None, (get_producer(value, "Cast") for value in operands))  # their outputs may have no declared type
    dtypes = {tensor.dtype for tensor in tensors} | {get_attribute(node, "to") for node in casts}
    return "fp16" if ir.DataType.FLOAT16 in dtypes else "fp32"
