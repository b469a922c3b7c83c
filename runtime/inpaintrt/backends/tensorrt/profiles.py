"""Choosing an engine's optimization profiles."""

from collections.abc import Mapping

from inpaintrt.artifacts.engines import Profile
from inpaintrt.artifacts.metadata import GraphInfo, InputShape
from inpaintrt.backends.shapes import CROP_SHAPES, TILE_BATCH_SHAPE, get_shape_limits, takes_tile_batches
from inpaintrt.errors import InputError

_DEFAULT_MIN_SHAPE = InputShape(1, 32, 32)


def make_profiles(
    info: GraphInfo,
    min_shape: InputShape | None = None,
    opt_shape: InputShape | None = None,
    max_shape: InputShape | None = None,
    axes: Mapping[str, int] | None = None,
) -> tuple[Profile, ...]:
    """Return the profiles for a graph. Shapes that are not given are chosen to fit a 4 GB device.

    Scratch memory follows a profile's largest shape. So by default one profile takes a single crop, and a second takes
    a batch of small tiles. Any explicit shape selects one profile. Fixed axes, and those in `axes`, keep their size.

    Raises:
        InputError: The shapes are out of order, or exceed the graph's limits.
    """
    axes = axes or {}
    limits = get_shape_limits(info, axes)
    fixed_axes = {**info.get_fixed_axes(), **axes}
    is_default = not (min_shape or opt_shape or max_shape)
    working_shape = InputShape(1, info.working_size, info.working_size)

    if info.fixed_size:
        default_max = working_shape._replace(batch=2)
    else:  # a graph that is limited to less has attention over all its pixels, which is large for one image
        default_max = CROP_SHAPES[-1] if info.max_size >= CROP_SHAPES[-1].height else working_shape
    max_shape = max_shape or default_max.clamp(*limits).clamp(opt_shape, None).clamp(min_shape, None)
    opt_shape = opt_shape or working_shape.clamp(min_shape, max_shape)
    min_shape = min_shape or _DEFAULT_MIN_SHAPE.clamp(None, opt_shape)
    profile = Profile(*(shape.replace_axes(fixed_axes) for shape in (min_shape, opt_shape, max_shape)))
    if not profile.opt_shape.is_within(profile.min_shape, profile.max_shape):
        raise InputError(
            "the profile needs `min_shape` {} <= `opt_shape` {} <= `max_shape` {} on every axis".format(*profile)
        )
    if not profile.max_shape.is_within(*limits):
        raise InputError(f"`max_shape` {profile.max_shape} is over this model's limit of {limits[1]}")

    tiles = TILE_BATCH_SHAPE.clamp(*limits)
    if is_default and takes_tile_batches(info) and not tiles.is_within(profile.min_shape, profile.max_shape):
        return profile, Profile(profile.min_shape.clamp(None, tiles), tiles, tiles)
    return (profile,)
