"""Helpers for several benchmarks."""

from collections.abc import Callable, Mapping
from statistics import median

import cv2
import numpy as np

from inpaintrt.arrays import Array
from inpaintrt.bench.timing import measure_milliseconds


def time_interleaved(
    calls: Mapping[str, Callable[[], object]], round_count: int, warm_up_count: int = 2
) -> dict[str, float]:
    """Return each call's median milliseconds. The calls are interleaved, so that background load affects all."""
    times = [[measure_milliseconds(call) for call in calls.values()] for _ in range(warm_up_count + round_count)][
        warm_up_count:
    ]
    return dict(zip(calls, map(median, zip(*times, strict=True)), strict=True))


def make_object_mask(rng: np.random.Generator, shape: tuple[int, ...], center: Array, diameter: float) -> Array:
    """Return a randomly perturbed disc around `center`, whose longer side is `diameter` pixels."""
    angles, harmonics = np.linspace(0, 2 * np.pi, 64, endpoint=False), np.arange(2, 7)[:, None]
    perturbation = (
        rng.normal(0, 0.3, (5, 1)) / harmonics * np.cos(harmonics * angles + rng.uniform(0, 7, (5, 1)))
    ).sum(0)
    outline = np.column_stack([np.cos(angles), np.sin(angles)]) * np.exp(perturbation)[:, None]
    outline = (outline - (outline.min(0) + outline.max(0)) / 2) * diameter / np.ptp(outline, axis=0).max()
    return cv2.fillPoly(np.zeros(shape[:2], np.uint8), [(outline + center).astype(np.int32)], (255,))
