"""Identifying a file by its content, so that the error for a wrong file says what it is."""

import re
from enum import Enum
from pathlib import Path

from inpaintrt.errors import DamagedArtifactError, InputError

RUN_CHECKPOINT_NAME = "generator.safetensors"
_HEADER_SIZE = 1024


class FileType(Enum):
    """What a reader may expect. The value is its name in messages."""

    ONNX = "an ONNX file"
    CHECKPOINT = "a safetensors checkpoint"
    ENGINE = "a TensorRT engine"
    BUNDLE = "a model bundle"
    IMAGE = "a JPEG, PNG, WebP, BMP, TIFF, AVIF or HEIC image"
    VIDEO = "a video"
    JSON = "a JSON file"


MODEL_TYPE_BY_SUFFIX = {".onnx": FileType.ONNX, ".safetensors": FileType.CHECKPOINT, ".engine": FileType.ENGINE}
_MODEL_TYPES = (*MODEL_TYPE_BY_SUFFIX.values(), FileType.BUNDLE)
_PYTORCH = "a PyTorch checkpoint"
_TEXT = rb"[^\x00-\x08\x0e-\x1f]*\Z"

# The first pattern that matches the header gives the type and the description. Short signatures come last.
_SIGNATURES: tuple[tuple[bytes, FileType | None, str], ...] = (
    (rb"\Z", None, "empty"),
    (rb"version https://git-lfs", None, "a Git LFS pointer; fetch the file with git lfs pull"),
    (rb'.{4}\0{4}\{\s*"', FileType.CHECKPOINT, FileType.CHECKPOINT.value),
    (rb"[a-z]trt\0", FileType.ENGINE, FileType.ENGINE.value),
    (rb"PK\x03\x04.{26}[^/]+/(data\.pkl|data/\d|code/__torch__|\.data/|\.format_version)", None, _PYTORCH),
    (rb"\x80\x02\x8a\x0al\xfc\x9cF", None, _PYTORCH),  # the format of torch.save before PyTorch 1.6
    (rb"PK\x03\x04", None, "a ZIP archive; extract it first"),
    (rb"\x1f\x8b\x08", None, "a gzip archive; extract it first"),
    (rb"\x93NUMPY", None, "a NumPy array"),
    (rb"%PDF-", None, "a PDF document"),
    (rb"8BPS\0", None, "a Photoshop document"),
    (rb"\xff\xd8\xff", FileType.IMAGE, "a JPEG image"),
    (rb"\x89PNG", FileType.IMAGE, "a PNG image"),
    (rb"GIF8[79]a", FileType.IMAGE, "a GIF image"),
    (rb"RIFF.{4}WEBP", FileType.IMAGE, "a WebP image"),
    (rb"BM.{4}\0{4}", FileType.IMAGE, "a BMP image"),
    (rb"II[*+]\0|MM\0[*+]", FileType.IMAGE, "a TIFF image"),
    (rb".{4}ftyp(avi[fs]|he[iv].|m[is]f1)", FileType.IMAGE, "an AVIF or HEIC image"),
    (rb".{4}ftyp(iso|mp4|qt|avc|M4V|3gp)|\x1aE\xdf\xa3|RIFF.{4}AVI ", FileType.VIDEO, FileType.VIDEO.value),
    (rb"\x08[\x01-\x20][\x12\x1a\x22\x28\x32\x3a\x42]", FileType.ONNX, FileType.ONNX.value),  # ir_version, then a tag
    (rb"\x80[\x02-\x05]", None, "a Python pickle"),
    (rb"(?i)\s*(<!doctype html|<html)", None, "an HTML page; download the file itself, not the page that links to it"),
    (rb"\s*(<\?xml.*)?<svg", None, "an SVG drawing"),
    (rb"\s*[{\[]" + _TEXT, FileType.JSON, FileType.JSON.value),
    (_TEXT, None, "a text file"),
)


def describe_wrong_type(source: Path | bytes, expected: FileType) -> str | None:
    """Return what `source` is, or None if it is of type `expected` or of no known type. A pipe is not read."""
    if isinstance(source, Path):
        if source.is_dir():
            checkpoint = source / RUN_CHECKPOINT_NAME
            return f"a training run, whose checkpoint is {checkpoint}" if checkpoint.is_file() else "a directory"
        if not source.is_file():
            return None
        with source.open("rb") as file:
            source = file.read(_HEADER_SIZE)
    for pattern, file_type, description in _SIGNATURES:
        if re.match(pattern, source[:_HEADER_SIZE], re.DOTALL):
            if description == _PYTORCH and expected is FileType.ONNX:
                return f"{description}; convert its network with torch.onnx.export, then adopt the result"
            return None if file_type is expected else description
    return None


def check_file_type(source: Path | bytes, expected: FileType, name: str | None = None) -> None:
    """Raise if `source` is recognized as another type than `expected`. Its reader reports any other defect.

    Args:
        source: A path, or a file's content.
        expected: The type that the caller reads.
        name: What the message calls the file. By default it is the path.

    Raises:
        DamagedArtifactError: `expected` is a type of model.
        InputError: `expected` is any other type.
    """
    if description := describe_wrong_type(source, expected):
        error_type = DamagedArtifactError if expected in _MODEL_TYPES else InputError
        raise error_type(f"{name or source!s} is not {expected.value}: it is {description}")
