"""The inputs that `verify` tries: photos, and the cases that break graphs."""

from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np

from inpaintrt import samples
from inpaintrt.arrays import Array, Tensors, crop_center_square, resize
from inpaintrt.artifacts.metadata import GraphInfo, InputShape
from inpaintrt.backends.session import InferenceSession
from inpaintrt.io.decode import read_rgb
from inpaintrt.io.files import find_images
from inpaintrt.packaging.nv12 import encode_nv12
from inpaintrt_train.data.masks import generate_hole

_MAX_PHOTO_COUNT = 16
_SMALL_SIZE = 128
_PAN_FRAME_COUNT = 3


def load_photos(directory: Path | None, faces: bool) -> dict[str, Array]:
    """Square photos by name: up to 16 from `directory`, or the samples."""
    paths = (
        find_images(directory)
        if directory
        else [samples.FACE_REFERENCE if faces else samples.SCENES["cat"][0], samples.SCENES["coffee"][0]]
    )
    selected = paths[:: -(-len(paths) // _MAX_PHOTO_COUNT)]
    return {
        str(path.relative_to(directory or path.parent)): crop_center_square(read_rgb(path), 512) for path in selected
    }


def _make_checkerboard(height: int, width: int) -> Array:
    return ((np.indices((height, width, 3))[:2] // 8).sum(0) % 2 * 255).astype(np.uint8)


def _generate_frame_cases(info: GraphInfo, photos: dict[str, Array]) -> Iterator[tuple[str, Tensors]]:
    """A frame has several tiles, so one case holds several of a crop graph's."""
    rng, (width, height) = np.random.default_rng(0), info.frame_size or (1, 1)
    rows, columns = np.indices((height, width))

    def make_case(image: Array, hole: Array) -> Tensors:
        mask = info.get_fixed_mask() if info.fixed_mask else hole.astype(np.uint8)
        return {"image": image[None], "mask": mask[None, ..., None]}

    for index, (name, photo) in enumerate(photos.items()):
        frame, (y, x) = resize(photo, width, height), rng.uniform(0.2, 0.8, 2) * (height, width)
        disc = np.hypot(rows - y, columns - x) < max(min(height, width) / 5, 1)
        yield name, make_case(frame, disc if index % 2 else (abs(rows - columns / 2) < 3) | (rows + columns < 40))
    quarter, board = 4 * columns[..., None] // width, _make_checkerboard(height, width)
    extremes = np.select([quarter == 0, quarter == 1, quarter == 2], [frame | 255, frame & 0, board], frame)
    hole = (abs(columns % (width / 4) - width / 8) < 30) & ((abs(rows - height / 2) < 20) | (rows < 12))
    hole[-1, -1] = True
    yield "white, black, checkerboard, border and one hole pixel", make_case(extremes, hole)
    if not info.fixed_mask:
        yield "one known pixel", make_case(frame, (rows != height // 3) | (columns != width // 3))


def _generate_sequence(info: GraphInfo, photos: dict[str, Array]) -> Iterator[tuple[str, Tensors]]:
    """The frame cases as one video, so that each is a cut. The first one pans."""
    cases = _generate_frame_cases(info, photos)
    name, inputs = next(cases)
    for index in range(_PAN_FRAME_COUNT):
        matrix = np.array([[1, 0, 5.3 * index], [0, 1, 1.7 * index]])
        image = cv2.warpAffine(inputs["image"][0], matrix, info.frame_size or (1, 1), borderMode=cv2.BORDER_REFLECT)
        yield f"{name}, frame {index}", inputs | {"image": image[None]}
    yield from cases


def generate_cases(graph: InferenceSession, photos: dict[str, Array]) -> Iterator[tuple[str, Tensors]]:
    """Each case's name, `image` and `mask`, at sizes that this graph takes."""
    if (info := graph.info).frame_size:
        cases = (_generate_sequence if info.is_stream else _generate_frame_cases)(info, photos)
        if info.pixel_format == "nv12":
            return ((name, x | {"image": encode_nv12(x["image"][0])[None]}) for name, x in cases)
        return cases
    return generate_sized_cases(
        photos, graph.info.working_size, graph.min_shape, graph.max_shape, graph.info.fixed_size
    )


def generate_sized_cases(
    photos: dict[str, Array], size: int, min_shape: InputShape, max_shape: InputShape, fixed_size: bool
) -> Iterator[tuple[str, Tensors]]:
    """As `generate_cases`, for a graph that works at `size` and takes `min_shape` to `max_shape`."""
    rng, first = np.random.default_rng(0), next(iter(photos.values()))

    def make_case(photo: Array, expected: tuple[int, int, int] = (1, _SMALL_SIZE, _SMALL_SIZE)) -> Tensors:
        batch, height, width = InputShape(*expected).clamp(min_shape, max_shape)
        images = [
            resize(np.ascontiguousarray(np.rot90(photo, rotation_count)), width, height)
            for rotation_count in range(batch)
        ]
        holes = [generate_hole(rng, max(height, width), 0.2, 0.5)[:height, :width, None] for _ in images]
        for hole in holes:
            hole[height // 3 : height // 2, width // 3 : width // 2] = 1
        return {"image": np.stack(images), "mask": np.stack(holes)}

    def make_case_with_hole(region_value: int, region: tuple[slice | int, slice | int]) -> Tensors:
        inputs = make_case(first)
        inputs["mask"][:] = 1 - region_value
        inputs["mask"][0][region] = region_value
        return inputs

    for name, photo in photos.items():
        yield name, make_case(photo, (1, size, size))
    yield "all white", make_case(np.full_like(first, 255))
    yield "all black", make_case(np.zeros_like(first))
    board = make_case(first)
    board["image"][:] = _make_checkerboard(*board["image"].shape[1:3])
    yield "checkerboard", board
    yield "one known pixel", make_case_with_hole(0, (13, 17))
    yield "one hole pixel", make_case_with_hole(1, (13, 17))
    yield "hole at the border", make_case_with_hole(0, np.s_[12:-12, 12:-12])
    top, left = min(30, max_shape.height // 2), min(40, max_shape.width // 2)  # or a tiny graph would get no hole
    yield "small hole", make_case_with_hole(1, np.s_[top:70, left:100])
    if not fixed_size:
        yield "non-square", make_case(first, (1, 75, 150))
    yield "batch", make_case(first, (2, 96, 64))
