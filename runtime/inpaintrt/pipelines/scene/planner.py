"""Dividing a hole into tiles: crops with context, each at a scale that suits the hole's thickness there."""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np

from inpaintrt.arrays import Array, Window, downscale_known, find_bounds, get_window_size, offset_window
from inpaintrt.artifacts.metadata import GraphInfo, InputShape
from inpaintrt.artifacts.stages import BLOCK_SIZE, FRINGE_WIDTH
from inpaintrt.backends.shapes import ShapeRange, select_padded_shape

MIN_CONTEXT = 24  # network pixels on each side of a hole
CONTEXT_PER_DEPTH = 4  # a downscaled crop exceeds its hole by this many times the hole's depth
_MAX_DEPTH_FRACTION = 1 / 12  # of the working size: the depth of hole that needs no downscaling
MIN_SCALE = 1.3  # downscaling by less loses more than it gains
_SPECK_SIZE = 32  # pixels; a hole up to this size needs less context
_MAX_SPECK_AREA = 150  # pixels, on average
_MAX_CROP_SIZE = 512
_MERGE_RADIUS = 2  # blocks; thin holes within twice this distance share a crop
_TILE_OVERHEAD = 64 * 64  # the fixed cost of a tile, in network pixels
_BATCH_PIXELS = 256 * 256  # small crops are batched up to this; more only costs memory
_MAX_FRINGE_WIDTH, _PHOTO_SIZE_PER_FRINGE_PIXEL = 6, 800  # a photo's longer side, for each pixel of fringe


@dataclass(frozen=True)
class Tile:
    window: Window  # of the photo: what the network sees
    core: Window  # of the photo: what this tile fills
    blocks: Array  # which of the core's blocks it fills
    size: tuple[int, int]  # the window's width and height for the network
    pass_index: int  # adjacent tiles run in different passes, so that the later one continues the earlier
    is_speck: bool  # whether its holes are so small that the network's own detail serves them
    dilation: int  # pixels of a large photo's fringe that the margin stage does not cover

    @property
    def scales(self) -> list[float]:
        """Photo pixels per network pixel, along x and y."""
        return [full / small for full, small in zip(get_window_size(self.window), self.size, strict=True)]

    @property
    def is_downscaled(self) -> bool:
        return self.size != get_window_size(self.window)

    @property
    def batch_key(self) -> tuple[int, tuple[int, int], bool, bool]:
        """Tiles with equal keys may share a batch, and lower keys run first."""
        return self.pass_index, self.size, self.is_speck, self.is_downscaled

    def make_core_mask(self) -> Array:
        width, height = get_window_size(self.core)
        mask = cv2.resize(self.blocks, None, fx=BLOCK_SIZE, fy=BLOCK_SIZE, interpolation=cv2.INTER_NEAREST)
        return mask[:height, :width]

    def crop(self, rgb: Array, hole_mask: Array) -> tuple[Array, Array]:
        """Return the network's image and mask, from the window's. The dilation never takes the last known pixel."""
        if self.is_downscaled:
            return downscale_known(rgb, hole_mask, *self.size)
        dilated = cv2.dilate(hole_mask, np.ones((2 * self.dilation + 1,) * 2, np.uint8))
        return rgb, dilated if cv2.countNonZero(dilated) < dilated.size else hole_mask

    def make_maps(self, length: int) -> Array:
        """Return the upscale stage's `maps`, for the first `length` columns and rows from the window's corner."""
        return ((np.arange(length) + 0.5) / np.array(self.scales)[None, :, None] - 0.5).astype(np.float32)

    def list_blocks(self) -> Array:
        """Return the upscale stage's `blocks`, row by row, relative to the window."""
        rows, columns = offset_window(self.core, self.window)
        corners = np.argwhere(self.blocks)[:, ::-1] * BLOCK_SIZE + (columns.start, rows.start)
        return np.pad(corners, ((0, 0), (0, 2))).astype(np.float32)


def get_preferred_scale(depth: Any, crop_size: Any, working_size: Any, minimum: Callable[..., Any] = min) -> Any:
    """The scale at which a hole of `depth` is thin enough for the network, or at which its crop fits it.

    The lengths are numbers or, with their own `minimum`, tensors.
    """
    return minimum(depth / _MAX_DEPTH_FRACTION, crop_size) / working_size


def plan_batches(
    hole: Array, bounds: Window, info: GraphInfo, limits: ShapeRange, preferred: Sequence[InputShape] = ()
) -> Iterator[tuple[list[Tile], InputShape]]:
    """Yield the tiles of each call, and its input shape: thick parts downscaled, then the rest at full size.

    Args:
        hole: 0 or 255.
        bounds: Encloses the hole.
        info: The scene graph's contract.
        limits: The shapes that it takes.
        preferred: The shapes that its backend has compiled, if it compiles for each.
    """
    planner = _Planner(hole, bounds, info, limits[1], preferred)
    tiles = sorted([*planner.plan_thick_tiles(), *planner.plan_thin_tiles()], key=lambda tile: tile.batch_key)
    for (_, (width, height), _, is_downscaled), group in itertools.groupby(tiles, lambda tile: tile.batch_key):
        shapes = [shape for shape in preferred if shape.batch == 1 or not is_downscaled]
        smallest = select_padded_shape(InputShape(1, height, width), limits[0], shapes)
        count = smallest.batch if preferred else min(max(_BATCH_PIXELS // (width * height), 1), limits[1].batch)
        while batch := list(itertools.islice(group, 1 if is_downscaled else count)):
            yield batch, smallest.clamp(InputShape(len(batch), 1, 1), None)


def measure_coverage(hole_mask: Array) -> Array:
    """Return the mean of each block."""
    bottom, right = (-length % BLOCK_SIZE for length in hole_mask.shape)
    padded = cv2.copyMakeBorder(hole_mask, 0, bottom, 0, right, cv2.BORDER_REPLICATE)
    return cv2.resize(padded, None, fx=1 / BLOCK_SIZE, fy=1 / BLOCK_SIZE, interpolation=cv2.INTER_AREA)


def _dilate_blocks(blocks: Array, radius: int) -> Array:
    return cv2.dilate(blocks, cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * radius + 1,) * 2))


def _trim_blocks(blocks: Array, top: int, left: int) -> tuple[Array, int, int]:
    rows, columns = find_bounds(blocks)
    return blocks[rows, columns], top + rows.start, left + columns.start


class _Planner:
    def __init__(
        self, hole: Array, bounds: Window, info: GraphInfo, max_shape: InputShape, preferred: Sequence[InputShape]
    ) -> None:
        self.shape, self.info = hole.shape, info
        self.max_size = min(_MAX_CROP_SIZE, max_shape.height, max_shape.width)
        self.working_size = min(self.info.working_size, self.max_size)
        self.preferred_sizes = sorted(min(shape.height, shape.width) for shape in preferred)

        self.origin = [max(span.start - BLOCK_SIZE, 0) for span in bounds]
        part = hole[self.origin[0] : bounds[0].stop + BLOCK_SIZE, self.origin[1] : bounds[1].stop + BLOCK_SIZE]
        self.coverage = coverage = measure_coverage(part)
        self.unassigned = (coverage > 0).view(np.uint8)
        solid = (coverage > max(224, coverage.min())).view(np.uint8)
        self.depth = cv2.distanceTransform(solid, cv2.DIST_L2, 3) * BLOCK_SIZE

    def plan_thick_tiles(self) -> Iterator[Tile]:
        thin_depth = self.working_size * _MAX_DEPTH_FRACTION / 2
        thick = _dilate_blocks((self.depth > thin_depth).view(np.uint8), math.ceil(thin_depth / BLOCK_SIZE) + 3)
        for blocks, top, left in self._iterate_regions(thick):
            depth = self._measure_depth(blocks, top, left)
            crop_size = max(
                min(count * BLOCK_SIZE + CONTEXT_PER_DEPTH * depth, limit)
                for count, limit in zip(blocks.shape, self.shape, strict=True)
            )
            scale = get_preferred_scale(depth, crop_size, self.working_size)
            if scale >= MIN_SCALE:
                self.unassigned[top : top + blocks.shape[0], left : left + blocks.shape[1]] -= blocks
                yield from self._split_region(blocks, top, left, scale, 0)

    def plan_thin_tiles(self) -> list[Tile]:
        regions = list(self._iterate_regions(_dilate_blocks(self.unassigned, _MERGE_RADIUS)))
        tiles = [tile for region in regions for tile in self._split_region(*region, 1.0, 4)]
        if (
            len(regions) < 2
            or max((whole := _trim_blocks(self.unassigned, 0, 0))[0].shape) * BLOCK_SIZE > self.max_size
        ):
            return tiles
        merged = list(self._split_region(*whole, 1.0, 4))
        return min(merged, tiles, key=lambda option: sum(math.prod(tile.size) + _TILE_OVERHEAD for tile in option))

    def _iterate_regions(self, marked: Array) -> Iterator[tuple[Array, int, int]]:
        """Yield the unassigned blocks in each connected component of `marked`, with their first row and column."""
        count, labels, boxes, _ = cv2.connectedComponentsWithStats(marked)
        for label, (left, top, width, height, _) in zip(range(1, count), boxes[1:].tolist(), strict=True):
            box = np.s_[top : top + height, left : left + width]
            is_component: Array = labels[box] == label
            yield _trim_blocks(is_component * self.unassigned[box], top, left)

    def _measure_depth(self, blocks: Array, top: int, left: int) -> float:
        return float((self.depth[top : top + blocks.shape[0], left : left + blocks.shape[1]] * blocks).max())

    def _split_region(self, blocks: Array, top: int, left: int, scale: float, first_pass: int) -> Iterator[Tile]:
        context = min(MIN_CONTEXT + self._measure_depth(blocks, top, left) / scale, self.working_size / 4)
        if (extent := max(blocks.shape) * BLOCK_SIZE) <= _SPECK_SIZE:
            context = extent / 2
        fits = all(
            min(count * BLOCK_SIZE / scale + 2 * context, limit / scale) <= self.max_size
            for count, limit in zip(blocks.shape, self.shape, strict=True)
        )
        step = max(blocks.shape) if fits else max(int((self.working_size - 2 * context) * scale) // BLOCK_SIZE, 1)
        for row, column in itertools.product(*(range(0, count, step) for count in blocks.shape)):
            part, *corner = _trim_blocks(blocks[row : row + step, column : column + step], top + row, left + column)
            if part.size:
                yield self._make_tile(
                    part, corner, scale, context, first_pass + 2 * (row // step % 2) + column // step % 2
                )

    def _make_tile(self, blocks: Array, corner: list[int], scale: float, context: float, pass_index: int) -> Tile:
        starts = [origin + index * BLOCK_SIZE for origin, index in zip(self.origin, corner, strict=True)]
        rows, columns = (
            slice(start, min(start + count * BLOCK_SIZE, limit))
            for start, count, limit in zip(starts, blocks.shape, self.shape, strict=True)
        )
        stride = max(self.info.stride, 32)  # the graph pads to its stride anyway, and few shapes batch well
        required = [
            min(max((span.stop - span.start) / scale + 2 * context, self.info.min_context), limit / scale)
            for span, limit in zip((rows, columns), self.shape, strict=True)
        ]
        sizes = [min(math.ceil(length / stride) * stride, self.max_size) for length in required]
        # A backend that compiles for each shape runs a whole preferred shape, so it may as well hold context.
        sizes = next(([size, size] for size in self.preferred_sizes if size >= max(sizes)), sizes)
        (window_rows, height), (window_columns, width) = (
            _place_window(span, size, scale, limit)
            for span, size, limit in zip((rows, columns), sizes, self.shape, strict=True)
        )
        coverage = self.coverage[corner[0] :, corner[1] :][: blocks.shape[0], : blocks.shape[1]]
        hole_count = cv2.connectedComponents(blocks)[0] - 1
        is_speck = int((coverage * blocks).sum()) * BLOCK_SIZE**2 < _MAX_SPECK_AREA * 255 * hole_count
        fringe_width = min(round(max(self.shape) / _PHOTO_SIZE_PER_FRINGE_PIXEL), _MAX_FRINGE_WIDTH)
        window, dilation = (window_rows, window_columns), max(fringe_width - FRINGE_WIDTH, 0) if scale == 1 else 0
        return Tile(window, (rows, columns), blocks, (width, height), pass_index, is_speck, dilation)


def _place_window(core: slice, size: int, scale: float, limit: int) -> tuple[slice, int]:
    """Along one axis: the window around `core`, within 0 to `limit`, and its size for the network."""
    length = min(max(round(size * scale), core.stop - core.start), limit)
    start = min(max((core.start + core.stop - length) // 2, 0), limit - length)
    return slice(start, start + length), max(min(size, round(length / scale)), 1)
