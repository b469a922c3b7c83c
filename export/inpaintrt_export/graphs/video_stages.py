"""The stages of video: each one's module, and the inputs of its graph."""

from torch import nn

from inpaintrt.artifacts.metadata import STATE_PLANE_COUNT
from inpaintrt.artifacts.streams import MOTION_GRID_SIZE
from inpaintrt_export.graphs.exportable import InputSpecs, make_image_spec
from inpaintrt_export.graphs.motion import MotionStage
from inpaintrt_export.graphs.nv12 import FromNv12Stage, ToNv12Stage
from inpaintrt_export.graphs.warp import MergeStage, WarpStage

_SIDES = "image_height", "image_width"


def _make_pixel_specs(**channel_counts: int) -> InputSpecs:
    return {name: ("uint8", [1, *_SIDES, count]) for name, count in channel_counts.items()}


def _make_plane_specs(**plane_counts: int) -> InputSpecs:
    return {name: ("float32", [1, count, *_SIDES]) for name, count in plane_counts.items()}


_MOTION_INPUTS = _make_pixel_specs(image=3, mask=1) | _make_plane_specs(state=STATE_PLANE_COUNT)
_WARP_INPUTS: InputSpecs = {**_MOTION_INPUTS, "motion": ("float32", [1, 3, MOTION_GRID_SIZE, MOTION_GRID_SIZE])}
_MERGE_INPUTS: InputSpecs = {
    **_make_pixel_specs(fill=3, mask=1),
    **_make_plane_specs(prediction=3, fill_weight=1, warped_state=STATE_PLANE_COUNT, stale_mask=1, fringe_mask=1),
    "phase": ("float32", [1, 2, 1, 1]),
}
_NV12_INPUTS: InputSpecs = {"image": ("uint8", ["N", *_SIDES])}
_FROM_NV12_INPUTS: InputSpecs = {**_NV12_INPUTS, "rows": ("int32", [2, "H"]), "columns": ("int32", [3, "W"])}
_TO_NV12_INPUTS: InputSpecs = {
    **_NV12_INPUTS,
    "rgb": make_image_spec(None, 3),
    "mask": make_image_spec(None, 1),
    "rows": ("int32", ["image_height"]),
    "columns": ("int32", ["image_width"]),
}
VIDEO_STAGES: dict[str, tuple[type[nn.Module], InputSpecs]] = {
    "motion": (MotionStage, _MOTION_INPUTS),
    "warp": (WarpStage, _WARP_INPUTS),
    "merge": (MergeStage, _MERGE_INPUTS),
    "from_nv12": (FromNv12Stage, _FROM_NV12_INPUTS),
    "to_nv12": (ToNv12Stage, _TO_NV12_INPUTS),
}
