"""The shape of a logo whose position is known. Masks are uint8, 1 inside."""

import cv2
import numpy as np

from inpaintrt.arrays import Array, Window, find_bounds, get_window_size
from inpaintrt.io.masks import dilate_hole
from inpaintrt.pipelines.logo.statistics import FrameStatistics

_MIN_CONTRAST, _MIN_SHARPNESS = 5, 1.5  # levels
_MAX_DEVIATION_RATIO = 0.6
_RINGING_FRACTION = 0.2  # of a nearby edge's sharpness
_MIN_PART_FRACTION = 0.15  # of the strong edges' area, for a separate group of faint edges
_MIN_SPAN_FRACTION, _MIN_SHARP_OUTLINE_FRACTION = 0.6, 0.7


def find_shape(statistics: FrameStatistics, window: Window, edges: Array) -> Array:
    """Complete the strong `edges` of a logo in `window`, over a scene that moves or is plain."""
    edges = cv2.max(edges, _find_faint_edges(statistics, window, edges))
    hull = dilate_hole(cv2.fillConvexPoly(np.zeros_like(edges), cv2.convexHull(cv2.findNonZero(edges)), (1,)), 1)
    # The interior has another mean than its surroundings predict, or varies less.
    mean, deviation = statistics.mean[window].astype(np.uint8), statistics.deviation[window].astype(np.uint8)
    expected_mean, expected_deviation = (cv2.inpaint(x, hull, 3, cv2.INPAINT_NS) for x in (mean, deviation))
    contrast = cv2.absdiff(mean, expected_mean).max(2)
    is_covered = contrast > max(_MIN_CONTRAST, np.median(contrast[edges > 0]) / 2)
    is_covered |= deviation + 2 < _MAX_DEVIATION_RATIO * expected_deviation
    return _close_gaps(edges | hull & is_covered, 1)


def _find_faint_edges(statistics: FrameStatistics, window: Window, edges: Array) -> Array:
    """Return the edges that stand out from the scene's and end inside `window`, such as a translucent box's."""
    persistence, sharpness = statistics.persistence[window], statistics.sharpness[window]
    is_scene = dilate_hole(edges, statistics.radius) == 0
    if not is_scene.any():
        return edges
    is_faint = persistence > np.clip(4 * np.median(persistence[is_scene]), 0.3, 0.9)
    is_faint &= sharpness > max(3 * np.median(sharpness[is_scene]), _MIN_SHARPNESS)
    is_faint &= sharpness > _RINGING_FRACTION * cv2.dilate(sharpness, np.ones((4 * statistics.radius + 1,) * 2))
    _, labels, boxes, _ = cv2.connectedComponentsWithStats(dilate_hole(is_faint.view(np.uint8), 1))
    is_kept = boxes[:, cv2.CC_STAT_AREA] > _MIN_PART_FRACTION * cv2.countNonZero(edges)
    is_kept[get_border(labels)] = False
    return np.asarray(is_faint & (is_kept[labels.astype(np.intp)] | ~is_scene), np.uint8)


def find_shape_in_texture(statistics: FrameStatistics, region: Window, is_scene: Array) -> Array | None:
    """Over a still, textured scene: the part of `region` whose colour or sharpness the pixels `is_scene` lack.

    Return None unless that has a sharp outline and spans most of `region`, since faint parts may then be missing.
    """
    levels, is_common = statistics.mean.astype(np.uint8) >> 3, np.zeros((34, 34, 34), bool)
    colors = np.unique(levels[is_scene], axis=0)
    for offset in np.ndindex(3, 3, 3):
        is_common[tuple((colors + offset).T)] = True
    is_sharp = statistics.sharpness[region] > np.percentile(statistics.sharpness[is_scene], 99)
    is_unusual = is_sharp | ~is_common[tuple(np.moveaxis(levels[region] + 1, 2, 0))]
    mask = _close_gaps(is_unusual.view(np.uint8), statistics.radius)
    contours = cv2.findContours(mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)[0]
    contours = [x for x in contours if len(x) > 8 * statistics.radius]
    mask = cv2.drawContours(np.zeros_like(mask), contours, -1, (1,), cv2.FILLED)
    if min(np.divide(get_window_size(find_bounds(mask)), get_window_size(region))) < _MIN_SPAN_FRACTION:
        return None
    x, y = np.concatenate(contours).reshape(-1, 2).T
    return mask if dilate_hole(is_sharp.view(np.uint8), 1)[y, x].mean() > _MIN_SHARP_OUTLINE_FRACTION else None


def get_border(plane: Array) -> Array:
    """Return the outermost pixels of `plane`."""
    return np.concatenate([plane[0], plane[-1], plane[:, 0], plane[:, -1]])


def _close_gaps(mask: Array, radius: int) -> Array:
    return cv2.morphologyEx(mask, cv2.MORPH_CLOSE, cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * radius + 1,) * 2))
