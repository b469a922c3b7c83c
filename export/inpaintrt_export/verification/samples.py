"""Sample inputs for a graph of any signature."""

from pathlib import Path
from zipfile import BadZipFile

import numpy as np
import onnx_ir as ir

from inpaintrt.arrays import Array, Tensors, crop_center_square, resize
from inpaintrt.artifacts.metadata import InputShape
from inpaintrt.errors import InputError
from inpaintrt.io.decode import read_rgb
from inpaintrt.io.files import find_images
from inpaintrt_export.importers.signature import Signature
from inpaintrt_export.verification.cases import generate_sized_cases, load_photos
from inpaintrt_train.data.masks import generate_hole

DEFAULT_SIZE = 256
_MIN_SIZE = 32
_CALIBRATION_COUNT = 48


def _encode_inputs(signature: Signature, image: Array, mask: Array, invert_mask: bool = False) -> Tensors:
    """Return the graph's inputs for uint8 NHWC arrays, with the hole blanked as `adopt` does it."""
    options, (scale, shift) = signature.options, signature.get_encoding()
    is_hole = mask.transpose(0, 3, 1, 2) != 0
    colors = image[..., :: -1 if options.bgr else 1].transpose(0, 3, 1, 2) * scale + shift
    colors = np.where(is_hole, options.blank_value, colors)
    marks = np.where(is_hole != invert_mask, *signature.mask_values[::-1])
    if signature.mask is None:
        feeds = {signature.image: np.concatenate((colors, marks)[:: -1 if options.mask_first else 1], 1)}
    else:
        feeds = {signature.image: colors, signature.mask: marks.repeat(signature.get_shape(signature.mask)[1] or 1, 1)}

    inputs = {}
    for value, planes in feeds.items():
        assert value.dtype is not None
        array = planes.transpose(0, 2, 3, 1) if signature.layout == "nhwc" else planes
        array = array.round() if value.dtype.is_integer() else array
        inputs[str(value.name)] = np.ascontiguousarray(array, value.dtype.numpy())
    return inputs


def make_blank_inputs(signature: Signature, shape: InputShape) -> Tensors:
    """A black image with one hole pixel."""
    mask = np.zeros((*shape, 1), np.uint8)
    mask[:, shape.height // 2, shape.width // 2] = 1
    return _encode_inputs(signature, np.zeros((*shape, 3), np.uint8), mask)


def _select_shape(signature: Signature, default: InputShape) -> InputShape:
    batch, _, height, width = signature.get_shape(signature.image)
    return InputShape(batch or default.batch, height or default.height, width or default.width)


def make_test_samples(signature: Signature, size: int, batch: int = 1, aspect: int = 1) -> dict[str, Tensors]:
    """The sample photos and the hard cases by name. Unless the mask's polarity is known, each comes in both."""
    shape, samples = _select_shape(signature, InputShape(batch, size, aspect * size)), {}
    if min(shape[1:]) < _MIN_SIZE:
        raise InputError(f"the graph takes sides under {_MIN_SIZE} px: put .npz inputs in a `calibration` directory")
    for name, case in generate_sized_cases(load_photos(None, False), size, shape, shape, True):
        samples[name] = _encode_inputs(signature, case["image"], case["mask"])
        if not signature.options.mask_values:
            samples[f"{name}, mask inverted"] = _encode_inputs(signature, case["image"], case["mask"], True)
    return samples


def _select_evenly(paths: list[Path]) -> list[Path]:
    return paths[:: -(-len(paths) // _CALIBRATION_COUNT)]


def load_photo_samples(signature: Signature, size: int, directory: Path) -> dict[str, Tensors]:
    """Up to 48 photos of `directory` with generated holes. Unless the mask's polarity is known, it alternates."""
    (batch, height, width), rng = _select_shape(signature, InputShape(1, size, size)), np.random.default_rng(0)
    samples = {}
    for index, path in enumerate(_select_evenly(find_images(directory))):
        image = resize(crop_center_square(read_rgb(path), max(height, width)), width, height)
        mask = generate_hole(rng, max(height, width))[:height, :width, None]
        invert_mask = not signature.options.mask_values and index % 2 == 1
        samples[str(path)] = _encode_inputs(signature, np.stack([image] * batch), np.stack([mask] * batch), invert_mask)
    return samples


def load_array_samples(graph: ir.Graph, directory: Path) -> dict[str, Tensors]:
    """Up to 48 of the .npz files in `directory`, each with one array for each input of `graph`."""
    paths, names, samples = sorted(directory.glob("*.npz")), [str(value.name) for value in graph.inputs], {}
    for path in _select_evenly(paths) if paths else []:
        try:
            with np.load(path) as arrays:
                samples[str(path)] = {name: arrays[name] for name in names}
        except (BadZipFile, EOFError, KeyError, TypeError, ValueError) as error:
            raise InputError(f"{path} must be an .npz file with the arrays {', '.join(names)}") from error
    return samples
