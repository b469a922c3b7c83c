"""The program of a frame graph whose mask is known at export: the library's plan, with every window a constant."""

import math

import numpy as np

from inpaintrt.arrays import Array, Window, expand_window, find_bounds, get_window_size, offset_window
from inpaintrt.artifacts.metadata import GraphInfo
from inpaintrt.artifacts.stages import BLOCK_SIZE, Program
from inpaintrt.artifacts.streams import MOTION_CONTEXT
from inpaintrt.backends.shapes import get_shape_limits
from inpaintrt.pipelines.scene.planner import Tile, measure_coverage, plan_batches


def _list_area_samples(span: slice, size: int) -> tuple[Array, Array]:
    """Return [samples per pixel, `size`] each: the coordinates and the weights that average `span` by area."""
    edges = np.linspace(span.start, span.stop, size + 1)
    firsts = edges[:-1].astype(int)
    coordinates = firsts + np.arange((np.ceil(edges[1:]) - firsts).max(), dtype=int)[:, None]
    overlaps = (np.minimum(coordinates + 1, edges[1:]) - np.maximum(coordinates, edges[:-1])).clip(0)
    return coordinates.clip(max=span.stop - 1), (overlaps / overlaps.sum(0)).astype(np.float32)


def _describe_sampling(tile: Tile, unfilled_mask: Array) -> tuple[Array, Array, Array]:
    """Return the gather stage's `indices` and `weights`, and the tile's mask, with which the library crops `tile`."""
    (rows, row_weights), (columns, column_weights) = map(_list_area_samples, tile.window, tile.size[::-1])
    shape = -1, *tile.size[::-1]
    indices = (rows[:, None, :, None] * unfilled_mask.shape[1] + columns[:, None]).reshape(shape)
    weights = (row_weights[:, None, :, None] * column_weights[:, None]).reshape(shape)
    weights *= unfilled_mask.ravel()[indices] == 0
    hole_mask = unfilled_mask[tile.window]
    _, mask = tile.crop(np.zeros((*hole_mask.shape, 3), np.uint8), hole_mask)
    return indices.astype(np.int32), weights / weights.sum(0).clip(1e-6), mask[..., None]


def _describe_upscaling(tile: Tile, unfilled_mask: Array) -> tuple[dict[str, Array], Array]:
    """Return the upscale stage's constants, and the index in its outputs of each pixel of the tile's core."""
    corner = np.array([tile.window[1].start, tile.window[0].start], np.float32)
    constants = {
        "coverage": measure_coverage(unfilled_mask)[None].astype(np.float32),
        "maps": tile.make_maps(max(unfilled_mask.shape)) - (corner / tile.scales).astype(np.float32)[:, None],
        "blocks": tile.list_blocks() + np.pad(corner, (0, 2)),
    }
    firsts = (np.cumsum(tile.blocks != 0).reshape(tile.blocks.shape) - 1) * BLOCK_SIZE**2
    (block_rows, block_columns), (rows, columns) = np.divmod(np.indices(get_window_size(tile.core)[::-1]), BLOCK_SIZE)
    return constants, firsts[block_rows, block_columns] + rows * BLOCK_SIZE + columns


def find_frame_window(info: GraphInfo, crop: GraphInfo) -> Window:
    """Return the part of a frame that the frame graph `info` reads. NV12's chroma needs even bounds."""
    width, height = info.frame_size or (0, 0)
    if not info.fixed_mask:
        return np.s_[0:height, 0:width]
    used = np.zeros_like(mask := info.get_fixed_mask())
    used[expand_window(bounds := find_bounds(mask), MOTION_CONTEXT, mask.shape)] = 1
    for tiles, _ in plan_batches(mask, bounds, crop, get_shape_limits(crop, {})):
        for tile in tiles:
            used[tile.window] = 1
    rows, columns = (slice(span.start & ~1, span.stop + span.stop % 2) for span in find_bounds(used))
    return expand_window((rows, columns), 0, mask.shape)


def make_fixed_mask_program(crop: GraphInfo, mask: Array) -> Program:
    """Fills the hole of `mask`, which is 0 or 255, through the graph "crop", and through "smooth" for specks."""
    program, image, unfilled_mask = Program(), "image", mask.copy()
    frame_indices = np.arange(mask.size, dtype=np.int32).reshape(mask.shape)
    for tiles, _ in plan_batches(mask, find_bounds(mask), crop, get_shape_limits(crop, {})):
        indices, weights, masks = zip(*(_describe_sampling(tile, unfilled_mask) for tile in tiles), strict=True)
        gather = program.add_step("gather", image=image, indices=np.stack(indices, 1), weights=np.stack(weights, 1))
        graph = "smooth" if tiles[0].is_speck and "texture" in crop.stages else "crop"
        scope = program.add_step(graph, image=f"{gather}/tile", mask=np.stack(masks))
        prefix = program.get_prefix(scope)

        pixels, sources, targets = f"{scope}/output", [], []
        tile_indices = np.arange(len(tiles) * math.prod(tiles[0].size)).reshape(len(tiles), *tiles[0].size[::-1])
        for tile, positions in zip(tiles, tile_indices, strict=True):
            positions = positions[offset_window(tile.core, tile.window)]
            if tile.is_downscaled:  # and so the only one of its batch
                constants, positions = _describe_upscaling(tile, unfilled_mask)
                fill = f"{prefix}{crop.stages[1]}/fill" if graph == "crop" else pixels
                upscale = program.add_step(
                    "upscale", tile=fill, tile_mask=f"{prefix}margin/dilated_mask", photo=image, **constants
                )
                pixels = f"{upscale}/{'detailed' if crop.has_detail else 'smooth'}"
            painted = (unfilled_mask[tile.core] != 0) & (tile.make_core_mask() != 0)
            sources.append(positions[painted].astype(np.int32))
            targets.append(frame_indices[tile.core][painted])
            unfilled_mask[tile.core][painted] = 0
        copies = {"sources": np.concatenate(sources), "targets": np.concatenate(targets)}
        image = program.add_step("scatter", image=image, tile=pixels, **copies) + "/output"
    return program
