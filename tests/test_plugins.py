"""An architecture and a backend from outside the packages, one file each, found through entry points."""

import os
import subprocess
from pathlib import Path

import numpy as np
import pytest

from inpaintrt import Inpainter
from inpaintrt.io.decode import Photo, read_rgb
from inpaintrt.io.encode import write_photo
from tests.helpers import assert_cli_error, assert_filled, make_box_mask, make_cli_command
from tests.runtime.graphs import make_crop_graph

ENTRY_POINTS = """
[inpaintrt.architectures]
toy = tests.train.toy_architecture
[inpaintrt.backends]
toy = tests.runtime.toy_backend
"""


@pytest.fixture
def run_with_plugins(tmp_path):
    """Run the command line in a process that has the plug-ins installed, and return its stdout."""
    (metadata := tmp_path / "site/toy-1.dist-info").mkdir(parents=True)
    (metadata / "METADATA").write_text("Metadata-Version: 2.1\nName: toy\nVersion: 1\n")
    (metadata / "entry_points.txt").write_text(ENTRY_POINTS)
    paths = [metadata.parent, Path(__file__).parents[1], *filter(None, [os.environ.get("PYTHONPATH")])]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, paths))}

    def run_command(*arguments):
        result = subprocess.run(make_cli_command(*arguments), env=environment, text=True, capture_output=True)
        assert result.returncode == 0 and "leaked" not in result.stderr, result.stderr
        return result.stdout

    return run_command


def test_a_toy_architecture_trains_exports_and_runs_on_a_toy_backend(run_with_plugins, tmp_path, photo, monkeypatch):
    monkeypatch.chdir(tmp_path)
    image, mask = np.full_like(photo, 190), make_box_mask(photo)
    image[mask > 0] = 0
    files = {"photos/bright.png": np.full((48, 48, 3), 200, np.uint8), "image.png": image, "mask.png": mask}
    for name, pixels in files.items():
        write_photo(Photo(pixels), Path(name))

    run_with_plugins("train", "scene", "--preset", "toy", "--data", "photos", "--out", "run", "--precision", "no")
    run_with_plugins("export", "run", "-o", "toy.onnx")
    fill = "fill", "image.png", "mask.png", "-o", "out.png", "--model", "toy.onnx", "--backend", "toy", "--no-texture"
    run_with_plugins(*fill)

    result = read_rgb(Path("out.png"))
    assert_filled(result, image, mask)
    assert result[mask > 0].mean() > 170  # the network has learned that holes are bright; untrained, it gives 128
    with Inpainter("toy.onnx", "cpu") as inpaint:
        assert np.abs(inpaint(image, mask, texture=False).astype(int) - result).max() <= 1

    assert_cli_error("architecture 'toy' is not one of", "export", "run", "-o", "other.onnx")
    assert_cli_error("no backend 'toy'", *fill)


def test_a_toy_backend_is_found_by_the_benchmarks_worker_process(run_with_plugins, tmp_path):
    (tmp_path / "crop.onnx").write_bytes(make_crop_graph())
    report = run_with_plugins("bench", tmp_path / "crop.onnx", "--backend", "toy", "--size", 32, "--runs", 1, "--json")
    assert report.count('"backend": "toy"') == 2
