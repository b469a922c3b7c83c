import base64
import io

import numpy as np
import pytest
from PIL import Image

from inpaintrt.arrays import get_color_planes
from inpaintrt_demo.api.iopaint import IOPAINT_ROUTE
from tests.demo.helpers import decode_pixels, encode_pixels
from tests.helpers import make_box_mask


def post_images(client, image, mask, prefix="", **fields):
    image, mask = (prefix + base64.b64encode(data).decode() for data in (image, mask))
    return client.post(IOPAINT_ROUTE, json={"image": image, "mask": mask, "ldm_steps": 20, "prompt": ""} | fields)


@pytest.mark.parametrize(("file_format", "prefix"), [("PNG", ""), ("JPEG", "data:image/jpeg;base64,")])
def test_the_response_has_the_input_format(client, photo, file_format, prefix):
    response = post_images(client, encode_pixels(photo, file_format), encode_pixels(make_box_mask(photo)), prefix)
    result = Image.open(io.BytesIO(response.content))
    assert (result.format, result.size) == (file_format, (160, 120))


@pytest.mark.parametrize(
    ("inside", "outside", "dtype", "is_hole"),
    [
        ([128], [127], np.uint8, True),
        ([127], [0], np.uint8, False),
        ([1], [0], np.uint8, False),
        ([255, 0, 0], [0, 0, 0], np.uint8, False),  # luma 76
        ([0, 255, 0], [0, 0, 255], np.uint8, True),
        ([255, 203, 0, 186], [0, 0, 0, 0], np.uint8, True),  # the brush of IOPaint's page
        ([255, 255, 255, 0], [0, 0, 0, 255], np.uint8, True),
        ([0, 0, 0, 255], [0, 0, 0, 0], np.uint8, False),
        ([255, 0], [0, 255], np.uint8, True),
        ([255], [0], np.uint16, True),
        ([40000] * 3, [30000] * 3, np.uint16, True),
    ],
    ids=str,
)
def test_masks_are_read_as_iopaint_reads_them(client, photo, scene, inside, outside, dtype, is_hole):
    box = make_box_mask(photo)
    mask = encode_pixels(np.where(box[..., None], inside, outside).astype(dtype).squeeze())
    assert np.array_equal(np.asarray(Image.open(io.BytesIO(mask)).convert("L")) > 127, (box > 0) & is_hole)
    response = post_images(client, encode_pixels(photo), mask)
    assert np.array_equal(decode_pixels(response.content), scene(photo, box) if is_hole else photo)


@pytest.mark.parametrize("channel_count", [1, 3, 4])
def test_an_all_white_mask_replaces_the_whole_image(client, photo, channel_count):
    image = np.dstack([photo, photo[..., 0]])[..., :channel_count].squeeze()
    mask = encode_pixels(np.full(photo.shape[:2], 255, np.uint8))
    first, second = (post_images(client, encode_pixels(pixels), mask) for pixels in (image, 255 - image))
    first, second = decode_pixels(first.content), decode_pixels(second.content)
    assert first.shape == image.shape and np.array_equal(get_color_planes(first), get_color_planes(second))


@pytest.mark.parametrize("channels", [[0, 1], [0, 1, 2, 1]], ids=["gray", "color"])
@pytest.mark.parametrize("box", [(), (0, 0, 1, 1)], ids=["box", "all hole"])
def test_alpha_is_returned_unchanged(client, photo, channels, box):
    image, mask = photo[..., channels].copy(), make_box_mask(photo, *box)
    with_alpha, without_alpha = (
        decode_pixels(post_images(client, encode_pixels(pixels), encode_pixels(mask)).content)
        for pixels in (image, image[..., :-1].squeeze())
    )
    assert np.array_equal(with_alpha, np.dstack([without_alpha, image[..., -1]]))
    assert not np.array_equal(with_alpha, image)


def test_a_mask_that_is_mostly_white_is_not_taken_as_inverted(client, files, photo):
    mask = 255 - make_box_mask(photo, 0, 0, 0.2, 0.2)
    result = decode_pixels(post_images(client, files["image"], encode_pixels(mask)).content)
    assert np.array_equal(result[mask == 0], photo[mask == 0]) and (result != photo).any(2).mean() > 0.9


@pytest.mark.parametrize(("fields", "expected"), [({}, "42"), ({"sd_seed": 7}, "7"), ({"sd_seed": -1}, "42")])
def test_the_seed_is_returned_in_a_header(client, files, fields, expected):
    assert post_images(client, **files, **fields).headers["x-seed"] == expected


def test_errors_have_an_errors_field(client, files, photo):
    oversized_chunks = (bytes(100_000) for _ in range(11))
    small_mask = encode_pixels(make_box_mask(photo)[::2, ::2])
    for response, status_code, cause in [
        (post_images(client, files["image"], small_mask), 400, "160x120 but mask is 80x60"),
        (client.post(IOPAINT_ROUTE, json={"image": "photo.png", "mask": ""}), 400, "not base64"),
        (client.post(IOPAINT_ROUTE, json={"image": "A" * 9999}), 422, "mask: Field required"),
        (client.post(IOPAINT_ROUTE, content=bytes(1_100_000)), 413, "1 MB"),
        (client.post(IOPAINT_ROUTE, content=oversized_chunks), 413, "1 MB"),
    ]:
        assert response.status_code == status_code
        assert cause in response.json()["errors"] and cause in response.json()["detail"]
        assert "AAAA" not in response.text
