"""The masks of a video: one image, a directory of images or another video."""

import itertools
import re
from collections.abc import Generator, Iterator
from contextlib import closing
from pathlib import Path

import av
import cv2
import numpy as np
from av.sidedata.sidedata import Type

from inpaintrt.arrays import Array
from inpaintrt.errors import InputError
from inpaintrt.io.decode import read_photo
from inpaintrt.io.files import has_image_suffix
from inpaintrt.io.video.pixels import FULL_RANGE, get_bit_depth
from inpaintrt.io.video.sources import ContainerSource, list_frame_files, read_displayed_pixels

_NOISE_FRACTION = 0.1  # of white: what a lossy codec may leave in a flat area
_LOSSLESS_SETTINGS_PATTERN = re.compile(rb" (qp=0|lossless)\b")  # x264 and x265 record their settings in an SEI message


class MaskSequence:
    """The mask for each frame, as a player would show it.

    Attributes:
        is_static: Whether one image serves every frame.
        count: The number of masks that a directory holds, or else None.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self._files = list_frame_files(path) if path.is_dir() else []
        self.is_static = not self._files and has_image_suffix(path)
        self.count = len(self._files) or None

    def read_masks(self) -> Iterator[Array]:
        """Yield the arrays for `find_hole`. Raises InputError for a mask that cannot be read."""
        if self.is_static:
            yield from itertools.repeat(read_photo(self.path).pixels)
        elif self._files:
            yield from (read_photo(path).pixels for path in self._files)
        else:
            yield from _read_mask_video(self.path)

    def make_count_error(self, mask_count: int, frame_count: int | str) -> InputError:
        return InputError(
            f"{self.path} has {mask_count} masks but the video has {frame_count} frames: "
            "give one mask for each frame, or one image for all"
        )


def _read_mask_video(path: Path) -> Iterator[Array]:
    """Inter prediction leaves faint flat residues in an empty frame, which by itself would pass for label ids."""
    with closing(_decode_masks(path)) as masks:  # a video without any contrast has no residues
        has_residues = path.is_file() and next((is_lossy for mask, is_lossy in masks if not _is_flat(mask)), False)
    for mask, _ in _decode_masks(path):
        if has_residues and _is_flat(mask):
            white = np.iinfo(mask.dtype).max
            mask = np.full_like(mask, white * (mask[0, 0] > white // 2))
        yield mask


def _decode_masks(path: Path) -> Generator[tuple[Array, bool], None, None]:
    """Yield each mask, and whether the video's compression is lossy."""
    with closing(ContainerSource(str(path))) as source:
        is_lossy = source.stream.codec_context.codec.lossy
        for frame in source.read_items():
            if isinstance(frame, av.VideoFrame):
                settings = frame.side_data.get(Type.SEI_UNREGISTERED)
                if settings is not None and _LOSSLESS_SETTINGS_PATTERN.search(bytes(settings)):
                    is_lossy = False
                is_untagged = not (is_lossy or frame.color_range) and get_bit_depth(frame) == 8
                if is_untagged and 0 in bytes(frame.planes[0])[: frame.width]:
                    frame.color_range = FULL_RANGE  # untagged label ids, which limited range would clip to black
                yield read_displayed_pixels(frame, source), is_lossy


def _is_flat(mask: Array) -> bool:
    """Whether `mask` is within compression noise of being transparent, or of one color."""
    max_noise, channels = _NOISE_FRACTION * np.iinfo(mask.dtype).max, cv2.split(np.ascontiguousarray(mask))
    is_transparent = len(channels) == 4 and channels[3].max() <= max_noise
    return bool(is_transparent or all(np.ptp(channel) <= max_noise for channel in channels))
