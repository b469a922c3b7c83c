import json

import numpy as np
import pytest

from inpaintrt import InputError
from inpaintrt_demo.ui.layers import parse_layers, rasterize_layers
from inpaintrt_demo.ui.previews import encode_hole_preview
from tests.demo.helpers import decode_pixels


def rasterize_json(layers, masks=()):
    return rasterize_layers(parse_layers(json.dumps(layers).encode()), masks, (100, 120))


@pytest.mark.parametrize("width", [1, 2, 3, 8, 21, 40.5])
@pytest.mark.parametrize("points", [[[50.5, 40.5]], [[20.2, 30.7], [90.9, 60.1]], [[-500, 50], [500, 50]]], ids=str)
def test_a_stroke_is_within_a_pixel_of_its_outline(width, points):
    hole = rasterize_json([{"type": "brush", "width": width, "points": points}]) > 0
    start, direction = np.array(points[0]), np.subtract(points[-1], points[0])
    offsets = np.dstack(np.meshgrid(np.arange(120), np.arange(100))) + 0.5 - start
    fractions = (offsets @ direction / max(direction @ direction, 1e-9)).clip(0, 1)
    distances = np.linalg.norm(offsets - fractions[..., None] * direction, axis=2)
    assert hole.any() and hole[distances < width / 2 - 1].all() and not hole[distances > width / 2 + 1].any()


def test_the_eraser_and_a_subtraction_affect_only_earlier_layers():
    eraser, mask = {"type": "eraser", "width": 500, "points": [[0, 0]]}, np.eye(100, 120, dtype=np.uint8)
    assert not rasterize_json([{"type": "mask"}, eraser], [mask]).any()
    assert np.array_equal(rasterize_json([eraser, {"type": "mask"}], [mask]), mask * 255)
    brush, subtraction = eraser | {"type": "brush"}, {"type": "subtraction"}
    assert np.array_equal(rasterize_json([brush, subtraction], [mask]), 255 - mask * 255)
    assert rasterize_json([subtraction, brush], [mask]).all()


@pytest.mark.parametrize(
    ("layer", "masks"),
    [
        ({"type": "mask"}, []),
        ({"type": "mask"}, [np.ones((5, 5), np.uint8)]),
        ({"type": "brush", "width": 5, "points": []}, []),
        ({"type": "brush", "width": 5, "points": [[1e30, 0]]}, []),
    ],
)
def test_invalid_layers_are_rejected(layer, masks):
    with pytest.raises(InputError, match="layer"):
        rasterize_json([layer], masks)


def test_a_single_pixel_of_a_large_mask_is_visible_in_its_preview():
    hole = np.zeros((3000, 4000), np.uint8)
    hole[1501, 2001] = 1
    alpha = decode_pixels(encode_hole_preview(hole))[..., 3]
    assert alpha[480, 640] == 255 and np.count_nonzero(alpha) <= 4
