"""The masks of a video: one image, a directory of images or another video."""

import itertools
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

import av
import numpy as np

from inpaintrt.arrays import Array
from inpaintrt.errors import InputError
from inpaintrt.io.decode import read_photo
from inpaintrt.io.files import has_image_suffix
from inpaintrt.io.video.orientation import read_display_matrix, to_displayed
from inpaintrt.io.video.pixels import read_pixels, to_planar
from inpaintrt.io.video.sources import ContainerSource, list_frame_files

_NOISE_FRACTION = 1 / 8  # of white: what a lossy codec may leave in an empty mask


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
        """Raises InputError for a mask that cannot be read."""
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
    with closing(ContainerSource(str(path))) as source:
        is_lossy = source.stream.codec_context.codec.lossy
        for frame in source.read_items():
            if isinstance(frame, av.VideoFrame):
                mask = read_pixels(to_planar(frame))
                yield to_displayed(_remove_noise(mask) if is_lossy else mask, read_display_matrix(frame))


def _remove_noise(mask: Array) -> Array:
    """Threshold at half the brightest level, since any other non-zero level could be taken for a label."""
    levels = np.maximum.reduce(list(np.atleast_3d(mask).transpose(2, 0, 1)[:3]))
    return levels > max(int(levels.max()) // 2, int(np.iinfo(mask.dtype).max * _NOISE_FRACTION))
