"""The shipped models' speed beside Telea's, on the validation photos with 20 to 40% holes."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import median
from time import perf_counter
from typing import Any
from unittest import mock

import cv2
import numpy as np
import onnxruntime

from benchmarks.common import time_interleaved
from inpaintrt import Inpainter
from inpaintrt.arrays import resize
from inpaintrt.bench.timing import measure_milliseconds
from inpaintrt.io.decode import read_photo, read_rgb
from inpaintrt.io.files import find_images
from inpaintrt_train.data.face_masks import OCCLUSIONS, draw_occlusion


def _measure_host_fraction(call: Callable[[], object]) -> float:
    """The fraction of `call` that is spent outside ONNX Runtime."""
    run, durations = onnxruntime.InferenceSession.run, []

    def run_timed(*arguments: Any) -> Any:
        start = perf_counter()
        outputs = run(*arguments)
        durations.append(perf_counter() - start)
        return outputs

    with mock.patch.object(onnxruntime.InferenceSession, "run", run_timed):
        total = measure_milliseconds(call)
    return 1 - 1000 * sum(durations) / total


def run_benchmark(data_directory: Path, output_directory: Path) -> dict[str, Any]:
    scene, opencv, face = Inpainter("scene", "cpu"), Inpainter("scene", "opencv"), Inpainter("face", "cpu")
    edge, fractions = Inpainter("scene-edge", "cpu"), []
    masks = {path.name: read_photo(path).pixels for path in find_images(data_directory / "scenes/val_masks")}
    names = [name for name, mask in masks.items() if 0.2 < (mask > 0).mean() <= 0.4]
    portraits, rng, times = find_images(data_directory / "faces/people/val"), np.random.default_rng(0), []
    for index, name in enumerate(names):
        photo, mask = read_rgb(data_directory / "scenes/val" / name), masks[name]
        portrait = resize(read_rgb(portraits[3 * index % len(portraits)]), 512, 512)
        occlusion = np.zeros((512, 512), np.uint8)
        draw_occlusion(occlusion, OCCLUSIONS[index % 3](face.find_landmarks(portrait, occlusion), rng))
        tensors = {"image": photo[None], "mask": mask[None, ..., None]}
        calls = {
            "Telea": partial(cv2.inpaint, photo, mask, 3, cv2.INPAINT_TELEA),
            "crop graph": partial(scene.model.main, **tensors),
            "edge call": partial(edge, photo, mask),
            "call on OpenCV": partial(opencv, photo, mask),
            "edge call without texture": partial(edge, photo, mask, texture=False),
            "call": partial(scene, photo, mask),
            "face call, 512 px": partial(face, portrait, occlusion, face.encode_reference(portrait[:, ::-1])),
        }
        times.append(time_interleaved(calls, 5))
        fractions.append(_measure_host_fraction(calls["call"]))
    medians = {name: median(row[name] for row in times) for name in times[0]}
    rows = {name: {"ms": ms, "times Telea": ms / medians["Telea"]} for name, ms in medians.items()}
    return rows | {"fraction of a call outside the backend": median(fractions)}
