"""Which of the network's matches `Selector.create_tracker` accepts. The network is a double that replays masks."""

from unittest import mock

import cv2
import numpy as np
import pytest

from inpaintrt import Selector, VideoInpainter
from inpaintrt.io.masks import dilate_hole
from tests.video import make_logo_mask, render_sample_clip

SIZE = 256, 256  # of the logits
FIRST_SHOT, SECOND_SHOT = (render_sample_clip([(0, 0)], name, SIZE)[0] for name in ("rocket", "coffee"))
OBJECT, MOVED_OBJECT = (make_logo_mask(left, 100, 40, 40, SIZE) for left in (30, 150))
NOTHING, MOST_OF_FRAME = OBJECT * 0, make_logo_mask(0, 0, 256, 200, SIZE)


def draw_object(shot, mask, color=(30, 220, 40)):
    return cv2.copyTo(np.full_like(shot, color), mask, shot.copy())


def to_logits(mask):
    return np.where(mask, 9, -9).astype(np.float32)[None]


def mock_tracker(monkeypatch, matches):
    tracker = mock.Mock(side_effect=map(to_logits, matches))
    network = mock.Mock(**{"create_tracker.return_value": tracker})
    network.decode_masks.return_value = to_logits(OBJECT).repeat(3, 0), np.ones(3)
    monkeypatch.setattr("inpaintrt.selector.open_network", lambda device: network)
    return tracker


def test_an_object_that_exceeds_its_tracked_outline_leaves_no_specks(scene_edge, monkeypatch):
    matches = [np.roll(OBJECT, 25 * index, 1) for index in range(4)]
    mock_tracker(monkeypatch, matches)
    track, video = Selector().create_tracker(points=[(50, 120)]), VideoInpainter(scene_edge)
    for match in matches:
        mask = track(frame := draw_object(FIRST_SHOT, dilate_hole(match // 255, 8)))
        assert not mask[dilate_hole(match // 255, 10) == 0].any()
        result = video(frame, mask).astype(int)
        assert (result[..., 1] - result[..., 2]).max() < 100  # the object's is 180


@pytest.mark.parametrize(
    "steps",  # after the first frame: the frame, the network's match, and whether it becomes a hole
    [
        pytest.param([(SECOND_SHOT, MOST_OF_FRAME, False), (SECOND_SHOT, MOST_OF_FRAME, False)], id="cut"),
        pytest.param([(SECOND_SHOT, OBJECT, False), (draw_object(FIRST_SHOT, OBJECT), OBJECT, True)], id="cutaway"),
        pytest.param([(draw_object(SECOND_SHOT, MOVED_OBJECT), MOVED_OBJECT, True)], id="same object after a cut"),
        pytest.param([(FIRST_SHOT, NOTHING, False), (FIRST_SHOT, OBJECT, False)], id="exit"),
        pytest.param([(FIRST_SHOT, MOST_OF_FRAME, False)], id="exit with a match of the background"),
        pytest.param([(draw_object(FIRST_SHOT, OBJECT) // 2, OBJECT, True)], id="change of exposure"),
    ],
)
def test_a_match_that_is_not_the_object_gives_no_hole(steps, monkeypatch):
    steps = [(draw_object(FIRST_SHOT, OBJECT), OBJECT, True), *steps]
    tracker = mock_tracker(monkeypatch, [match for _, match, _ in steps])
    track = Selector().create_tracker(points=[(50, 120)])
    for frame, match, is_hole in steps:
        tracker.discard_match.reset_mock()
        mask = track(frame)
        assert mask[match > 0].all() if is_hole else not mask.any()
        assert tracker.discard_match.called == (match.any() and not is_hole)
