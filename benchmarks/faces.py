"""Face fills without a reference against those with a stranger's photo, by the masked part of the face."""

from pathlib import Path
from typing import Any

import cv2
import numpy as np

from inpaintrt import Inpainter, InputError
from inpaintrt.arrays import Array
from inpaintrt.pipelines.face.geometry import LEFT_EYE, RIGHT_EYE
from inpaintrt_train.evaluation.faces import SIZE, load_views, select_references
from inpaintrt_train.evaluation.metrics import average_scores, score_fills
from inpaintrt_train.evaluation.sheets import make_contact_sheet, save_sheet

PARTS = {"eyes": np.r_[LEFT_EYE, RIGHT_EYE], "one eye": np.r_[LEFT_EYE], "mouth": np.r_[48:68]}
MARGIN = 8  # pixels around a part's landmarks
METHODS = ("stranger", "no reference")
NAMES = [f"{part}, {method}" for part in PARTS for method in METHODS]
MODELS = ("face", "face-edge")


def draw_box(points: Array) -> Array:
    first, last = (np.rint(x).astype(int).tolist() for x in (points.min(0) - MARGIN, points.max(0) + MARGIN))
    return cv2.rectangle(np.zeros((SIZE, SIZE), np.uint8), first, last, (255,), -1)


def score_parts(model: str, data_directory: Path, sheet_path: Path) -> dict[str, Any]:
    inpaint = Inpainter(model, "cpu")
    people = load_views(inpaint, data_directory / "faces/people/val", None, data_directory / "faces/landmarks.csv")
    scores: dict[str, list[dict[str, float]]] = {}
    sheet, missed_count = [], 0
    for person_index, views in enumerate(people):
        for index, view in enumerate(views):
            references = select_references(people, person_index, index)[1].reference, None
            masks = [draw_box(view.landmarks[indices]) for indices in PARTS.values()]
            try:
                fills = [inpaint(view.crop, mask, reference) for mask in masks for reference in references]
            except InputError:
                missed_count += 1
                continue
            for name, score in zip(NAMES, score_fills(view.crop, fills), strict=True):
                scores.setdefault(name, []).append(score)
            if index == person_index % len(views):
                sheet.append([view.crop, *fills])
    save_sheet(make_contact_sheet(sheet, ("ground truth", *METHODS * len(PARTS))), sheet_path)
    return {"faces not found": missed_count} | {name: average_scores(values) for name, values in scores.items()}


def run_benchmark(data_directory: Path, output_directory: Path) -> dict[str, Any]:
    return {model: score_parts(model, data_directory, output_directory / f"{model}-parts.png") for model in MODELS}
