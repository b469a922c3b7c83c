"""Rendering the files of a package format from its templates."""

from pathlib import Path
from string import Template

from inpaintrt.packaging.manifest import Files
from inpaintrt.packaging.models import PackagedModel, format_size

_DIRECTORY = Path(__file__).parent / "templates"
_PATTERNS = {"triton": ["triton/*"], "cpp": ["cpp/*"], "gstreamer": ["gstreamer/*", "cpp/runner.*", "cpp/image_io.*"]}


def render_templates(package_format: str, model: PackagedModel) -> Files:
    """Return the format's template files, with README.md written for `model`. Code is copied unchanged."""
    paths = sorted(path for pattern in _PATTERNS[package_format] for path in _DIRECTORY.glob(pattern))
    files = {path.name: path.read_bytes() for path in paths if path.is_file()}
    return files | {"README.md": Template(files["README.md"].decode()).substitute(_make_readme_values(model)).encode()}


def _make_readme_values(model: PackagedModel) -> dict[str, str]:
    info = model.info
    is_nv12, has_mask = info.pixel_format == "nv12", "mask" in info.inputs
    meanings = {
        "image": "an NV12 frame" if is_nv12 else "RGB pixels",
        "mask": "non-zero in the hole",
        "state": "zeros for a video's first frame, and then the previous frame's `next_state`",
    }
    return {
        "description": model.describe(),
        "inputs": "\n".join(
            f"- `{name}`, {dtype} `[{','.join(map(str, shape))}]`: {meanings[name]}"
            for name, (dtype, shape) in info.inputs.items()
        ),
        "size": format_size(model.shape_range[1]),
        "suffix": "nv12" if is_nv12 else "png",
        "mask_argument": " reference/rocket/mask.png" if has_mask else "",
        "mask_property": " mask=reference/rocket/mask.png" if has_mask else "",
        "ffmpeg_format": "nv12" if is_nv12 else "rgb24",
        "jetson_format": "NV12" if is_nv12 else "RGBA",
    }
