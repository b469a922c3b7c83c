"""`VideoInpainter` on arrays."""

import gc
import subprocess
import sys
import tracemalloc
from unittest import mock

import cv2
import numpy as np
import pytest

from inpaintrt import InputError, VideoInpainter
from inpaintrt.backends.onnxruntime import CpuSession
from inpaintrt.pipelines.scene.tiles import ScenePipeline
from tests.helpers import assert_filled, compute_psnr
from tests.video import make_logo_mask, render_sample_clip

MASK = make_logo_mask()
HOLE = MASK > 0


@pytest.fixture
def scene(scene_edge):
    return scene_edge


@pytest.fixture
def video(scene):
    return VideoInpainter(scene)


def make_pan(frame_count=18, speed=2.6, name="coffee"):
    return render_sample_clip([(speed * index, 0.2 * speed * index) for index in range(frame_count)], name)


def fill_last(video, frames, mask=MASK):
    return [video(frame, mask) for frame in frames][-1]


def measure_gain(scene, result, frame, mask=MASK):
    """The hole's PSNR over that of a fill of this frame alone."""
    return compute_psnr(result[mask > 0], frame[mask > 0]) - compute_psnr(scene(frame, mask)[mask > 0], frame[mask > 0])


@pytest.mark.parametrize(("frame_count", "speed"), [(18, 2.6), (18, -2.6), (6, 17)])
def test_a_pan_restores_the_background(video, scene, frame_count, speed):
    frames = make_pan(frame_count, speed)
    assert_filled(result := fill_last(video, frames), frames[-1], MASK)
    assert measure_gain(scene, result, frames[-1]) > 8


def test_subpixel_drift_accumulates_no_blur(video):
    frames = make_pan(120, 0.3, "cat")
    result = fill_last(video, frames)
    energy, expected = (cv2.Laplacian(x, cv2.CV_32F)[HOLE].std() for x in (result, frames[-1]))
    assert energy > 0.7 * expected
    assert compute_psnr(result[HOLE], frames[-1][HOLE]) > 32


def test_exposure_is_matched(video, scene):
    frames = [(frame * 0.97**index).astype(np.uint8) for index, frame in enumerate(make_pan())]
    assert measure_gain(scene, fill_last(video, frames), frames[-1]) > 8


def test_a_moving_object_and_a_new_hole_get_the_earlier_background(video):
    (frame,) = make_pan(1)
    assert np.array_equal(video(frame, np.zeros_like(MASK)), frame)
    for left in range(0, 180, 20):
        mask = make_logo_mask(left)
        assert cv2.absdiff(video(cv2.copyTo(255 - frame, mask, frame.copy()), mask), frame).max() <= 1


def test_distant_holes_follow_their_own_motion(video, scene):
    frames = [np.hstack(pair) for pair in zip(make_pan(), make_pan(speed=-2.6, name="cat"), strict=True)]
    result = fill_last(video, frames, np.hstack([MASK, MASK]))
    for mask in (np.hstack([MASK, MASK * 0]), np.hstack([MASK * 0, MASK])):
        assert measure_gain(scene, result, frames[-1], mask) > 6


def test_two_depth_layers_keep_their_own_motion(video):
    far, near = (render_sample_clip([(x * i, 0) for i in range(16)], name) for x, name in ((2, "cat"), (4.5, "coffee")))
    frames, mask = [np.vstack([a[:64], b[64:]]) for a, b in zip(far, near, strict=True)], make_logo_mask(81, 34, 24, 60)
    result = fill_last(video, frames, mask)
    for rows in (np.s_[34:46], np.s_[82:94]):
        assert compute_psnr(result[rows, 81:105], frames[-1][rows, 81:105]) > 35


def test_a_change_below_the_noise_level_is_followed(video):
    """Each frame differs from the previous one by at most one gray level."""
    waves = np.sin(np.arange(192) / 9)[None, :, None] * np.ones((128, 1, 3))
    frames = [(128 + waves * (15 - index)).round().astype(np.uint8) for index in range(31)]
    assert compute_psnr(fill_last(video, frames)[HOLE], frames[-1][HOLE]) > 38


def test_a_dark_object_that_enters_the_hole_leaves_no_darker_blotch(video):
    frames = [x // 4 + 150 for x in render_sample_clip([(0, 0)] * 16, "cat")]
    for index, frame in enumerate(frames):
        frame[40:85, 20 : 60 + 4 * index] = 50
        assert video(frame, MASK)[HOLE].min() > 35


def test_changing_subtitles_leave_no_ghost(video):
    for index, frame in enumerate(render_sample_clip([(1.3 * index, 0) for index in range(9)], size=(480, 128))):
        text = ("", "The first line of a wide subtitle", "And now other words follow it")[index // 3]
        letters = cv2.putText(np.zeros_like(frame[..., 0]), text, (20, 100), cv2.FONT_HERSHEY_SIMPLEX, 0.9, 255, 2)
        mask = cv2.dilate(letters, np.ones((3, 3))) > 0
        result = video(cv2.copyTo(np.full_like(frame, (0, 255, 0)), letters, frame.copy()), mask)
        assert not text or compute_psnr(result[mask], frame[mask]) > 33


def test_a_still_scene_is_synthesised_once_and_does_not_flicker(video):
    rng, (frame,) = np.random.default_rng(0), make_pan(1)
    frames = (frame + rng.normal(0, 2, (20, *frame.shape))).clip(0, 255).astype(np.uint8)
    with mock.patch.object(ScenePipeline, "fill", autospec=True, side_effect=ScenePipeline.fill) as fill:
        changes = np.abs(np.diff(np.array([video(x, MASK) for x in frames], float), axis=0))
    assert fill.call_count == 1
    assert changes[:, HOLE].mean() < changes[:, ~HOLE].mean()


def test_the_objects_fringe_is_not_propagated(video):
    frames = make_pan(10)
    fringed = [cv2.copyTo(np.full_like(x, (0, 255, 0)), cv2.dilate(MASK, np.ones((5, 5))), x.copy()) for x in frames]
    result = fill_last(video, fringed)[HOLE].astype(int)
    assert (result[:, 1] - result[:, 0]).max() < 30


@pytest.mark.parametrize("keeps_surroundings", [False, True])
def test_nothing_survives_a_cut(video, scene, keeps_surroundings):
    before, (after,) = make_pan(), make_pan(1, name="cat")
    if keeps_surroundings:
        after[35:90, 65:130] = before[-1][35:90, 65:130]
    assert np.array_equal(fill_last(video, [*before, after]), scene(after, MASK))


def test_a_local_change_falls_back_to_the_network(video, scene):
    (frame,) = make_pan(1)
    video(frame, MASK * 0)
    covered = cv2.rectangle(frame.copy(), (72, 42), (122, 82), (150, 110, 110), -1)
    assert np.array_equal(video(covered, MASK), scene(covered, MASK))


def test_results_depend_on_neither_the_holes_content_nor_reused_buffers(video):
    frames = make_pan(5)
    expected = fill_last(video, frames)
    video.reset()
    frame_buffer, mask_buffer = np.empty_like(frames[0]), np.empty_like(HOLE)
    for frame in frames:
        frame_buffer[:], mask_buffer[:] = np.where(HOLE[..., None], 255, frame), HOLE
        result = (output := video(frame_buffer, mask_buffer)).copy()
        frame_buffer[:] = mask_buffer[:] = output[:] = 0
    assert np.array_equal(result, expected)


def test_lookahead_fills_the_first_frame_and_buffers_twice_its_length(video, scene):
    frames = make_pan(20, 6)
    pairs = iter([(frame, MASK) for frame in frames])
    results = video.fill_frames(pairs, lookahead=8)
    assert measure_gain(scene, next(results), frames[0]) > 8
    assert pairs.__length_hint__() == 4
    for result, frame in zip(results, frames[1:], strict=True):
        assert compute_psnr(result[HOLE], frame[HOLE]) > 28


def test_lookahead_draws_no_dark_seam_where_its_coverage_ends(video):
    frames = [x // 4 + 190 for x in render_sample_clip(np.random.default_rng(0).normal(0, 4, (12, 2)), "cat")]
    for result in video.fill_frames([(x, MASK) for x in frames], lookahead=12):
        assert result[HOLE].min() > 185


def test_lookahead_does_not_cross_a_cut(video, scene):
    frames = [*make_pan(1, name="cat"), *make_pan(8, 6)]
    assert np.array_equal(next(video.fill_frames([(x, MASK) for x in frames], lookahead=8)), scene(frames[0], MASK))


def test_layouts_sizes_and_holes_may_change_between_frames(video):
    rng, rgb = np.random.default_rng(0), make_pan(1)[0][:72, :96]
    for frame in (rgb[..., 1], rgb.astype(np.uint16) * 257, np.dstack([rgb, rgb[..., 0]]), rgb[:9, :7], rgb[:1], rgb):
        for step in range(4):
            mask = np.zeros(frame.shape[:2], np.uint8)
            for row, column in rng.integers(mask.shape, size=(step + 1, 2)):
                mask[row : row + len(mask) // 4 + 1, column : column + mask.shape[1] // 5] = 255
            result = video(frame, mask)
            assert (result.shape, result.dtype) == (frame.shape, frame.dtype)
            assert np.array_equal(result[mask == 0], frame[mask == 0])
            assert result[mask > 0].mean() > 0.3 * frame[mask > 0].mean()


def test_a_backend_that_compiles_per_shape_gets_one_window_for_a_growing_hole(monkeypatch):
    (frame,) = make_pan(1)
    with VideoInpainter("scene-edge", "cpu") as video:
        video(frame, MASK * 0)
        monkeypatch.setattr(CpuSession, "compiles_per_shape", True)
        for width in range(20, 60, 9):
            assert cv2.absdiff(video(frame, make_logo_mask(width=width)), frame).max() <= 1
        assert [key[0] for key in video._scene.sessions._sessions] == ["motion", "warp", "merge"]


def test_memory_does_not_grow(video):
    frames, sizes = make_pan(4), []
    tracemalloc.start()
    for _ in range(4):
        fill_last(video, frames + frames[::-1])
        gc.collect()
        sizes.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    assert sizes[-1] - sizes[1] < frames[0].nbytes


def test_bad_arguments_are_errors(video, face):
    with pytest.raises(InputError, match="must be a scene model"):
        VideoInpainter(face)
    with pytest.raises(InputError, match="aspect ratio"):
        video(make_pan(1)[0], MASK[:50])
    with pytest.raises(InputError, match="lookahead"):
        video.fill_frames([], lookahead=-1)


def test_the_library_and_the_command_line_do_not_import_pyav():
    subprocess.run([sys.executable, "-c", "import sys, inpaintrt.cli; sys.exit('av' in sys.modules)"], check=True)
