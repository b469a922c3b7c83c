"""Frame graphs: exported, verified, built, and run from the host."""

import cv2
import numpy as np
import onnxruntime
import pytest

from inpaintrt import Inpainter, InputError, samples
from inpaintrt.artifacts.composition import compose_frame_graph
from inpaintrt.artifacts.metadata import InputShape, read_info
from inpaintrt.backends.registry import open_session
from inpaintrt.bench.cost import measure_cost
from inpaintrt.io.decode import read_rgb
from inpaintrt_export.exporter import FrameOptions, compile_frame_graph
from tests.frames import make_overlay_masks
from tests.helpers import (
    assert_cli_error,
    assert_cli_success,
    assert_filled,
    compute_psnr,
    make_box_mask,
    read_shipped_graph,
)

FRAME = cv2.resize(read_rgb(samples.SCENES["coffee"][0]), (960, 540), interpolation=cv2.INTER_CUBIC)


def make_runner(shape, tile_count=None, texture=True, backend="cpu"):
    session = open_session(compose_frame_graph(read_shipped_graph("scene"), shape, tile_count, texture), backend)
    return lambda images, masks: session(image=images, mask=masks[..., None])["output"]


@pytest.fixture(scope="module")
def fill_frame():
    run = make_runner(InputShape(1, 540, 960), 2)
    return lambda image, mask: run(image[None], mask[None])[0]


def draw_discs(*discs):
    mask = np.zeros(FRAME.shape[:2], np.uint8)
    for x, y, radius in discs:
        cv2.circle(mask, (x, y), radius, 255, -1)
    return mask


@pytest.mark.parametrize(
    "discs",
    [
        [(480, 270, 10)],
        [(0, 0, 60)],
        [(959, 539, 60)],
        [(700, 300, 200)],
        [(30, 30, 20), (930, 500, 20)],
        [(480, 270, 500)],
    ],
    ids=["small", "top left", "bottom right", "large", "distant", "nearly all"],
)
def test_any_hole_is_filled_whatever_it_held(fill_frame, discs):
    mask = draw_discs(*discs)
    result = fill_frame(FRAME, mask)
    assert_filled(result, FRAME, mask)
    assert np.array_equal(fill_frame(np.where(mask[..., None] > 0, 255 - FRAME, FRAME), mask // 255), result)
    flat = np.full_like(FRAME, (200, 120, 60))
    assert cv2.absdiff(fill_frame(flat, mask), flat).max() <= 1


def test_a_frame_without_a_hole_is_unchanged(fill_frame):
    assert np.array_equal(fill_frame(FRAME, draw_discs()), FRAME)


def test_a_small_hole_is_filled_pixel_for_pixel_as_the_crop_graph_does(fill_frame):
    mask, window = draw_discs((400, 304, 20)), np.s_[176:432, 272:528]
    inputs = {"image": FRAME[window][None], "mask": mask[window][None, ..., None]}
    expected = open_session(read_shipped_graph("scene"), "cpu")(**inputs)["output"][0]
    assert cv2.absdiff(fill_frame(FRAME, mask)[window], expected).max() <= 1


def test_a_large_hole_gets_the_frames_full_resolution_grain(fill_frame):
    image = np.random.default_rng(0).normal(120, 10, (540, 960, 1)).astype(np.uint8).repeat(3, 2)
    mask = draw_discs((480, 270, 150))
    energies = [cv2.Laplacian(x[..., 0], cv2.CV_32F)[mask > 0].var() for x in (fill_frame(image, mask), image)]
    assert 0.7 < energies[0] / energies[1] < 1.4


def test_a_frame_graph_without_texture_adds_no_grain():
    image = np.random.default_rng(0).normal(120, 10, (300, 400, 1)).astype(np.uint8).repeat(3, 2)
    mask = make_box_mask(image)
    result = make_runner(InputShape(1, 300, 400), 1, False)(image[None], mask[None])[0]
    energies = [cv2.Laplacian(x[..., 0], cv2.CV_32F)[mask > 0].var() for x in (result, image)]
    assert energies[0] / energies[1] < 0.2


def test_a_downscaled_crop_does_not_spread_the_fringe_into_the_hole(fill_frame):
    image = np.full_like(FRAME, (90, 130, 190))
    mask = draw_discs((480, 270, 200))
    stamped = np.where(draw_discs((480, 270, 202))[..., None] > 0, np.uint8([255, 140, 0]), image)
    assert cv2.absdiff(fill_frame(stamped, mask), image)[mask > 0].max() <= 8


def test_each_frame_of_a_batch_has_its_own_crop():
    images, masks = np.stack([FRAME[:200, :600], FRAME[300:500, 300:900]]), np.zeros((2, 200, 600), np.uint8)
    masks[0, 20:50, 20:60], masks[1, 40:180, 250:580] = 1, 1
    results, single = (make_runner(InputShape(count, 200, 600), 2, False) for count in (2, 1))
    for result, image, mask in zip(results(images, masks), images, masks, strict=True):
        assert_filled(result, image, mask)
        assert cv2.absdiff(result, single(image[None], mask[None])[0]).max() <= 1


def test_an_exported_frame_graph_verifies_and_fills(tmp_path, scene):
    path = tmp_path / "frame.onnx"
    assert_cli_success("export", "scene", "-o", path, "--frame", "480x270", "--tiles", 2, "--precision", "fp16")
    session = onnxruntime.InferenceSession(path)
    assert [(x.name, x.shape) for x in (*session.get_inputs(), *session.get_outputs())] == [
        (name, [1, 270, 480, count]) for name, count in (("image", 3), ("mask", 1), ("output", 3))
    ]
    image = FRAME[::2, ::2]
    with Inpainter(path, "cpu") as inpaint:
        assert_filled(result := inpaint(image, mask := make_box_mask(image)), image, mask)
        assert compute_psnr(result, scene(image, mask)) > 30
        with pytest.raises(InputError, match="frame graph for 1x270x480"):
            inpaint(FRAME, make_box_mask(FRAME))
        with pytest.raises(InputError, match="--no-texture"):
            inpaint(image, mask, texture=False)
    assert "multiply-adds" in assert_cli_success("bench", path, "--runs", 1, "--backend", "cpu").out


def test_the_1080p_frame_graph_is_small_and_builds_in_fp16_without_warnings(tmp_path):
    graph = compile_frame_graph(read_shipped_graph("scene", "fp16"), FrameOptions(shape := InputShape(1, 1080, 1920)))
    cost = measure_cost(graph, read_info(graph).make_zero_inputs(shape))
    assert cost.nodes < 1200 and 200 < cost.other_mb < 300 and 20 < cost.giga_multiply_adds < 25
    pytest.importorskip("tensorrt_rtx")
    (tmp_path / "frame.onnx").write_bytes(graph)
    built = assert_cli_success("build", tmp_path / "frame.onnx", "-o", tmp_path / "frame.engine", "--target", "sm86")
    assert "fp16 engine" in built.out and not built.err


def test_scattered_holes_are_filled_nearly_as_the_library_fills_them(scene):
    frame, run = cv2.resize(FRAME, (1920, 1080), interpolation=cv2.INTER_CUBIC), make_runner(InputShape(1, 1080, 1920))
    for name, mask in make_overlay_masks().items():
        fills = run(frame[None], mask[None])[0], scene(frame, mask), cv2.inpaint(frame, mask, 3, cv2.INPAINT_TELEA)
        graph, library, telea = (compute_psnr(fill[mask > 0], frame[mask > 0]) for fill in fills)
        assert graph > max(library - 1.5, telea), (name, graph, library, telea)


@pytest.mark.parametrize("size", [(5, 3), (301, 203)])
def test_odd_frame_sizes_agree_in_both_cpu_backends(size):
    image = cv2.resize(FRAME, size)
    mask = make_box_mask(image, 0.7, 0.7, 1, 1)
    runners = (make_runner(InputShape(1, *mask.shape), 1, False, backend) for backend in ("opencv", "cpu"))
    actual, expected = (run(image[None], mask[None])[0] for run in runners)
    assert_filled(actual, image, mask)
    assert compute_psnr(actual, expected) > 50


@pytest.mark.parametrize("model", ["scene", "scene-edge"])
def test_a_fixed_mask_graph_gives_the_librarys_picture_and_builds(tmp_path, model):
    image, path = cv2.resize(FRAME, (640, 360)), tmp_path / "fixed.onnx"
    mask = make_box_mask(image, 0.1, 0.55, 0.45, 0.95)
    mask[300:304, 40:44] = 255
    cv2.imwrite(tmp_path / "mask.png", mask)
    options = "--frame", "640x360", "--mask", tmp_path / "mask.png", "--precision", "fp16"
    assert_cli_success("export", model, "-o", path, *options)
    with Inpainter(path, "cpu") as fixed, Inpainter(model, "cpu") as library:
        assert list(fixed.model.main.info.inputs) == ["image"]
        assert_filled(result := fixed(image, None), image, mask)
        assert compute_psnr(result[mask > 0], library(image, mask)[mask > 0]) > 30
        overwritten = np.where(mask[..., None] > 0, 255 - image, image)
        assert np.array_equal(fixed.model.main(image=overwritten[None])["output"][0], result)
        with pytest.raises(InputError, match="another mask"):
            fixed(image, mask[::-1])
    if model == "scene" and pytest.importorskip("tensorrt_rtx"):
        assert not assert_cli_success("build", path, "-o", tmp_path / "fixed.engine", "--target", "sm86").err


def test_bad_frame_options_are_named(tmp_path):
    export, mask = ("export", "scene", "-o", tmp_path / "x.onnx"), samples.SCENES["coffee"][1]
    assert_cli_error("need --frame", *export, "--tiles", 2)
    assert_cli_error("--tiles is 17, but this model takes 1 to 16", *export, "--frame", "640x360", "--tiles", 17)
    assert_cli_error("takes no --tiles", *export, "--frame", "600x400", "--tiles", 2, "--mask", mask)
    assert_cli_error("640x360", *export, "--frame", "640x360", "--mask", mask)


@pytest.mark.parametrize("frame", ["1920", "0x10", "1920x1080x3", "99999x10"])
def test_bad_frame_sizes(tmp_path, frame):
    assert_cli_error("WIDTHxHEIGHT", "export", "scene", "-o", tmp_path / "x.onnx", "--frame", frame)


def test_only_scenes_have_frame_graphs(tmp_path):
    assert_cli_error("scene checkpoint", "export", "face", "-o", tmp_path / "face", "--frame", "640x360")
