import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import numpy as np
import pytest
from PIL import Image

from inpaintrt import InputError, SelectionUnavailableError, Selector
from inpaintrt.pipelines.selection import cache
from inpaintrt.pipelines.selection.network import open_network, to_network_input
from inpaintrt.pipelines.selection.objects import EncodedImage
from tests.demo.helpers import wait_until
from tests.selection.scene import DISCS_BOX, GREEN_POINT, MAGENTA_POINT, ROCKET_POINT, list_visible_objects


def test_points_add_and_subtract_with_one_encoding(selector, encoder, photo, scene):
    assert list_visible_objects(photo) == ["green", "magenta", "rocket"]
    for prompts, expected in (
        ({"points": [ROCKET_POINT]}, ["green", "magenta"]),
        ({"points": [ROCKET_POINT], "boxes": [DISCS_BOX]}, []),
    ):
        assert list_visible_objects(scene(photo, selector(photo, **prompts))) == expected
    mask = selector(Image.fromarray(photo), boxes=np.array([DISCS_BOX]), exclude=[MAGENTA_POINT])
    assert (mask[GREEN_POINT[::-1]], mask[MAGENTA_POINT[::-1]]) == (255, 0)
    assert encoder.call_count == 1


def test_a_large_photo_gets_the_same_selection(selector, network, photo):
    embedding = network.encode_image(to_network_input(photo))
    large = EncodedImage(network, embedding, (10 * photo.shape[0], 10 * photo.shape[1]))
    actual = selector(large, points=[np.multiply(ROCKET_POINT, 10)])[5::10, 5::10] > 0
    expected = selector(photo, points=[ROCKET_POINT]) > 0
    assert (actual & expected).sum() / (actual | expected).sum() > 0.85


@pytest.mark.parametrize("shape", [(1, 1), (37, 4000, 1), (50, 60, 2), (1500, 20, 3), (50, 60, 4)])
def test_every_layout_is_converted_and_transparent_pixels_are_ignored(shape):
    pixels = np.full(shape, 200 * 257, np.uint16)
    has_alpha = shape[2:] in ((2,), (4,))
    if has_alpha:
        pixels[..., -1] = 0
    assert np.array_equal(to_network_input(pixels), np.full((1024, 1024, 3), 128 if has_alpha else 200))


@pytest.mark.parametrize(
    ("prompts", "cause"),
    [
        ({"points": [(640, 0)]}, "`points=640,0` is outside the 640x427 image"),
        ({"points": [(5, 5)], "exclude": [(5, -1)]}, "`exclude=5,-1` is outside"),
        ({"boxes": [(0, 0, 640, 428)]}, "is outside"),
        ({"boxes": [(50, 50, 20, 90)]}, "X0 < X1"),
        ({"points": (5, 5)}, "must be the numbers X,Y, not 5"),
        ({"points": [(5, np.nan)]}, "must be the numbers"),
        ({"exclude": [(5, 5)]}, "nothing is selected"),
        ({"points": [(5, 5)] * 65}, "limit of 64"),
    ],
)
def test_invalid_prompts_are_refused_before_encoding(selector, encoder, photo, prompts, cause):
    with pytest.raises(InputError, match=cause):
        selector(photo, **prompts)
    assert encoder.call_count == 0


@pytest.mark.parametrize(("logit", "cause"), [(-9, "is empty"), (9, "is 100% of the image")])
def test_an_empty_or_whole_selection_is_refused(selector, logit, cause):
    network = mock.Mock(**{"decode_masks.return_value": (np.full((3, 256, 256), logit, np.float32), np.ones(3))})
    with pytest.raises(InputError, match=cause):
        selector(EncodedImage(network, None, (40, 60)), points=[(5, 5)])


def test_the_cache_is_bounded_and_expires(monkeypatch):
    embeddings, encode = cache.EmbeddingCache(), mock.Mock(side_effect=object)
    with ThreadPoolExecutor(4) as pool:
        assert len(set(pool.map(lambda _: embeddings.get_or_encode(b"0", encode), range(8)))) == 1
    for digest in (b"1", b"2", b"3", b"0", b"4", b"0"):  # the least recently used entry is evicted
        embeddings.get_or_encode(digest, encode)
    assert (encode.call_count, len(embeddings)) == (5, 4)
    embeddings.clear()
    monkeypatch.setattr(cache, "LIFETIME_SECONDS", 0.01)
    embeddings.get_or_encode(b"0", encode)
    assert encode.call_count == 6
    wait_until(lambda: len(embeddings) == 0)


def test_a_failed_download_names_the_model(monkeypatch):
    monkeypatch.setattr("inpaintrt.hub.try_to_load_from_cache", mock.Mock(return_value=None))
    monkeypatch.setattr("inpaintrt.hub.hf_hub_download", mock.Mock(side_effect=ConnectionError))
    with pytest.raises(SelectionUnavailableError, match=r"sam2\.1-hiera-tiny.*connect once"):
        open_network("cpu")


def test_without_the_extra_the_error_says_how_to_install_it(remove_extra):
    with pytest.raises(SelectionUnavailableError, match=r"pip install .*\[select\]"):
        Selector()


def test_torch_is_not_imported_before_the_first_selection():
    code = "import sys, inpaintrt; inpaintrt.Selector(); sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
