"""A face model's scores under the center mask, through its own detector and landmarks."""

import logging
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from inpaintrt import Inpainter, InputError, Reference
from inpaintrt.arrays import Array
from inpaintrt.io.decode import read_rgb
from inpaintrt.pipelines.face.finder import FaceFinder
from inpaintrt.pipelines.face.geometry import extract_crop, get_bounding_frame, transform_points
from inpaintrt_train.data.face_masks import make_center_hole
from inpaintrt_train.data.people import find_people
from inpaintrt_train.data.tables import read_landmarks
from inpaintrt_train.evaluation.accumulator import BASELINE_METHOD, ScoreAccumulator, time_fill
from inpaintrt_train.evaluation.metrics import fill_telea
from inpaintrt_train.evaluation.sheets import make_contact_sheet

log = logging.getLogger("inpaintrt.eval")
SIZE = 128
DEFAULT_METHOD, NO_REFERENCE_METHOD = "right reference", "no reference"
_REFERENCE_METHODS = (DEFAULT_METHOD, "stranger")
_SHEET_ROW_COUNT = 8


class View(NamedTuple):
    crop: Array
    landmarks: Array  # in the crop
    reference: Reference


def compute_landmark_error(prediction: Array, target: Array) -> float:
    """Mean distance, as a fraction of that between the outer eye corners."""
    return float(np.linalg.norm(prediction - target, axis=1).mean() / np.linalg.norm(target[45] - target[36]))


def load_views(
    inpaint: Inpainter, data_directory: Path, identities_path: Path | None, landmarks_path: Path | None
) -> list[list[View]]:
    """Return each person's photos as crops of `SIZE`, without those that show no face."""
    people = find_people([data_directory], identities_path)
    listed = (
        read_landmarks(landmarks_path, [path for paths in people.values() for path in paths]) if landmarks_path else {}
    )
    groups: list[list[View]] = []
    for paths in people.values():
        groups.append([])
        for path in paths:
            try:
                photo = read_rgb(path)
                landmarks = (
                    listed[path] if landmarks_path else FaceFinder(inpaint.model.graphs).find_largest(photo, "it")
                )
                frame = get_bounding_frame(landmarks)
                crop = extract_crop(photo, None, frame, SIZE)[0]
                groups[-1].append(
                    View(crop, transform_points(landmarks, frame.to_crop(SIZE)), inpaint.encode_reference(photo))
                )
            except InputError as error:
                log.warning("skipped %s: %s", path, error)
    return [views for views in groups if views]


def select_references(people: list[list[View]], person_index: int, index: int) -> list[View]:
    """Return the matched and the mismatched reference for view `index` of a person who has several.

    The first is the next view in the other half of the person's sorted photos, which for names such as EXPRESSION_POSE
    changes both. The second is that view of the next person.
    """
    half = len(people[person_index]) // 2
    other_index = (half if index < half else 0) + (index + 1) % half
    groups = people[person_index], people[(person_index + 1) % len(people)]
    return [views[other_index % len(views)] for views in groups]


def score_faces(
    inpaint: Inpainter,
    data_directory: Path,
    identities_path: Path | None,
    landmarks_path: Path | None,
    with_fid: bool = False,
) -> tuple[dict[str, Any], Array]:
    """Return the report, and a sheet of faces filled with no reference, the person's and a stranger's.

    The last two need two or more people, one of them with several photos. A person with one photo then counts for the
    landmarks alone, so that all methods are scored on the same photos.

    Args:
        inpaint: A face model.
        data_directory: Photos, with a subdirectory per person unless `identities_path` is given.
        identities_path: A table of file names and people.
        landmarks_path: A table of ground-truth landmarks, against which the predictor is also scored.
        with_fid: Whether to add FID and KID.

    Raises:
        InputError: No face could be scored.
    """
    people, hole = load_views(inpaint, data_directory, identities_path, landmarks_path), make_center_hole(SIZE)
    has_pairs = len(people) > 1 and max(map(len, people)) > 1
    methods = (BASELINE_METHOD, *(_REFERENCE_METHODS if has_pairs else ()), NO_REFERENCE_METHOD)
    accumulator = ScoreAccumulator(methods, with_fid)
    scores, errors, missed_count, sheet = [], [], 0, list[list[Array]]()
    for person_index, views in enumerate(people):
        for index, view in enumerate(views):
            try:
                predictions = [inpaint.find_landmarks(view.crop, mask) for mask in (0 * hole, hole)]
            except InputError:
                missed_count += 1
                continue
            errors.append([compute_landmark_error(points, view.landmarks) for points in predictions])
            if has_pairs and len(views) < 2:
                continue

            references = select_references(people, person_index, index) if has_pairs else []
            fills = [time_fill(inpaint, view.crop, hole, x) for x in (*(x.reference for x in references), None)]
            scores.append(accumulator.add_photo("centre", view.crop, [time_fill(fill_telea, view.crop, hole), *fills]))
            if len(sheet) < _SHEET_ROW_COUNT and index == person_index % len(views):
                pairs = [x for other, fill in zip(references, fills, strict=False) for x in (other.crop, fill.image)]
                sheet.append([view.crop, view.crop | hole[..., None] * 255, fills[-1].image, *pairs])
    if not scores:
        raise InputError(f"no face in {data_directory} could be scored")

    report = accumulator.summarize_scores() | {"faces": len(errors), "faces_not_found": missed_count}
    if landmarks_path:
        report["landmark_error_clear"], report["landmark_error_masked"] = np.mean(errors, 0).tolist()
    if has_pairs:
        wins = [matched["lpips"] < mismatched["lpips"] for _, matched, mismatched, _ in scores]
        report["right_reference_wins"] = float(np.mean(wins))
    titles = ("ground truth", "input", NO_REFERENCE_METHOD, "same person", "fill", "stranger", "fill")
    return report, make_contact_sheet(sheet or [[view.crop]], titles)
