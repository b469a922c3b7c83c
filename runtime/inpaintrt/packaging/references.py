"""A package's reference cases.

Each is a directory with image.png, mask.png, output.png and perhaps network.png. An NV12 graph has raw image.nv12 and
output.nv12 instead. For a stream graph, the cases are the consecutive frames of one video.
"""

from collections.abc import Iterable, Iterator
from contextlib import closing
from pathlib import Path

import cv2
import numpy as np

from inpaintrt import samples
from inpaintrt.arrays import Array, Tensors, resize
from inpaintrt.artifacts.metadata import GraphInfo, InputShape, read_info
from inpaintrt.artifacts.subgraph import find_tensor, select_outputs
from inpaintrt.backends.registry import open_session
from inpaintrt.backends.session import InferenceSession
from inpaintrt.backends.shapes import ShapeRange
from inpaintrt.errors import DamagedArtifactError
from inpaintrt.io.decode import read_rgb
from inpaintrt.packaging.manifest import Files, Manifest
from inpaintrt.packaging.nv12 import encode_nv12

_SMALL_HOLE_RADIUS = 24  # pixels; a frame graph fills such a hole without resampling
_PAN_OFFSETS = (4, 8, 12)  # pixels, of the frames that follow the first photo for a stream graph


def select_network_outputs(graph: bytes) -> bytes | None:
    """Return `graph` with its network's output and mask as `output` and `hole`, or None if it does not name them."""
    tensors = {"output": "network/output", "hole": "margin/dilated_mask"}
    return select_outputs(graph, tensors) if all(find_tensor(graph, [x]) for x in tensors.values()) else None


def run_frames(session: InferenceSession, frames: Iterable[Tensors]) -> Iterator[Tensors]:
    """Yield the outputs for each of `frames`. A `state` starts as zeros, and follows `next_state` if there is one."""
    state = {"state": session.make_zero_inputs()["state"]} if session.info.is_stream else {}
    for inputs in frames:
        outputs = session(**inputs, **state)
        if "next_state" in outputs:
            state = {"state": outputs.pop("next_state")}
        yield outputs


def compute_references(
    graph: bytes, shape_range: ShapeRange, backend: str, with_network: bool
) -> tuple[list[str], Files]:
    """Run the cases through `graph` and, `with_network`, up to its network. Returns their directories and files."""
    info = read_info(graph)
    cases = {
        f"reference/{name}": {
            "image": (encode_nv12(image) if info.pixel_format == "nv12" else image)[None],
            "mask": (info.get_fixed_mask() if info.fixed_mask else mask)[None, ..., None],
        }
        for name, image, mask in _generate_cases(info, shape_range)
    }
    tensors = {f"{case}/{name}": tensor for case, inputs in cases.items() for name, tensor in inputs.items()}
    for name, source in {"output": graph, "network": select_network_outputs(graph) if with_network else None}.items():
        if source:
            with closing(open_session(source, backend)) as session:
                for case, outputs in zip(cases, run_frames(session, cases.values()), strict=True):
                    tensors[f"{case}/{name}"] = outputs["output"]
    return list(cases), dict(_encode_file(stem, tensor) for stem, tensor in tensors.items())


def _encode_file(stem: str, tensor: Array) -> tuple[str, bytes]:
    """A batch becomes one tall image."""
    if tensor.ndim == 3:
        return f"{stem}.nv12", tensor.tobytes()
    return f"{stem}.png", cv2.imencode(".png", np.vstack(list(tensor))[..., ::-1])[1].tobytes()


def read_reference(directory: Path, manifest: Manifest, case: str, tensor: str) -> Array:
    """Return one of the case's images as a tensor. Raises DamagedArtifactError if its file is missing or edited."""
    is_nv12 = f"{case}/{tensor}.nv12" in manifest.sha256
    if not manifest.is_unchanged(directory, name := f"{case}/{tensor}.{'nv12' if is_nv12 else 'png'}"):
        raise DamagedArtifactError(f"{directory / name} is missing or was edited: copy or package it again")
    if is_nv12:
        width = read_reference(directory, manifest, case, "mask").shape[2]
        return np.fromfile(directory / name, np.uint8).reshape(1, -1, width)
    return read_rgb(directory / name)[None, ..., : 1 if tensor == "mask" else 3]


def _generate_cases(info: GraphInfo, shape_range: ShapeRange) -> Iterator[tuple[str, Array, Array]]:
    """Yield each case's name, image and mask: photos, and the extremes that overflow FP16."""
    working_size = info.working_size
    for name, shape in {
        "rocket": InputShape(1, working_size * 3 // 4, working_size),
        "coffee": InputShape(1, working_size, working_size),
    }.items():
        _, height, width = shape.clamp(*shape_range)
        image, mask = (resize(read_rgb(path), width, height) for path in samples.SCENES[name])
        mask = np.where(mask[..., 0] > 0, 255, 0).astype(np.uint8)
        yield name, image, mask
        if name == "rocket" and info.is_stream:
            yield from ((f"pan-{offset}", np.roll(image, offset, 1), mask) for offset in _PAN_OFFSETS)

    rows, columns = np.ogrid[:height, :width]
    radius = min(_SMALL_HOLE_RADIUS, max(height, width) / 4)
    is_small_hole = np.hypot(rows - height // 2, columns - width // 2) <= radius
    yield "small-hole", resize(read_rgb(samples.SCENES["cat"][0]), width, height), is_small_hole * np.uint8(255)
    yield "white", np.full_like(image, 255), mask
    yield "checkerboard", np.dstack([((rows // 8 + columns // 8) % 2 * 255).astype(np.uint8)] * 3), mask
