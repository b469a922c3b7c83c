"""Selection: the first and second click on a photo over loopback HTTP, and tracking."""

from pathlib import Path
from statistics import median
from typing import Any

import cv2
import httpx
import numpy as np
import psutil

from inpaintrt import Selector, samples
from inpaintrt.arrays import Array
from inpaintrt.bench.timing import measure_milliseconds
from inpaintrt.io.decode import Photo, read_rgb
from inpaintrt.io.encode import encode_photo
from tests.helpers import start_server

SIZES, ROUND_COUNT, FRAME_COUNT = ((640, 427), (4000, 3000)), 3, 24
POINTS = np.array([(0.503, 0.585), (0.7, 0.6)])  # the rocket and a mast, as fractions of the photo's size


def _time_clicks(client: httpx.Client, pixels: Array) -> list[float]:
    """Return the milliseconds of the page's requests for a first click on `pixels`, and for a second elsewhere."""
    files = {"image": encode_photo(Photo(pixels), "JPEG")}
    points = [f"{x},{y}" for x, y in POINTS * pixels.shape[1::-1]]

    def time_request(fields: dict[str, list[str]]) -> float:
        return measure_milliseconds(lambda: client.post("/editor/select", files=files, data=fields).raise_for_status())

    return [time_request({"point": points[:count]}) for count in (1, 2)]


def _measure_tracking(photo: Array) -> dict[str, float]:
    """Track the rocket through a pan. The model's memory is full from frame 16."""
    track, times, megabytes = Selector().create_tracker(points=POINTS[:1] * photo.shape[1::-1]), [], []
    for index in range(FRAME_COUNT):
        frame = np.roll(photo, 4 * index, 1)
        times.append(measure_milliseconds(lambda frame=frame: track(frame)))
        megabytes.append(psutil.Process().memory_info().rss / 1e6)
    return {"ms_per_frame": median(times[-8:]), "mb_at_frame_17": megabytes[-8], "mb_at_frame_24": megabytes[-1]}


def run_benchmark(data_directory: Path | None, output_directory: Path) -> dict[str, Any]:
    """Return median times. A first click here excludes loading the model, which is timed by itself."""
    photo = read_rgb(samples.SCENES["rocket"][0])
    with (
        start_server("demo", "--model", "scene") as url,
        httpx.Client(base_url=url, trust_env=False, timeout=600) as client,
    ):
        results: dict[str, Any] = {"first_click_with_loading_ms": _time_clicks(client, photo)[0]}
        for width, height in SIZES:
            photos = (np.roll(cv2.resize(photo, (width, height)), index + 1, 1) for index in range(ROUND_COUNT))
            first, second = np.median([_time_clicks(client, pixels) for pixels in photos], 0).tolist()
            results[f"{width}x{height}"] = {"first_ms": first, "second_ms": second, "ratio": first / second}
    return results | {"tracking": _measure_tracking(photo)}
