"""Which input shapes a graph takes, and how inputs are padded to one of them."""

from collections.abc import Mapping, Sequence

import numpy as np

from inpaintrt.arrays import Array
from inpaintrt.artifacts.metadata import GraphInfo, InputShape
from inpaintrt.errors import InputError

TILE_BATCH_SHAPE = InputShape(16, 64, 64)
CROP_SHAPES = (InputShape(1, 256, 256), InputShape(1, 512, 512))

ShapeRange = tuple[InputShape, InputShape]  # minimum and maximum


def get_shape_limits(info: GraphInfo, axes: Mapping[str, int]) -> ShapeRange:
    """Return the minimum and maximum shape of a graph whose `axes` are pinned.

    Raises:
        InputError: `axes` has an axis that the graph lacks, or a size outside the graph's limits.
    """
    if unknown := axes.keys() - info.dynamic_axes:
        raise InputError(f"axes has {', '.join(sorted(unknown))}, which is not a dynamic axis of the {info.task} graph")
    limit = InputShape(info.max_batch, info.max_size, info.max_size).replace_axes(info.get_fixed_axes())
    min_shape = InputShape(1, 1, 1).replace_axes({**info.get_fixed_axes(), **axes})
    if min(axes.values(), default=1) < 1 or min_shape.clamp(None, limit) != min_shape:
        raise InputError(f"axes is {dict(axes)}, but the {info.task} graph takes positive sizes up to {limit}")
    return min_shape, limit.replace_axes(axes)


def takes_tile_batches(info: GraphInfo) -> bool:
    """Whether the planner may give this graph TILE_BATCH_SHAPE."""
    return not info.fixed_size and info.task in ("scene", "margin")


def select_padded_shape(shape: InputShape, min_shape: InputShape, preferred: Sequence[InputShape]) -> InputShape:
    """Return the smallest of the `preferred` shapes that holds `shape`, or else `shape` raised to `min_shape`."""
    candidates = (x for x in preferred if shape.is_within(shape, x))
    return min(candidates, key=lambda x: (x.height * x.width, x.batch), default=shape.clamp(min_shape, None))


def pad_array(array: Array, shape: Sequence[int], value: int = 0) -> Array:
    """Append `value` along the first axes of `array`, up to `shape`."""
    if array.shape[: len(shape)] == tuple(shape):
        return array
    padded = np.full((*shape, *array.shape[len(shape) :]), value, array.dtype)
    padded[tuple(map(slice, array.shape))] = array
    return padded


def pad_inputs(image: Array, mask: Array, shape: InputShape) -> dict[str, Array]:
    """Return a graph's `image` and `mask`, padded to `shape` with hole, as the graph itself pads to its stride."""
    return {"image": pad_array(image, shape), "mask": pad_array(mask, shape, 1)}
