import io
import re

import cv2
import numpy as np
import pytest
from PIL import Image

from inpaintrt import InputError
from inpaintrt.io.decode import decode_photo
from inpaintrt.io.masks import find_hole

HOLE = cv2.circle(np.zeros((120, 160), np.uint8), (70, 50), 30, 1, -1)


def encode_and_decode(array, file_format="PNG", mode=None, **options):
    image, file = Image.fromarray(array), io.BytesIO()
    (image.convert(mode) if mode else image).save(file, file_format, **options)
    return decode_photo(file.getvalue(), "mask").pixels


def paint_hole(*colour):
    return HOLE[..., None] * np.array(colour, np.uint8)


FORMS = {
    "0/255": lambda photo: HOLE * 255,
    "0/1": lambda photo: encode_and_decode(HOLE),
    "boolean": lambda photo: HOLE > 0,
    "float": lambda photo: HOLE.astype(np.float32),
    "int64": lambda photo: HOLE.astype(np.int64),
    "1-bit": lambda photo: encode_and_decode(HOLE > 0),
    "16-bit": lambda photo: encode_and_decode(HOLE.astype(np.uint16) * 65535),
    "RGB": lambda photo: encode_and_decode(paint_hole(255, 255, 255)),
    "opaque RGBA": lambda photo: encode_and_decode(HOLE * 255, mode="RGBA"),
    "palette": lambda photo: encode_and_decode(paint_hole(255, 255, 255), mode="P"),
    "JPEG": lambda photo: encode_and_decode(HOLE * 255, "JPEG", quality=60),
    "background 1": lambda photo: HOLE * 254 + 1,
    "red": lambda photo: encode_and_decode(paint_hole(255, 0, 0)),
    "dark blue": lambda photo: encode_and_decode(paint_hole(0, 0, 90)),
    "black strokes": lambda photo: encode_and_decode(paint_hole(0, 0, 0, 255)),
    "faint strokes": lambda photo: encode_and_decode(paint_hole(255, 200, 0, 100)),
    "erased copy": lambda photo: encode_and_decode(np.dstack([photo, 255 - HOLE * 255])),
    "id 15": lambda photo: HOLE * 15,
    "id 300": lambda photo: HOLE.astype(np.int32) * 300,
    "float 0/255": lambda photo: HOLE * 255.0,
    "float above 1": lambda photo: HOLE * np.float32(1.0000002),
    "Pillow boolean": lambda photo: np.asarray(Image.fromarray(HOLE > 0)),
    "boolean RGB": lambda photo: paint_hole(1, 1, 1) > 0,
    "one channel": lambda photo: paint_hole(255),
    "strided": lambda photo: paint_hole(255, 0)[..., 0],
    "noisy background": lambda photo: np.maximum(
        HOLE * 255, np.random.default_rng(0).integers(0, 4, HOLE.shape, np.uint8)
    ),
    "JPEG on grey": lambda photo: encode_and_decode(HOLE * 215 + 40, "JPEG", quality=75),
    **{f"JPEG {q}": lambda photo, q=q: encode_and_decode(HOLE * 255, "JPEG", quality=q) for q in (40, 90, 98, 100)},
    "twice the size": lambda photo: np.kron(HOLE, np.ones((2, 2), np.uint8)) * 255,
}


@pytest.mark.parametrize("form", FORMS)
def test_every_encoding_gives_the_same_hole(photo, form):
    assert np.array_equal(find_hole(FORMS[form](photo), photo), HOLE)


@pytest.mark.parametrize("mask", [cv2.GaussianBlur(HOLE * 255, (0, 0), 1), HOLE[::2, ::2] * 255])
def test_soft_and_small_masks_give_the_visible_hole(photo, mask):
    assert ((find_hole(mask, photo) != 0) != HOLE).sum() < 0.05 * HOLE.sum()


def test_inverted_mask_needs_the_hole_parameter(photo):
    small = cv2.erode(HOLE, np.ones((25, 25)))
    with pytest.raises(InputError, match=r"inverted.*`hole="):
        find_hole(255 - small * 255, photo)
    assert np.array_equal(find_hole(255 - small * 255, photo, "black"), small)
    assert np.array_equal(find_hole(255 - small * 255, photo, "white"), 1 - small)


@pytest.mark.parametrize(
    ("mask", "cause"),
    [(HOLE * 0 + 255, "all hole"), (HOLE[:, :100], "100x120 but the photo is 160x120"), (HOLE * np.nan, "non-finite")],
)
def test_invalid_masks_are_rejected(photo, mask, cause):
    with pytest.raises(InputError, match=cause):
        find_hole(mask, photo, "white")


def test_grow_is_round(photo):
    dot = np.zeros_like(HOLE)
    dot[50, 70] = 1
    rows, columns = np.indices(dot.shape)
    assert np.array_equal(find_hole(dot, photo, grow=10), np.hypot(rows - 50, columns - 70) <= 10)


@pytest.mark.parametrize("sigma", [2, 8, 30, 150])
@pytest.mark.parametrize("peak", [1.0, 1.0000002, 255])
def test_blurred_mask_is_cut_at_half_its_contrast(sigma, peak):
    rows, columns = np.indices((max(sigma * 8, 120),) * 2, np.float32)
    distance = np.hypot(rows - rows.mean(), columns - columns.mean()) - len(rows) / 4
    mask = 1 / (1 + np.exp(distance * 1.7 / sigma))
    mask = mask / mask.max() * np.float32(peak)
    hole = find_hole(mask, np.zeros(mask.shape, np.uint8))
    assert hole[mask > 0.52 * peak].all() and not hole[mask < 0.48 * peak].any()


def test_float_mask_may_overshoot_after_resampling(photo):
    mask = cv2.resize(HOLE[::2, ::2].astype(np.float32), (160, 120), interpolation=cv2.INTER_CUBIC)
    assert mask.min() < 0 and mask.max() > 1
    assert (find_hole(mask, photo) != (mask > 0.5)).sum() < 20


def draw_labels(values, gap=10, height=40, dtype=np.uint8):
    mask = np.zeros((120, 160, *np.shape(values[0])), dtype)
    width = 140 // len(values)
    for index, value in enumerate(values):
        mask[37 : 37 + height, 10 + width * index : 10 + width * (index + 1) - gap] = value
    return mask


@pytest.mark.parametrize(
    "mask",
    [
        draw_labels([1, 2]),
        draw_labels([1, 2], gap=0),
        draw_labels([1, 2, 255]),
        draw_labels([1, 255], height=1),
        draw_labels([60, 255], height=1),
        draw_labels(range(1, 29), gap=0),
        draw_labels([1, 2, 3], dtype=np.float32),
        draw_labels([1, 2, 26001], dtype=np.uint16),
        draw_labels([7, 1000], dtype=np.int64),
        draw_labels([(128, 0, 0), (64, 0, 0), (224, 224, 192)], gap=0),
        draw_labels([(1, 1, 1), (0, 0, 2)]),
    ],
)
def test_every_label_is_hole(photo, mask):
    assert np.array_equal(find_hole(mask, photo), np.atleast_3d(mask).any(2))


@pytest.mark.parametrize(("gap", "height"), [(0, 40), (30, 40), (30, 3)])
@pytest.mark.parametrize(
    "soften", [lambda x: encode_and_decode(x, "JPEG", quality=85), lambda x: cv2.GaussianBlur(x, (0, 0), 0.7)]
)
def test_dim_labels_survive_soft_edges(photo, soften, gap, height):
    mask = draw_labels([80, 255], gap, height)
    hole = find_hole(soften(mask), photo)
    assert hole[mask == 80].mean() > 0.9 and hole[mask == 255].mean() > 0.9
    assert not hole[cv2.dilate(mask, np.ones((5, 5), np.uint8)) == 0].any()


@pytest.mark.parametrize(
    "mask", [1 - HOLE, 255 - paint_hole(0, 255, 255), (1 - HOLE) * draw_labels([1]).clip(0, 1) + 1 - HOLE]
)
def test_hole_black_selects_what_is_not_the_light_background(photo, mask):
    assert np.array_equal(find_hole(mask, photo, "black"), HOLE)


def make_layer(colour, opaque):
    return np.dstack([np.broadcast_to(np.uint8(colour), (*HOLE.shape, 3)), opaque * 255])


AMBIGUOUS_MASKS = {
    "white sheet": lambda photo: make_layer(255, 1 - HOLE),
    "black sheet": lambda photo: make_layer(0, 1 - HOLE),
    "cut-out": lambda photo: make_layer(photo, HOLE),
    "drawing with a transparent edge": lambda photo: make_layer(
        paint_hole(255), np.pad(HOLE[1:] | 1, [(1, 0), (0, 0)])
    ),
    "colours without black": lambda photo: 60 + HOLE * 100 + (HOLE & draw_labels([1])) * 90,
}


@pytest.mark.parametrize("name", AMBIGUOUS_MASKS)
def test_ambiguous_mask_is_rejected_with_advice_that_works(photo, name):
    mask = AMBIGUOUS_MASKS[name](photo)
    with pytest.raises(InputError, match="ambiguous") as error:
        find_hole(mask, photo)
    advice = {part: value for value, part in re.findall(r'`hole="(\w+)"` to fill its (\w+)', str(error.value))}
    marked_part = {"white sheet": "transparent", "black sheet": "transparent", "cut-out": "opaque"}.get(name, "bright")
    assert np.array_equal(find_hole(mask, photo, advice[marked_part]), HOLE)


def test_hole_applies_to_transparent_layers_and_never_inverts_implicitly(photo):
    assert np.array_equal(find_hole(make_layer(255, HOLE), photo, "black"), 1 - HOLE)
    assert np.array_equal(find_hole(make_layer(0, HOLE), photo, "black"), HOLE)
    for mask in (make_layer(0, HOLE), make_layer(photo, 1 - HOLE)):
        with pytest.raises(InputError, match='use `hole="black"`'):
            find_hole(mask, photo, "white")


def test_strokes_of_several_colours_and_opacities(photo):
    mask = draw_labels([(0, 0, 0, 255), (255, 255, 255, 255), (0, 90, 200, 60)])
    assert np.array_equal(find_hole(mask, photo), mask[..., 3] > 0)


def test_erased_copy_marks_the_same_region_in_another_photo(photo):
    assert np.array_equal(find_hole(make_layer(photo, 1 - HOLE), 255 - photo[::-1]), HOLE)


@pytest.mark.parametrize("hole", [None, "white"])
@pytest.mark.parametrize("paint", [(255, 255, 255), (255, 0, 0)])
def test_photo_that_was_painted_on_is_rejected(photo, paint, hole):
    painted = np.where(HOLE[..., None], np.uint8(paint), photo)
    for target in (photo, 255 - photo[::-1]):
        with pytest.raises(InputError, match=r"is a photo.*white on an opaque black"):
            find_hole(painted, target, hole)


@pytest.mark.parametrize("mask", [HOLE * 0, HOLE > 1, HOLE * 0.0, paint_hole(0, 0, 0), make_layer(255, HOLE * 0)])
def test_empty_mask_has_no_hole(photo, mask):
    assert not find_hole(mask, photo).any()


def test_noise_alone_is_never_a_hole(photo):
    with pytest.raises(InputError, match="ambiguous"):
        find_hole(np.random.default_rng(0).integers(0, 4, HOLE.shape, np.uint8), photo)
