"""Telling logos from the scene's own persistent edges."""

import logging
from collections.abc import Iterator
from types import EllipsisType

import cv2
import numpy as np

from inpaintrt.arrays import Array, Window, expand_window, get_window_size
from inpaintrt.errors import InputError
from inpaintrt.io.masks import dilate_hole
from inpaintrt.pipelines.logo.shapes import find_shape, find_shape_in_texture, get_border
from inpaintrt.pipelines.logo.statistics import FrameStatistics

log = logging.getLogger("inpaintrt")

_MIN_PERSISTENCE, _FULL_PERSISTENCE = 0.8, 0.95
_MIN_FULL_FRACTION = 0.4  # of a logo's edges: a few still shots agree by chance, but seldom fully
_MIN_EVIDENCE, _MIN_CENTRAL_EVIDENCE = 10, 50  # edge pixels for each pixel of `FrameStatistics.radius`
_MAX_SPECK_AREA = 12  # in the same unit
_MIN_EIGENVALUE_RATIO = 0.15
_NOISE_LEVELS, _MIN_SHARPNESS, _BLACK_LEVEL = 2, 4, 20
_MIN_CHANGING_FRACTION, _MAX_SCENE_LEVEL, _MAX_MOVING_LEVEL = 0.5, 0.85, 0.6  # if the camera moves
_MAX_EDGE_FRACTION = 0.05  # of the pixels around a region, if the scene there is plain or moves
_MAX_LOGO_FRACTION = 0.2  # of the frame; a larger region does not locate a logo


def find_logo_hole(statistics: FrameStatistics, region: Window | None) -> Array:
    """Return the logos as [H,W] uint8, 1 inside. It may exceed `region`. Raises InputError as `find_logo` does."""
    is_edge = (statistics.persistence > _MIN_PERSISTENCE) & (statistics.sharpness > _MIN_SHARPNESS)
    hole_mask, is_searched = np.zeros(is_edge.shape, np.uint8), np.zeros(is_edge.shape, bool)
    is_searched[region or ...] = True
    is_located = is_searched.mean() <= _MAX_LOGO_FRACTION
    is_scene = np.full(is_edge.shape, not is_located)
    if region and is_located:
        is_scene[expand_window(region, min(get_window_size(region)) // 2 + 4, is_edge.shape)] = True
        is_scene[region] = False
        if is_edge[is_scene].mean() > _MAX_EDGE_FRACTION:
            return _fill_region(hole_mask, region, find_shape_in_texture(statistics, region, is_scene))

    scene_level = _measure_level(statistics, is_scene)
    stands_out = statistics.persistence > min(scene_level + 0.2, _FULL_PERSISTENCE)
    logos = list(_iterate_logos(statistics, (is_edge & stands_out & is_searched).view(np.uint8), scene_level))
    if region and is_located and not logos and is_edge[region].any():
        return _fill_region(hole_mask, region, None)
    for window, edges in logos:
        hole_mask[window] |= find_shape(statistics, window, edges)
    if not is_located and is_edge[is_searched].any() and _is_ambiguous(statistics, is_searched, hole_mask, logos):
        raise InputError(
            "the scene moves too little to tell a logo from it: give a `region` that closely surrounds the logo"
        )
    if not logos:
        advice = "pass a mask instead" if is_located else "give a `region` that closely surrounds it, or a mask"
        raise InputError(f"no logo was found that stays in place in nearly all frames: if there is one, {advice}")
    return hole_mask


def _measure_level(statistics: FrameStatistics, is_included: Array | EllipsisType) -> float:
    """Return the persistence that the edges among these pixels reach."""
    return float(np.percentile(statistics.persistence[is_included], 97))


def _fill_region(hole_mask: Array, region: Window, shape: Array | None) -> Array:
    if shape is None:
        log.warning("the logo's outline is unclear, so its whole region is filled")
    hole_mask[region] = 1 if shape is None else shape
    return hole_mask


def _iterate_logos(statistics: FrameStatistics, edges: Array, scene_level: float) -> Iterator[tuple[Window, Array]]:
    """Yield a window around each group of `edges` that is a logo, and the group's mask in it.

    `scene_level` is the persistence that the scene's own edges reach.
    """
    if scene_level > _MIN_PERSISTENCE / 2:  # chance agreement gives specks, and a logo gives contours
        _, labels, boxes, _ = cv2.connectedComponentsWithStats(edges)
        edges = edges & (boxes[:, cv2.CC_STAT_AREA] > _MAX_SPECK_AREA * statistics.radius)[labels.astype(np.intp)]
    _, labels, boxes, centers = cv2.connectedComponentsWithStats(dilate_hole(edges, 2 * statistics.radius))
    for label, (left, top, width, height, _) in enumerate(boxes[1:], 1):
        window = expand_window(np.s_[top : top + height, left : left + width], max(width, height) // 2, edges.shape)
        group = (labels[window] == label) & (edges[window] > 0)
        # What the camera follows or zooms in on stays in place too, near the middle of the frame.
        is_central = (abs(centers[label] / edges.shape[::-1] - 0.5) < 0.2).all()
        min_evidence = statistics.radius * (_MIN_CENTRAL_EVIDENCE if is_central else _MIN_EVIDENCE)
        is_full = np.mean(statistics.persistence[window][group] > _FULL_PERSISTENCE) > _MIN_FULL_FRACTION
        has_evidence = _measure_evidence(statistics.gradients[window], group) > min_evidence
        if has_evidence and (is_full or scene_level < _MIN_PERSISTENCE / 2):
            yield window, group.view(np.uint8)


def _measure_evidence(gradients: Array, group: Array) -> float:
    """About how many edge pixels any pan or zoom would move: 0 if they are parallel, or meet in one point."""
    positions, directions = np.argwhere(group)[:, ::-1], gradients[group]
    offsets = (positions - positions.mean(0)) / max(np.sqrt(positions.var(0).mean()), 1)
    changes = np.column_stack([directions, (directions * offsets).sum(1)])  # for a pan along x, along y, and a zoom
    smallest, _, largest = np.linalg.eigvalsh(changes.T @ changes)
    return float(smallest * (smallest > _MIN_EIGENVALUE_RATIO * largest))


def _is_ambiguous(
    statistics: FrameStatistics, is_searched: Array, hole_mask: Array, logos: list[tuple[Window, Array]]
) -> bool:
    """Whether the scene is still: in most of its pixels, in many of its edges, or around one of `logos`."""
    is_constant = (statistics.deviation < _NOISE_LEVELS) & (statistics.mean.max(2) > _BLACK_LEVEL)  # not a black bar
    return bool(
        np.mean(statistics.deviation[is_searched] > 2 * _NOISE_LEVELS) < _MIN_CHANGING_FRACTION
        or hole_mask.mean() > _MAX_LOGO_FRACTION
        or (  # so many edges persist that, unless the rest clearly moves, the logos may include the scene's
            _measure_level(statistics, ...) > _MAX_SCENE_LEVEL
            and _measure_level(statistics, hole_mask == 0) > _MAX_MOVING_LEVEL
        )
        or any(get_border(is_constant[window]).mean() > 0.5 for window, _ in logos)
    )
