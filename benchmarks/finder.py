"""How many faces the detector finds, and how close the landmarks are, by face size, occlusion and face count."""

from pathlib import Path
from typing import Any

import cv2
import numpy as np

from inpaintrt.arrays import Array, resize
from inpaintrt.backends.registry import open_model
from inpaintrt.io.decode import read_rgb
from inpaintrt.io.files import find_images
from inpaintrt.pipelines.face.finder import FaceFinder
from inpaintrt.pipelines.face.geometry import (
    Frame,
    extract_crop,
    get_bounding_frame,
    get_upright_frame,
    transform_points,
)
from inpaintrt_train.architectures.detector.dataset import paste_face
from inpaintrt_train.data.face_cache import Face
from inpaintrt_train.data.face_masks import OCCLUSIONS, draw_occlusion
from inpaintrt_train.data.tables import read_landmarks
from inpaintrt_train.evaluation.faces import compute_landmark_error

SIDE = 512
HOLES = {  # rows and columns of a 128 px crop
    "clear": np.s_[:0, :0],
    "small": np.s_[26:54, 30:62],
    "center": np.s_[32:96, 32:96],
    "lower half": np.s_[58:122, 8:120],
    "side half": np.s_[12:120, 60:124],
    "large off-center": np.s_[20:104, 14:90],
}


def _is_found(finder: FaceFinder, photo: Array, target: Array, occlusion: int | None, rng: Any) -> bool:
    """Whether a detection has this face's centre and size."""
    hole = None
    if occlusion is not None:
        hole = draw_occlusion(np.zeros(photo.shape[:2], np.uint8), OCCLUSIONS[occlusion](target, rng)) * 255
        photo = cv2.copyTo(photo, 255 - hole)
    expected = get_upright_frame(target)
    frames = (get_upright_frame(points) for points in finder.find_faces(photo, hole))
    candidates = (frame for frame in frames if np.linalg.norm(frame.center - expected.center) < 0.15 * expected.side)
    return any(1 / 1.3 < frame.side / expected.side < 1.3 for frame in candidates)


def measure_landmark_errors(finder: FaceFinder, faces: list[Face]) -> dict[str, Any]:
    """For each of `HOLES`, the error and the horizontal shift of all points, over the outer eye corners' distance."""
    errors: dict[str, list[tuple[float, float]]] = {name: [] for name in HOLES}
    for photo, landmarks in faces:
        frame = get_bounding_frame(landmarks)
        crop, target = extract_crop(photo, None, frame, 128)[0], transform_points(landmarks, frame.to_crop(128))
        for name, window in HOLES.items():
            hole_mask = np.zeros((128, 128), np.uint8)
            hole_mask[window] = 255
            detections = finder.find_faces(cv2.copyTo(crop, 255 - hole_mask), hole_mask if hole_mask.any() else None)
            if (points := next(detections, None)) is not None:
                shift = abs((points - target)[:, 0].mean()) / np.linalg.norm(target[45] - target[36])
                errors[name].append((compute_landmark_error(points, target), shift))
    return {
        name: {"found": len(x), "mean": float(np.mean(x, 0)[0]), "p90 shift": float(np.percentile(x, 90, 0)[1])}
        for name, x in errors.items()
    }


def run_benchmark(data_directory: Path, output_directory: Path) -> dict[str, Any]:
    finder, rng = FaceFinder(open_model("face", "cpu").graphs), np.random.default_rng(0)
    paths = [path for name in ("people", "singles") for path in find_images(data_directory / "faces" / name / "val")]
    targets = read_landmarks(data_directory / "faces/landmarks.csv", paths)
    scenes = [resize(read_rgb(path), SIDE, SIDE) for path in find_images(data_directory / "scenes/val")]
    faces = [(read_rgb(path), landmarks) for path, landmarks in targets.items()]

    hits: dict[str, list[bool]] = {}
    for index, (photo, target) in enumerate(faces):
        frame = get_bounding_frame(target)
        tight_frame = Frame(frame.center, frame.side / 1.25)
        views = {"own photo": (photo, target)}
        views["frame-filling"] = (
            extract_crop(photo, None, tight_frame, SIDE)[0],
            transform_points(target, tight_frame.to_crop(SIDE)),
        )
        for name, side in (("64 px", 64), ("128 px", 128), ("256 px", 256)):
            canvas, position = scenes[index % len(scenes)].copy(), rng.uniform(side / 2, SIDE - side / 2, 2)
            views[name] = canvas, paste_face(canvas, (photo, target), Frame(position, side, rng.normal(0, 0.15)), rng)
        canvas = scenes[-index % len(scenes)].copy()
        for offset, position in enumerate(rng.permutation([(128, 128), (384, 128), (128, 384), (384, 384)])):
            points = paste_face(canvas, faces[index + offset - 3], Frame(position, rng.uniform(64, 170)), rng)
        views["one of four"] = canvas, points
        for name, view in views.items():
            for state, occlusion in (("clear", None), ("masked", index % 3)):
                hits.setdefault(f"{name}, {state}", []).append(_is_found(finder, *view, occlusion, rng))

    return {
        "faces": len(faces),
        "found": {name: float(np.mean(values)) for name, values in hits.items()},
        "scenes with a detection": float(
            np.mean([next(finder.find_faces(scene, None), None) is not None for scene in scenes])
        ),
        "landmark error": measure_landmark_errors(finder, faces),
    }
