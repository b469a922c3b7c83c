"""The interface to the segmentation network. Its PyTorch implementation is imported only when it is opened."""

from collections.abc import Sequence
from importlib import import_module
from importlib.util import find_spec
from typing import Any, Protocol

import cv2
import numpy as np

from inpaintrt.arrays import Array, count_channels, to_8bit, to_rgb8
from inpaintrt.errors import SelectionUnavailableError, format_install_hint

INPUT_SIZE = 1024
FOREGROUND_LABEL, BOX_LABELS = 1, (2, 3)


class ObjectTracker(Protocol):
    def __call__(self, frame: Array) -> Array:
        """Return each object's logits in the next frame."""

    def discard_match(self, object_index: int) -> None:
        """Remove the object's match in the latest frame from the memory, so that it is not tracked further."""


class SelectionNetwork(Protocol):
    """Images come from `to_network_input`. Logits are [N,256,256], and positive inside the object."""

    def encode_image(self, image: Array) -> Any:
        """Return the embedding of `image`."""

    def decode_masks(self, embedding: Any, points: Array, labels: Sequence[int]) -> tuple[Array, Array]:
        """Return three candidates' logits and predicted IoUs, for [K,2] `points` in the pixels of the input."""

    def create_tracker(self, masks: Sequence[Array]) -> ObjectTracker:
        """Return a tracker for the objects that `masks` mark on the first frame."""


def check_installed() -> None:
    """Raise `SelectionUnavailableError` unless the `select` extra is installed. This imports none of it."""
    if not all(map(find_spec, ("torch", "transformers"))):
        raise SelectionUnavailableError(f"selection needs PyTorch and transformers: {format_install_hint('select')}")


def open_network(device: str | None) -> SelectionNetwork:
    """Load SAM 2.1 on the PyTorch `device`. Raises SelectionUnavailableError if it cannot be downloaded."""
    return import_module("inpaintrt_selection.network").SamNetwork(device)


def to_network_input(pixels: Array) -> Array:
    """Stretch a photo of any layout to a square of `INPUT_SIZE` in uint8 RGB, over grey where it is transparent."""
    reduced = cv2.resize(pixels, get_working_size(pixels.shape), interpolation=cv2.INTER_AREA)
    rgb = to_rgb8(reduced)
    if count_channels(reduced) in (2, 4):
        alpha = to_8bit(reduced[..., -1:]) / np.float32(255)
        rgb = np.rint(rgb * alpha + 128 * (1 - alpha)).astype(np.uint8)
    return cv2.resize(rgb, (INPUT_SIZE, INPUT_SIZE))


def get_working_size(shape: tuple[int, ...]) -> tuple[int, int]:
    """Return the width and height at which the network resolves a photo of `shape`."""
    return min(shape[1], INPUT_SIZE), min(shape[0], INPUT_SIZE)
