"""Reading tiles from frames, and writing pixels back, with no shape that depends on the data."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F


def average_known(samples: Tensor, known: Tensor, rows: Tensor) -> tuple[Tensor, Tensor]:
    """Reduce the first axis, which `rows` has too. Returns the float tiles and their uint8 masks."""
    sums, counts = (samples * known).sum(0), known.sum(0)
    min_count = torch.minimum(counts.amax((1, 2), keepdim=True), torch.ones_like(rows[:, :1, :1]).sum(0) / 2)
    return sums / counts.clamp(min=1), (counts < min_count.clamp(min=0.5)).float().to(torch.uint8)


class SampleStage(nn.Module):
    """Averages the known pixels at the given coordinates into tiles. A tile's pixel is hole if most of them are."""

    outputs = ("tile", "tile_mask")

    def forward(self, image: Tensor, mask: Tensor, rows: Tensor, columns: Tensor) -> tuple[Tensor, ...]:
        """`rows` and `columns` are [samples per pixel, tiles, side]. Rows count on from one frame to the next."""
        indices = (rows.int() * image.shape[2])[..., None] + columns.int()[:, :, None]
        known = F.embedding(indices, (mask.float() < 0.5).reshape(-1, 1)).float()
        tile, tile_mask = average_known(F.embedding(indices, image.float().reshape(-1, 3)), known, rows)
        return tile.round().to(torch.uint8), tile_mask


class GatherStage(nn.Module):
    """Sums the pixels at the flat `indices` into tiles. `indices` and `weights` are [samples per pixel, N, H, W]."""

    outputs = ("tile",)

    def forward(self, image: Tensor, indices: Tensor, weights: Tensor) -> tuple[Tensor, ...]:
        samples = F.embedding(indices, image.float().reshape(-1, 3))
        return ((samples * weights[..., None]).sum(0).round().to(torch.uint8),)


def scatter_pixels(frames: Tensor, indices: Tensor, pixels: Tensor) -> Tensor:
    """Return [N,H,W,3] `frames` with the pixels at the flat `indices` replaced."""
    return frames.reshape(-1, 3).index_put((indices.flatten(),), pixels.reshape(-1, 3)).reshape(frames.shape)


class ScatterStage(nn.Module):
    """Copies the pixels of `tile` at the flat indices `sources` to those of `image` at `targets`."""

    outputs = ("output",)

    def forward(self, image: Tensor, tile: Tensor, sources: Tensor, targets: Tensor) -> tuple[Tensor, ...]:
        pixels = F.embedding(sources, tile.float().reshape(-1, 3))
        return (scatter_pixels(image.float(), targets.long(), pixels).to(torch.uint8),)
