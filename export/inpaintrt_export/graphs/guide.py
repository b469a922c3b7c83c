"""What each cell of a fill should look like, and which known cells may supply its texture."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from inpaintrt_export.graphs.operators import box_blur, compute_gradients, dilate, get_size, make_lattice, resize

CELL_SIZE = 4  # pixels
LATTICE_SIZE = 32  # points a side, whatever the image's size
EXCLUDED = 1000.0  # added to the contrast of a cell that may not be copied
_MAX_SOURCE_COVERAGE = 0.27
_MAX_COLOR_EXCESS = 12.0  # grey levels beyond the boundary's range
_AMPLITUDE_WEIGHT, _ORIENTATION_WEIGHT = 24.0, 140.0
_SIMILAR_LEVELS, _NEAR_CELLS = 25.0, 2.0
_DISTANT_WEIGHT = 0.01  # of a known cell that does not touch the hole
# A source's contrast is limited relative to the expected amplitude, and absolutely, which depends on the nearness.
_CONTRAST_PER_AMPLITUDE, _MAX_DEEP_CONTRAST, _CONTRAST_PER_NEARNESS = 5.0, 30.0, 70.0
_CONTRAST_PER_OWN = 2.0  # where the fill has an edge, its source may have one too


class Guide(NamedTuple):
    """Planes with one value for each cell."""

    features: Tensor  # colour, amplitude and orientation, scaled so that distances compare in grey levels
    coverage: Tensor  # the fraction of hole
    nearness: Tensor  # the fraction of known pixels in the neighbourhood
    amplitude: Tensor  # the mean magnitude of the finest band
    expected_amplitude: Tensor
    contrast: Tensor  # of the two finest bands, or over EXCLUDED for a cell of a foreign colour
    is_source: Tensor
    max_contrast: Tensor  # the most that a cell accepts from its source


def compute_squared_distances(queries: Tensor, keys: Tensor) -> Tensor:
    """[N,C,Q] and [N,C,K] to [N,Q,K]. It is no matrix product, since TensorRT-RTX has none in FP32 for SM 75."""
    return (queries[..., None] - keys[:, :, None]).square().sum(1)


def pool_to_cells(planes: Tensor, level: int) -> Tensor:
    """Average a plane of the pyramid level `level` over each cell."""
    return F.avg_pool2d(planes, CELL_SIZE >> level) if CELL_SIZE >> level > 1 else planes


def _compute_orientation(band: Tensor, known: Tensor) -> Tensor:
    """The cosine and sine of twice the gradient's angle, carried from the known cells into the hole."""
    x, y = compute_gradients(band)
    xx, yy, weight = x * x, y * y, known + 0.05
    orientation = pool_to_cells(torch.cat([xx - yy, 2 * x * y], 1) / (xx + yy + 6), 1) * weight
    spread = box_blur(box_blur(torch.cat([orientation, weight], 1), 5), 5)
    return spread[:, :2] / spread[:, 2:]


class GuideBuilder(nn.Module):
    """Lettering, faces and other objects are no texture. They are told apart by colours that do not touch the hole,
    or by far more contrast than the surfaces that do."""

    lattice: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer(
            "lattice", make_lattice(LATTICE_SIZE).unflatten(1, (LATTICE_SIZE, LATTICE_SIZE)), persistent=False
        )

    def forward(self, colors: Tensor, bands: list[Tensor], hole: Tensor, color_excess: Tensor) -> Guide:
        """`bands` are the luma of a Laplacian pyramid, and `hole` is per pixel. The other inputs are per cell."""
        coverage, amplitude = pool_to_cells(hole, 0), pool_to_cells(bands[0].abs(), 0)
        foreign = dilate((color_excess > _MAX_COLOR_EXCESS).float(), 1)
        known = (coverage < _MAX_SOURCE_COVERAGE).float() * (1 - foreign)
        touching = dilate((coverage > 0).float(), 1)
        expected = self._estimate_amplitude(amplitude, colors, known * (touching + _DISTANT_WEIGHT))

        contrast, nearness = dilate(amplitude + pool_to_cells(bands[1].abs(), 1), 1), box_blur(1 - coverage, 9)
        max_contrast = torch.minimum(
            _CONTRAST_PER_AMPLITUDE * expected + 2, _MAX_DEEP_CONTRAST + _CONTRAST_PER_NEARNESS * nearness
        )
        features = [
            colors - 128,
            (expected + (amplitude - expected) * known).clamp(min=0).sqrt() * _AMPLITUDE_WEIGHT,
            _compute_orientation(bands[1], known) * _ORIENTATION_WEIGHT,
        ]
        # Scans and video frames often have a line at their border.
        is_interior = (F.avg_pool2d(known + 100, 3, 1, 1) > 99).float()
        return Guide(
            torch.cat(features, 1),
            coverage,
            nearness,
            amplitude,
            expected,
            box_blur(contrast) + EXCLUDED * foreign,
            known * is_interior,
            torch.maximum(max_contrast, _CONTRAST_PER_OWN * contrast),
        )

    def _estimate_amplitude(self, amplitude: Tensor, colors: Tensor, weight: Tensor) -> Tensor:
        """For each cell, the weighted mean amplitude of the cells that are near it in position and in colour."""
        described = resize(torch.cat([colors / _SIMILAR_LEVELS, amplitude * weight, weight], 1), LATTICE_SIZE)
        positions = (self.lattice * (get_size(colors) / _NEAR_CELLS)[:, None, None]).expand(colors.shape[0], -1, -1, -1)
        queries = torch.cat([described[:, :3], positions], 1)
        pooled = F.avg_pool2d(torch.cat([queries * described[:, 4:], described[:, 3:]], 1), 2).flatten(2)
        distances = compute_squared_distances(queries.flatten(2), pooled[:, :5] / pooled[:, 6:].clamp(min=1e-6)) + 1
        similarity = 1 / (distances * distances * distances)
        expected = (similarity * pooled[:, 5:6]).sum(2) / (similarity * pooled[:, 6:]).sum(2).clamp(min=1e-20)
        return resize(expected[:, None].unflatten(2, (LATTICE_SIZE, LATTICE_SIZE)), colors.shape[2:])
