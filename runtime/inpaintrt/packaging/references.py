"""A package's reference cases. Each is a directory with image.png, mask.png and output.png."""

from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

import cv2
import numpy as np

from inpaintrt import samples
from inpaintrt.arrays import Array, Tensors, resize
from inpaintrt.artifacts.metadata import InputShape
from inpaintrt.backends.registry import open_session
from inpaintrt.backends.session import ShapeRange
from inpaintrt.errors import DamagedArtifactError
from inpaintrt.io.decode import read_rgb
from inpaintrt.packaging.manifest import Files, Manifest

_SMALL_HOLE_RADIUS = 24  # pixels; a frame graph fills such a hole without resampling


def compute_references(graph: bytes, shape_range: ShapeRange, backend: str, parent: str) -> tuple[list[str], Files]:
    """Run the cases through `graph`, and return their directories, which are under `parent`, and their files."""
    cases, files = [], {}
    with closing(open_session(graph, backend)) as session:
        for name, image, mask in _generate_cases(session.info.working_size, shape_range):
            cases.append(case := f"{parent}/{name}")
            output = session(image=image[None], mask=mask[None, ..., None])["output"][0]
            for tensor, pixels in {"image": image[..., ::-1], "mask": mask, "output": output[..., ::-1]}.items():
                files[f"{case}/{tensor}.png"] = cv2.imencode(".png", pixels)[1].tobytes()
    return cases, files


def read_reference(directory: Path, manifest: Manifest, case: str) -> Tensors:
    """Return the case's `image`, `mask` and `output`. Raises DamagedArtifactError if a file is missing or edited."""
    tensors = {}
    for tensor, channel_count in {"image": 3, "mask": 1, "output": 3}.items():
        name = f"{case}/{tensor}.png"
        if not manifest.is_unchanged(directory, name):
            raise DamagedArtifactError(f"{directory / name} is missing or was edited: copy or package it again")
        tensors[tensor] = read_rgb(directory / name)[None, ..., :channel_count]
    return tensors


def _generate_cases(working_size: int, shape_range: ShapeRange) -> Iterator[tuple[str, Array, Array]]:
    """Yield each case's name, image and mask: photos, and the extremes that overflow FP16."""
    for name, shape in {
        "rocket": InputShape(1, working_size * 3 // 4, working_size),
        "coffee": InputShape(1, working_size, working_size),
    }.items():
        _, height, width = shape.clamp(*shape_range)
        image, mask = (resize(read_rgb(path), width, height) for path in samples.SCENES[name])
        mask = np.where(mask[..., 0] > 0, 255, 0).astype(np.uint8)
        yield name, image, mask

    rows, columns = np.ogrid[:height, :width]
    radius = min(_SMALL_HOLE_RADIUS, max(height, width) / 4)
    is_small_hole = np.hypot(rows - height // 2, columns - width // 2) <= radius
    yield "small-hole", resize(read_rgb(samples.SCENES["cat"][0]), width, height), is_small_hole * np.uint8(255)
    yield "white", np.full_like(image, 255), mask
    yield "checkerboard", np.dstack([((rows // 8 + columns // 8) % 2 * 255).astype(np.uint8)] * 3), mask
