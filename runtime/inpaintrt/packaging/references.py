"""A package's reference cases. Each is a directory with image.png, mask.png, output.png and perhaps network.png."""

from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

import cv2
import numpy as np

from inpaintrt import samples
from inpaintrt.arrays import Array, resize
from inpaintrt.artifacts.metadata import InputShape, read_info
from inpaintrt.artifacts.subgraph import find_tensor, select_outputs
from inpaintrt.backends.registry import open_session
from inpaintrt.backends.shapes import ShapeRange
from inpaintrt.errors import DamagedArtifactError
from inpaintrt.io.decode import read_rgb
from inpaintrt.packaging.manifest import Files, Manifest

_SMALL_HOLE_RADIUS = 24  # pixels; a frame graph fills such a hole without resampling


def select_network_outputs(graph: bytes) -> bytes | None:
    """Return `graph` with its network's output and mask as `output` and `hole`, or None if it does not name them."""
    tensors = {"output": "network/output", "hole": "margin/dilated_mask"}
    return select_outputs(graph, tensors) if all(find_tensor(graph, [x]) for x in tensors.values()) else None


def compute_references(
    graph: bytes, shape_range: ShapeRange, backend: str, with_network: bool
) -> tuple[list[str], Files]:
    """Run the cases through `graph` and, `with_network`, up to its network. Returns their directories and files."""
    info, files = read_info(graph), {}
    cases = {f"reference/{name}": case for name, *case in _generate_cases(info.working_size, shape_range)}
    for name, source in {"output": graph, "network": select_network_outputs(graph) if with_network else None}.items():
        if source:
            with closing(open_session(source, backend)) as session:
                for case, (image, mask) in cases.items():
                    mask = info.get_fixed_mask() if info.fixed_mask else mask
                    output = np.vstack(list(session(image=image[None], mask=mask[None, ..., None])["output"]))
                    for tensor, pixels in {"image": image[..., ::-1], "mask": mask, name: output[..., ::-1]}.items():
                        files[f"{case}/{tensor}.png"] = cv2.imencode(".png", pixels)[1].tobytes()
    return list(cases), files


def read_reference(directory: Path, manifest: Manifest, case: str, tensor: str) -> Array:
    """Return one of the case's images as a tensor. Raises DamagedArtifactError if its file is missing or edited."""
    if not manifest.is_unchanged(directory, name := f"{case}/{tensor}.png"):
        raise DamagedArtifactError(f"{directory / name} is missing or was edited: copy or package it again")
    return read_rgb(directory / name)[None, ..., : 1 if tensor == "mask" else 3]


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
