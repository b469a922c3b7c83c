"""Stream graphs and NV12 graphs: exported, verified, built, and run without the library's pipeline."""

import cv2
import numpy as np
import onnx
import pytest

from inpaintrt import Inpainter, InputError, VideoInpainter
from inpaintrt.artifacts.bundles import list_graphs
from inpaintrt.artifacts.metadata import InputShape, read_graph_bytes, read_info
from inpaintrt.artifacts.stages import locate_stage
from inpaintrt.backends.registry import open_session
from inpaintrt.packaging.nv12 import encode_nv12
from inpaintrt_export.exporter import FrameOptions, compile_frame_graph
from tests.helpers import assert_cli_error, assert_cli_success, assert_filled, compute_psnr, run_cli
from tests.video import make_logo_mask, render_sample_clip

MASK = make_logo_mask()
HOLE = MASK > 0
PAN = render_sample_clip([(5.3 * index, 0.7 * index) for index in range(9)])
WIDE_SIZE = 384, 128  # a fixed mask's window is narrower
WIDE_MASK = make_logo_mask(301, 51, 31, 21, WIDE_SIZE)  # its odd bounds split chroma samples


def compile_graph(size=(192, 128), **options):
    (crop,) = list_graphs("scene-edge", "fp32")
    return compile_frame_graph(read_graph_bytes(crop), FrameOptions(InputShape(1, *size[::-1]), **options))


def run_stream(session, frames, mask=MASK):
    state, results = session.make_zero_inputs()["state"], []
    for frame in frames:
        outputs = session(image=frame[None], mask=mask[None, ..., None], state=state)
        state = outputs["next_state"]
        results.append(outputs["output"][0])
    return results


def mark_nv12_samples(mask):
    chroma = cv2.resize(mask, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA) == 255
    return np.vstack([mask > 0, chroma.repeat(2, 1)])


@pytest.fixture(scope="module")
def stream_path(tmp_path_factory):
    path = tmp_path_factory.mktemp("stream") / "stream.onnx"
    path.write_bytes(compile_graph(tile_count=1, video=True))
    return path


@pytest.fixture(scope="module")
def stream(stream_path):
    return Inpainter(stream_path, "cpu")


def test_the_graph_alone_restores_a_pan_and_restarts_at_a_cut(stream):
    after = render_sample_clip([(0, 0), (3, 1)], "cat")
    results = run_stream(stream.model.main, [np.where(HOLE[..., None], np.uint8(255), x) for x in (*PAN, *after)])
    assert_filled(results[8], PAN[8], MASK)
    assert compute_psnr(results[8][HOLE], PAN[8][HOLE]) > 35
    assert np.array_equal(results[9:], run_stream(stream.model.main, after))


def test_the_graph_matches_exposure_and_carries_no_fringe(stream):
    frames, fringe = (
        [(x * 0.95**index).astype(np.uint8) for index, x in enumerate(PAN)],
        cv2.dilate(MASK, np.ones((5, 5))),
    )
    result = run_stream(stream.model.main, [np.where(fringe[..., None], np.uint8([0, 255, 0]), x) for x in frames])[-1]
    assert compute_psnr(result[HOLE], frames[-1][HOLE]) > 30


def test_the_graph_keeps_the_background_of_a_moving_hole_and_passes_frames_without_one(stream):
    video = VideoInpainter(stream)
    assert np.array_equal(video(PAN[0], MASK * 0), PAN[0])
    for left in (0, 20, 170):
        mask = make_logo_mask(left)
        assert cv2.absdiff(video(cv2.copyTo(255 - PAN[0], mask, PAN[0].copy()), mask), PAN[0]).max() <= 1
    with pytest.raises(InputError, match="use VideoInpainter"):
        stream(PAN[0], MASK)


def test_a_still_scene_keeps_its_fill_at_a_size_that_is_no_multiple_of_the_cells():
    motion, warp, merge = (open_session(locate_stage(name), "cpu") for name in ("motion", "warp", "merge"))
    size, rng = (89, 73), np.random.default_rng(0)
    (still,), mask = render_sample_clip([(0, 0)], "cat", size), make_logo_mask(45, 35, size=size)
    state = np.zeros((1, 4, *mask.shape), np.float32)
    for index in range(60):
        image = (still + rng.normal(0.5, 1, still.shape)).clip(0, 255).astype(np.uint8)[None]
        inputs = {"image": image, "mask": mask[None, ..., None], "state": state}
        warped = warp(**inputs, **motion(**inputs))
        outputs = merge(**inputs, **warped, fill=image)  # the fill is exact
        state = outputs["next_state"]
        assert warped["fill_weight"].any() == (index == 0)
    assert compute_psnr(outputs["output"][0][mask > 0], still[mask > 0]) > 43


def test_verify_finds_a_state_that_is_not_carried(stream_path, tmp_path):
    model = onnx.load(stream_path)
    (node,) = (node for node in model.graph.node if "next_state" in node.output)
    node.output[0] = "unused"
    model.graph.node.append(onnx.helper.make_node("Identity", ["state"], ["next_state"]))
    onnx.save(model, tmp_path / "stateless.onnx")
    result = run_cli("verify", "scene-edge", tmp_path / "stateless.onnx", "--backend", "cpu")
    assert result.code == 1 and "the finished scene differs" in result.err and "frame 0" not in result.err


def test_an_nv12_stream_graph_with_a_fixed_mask_verifies_builds_and_restores_a_pan(tmp_path):
    cv2.imwrite(str(mask_path := tmp_path / "mask.png"), WIDE_MASK)
    flags = "--frame", "384x128", "--video", "--mask", mask_path, "--pixel-format", "nv12", "--precision", "fp16"
    assert_cli_success("export", "scene-edge", "-o", path := tmp_path / "stream.onnx", *flags)
    info = read_info(path)
    assert (list(info.inputs), info.pixel_format) == (["image", "state"], "nv12")
    assert info.inputs["image"][1] == [1, 192, 384] and info.inputs["state"][1][3] < 384

    frames = [encode_nv12(x) for x in render_sample_clip([(8 * index, 0) for index in range(6)], size=WIDE_SIZE)]
    hole = mark_nv12_samples(WIDE_MASK)
    result = run_stream(open_session(path, "cpu"), [np.where(hole, np.uint8(255), frame) for frame in frames])[-1]
    assert np.array_equal(result[~hole], frames[-1][~hole])
    assert compute_psnr(result[hole], frames[-1][hole]) > 35

    pytest.importorskip("tensorrt_rtx")
    built = assert_cli_success("build", path, "-o", tmp_path / "stream.engine", "--target", "sm75")
    assert "fp16 engine" in built.out and not built.err


def test_a_fixed_mask_streams_rgb_in_opencv():
    session = open_session(compile_graph(WIDE_SIZE, mask=WIDE_MASK, video=True), "opencv")
    frames = render_sample_clip([(17.4 * index, index) for index in range(3)], size=WIDE_SIZE)
    assert_filled(result := run_stream(session, frames)[-1], frames[-1], WIDE_MASK)
    assert compute_psnr(result[WIDE_MASK > 0], frames[-1][WIDE_MASK > 0]) > 35


def test_nv12_frames_keep_every_known_sample_and_any_flat_color():
    graph, hole = compile_graph(tile_count=1, pixel_format="nv12"), mark_nv12_samples(MASK)
    red = encode_nv12(np.full_like(PAN[0], (250, 10, 40)))
    full_range_white = np.vstack([MASK | 255, MASK[:64] * 0 + 128])
    for session in (open_session(graph, backend) for backend in ("cpu", "opencv")):
        for frame, min_psnr in ((red, 48), (full_range_white, 48), (encode_nv12(PAN[0]), 20)):
            (result,) = session(image=np.where(hole, np.uint8(7), frame)[None], mask=MASK[None, ..., None])["output"]
            assert np.array_equal(result[~hole], frame[~hole])
            assert compute_psnr(result[hole], frame[hole]) > min_psnr


def test_an_nv12_frame_graph_verifies_builds_and_fills_as_the_rgb_graph_does(tmp_path):
    size = 326, 138  # its last blocks are partial, and its tile is downscaled
    flags = "--frame", "326x138", "--tiles", 1, "--pixel-format", "nv12", "--precision", "fp16"
    assert_cli_success("export", "scene-edge", "-o", path := tmp_path / "frame.onnx", *flags)
    (frame,) = render_sample_clip([(0, 0)], size=size)
    mask = make_logo_mask(281, 101, 45, 37, size) | make_logo_mask(10, 30, 280, 7, size)
    inputs, hole = {"mask": mask[None, ..., None]}, mark_nv12_samples(mask)
    (rgb,) = open_session(compile_graph(size, tile_count=1), "cpu")(image=frame[None], **inputs)["output"]
    nv12 = encode_nv12(frame)
    (result,) = open_session(path, "cpu")(image=np.where(hole, np.uint8(255), nv12)[None], **inputs)["output"]
    assert np.array_equal(result[~hole], nv12[~hole])
    assert compute_psnr(result[hole], encode_nv12(rgb)[hole]) > 30

    pytest.importorskip("tensorrt_rtx")
    built = assert_cli_success("build", path, "-o", tmp_path / "frame.engine", "--target", "sm75")
    assert "fp16 engine" in built.out and not built.err


def test_nv12_frames_of_a_batch_are_filled_independently():
    (crop,) = list_graphs("scene-edge", "fp32")
    session = open_session(compile_frame_graph(crop, FrameOptions(InputShape(2, 128, 192), pixel_format="nv12")), "cpu")
    images, masks = np.stack([encode_nv12(PAN[0]), encode_nv12(~PAN[8])]), np.stack([MASK, MASK[::-1, ::-1]])[..., None]
    forward, backward = (session(image=images[::x], mask=masks[::x])["output"][::x] for x in (1, -1))
    assert np.abs(forward.astype(int) - backward).max() <= 1 < np.abs(forward.astype(int) - images).max()


def test_video_and_nv12_need_a_suitable_frame_size(tmp_path):
    arguments = "export", "scene-edge", "-o", tmp_path / "x.onnx"
    assert_cli_error("even width and height", *arguments, "--frame", "191x128", "--pixel-format", "nv12")
    assert_cli_error("need --frame", *arguments, "--video")
