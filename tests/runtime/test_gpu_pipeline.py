"""The scene pipeline on a GPU backend: against the doubles, and through TensorRT-RTX's real compiler."""

import cv2
import numpy as np
import pytest

from inpaintrt import Inpainter
from inpaintrt.artifacts.metadata import read_info
from inpaintrt.artifacts.stages import locate_stage
from inpaintrt.backends.tensorrt.builder import build_engine
from inpaintrt.backends.tensorrt.profiles import make_profiles
from inpaintrt.pipelines.scene.upscaling import make_gpu_axes
from tests.helpers import assert_filled, compute_psnr, make_box_mask


def test_no_photo_compiles_anything_after_warm_up(install_fake_gpu, logged_warnings, scene, photo):
    gpu, specks = install_fake_gpu("rtx1.7"), np.zeros((400, 600), np.uint8)
    for x, y in np.random.default_rng(0).integers(10, (590, 390), (20, 2)).tolist():
        cv2.circle(specks, (x, y), 3, (255,), -1)
    images = [cv2.resize(photo, size) for size in ((37, 21), (333, 100), (900, 700), (2600, 2200))]
    cases = [*((image, make_box_mask(image)) for image in images), (cv2.resize(photo, (600, 400)), specks)]
    with Inpainter("scene", "tensorrt") as inpaint:
        inpaint.warm_up()
        assert gpu.calls.count("create_execution_context") and logged_warnings
        gpu.calls.clear()
        logged_warnings.clear()
        for image, mask in cases:
            assert_filled(result := inpaint(image, mask), image, mask)
            assert compute_psnr(result, scene(image, mask)) > 28
    assert "create_execution_context" not in gpu.calls and not logged_warnings


@pytest.mark.parametrize("name", ["margin", "blend", "upscale"])  # the crop graph's build covers the texture stage
def test_stages_build_without_warnings(name):
    pytest.importorskip("tensorrt_rtx")
    path, axes = locate_stage(name), make_gpu_axes(256, 256) if name == "upscale" else {}
    engine, warnings = build_engine(path, make_profiles(read_info(path), axes=axes), None, ["sm75"], axes=axes)
    assert engine.plan and not warnings
