"""The bounds that docs/export.md states for `verify`, each from both sides."""

import numpy as np
import pytest

from inpaintrt.artifacts.metadata import GraphInfo
from inpaintrt.checks import NON_FINITE, Comparison

GREY = np.full((1, 120, 120, 3), 128, np.uint8)
MASK = np.pad(np.ones((1, 100, 100, 1), np.uint8), [(0, 0), (10, 10), (10, 10), (0, 0)])  # 10,000 hole pixels


def add_error(level_count, pixel_count=10_000):
    """Return `GREY` with the first `pixel_count` hole pixels `level_count` brighter."""
    image = GREY.copy()
    image.reshape(-1, 3)[np.flatnonzero(MASK)[:pixel_count]] += level_count
    return image


def make_comparison(actual, expected=GREY, precision="fp32", task="scene", **other_outputs):
    info = GraphInfo(task, {}, 256, 256, precision, "")
    return Comparison(info, "cpu", "case", {"mask": MASK}, {"output": actual, **other_outputs}, {"output": expected})


@pytest.mark.parametrize(
    ("precision", "level_count", "pixel_count", "passes"),
    [
        ("fp32", 1, 10_000, True),
        ("fp32", 2, 9, True),
        ("fp32", 2, 11, False),
        ("fp16", 2, 5000, True),  # 45.1 dB
        ("fp16", 2, 5300, False),  # 44.9 dB
    ],
)
def test_the_network_bound(precision, level_count, pixel_count, passes):
    assert make_comparison(add_error(level_count, pixel_count), precision=precision).check_network().passed == passes


@pytest.mark.parametrize(
    ("task", "pixel_count", "passes"),
    [("blend", 9, True), ("blend", 11, False), ("texture", 990, True), ("texture", 1010, False)],
)
def test_the_stage_bound(task, pixel_count, passes):
    assert make_comparison(add_error(2, pixel_count), task=task).check_stage().passed == passes


@pytest.mark.parametrize(("level_count", "passes"), [(4, True), (5, False)])
def test_the_low_frequencies_of_a_finished_image_must_agree(level_count, passes):
    assert make_comparison(add_error(level_count)).check_finished_image().passed == passes


@pytest.mark.parametrize(("amplitude", "passes"), [(15, False), (-18, True), (22, True), (25, False)])
def test_the_high_frequencies_of_a_finished_image_must_be_as_strong(amplitude, passes):
    checkerboard = (np.indices(MASK.shape).sum(0) % 2 * 2 - 1) * MASK
    actual, expected = ((GREY + x * checkerboard).astype(np.uint8) for x in (amplitude, 20))
    assert make_comparison(actual, expected).check_finished_image().passed == passes


@pytest.mark.parametrize("check", [Comparison.check_network, Comparison.check_stage, Comparison.check_finished_image])
def test_one_changed_known_pixel_or_non_finite_value_fails(check):
    changed = GREY.copy()
    changed[0, 0, 0, 0] += 1
    assert check(make_comparison(GREY, **{NON_FINITE: np.float32(0)})).passed
    assert not check(make_comparison(GREY, **{NON_FINITE: np.float32(1)})).passed
    assert not check(make_comparison(changed)).passed


@pytest.mark.parametrize(
    ("precision", "error", "passes"),
    [("fp32", 0.09, True), ("fp32", 0.11, False), ("fp16", 1.9, True), ("fp16", 2.1, False)],
)
def test_the_bound_on_outputs_that_are_not_images(precision, error, passes):
    info, points = GraphInfo("landmarks", {}, 96, 96, precision, ""), np.float32([10, 100])
    comparison = Comparison(info, "cpu", "case", {"mask": MASK}, {"points": points + error}, {"points": points})
    assert comparison.check_network().passed == passes
