"""Finding overlaid text. It is drawn in Pillow's own font, which the network was not trained on."""

import cv2
import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageFont

from inpaintrt import Inpainter, InputError, TextFinder, samples
from inpaintrt.backends.registry import open_session
from inpaintrt.io.decode import read_rgb
from inpaintrt.pipelines.text.segmentation import compute_logits
from tests.helpers import read_shipped_graph
from tests.video import render_sample_clip

FIRST, SECOND = "Turn left at the bridge.", "Is anybody there?"


@pytest.fixture(scope="module")
def finder():
    with TextFinder(backend="cpu") as finder:
        yield finder


def draw_text(image, text, opacity=1.0, shift=0.0, color="white", outline=True):
    """Return `image` with `text` near its bottom, and the pixels that the text touches."""
    layer, size = Image.new("RGBA", image.shape[1::-1]), max(len(image) // 16, 20)
    font, position = ImageFont.load_default(size), (image.shape[1] // 10, len(image) - 2 * size)
    ImageDraw.Draw(layer).text(position, text, color, font, stroke_width=size // 12 * outline, stroke_fill="black")
    rgba = cv2.warpAffine(np.float32(layer), np.array([[1.0, 0, shift], [0, 1, 0]]), layer.size)
    alpha = rgba[..., 3:] / 255 * opacity
    return (image + alpha * (rgba[..., :3] - image)).round().astype(np.uint8), alpha[..., 0] > 0.2 * opacity


def make_pan(frame_count):
    return list(render_sample_clip([(1.5 * index, 0) for index in range(frame_count)], size=(320, 120)))


def assert_matches(mask, expected, outline_width=0):
    """The mask covers the text, and lies within a few pixels of it and of an outline of `outline_width`."""
    radius = max(len(mask) // 130, 3) + outline_width
    near = cv2.dilate(expected.view(np.uint8), np.ones((2 * radius + 1,) * 2))
    assert mask[expected].mean() > 0.99 * 255
    assert np.count_nonzero(mask[near == 0]) < 0.03 * expected.sum()


@pytest.mark.parametrize(("name", "scale"), [("coffee", 1), ("cat", 1), ("rocket", 5.003)])
@pytest.mark.parametrize("style", [{}, {"text": "'07 12 24", "color": (255, 140, 20), "outline": False}])
def test_the_mask_follows_the_strokes(finder, name, scale, style):
    photo = cv2.resize(read_rgb(samples.SCENES[name][0]), None, None, scale, scale)
    if style:
        photo = photo // 2
    image, expected = draw_text(photo, **{"text": FIRST} | style)
    assert_matches(finder(image), expected, len(image) // 130 if style else 0)  # a dark photo could hide an outline
    assert not finder(photo).any()


@pytest.mark.parametrize(
    "convert", [Image.fromarray, lambda x: x * np.uint16(257), lambda x: np.dstack([x, x[..., 0]])]
)
def test_the_mask_does_not_depend_on_the_pixel_layout(finder, convert):
    image, _ = draw_text(make_pan(1)[0], FIRST)
    assert finder(image).any() and np.array_equal(finder(convert(image)), finder(image))


def test_only_the_region_is_marked(finder):
    image, expected = draw_text(make_pan(1)[0], FIRST)
    mask = finder(image, (150, 40, 1000, 1000))
    assert not mask[:, :150].any() and mask[:, 150:][expected[:, 150:]].mean() > 250
    assert not finder(image, (0, 0, 320, 60)).any()
    with pytest.raises(InputError, match="`region=400,0,500,50` has no pixel"):
        finder(image, (400, 0, 500, 50))


@pytest.mark.parametrize("shape", [(1, 1, 3), (3, 5000), (601, 601, 2)])
def test_any_size_is_searched(finder, shape):
    assert np.array_equal(finder(np.zeros(shape, np.uint8)), np.zeros(shape[:2]))


def test_tiles_give_the_mask_of_the_whole_image(finder):
    image, _ = draw_text(read_rgb(samples.SCENES["coffee"][0]), FIRST)
    session = open_session(read_shipped_graph("text"), "cpu", axes={"H": 256, "W": 256})
    tiled, whole = compute_logits(session, image) > 0, compute_logits(finder.model.main, image) > 0
    assert (tiled != whole).sum() < 0.02 * whole.sum()


def test_a_subtitle_has_one_mask_from_its_first_frame_to_its_last(finder):
    texts = [""] * 3 + [FIRST] * 24 + [SECOND] * 13 + [""] * 5 + [FIRST] * 3
    frames, expected = zip(*map(draw_text, make_pan(len(texts)), texts), strict=True)
    masks = list(finder.find_in_frames(frames))
    assert [mask.any() for mask in masks] == [bool(text) for text in texts]
    for index in (3, 26, 27, 39, 45):
        assert_matches(masks[index], expected[index])
    assert all(np.array_equal(mask, masks[3]) for mask in masks[3:27])


def test_fades_are_masked(finder):
    opacities = np.interp(range(44), (4, 12, 26, 34), (0, 1, 1, 0))
    frames = [draw_text(frame, FIRST, x)[0] for frame, x in zip(make_pan(44), opacities, strict=True)]
    masks, expected = list(finder.find_in_frames(frames)), draw_text(frames[0], FIRST)[1]
    assert [mask.any() for mask in masks] == list(opacities > 0)
    assert all(mask[expected].mean() > 250 for mask in masks[5:34])


def test_a_counter_is_masked_in_every_frame(finder):
    frames, expected = zip(*(draw_text(x, f"12:07:{17 + index}") for index, x in enumerate(make_pan(20))), strict=True)
    assert all(mask[x].mean() > 250 for mask, x in zip(finder.find_in_frames(frames), expected, strict=True))


@pytest.mark.parametrize("speed", [0.15, 0.5, 1.5, 4])
def test_lettering_that_moves_with_the_scene_stays(finder, speed):
    scene = render_sample_clip([(-speed * index, 0) for index in range(14)], size=(320, 120))
    frames = [draw_text(frame, SECOND, shift=speed * index)[0] for index, frame in enumerate(scene)]
    assert finder(frames[0]).any() and not np.any(list(finder.find_in_frames(frames)))


def test_a_long_video_is_read_lazily_and_the_network_runs_on_few_frames(finder, monkeypatch):
    frame, calls, find_blocks = draw_text(make_pan(1)[0], FIRST)[0], [], finder._find_blocks
    monkeypatch.setattr(finder, "_find_blocks", lambda rgb: calls.append(1) or find_blocks(rgb))
    frames = iter([frame] * 100)
    assert all(mask.any() for _, mask in zip(range(64), finder.find_in_frames(frames), strict=False))
    assert (len(list(frames)), len(calls)) == (100 - 64 - TextFinder.LOOKAHEAD, 10)


def test_short_and_inconsistent_videos(finder):
    frame = draw_text(make_pan(1)[0], FIRST)[0]
    assert list(finder.find_in_frames([])) == []
    assert np.array_equal(list(finder.find_in_frames([frame])), [finder(frame)])
    with pytest.raises(InputError, match="the first was"):
        list(finder.find_in_frames([frame, frame[1:]]))


def test_a_model_of_the_other_kind_is_refused():
    with pytest.raises(InputError, match="not a text model"):
        TextFinder("scene-edge", "cpu")
    with pytest.raises(InputError, match="TextFinder"):
        Inpainter("text", "cpu")
