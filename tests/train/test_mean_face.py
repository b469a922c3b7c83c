import cv2
import numpy as np
import pytest

from inpaintrt import InputError, samples
from inpaintrt.io.decode import read_rgb
from inpaintrt.pipelines.face.geometry import LEFT_EYE, RIGHT_EYE, mirror_landmarks, transform_points
from inpaintrt.pipelines.face.synthetic_reference import MEAN_FACE_PATH
from inpaintrt_train.mean_face import compute_mean_face

with np.load(MEAN_FACE_PATH) as archive:
    LANDMARKS = archive["landmarks"]


def test_the_mean_face_is_symmetric_and_aligns_features_of_any_size_and_tilt():
    image = np.full((128, 128, 3), 200, np.uint8)
    cv2.circle(image, np.rint(LANDMARKS[LEFT_EYE].mean(0)).astype(int), 4, (0, 0, 0), -1)
    matrices = [
        cv2.getRotationMatrix2D((0, 0), degrees, scale) + np.array([0, 0, 60]) for degrees, scale in ((15, 1), (-10, 2))
    ]
    mean, landmarks = compute_mean_face(
        (cv2.warpAffine(image, x, (400, 400)), transform_points(LANDMARKS, x)) for x in matrices
    )
    np.testing.assert_allclose(mirror_landmarks(landmarks, 128), landmarks, atol=1e-3)
    for eye in (LEFT_EYE, RIGHT_EYE):
        x, y = np.rint(landmarks[eye].mean(0)).astype(int)
        assert mean[y, x].max() < 105 and mean[y + 15, x].min() > 195


def test_turned_heads_are_left_out():
    turned = LANDMARKS.copy()
    turned[17:, 0] += 20
    with pytest.raises(InputError, match="frontal"):
        compute_mean_face([(read_rgb(samples.FACE_REFERENCE), turned)])
