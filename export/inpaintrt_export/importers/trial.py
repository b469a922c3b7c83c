"""A trial fill that shows whether a wrapped graph's signature can be right."""

from typing import NamedTuple

import cv2
import numpy as np
import onnx_ir as ir

from inpaintrt import samples
from inpaintrt.arrays import Array, crop_center_square
from inpaintrt.io.decode import read_rgb
from inpaintrt_export.importers.wrapper import PREDICTION
from inpaintrt_export.verification.runner import GraphRunner

_BRIGHT_LEVEL, _DARK_LEVEL, _CONTRAST = 190, 60, 0.4
_MIN_RESPONSE = 0.25  # the fraction of a change in the surroundings' brightness that the fill must follow
_MAX_FILL_ERROR, _MAX_KNOWN_ERROR, _MAX_BOUNDARY_ERROR = 100, 16, 12  # levels
_COPY_CORRELATION = 0.95  # above this, a network reproduces the known pixels


class TrialResult(NamedTuple):
    fault: str | None
    error: float  # the mean absolute error in the hole, in levels


def _describe_fault(images: Array, predictions: Array, hole: Array) -> str | None:
    """`images` and `predictions` hold a bright trial and a dark one."""
    if not np.isfinite(predictions[:, hole]).all():
        return "the fill is not finite (inpaintrt optimize repairs partial convolutions)"
    expected, actual = (x[:, hole].clip(0, 255).mean((1, 2)) for x in (images, predictions))
    ignores_surroundings = actual[0] - actual[1] < _MIN_RESPONSE * (expected[0] - expected[1])
    if ignores_surroundings or np.abs(actual - expected).max() > _MAX_FILL_ERROR:
        return "holes in images of level {:.0f} and {:.0f} are filled with {:.0f} and {:.0f}".format(*expected, *actual)

    errors, kernel = np.abs(predictions - images), np.ones((3, 3), np.uint8)
    known = cv2.dilate(hole.view(np.uint8), kernel, iterations=len(hole) // 16) == 0
    copies = predictions[:, known].ravel()
    is_copy = copies.std() > 0 and np.corrcoef(copies, images[:, known].ravel())[0, 1] > _COPY_CORRELATION
    if is_copy and errors[:, known].mean() > _MAX_KNOWN_ERROR:
        return f"known pixels come back {errors[:, known].mean():.0f} levels off"
    interior = cv2.erode(hole.view(np.uint8), kernel) > 0
    offsets = [np.abs((predictions - images)[:, region].mean((1, 2))) for region in (hole & ~interior, interior)]
    if (offsets[0] - offsets[1]).max() > _MAX_BOUNDARY_ERROR:
        return "the blanked hole shows along the fill's boundary"
    return None


def run_trial_fill(model: ir.Model, size: int) -> TrialResult:
    """Fill a square hole in a bright and a dark version of a sample photo.

    Raises:
        InputError: ONNX Runtime cannot load or run `model`.
    """
    photo = crop_center_square(read_rgb(samples.SCENES["cat"][0]), size).astype(np.float32)
    images = np.stack([(photo - photo.mean()) * _CONTRAST + x for x in (_BRIGHT_LEVEL, _DARK_LEVEL)]).clip(0, 255)
    hole = np.zeros((size, size), bool)
    hole[3 * size // 8 : 5 * size // 8, 3 * size // 8 : 5 * size // 8] = True

    model = model.clone()
    model.graph.outputs.append(prediction := ir.convenience.create_value_mapping(model.graph)[PREDICTION])
    prediction.type = ir.TensorType(ir.DataType.FLOAT)
    run, mask = GraphRunner(model), hole.view(np.uint8)[None, ..., None]
    outputs = [run({"image": image[None].round().astype(np.uint8), "mask": mask}) for image in images]
    predictions = np.concatenate([output[PREDICTION] for output in outputs])
    if predictions.shape != images.shape:
        return TrialResult(f"the output has the shape {predictions.shape[1:]}, not {images.shape[1:]}", np.inf)
    return TrialResult(_describe_fault(images, predictions, hole), float(np.abs(predictions - images)[:, hole].mean()))
