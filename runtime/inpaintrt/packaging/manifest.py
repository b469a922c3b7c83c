"""A package's manifest, which lists its files and its reference cases."""

import json
from dataclasses import asdict, dataclass, fields
from pathlib import Path

from inpaintrt.artifacts.migrations import StoredFormat
from inpaintrt.errors import DamagedArtifactError, InputError
from inpaintrt.io.files import compute_sha256

PACKAGE_FORMAT = StoredFormat("package manifest")
MANIFEST_NAME = "inpaintrt-package.json"

Files = dict[str, bytes]  # contents, by POSIX path relative to the package


@dataclass(frozen=True)
class Manifest:
    """Paths are relative to the package."""

    format: str  # "triton", "cpp" or "gstreamer"
    model: str
    reference_backend: str  # the backend that computed the reference outputs
    cases: list[str]  # the reference directories of the whole graph
    network_cases: list[str]  # those in which the network is checked too
    sha256: dict[str, str]  # of every file but the manifest

    def serialize(self) -> bytes:
        return (json.dumps({"format_version": PACKAGE_FORMAT.version} | asdict(self), indent=2) + "\n").encode()

    def is_unchanged(self, directory: Path, name: str) -> bool:
        """Whether the file `name` in the package at `directory` is the one that was packaged."""
        path = directory / name
        return name in self.sha256 and path.is_file() and compute_sha256(path) == self.sha256[name]


def read_manifest(directory: Path) -> Manifest:
    """Read the manifest of the package at `directory`, ignoring unknown fields.

    Raises:
        InputError: `directory` is not a package, or a later release wrote it.
        DamagedArtifactError: The manifest is malformed.
    """
    path = directory / MANIFEST_NAME
    if not path.is_file():
        raise InputError(f"{directory} has no {MANIFEST_NAME}, so it is not a directory that inpaintrt package wrote")
    try:
        document = PACKAGE_FORMAT.upgrade_document(json.loads(path.read_bytes()), path)
        manifest = Manifest(**{field.name: document[field.name] for field in fields(Manifest)})
        if not manifest.cases:
            raise ValueError("cases is empty")
        for name in (manifest.model, *manifest.cases, *manifest.network_cases, *manifest.sha256.keys()):
            if Path(name).is_absolute() or ".." in Path(name).parts:
                raise ValueError(f"{name} is outside the package")
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise DamagedArtifactError(f"{path} is damaged ({error!r}): copy or package it again") from error
    return manifest
