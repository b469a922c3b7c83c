"""Fitting the network's fill to the colours around the hole."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from inpaintrt_export.graphs.operators import (
    dilate,
    from_tints,
    make_lattice,
    pad_to_alignment,
    pool_to_lattice,
    resize,
    restore_known_pixels,
    to_hole,
    to_planes,
    to_tints,
)

_BOUNDARY_WIDTH = 4  # pixels
_EXCLUDED = 1024.0  # more than the range of any tint
_LATTICE_SIZE = 16
_DISTANCE_POWER = 3.0  # a cell's attention to another falls with this power of their distance
_TINT_SCALES = (6.0, 15.0, 6.0)  # grey levels over which it falls by a factor of e
_CHROMA_PROJECTION = ((1.0, 0.0, 0.0), (-0.25, 0.0, -0.25), (0.0, 0.0, 1.0))  # a change of tints that keeps luma


class BoundaryRange:
    """The range of brightness and tints on the known pixels that touch the hole.

    A fill that is clipped to it leaves a flat or grey background exactly so.
    """

    def __init__(self, tints: Tensor, hole: Tensor) -> None:
        penalty = torch.where(dilate(hole, _BOUNDARY_WIDTH) > hole, 0.0, -_EXCLUDED)
        high, low = (tints + penalty).amax((2, 3), keepdim=True), (tints - penalty).amin((2, 3), keepdim=True)
        self._high, self._low = torch.maximum(high, low), torch.minimum(high, low)  # crossed without a boundary

    def clip(self, tints: Tensor) -> Tensor:
        return torch.minimum(torch.maximum(tints, self._low), self._high)

    def measure_excess(self, tints: Tensor, cell_size: int) -> Tensor:
        """For each cell of `tints`, the most grey levels by which a pixel leaves the range."""
        excess = F.max_pool2d(tints, cell_size) - self._high, F.max_pool2d(-tints, cell_size) + self._low
        return torch.maximum(*excess).amax(1, keepdim=True)


class ChromaAttention(nn.Module):
    """Removes stains: each cell of the hole takes the chroma of the nearby known cells that look like it."""

    distance_bias: Tensor
    scales: Tensor
    projection: Tensor

    def __init__(self) -> None:
        super().__init__()
        points = make_lattice(_LATTICE_SIZE) * 2 * _LATTICE_SIZE
        bias = -_DISTANCE_POWER / 2 * ((points[:, :, None] - points[:, None]).square().sum(0) + 1).log()
        self.register_buffer("distance_bias", bias.half().float(), persistent=False)
        self.register_buffer("scales", torch.tensor(_TINT_SCALES)[:, None], persistent=False)
        self.register_buffer("projection", torch.tensor(_CHROMA_PROJECTION)[..., None, None], persistent=False)

    def forward(self, tints: Tensor, hole: Tensor) -> Tensor:
        """Return the correction to `tints`, per pixel."""
        cells, coverage = (pool_to_lattice(x, _LATTICE_SIZE) for x in (tints, hole))
        key_weights = (1 - coverage).square().square() * dilate((coverage > 0).float(), 2)
        keys = cells.flatten(2)

        # These are no matrix products, since TensorRT-RTX has none in FP32 for SM 75.
        scaled = keys / self.scales
        distances = torch.linalg.vector_norm(scaled[..., None] - scaled[:, :, None], 2, 1)
        weights = (self.distance_bias + key_weights.flatten(2).clamp(min=1e-12).log() - distances).softmax(2)
        attended = (weights[:, None] * keys[:, :, None]).sum(3).view_as(cells)
        return resize(F.conv2d((attended - cells) * coverage, self.projection), tints.shape[2:])


class BlendStage(nn.Module):
    """The finished image without texture. `fill` is `output` with the margin filled too, for upscaling."""

    outputs: tuple[str, ...] = ("output", "fill")

    def __init__(self) -> None:
        super().__init__()
        self.chroma_attention = ChromaAttention()

    def forward(self, image: Tensor, mask: Tensor, dilated_mask: Tensor, prediction: Tensor) -> tuple[Tensor, ...]:
        """`prediction` is the network's output for `dilated_mask`, which covers `mask` and its margin."""
        return restore_known_pixels(image, mask, self.blend(dilated_mask, prediction)[0])

    def blend(self, dilated_mask: Tensor, prediction: Tensor) -> tuple[Tensor, Tensor, BoundaryRange]:
        """Return the padded planes of the blended image and of the hole, and the range that it was clipped to."""
        tints, hole = to_tints(pad_to_alignment(to_planes(prediction))), pad_to_alignment(to_hole(dilated_mask))
        boundary = BoundaryRange(tints, hole)
        blended = boundary.clip(tints + self.chroma_attention(tints, hole))
        return from_tints(torch.where(hole > 0, blended, tints)), hole, boundary
