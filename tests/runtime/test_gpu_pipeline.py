"""The scene pipeline on a GPU backend: against the doubles."""

import cv2
import numpy as np

from inpaintrt import Inpainter
from tests.helpers import assert_cli_success, assert_filled, compute_psnr, make_box_mask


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


def test_nothing_compiles_after_build_and_a_tile_stays_on_the_device(
    install_fake_gpu, logged_warnings, photo, tmp_path
):
    gpu, image = install_fake_gpu(), cv2.resize(photo, (900, 700))
    assert_cli_success("build", "scene-edge", "-o", tmp_path / "scene.engine")
    with Inpainter(tmp_path / "scene.engine") as inpaint:
        for texture in (True, False):
            gpu.calls.clear()
            assert_filled(inpaint(image, mask := make_box_mask(image), texture=texture), image, mask)
            assert gpu.calls.count("cuMemcpyDtoDAsync") == 2  # into the pool, and from there into the upscale stage
    assert not logged_warnings and not list((tmp_path / "cache").glob("*.engine"))
