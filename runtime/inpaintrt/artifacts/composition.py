"""Composing a program's graphs into one ONNX graph. Each graph is taken whole."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from inpaintrt.artifacts.metadata import GraphInfo, InputShape, read_info
from inpaintrt.artifacts.stages import (
    FILL_TENSORS,
    SUPPLIED_GRAPHS,
    Program,
    Step,
    locate_stage,
    make_crop_program,
    make_frame_program,
)
from inpaintrt.artifacts.streams import NEXT_STATE, wrap_frame_program
from inpaintrt.artifacts.subgraph import find_tensor, list_required_nodes

OPSET = 18  # the newest that TensorRT 10.3, ONNX Runtime and OpenCV 5 all read fully


def _load_model(graph: bytes) -> onnx.ModelProto:
    model = onnx.load_from_string(graph)
    if any(not opset.domain and opset.version < OPSET for opset in model.opset_import):
        return onnx.version_converter.convert_version(model, OPSET)
    return model


def _append_step(target: onnx.GraphProto, step: Step, source: onnx.GraphProto, prefix: str) -> None:
    """Add the nodes of `source`. Its uint8 outputs become float32, since TensorRT allows uint8 only at the ends."""
    names = {value.name: f"{step.scope}/{value.name}" for value in source.output}
    names |= {tensor.name: tensor.name for tensor in source.initializer if step.stage in SUPPLIED_GRAPHS}
    for name, value in step.inputs.items():
        names[name] = value if isinstance(value, str) else f"{step.scope}/{name}"
        if not isinstance(value, str):
            target.initializer.append(numpy_helper.from_array(value, names[name]))
    types = {value.name: value.type.tensor_type for value in source.output}
    uint8_ranks = {name: len(x.shape.dim) or 4 for name, x in types.items() if x.elem_type == TensorProto.UINT8}

    def rename(name: str) -> str:
        return names.get(name) or (name and prefix + name)

    for original in source.node:
        node = target.node.add()
        node.CopyFrom(original)
        node.name = f"{step.scope}/{node.name or node.output[0]}"
        node.input[:], node.output[:] = map(rename, original.input), map(rename, original.output)
        if rank := uint8_ranks.get(original.output[0]):
            output, pixels = node.output[0], node.input[0]
            if node.op_type == "Cast":
                del target.node[-1]
            else:
                node.output[0] = pixels = f"{output}/uint8"
            target.node.append(helper.make_node("Cast", [pixels], [output], f"{output}/cast", to=TensorProto.FLOAT))
            # ONNX Runtime before 1.24 infers no rank for these, and then rejects a Resize.
            target.value_info.append(helper.make_tensor_value_info(output, TensorProto.FLOAT, [None] * rank))
    present = {tensor.name for tensor in target.initializer}
    for tensor in (x for x in source.initializer if rename(x.name) not in present):  # copies share their weights
        target.initializer.append(tensor)
        target.initializer[-1].name = rename(tensor.name)


def _declare_tensor(name: str, dtype: str, shape: list[int | str]) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), shape)


def compose_program(program: Program, graphs: Mapping[str, bytes], info: GraphInfo) -> bytes:
    """Return the graph of `program`, with the contract `info`. `graphs` holds those that are not stages."""
    graph, models = onnx.GraphProto(name="inpaintrt"), {name: _load_model(x) for name, x in graphs.items()}
    for step in program.steps:
        source = models[step.stage] if step.stage in models else onnx.load(locate_stage(step.stage))
        _append_step(graph, step, source.graph, program.get_prefix(step.scope))
    result = f"{program.steps[-1].scope}/output"
    graph.node.append(helper.make_node("Cast", [result], ["output"], "output", to=TensorProto.UINT8))
    graph.input.extend(_declare_tensor(name, *spec) for name, spec in info.inputs.items())
    graph.output.append(_declare_tensor("output", *info.inputs["image"]))
    if info.is_stream:
        graph.node.append(helper.make_node("Identity", [NEXT_STATE], ["next_state"], "next_state"))
        graph.output.append(_declare_tensor("next_state", *info.inputs["state"]))
    if info.frame_size:  # a crop graph keeps its unused inner tensors, which `select_outputs` can name
        outputs = [value.name for value in graph.output]
        nodes = list_required_nodes([(node.input, node.output, node) for node in graph.node], outputs)
        used = {name for node in nodes for name in node.input}
        weights = [tensor for tensor in graph.initializer if tensor.name in used]
        value_info = [value for value in graph.value_info if value.name in used]
        graph = helper.make_graph(nodes, graph.name, graph.input, graph.output, weights, value_info=value_info)

    supplied = next(iter(models.values()))
    model = helper.make_model(graph, opset_imports=supplied.opset_import, functions=supplied.functions)
    model.ir_version = max(supplied.ir_version, 8)
    helper.set_model_props(model, info.to_metadata())
    return model.SerializeToString()


def compose_crop_graph(network: bytes, stages: tuple[str, ...]) -> bytes:
    """Return the graph that finishes images of any size that `network` takes, at their own scale."""
    info = replace(read_info(network), stages=stages)
    return compose_program(make_crop_program("texture" in stages), {"network": network}, info)


def compose_frame_graph(
    crop: bytes, shape: InputShape, tile_count: int | None = None, texture: bool = True, video: bool = False
) -> bytes:
    """Return the fixed-shape graph that fills frames of `shape` with the scene graph `crop`, or their stream graph.

    Raises:
        InputError: As `GraphInfo.with_frame_shape`.
    """
    info = read_info(crop).with_frame_shape(shape, tile_count, texture)
    program = make_frame_program(info, find_tensor(crop, FILL_TENSORS) or "crop/output")
    if video:
        info = info.with_state(shape.width, shape.height)
        program = wrap_frame_program(program, info, np.s_[0 : shape.height, 0 : shape.width])
    return compose_program(program, {"crop": crop}, info)
