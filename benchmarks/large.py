"""Time and memory in a 24-megapixel array."""

from functools import partial
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import psutil

from benchmarks.common import make_object_mask, time_interleaved
from inpaintrt import Inpainter, samples
from inpaintrt.arrays import Array
from inpaintrt.bench.timing import measure_peak_megabytes
from inpaintrt.io.decode import read_rgb


def make_large_cases() -> tuple[Array, dict[str, Array]]:
    """Return a 24-megapixel photo, and its masks by name."""
    rng, center = np.random.default_rng(0), np.array([3000, 2000])
    photo = cv2.resize(read_rgb(samples.SCENES["coffee"][0]), (6000, 4000), interpolation=cv2.INTER_CUBIC)
    cv2.add(photo, rng.integers(0, 12, photo.shape, np.uint8), photo)
    masks = {f"{diameter} px hole": make_object_mask(rng, photo.shape, center, diameter) for diameter in (300, 2000)}
    specks, wire = np.zeros((2, 4000, 6000), np.uint8)
    for x, y, radius in rng.integers((0, 0, 2), (6000, 4000, 9), (1000, 3)).tolist():
        cv2.circle(specks, (x, y), radius, (255,), -1)
    return photo, masks | {"1,000 specks": specks, "wire": cv2.line(wire, (0, 700), (5999, 3300), (255,), 12)}


def run_benchmark(data_directory: Path | None, output_directory: Path) -> dict[str, Any]:
    photo, masks = make_large_cases()
    inpaint, small = Inpainter("scene", "cpu"), masks["300 px hole"]
    before = psutil.Process().memory_info().rss / 1e6
    memory = {
        name: measure_peak_megabytes(partial(inpaint, photo, mask)) - before - photo.nbytes / 1e6
        for name, mask in masks.items()
    }
    crop = np.s_[1400:2600, 2167:3833]
    calls = {
        "300 px hole": partial(inpaint, photo, small),
        "300 px hole in a 2 MP crop": partial(inpaint, photo[crop].copy(), small[crop].copy()),
        "copy of the array": photo.copy,
        "300 px hole, Telea": partial(cv2.inpaint, photo, small, 3, cv2.INPAINT_TELEA),
    }
    slow = {name: partial(inpaint, photo, mask) for name, mask in masks.items() if name not in calls}
    return {"ms": time_interleaved(calls, 9) | time_interleaved(slow, 3, 0), "MB beyond the arrays": memory}
