"""Face photos with their landmarks, cached as crops with a margin for augmentation."""

import logging
import os
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path

import cv2
import numpy as np
from numpy.random import Generator

from inpaintrt.arrays import Array, resize
from inpaintrt.backends.registry import open_model
from inpaintrt.io.decode import read_rgb
from inpaintrt.pipelines.face.finder import FaceFinder
from inpaintrt.pipelines.face.geometry import MIRRORED, Frame, get_bounding_frame, get_roll_angle, transform_points
from inpaintrt_train.config import TrainingConfig
from inpaintrt_train.data.dataset import DataSources, SeededDataset
from inpaintrt_train.data.image_cache import ImageCache
from inpaintrt_train.data.people import People, find_people, split_people
from inpaintrt_train.data.tables import read_landmarks

LandmarkLocator = Callable[[Path, Array], Array]  # a photo's landmarks, from its path and pixels
Face = tuple[Array, Array]  # pixels and landmarks
log = logging.getLogger("inpaintrt.train")
FACE_DATA_OPTIONS = ("landmarks", "identities")
_CONTEXT_RATIO = 1.9  # side of a cached crop, relative to the face's frame


def make_landmark_locator(table: Path | None, people: People) -> LandmarkLocator:
    """Landmarks from a CSV or, without one, from the shipped detector and predictor."""
    if table:
        return partial(_look_up_landmarks, read_landmarks(table, [path for paths in people.values() for path in paths]))
    return _predict_landmarks


def _look_up_landmarks(landmarks: dict[Path, Array], path: Path, photo: Array) -> Array:
    return landmarks[path]


@cache
def _open_shipped_finder(process: int) -> FaceFinder:
    """One for each process, since a session does not survive a fork."""
    return FaceFinder(open_model("face", "opencv").graphs)


def _predict_landmarks(path: Path, photo: Array) -> Array:
    return _open_shipped_finder(os.getpid()).find_largest(photo, str(path))


class FaceCache:
    def __init__(self, people: People, locate: LandmarkLocator, side: int) -> None:
        """Faces are downscaled until their frame is at most `side` pixels."""
        self._locate, self._side = locate, side
        self._landmarks: dict[Path, Array] = {}
        self._photos = ImageCache([path for paths in people.values() for path in paths], self._read)
        numbers = iter(range(len(self._photos.paths)))
        groups = [[next(numbers) for _ in paths] for paths in people.values()]
        self._multi_photo_groups = [group for group in groups if len(group) > 1]
        self._single_photo_groups = [group for group in groups if len(group) == 1]

    def _read(self, path: Path) -> Array:
        photo = read_rgb(path)
        landmarks = self._locate(path, photo)
        frame = get_bounding_frame(landmarks)
        rows, columns = Frame(frame.center, frame.side * _CONTEXT_RATIO).window(photo.shape)
        crop = photo[rows, columns]
        before = np.array(crop.shape[1::-1])
        scaled: Array = before * min(1.0, self._side / frame.side)
        after = np.maximum(np.rint(scaled), 1).astype(int)
        self._landmarks[path] = (landmarks - [columns.start, rows.start] + 0.5) * after / before - 0.5
        return resize(crop, *after).copy()

    def sample(self, rng: Generator, paired_fraction: float = 0.25) -> list[Face]:
        """One photo of a person or, for the fraction `paired_fraction` of draws, two different ones."""
        while True:
            groups = (
                self._multi_photo_groups
                if self._multi_photo_groups and (rng.random() < paired_fraction or not self._single_photo_groups)
                else self._single_photo_groups
            )
            selected = rng.permutation(groups[rng.integers(len(groups))])[:2].tolist()
            photos = ((self._photos.get(index), self._photos.paths[index]) for index in selected)
            if faces := [(pixels, self._landmarks[path]) for pixels, path in photos if pixels is not None]:
                return faces


def load_face_caches(sources: DataSources, side: int) -> tuple[FaceCache, FaceCache]:
    """Return the training faces and the held-out faces, split by person, with frames of at most `side` pixels."""
    people = find_people(sources.directories, sources.identities)
    locate = make_landmark_locator(sources.landmarks, people)
    training, held_out = split_people(people, sources.holdout)
    log.info("training on %d people; %d are held out for the sample sheets", len(training), len(held_out))
    return FaceCache(training, locate, side), FaceCache(held_out or training, locate, side)


class FaceCacheDataset(SeededDataset):
    """The base class of datasets of face crops."""

    def __init__(self, faces: FaceCache, config: TrainingConfig) -> None:
        super().__init__(config)
        self.faces = faces

    @classmethod
    def create_datasets(cls, sources: DataSources, config: TrainingConfig) -> tuple[SeededDataset, SeededDataset]:
        training, held_out = load_face_caches(sources, round(1.1 * config.size))
        return cls(training, config), cls(held_out, config)


def sample_view(face: Face, rng: Generator, size: int, jitter: float) -> Face:
    """A crop, mirrored or not, whose position, side and angle are off by about `jitter`."""
    pixels, landmarks = face
    frame = get_bounding_frame(landmarks, get_roll_angle(landmarks) * (rng.random() < 0.7) + rng.normal(0, 2 * jitter))
    center = frame.center + rng.normal(0, 0.5 * jitter, 2) * frame.side
    matrix = Frame(center, frame.side * np.exp(rng.normal(0, jitter)), frame.angle).to_crop(size)
    if rng.random() < 0.5:
        matrix[0] = [0, 0, size - 1] - matrix[0]
        landmarks = landmarks[MIRRORED]
    return cv2.warpAffine(pixels, matrix, (size, size), borderMode=cv2.BORDER_REPLICATE), transform_points(
        landmarks, matrix
    )
