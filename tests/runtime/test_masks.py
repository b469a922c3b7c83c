import io
import re

import cv2
import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageFont

from inpaintrt import InputError
from inpaintrt.io.decode import decode_photo
from inpaintrt.io.masks import find_hole

HOLE = cv2.circle(np.zeros((120, 160), np.uint8), (70, 50), 30, 1, -1)


def encode_and_decode(array, file_format="PNG", mode=None, **options):
    image, file = Image.fromarray(array), io.BytesIO()
    (image.convert(mode) if mode else image).save(file, file_format, **options)
    return decode_photo(file.getvalue(), "mask").pixels


def paint_hole(*color):
    return HOLE[..., None] * np.array(color, np.uint8)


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


def test_mask_of_half_the_size_is_scaled(photo):
    assert (find_hole(HOLE[::2, ::2] * 255, photo) != HOLE).sum() < 0.05 * HOLE.sum()


@pytest.mark.parametrize("background", [0, 1, 40])
@pytest.mark.parametrize("quality", [50, 75, 85, 95, 98])
@pytest.mark.parametrize("box", [(40, 60, 64, 84), (40, 56, 64, 80), (37, 56, 70, 88), (48, 63, 56, 121)])
def test_jpeg_ringing_on_the_block_grid_is_neither_hole_nor_label(photo, background, quality, box):
    expected = np.zeros_like(HOLE)
    expected[box[0] : box[2], box[1] : box[3]] = 1
    mask = encode_and_decode(np.uint8([background, 255])[expected], "JPEG", quality=quality)
    assert np.array_equal(find_hole(mask, photo), expected)
    assert np.array_equal(find_hole(~mask, photo, "black"), expected)


def draw_text_alpha(font_size, opacity=255):
    image = Image.new("L", HOLE.shape[::-1])
    ImageDraw.Draw(image).text((5, 30), "© Logo 2027\nfive jugs", opacity, ImageFont.load_default(font_size))
    return np.asarray(image)


ANTI_ALIASED_FORMS = {
    "gray": lambda alpha, photo: alpha,
    "float": lambda alpha, photo: alpha / np.float32(255),
    "16-bit": lambda alpha, photo: alpha * np.uint16(257),
    "red on black": lambda alpha, photo: alpha[..., None] * np.uint8([1, 0, 0]),
    "the overlay itself": lambda alpha, photo: np.dstack([alpha | 255, alpha]),
    "erased copy": lambda alpha, photo: np.dstack([photo, ~alpha]),
}


@pytest.mark.parametrize("form", ANTI_ALIASED_FORMS)
@pytest.mark.parametrize(("font_size", "opacity"), [(9, 255), (14, 60), (30, 255)])
def test_anti_aliased_mask_marks_every_non_zero_pixel_as_a_graph_does(photo, form, font_size, opacity):
    alpha = draw_text_alpha(font_size, opacity)
    assert np.array_equal(find_hole(ANTI_ALIASED_FORMS[form](alpha, photo), photo), alpha > 0)


def test_overlay_filled_with_its_own_alpha_leaves_no_outline(scene):
    background, alpha = np.full((*HOLE.shape, 3), 60, np.uint8), draw_text_alpha(30)
    image = np.rint(background + alpha[..., None] / 255 * 195).astype(np.uint8)
    assert cv2.absdiff(scene(image, alpha), background).max() <= 2


def test_anti_aliased_jpeg_mask_keeps_the_fringe_above_its_ringing(photo):
    alpha = draw_text_alpha(30)
    hole_mask = find_hole(encode_and_decode(alpha, "JPEG", quality=95), photo)
    assert hole_mask[alpha > 40].all() and not hole_mask[alpha == 0].any()


def test_invisible_patch_in_a_soft_mask_is_not_a_hole(photo):
    mask = cv2.GaussianBlur(HOLE * 255, (0, 0), 1)
    assert np.array_equal(find_hole(mask + 2 * (np.arange(160) > 130).astype(np.uint8), photo), mask > 0)


@pytest.mark.parametrize("ids", [(0, 1, 2, 255), (0, 15, 7, 255), (0, 3, 30, 12)])
@pytest.mark.parametrize("speckle", [0, 0.06])
def test_segmenter_output_with_ragged_edges_keeps_every_label(photo, ids, speckle):
    rng = np.random.default_rng(0)
    logits = cv2.GaussianBlur(rng.normal(size=(*HOLE.shape, 4)), (0, 0), 10)
    mask = np.uint8(ids)[(logits / logits.std() + (1.3, 0, 0, 0) + rng.normal(0, speckle, logits.shape)).argmax(2)]
    assert np.array_equal(find_hole(mask, photo), mask > 0)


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
def test_blurred_mask_marks_every_visible_pixel(sigma, peak):
    rows, columns = np.indices((max(sigma * 8, 120),) * 2, np.float32)
    distance = np.hypot(rows - rows.mean(), columns - columns.mean()) - len(rows) / 4
    mask = 1 / (1 + np.exp(distance * 1.7 / sigma))
    mask = mask / mask.max() * np.float32(peak)
    hole_mask = find_hole(mask, np.zeros(mask.shape, np.uint8), "white")
    assert hole_mask[mask > mask.min() + 0.04 * peak].all() and not hole_mask[mask < mask.min() + peak / 2000].any()


def test_float_mask_may_overshoot_after_resampling(photo):
    mask = cv2.resize(HOLE[::2, ::2].astype(np.float32), (160, 120), interpolation=cv2.INTER_CUBIC)
    assert mask.min() < 0 and mask.max() > 1
    assert np.array_equal(find_hole(mask, photo), mask > 0.5 / 255)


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
        draw_labels([1, 255], gap=2, height=1),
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


def make_layer(color, opaque):
    return np.dstack([np.broadcast_to(np.uint8(color), (*HOLE.shape, 3)), opaque * 255])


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


def test_strokes_of_several_colors_and_opacities(photo):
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


def test_palette_file_keeps_its_dark_and_bright_labels(photo):
    image = Image.fromarray(labels := draw_labels([1, 2, 3], gap=0))
    image.putpalette([0, 0, 0, 0, 0, 12, 64, 0, 0, 224, 224, 192])
    image.save(file := io.BytesIO(), "PNG")
    assert np.array_equal(find_hole(decode_photo(file.getvalue(), "mask").pixels, photo), labels > 0)


@pytest.mark.parametrize("colors", [[0, 15, 15], [0, 80, 255], [(0, 0, 0), (44, 110, 44), (255, 128, 0)]])
def test_labels_saved_as_jpeg_are_all_hole(photo, colors):
    labels = draw_labels([1, 2], gap=20)
    hole_mask = find_hole(encode_and_decode(np.uint8(colors)[labels], "JPEG", quality=90), photo)
    assert hole_mask[labels > 0].mean() > 0.99 and not hole_mask[cv2.dilate(labels, np.ones((3, 3))) == 0].any()


def draw_random_shapes(seed):
    rng, shapes = np.random.default_rng(seed), np.zeros_like(HOLE)
    x, y, width, height, radius = map(int, rng.integers((10, 10, 8, 8, 5), (110, 70, 40, 40, 20)))
    shapes[y : y + height, x : x + width] = 1
    return cv2.circle(shapes, (160 - x, 120 - y), radius * (seed % 2), seed % 2, -1)


@pytest.mark.parametrize("quality", [25, 60, 75, 90, 95])
def test_flat_blocks_of_lossy_webp_are_not_labels(photo, quality):
    for expected in map(draw_random_shapes, range(12)):
        mask, inverted = (encode_and_decode(x, "WEBP", quality=quality) for x in (expected * 255, ~(expected * 255)))
        assert np.array_equal(find_hole(mask, photo), expected)
        assert np.array_equal(find_hole(mask[..., 0], photo), expected)
        assert np.array_equal(find_hole(inverted, photo, "black"), expected)


def test_empty_webp_mask_has_no_hole(photo):
    mask = encode_and_decode(HOLE * 0, "WEBP", quality=75)
    assert mask.any() and not find_hole(mask, photo).any()


@pytest.mark.parametrize("quality", [50, 75])
@pytest.mark.parametrize("file_format", ["JPEG", "WEBP"])
@pytest.mark.parametrize("color", [(255, 0, 0), (0, 255, 0), (0, 0, 255)])
def test_chroma_bleed_is_not_hole(photo, color, file_format, quality):
    kernel = np.ones((3, 3), np.uint8)  # subsampled chroma locates an edge to within a pixel
    for expected in map(draw_random_shapes, range(8)):
        mask = encode_and_decode(expected[..., None] * np.uint8(color), file_format, quality=quality)
        hole_mask = find_hole(mask, photo)
        assert (cv2.erode(expected, kernel) <= hole_mask).all() and (hole_mask <= cv2.dilate(expected, kernel)).all()


@pytest.mark.parametrize("outline_color", [(128, 40, 40), (40, 40, 40), (255, 255, 255)])
def test_anti_aliased_mask_of_two_colors_keeps_its_fringe(photo, outline_color):
    image, font = Image.new("RGB", HOLE.shape[::-1]), ImageFont.load_default(24)
    ImageDraw.Draw(image).text((5, 30), "Logo 2027", (255, 0, 0), font, stroke_width=1, stroke_fill=outline_color)
    assert np.array_equal(find_hole(np.asarray(image), photo), np.asarray(image).any(2))


def test_narrow_faint_label_beside_a_bright_one_is_hole(photo):
    mask = HOLE * 255
    mask[30:70, 104:108] = 1
    assert np.array_equal(find_hole(mask, photo), mask > 0)
