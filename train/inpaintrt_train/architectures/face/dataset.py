"""Samples for the face networks."""

import cv2
import numpy as np
from numpy.random import Generator

from inpaintrt.arrays import Array, Tensors
from inpaintrt.pipelines.face.geometry import LEFT_EYE, RIGHT_EYE
from inpaintrt_train.data.augmentation import convert_to_gray_randomly, jitter_image_colors
from inpaintrt_train.data.dataset import Batch
from inpaintrt_train.data.face_cache import FaceCacheDataset, sample_view
from inpaintrt_train.data.face_masks import generate_face_hole

_DISCOUNT = 0.9  # eq. 18


def _perturb_landmarks(landmarks: Array, rng: Generator, pixels: float) -> Array:
    """Landmarks with a smooth error, as a predictor makes."""
    unit = (landmarks - landmarks.mean(0)) / landmarks.std(0).max()
    waves = np.cos(unit @ rng.normal(0, 1.0, (2, 4)) + rng.uniform(0, 7, 4))
    return (landmarks + waves @ rng.normal(0, pixels * 0.7, (4, 2))).astype(np.float32)


def tint_irises(image: Array, landmarks: Array, gain: Array) -> Array:
    """Multiply the middle of each eye by an RGB gain."""
    alpha = np.zeros(image.shape[:2], np.uint8)
    for eye in (landmarks[LEFT_EYE], landmarks[RIGHT_EYE]):
        iris = eye.mean(0) + (eye - eye.mean(0)) * [0.6, 1.1]
        cv2.fillPoly(alpha, [np.rint(iris * 16).astype(np.int32)], (255,), cv2.LINE_AA, 4)
    fraction = alpha / np.float32(255)
    return cv2.blendLinear(cv2.transform(image, np.diag(gain)), image, fraction, 1 - fraction)


class FaceDataset(FaceCacheDataset):
    """A face, its hole and a reference. For a person with one photo, the reference is another view of it."""

    def generate_sample(self, rng: Generator) -> Tensors:
        size = self.config.size
        face, *others = self.faces.sample(rng, self.config.paired_fraction)
        mismatched = not others and rng.random() < self.config.mismatched_reference_fraction
        other = others[0] if others else self.faces.sample(rng, 0.1)[0] if mismatched else face
        image, landmarks = sample_view(face, rng, size, 0.03)
        reference, reference_landmarks = sample_view(other, rng, size, 0.03)

        if not mismatched and rng.random() < 0.5:  # or the network memorizes the eye colours of its few people
            gain = np.exp(rng.normal(-0.2, 0.4) + rng.normal(0, 0.2) * np.array([1, 0, -1]))
            image, reference = tint_irises(image, landmarks, gain), tint_irises(reference, reference_landmarks, gain)

        # The same tint on both makes a new person out of a known one; a second one changes the light.
        image, reference = np.split(jitter_image_colors(np.concatenate([image, reference]), rng, 0.8 * rng.random()), 2)
        reference = jitter_image_colors(reference, rng, 0.8 * rng.random() ** 2)
        hole = generate_face_hole(rng, size, landmarks)
        return {
            "image": image,
            "mask": hole[..., None],
            "landmarks": _perturb_landmarks(landmarks, rng, size * rng.uniform(0, 0.008)),
            "reference": reference,
            "reference_landmarks": _perturb_landmarks(
                reference_landmarks, rng, size * (0.018 if other is face else 0.003)
            ),
            "discount": _DISCOUNT ** cv2.distanceTransform(hole, cv2.DIST_L2, 3)[None],
        }

    def augment_batch(self, batch: Batch, step: int) -> Batch:
        """Convert the image and the reference to gray independently, so that neither implies the other's colour."""
        names = ("image", "reference") if self.config.strong_augmentation else ()
        return batch | {name: convert_to_gray_randomly(batch[name], 0.05) for name in names}
