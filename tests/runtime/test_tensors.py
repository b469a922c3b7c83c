import numpy as np
import pytest
import torch

from inpaintrt import InputError
from tests.helpers import make_box_mask


def test_a_cpu_tensor_gives_a_tensor(scene, photo):
    mask = make_box_mask(photo)
    channels_first = torch.tensor(photo).permute(2, 0, 1).contiguous()
    result = scene(channels_first.permute(1, 2, 0), torch.tensor(mask) > 0)
    assert isinstance(result, torch.Tensor)
    assert np.array_equal(result, scene(photo, mask))


@pytest.mark.parametrize("convert", [np.asarray, torch.tensor])
def test_a_batch_equals_its_images_one_by_one(scene, photo, convert):
    images, mask = np.stack([photo, photo[::-1]]), make_box_mask(photo)
    masks = np.stack([mask, np.roll(mask, 30, 1)])
    expected = [scene(image, item) for image, item in zip(images, masks, strict=True)]
    assert np.array_equal(scene(convert(images), convert(masks)), expected)
    assert np.array_equal(scene(convert(images), convert(masks[..., None])), expected)
    assert np.array_equal(scene(convert(images), convert(mask))[1], scene(images[1], mask))


@pytest.mark.parametrize(
    ("image", "mask", "cause"),
    [
        (torch.zeros(3, 8, 8), torch.eye(8), "uint8"),
        (torch.zeros(8, 8, 3, requires_grad=True), torch.eye(8), "DLPack"),
        (np.zeros((2, 8, 8, 3), np.uint8), np.zeros((3, 8, 8)), "batch of 2"),
    ],
)
def test_bad_tensors(scene, image, mask, cause):
    with pytest.raises(InputError, match=cause):
        scene(image, mask)
