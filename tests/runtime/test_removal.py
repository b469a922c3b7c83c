"""What was removed leaves no trace, and nothing recognisable takes its place."""

import cv2
import numpy as np
import pytest

from inpaintrt import samples
from inpaintrt.io.decode import read_rgb
from tests.helpers import assert_filled, make_box_mask


def make_stamped_photo(width, font_scale):
    """Return a sky, a JPEG of it with an orange date stamp, and the stamp's exact mask."""
    height = width * 2 // 3
    sky = np.random.default_rng(0).normal((90, 130, 190), 3, (height, width, 3)).astype(np.uint8)
    alpha = np.zeros((height, width), np.uint8)
    cv2.putText(alpha, "08 1 27", (width // 8, height // 2), 0, font_scale, 255, int(3 * font_scale), cv2.LINE_AA)
    stamped = (sky + (np.array([255, 140, 0]) - sky) * (alpha[..., None] / 255)).astype(np.uint8)
    jpeg = cv2.imencode(".jpg", stamped[..., ::-1], [cv2.IMWRITE_JPEG_QUALITY, 90])[1]
    return sky, cv2.imdecode(jpeg, cv2.IMREAD_COLOR_RGB), (alpha > 127).view(np.uint8)


@pytest.mark.parametrize(("width", "font_scale"), [(256, 1), (900, 2), (3000, 8)])
@pytest.mark.parametrize("texture", [False, True])
def test_an_exact_mask_on_a_coloured_stamp_leaves_no_tint(scene, width, font_scale, texture):
    sky, stamped, mask = make_stamped_photo(width, font_scale)
    result = scene(stamped, mask, texture=texture)
    assert abs(((result.astype(int) - sky)[mask > 0] @ [1, 0, -1]).mean()) < 10
    assert np.array_equal(result[mask == 0], stamped[mask == 0])


@pytest.mark.parametrize("colour", [(0, 255, 255), (255, 255, 255), (0, 0, 0)])
def test_lettering_outside_the_hole_is_not_copied_into_it(scene, colour):
    image = cv2.resize(read_rgb(samples.SCENES["coffee"][0]), (1500, 1000), interpolation=cv2.INTER_CUBIC)
    lettering = np.zeros((1000, 1500), np.uint8)
    for y in (95, 965):
        cv2.putText(lettering, "CAPTION 2027 CAPTION 2027", (200, y), 0, 3, 255, 6)
    image[lettering > 127] = colour
    mask = make_box_mask(image, 0.13, 0.11, 0.87, 0.89)
    added = (scene(image, mask).astype(np.float32) - scene(image, mask, texture=False))[130:870, 170:1330]

    words = lettering[20:105, 195:860].astype(np.float32)
    for start in range(0, 500, 100):
        correlation = cv2.matchTemplate(added[..., 1] + np.float32(0), words[:, start : start + 160], cv2.TM_CCOEFF)
        contrast = np.abs(correlation).max() / (words[:, start : start + 160].var() * 85 * 160) * 255
        assert contrast < 20, "grey levels of lettering"


def test_text_on_transparency_is_removed_from_alpha(scene):
    image = np.zeros((200, 300, 4), np.uint8)
    cv2.putText(image, "SECRET", (30, 110), 0, 2, (255,) * 4, 5)
    assert not scene(image, make_box_mask(image, 0.2, 0.03, 0.7, 0.97)).any()


@pytest.mark.parametrize("depth", [np.uint8, np.uint16])
def test_alpha_is_filled_from_its_surroundings(scene, photo, depth):
    opaque, mask = np.iinfo(depth).max, make_box_mask(photo)
    image = np.dstack([photo.astype(depth), np.where(mask > 0, 0, opaque).astype(depth)])
    assert (scene(image, mask)[..., 3] == opaque).all()

    image[:54, :, 3] = 0
    result = scene(image, mask)
    assert result[38, 80, 3] < 0.1 * opaque < 0.9 * opaque < result[70, 80, 3]
    image[mask > 0, 3] = opaque // 3
    assert np.array_equal(scene(image, mask), result)


@pytest.mark.parametrize("size", [(160, 120), (1200, 800)])
def test_a_black_and_white_photo_stored_as_rgb_gets_a_neutral_fill(scene, size):
    image = cv2.resize(read_rgb(samples.SCENES["cat"][0]), size)[..., [1, 1, 1]]
    assert np.ptp(scene(image, make_box_mask(image)), axis=2).max() == 0


def test_a_fringe_is_not_interpolated_into_a_large_hole(each_scene):
    image = np.full((540, 960, 3), (90, 130, 190), np.uint8)
    mask = cv2.circle(np.zeros((540, 960), np.uint8), (480, 270), 200, 255, -1)
    stamped = cv2.circle(image.copy(), (480, 270), 202, (255, 140, 0), -1)
    assert cv2.absdiff(each_scene(stamped, mask), image)[mask > 0].max() <= 8


@pytest.mark.parametrize("scale", [1, 3])
def test_a_small_object_that_touches_the_hole_is_not_cloned(each_scene, scale):
    grain = cv2.GaussianBlur(np.random.default_rng(0).normal(0, 25, (256 * scale,) * 2), (0, 0), 0.9)
    image = (grain[..., None] + (70, 120, 50)).astype(np.uint8)
    cv2.circle(image, (66 * scale, 120 * scale), 13 * scale, (240,) * 3, -1)
    mask = cv2.circle(np.zeros(image.shape[:2], np.uint8), (128 * scale,) * 2, 55 * scale, 255, -1)
    own, filled = (
        abs(cv2.Laplacian(x[:, 100 * scale :, 1], cv2.CV_32F)).max() for x in (image, each_scene(image, mask))
    )
    assert filled < 2.5 * own, "the object's outline was copied"


def test_a_hole_that_leaves_only_a_thin_border_keeps_its_context(each_scene, photo):
    image = photo[:9, :7]
    assert_filled(each_scene(image, mask := make_box_mask(image)), image, mask)
