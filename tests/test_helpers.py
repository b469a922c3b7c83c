import numpy as np
import pytest

from tests.helpers import assert_filled, make_box_mask


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
@pytest.mark.parametrize("channels", [1, slice(3)], ids=["gray", "RGB"])
def test_assert_filled_accepts_a_fill_and_rejects_other_changes(scene, photo, dtype, channels):
    max_level = np.iinfo(dtype).max
    original, mask = photo[..., channels].astype(dtype) * (max_level // 255), make_box_mask(photo)
    assert_filled(scene(original, mask), original, mask)

    hole = original[mask > 0]
    first_value = (np.arange(hole.size) == 0).astype(dtype).reshape(hole.shape)
    for cause, values in [
        ("noise", np.random.default_rng(0).integers(0, max_level, hole.shape)),
        ("copy", hole),
        ("copy", hole ^ 1),
        *(("copy", hole ^ first_value * bits) for bits in (1, 128, 255)),
        ("blanked", 0),
    ]:
        result = original.copy()
        result[mask > 0] = values
        with pytest.raises(AssertionError, match=cause):
            assert_filled(result, original, mask)
