"""The frame graph and the fixed-mask graph beside the library and Telea, on 1080p frames."""

from collections import defaultdict
from functools import partial
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from benchmarks.common import time_interleaved
from inpaintrt import Inpainter
from inpaintrt.arrays import Array, resize
from inpaintrt.artifacts.bundles import list_graphs
from inpaintrt.artifacts.metadata import InputShape, read_graph_bytes
from inpaintrt.backends.registry import open_session
from inpaintrt.backends.session import InferenceSession
from inpaintrt.io.decode import read_rgb
from inpaintrt.io.files import find_images
from inpaintrt_export.exporter import FrameOptions, compile_frame_graph
from inpaintrt_train.evaluation.metrics import fill_telea
from inpaintrt_train.evaluation.sheets import make_contact_sheet, save_sheet
from tests.frames import make_overlay_masks
from tests.helpers import compute_psnr

_FRAME = InputShape(1, 1080, 1920)


def _run_graph(session: InferenceSession, image: Array, mask: Array) -> Array:
    return session(image=image[None], mask=mask[None, ..., None])["output"][0]


def _make_frame(photo: Array, is_mosaic: bool) -> Array:
    """A mosaic of mirrored copies has detail in every pixel. An enlargement has about as much as video."""
    if not is_mosaic:
        return resize(photo, _FRAME.width, _FRAME.height, cv2.INTER_CUBIC)
    bottom, right = _FRAME.height - photo.shape[0], _FRAME.width - photo.shape[1]
    return cv2.copyMakeBorder(photo, 0, bottom, 0, right, cv2.BORDER_REFLECT)


def run_benchmark(data_directory: Path, output_directory: Path) -> dict[str, Any]:
    crop, library = read_graph_bytes(list_graphs("scene")[0]), Inpainter("scene", "cpu")
    frame_graph = open_session(compile_frame_graph(crop, FrameOptions(_FRAME)), "cpu")
    photos = map(read_rgb, find_images(data_directory / "scenes/large"))
    frames = [_make_frame(photo, index % 2 == 0) for index, photo in enumerate(photos)]
    results, rows = {}, []
    for name, mask in make_overlay_masks().items():
        fixed_graph = open_session(compile_frame_graph(crop, FrameOptions(_FRAME, mask=mask)), "cpu")
        methods = {
            "Telea": fill_telea,
            "library": library,
            "frame graph": partial(_run_graph, frame_graph),
            "fixed mask": partial(_run_graph, fixed_graph),
        }
        scores, (y, x) = defaultdict(list), np.argwhere(mask)[np.count_nonzero(mask) // 2].clip(80, (1000, 1840))
        for frame in frames:
            fills = {method: fill(frame, mask) for method, fill in methods.items()}
            for method, fill in fills.items():
                scores[method].append(compute_psnr(fill[mask > 0], frame[mask > 0]))
            rows.append([image[y - 80 : y + 80, x - 80 : x + 80] for image in (*fills.values(), frame)])
        times = time_interleaved({method: partial(fill, frames[0], mask) for method, fill in methods.items()}, 5, 0)
        results[name] = {"hole PSNR": {method: np.mean(values) for method, values in scores.items()}, "ms": times}
    save_sheet(make_contact_sheet(rows[::4], (*methods, "ground truth")), output_directory / "frames.png")
    return results
