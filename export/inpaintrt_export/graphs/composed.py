"""Crop and frame graphs as PyTorch modules: a scene network with the stages around it."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor, nn

from inpaintrt.artifacts.metadata import GraphInfo
from inpaintrt.artifacts.stages import Program, Step, make_crop_program, make_frame_program
from inpaintrt.artifacts.streams import NEXT_STATE, wrap_frame_program
from inpaintrt_export.graphs.exportable import ExportableModel
from inpaintrt_export.graphs.fixed_mask import find_frame_window, make_fixed_mask_program
from inpaintrt_export.graphs.stages import load_stage
from inpaintrt_train.registry import get_network_architecture

# `verify` checks these through the upscale stage, so that the transposes between the two stages can cancel.
UNCHECKED_FRAME_TENSORS = ("blend/fill",)
TensorTable = dict[str, Tensor]
# Takes a step with its module, inputs and the prefix of its tensors' names, and returns its outputs by name.
StepRunner = Callable[[Step, Any, TensorTable, str], TensorTable]


def run_step(step: Step, module: Any, inputs: TensorTable, prefix: str) -> TensorTable:
    return dict(zip(module.outputs, module(**inputs), strict=True))


class ComposedGraph(nn.Module):
    """Runs `program` on the modules of its stages, and on `graphs` for the other steps."""

    def __init__(
        self, program: Program, graphs: Mapping[str, nn.Module], inputs: Iterable[str] = ("image", "mask")
    ) -> None:
        super().__init__()
        self.inputs = tuple(inputs)
        self.outputs = ("output", "next_state") if "state" in self.inputs else ("output",)
        self.program, names = program, dict.fromkeys(step.stage for step in program.steps)
        self.graphs: Any = nn.ModuleDict({x: graphs[x] if x in graphs else load_stage(x).module for x in names})
        for step in program.steps:
            for name, value in step.inputs.items():
                if not isinstance(value, str):
                    self.register_buffer(f"{step.scope}/{name}", torch.tensor(value), persistent=False)

    def forward(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        tensors = self.run_steps(dict(zip(self.inputs, inputs, strict=True)), run_step)
        return tuple(tensors[name] for name in self.outputs)

    def list_tensors(self, prefix: str = "") -> list[str]:
        """Return the names that the steps' outputs have in the composed ONNX graph."""
        names = []
        for step in self.program.steps:
            if isinstance(module := self.graphs[step.stage], ComposedGraph):
                names += module.list_tensors(self.program.get_prefix(step.scope))
            names += [f"{prefix}{step.scope}/{name}" for name in module.outputs]
        return names

    def run_steps(self, inputs: TensorTable, run: StepRunner, prefix: str = "") -> TensorTable:
        """Return the outputs, and the steps' tensors under the names that they have in the composed ONNX graph."""
        tensors = inputs | dict(self.named_buffers(recurse=False))
        for step in self.program.steps:
            arguments = {x: tensors[y if isinstance(y, str) else f"{step.scope}/{x}"] for x, y in step.inputs.items()}
            if isinstance(module := self.graphs[step.stage], ComposedGraph):
                outputs = module.run_steps(arguments, run, inner_prefix := self.program.get_prefix(step.scope))
                tensors = {inner_prefix + name: tensor for name, tensor in outputs.items()} | tensors
            else:
                outputs = run(step, module, arguments, f"{prefix}{step.scope}/")
            tensors |= {f"{step.scope}/{name}": outputs[name] for name in module.outputs}
        state = {"next_state": tensors[NEXT_STATE]} if "state" in self.inputs else {}
        return tensors | state | {"output": outputs["output"]}


def list_stages(network: ExportableModel, texture: bool) -> tuple[str, ...]:
    """Return the `stages` of the crop graph of `network`."""
    if texture and get_network_architecture(network.module.network).needs_texture:
        return "margin", "texture"
    return ("margin", "blend", "detail") if texture else ("margin", "blend")


def get_frame_program(info: GraphInfo, crop: GraphInfo) -> Program:
    """Return the program of the frame graph `info` around the crop graph `crop`, both of this release."""
    if not info.fixed_mask:
        program = make_frame_program(info, f"{info.stages[1]}/fill")
        return wrap_frame_program(program, info, find_frame_window(info, crop)) if info.is_stream else program
    if info.is_stream or info.pixel_format == "nv12":
        window = find_frame_window(info, crop)
        return wrap_frame_program(make_fixed_mask_program(crop, info.get_fixed_mask()[window]), info, window)
    return make_fixed_mask_program(crop, info.get_fixed_mask())


def compose_model(network: ExportableModel, info: GraphInfo) -> ExportableModel:
    """Return the crop or frame graph around `network` that has the contract `info`."""
    crop, smooth = (
        ComposedGraph(make_crop_program(texture), {"network": network.module})
        for texture in ("texture" in info.stages, False)
    )
    if info.frame_size:
        program = get_frame_program(info, replace(network.info, stages=info.stages))
        return ExportableModel(ComposedGraph(program, {"crop": crop, "smooth": smooth}, info.inputs).eval(), info)
    return ExportableModel(crop.eval(), info)
