"""The shipped models' scores on the validation data, and the sheets to judge them by."""

from pathlib import Path
from typing import Any

import cv2
import numpy as np
from scipy.spatial import KDTree

from benchmarks.common import make_object_mask
from inpaintrt import Inpainter
from inpaintrt.arrays import Array
from inpaintrt.io.decode import read_rgb
from inpaintrt.io.files import find_images
from inpaintrt_train.evaluation.faces import score_faces
from inpaintrt_train.evaluation.metrics import score_fills
from inpaintrt_train.evaluation.scenes import score_scenes
from inpaintrt_train.evaluation.sheets import make_contact_sheet, save_sheet


def compute_high_frequency_energy(image: Array, mask: Array) -> float:
    """The mean square of what a Gaussian of 1.5 px removes, from 3 px inside the hole."""
    gray = cv2.cvtColor(image, cv2.COLOR_RGB2GRAY).astype(np.float32)
    inner = cv2.erode(mask, np.ones((7, 7), np.uint8)) > 0
    return float(np.square(gray - cv2.GaussianBlur(gray, (0, 0), 1.5))[inner].mean())


def measure_stains(image: Array, mask: Array) -> Array:
    """The Lab distance from each blurred hole pixel to the nearest colour within 32 px, with lightness weighted 0.3."""
    lab = cv2.cvtColor(cv2.GaussianBlur(image.astype(np.float32) / 255, (0, 0), 4), cv2.COLOR_RGB2Lab) * (0.3, 1, 1)
    ring = cv2.dilate(mask, np.ones((65, 65), np.uint8)) > mask
    return np.asarray(KDTree(lab[ring]).query(lab[mask > 0][::7])[0])


def score_large_holes(inpaint: Inpainter, photos: list[Path], sheet_path: Path) -> dict[str, Any]:
    """Five object-shaped holes of 100 to 200 px in each photo."""
    rng, scores, stains, rows = np.random.default_rng(0), [], [], []
    for photo in map(read_rgb, photos):
        rows.append([])
        for index in range(5):
            x, y = center = rng.integers(120, np.array(photo.shape[1::-1]) - 120)
            mask = make_object_mask(rng, photo.shape, center, rng.uniform(100, 200))
            fill, window = inpaint(photo, mask), np.s_[y - 120 : y + 120, x - 120 : x + 120]
            (score,) = score_fills(photo[window].copy(), [fill[window].copy()])
            energy = compute_high_frequency_energy(fill, mask) / compute_high_frequency_energy(photo, mask)
            scores.append((score["psnr"], score["lpips"], energy))
            stains.append([measure_stains(image, mask) for image in (fill, photo)])
            rows[-1] += [fill[window], photo[window]] if index < 3 else []
    save_sheet(make_contact_sheet(rows, ("fill", "ground truth") * 3), sheet_path)
    psnr, lpips, energies = np.transpose(scores)
    return {
        "psnr": psnr.mean(),
        "lpips": lpips.mean(),
        "high-frequency energy ratio, quartiles": np.percentile(energies, (25, 50, 75)).tolist(),
        "stains, 90th percentile, of the fill and the photo": np.percentile(np.hstack(stains), 90, 1).tolist(),
    }


def run_benchmark(data_directory: Path, output_directory: Path) -> dict[str, Any]:
    scene = Inpainter("scene", "cpu")
    scenes, scene_sheet = score_scenes(scene, data_directory / "scenes/val", data_directory / "scenes/val_masks")
    faces, face_sheet = score_faces(
        Inpainter("face", "cpu"), data_directory / "faces/people/val", None, data_directory / "faces/landmarks.csv"
    )
    save_sheet(scene_sheet, output_directory / "scenes.png")
    save_sheet(face_sheet, output_directory / "faces.png")
    large = score_large_holes(scene, find_images(data_directory / "scenes/large"), output_directory / "texture.png")
    return {"scenes": scenes, "faces": faces, "large holes": large}
