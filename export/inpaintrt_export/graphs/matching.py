"""Choosing where each part of a hole takes its texture from: a few offsets, each over a large, irregular region.

After He and Sun (2012), with the network's fill as the guide. The search runs on a lattice of fixed size, so its cost
and shapes do not depend on the image's. Offsets are (x, y), in pixels.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from inpaintrt_export.graphs.guide import (
    CELL_SIZE,
    EXCLUDED,
    LATTICE_SIZE,
    Guide,
    compute_squared_distances,
)
from inpaintrt_export.graphs.operators import (
    box_blur,
    gather_pixels,
    get_size,
    make_grid,
    make_lattice,
    move_last_axis,
    resize,
    upsample,
)

_FIELD_SIZE = 2 * LATTICE_SIZE
_CANDIDATE_COUNT = 48
_CENTRE_WEIGHT, _NEIGHBOUR_WEIGHT = 0.8, 0.6
_CONTRAST_TOLERANCE = 1.2  # a source that exceeds `max_contrast` by less is still matched, at a lower gain
# In squared grey levels, and then in grey levels. Of two equal matches, the nearer is more likely the same surface.
_INVALID_COST, _NOISE_COST, _SQUARED_DISTANCE_COST = 2500.0, 400.0, 0.02
_INVALID_POINT_COST, _DISTANCE_COST = 30.0, 0.07


def _select_points(planes: Tensor, indices: Tensor) -> Tensor:
    """[N,C,P] and [N,1,K] to [N,C,K]."""
    return planes.gather(2, indices.expand(-1, planes.shape[1], -1))


class OffsetMatcher(nn.Module):
    lattice: Tensor
    query_noise: Tensor
    key_noise: Tensor
    patch: Tensor
    search_offsets: Tensor

    def __init__(self) -> None:
        super().__init__()
        generator, count = torch.Generator().manual_seed(0), LATTICE_SIZE**2
        buffers = {
            "lattice": make_lattice(LATTICE_SIZE),
            "query_noise": torch.randperm(count, generator=generator) / count,
            "key_noise": torch.rand(_CANDIDATE_COUNT, count, generator=generator).half().float(),
            "patch": make_grid(torch.arange(-12.0, 13.0, 3.0)),
            "search_offsets": make_grid(torch.tensor([0.0, -1.0, 1.0])),
        }
        for name, buffer in buffers.items():
            self.register_buffer(name, buffer, persistent=False)

    def forward(self, guide: Guide, band: Tensor) -> Tensor:
        """Return the offset field, [N,2,_FIELD_SIZE,_FIELD_SIZE]. `band` is band-passed luma, per pixel."""
        points = (self.lattice * get_size(band)[:, None]).floor()
        sources = torch.cat([guide.features, guide.contrast + EXCLUDED * (1 - guide.is_source)], 1)
        described = torch.cat([sources, guide.max_contrast * _CONTRAST_TOLERANCE, box_blur(guide.coverage)], 1)
        described = resize(described, LATTICE_SIZE)
        features, (own_contrast, accepted, hole) = described[:, :-3], described[:, -3:].flatten(2).chunk(3, 1)
        queries, offsets = self._find_candidates(features, own_contrast, accepted, hole, points)
        offsets = self._align_offsets(queries, offsets, band)

        # Each point takes the offset whose smoothed cost is least, so that copied regions are large.
        cells = ((points[None, :, None] + offsets[..., None]) / CELL_SIZE).floor()
        shifted = move_last_axis(gather_pixels(sources, cells[:, 0], cells[:, 1]), 1)
        valid = (shifted[:, -1] < accepted).float()
        costs = (shifted[:, :-1] - features.flatten(2)[:, :, None]).square().sum(1)
        costs = ((costs - _INVALID_COST) * valid + _INVALID_COST).sqrt().unflatten(2, (LATTICE_SIZE, LATTICE_SIZE))
        lengths = offsets.square().sum(1).sqrt()[..., None, None]
        costs = box_blur(box_blur(costs)) + _DISTANCE_COST * lengths + _INVALID_POINT_COST * (1 - valid.view_as(costs))
        labels = upsample(costs).flatten(2).argmin(1, keepdim=True)
        return _select_points(offsets, labels).unflatten(2, (_FIELD_SIZE, _FIELD_SIZE))

    def _find_candidates(
        self, features: Tensor, contrast: Tensor, accepted: Tensor, hole: Tensor, points: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Return scattered points of the hole, and the offsets to their best matches: both [N,2,_CANDIDATE_COUNT]."""
        padded = F.pad(features[:, 1:2], (1, 1, 1, 1), "replicate") * _NEIGHBOUR_WEIGHT  # green stands for brightness
        spans = [slice(start, start + LATTICE_SIZE) for start in range(3)]
        neighbours = [padded[:, :, spans[row], spans[column]] for row, column in ((0, 1), (1, 0), (1, 2), (2, 1))]
        patches = torch.cat([features * _CENTRE_WEIGHT, *neighbours], 1).flatten(2)
        positions = points.expand(features.shape[0], -1, -1)
        keys = torch.cat([patches, positions * _SQUARED_DISTANCE_COST**0.5], 1)

        indices = ((hole * 4).ceil().clamp(0, 2) + self.query_noise).topk(_CANDIDATE_COUNT).indices
        invalid = (contrast >= _select_points(accepted, indices).transpose(1, 2)).float()
        invalid = box_blur(invalid.unflatten(2, (LATTICE_SIZE, LATTICE_SIZE))).flatten(2)
        # Without the noise, every query would choose the same, most average patch.
        costs = compute_squared_distances(_select_points(keys, indices), keys)
        costs = costs + 4 * _INVALID_COST * invalid + _NOISE_COST * self.key_noise
        queries = _select_points(positions, indices)
        return queries, _select_points(positions, costs.argmin(2)[:, None]) - queries

    def _align_offsets(self, queries: Tensor, offsets: Tensor, band: Tensor) -> Tensor:
        """Move each offset, in shrinking steps, until the edges around its query meet the source's to the pixel."""
        patches = queries[..., None] + self.patch[:, None]
        target = gather_pixels(band, patches[:, 0], patches[:, 1]).transpose(2, 3)
        for step in (3, 1):
            search_offsets = self.search_offsets * step
            moved = (patches[:, :, :, None] + (offsets[..., None] + search_offsets[:, None])[..., None]).flatten(3)
            shifted = gather_pixels(band, moved[:, 0], moved[:, 1]).reshape(-1, _CANDIDATE_COUNT, 9, patches.shape[3])
            best = (shifted * target).sum(3).argmax(2)
            offsets = offsets + F.embedding(best, search_offsets.T).transpose(1, 2)
        return offsets
