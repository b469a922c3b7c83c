"""Composing a scene network and the stages into one ONNX graph that draws the finished image."""

from dataclasses import replace

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from inpaintrt.arrays import Array
from inpaintrt.artifacts.metadata import InputShape, read_info
from inpaintrt.artifacts.stages import (
    MAX_FRAME_SIDE,
    WHOLE_PHOTO_GEOMETRY,
    list_stages,
    locate_stage,
    make_frame_constants,
    run_crop_stages,
    run_frame_stages,
)
from inpaintrt.artifacts.subgraph import NETWORK_KEY, encode_network
from inpaintrt.errors import InputError

OPSET = 18  # the newest that TensorRT 10.3, ONNX Runtime and OpenCV 5 all read fully


class _GraphBuilder:
    """A `StageRunner` over tensor names. A stage's outputs are named STAGE/NAME, and are float32 between stages."""

    def __init__(self, network: bytes) -> None:
        self._network = onnx.load_from_string(network)
        if any(not opset.domain and opset.version < OPSET for opset in self._network.opset_import):
            self._network = onnx.version_converter.convert_version(self._network, OPSET)
        self._info = read_info(network)
        self._nodes: list[onnx.NodeProto] = []
        self._initializers: list[TensorProto] = []
        self._stage_images: list[str] = []

    def add_constant(self, name: str, array: Array) -> str:
        self._initializers.append(numpy_helper.from_array(array, f"constant/{name}"))
        return f"constant/{name}"

    def repeat_for_batch(self, name: str) -> str:
        """Return the constant `name`, of one row, repeated for each image in the batch."""
        one, repeated = self.add_constant("one", np.ones(1, np.int64)), f"{name}/repeated"
        self._nodes += [
            helper.make_node("Cast", ["mask"], [f"{name}/mask"], to=TensorProto.FLOAT),
            helper.make_node("Shape", [f"{name}/mask"], [f"{name}/batch"], start=0, end=1),
            helper.make_node("Concat", [f"{name}/batch", one], [f"{name}/shape"], axis=0),
            helper.make_node("Expand", [name, f"{name}/shape"], [repeated]),
        ]
        return repeated

    def __call__(self, stage: str, **inputs: str) -> dict[str, str]:
        model = self._network if stage == "network" else onnx.load(locate_stage(stage))
        graph = onnx.GraphProto()
        graph.CopyFrom(model.graph)
        outputs = {value.name: f"{stage}/{value.name}" for value in graph.output}
        uint8_outputs = {value.name for value in graph.output if value.type.tensor_type.elem_type == TensorProto.UINT8}

        def rename(name: str) -> str:
            # The network keeps its own names, so that `extract_network` finds its initializers.
            prefix = "" if stage == "network" or not name else f"{stage}/"
            return inputs.get(name) or outputs.get(name) or prefix + name

        for node in graph.node:
            if node.output[0] in uint8_outputs:  # TensorRT allows uint8 only at a graph's inputs and outputs
                node.CopyFrom(helper.make_node("Identity", node.input, node.output, node.name))
            node.name = f"{stage}/{node.name or node.output[0]}"
            node.input[:], node.output[:] = map(rename, list(node.input)), map(rename, list(node.output))
        for initializer in graph.initializer:
            initializer.name = rename(initializer.name)
        self._nodes += graph.node
        if stage != "network":
            self._stage_images += [outputs[name] for name in sorted(uint8_outputs)]
        self._initializers += graph.initializer
        return outputs

    def serialize(self, output: str, frame_shape: InputShape | None, texture: bool) -> bytes:
        axes: tuple[int | str, ...] = frame_shape or ("N", "H", "W")
        image, mask, result = (
            helper.make_tensor_value_info(name, TensorProto.UINT8, [*axes, channel_count])
            for name, channel_count in (("image", 3), ("mask", 1), ("output", 3))
        )
        nodes = [*self._nodes, helper.make_node("Cast", [output], ["output"], "output", to=TensorProto.UINT8)]
        graph = helper.make_graph(nodes, "inpaintrt", [image, mask], [result], self._initializers)
        if frame_shape:  # ONNX Runtime before 1.24 infers no rank for these, and then rejects a Resize
            graph.value_info.extend(
                helper.make_tensor_value_info(name, TensorProto.FLOAT, [None] * 4) for name in self._stage_images
            )
        model = helper.make_model(graph, opset_imports=self._network.opset_import, functions=self._network.functions)
        model.ir_version = max(self._network.ir_version, 8)

        info = replace(self._info, stages=list_stages(texture, self._info.precision if frame_shape else None))
        info = info.with_frame_shape(frame_shape) if frame_shape else info
        del self._network.graph.initializer[:]
        helper.set_model_props(
            model, info.to_metadata() | {NETWORK_KEY: encode_network(self._network.SerializeToString())}
        )
        return model.SerializeToString()


def compose_crop_graph(network: bytes, texture: bool = True) -> bytes:
    """Return the graph that finishes images of any size that `network` takes, at their own scale."""
    builder = _GraphBuilder(network)
    geometry = builder.repeat_for_batch(builder.add_constant("geometry", WHOLE_PHOTO_GEOMETRY))
    return builder.serialize(run_crop_stages(builder, "image", "mask", geometry, texture)["output"], None, texture)


def compose_frame_graph(network: bytes, shape: InputShape, texture: bool = True) -> bytes:
    """Return the fixed-shape graph that finishes frames of `shape`, at a scale that follows the hole's size.

    Raises:
        InputError: A side of `shape` is over `MAX_FRAME_SIDE`, or its batch is over the network's limit.
    """
    builder, info = _GraphBuilder(network), read_info(network)
    if not shape.is_within(InputShape(1, 1, 1), limit := InputShape(info.largest_batch, *[MAX_FRAME_SIDE] * 2)):
        raise InputError(f"the frames are {shape}, but this model's frame graph takes up to {limit}")
    arrays = make_frame_constants(shape.width, shape.height, info.working_size)
    constants = {name: builder.add_constant(name, array) for name, array in arrays.items()}
    return builder.serialize(
        run_frame_stages(builder, "image", "mask", constants, texture, info.precision), shape, texture
    )
