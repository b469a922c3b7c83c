"""What a benchmark runs: the sizes, the image and the mask."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from inpaintrt import samples
from inpaintrt.arrays import Array, resize
from inpaintrt.errors import InputError
from inpaintrt.io.decode import read_photo, read_rgb
from inpaintrt.io.files import compute_sha256
from inpaintrt.io.masks import HoleColor, find_hole

Size = tuple[int, int]  # width and height
DEFAULT_SIZE = (256, 256)


def format_size(size: Size) -> int | str:
    """Return the side of a square, or else "WxH"."""
    width, height = size
    return width if width == height else f"{width}x{height}"


@dataclass(frozen=True)
class BenchmarkJob:
    """The inputs of a benchmark. A file that is None is the shipped sample for the model's task.

    Attributes:
        crop_sizes: Sizes at which to time the network alone and the whole call.
        frame_sizes: Sizes at which to time the whole call, on host arrays and, on a GPU, on device arrays.
        batch_sizes: For a whole call, a batch is that many calls in a row.
        textures: The values of `texture` to time.
        image: The photo, which is resized to each size.
        mask: It must have the aspect ratio of `image` and of each size.
        reference: For a face model, another photo of the person.
        hole: The mask's colour that marks the hole. By default it is inferred.
    """

    crop_sizes: tuple[Size, ...] = ()
    frame_sizes: tuple[Size, ...] = ()
    batch_sizes: tuple[int, ...] = (1,)
    textures: tuple[bool, ...] = (True,)
    image: Path | None = None
    mask: Path | None = None
    reference: Path | None = None
    hole: HoleColor | None = None

    def load_inputs(self, size: Size | None = None, task: str = "scene") -> tuple[Array, Array]:
        """Return the RGB image and its mask, white in the hole, at `size` or else at that of the job's files.

        Raises:
            InputError: A file is unreadable, or the mask is ambiguous, empty or of another aspect ratio.
        """
        sample_image, sample_mask = samples.FACE if task == "face" else samples.SCENES["coffee"]
        image, mask = read_rgb(self.image or sample_image), read_photo(self.mask or sample_mask).pixels
        if self.mask and not self.image:
            image = resize(image, *mask.shape[1::-1])
        resized = resize(image, *size) if size else image
        if not self.mask:
            return resized, resize(mask, *resized.shape[1::-1])
        try:
            hole = find_hole(find_hole(mask, image, self.hole), resized, "white")
        except InputError as error:
            raise InputError(f"{self.mask}: {error}") from error
        if not hole.any():
            raise InputError(f"{self.mask} marks no hole, so there is no fill to time")
        return resized, hole * np.uint8(255)

    def describe_inputs(self) -> dict[str, Any]:
        """Return the record of the job's files for a result file. Raises as `load_inputs` does, for every size."""
        for size in (*self.crop_sizes, *self.frame_sizes):
            self.load_inputs(size)
        if self.reference:
            read_photo(self.reference)
        paths = {"image": self.image, "mask": self.mask, "reference": self.reference}
        record: dict[str, Any] = {
            role: path and {"path": str(path), "sha256": compute_sha256(path)} for role, path in paths.items()
        }
        if self.mask:
            record["mask"]["hole_fraction"] = float(np.mean(self.load_inputs()[1] != 0))
        return record
