"""Image inpainting for edge GPUs."""

from importlib import import_module
from typing import TYPE_CHECKING

from inpaintrt.errors import BackendUnavailableError, DamagedArtifactError, InputError, SelectionUnavailableError
from inpaintrt.inpainter import Inpainter
from inpaintrt.logo import find_logo
from inpaintrt.pipelines.face.complete import Reference

if TYPE_CHECKING:
    from inpaintrt.selector import Selector
    from inpaintrt.text import TextFinder
    from inpaintrt.video import VideoInpainter

__all__ = [
    "BackendUnavailableError",
    "DamagedArtifactError",
    "Inpainter",
    "InputError",
    "Reference",
    "SelectionUnavailableError",
    "Selector",
    "TextFinder",
    "VideoInpainter",
    "find_logo",
]
_MODULE_BY_LAZY_NAME = {
    "Selector": "inpaintrt.selector",
    "TextFinder": "inpaintrt.text",
    "VideoInpainter": "inpaintrt.video",
}


def __getattr__(name: str) -> type:
    """Import the selection, text and video pipelines on first use, so that filling a photo starts sooner."""
    if name not in _MODULE_BY_LAZY_NAME:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_MODULE_BY_LAZY_NAME[name]), name)
