"""The table of stages: each one's module, and the inputs of its graph."""

from collections.abc import Callable
from functools import partial

import torch
from torch import nn

from inpaintrt.artifacts.metadata import GraphInfo
from inpaintrt_export.graphs.blend import BlendStage
from inpaintrt_export.graphs.crop import CropStage
from inpaintrt_export.graphs.exportable import ExportableModel, InputSpecs, make_image_spec
from inpaintrt_export.graphs.margin import MarginStage
from inpaintrt_export.graphs.matching import FIELD_SIZE
from inpaintrt_export.graphs.operators import ALIGNMENT
from inpaintrt_export.graphs.propagate import PROPAGATE_INPUTS, PropagateStage
from inpaintrt_export.graphs.texture import TextureStage
from inpaintrt_export.graphs.upscale import UpscaleStage

_WORKING_SIZE, _MAX_SIZE = 256, 1024
_PIXELS, _MASK = make_image_spec(None, 3), make_image_spec(None, 1)
_FINISH_INPUTS: InputSpecs = {"image": _PIXELS, "mask": _MASK, "hidden": _MASK, "fill": _PIXELS}
_PHOTO_INPUTS: InputSpecs = {
    "image": ("uint8", ["N", "image_height", "image_width", 3]),
    "mask": ("uint8", ["N", "image_height", "image_width", 1]),
}
_CROP_INPUTS: InputSpecs = _PHOTO_INPUTS | {"steps": ("float32", ["crop_size"])}
_UPSCALE_INPUTS: InputSpecs = _PHOTO_INPUTS | {
    "rows": ("float32", ["row_count"]),
    "columns": ("float32", ["column_count"]),
    "window": ("float32", ["N", 4]),
    "crop": _PIXELS,
    "hidden": _MASK,
    "field": ("float32", ["N", 4, FIELD_SIZE, FIELD_SIZE]),
}
STAGES: dict[str, tuple[Callable[[], nn.Module], InputSpecs]] = {
    "margin": (MarginStage, {"image": _PIXELS, "mask": _MASK, "geometry": ("float32", ["N", 2])}),
    "blend": (BlendStage, _FINISH_INPUTS),
    "texture": (TextureStage, _FINISH_INPUTS),
    "crop-fp32": (CropStage, _CROP_INPUTS),
    "crop-fp16": (partial(CropStage, torch.float16), _CROP_INPUTS),
    "upscale": (UpscaleStage, _UPSCALE_INPUTS),
    "upscale-cpu": (partial(UpscaleStage, gathers_uint8=True), _UPSCALE_INPUTS),
    "propagate": (PropagateStage, PROPAGATE_INPUTS),
}


def load_stage(name: str) -> ExportableModel:
    make_module, inputs = STAGES[name]
    precision = "fp16" if name.endswith("fp16") else "fp32"
    return ExportableModel(
        make_module().eval(), GraphInfo(name, inputs, _WORKING_SIZE, _MAX_SIZE, precision, "", ALIGNMENT)
    )
