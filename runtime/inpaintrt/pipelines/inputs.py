"""Converting the callers' image types to NumPy arrays, and results back."""

import sys
from typing import Any

import numpy as np
from PIL import Image

from inpaintrt.arrays import Array, count_channels
from inpaintrt.errors import InputError
from inpaintrt.io.decode import check_pixel_count, from_pil

_CPU_DEVICE_TYPE, _PINNED_DEVICE_TYPE = 1, 3  # in DLPack


def to_array(image: Any, name: str) -> Array:
    """Return a NumPy array, a PIL image or a CPU tensor as an array. `name` names it in errors.

    Raises:
        InputError: `image` is of another type, is on a GPU, or cannot be read through DLPack.
    """
    if isinstance(image, np.ndarray):
        return image
    if isinstance(image, Image.Image):
        return np.asarray(image) if image.mode == "F" else from_pil(image, name).pixels
    if not hasattr(image, "__dlpack_device__"):
        raise InputError(f"{name} must be a numpy array, a PIL image or a tensor, not {type(image).__name__}")
    if image.__dlpack_device__()[0] not in (_CPU_DEVICE_TYPE, _PINNED_DEVICE_TYPE):
        raise InputError(f"{name} is on a GPU, but this call runs from the host: move all arguments to one device")
    try:
        return np.from_dlpack(image)
    except (BufferError, RuntimeError) as error:
        raise InputError(f"{name} cannot be read through DLPack: {error}") from error


def to_photo_pixels(image: Any, name: str) -> Array:
    """As `to_array`, and raises InputError unless the result is one photo of a supported layout and size."""
    pixels = to_array(image, name)
    has_layout = pixels.ndim in (2, 3) and count_channels(pixels) <= 4 and pixels.size
    if pixels.dtype not in (np.uint8, np.uint16) or not has_layout:
        raise InputError(
            f"{name} must be uint8 or uint16, [H,W] or [H,W,1 to 4], not {pixels.dtype} {list(pixels.shape)}"
        )
    check_pixel_count(pixels.shape[0] * pixels.shape[1], name)
    return pixels


def split_batch_mask(mask: Array, batch: Array) -> list[Array]:
    """Return a mask for each image of `batch`, from one mask per image or one [H,W] mask for all.

    Raises:
        InputError: `mask` holds another number of masks than `batch` has images.
    """
    if mask.ndim == 2:
        return [mask] * len(batch)
    if mask.ndim < 2 or len(mask) != len(batch):
        raise InputError(
            f"the image is a batch of {len(batch)}, so the mask must be [H,W] or [{len(batch)},H,W], "
            f"not {list(mask.shape)}"
        )
    return list(mask)


def convert_to_type_of(result: Any, image: Any) -> Any:
    """Return `result` as an array of the library that `image` is from, if that library imports DLPack."""
    library = sys.modules.get(type(image).__module__.partition(".")[0])
    from_dlpack = getattr(library, "from_dlpack", None)
    return result if isinstance(image, np.ndarray) or from_dlpack is None else from_dlpack(result)
