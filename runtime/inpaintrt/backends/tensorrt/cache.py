"""The directory of cached engines, kernel timings and compiled kernels."""

import hashlib
import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

log = logging.getLogger("inpaintrt")


def get_cache_path(suffix: str, *key: object) -> Path:
    """Return the file for `key` in INPAINTRT_CACHE, or else in the user's cache directory."""
    from platformdirs import user_cache_path

    directory = Path(os.environ.get("INPAINTRT_CACHE") or user_cache_path("inpaintrt"))
    return directory / (hashlib.sha256(repr(key).encode()).hexdigest()[:24] + suffix)


def read_cache_file(path: Path) -> bytes:
    """Return the file's contents, which are empty if it cannot be read."""
    try:
        return path.read_bytes()
    except OSError:
        return b""


@contextmanager
def tolerate_unwritable_cache() -> Iterator[None]:
    """Log a failed write instead of raising it, as on a container's read-only file system."""
    try:
        yield
    except OSError as error:
        log.warning("cannot write the TensorRT cache (%s): set INPAINTRT_CACHE to a writable directory", error)
