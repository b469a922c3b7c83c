"""Enlarging finished tiles to the photo's resolution, block by block, with the detail that a tile is too small for.

`maps` is [N,2,L]: for each tile, its x at each column of the photo and its y at each row. `blocks` is [K,4]: each
block's left and top in the photo, its tile's index and its photo's.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from inpaintrt.artifacts.stages import BLOCK_SIZE
from inpaintrt_export.graphs.operators import (
    box_blur,
    dilate,
    get_size,
    make_lattice,
    make_range,
    move_axis_last,
    pad_to_alignment,
    pool_to_lattice,
    resize,
    to_hole,
    to_pixels,
    to_planes,
)
from inpaintrt_export.graphs.sampling import scatter_pixels

_LATTICE_SIZE = 16
_AMPLITUDE_WEIGHT, _DISTANCE_WEIGHT, _NOISE_WEIGHT, _HOLE_WEIGHT = 12.0, 30.0, 8.0, 1000.0  # in grey levels
_RANGE_WEIGHT, _MAX_RANGE_RATIO = 0.3, 2.5
_MAX_CONTRAST_RATIO = 1.8  # of a source over the fill, at which the copy has faded out
_MIN_COVERAGE = 0.75  # of a cell; a thinner hole is more accurate without detail
_EXTRA_GAIN, _GAIN_RANGE = 1.5, (0.7, 1.7)  # of a fill's amplitude
_SHARPNESS = 2.0  # of an unsharp mask, for each unit by which a fill's amplitude is raised
_MAX_STEP = 0.8  # tile pixels per photo pixel, above which a tile is not sharpened
_PEAK_PER_AMPLITUDE, _MIN_PEAK = 1.8, 2.0  # a copy is clipped to the fill's own contrast, which mutes stray edges


def _make_grid(maps: Tensor, planes: Tensor, tiles: Tensor, positions: Tensor) -> Tensor:
    """Return the grid [K,A,A,2] at which `_sample_tiles` finds the [K,2,A] columns and rows `positions`."""
    size, is_y = get_size(planes)[:, None], make_range(2, maps)[:, None]
    indices = make_range(maps.shape[0], maps)[:, None, None]
    fractions = (torch.minimum(maps.clamp(min=0), size - 1) + 0.5) / size
    coordinates = (fractions + indices * is_y) * (2 / (1 + indices[-1:] * is_y)) - 1
    table = (coordinates[..., None] * torch.stack([1 - is_y, is_y], 2)).reshape(-1, 2)
    x, y = F.embedding(((tiles * 2 + is_y) * maps.shape[2] + positions).long(), table).chunk(2, 1)
    return x + y.transpose(1, 2)


def _sample_tiles(planes: Tensor, grid: Tensor, mode: str = "bilinear") -> Tensor:
    """Return [1,C,K,A*A], from the [N,C,H,W] `planes` stacked one below the other."""
    stacked = planes.transpose(0, 1).flatten(1, 2)[None]
    return F.grid_sample(stacked, grid.flatten(1, 2)[None], mode, "border", align_corners=False)


def list_positions(corners: Tensor, photos: Tensor) -> Tensor:
    """[K,2,1] to [K,2,BLOCK_SIZE]: each block's columns and rows, within the [N,H,W,C] `photos`."""
    last = get_size(photos.permute(0, 3, 1, 2))[:, None] - 1
    return torch.minimum((corners + make_range(BLOCK_SIZE, corners)).clamp(min=0), last)


def index_pixels(positions: Tensor, owners: Tensor, photos: Tensor, channel_count: int = 1) -> Tensor:
    """Return [K,A,A]: the flat index in the [N,H,W,...] `photos` of each pixel's middle channel, for each block."""
    x, y = positions.chunk(2, 1)
    rows = (y + owners * photos.shape[1]).int() * (photos.shape[2] * channel_count)
    return rows.transpose(1, 2) + (x.int() * channel_count + channel_count // 2)


class DetailMatcher(nn.Module):
    """For each cell of a lattice, finds a known cell of similar colour whose edges are as strong, in each direction."""

    filters: Tensor
    bias: Tensor

    def __init__(self) -> None:
        super().__init__()
        filters = torch.zeros(4, 1, 9)  # second differences, in four directions
        for index in range(4):
            filters[index, 0, [index, 4, 8 - index]] = torch.tensor([-1.0, 2.0, -1.0])
        points = make_lattice(_LATTICE_SIZE)
        # Without the noise, neighbouring cells would repeat one source.
        noise = torch.rand(2 * [_LATTICE_SIZE**2], generator=torch.Generator().manual_seed(0))
        bias = (points[:, :, None] - points[:, None]).norm(dim=0) * _DISTANCE_WEIGHT + noise * _NOISE_WEIGHT
        self.register_buffer("filters", filters.unflatten(2, (3, 3)), persistent=False)
        self.register_buffer("bias", bias.half().float(), persistent=False)

    def forward(self, planes: Tensor, hole: Tensor, maps: Tensor) -> tuple[Tensor, Tensor]:
        """Return four planes of cells, and the largest change that a copy may make, at a quarter of the tile's size.

        The four are the x and y offset to the source in the photo, 1 if it is copied, and the gain of sharpening.
        """
        edges = F.conv2d(F.pad(planes[:, 1:2], (1, 1, 1, 1), "replicate"), self.filters, stride=2)
        energy = F.avg_pool2d(edges * edges, 2)
        colors, coverage = (pool_to_lattice(x, _LATTICE_SIZE) for x in (planes, hole))
        amplitudes, is_near = pool_to_lattice(energy, _LATTICE_SIZE, 2).sqrt(), dilate(coverage, 1)

        # A fill is usually smoother than what it stands for: by as much as it is smoother than its surroundings.
        weights = torch.cat([is_near * (1 - coverage), coverage], 1)
        sums = (amplitudes.mean(1, keepdim=True).sqrt() * weights).sum((2, 3), keepdim=True)
        around, inside = ((sums + 1e-3) / (weights.sum((2, 3), keepdim=True) + 1e-3)).square().chunk(2, 1)
        gain = (around / inside * _EXTRA_GAIN).clamp(*_GAIN_RANGE)
        amplitudes = amplitudes * (1 + coverage * (gain - 1))

        # A source whose range of brightness, with its border, far exceeds the cell's own shows an object's outline.
        green = resize(F.avg_pool2d(planes[:, 1:2], 4), 4 * _LATTICE_SIZE)
        own_range, source_range = (
            (F.max_pool2d(green, 4 + 2 * x, 4, x) + F.max_pool2d(-green, 4 + 2 * x, 4, x)).flatten(2) for x in (0, 2)
        )
        parts = [colors.flatten(2), source_range * _RANGE_WEIGHT, amplitudes.flatten(2).sqrt() * _AMPLITUDE_WEIGHT]
        features = torch.cat(parts, 1)
        distances = torch.linalg.vector_norm(features[..., None] - features[:, :, None], 2, 1)
        distances = torch.maximum(distances, source_range - _MAX_RANGE_RATIO * own_range.transpose(1, 2))
        sources = (distances + self.bias + coverage.flatten(2) * _HOLE_WEIGHT).argmin(2)[:, None]

        lines = (make_range(_LATTICE_SIZE, maps) + 0.5) * (get_size(planes)[:, None] / _LATTICE_SIZE)
        x, y = (maps[:, :, None] < lines[..., None]).float().sum(3, keepdim=True).chunk(2, 1)
        points = torch.cat(torch.broadcast_tensors(x.transpose(2, 3), y), 1).flatten(2)
        offsets = (points.gather(2, sources.expand_as(points)) - points).unflatten(2, coverage.shape[2:])
        is_thick = (is_near > _MIN_COVERAGE).float()
        is_downscaled = ((maps[..., 1:] - maps[..., :-1]).amax((1, 2), keepdim=True) < _MAX_STEP).float()
        field = torch.cat([offsets, is_thick, is_downscaled[..., None] * (gain - 1).relu() * _SHARPNESS * is_thick], 1)
        expected = energy.mean(1, keepdim=True).sqrt() * (1 + F.avg_pool2d(hole, 4) * (gain - 1))
        return field, box_blur(expected) * _PEAK_PER_AMPLITUDE + _MIN_PEAK


class UpscaleStage(nn.Module):
    """Interpolates the tiles. `detailed` adds what interpolation misses in a similar, known part of the photo."""

    outputs = ("smooth", "detailed")

    def __init__(self) -> None:
        super().__init__()
        self.matcher = DetailMatcher()

    def forward(
        self, tile: Tensor, tile_mask: Tensor, photo: Tensor, coverage: Tensor, maps: Tensor, blocks: Tensor
    ) -> tuple[Tensor, ...]:
        """Return the blocks' pixels, [1,K,BLOCK_SIZE**2,3].

        `photo` is RGB or its green channel alone, and `coverage` is non-zero for each of its blocks that has hole.
        """
        planes, photo = pad_to_alignment(to_planes(tile)), photo.float()
        corners, tiles, owners = blocks[..., None].split([2, 1, 1], 1)
        grid = _make_grid(maps, planes, tiles, list_positions(corners, photo))
        smooth, green = _sample_tiles(planes, grid), planes[:, 1:2]

        field, limits = self.matcher(planes, pad_to_alignment(to_hole(tile_mask)), maps)
        offsets, is_copied, sharpness = _sample_tiles(field, grid[:, :1, :1], "nearest").split([2, 1, 1], 1)
        positions = list_positions(corners + offsets[0].transpose(0, 1), photo)
        copied = F.embedding(index_pixels(positions, owners, photo, photo.shape[3]), photo.reshape(-1, 1))
        source_grid = _make_grid(maps, planes, tiles, positions)
        detail = copied.flatten(1) - _sample_tiles(green, source_grid)
        limits, source_limits = _sample_tiles(limits, grid), _sample_tiles(limits / _MAX_CONTRAST_RATIO, source_grid)
        limits = torch.minimum(limits, (3 * (limits - source_limits)).relu())

        # No source may have hole, or lie among the lines that its tile leaves out, where it has no extent.
        ends = (positions[..., :: BLOCK_SIZE - 1] / BLOCK_SIZE).floor()
        source_coverage = F.embedding(index_pixels(ends, owners, coverage), coverage.reshape(-1, 1)).flatten(1)
        own_extent, source_extent = (x.flatten(1, 2)[:, -1] - x.flatten(1, 2)[:, 0] for x in (grid, source_grid))
        margins = torch.cat([source_extent - 0.8 * own_extent, -source_coverage], 1)
        is_copied = is_copied * (margins.amin(1, keepdim=True) >= 0).float()
        detail = torch.minimum(torch.maximum(detail, -limits), limits) * is_copied
        sharpening = _sample_tiles(green - box_blur(green), grid) * sharpness
        return to_pixels(smooth), to_pixels(smooth + (detail + sharpening))


def sample_block_centers(tile: Tensor, maps: Tensor, labels: Tensor, height: int, width: int) -> Tensor:
    """Return [3,N,rows,columns]: the tiles' colour at the centre of each block of frames of the given size."""
    planes = pad_to_alignment(to_planes(tile))
    row_count, column_count = ((side + BLOCK_SIZE - 1) // BLOCK_SIZE for side in (height, width))
    labels = F.pad(labels, (0, column_count - labels.shape[2], 0, row_count - labels.shape[1]))
    x, y = make_range(column_count, maps), make_range(row_count, maps)[:, None]
    centers = torch.stack([labels * 0 + x, labels * 0 + y], 3).reshape(-1, 2, 1) * BLOCK_SIZE + BLOCK_SIZE // 2
    colors = _sample_tiles(planes, _make_grid(maps, planes, labels.reshape(-1, 1, 1), centers))
    return colors.reshape(3, -1, row_count, column_count)


class PasteStage(nn.Module):
    """Fills the frames' holes with the upscaled blocks, and any other block from the colours at the blocks' centres."""

    outputs = ("output",)

    def forward(
        self,
        image: Tensor,
        mask: Tensor,
        tile: Tensor,
        maps: Tensor,
        labels: Tensor,
        blocks: Tensor,
        pixels: Tensor,
        cell: Tensor,
    ) -> tuple[Tensor, ...]:
        """The shape of `cell` divides the frames'. Interpolating per cell instead of per pixel saves memory traffic."""
        frames, is_known = image.float(), mask.float() < 0.5
        (count, height, width), (cell_height, cell_width) = frames.shape[:3], cell.shape
        row_count, column_count = (coarse := sample_block_centers(tile, maps, labels, height, width)).shape[2:]

        # One axis at a time, so that only the small image is transposed. The last cast truncates.
        wide = resize(coarse.reshape(1, 3, -1, column_count) + 0.5, (count * row_count, width // cell_width))
        wide = move_axis_last(wide, 1).reshape(count, 1, row_count, -1)
        soft = resize(wide, (height // cell_height, wide.shape[3])).reshape(-1, 1, width // cell_width, 1, 3)
        known, own = (x.reshape(soft.shape[0], cell_height, soft.shape[2], cell_width, -1) for x in (is_known, frames))
        filled = torch.where(known, own, soft).reshape(frames.shape)

        corners, _, owners = blocks[..., None].split([2, 1, 1], 1)
        indices = index_pixels(list_positions(corners, frames), owners, frames).flatten()
        known, own = F.embedding(indices, is_known.reshape(-1, 1)), F.embedding(indices, frames.reshape(-1, 3))
        pixels = torch.where(known, own, pixels.float().reshape(-1, 3))
        return (scatter_pixels(filled, indices.long(), pixels).to(torch.uint8),)
