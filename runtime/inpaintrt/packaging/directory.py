"""Writing a package's directory atomically, and never over a user's files."""

import shutil
import tempfile
from pathlib import Path

from inpaintrt.errors import InputError
from inpaintrt.packaging.manifest import MANIFEST_NAME, Files, read_manifest


def check_replaceable(directory: Path) -> None:
    """Raise InputError unless `directory` is new, empty, or a package in which no file was added or edited."""
    if not directory.exists():
        return
    if not directory.is_dir():
        raise InputError(f"{directory} is a file: name a new directory")
    if Path.cwd().is_relative_to(directory.resolve()):
        raise InputError(f"{directory} holds the working directory, so it cannot be replaced: name a new directory")
    if not any(directory.iterdir()):
        return
    if not (directory / MANIFEST_NAME).is_file():
        raise InputError(f"{directory} is not empty and is not a package: name a new directory")
    manifest = read_manifest(directory)
    packaged_directories = {parent for name in manifest.sha256 for parent in Path(name).parents}
    for path in sorted(directory.rglob("*")):
        name = path.relative_to(directory)
        if path.is_dir():
            is_packaged = name in packaged_directories
        else:
            is_packaged = name == Path(MANIFEST_NAME) or manifest.is_unchanged(directory, name.as_posix())
        if path.is_symlink() or not is_packaged:
            raise InputError(f"{path} was added or edited after packaging: remove it, or name a new directory")


def write_directory(directory: Path, files: Files) -> None:
    """Make `files` the contents of `directory`, or leave it as it was. Raises as `check_replaceable` does."""
    target = directory.resolve()
    target.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".inpaintrt-package-", dir=target.parent) as staging:
        new, old = Path(staging, "new"), Path(staging, "old")
        for name, data in files.items():
            (new / name).parent.mkdir(parents=True, exist_ok=True)
            (new / name).write_bytes(data)
        check_replaceable(directory)
        try:
            if target.exists():
                shutil.copymode(target, new)  # a private directory stays private
                target.rename(old)
            new.rename(target)
        finally:
            if old.exists() and not target.exists():
                old.rename(target)
