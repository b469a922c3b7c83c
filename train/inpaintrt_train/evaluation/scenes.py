"""A scene model's scores by hole ratio, as in the paper's Table 1."""

import logging
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from inpaintrt import Inpainter, InputError
from inpaintrt.arrays import Array, crop_center_square
from inpaintrt.io.decode import read_photo, read_rgb
from inpaintrt.io.files import find_images
from inpaintrt.io.masks import find_hole
from inpaintrt.io.pairing import PairedFiles, get_single_match
from inpaintrt_train.data.masks import generate_hole
from inpaintrt_train.evaluation.accumulator import BASELINE_METHOD, ScoreAccumulator, time_fill
from inpaintrt_train.evaluation.metrics import fill_telea
from inpaintrt_train.evaluation.sheets import make_contact_sheet

log = logging.getLogger("inpaintrt.eval")
SIZE = 256
_BINS = ("0-20%", "20-40%", "40-60%", "60-100%")
DEFAULT_METHOD = "default"
_METHODS = (BASELINE_METHOD, "network", DEFAULT_METHOD)
_SHEET_ROW_COUNT = 3  # photos of each bin on the sheet


def _iterate_examples(data_directory: Path, masks_path: Path | None) -> Iterator[tuple[Array, Array]]:
    mask_directory = PairedFiles(masks_path) if masks_path else None
    for index, path in enumerate(find_images(data_directory)):
        try:
            photo = read_rgb(path)
            if mask_directory:
                mask = get_single_match(path, mask_directory.find_matches(path, path.relative_to(data_directory)))
                hole = (find_hole(read_photo(mask).pixels, photo) != 0).view(np.uint8)
                hole = (crop_center_square(hole * 255, SIZE) > 127).view(np.uint8)
            else:
                min_fraction = 0.2 * (index % 3)
                hole = generate_hole(np.random.default_rng(index), SIZE, max(min_fraction, 0.02), min_fraction + 0.2)
            if not 0 < cv2.countNonZero(hole) < hole.size:
                raise InputError(f"the middle square of {path} has no hole, or nothing else")
        except InputError as error:
            log.warning("skipped: %s", error)
        else:
            yield crop_center_square(photo, SIZE), hole


def score_scenes(
    inpaint: Inpainter, data_directory: Path, masks_path: Path | None, with_fid: bool = False
) -> tuple[dict[str, Any], Array]:
    """Return the report and a contact sheet. Each photo in `data_directory` is scored on its center square at 256 px.

    `masks_path` holds masks that pair with the photos by name. Without it, holes are generated. `with_fid` adds
    FID and KID.

    Raises:
        InputError: No photo could be scored.
    """
    scores, sheet_rows = ScoreAccumulator(_METHODS, with_fid), defaultdict[str, list[list[Array]]](list)
    for photo, hole in _iterate_examples(data_directory, masks_path):
        name = _BINS[int(np.searchsorted((0.2, 0.4, 0.6), hole.mean()))]
        fills = [time_fill(fill_telea, photo, hole)]
        fills += [time_fill(inpaint, photo, hole, hole="white", texture=on) for on in (False, True)]
        scores.add_photo(name, photo, fills)
        if len(sheet_rows[name]) < _SHEET_ROW_COUNT:
            sheet_rows[name].append([photo | hole[..., None] * 255, *(fill.image for fill in fills), photo])
    if not sheet_rows:
        raise InputError(f"no photo in {data_directory} could be scored")
    return scores.summarize_scores(), make_contact_sheet(
        [row for name in _BINS for row in sheet_rows[name]], ("input", *_METHODS, "ground truth")
    )
