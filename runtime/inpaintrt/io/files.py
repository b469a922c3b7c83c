"""File system access: finding image files, and writing files atomically."""

import errno
import hashlib
import os
import platform
import time
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache
from pathlib import Path

from inpaintrt.errors import InputError

FORMAT_BY_SUFFIX = {
    ".png": "PNG",
    **dict.fromkeys((".jpg", ".jpeg", ".jpe", ".jfif"), "JPEG"),
    ".webp": "WEBP",
    ".bmp": "BMP",
    **dict.fromkeys((".tif", ".tiff"), "TIFF"),
    ".avif": "AVIF",
    **dict.fromkeys((".heic", ".heif", ".hif"), "HEIF"),
}
WRITE_ERROR_CODES = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)  # `write` raises these without a file name
_TEMPORARY_PREFIX = ".inpaintrt-"
_MAX_TEMPORARY_AGE_SECONDS = 24 * 3600


def has_image_suffix(path: Path) -> bool:
    """Whether the suffix of `path`, in any case, is that of a supported format."""
    return path.suffix.lower() in FORMAT_BY_SUFFIX


def find_files(directory: Path, on_error: Callable[[InputError], None] | None = None) -> list[Path]:
    """Return every file under `directory`, sorted. Links are followed, and hidden entries are skipped.

    Args:
        directory: The root of the search.
        on_error: Receives the error for each unreadable directory. By default the first one is raised.

    Raises:
        InputError: `directory` is not a directory, or a directory is unreadable.
    """
    if not directory.is_dir():
        raise InputError(f"{directory} is not a directory")

    def report_error(cause: OSError) -> None:
        error = InputError(f"cannot read the directory {cause.filename}: {cause.strerror}")
        if on_error is None:
            raise error from cause
        on_error(error)

    paths: list[Path] = []
    for parent, directory_names, file_names in os.walk(directory, onerror=report_error, followlinks=True):
        relative = Path(parent).relative_to(directory)
        ancestors = [(directory / ancestor).resolve() for ancestor in (relative, *relative.parents)]
        directory_names[:] = [  # a link to an ancestor would be a cycle
            name
            for name in directory_names
            if not name.startswith(".") and not any(x.is_relative_to(Path(parent, name).resolve()) for x in ancestors)
        ]
        paths += [Path(parent, name) for name in file_names if not name.startswith(".")]
    return sorted(paths)


def find_images(directory: Path) -> list[Path]:
    """Return the image files among `find_files(directory)`. Raises `InputError` also if there are none."""
    if paths := list(filter(has_image_suffix, find_files(directory))):
        return paths
    raise InputError(f"{directory} holds no images ({' '.join(FORMAT_BY_SUFFIX)})")


def check_writable(path: Path) -> None:
    """Raise `InputError` if `path` is a directory or a read-only file, which a rename would replace regardless."""
    if path.is_dir():
        raise InputError(f"{path} is a directory: name a file")
    if path.exists() and not (path.stat().st_mode & 0o222 and os.access(path, os.W_OK)):
        raise InputError(f"{path} is read-only: make it writable, or name another output")


@contextmanager
def open_atomic_path(path: Path) -> Iterator[Path]:
    """Yield a temporary path that replaces `path` if the block succeeds. Raises as `check_writable` does."""
    check_writable(path)
    path = path.resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    _remove_orphaned_files(path.parent)
    temporary_path = path.with_name(f"{_get_host_prefix()}{os.getpid()}-{os.urandom(16).hex()}{path.suffix}")
    try:
        yield temporary_path
        if path.exists():
            temporary_path.chmod(path.stat().st_mode)  # a private file stays private
        temporary_path.replace(path)
    except OSError as error:
        if error.errno in WRITE_ERROR_CODES or str(error.filename) == str(temporary_path):
            raise OSError(error.errno, error.strerror, str(path)) from error
        raise
    finally:
        temporary_path.unlink(missing_ok=True)


def write_atomically(path: Path, data: bytes) -> None:
    """Replace `path` with `data` in one step. Raises as `check_writable` does."""
    with open_atomic_path(path) as temporary_path:
        temporary_path.write_bytes(data)


@lru_cache(1024)  # one scan per directory, not one per file written
def _remove_orphaned_files(directory: Path) -> None:
    """Remove the temporary files of killed processes: this host's at once, and any other's after a day."""
    for path in directory.glob(f"{_TEMPORARY_PREFIX}{'[0-9a-f]' * 8}-[0-9]*-*"):
        import psutil

        with suppress(OSError, ValueError):  # another process may remove it first
            is_dead = path.name.startswith(_get_host_prefix()) and not psutil.pid_exists(int(path.name.split("-")[2]))
            if is_dead or time.time() - path.stat().st_mtime > _MAX_TEMPORARY_AGE_SECONDS:
                path.unlink()


def compute_sha256(path: Path) -> str:
    """Return the hexadecimal SHA-256 digest of the file."""
    return hashlib.sha256(path.read_bytes()).hexdigest()


def _get_host_prefix() -> str:
    return f"{_TEMPORARY_PREFIX}{zlib.crc32(platform.node().encode()):08x}-"
