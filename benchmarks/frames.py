"""The graphs alone, in plain ONNX Runtime: the crop graph beside Telea, and the frame graph beside the library."""

from collections import defaultdict
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import onnxruntime

from benchmarks.common import make_object_mask
from inpaintrt import Inpainter
from inpaintrt.arrays import Array, expand_window, find_bounds, resize
from inpaintrt.artifacts.bundles import locate_model
from inpaintrt.artifacts.composition import compose_frame_graph
from inpaintrt.artifacts.metadata import InputShape
from inpaintrt.artifacts.subgraph import extract_network
from inpaintrt.io.decode import read_photo, read_rgb
from inpaintrt.io.files import find_images
from inpaintrt_train.evaluation.metrics import fill_telea, score_fills
from inpaintrt_train.evaluation.sheets import make_contact_sheet, save_sheet

_HOLE_SIZES = (20, 50, 100, 200, 400)
_FRAME = InputShape(1, 1080, 1920)


def _run_graph(session: onnxruntime.InferenceSession, image: Array, mask: Array) -> Array:
    return session.run(["output"], {"image": image[None], "mask": mask[None, ..., None]})[0][0]


def _compare_lpips(scores: dict[Any, list[list[float]]], names: tuple[str, str]) -> dict[str, Any]:
    means = {str(key): np.mean(rows, 0).tolist() for key, rows in sorted(scores.items())}
    return {key: dict(zip(names, pair, strict=True)) | {"ratio": pair[0] / pair[1]} for key, pair in means.items()}


def _score_crop_graph(data_directory: Path) -> dict[str, Any]:
    session, scores = onnxruntime.InferenceSession(locate_model("scene", "fp32")), defaultdict(list)
    for path in find_images(data_directory / "scenes/val"):
        image, hole = (
            read_rgb(path),
            (read_photo(data_directory / "scenes/val_masks" / path.name).pixels > 127).view(np.uint8),
        )
        fills = [_run_graph(session, image, hole), fill_telea(image, hole)]
        limit = 20 * (1 + int(np.searchsorted((0.2, 0.4), hole.mean())))
        scores[f"up to {limit}%"].append([row["lpips"] for row in score_fills(image, fills)])
    return _compare_lpips(scores, ("crop graph", "Telea"))


def _score_frame_graph(data_directory: Path, sheet_path: Path) -> dict[str, Any]:
    """Each frame is a mosaic of mirrored photos, at their own resolution. LPIPS is taken around the hole."""
    network = extract_network(locate_model("scene", "fp32").read_bytes())
    session, inpaint = onnxruntime.InferenceSession(compose_frame_graph(network, _FRAME)), Inpainter("scene", "cpu")
    rng, scores, rows = np.random.default_rng(0), defaultdict(list), []
    for photo in map(read_rgb, find_images(data_directory / "scenes/large")):
        bottom, right = _FRAME.height - photo.shape[0], _FRAME.width - photo.shape[1]
        frame = cv2.copyMakeBorder(photo, 0, bottom, 0, right, cv2.BORDER_REFLECT)
        rows.append([])
        for size in _HOLE_SIZES * 3:
            mask = make_object_mask(rng, frame.shape, rng.integers((_FRAME.width, _FRAME.height)), size)
            window = expand_window(find_bounds(mask), 32, mask.shape)
            fills = [fill[window] for fill in (_run_graph(session, frame, mask), inpaint(frame, mask))]
            scores[size].append([row["lpips"] for row in score_fills(frame[window], fills)])
            rows[-1] += [resize(fill, 200, 200) for fill in fills]
    save_sheet(make_contact_sheet([row[2:10] for row in rows], ("frame graph", "library") * 4), sheet_path)
    return _compare_lpips(scores, ("frame graph", "library"))


def run_benchmark(data_directory: Path, output_directory: Path) -> dict[str, Any]:
    return {
        "LPIPS by hole area": _score_crop_graph(data_directory),
        "LPIPS by hole size": _score_frame_graph(data_directory, output_directory / "frames.png"),
    }
