import cv2
import pytest

from tests.lines import KINDS, make_crossing_case, measure_max_deviation


@pytest.mark.parametrize("kind", KINDS)
def test_lines_continue_across_a_hole(scene, kind):
    cases = [make_crossing_case(kind, seed) for seed in range(100, 140)]
    assert sum(measure_max_deviation(scene(photo, mask), photo) <= 2 for photo, mask in cases) >= 36
    assert (
        sum(measure_max_deviation(cv2.inpaint(photo, mask, 3, cv2.INPAINT_TELEA), photo) <= 2 for photo, mask in cases)
        < 24
    )


@pytest.mark.parametrize("kind", KINDS)
def test_lines_continue_across_a_hole_that_is_filled_at_a_smaller_scale(scene, kind):
    cases = [[cv2.resize(x, None, fx=4, fy=4) for x in make_crossing_case(kind, seed)] for seed in range(100, 106)]
    assert sum(measure_max_deviation(scene(photo, mask), photo) <= 8 for photo, mask in cases) >= 5
