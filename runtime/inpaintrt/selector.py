"""Public API for selecting objects by points and boxes."""

import hashlib
from collections.abc import Callable
from functools import cached_property
from typing import Any

import cv2
import numpy as np

from inpaintrt.arrays import Array
from inpaintrt.errors import InputError
from inpaintrt.io.decode import decode_photo
from inpaintrt.io.masks import is_mostly_hole
from inpaintrt.io.photo import MAX_PIXELS
from inpaintrt.pipelines.inputs import to_photo_pixels
from inpaintrt.pipelines.selection.cache import EmbeddingCache
from inpaintrt.pipelines.selection.holes import create_hole
from inpaintrt.pipelines.selection.network import (
    INPUT_SIZE,
    ObjectTracker,
    SelectionNetwork,
    check_installed,
    open_network,
    to_network_input,
)
from inpaintrt.pipelines.selection.objects import EncodedImage, Segment, select_objects, upsample_logits
from inpaintrt.pipelines.selection.prompts import CoordinateList, Prompts, parse_prompts
from inpaintrt.pipelines.selection.verification import TrackVerifier

_MIN_NEW_FRACTION = 0.1  # of a mask, outside the larger ones, for it to be tracked as another object


class Selector:
    """Turns points and boxes into masks, with SAM 2.1. One instance may serve many threads.

    The model loads on first use, and is downloaded if need be. The embeddings of the latest photos are cached.

    Args:
        device: A PyTorch device. The default is CUDA if it is available, and otherwise the CPU.

    Raises:
        SelectionUnavailableError: The `select` extra is not installed.
    """

    def __init__(self, device: str | None = None) -> None:
        check_installed()
        self._device, self._cache = device, EmbeddingCache()

    def __call__(
        self, image: Any, *, points: CoordinateList = (), boxes: CoordinateList = (), exclude: CoordinateList = ()
    ) -> Array:
        """Return a mask for `Inpainter`: [H,W] uint8, 255 on the selected objects and on a margin around them.

        Args:
            image: One host image in any layout that `Inpainter` takes, or the result of `encode_image`.
            points: An (x, y) pixel on each object or part to add.
            boxes: (x0, y0, x1, y1) around each object to add.
            exclude: An (x, y) pixel on each part to subtract.

        Raises:
            InputError: An argument is invalid, or the selection is empty or nearly the whole image.
            SelectionUnavailableError: The model cannot be downloaded.
        """
        return self._select_objects(image, parse_prompts(points, boxes, exclude))[0]

    def encode_image(self, image: Any) -> EncodedImage:
        """Run the image encoder, which takes nearly all of the time. Pass the result as `image` to any calls."""
        pixels = to_photo_pixels(image, "the image")
        network_input = to_network_input(pixels)
        digest = hashlib.sha256(f"{pixels.shape[:2]}".encode() + network_input.tobytes()).digest()
        return self._cache.get_or_encode(b"pixels" + digest, lambda: self._run_encoder(network_input, pixels.shape))

    def encode_file(self, data: bytes, name: str = "the image", max_pixels: int = MAX_PIXELS) -> EncodedImage:
        """As `encode_image`, for the content of an image file, which a cache hit does not decode."""

        def decode_and_encode() -> EncodedImage:
            pixels = decode_photo(data, name, max_pixels).pixels
            return self._run_encoder(to_network_input(pixels), pixels.shape)

        return self._cache.get_or_encode(b"file" + hashlib.sha256(data).digest(), decode_and_encode)

    def create_tracker(
        self, *, points: CoordinateList = (), boxes: CoordinateList = (), exclude: CoordinateList = ()
    ) -> Callable[[Any], Array]:
        """Return a function from each frame of one video, in order, to its mask. Its memory use is bounded.

        The arguments select on the first frame, as for a call. The mask has a wider margin than a call's, and is
        empty where the objects are out of view, as after a cut.
        """
        prompts = parse_prompts(points, boxes, exclude)
        tracker: ObjectTracker | None = None
        verifier = TrackVerifier()

        def track_frame(frame: Any) -> Array:
            nonlocal tracker
            pixels = to_photo_pixels(frame, "the frame")
            if tracker is None:
                masks = _list_distinct_masks(self._select_objects(pixels, prompts)[1])
                tracker = self._network.create_tracker(masks)
            logits = tracker(network_input := to_network_input(pixels))
            is_true_match = np.array(verifier.verify_matches(network_input, logits))
            for object_index in np.flatnonzero(~is_true_match & (logits > 0).any((1, 2))):
                tracker.discard_match(int(object_index))
            hole_mask = create_hole(map(Segment, logits[is_true_match]), pixels.shape, is_tracked=True)
            return hole_mask * np.uint8(0 if is_mostly_hole(hole_mask) else 255)

        return track_frame

    def clear_cache(self) -> None:
        """Discard the cached embeddings."""
        self._cache.clear()

    @cached_property
    def _network(self) -> SelectionNetwork:
        return open_network(self._device)  # first reached under the cache's encoder lock

    def _run_encoder(self, network_input: Array, shape: tuple[int, ...]) -> EncodedImage:
        return EncodedImage(self._network, self._network.encode_image(network_input), shape)

    def _select_objects(self, image: Any, prompts: Prompts) -> tuple[Array, list[Segment]]:
        """Return the mask, and each object's segment."""
        source = image if isinstance(image, EncodedImage) else to_photo_pixels(image, "the image")
        prompts.check_bounds(source.shape)
        segments = select_objects(source if isinstance(source, EncodedImage) else self.encode_image(source), prompts)
        hole = create_hole(segments, source.shape)
        if not cv2.hasNonZero(hole):
            raise InputError("the selection is empty: select another point on the object, or a box around it")
        if is_mostly_hole(hole):
            raise InputError(
                f"the selection is {hole.mean():.0%} of the image, which leaves too little to fill from: "
                "select another point on the object, or a tight box around it"
            )
        return hole * np.uint8(255), segments


def _list_distinct_masks(segments: list[Segment]) -> list[Array]:
    """Return the masks at the network's input size, without repeats, since each one is tracked separately."""
    shape = INPUT_SIZE, INPUT_SIZE
    covered, masks = np.zeros(shape, bool), []
    for mask in sorted((upsample_logits(x.logits, shape).view(bool) for x in segments), key=np.sum, reverse=True):
        if (mask & ~covered).sum() > _MIN_NEW_FRACTION * mask.sum():
            masks.append(mask)
            covered |= mask
    return masks
