"""The weightless graphs around a scene network, and the programs that connect them.

A program is data, so the order is written once: it is composed into one ONNX graph, or run on PyTorch modules.
"""

from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np

from inpaintrt.arrays import Array
from inpaintrt.artifacts.metadata import GraphInfo

STAGE_DIRECTORY = Path(__file__).parents[1] / "models/stages"
BLOCK_SIZE = 8  # holes are planned and upscaled in blocks of this many pixels a side
FRINGE_WIDTH = 3  # pixels around a hole that may hold the removed object's colour
# Inner tensors of a crop graph, in order of preference: its output with the margin filled too, and without texture.
FILL_TENSORS = ("texture/fill", "blend/fill")
SMOOTH_TENSORS = ("texture/smooth", "network/output")
SUPPLIED_GRAPHS = ("network", "crop", "smooth")  # a scene network, and its crop graph with and without texture
_BLOCKS_PER_TILE = 768  # that a frame graph upscales at full resolution
_SAMPLES_PER_PIXEL = 2  # of a frame graph's tile, along its diagonal


class Step(NamedTuple):
    scope: str  # its outputs are named SCOPE/NAME
    stage: str  # or one of SUPPLIED_GRAPHS
    inputs: dict[str, str | Array]  # a tensor's name, or a constant


@dataclass
class Program:
    """Takes the tensors `image` and, unless the mask is fixed, `mask`. The last step's `output` is the result."""

    steps: list[Step] = field(default_factory=list)

    def add_step(self, stage: str, **inputs: str | Array) -> str:
        """Return the new step's scope."""
        count = sum(step.stage == stage for step in self.steps)
        self.steps.append(Step(f"{stage}{count or ''}", stage, inputs))
        return self.steps[-1].scope

    def get_prefix(self, scope: str) -> str:
        """Return what a step's inner tensors' names start with. The first supplied graph keeps its own names."""
        first = next((step.scope for step in self.steps if step.stage in SUPPLIED_GRAPHS), None)
        return "" if scope == first else f"{scope}/"


def locate_stage(name: str) -> Path:
    return STAGE_DIRECTORY / f"{name}.onnx"


def make_crop_program(texture: bool) -> Program:
    """Fills images at their own scale."""
    program, inputs = Program(), {"image": "image", "mask": "mask"}
    program.add_step("margin", **inputs)
    program.add_step("network", image="image", mask="margin/dilated_mask")
    finish = "texture" if texture else "blend"
    program.add_step(finish, **inputs, dilated_mask="margin/dilated_mask", prediction="network/output")
    return program


def make_frame_program(info: GraphInfo, fill: str) -> Program:
    """Fills the frames of `info` through the graph "crop", whose tensor `fill` is upscaled."""
    program, frame = Program(), {"image": "image", "mask": "mask"}
    counts = {"tiles": info.tile_count, "lines": -(-max(info.frame_size or ()) // BLOCK_SIZE)}
    counts["slots"] = min(_BLOCKS_PER_TILE * info.tile_count, counts["lines"] ** 2)
    ranges = {name: np.arange(count, dtype=np.float32) for name, count in counts.items()}
    offsets = (np.arange(_SAMPLES_PER_PIXEL)[:, None] + 0.5) / _SAMPLES_PER_PIXEL  # evenly spaced within a pixel
    samples = (np.arange(info.working_size) + offsets).astype(np.float32)
    program.add_step("placement", mask="mask", samples=samples, **ranges)
    is_nv12 = info.pixel_format == "nv12" and not info.is_stream  # a stream graph's state is RGB, as large as a frame
    scope = program.add_step("sample" + "_nv12" * is_nv12, **frame, rows="placement/rows", columns="placement/columns")
    program.add_step("crop", image=f"{scope}/tile", mask=f"{scope}/tile_mask")
    tile, photo = (program.add_step("to_uyv", rgb=fill) + "/tile", f"{scope}/luma") if is_nv12 else (fill, "image")
    placed = {"tile": tile, "maps": "placement/maps", "blocks": "placement/blocks"}
    program.add_step("upscale", **placed, tile_mask=f"{scope}/tile_mask", photo=photo, coverage="placement/coverage")
    placed |= frame | {
        "labels": "placement/labels",
        "pixels": "upscale/detailed" if info.has_detail else "upscale/smooth",
    }
    if is_nv12:
        program.add_step("paste_nv12", **placed, smooth="upscale/smooth")
    else:
        cell = np.zeros([2 - side % 2 for side in reversed(info.frame_size or ())], np.float32)
        program.add_step("paste", **placed, cell=cell)
    return program
