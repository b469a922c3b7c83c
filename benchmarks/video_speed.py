"""Video speed and memory for a 300x120 logo in 1080p: the library beside other methods, and the command."""

import re
import shutil
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from statistics import mean, median

import cv2
import numpy as np
import psutil

from benchmarks.video import compute_hole_psnr, fill_with_telea, filter_with_ffmpeg, make_delogo_filter
from benchmarks.video_clips import compress_frames, encode_frames
from inpaintrt import Inpainter, VideoInpainter
from inpaintrt.arrays import Array
from inpaintrt.io.decode import read_rgb
from inpaintrt.io.files import find_images

_FRAME_COUNT, _LONG_FRAME_COUNT, _DELOGO_FRAME_COUNT = 100, 10_000, 1000
_SPEED_BY_CAMERA = {"still": 0, "pan": 5.3}  # pixels per frame
_MASK = np.pad(np.full((120, 300), 255, np.uint8), [(300, 660), (1400, 220)])


def _render_clip(photo: Array, speed: float) -> list[Array]:
    large, flags = cv2.resize(photo, (2520, 1680), interpolation=cv2.INTER_CUBIC), cv2.WARP_INVERSE_MAP
    matrices = [np.array([[1, 0, speed * i], [0, 1, 400 + speed * i / 8]]) for i in range(_FRAME_COUNT)]
    noise = np.random.default_rng(0).normal(0, 2, (1080 + _FRAME_COUNT, 1920, 3)).round().astype(np.int16)
    views = (cv2.warpAffine(large, matrix, (1920, 1080), flags=flags | cv2.INTER_LINEAR) for matrix in matrices)
    return compress_frames([cv2.add(x, noise[i : i + 1080], dtype=cv2.CV_8U) for i, x in enumerate(views)])


def _time_delogo() -> float:
    """Milliseconds per frame that the filter adds to a run of the ffmpeg program."""
    seconds = []
    for graph in ("null", make_delogo_filter(_MASK)):
        source, sink = ["-f", "lavfi", "-i", "color=s=1920x1080"], ["-frames", str(_DELOGO_FRAME_COUNT), "-f", "null"]
        start = time.perf_counter()
        subprocess.run(["ffmpeg", "-v", "error", *source, "-vf", graph, *sink, "-"], check=True)
        seconds.append(time.perf_counter() - start)
    return (seconds[1] - seconds[0]) * 1000 / _DELOGO_FRAME_COUNT


def compare_methods(frames: list[Array], inpainter: Inpainter) -> dict[str, dict[str, float | None]]:
    """The methods take turns on each frame. The video's mean includes its first frame, which is synthesised."""
    methods: dict[str, Callable[[Array, Array], Array]] = {
        "video": VideoInpainter(inpainter),
        "frame_by_frame": inpainter,
        "telea": fill_with_telea,
    }
    times: dict[str, list[float]] = {name: [] for name in methods}
    results: dict[str, dict[int, Array]] = {name: {} for name in methods}
    for index, frame in enumerate(frames):
        for name, fill in methods.items():
            start = time.perf_counter()
            result = fill(frame, _MASK)
            times[name].append((time.perf_counter() - start) * 1000)
            if index % 10 == 5:
                results[name][index] = result
    if shutil.which("ffmpeg"):
        indices = list(results["video"])
        results["delogo"] = dict(zip(indices, filter_with_ffmpeg([frames[i] for i in indices], _MASK), strict=True))
        times["delogo"] = [_time_delogo()]
    return {
        name: {
            "mean_ms": mean(times[name]),
            "median_ms": median(times[name]),
            "psnr": compute_hole_psnr(results[name], frames, [_MASK] * len(frames)),
        }
        for name in results
    }


def measure_command(source: Path, frame_count: int, model: str) -> dict[str, float]:
    """Run `inpaintrt video` from H.264 to H.264. Its frame rate excludes start-up, and its CPU time includes it."""
    cv2.imwrite(str(mask_path := source.with_name("mask.png")), _MASK)
    arguments = source, mask_path, "-o", source.with_suffix(".mp4"), "--model", model, "--backend", "cpu"
    start = psutil.Process().cpu_times()
    process = subprocess.run([sys.executable, "-m", "inpaintrt", "video", *arguments], capture_output=True, check=True)
    end = psutil.Process().cpu_times()
    seconds = end.children_user + end.children_system - start.children_user - start.children_system
    (frame_rate,) = re.findall(rb"([\d.]+) frames per second", process.stderr)
    return {"frames_per_second": float(frame_rate), "cpu_ms_per_frame": seconds * 1000 / frame_count}


def measure_memory(frames: list[Array], inpainter: Inpainter) -> dict[int, float]:
    """Resident megabytes by frame count, while `frames` play forwards and backwards."""
    video, cycle, sizes = VideoInpainter(inpainter), frames + frames[::-1], {}
    for count in range(1, _LONG_FRAME_COUNT + 1):
        video(cycle[count % len(cycle)], _MASK)
        if count % 1000 == 0:
            sizes[count] = psutil.Process().memory_info().rss / 1e6
    return sizes


def run_benchmark(data_directory: Path, output_directory: Path) -> dict[str, object]:
    photo, results = read_rgb(find_images(data_directory / "scenes/large")[0]), {}
    with Inpainter("scene", "cpu") as inpainter:
        inpainter.warm_up()
        for camera, speed in _SPEED_BY_CAMERA.items():
            frames, source = _render_clip(photo, speed), output_directory / f"{camera}.mkv"
            source.write_bytes(encode_frames(cycle := frames + frames[::-1] + frames))
            commands = {f"command_{x}": measure_command(source, len(cycle), x) for x in ("scene", "scene-edge")}
            list(VideoInpainter(inpainter).fill_frames([(frames[0], _MASK)] * 2))  # loads the stages
            results[camera] = {**compare_methods(frames, inpainter), **commands}
        return {**results, "resident_megabytes": measure_memory(frames, inpainter)}
