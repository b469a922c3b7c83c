"""Writes the runtime's mean face: `python -m inpaintrt_train.mean_face PHOTOS LANDMARKS.csv`."""

from collections.abc import Iterable
from pathlib import Path

import cv2
import numpy as np
import typer

from inpaintrt.arrays import Array
from inpaintrt.errors import InputError
from inpaintrt.io.decode import read_rgb
from inpaintrt.io.files import find_images
from inpaintrt.pipelines.face.geometry import (
    compute_asymmetry,
    extract_crop,
    get_upright_frame,
    mirror_landmarks,
    transform_points,
)
from inpaintrt.pipelines.face.synthetic_reference import MEAN_FACE_PATH
from inpaintrt.pipelines.face.warping import warp_face
from inpaintrt_train.data.face_cache import Face
from inpaintrt_train.data.tables import read_landmarks

_SIZE = 128
_MAX_ASYMMETRY = 0.03
_UNSHARP_AMOUNT, _UNSHARP_SIGMA = 0.7, 2.5  # restores the contrast that averaging takes from the eyes and lips


def compute_mean_face(faces: Iterable[Face]) -> Face:
    """Return the symmetric average of the frontal `faces`, each warped onto their mean landmarks.

    Raises:
        InputError: None of `faces` is frontal.
    """
    crops: list[Array] = []
    crop_landmarks: list[Array] = []
    for pixels, landmarks in faces:
        if compute_asymmetry(landmarks) < _MAX_ASYMMETRY:
            frame = get_upright_frame(landmarks)
            crops.append(extract_crop(pixels, None, frame, _SIZE)[0])
            crop_landmarks.append(transform_points(landmarks, frame.to_crop(_SIZE)))
    if not crops:
        raise InputError("none of the faces is frontal")

    target = np.mean([*crop_landmarks, *(mirror_landmarks(x, _SIZE) for x in crop_landmarks)], 0, np.float32)
    mean = np.mean([warp_face(*face, target, _SIZE) for face in zip(crops, crop_landmarks, strict=True)], 0)
    mean = (mean + mean[:, ::-1]) / 2
    blurred = cv2.GaussianBlur(mean, (0, 0), _UNSHARP_SIGMA)
    return np.rint(mean + _UNSHARP_AMOUNT * (mean - blurred)).clip(0, 255).astype(np.uint8), target


def write_mean_face(photo_directory: Path, landmarks_path: Path) -> None:
    landmarks_by_path = read_landmarks(landmarks_path, find_images(photo_directory))
    image, landmarks = compute_mean_face((read_rgb(path), points) for path, points in landmarks_by_path.items())
    np.savez_compressed(MEAN_FACE_PATH, image=image, landmarks=landmarks)


if __name__ == "__main__":
    typer.run(write_mean_face)
