import numpy as np
import torch

from inpaintrt import samples
from inpaintrt.io.decode import read_rgb
from inpaintrt.pipelines.face.geometry import LEFT_EYE, RIGHT_EYE
from inpaintrt_train.architectures.face.dataset import tint_irises
from inpaintrt_train.architectures.scene.dataset import AugmentedSceneDataset
from inpaintrt_train.architectures.scene.presets import BASE
from inpaintrt_train.data.masks import generate_corner_hole, generate_hole


def test_generated_holes_cover_the_requested_fraction():
    fractions = [generate_hole(np.random.default_rng(seed), 128, 0.2, 0.4).mean() for seed in range(50)]
    assert min(fractions) >= 0.2 and max(fractions) <= 0.4


def test_a_tint_reaches_both_irises_and_nothing_else(face):
    photo = read_rgb(samples.FACE[0])
    landmarks = face.find_landmarks(photo, photo * 0)
    tinted = tint_irises(np.full_like(photo, 100), landmarks, np.array([0.5, 1, 2]))
    centers = np.rint([landmarks[eye].mean(0)[::-1] for eye in (LEFT_EYE, RIGHT_EYE)]).astype(int)
    assert tinted[tuple(centers.T)].tolist() == [[50, 100, 200]] * 2
    changed = np.argwhere((tinted != 100).any(2))
    assert np.linalg.norm(changed[:, None] - centers, axis=2).min(1).max() < 9


def test_corner_holes_cover_a_crossing():
    image = np.zeros((256, 256, 3), np.uint8)
    image[57:63] = image[:, 177:183] = 200
    assert all(generate_corner_hole(image, np.random.default_rng(seed))[60, 180] for seed in range(20))


def test_device_augmentation_keeps_masks_aligned_and_downscales_on_schedule(photos):
    torch.manual_seed(0)
    dataset = AugmentedSceneDataset([photos], None, BASE.training_config)
    mask = torch.zeros(32, 64, 64, 1, dtype=torch.uint8)
    mask[:, 8:24, 4:20] = 1
    for step, size in ((14, 64), (15, 16)):
        batch = dataset.augment_batch({"image": (mask * 255).expand(-1, -1, -1, 3), "mask": mask}, step)
        assert batch["image"].shape == (32, size, size, 3)
        assert torch.equal(batch["image"][..., :1] > 128, batch["mask"] > 0)
        assert len(batch["mask"].unique(dim=0)) == 2  # mirrored or not
