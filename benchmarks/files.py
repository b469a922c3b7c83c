"""The command line: start-up, and memory over a large directory."""

import os
import subprocess
import sys
import time
from contextlib import suppress
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import psutil

from benchmarks.common import make_object_mask, time_interleaved
from inpaintrt import samples
from inpaintrt.io.decode import Photo, read_rgb
from inpaintrt.io.encode import write_photo
from tests.helpers import make_cli_command

PHOTO_COUNT = 1000


def run_benchmark(data_directory: Path | None, output_directory: Path) -> dict[str, Any]:
    photo, run_captured = read_rgb(samples.FACE[0]), partial(subprocess.run, check=True, capture_output=True)
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # an installed package has its bytecode
    with TemporaryDirectory() as name:
        directory = Path(name)
        mask = make_object_mask(np.random.default_rng(0), photo.shape, np.array([256, 256]), 120)
        write_photo(Photo(mask), directory / "mask.png")
        for index in range(PHOTO_COUNT):
            write_photo(Photo(np.roll(photo, index, 1)), directory / "in" / f"{index}.jpg")

        def make_fill_command(source: str, target: str) -> list[str]:
            return make_cli_command("fill", directory / source, directory / "mask.png", "-o", directory / target)

        calls = {
            "imports": partial(run_captured, [sys.executable, "-c", "import numpy, cv2, onnxruntime"]),
            "fill": partial(run_captured, make_fill_command("in/0.jpg", "out.png")),
        }
        start_up, start, sizes = time_interleaved(calls, 11), time.perf_counter(), []
        with psutil.Popen(make_fill_command("in", "out")) as process, suppress(psutil.NoSuchProcess):
            while process.poll() is None:
                sizes.append(process.memory_info().rss / 1e6)
                time.sleep(0.1)
        throughput = len(list((directory / "out").iterdir())) / (time.perf_counter() - start)
    peaks = [float(part.max()) for part in np.array_split(sizes, 5)]
    return {"start-up ms": start_up, "photos per second": throughput, "peak MB in each fifth of the directory": peaks}
