"""Every example on the page shows something disappear."""

import cv2
import numpy as np
import pytest

from inpaintrt import samples
from inpaintrt.io.decode import read_rgb

# The gray levels that the removed object has, and the background behind it has not, below a given row.
EXAMPLES = {
    "rocket": ("scene", samples.SCENES["rocket"], (150, 255), 0),
    "spoon": ("scene", samples.SCENES["coffee"], (130, 255), 230),
    "cat stripes": ("scene", samples.SCENES["cat"], (0, 70), 0),
    "sunglasses": ("face", samples.OCCLUDED_FACE, (0, 30), 0),
}


@pytest.mark.parametrize(("task", "paths", "level_range", "top"), EXAMPLES.values(), ids=EXAMPLES)
def test_the_masked_object_disappears(request, task, paths, level_range, top):
    photo, mask = map(read_rgb, paths)
    result = request.getfixturevalue(task)(photo, mask)
    before, after = (
        np.count_nonzero(cv2.inRange(cv2.cvtColor(pixels[top:], cv2.COLOR_RGB2GRAY), *level_range) & mask[top:, :, 0])
        for pixels in (photo, result)
    )
    assert before > 500 and after < before / 4, (before, after)
