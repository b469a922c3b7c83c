"""The shipped models' scores on the validation data, and the sheets to judge them by."""

from pathlib import Path
from typing import Any

import cv2
import numpy as np

from benchmarks.common import make_object_mask
from inpaintrt import Inpainter
from inpaintrt.arrays import Array
from inpaintrt.io.decode import read_rgb
from inpaintrt.io.files import find_images
from inpaintrt_train.evaluation.faces import score_faces
from inpaintrt_train.evaluation.scenes import score_scenes
from inpaintrt_train.evaluation.sheets import make_contact_sheet, save_sheet


def compute_high_frequency_energy(image: Array, mask: Array) -> float:
    """The mean square of what a Gaussian of 1.5 px removes, from 3 px inside the hole."""
    grey = cv2.cvtColor(image, cv2.COLOR_RGB2GRAY).astype(np.float32)
    inner = cv2.erode(mask, np.ones((7, 7), np.uint8)) > 0
    return float(np.square(grey - cv2.GaussianBlur(grey, (0, 0), 1.5))[inner].mean())


def score_texture_energy(inpaint: Inpainter, photos: list[Path], sheet_path: Path) -> dict[str, Any]:
    """Five object-shaped holes of 100 to 200 px in each photo."""
    rng, ratios, rows = np.random.default_rng(0), [], []
    for photo in map(read_rgb, photos):
        rows.append([])
        for index in range(5):
            x, y = centre = rng.integers(120, np.array(photo.shape[1::-1]) - 120)
            mask = make_object_mask(rng, photo.shape, centre, rng.uniform(100, 200))
            fills = [inpaint(photo, mask, texture=on) for on in (False, True)]
            ratios.append(
                [
                    compute_high_frequency_energy(fill, mask) / compute_high_frequency_energy(photo, mask)
                    for fill in fills
                ]
            )
            rows[-1] += [image[y - 120 : y + 120, x - 120 : x + 120] for image in (*fills, photo) if index < 2]
    save_sheet(make_contact_sheet(rows, ("network", "default", "ground truth") * 2), sheet_path)
    return dict(zip(("network", "default"), np.percentile(ratios, (25, 50, 75), axis=0).T.tolist(), strict=True))


def run_benchmark(data_directory: Path, output_directory: Path) -> dict[str, Any]:
    scene = Inpainter("scene", "cpu")
    scenes, scene_sheet = score_scenes(scene, data_directory / "scenes/val", data_directory / "scenes/val_masks")
    faces, face_sheet = score_faces(
        Inpainter("face", "cpu"), data_directory / "faces/people/val", None, data_directory / "faces/landmarks.csv"
    )
    save_sheet(scene_sheet, output_directory / "scenes.png")
    save_sheet(face_sheet, output_directory / "faces.png")
    energy = score_texture_energy(scene, find_images(data_directory / "scenes/large"), output_directory / "texture.png")
    return {"scenes": scenes, "faces": faces, "high-frequency energy ratio, quartiles": energy}
