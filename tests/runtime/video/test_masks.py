"""The holes that mask videos, mask directories and trackers give."""

from pathlib import Path

import cv2
import numpy as np
import pytest

from inpaintrt import InputError
from inpaintrt.io.masks import find_hole
from tests.video import fill_with_mean, make_logo_mask, render_sample_clip, transcode, write_images, write_video

FRAMES = render_sample_clip([(0, 0)] * 5)
LOSSLESS = {"options": {"qp": "0"}, "color_range": 2}


def draw_masks(*colors):
    """Return masks of moving objects of `colors`. The first and the fourth are empty."""
    masks = np.zeros((5, *FRAMES[0].shape[:2], len(colors[0])), np.uint8)
    for frame_index in (1, 2, 4):
        for index, color in enumerate(colors):
            cv2.circle(masks[frame_index], (30 + 55 * index + 5 * frame_index, 40 + 20 * index), 17, color, -1)
    return list(masks)


def read_holes(masks):
    holes = []

    def record_holes(pairs):
        for pixels, hole_mask in pairs:
            holes.append(hole_mask.astype(np.uint8))
            yield from fill_with_mean([(pixels, hole_mask)])

    transcode(write_video("in.mkv", FRAMES, "ffv1"), "out.mkv", masks, record_holes, lossless=True)
    return holes


@pytest.mark.parametrize(
    ("name", "colors", "codec", "pix_fmt", "tags"),
    [
        ("compressed.mp4", [(255,) * 3], "libx264", "yuv420p", {"options": {"crf": "30"}}),
        ("dark_label.mp4", [(255, 128, 0), (44, 110, 44)], "libx264", "yuv420p", {"options": {"crf": "15"}}),
        ("residues.mp4", [(255,) * 3], "mpeg4", "yuv420p", {}),
        ("untagged.mp4", [(1,) * 3], "libx264", "gray", {"options": {"qp": "0"}}),
        ("zero_one.mp4", [(1,) * 3], "libx264", "gray", LOSSLESS),
        ("ids.mp4", [(1,) * 3, (2,) * 3, (255,) * 3], "libx264", "gray", LOSSLESS),
        ("ids.mkv", [(1,) * 3, (15,) * 3], "ffv1", "gray", {"color_range": 2}),
        ("black_strokes.webm", [(0, 0, 0, 255)], "libvpx-vp9", "yuva420p", {}),
        ("red_strokes.mov", [(200, 0, 0, 255)], "prores_ks", "yuva444p10le", {}),
        ("directory", [(1,) * 3, (2,) * 3], None, None, {}),
    ],
)
def test_a_mask_sequence_gives_the_holes_of_its_single_masks(name, colors, codec, pix_fmt, tags):
    masks = draw_masks(*colors)
    path = write_video(name, masks, codec, pix_fmt, **tags) if codec else write_images(Path(name), masks)
    tolerance = np.ones((5, 5), np.uint8)  # for the edges of a compressed mask
    for hole_mask, mask in zip(read_holes(path), masks, strict=True):
        expected = find_hole(mask, FRAMES[0])
        assert np.array_equal(expected, mask.any(2))
        assert (cv2.erode(expected, tolerance) <= hole_mask).all()
        assert (hole_mask <= cv2.dilate(expected, tolerance)).all()


@pytest.mark.parametrize("kind", ["video", "directory"])
def test_masks_without_any_hole_are_an_error(kind):
    masks = draw_masks((0, 0, 0))
    with pytest.raises(InputError, match="marks no hole in any frame"):
        read_holes(write_video("masks.mp4", masks) if kind == "video" else write_images(Path("masks"), masks))
    assert not Path("out.mkv").exists()


def test_the_frames_in_which_tracking_found_nothing_are_reported(log_messages):
    masks = iter([make_logo_mask() * is_found for is_found in (1, 0, 0, 1, 0)])
    assert [x.any() for x in read_holes(lambda _: next(masks))] == [True, False, False, True, False]
    expected = [f"tracking found nothing in {x}" for x in ("frames 1 to 2", "frame 4")]
    assert log_messages == expected
