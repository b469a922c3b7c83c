"""The program of a frame graph whose mask is known at export: the library's plan, with every window a constant."""

import math

import numpy as np

from inpaintrt.arrays import Array, Window, expand_window, find_bounds, get_window_size, offset_window
from inpaintrt.artifacts.metadata import GraphInfo
from inpaintrt.artifacts.stages import BLOCK_SIZE, Program, make_sample_offsets
from inpaintrt.artifacts.streams import MOTION_CONTEXT
from inpaintrt.backends.shapes import get_shape_limits
from inpaintrt.pipelines.scene.planner import Tile, measure_coverage, plan_batches


def _list_coordinates(tiles: list[Tile], axis: int) -> Array:
    """Return the sample stage's `columns` for `axis` 0, or its `rows` for 1."""
    count, scale = math.ceil(max(tiles[0].scales)), tiles[0].scales[axis]
    offsets = np.floor(make_sample_offsets(tiles[0].size[axis], count) * scale)
    offsets = offsets.repeat(count, 0) if axis else np.tile(offsets, (count, 1))  # each row with each column
    return np.stack([offsets + tile.window[1 - axis].start for tile in tiles], 1).astype(np.float32)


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
        dilated_mask = tiles[0].dilate_hole(unfilled_mask)[None, ..., None].copy()
        coordinates = {"columns": _list_coordinates(tiles, 0), "rows": _list_coordinates(tiles, 1)}
        sample = program.add_step("sample", image=image, mask=dilated_mask, **coordinates)
        graph = "smooth" if tiles[0].is_speck and "texture" in crop.stages else "crop"
        scope = program.add_step(graph, image=f"{sample}/tile", mask=f"{sample}/tile_mask")

        pixels, sources, targets = f"{scope}/output", [], []
        tile_indices = np.arange(len(tiles) * math.prod(tiles[0].size)).reshape(len(tiles), *tiles[0].size[::-1])
        for tile, indices in zip(tiles, tile_indices, strict=True):
            indices = indices[offset_window(tile.core, tile.window)]
            if tile.is_downscaled:  # and so the only one of its batch
                constants, indices = _describe_upscaling(tile, unfilled_mask)
                fill = f"{program.get_prefix(scope)}{crop.stages[1]}/fill" if graph == "crop" else pixels
                upscale = program.add_step(
                    "upscale", tile=fill, tile_mask=f"{sample}/tile_mask", photo=image, **constants
                )
                pixels = f"{upscale}/{'detailed' if crop.has_detail else 'smooth'}"
            painted = (unfilled_mask[tile.core] != 0) & (tile.make_core_mask() != 0)
            sources.append(indices[painted].astype(np.int32))
            targets.append(frame_indices[tile.core][painted])
            unfilled_mask[tile.core][painted] = 0
        copies = {"sources": np.concatenate(sources), "targets": np.concatenate(targets)}
        image = program.add_step("scatter", image=image, tile=pixels, **copies) + "/output"
    return program
