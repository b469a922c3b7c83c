"""Placing a fixed number of tiles on a frame's holes, with no shape that depends on the data.

The holes are divided along one axis into as many parts as there are tiles. A tile then leaves out the rows and columns
that are far from its part, so that scattered holes share it at nearly their own resolution. All of this works on a
square map of blocks. In [N,...,2,n] tensors, the axis of size 2 is x and y.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from inpaintrt.artifacts.stages import BLOCK_SIZE
from inpaintrt.pipelines.scene.planner import CONTEXT_PER_DEPTH, MIN_CONTEXT, MIN_SCALE, get_preferred_scale
from inpaintrt_export.graphs.operators import get_size, make_range, pad_to_alignment

_DEPTH_PER_THICKNESS = 0.64  # a disc's radius over its area per unit of length
_MIN_ASPECT = 2.5  # a hole is cut only into parts that are this many times longer than thick
_FAR = 2048.0  # blocks, which is more than any frame has


def _project(blocks: Tensor) -> Tensor:
    """[...,n,n] to [...,2,n]: the sum of each column and of each row."""
    return torch.stack([blocks.sum(-2), blocks.sum(-1)], -2)


def _divide_holes(occupied: Tensor, tile_count: Tensor, tile_blocks: Tensor) -> Tensor:
    """Return [N,n,n]: each block's tile. The parts are about equally long, and no cut crosses a thick hole."""
    thickness = _project(occupied)
    used = thickness.clamp(max=1)
    total = used.sum(2, keepdim=True)
    part_length = torch.maximum(total / tile_count, (tile_blocks - 2 * MIN_CONTEXT / BLOCK_SIZE).clamp(min=1))

    # A run of thick lines goes where its centre does.
    runs = (thickness * _MIN_ASPECT <= part_length).float().cumsum(2)
    members = (runs[..., None] == runs[:, :, None]).float() * (used + 1e-3)[:, :, None]
    centers = (members * (used.cumsum(2) - 0.5)[:, :, None]).sum(3) / members.sum(3)
    x, y = torch.minimum((centers / part_length + 1e-3).floor().clamp(min=0), tile_count - 1).chunk(2, 1)
    return torch.where(total[:, :1] >= total[:, 1:], x, y.transpose(1, 2))


def _select_lines(profiles: Tensor, frame_blocks: Tensor, tile_blocks: Tensor) -> tuple[Tensor, Tensor]:
    """Return 1 for each column and row of blocks that a tile shows, and its scale, [N,T,2,1].

    `profiles` is [N,T,2,n]: the hole's area in each, in blocks.
    """
    indices, used = make_range(profiles.shape[3], profiles), (profiles > 0).float()
    length = used.sum(3, keepdim=True).amax(2, keepdim=True).clamp(min=1)
    depth = _DEPTH_PER_THICKNESS * profiles[:, :, :1].sum(3, keepdim=True) / length
    scale = get_preferred_scale(depth, length + CONTEXT_PER_DEPTH * depth, tile_blocks, torch.minimum)
    scale = torch.where(scale >= MIN_SCALE, scale, 1.0)

    distances = ((indices[:, None] - indices).abs() + ((1 - used) * _FAR)[..., None, :]).amin(4)
    distances = distances + (indices >= frame_blocks).float() * _FAR
    context = torch.minimum(CONTEXT_PER_DEPTH / 2 * depth, MIN_CONTEXT / BLOCK_SIZE * scale).clamp(min=1)
    required = (distances <= context).float().sum(3, keepdim=True)
    line_count = torch.maximum(torch.minimum((scale * tile_blocks).ceil(), frame_blocks), tile_blocks)
    line_count = torch.maximum(line_count, required)

    order = distances * _FAR + indices
    ranks = (order[..., None, :] < order[..., None]).float().sum(4)
    return (ranks < line_count).float(), line_count / tile_blocks


def _list_blocks(coverage: Tensor, occupied: Tensor, slots: Tensor) -> Tensor:
    """Return the flat indices of the hole's blocks or, if they outnumber `slots`, of those at its boundary."""
    fits = occupied.sum((1, 2), keepdim=True) <= slots[-1:] + 1
    is_inner = F.avg_pool2d(coverage[:, None], 3, 1, 1, count_include_pad=False)[:, 0] > 0.999
    selected = occupied * (fits | ~is_inner).float()
    row_counts = selected.sum(2, keepdim=True)
    ranks = ((selected.cumsum(2) + (row_counts.cumsum(1) - row_counts)) * selected).flatten(1)
    ranks = ranks * (ranks <= slots[-1:] + 1).float()  # 0 is a spare slot for all the other blocks
    indices = make_range(ranks.shape[1], ranks).expand_as(ranks)
    scattered = F.pad(indices * 0, (1, 0)).scatter(1, ranks.long(), indices)
    return F.pad(scattered, (-1, slots.shape[0] - ranks.shape[1]))


class PlacementStage(nn.Module):
    """Gives `SampleStage` its `rows` and `columns`, and `UpscaleStage` its `maps`, `blocks` and `coverage`."""

    outputs = ("rows", "columns", "maps", "blocks", "coverage", "labels")

    def forward(self, mask: Tensor, tiles: Tensor, lines: Tensor, samples: Tensor, slots: Tensor) -> tuple[Tensor, ...]:
        """`labels` is [N,n,n]: the index of each block's tile among those of all frames.

        Args:
            mask: [N,H,W,1].
            tiles: Counts the tiles of a frame.
            lines: Counts the blocks along the frame's longer side.
            samples: [samples per pixel, tile side]: where they lie along a tile's side, in its pixels.
            slots: Counts the blocks of a frame that are upscaled at full resolution.
        """
        hole, line_count = pad_to_alignment(mask.float().reshape(-1, 1, *mask.shape[1:3])), lines.shape[0]
        peaks = F.max_pool2d(hole, BLOCK_SIZE)
        padding = (0, line_count - peaks.shape[3], 0, line_count - peaks.shape[2])
        coverage = F.pad(F.avg_pool2d(hole, BLOCK_SIZE) / peaks.clamp(min=1), padding)[:, 0]
        occupied, frames = (coverage > 0).float(), make_range(mask.shape[0], lines)
        tile_count, tile_blocks = tiles[-1:] + 1, (samples[0, -1:].floor() + 1) / BLOCK_SIZE

        labels = _divide_holes(occupied, tile_count, tile_blocks)
        profiles = _project(coverage[:, None] * (labels[:, None] == tiles[:, None, None]).float())
        shown, scale = _select_lines(profiles, get_size(peaks)[:, None], tile_blocks)

        # Both directions of the mapping between a tile's pixels and the frame's.
        ends, steps = shown.cumsum(3), make_range(BLOCK_SIZE, lines) + 0.5
        maps = (((ends - shown) * BLOCK_SIZE)[..., None] + shown[..., None] * steps).flatten(3) / scale - 0.5
        positions = (samples.flatten() * scale).floor()
        blocks = (positions / BLOCK_SIZE).floor()
        shown_lines = (ends[..., None, :] <= lines[:, None]).float().sum(4)
        skipped = shown_lines.gather(3, torch.minimum(blocks, lines[-1:]).long()) - torch.minimum(blocks, lines[-1:])
        limits = get_size(mask.permute(0, 3, 1, 2))[:, None]
        x, y = torch.minimum(positions + skipped * BLOCK_SIZE, limits - 1).unbind(2)
        y = y + frames[:, None, None] * limits[1]
        rows, columns = (axis.reshape(-1, *samples.shape).transpose(0, 1) for axis in (y, x))

        labels = labels + frames[:, None, None] * tile_count
        indices, side = _list_blocks(coverage, occupied, slots), lines[-1:] + 1
        block_rows = ((indices + 0.5) / side).floor()
        corners = (indices - block_rows * side) * BLOCK_SIZE, block_rows * BLOCK_SIZE
        owners = labels.flatten(1).gather(1, indices.long()), frames[:, None].expand_as(indices)
        return rows, columns, maps.flatten(0, 1), torch.stack([*corners, *owners], 2).flatten(0, 1), coverage, labels
