"""`find_logo`."""

import cv2
import numpy as np
import pytest

from inpaintrt import InputError, find_logo, logo
from tests.overlays import LOGO_REGION, draw_logo_alpha, overlay_logo, render_pan
from tests.video import render_sample_clip

PAN, ALPHA = render_pan(), draw_logo_alpha()


def assert_matches_logo(mask, tolerance=4):
    """The mask covers the logo, and leaves the ring's centre and everything over `tolerance` pixels away."""
    assert mask.dtype == np.uint8 and set(np.unique(mask)) == {0, 255}
    assert mask[ALPHA > 32].all()
    distances = cv2.distanceTransform((ALPHA == 0).view(np.uint8), cv2.DIST_L2, 3)
    assert np.count_nonzero(mask[distances > tolerance]) < 0.002 * mask.size and not mask[28, 139]


@pytest.mark.parametrize(("opacity", "color"), [(1, (255,) * 3), (0.5, (255,) * 3), (1, (0, 60, 255)), (0.6, (0,) * 3)])
def test_the_mask_follows_the_shape_with_its_interior(opacity, color):
    assert_matches_logo(find_logo(iter(overlay_logo(PAN, opacity, color))))


def test_black_frames_and_a_long_still_shot_do_not_hide_the_logo():
    assert_matches_logo(find_logo([np.zeros_like(PAN[0])] * 8 + overlay_logo(PAN + PAN[-1:] * 60)))


def test_gray_and_16_bit_frames_are_searched():
    assert_matches_logo(find_logo(cv2.cvtColor(x, cv2.COLOR_RGB2GRAY) * np.uint16(257) for x in overlay_logo(PAN)))


def test_large_frames_give_a_mask_of_their_size(monkeypatch):
    monkeypatch.setattr(logo, "_MAX_PIXELS", ALPHA.size)
    frames = (cv2.resize(frame, None, fx=2, fy=2) for frame in overlay_logo(PAN))
    assert_matches_logo(find_logo(frames, np.multiply(LOGO_REGION, 2))[::2, ::2])


def add_letterbox(frame):
    return cv2.copyMakeBorder(frame[4:-20], 4, 20, 0, 0, cv2.BORDER_CONSTANT)


def add_horizon(frame):
    return np.vstack([frame[:80], frame[80:] // 3])


@pytest.mark.parametrize("add_lines", [add_letterbox, add_horizon])
def test_static_lines_are_not_logos(add_lines):
    frames = list(map(add_lines, PAN))
    assert_matches_logo(find_logo(overlay_logo(frames)))
    with pytest.raises(InputError, match="no logo was found"):
        find_logo(frames)


def test_a_region_excludes_other_logos():
    frames = [np.vstack([frame, frame]) for frame in overlay_logo(PAN)]
    assert_matches_logo(find_logo(frames)[128:])
    mask = find_logo(frames, (0, 0, 1000, 128))
    assert_matches_logo(mask[:128])
    assert not mask[128:].any()


@pytest.mark.parametrize("name", ["coffee", "rocket", "cat"])
@pytest.mark.parametrize("opacity", [1, 0.3])
def test_a_still_camera_needs_a_region_and_the_logo_is_then_covered(name, opacity):
    frames = overlay_logo(render_pan(3, (0, 0), name), opacity)
    for region in (None, (0, 0, 192, 64)):
        with pytest.raises(InputError, match="give a `region` that closely surrounds the logo"):
            find_logo(frames, region)
    mask, (left, top, right, bottom) = find_logo(frames, LOGO_REGION), LOGO_REGION
    assert mask[ALPHA > 128].all()
    assert np.count_nonzero(mask) == np.count_nonzero(mask[top:bottom, left:right])


def test_the_edges_of_a_scene_that_only_vibrates_are_not_taken_for_part_of_the_logo():
    """As from a camera in a car, the exposure changes too, so that no pixel is constant."""
    frames = render_sample_clip(np.random.default_rng(0).normal(0, 0.7, (16, 2)))
    frames = [cv2.convertScaleAbs(cv2.blur(frame, (3, 3)), beta=index % 2 * 16) for index, frame in enumerate(frames)]
    with pytest.raises(InputError, match="moves too little"):
        find_logo(overlay_logo(frames))


@pytest.mark.parametrize(
    ("frames", "region", "cause"),
    [
        ([], None, "no frame"),
        ([PAN[0], PAN[1][:64]], None, "change from 192x128 to 192x64"),
        ([PAN[0] / 255], None, "must be uint8 or uint16"),
        ([np.zeros((1, 1), np.uint8)], None, "no logo was found"),
        (PAN, (1, 2, 3), "`region` must be the numbers"),
        (PAN, (9, 2, 3, 8), "X0 < X1"),
        (PAN, (200, 0, 300, 50), "no pixel in the 192x128 image"),
    ],
)
def test_invalid_input_names_its_cause(frames, region, cause):
    with pytest.raises(InputError, match=cause):
        find_logo(frames, region)
