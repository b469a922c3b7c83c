"""Video quality: hole PSNR against frame-by-frame fills, flicker and cuts, on generated clips and on real footage."""

import shutil
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np

from benchmarks.video_clips import FRAME_COUNT, KINDS, Clip, find_footage_directory, make_clip, read_footage
from inpaintrt import Inpainter, VideoInpainter
from inpaintrt.arrays import Array
from inpaintrt.io.decode import read_rgb
from inpaintrt.io.files import find_images

_CLIPS_PER_KIND = 3
SCORED_INDICES = range(2, FRAME_COUNT, 4)
_LOOKAHEAD = 24


def compute_hole_psnr(results: dict[int, Array], frames: list[Array], masks: list[Array]) -> float | None:
    errors = np.concatenate([(x.astype(np.float32) - frames[i])[masks[i] > 0] for i, x in results.items()])
    return float(10 * np.log10(255**2 / max(np.square(errors).mean(), 1e-2))) if errors.size else None


def fill_with_telea(frame: Array, mask: Array) -> Array:
    return cv2.inpaint(frame, mask, 3, cv2.INPAINT_TELEA)


def make_delogo_filter(mask: Array) -> str:
    """delogo interpolates between the edges of its rectangle, so they lie just outside the hole."""
    left, top, width, height = cv2.boundingRect(mask)
    return f"delogo={left - 1}:{top - 1}:{width + 2}:{height + 2}"


def filter_with_ffmpeg(frames: list[Array], mask: Array) -> Array:
    """Pipe `frames` through the ffmpeg program's delogo, which PyAV's build lacks."""
    graph = make_delogo_filter(mask)
    raw = ["-f", "rawvideo", "-pix_fmt", "yuv444p"]
    size = f"{mask.shape[1]}x{mask.shape[0]}"
    planes = b"".join(cv2.cvtColor(x, cv2.COLOR_RGB2YCrCb).transpose(2, 0, 1).tobytes() for x in frames)
    command = ["ffmpeg", "-v", "error", *raw, "-s", size, "-i", "-", "-vf", graph, *raw, "-"]
    output = np.frombuffer(subprocess.run(command, input=planes, capture_output=True, check=True).stdout, np.uint8)
    return np.array([cv2.cvtColor(cv2.merge(list(x)), cv2.COLOR_YCrCb2RGB) for x in output.reshape(-1, 3, *mask.shape)])


def measure_flicker(results: list[Array], mask: Array) -> float:
    """The mean change between frames in the hole, over that within 16 px around it."""
    changes = np.abs(np.diff(np.array(results, np.float32), axis=0))
    around = changes[:, cv2.dilate(mask, np.ones((33, 33))) > mask].mean()
    return float(changes[:, mask > 0].mean() / max(around, 1e-6))


def _score_clip(name: str, clip: Clip, inpainter: Inpainter) -> tuple[dict[str, float | bool | None], Array]:
    """Return the scores, and a row of the last scored frame: the target, then each method."""
    pairs, is_fixed = list(zip(clip.frames, clip.masks, strict=True)), np.array_equal(clip.masks[0], clip.masks[-1])
    causal = list(VideoInpainter(inpainter).fill_frames(pairs))
    ahead = list(VideoInpainter(inpainter).fill_frames(pairs, lookahead=_LOOKAHEAD))
    methods = {
        "frame_by_frame": {i: inpainter(*pairs[i]) for i in SCORED_INDICES},
        "video": {i: causal[i] for i in SCORED_INDICES},
        "lookahead": {i: ahead[i] for i in SCORED_INDICES},
        "telea": {i: fill_with_telea(*pairs[i]) for i in SCORED_INDICES},
    }
    if is_fixed and shutil.which("ffmpeg"):
        filtered = filter_with_ffmpeg([clip.frames[i] for i in SCORED_INDICES], clip.masks[0])
        methods["delogo"] = dict(zip(SCORED_INDICES, filtered, strict=True))
    scores = {method: compute_hole_psnr(results, clip.frames, clip.masks) for method, results in methods.items()}
    if clip.visible:
        for method in ("frame_by_frame", "video"):
            scores[f"visible_{method}"] = compute_hole_psnr(methods[method], clip.frames, clip.visible)
    if is_fixed:
        scores["flicker"] = measure_flicker(causal, clip.masks[0])
    if name.startswith("cut"):
        restarted = list(VideoInpainter(inpainter).fill_frames(pairs[FRAME_COUNT // 2 :]))
        scores["equals_restart"] = np.array_equal(restarted, causal[FRAME_COUNT // 2 :])
    index = SCORED_INDICES[-3]
    left, top, width, height = cv2.boundingRect(clip.masks[index])
    centre = left + width // 2, top + height // 2
    views = [clip.frames[index], *(methods[x][index] for x in ("frame_by_frame", "video", "lookahead"))]
    return scores, np.hstack([cv2.getRectSubPix(view, (129, 101), centre) for view in views])


def iterate_clips(data_directory: Path) -> Iterator[tuple[str, Clip]]:
    photos = [read_rgb(path) for path in find_images(data_directory / "scenes/large")]
    for kind_index, kind in enumerate(KINDS):
        for number in range(_CLIPS_PER_KIND):
            first, second = (photos[(kind_index + 2 * number + step) % len(photos)] for step in (0, 3))
            yield f"{kind}-{number}", make_clip(kind, first, second)
    if footage := find_footage_directory():
        yield from read_footage(footage)


def run_benchmark(data_directory: Path, output_directory: Path) -> dict[str, object]:
    results, rows = {}, []
    with Inpainter("scene", "cpu") as inpainter:
        for name, clip in iterate_clips(data_directory):
            results[name], row = _score_clip(name, clip, inpainter)
            rows.append(row)
            print(name, results[name], file=sys.stderr)
    rows += [np.zeros_like(rows[0])] * (-len(rows) % 3)
    sheet = np.vstack([np.hstack(rows[index : index + 3]) for index in range(0, len(rows), 3)])
    cv2.imwrite(str(output_directory / "video.jpg"), sheet[..., ::-1])
    return dict(results)
