"""Photos on disk, decoded on demand and kept in memory while they fit."""

import logging
from collections.abc import Callable, Sequence
from pathlib import Path

from numpy.random import Generator

from inpaintrt.arrays import Array, resize
from inpaintrt.errors import InputError
from inpaintrt.io.decode import read_rgb

log = logging.getLogger("inpaintrt.train")
CACHE_BYTES = 2 << 30  # per process


class ImageCache:
    def __init__(self, paths: Sequence[Path], read: Callable[[Path], Array]) -> None:
        self.paths, self._read = list(paths), read
        self._cache: dict[int, Array] = {}
        self._cached_bytes = 0
        self._unreadable: set[int] = set()

    def get(self, index: int) -> Array | None:
        """Return the image at `index`, or None for a file that cannot be read, which is reported once.

        Raises:
            InputError: Every file has proved unreadable.
        """
        if index in self._cache or index in self._unreadable:
            return self._cache.get(index)
        try:
            image = self._read(self.paths[index])
        except InputError as error:
            log.warning("skipped: %s", error)
            self._unreadable.add(index)
            if len(self._unreadable) == len(self.paths):
                raise InputError(f"none of the {len(self.paths)} images could be read; the last: {error}") from error
            return None
        if self._cached_bytes + image.nbytes <= CACHE_BYTES:
            self._cache[index] = image
            self._cached_bytes += image.nbytes
        return image

    def sample(self, rng: Generator) -> Array:
        while (image := self.get(int(rng.integers(len(self.paths))))) is None:
            pass
        return image


def read_downscaled(path: Path, short_side: int = 640) -> Array:
    photo = read_rgb(path)
    scale = min(1.0, short_side / min(photo.shape[:2]))
    return resize(photo, round(photo.shape[1] * scale), round(photo.shape[0] * scale))
