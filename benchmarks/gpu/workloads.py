"""The fills that the GPU benchmark times."""

from dataclasses import dataclass, replace

import cv2
import numpy as np

from inpaintrt import samples
from inpaintrt.arrays import Array, Tensors, resize
from inpaintrt.artifacts.metadata import GraphInfo, InputShape
from inpaintrt.io.decode import read_rgb
from inpaintrt.packaging.nv12 import encode_nv12
from inpaintrt_export.exporter import FrameOptions


@dataclass(frozen=True)
class Workload:
    hole_mask: Array
    frame: FrameOptions | None  # None for the crop graph
    on_host: bool = False  # whether the inputs and the output are host arrays

    def make_inputs(self, info: GraphInfo) -> Tensors:
        """Return the inputs of the graph `info`. A stream graph's state is zero, since its time depends on no value."""
        image = resize(read_rgb(samples.SCENES["coffee"][0]), *self.hole_mask.shape[::-1])
        image = encode_nv12(image) if info.pixel_format == "nv12" else image
        arrays = {"image": image[None], "mask": self.hole_mask[None, ..., None]}
        return {name: arrays[name] if name in arrays else np.zeros(x[1], x[0]) for name, x in info.inputs.items()}


def _make_disc_mask(height: int, width: int, radius: int) -> Array:
    return cv2.circle(np.zeros((height, width), np.uint8), (width // 2, height // 2), radius, (255,), -1)


_DISC_MASK = _make_disc_mask(1080, 1920, 154)
_LOGO_MASK = cv2.rectangle(np.zeros_like(_DISC_MASK), (1540, 60, 300, 120), (255,), -1)
_ANY_MASK = FrameOptions(InputShape(1, *_DISC_MASK.shape))
_FIXED_LOGO = replace(_ANY_MASK, mask=_LOGO_MASK)

WORKLOADS = {
    "1080p frame, any mask": Workload(_DISC_MASK, _ANY_MASK),
    "1080p frame, fixed logo": Workload(_LOGO_MASK, _FIXED_LOGO),
    "1080p host array, logo": Workload(_LOGO_MASK, _FIXED_LOGO, on_host=True),
    "256 px crop graph": Workload(_make_disc_mask(256, 256, 48), None),
    "1080p NV12 stream, any mask": Workload(_LOGO_MASK, replace(_ANY_MASK, video=True, pixel_format="nv12")),
    "1080p NV12 stream, fixed logo": Workload(_LOGO_MASK, replace(_FIXED_LOGO, video=True, pixel_format="nv12")),
}
