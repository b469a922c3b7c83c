"""The stages as PyTorch modules. `verify` shows that the shipped graphs match them."""

import cv2
import numpy as np
import pytest
import torch

from inpaintrt.artifacts.stages import locate_stage
from inpaintrt.backends.registry import open_session
from inpaintrt_export.graphs.line_detection import LineDetector
from inpaintrt_export.graphs.line_drawing import LineDrawer
from inpaintrt_export.graphs.operators import pad_to_alignment, to_hole, to_luma, to_pixels, to_planes
from inpaintrt_export.graphs.sharpen import apply_shock_filter
from inpaintrt_export.graphs.stages import load_stage
from inpaintrt_export.torch_backend import TorchSession
from tests.helpers import make_box_mask
from tests.lines import make_crossing_case


def blur_hole(image, mask, sigma=6):
    return cv2.copyTo(cv2.GaussianBlur(image, (0, 0), sigma), mask, image.copy())


def to_tensors(image, mask):
    planes, hole = to_planes(torch.tensor(image)[None]), to_hole(torch.tensor(mask)[None, ..., None])
    return pad_to_alignment(planes), pad_to_alignment(hole)


def apply_to_arrays(function, image, mask):
    return to_pixels(function(*to_tensors(image, mask)))[0, : len(image), : image.shape[1]].contiguous().numpy()


def count_lines(image, mask):
    """Endpoints that tie give the same line more than once."""
    planes, hole = to_tensors(image, mask)
    lines = LineDetector()(to_luma(planes), hole)
    return len({tuple((start / 3).round().tolist()) for start in lines.start[lines.valid[..., 0] > 0]})


def make_square_hole():
    return cv2.rectangle(np.zeros((160, 160), np.uint8), (55, 55), (104, 104), (1,), -1)


def test_blurred_stripes_are_sharpened_at_their_exact_edges():
    fence = np.broadcast_to(np.where(np.arange(192) % 23 < 9, 60, 190)[:, None], (192, 192, 3)).astype(np.uint8, "C")
    mask = make_box_mask(fence, 0.4, 0.4, 0.6, 0.6)
    soft, masks = blur_hole(fence, mask, 2), mask[None, ..., None]
    result = TorchSession(load_stage("texture"))(
        image=soft[None], mask=masks, dilated_mask=masks, prediction=soft[None]
    )
    assert cv2.norm(result["output"][0], fence, cv2.NORM_L1, mask) < 0.4 * cv2.norm(soft, fence, cv2.NORM_L1, mask)


def test_a_smooth_fill_is_sharpened_and_a_detailed_one_is_kept(photo):
    mask = make_box_mask(photo)
    assert np.array_equal(apply_to_arrays(apply_shock_filter, photo, mask), photo)

    step = np.random.default_rng(0).integers(40, 60, photo.shape, np.uint8)
    step[:, 80:] += 140
    soft = blur_hole(step, mask, 3)
    sharp = apply_to_arrays(apply_shock_filter, soft, mask)
    assert np.array_equal(sharp[mask == 0], step[mask == 0])
    assert np.diff(sharp[54, :, 0].astype(int)).max() > 1.3 * np.diff(soft[54, :, 0].astype(int)).max()


def test_lines_are_drawn_only_in_the_hole():
    image, mask = make_crossing_case("frame", 101)
    drawn = apply_to_arrays(LineDrawer(), soft := blur_hole(image, mask), mask)
    assert np.array_equal(drawn[mask == 0], image[mask == 0])
    assert cv2.norm(drawn, image) < 0.5 * cv2.norm(soft, image)


@pytest.mark.parametrize(
    ("other_side", "edge_count"),
    [(((80, 80), (160, 80)), 2), (((80, 105), (160, 105)), 0), (((80, 80), (160, 30)), 0), (None, 0)],
    ids=["collinear", "offset", "bent", "ending"],
)
def test_a_bar_is_joined_only_to_its_own_continuation(other_side, edge_count):
    image, hole = cv2.line(np.full((160, 160, 3), 60, np.uint8), (0, 80), (80, 80), (200,) * 3, 5), make_square_hole()
    if other_side:
        cv2.line(image, *other_side, (200,) * 3, 5)
    assert count_lines(blur_hole(image, hole), hole) == edge_count


def test_an_edge_that_is_already_sharp_is_not_redrawn():
    image, hole = np.random.default_rng(0).integers(40, 60, (160, 160, 3), np.uint8), make_square_hole()
    image[80:] += 120
    assert count_lines(image, hole) == 0
    assert count_lines(blur_hole(image, hole), hole) == 1


@pytest.mark.parametrize("seed", range(20))
def test_any_hole_among_bars_stays_within_their_colours(seed):
    rng = np.random.default_rng(seed)
    shape = rng.integers(1, 200, 2)
    image, hole = np.full((*shape, 3), 70, np.uint8), np.zeros(shape, np.uint8)
    for start, stop in rng.integers(-100, 300, (12, 2, 2)).tolist():
        cv2.line(image, start, stop, (180,) * 3, 4, cv2.LINE_AA)
    for row, column in rng.integers(shape, size=(3, 2)).tolist():
        cv2.circle(hole, (column, row), int(rng.integers(1, 40)), (1,), -1)
    drawn = apply_to_arrays(LineDrawer(), blur_hole(image, hole), hole)
    assert np.array_equal(drawn[hole == 0], image[hole == 0])
    assert 65 <= drawn.min() <= drawn.max() <= 181


def test_the_margin_joins_the_hole_only_at_a_fringe():
    image = np.random.default_rng(0).integers(90, 110, (1, 96, 96, 3), np.uint8)
    mask = np.zeros((1, 96, 96, 1), np.uint8)
    mask[0, 30:60, 30:60] = 1
    stage = TorchSession(load_stage("margin"))
    assert np.array_equal(stage(image=image, mask=mask)["dilated_mask"], mask)
    image[0, 29:61, 29:61] = (140, 110, 80)
    assert stage(image=image, mask=mask)["dilated_mask"].sum() == 36**2


def test_a_stain_moves_towards_the_chroma_of_the_surface_around_it():
    image = np.random.default_rng(0).normal((70, 120, 50), 3, (1, 256, 256, 3)).astype(np.uint8)
    image[0, :40, 60:] = (170, 110, 40)  # so that the boundary's range allows the stain's colour
    image[0, 140:190, 100:150] = (100, 108, 44)
    mask = make_box_mask(image[0], 0.14, 0.3, 0.8, 0.7)[None, ..., None]
    output = TorchSession(load_stage("blend"))(image=image, mask=mask, dilated_mask=mask, prediction=image)["output"]
    red, green, _ = output[0, 165, 125].tolist()
    assert green - red > 3 * (108 - 100)


@pytest.mark.parametrize("backend", ["cpu", "opencv"])
def test_the_upscale_graph_matches_its_module(photo, backend):
    mask = make_box_mask(photo)
    inputs = {
        "tile": cv2.resize(photo, (64, 48), interpolation=cv2.INTER_AREA)[None],
        "tile_mask": cv2.resize(mask, (64, 48))[None, ..., None],
        "photo": photo[None],
        "coverage": mask[None, ::8, ::8].astype(np.float32),
        "maps": np.tile((np.arange(160, dtype=np.float32) + 0.5) / 2.5 - 0.5, (1, 2, 1)),
        "blocks": np.array([(x, y, 0, 0) for x in range(56, 104, 8) for y in range(40, 72, 8)], np.float32),
    }
    expected = TorchSession(load_stage("upscale"))(**inputs)
    for name, actual in open_session(locate_stage("upscale"), backend)(**inputs).items():
        assert np.abs(actual.astype(int) - expected[name]).max() <= 1
    assert not np.array_equal(expected["smooth"], expected["detailed"])
