import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from inpaintrt import Inpainter, InputError, samples
from inpaintrt.io.decode import read_rgb
from inpaintrt.pipelines.canvas import Canvas
from inpaintrt.pipelines.scene.planner import plan_batches
from tests.helpers import assert_filled, compute_psnr, make_box_mask

COFFEE = read_rgb(samples.SCENES["coffee"][0])


def draw_random_mask(rng, height, width):
    mask = np.zeros((height, width), np.uint8)
    for _ in range(rng.integers(1, 5)):
        ends = [tuple(point) for point in rng.integers(0, (width, height), (2, 2)).tolist()]
        cv2.line(mask, *ends, 255, int(rng.choice([1, 3, 20, 150])))
    mask[rng.integers(height), rng.integers(width)] = 0
    return mask


@given(st.integers(1, 700), st.integers(1, 700), st.integers(0, 99), st.booleans())
def test_only_the_hole_changes_and_its_content_does_not_matter(scene, height, width, seed, texture):
    rng = np.random.default_rng(seed)
    image, mask = cv2.resize(COFFEE, (width, height)), draw_random_mask(rng, height, width)
    other = np.where(mask[..., None] > 0, rng.integers(0, 256, image.shape, np.uint8), image)
    original = image.copy()
    result = scene(image, mask, hole="white", texture=texture)
    assert np.array_equal(result[mask == 0], image[mask == 0])
    assert np.array_equal(result, scene(other, mask, hole="white", texture=texture))
    assert np.array_equal(image, original)


@given(st.integers(1, 1500), st.integers(1, 1500), st.integers(0, 99))
def test_every_hole_pixel_takes_a_flat_photos_colour(scene, height, width, seed):
    image = np.full((height, width, 3), (200, 120, 60), np.uint8)
    result = scene(image, draw_random_mask(np.random.default_rng(seed), height, width), hole="white")
    assert cv2.absdiff(result, image).max() <= 8  # shrinking rounds, most where few pixels are known


@pytest.mark.parametrize("side", [100, 900])
def test_a_white_background_stays_white(scene, side):
    image = np.full((side, side, 3), 255, np.uint8)
    assert scene(image, make_box_mask(image)).min() >= 254


@pytest.mark.parametrize("size", [(500, 333), (37, 4000), (6000, 4000)])
def test_any_size(scene, size):
    image = cv2.resize(COFFEE, size)
    mask = make_box_mask(image, 0.45, 0.45, 0.55, 0.55)
    assert_filled(scene(image, mask), image, mask)


@pytest.mark.parametrize("planes", [(), (1,), (2,), (4,), (3,)])
@pytest.mark.parametrize("depth", [np.uint8, np.uint16])
def test_layouts_keep_their_shape_and_depth(scene, photo, planes, depth):
    rgba = np.dstack([photo, photo[::-1, :, 0]]).astype(depth) * (1 if depth is np.uint8 else 251)
    image = rgba[..., 0] if not planes else rgba[..., [0, 3]] if planes == (2,) else rgba[..., : planes[0]]
    result = scene(image, mask := make_box_mask(photo))
    assert_filled(result, image, mask)
    assert np.abs(result.astype(float) - image).mean() < 0.04 * np.iinfo(depth).max
    if planes in ((2,), (4,)):
        assert np.abs(result[..., -1].astype(float) - image[..., -1]).mean() < 0.04 * np.iinfo(depth).max


def test_pil_in_pil_out_and_views(scene, photo):
    mask = make_box_mask(photo)
    result = scene(Image.fromarray(photo), Image.fromarray(mask))
    assert isinstance(result, Image.Image)
    assert np.array_equal(result, scene(photo, mask))
    assert np.array_equal(scene(photo[:, ::-1], mask[:, ::-1]), scene(photo[:, ::-1].copy(), mask[:, ::-1].copy()))


def test_beats_telea_on_scratches(scene):
    mask = np.zeros(COFFEE.shape[:2], np.uint8)
    for x in range(-300, 600, 90):
        cv2.line(mask, (x, 0), (x + 300, 400), 255, 12)
    assert (
        compute_psnr(scene(COFFEE, mask, texture=False), COFFEE)
        > compute_psnr(cv2.inpaint(COFFEE, mask, 3, cv2.INPAINT_TELEA), COFFEE) + 1
    )


def test_texture_restores_grain_and_can_be_turned_off(scene):
    grain = cv2.GaussianBlur(np.random.default_rng(0).normal(0, 40, (700, 700)), (0, 0), 0.8)
    image = np.dstack([(grain + level).clip(0, 255) for level in (90, 140, 80)]).astype(np.uint8)
    mask = make_box_mask(image)

    def compute_energy(x):
        return cv2.Laplacian(x[..., 1], cv2.CV_32F)[mask > 0].var()

    assert 0.7 < compute_energy(scene(image, mask)) / compute_energy(image) < 1.3
    assert compute_energy(scene(image, mask, texture=False)) / compute_energy(image) < 0.2


def test_a_wire_runs_at_full_size_and_the_blob_on_it_downscaled(scene):
    mask = np.zeros((2000, 3000), np.uint8)
    cv2.line(mask, (0, 100), (2999, 1900), 255, 6)
    cv2.circle(mask, (1500, 1000), 300, 255, -1)
    canvas = Canvas(np.zeros((2000, 3000, 3), np.uint8), mask)
    graph = scene.model.main
    batches = plan_batches(canvas.unfilled_mask, canvas.bounds, graph.info, (graph.min_shape, graph.max_shape))
    first, *rest = (tile for tiles, _ in batches for tile in tiles)
    assert min(first.scales) > 4
    assert not any(tile.is_downscaled for tile in rest)
    assert sum(np.prod(tile.size) for tile in rest) < 0.25 * mask.size


def test_no_colour_step_at_the_boundary_of_a_large_hole(scene):
    ramp = np.linspace(40, 220, 1600)
    image = np.dstack(np.broadcast_arrays(ramp[None], ramp[:, None], 128)).astype(np.uint8)
    result = scene(image, make_box_mask(image)).astype(int)
    assert max(np.abs(np.diff(result, axis=axis)).max() for axis in (0, 1)) <= 3


def test_threads_get_their_own_results(scene, photo):
    images, mask = [np.roll(photo, 9 * n, 1) for n in range(8)], make_box_mask(photo)
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(scene, images, [mask] * 8))
    assert all(np.array_equal(result, scene(image, mask)) for image, result in zip(images, results, strict=True))


def test_opencv_agrees_with_onnx_runtime(scene, photo):
    with Inpainter("scene", "opencv") as opencv:
        for image in (photo, photo[:70, :99]):
            actual, expected = (x(image, make_box_mask(image), texture=False) for x in (opencv, scene))
            assert cv2.absdiff(actual, expected).max() <= 1
    with pytest.raises(InputError, match="closed"):
        opencv(photo, make_box_mask(photo))


@pytest.mark.parametrize(
    ("image", "cause"),
    [(np.zeros((8, 8, 3), np.float32), "uint8"), (np.zeros((3, 8, 8), np.uint8), "H,W"), ("a.png", "numpy array")],
)
def test_bad_images(scene, image, cause):
    with pytest.raises(InputError, match=cause):
        scene(image, np.eye(8))


def test_filling_never_imports_torch(tmp_path):
    code = "import sys, inpaintrt.cli\ntry: inpaintrt.cli.main()\nfinally: print('torch' in sys.modules)"
    arguments = ["fill", *samples.SCENES["rocket"], "-o", tmp_path / "out.png", "--backend", "cpu"]
    assert subprocess.check_output([sys.executable, "-c", code, *arguments], text=True) == "False\n"
