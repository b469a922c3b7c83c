"""The stream graph alone, in plain ONNX Runtime, against frame-by-frame fills on the video benchmark's clips."""

import sys
from functools import cache
from pathlib import Path

import cv2
import numpy as np
import onnxruntime

from benchmarks.video import SCORED_INDICES, compute_hole_psnr, iterate_clips, measure_flicker
from benchmarks.video_clips import Clip, make_mask
from inpaintrt import Inpainter
from inpaintrt.arrays import Array
from inpaintrt.artifacts.bundles import list_graphs
from inpaintrt.artifacts.metadata import InputShape, read_graph_bytes
from inpaintrt_export.exporter import FrameOptions, compile_frame_graph

_MODEL = "scene-edge"


@cache
def _open_graph(height: int, width: int, is_fixed: bool) -> onnxruntime.InferenceSession:
    """A logo is compiled in, and a moving hole gets one tile."""
    tile_count, mask = (None, make_mask((height, width), 0, False)) if is_fixed else (1, None)
    options = FrameOptions(InputShape(1, height, width), tile_count, mask, video=True)
    return onnxruntime.InferenceSession(compile_frame_graph(read_graph_bytes(*list_graphs(_MODEL, "fp32")), options))


def _run_graph(clip: Clip, is_fixed: bool) -> list[Array]:
    session, results = _open_graph(*clip.masks[0].shape, is_fixed), []
    state = np.zeros(session.get_inputs()[-1].shape, np.float32)
    for frame, mask in zip(clip.frames, clip.masks, strict=True):
        inputs = {"image": (frame * (mask == 0)[..., None])[None], "state": state}
        output, state = session.run(None, inputs if is_fixed else inputs | {"mask": mask[None, ..., None]})
        results.append(output[0])
    return results


def run_benchmark(data_directory: Path, output_directory: Path) -> dict[str, object]:
    results: dict[str, object] = {}
    with Inpainter(_MODEL, "cpu") as inpainter:
        for name, clip in iterate_clips(data_directory):
            frames = _run_graph(clip, is_fixed := np.array_equal(clip.masks[0], clip.masks[-1]))
            methods = {
                "frame_by_frame": {i: inpainter(clip.frames[i], clip.masks[i]) for i in SCORED_INDICES},
                "stream_graph": {i: frames[i] for i in SCORED_INDICES},
            }
            scores = {method: compute_hole_psnr(x, clip.frames, clip.masks) for method, x in methods.items()}
            results[name] = scores | ({"flicker": measure_flicker(frames, clip.masks[0])} if is_fixed else {})
            views = [clip.frames[index := SCORED_INDICES[-3]], *(x[index] for x in methods.values())]
            cv2.imwrite(str(output_directory / f"stream-{name}.jpg"), np.hstack(views)[..., ::-1])
            print(name, results[name], file=sys.stderr)
    return results
