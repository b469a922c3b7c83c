"""Writing a video's holes in a form that `MaskSequence` reads back exactly."""

import itertools
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from fractions import Fraction
from pathlib import Path

import av
import numpy as np

from inpaintrt.arrays import Array
from inpaintrt.errors import InputError
from inpaintrt.io.files import has_image_suffix
from inpaintrt.io.masks import check_mask_suffix, write_mask
from inpaintrt.io.video.outputs import Output, OutputKind, parse_output
from inpaintrt.io.video.pixels import FULL_RANGE

_FORMS = "name a .mkv file, or end a directory's name with /"


def parse_mask_output(name: str, is_static: bool) -> Output:
    """Classify an image, a .mkv file or a directory. `is_static` is whether all frames have one hole.

    Raises:
        InputError: `name` cannot hold the masks exactly.
    """
    if not name.endswith(("/", "\\")) and has_image_suffix(path := Path(name)):
        if not is_static:
            raise InputError(f"the mask changes from frame to frame, so `save_mask` cannot be an image: {_FORMS}")
        check_mask_suffix(path)
        return Output(OutputKind.FILE, name, name)
    if "://" in name or not (name.lower().endswith((".mkv", "/", "\\")) or Path(name).is_dir()):
        raise InputError(f"`save_mask` must be lossless: {_FORMS}" + ", or name a .png file" * is_static)
    return parse_output(name)


@contextmanager
def open_mask_writer(output: Output, frame_rate: Fraction) -> Iterator[Callable[[Array], None]]:
    """Yield a function that appends a hole to a directory, as a PNG file, or to a Matroska file, as an FFV1 frame."""
    indices = itertools.count()
    if output.kind is OutputKind.DIRECTORY:
        yield lambda hole_mask: write_mask(hole_mask, Path(output.location, f"{next(indices):06}.png"))
        return
    with av.open(output.location, "w", "matroska") as container:
        stream = container.add_stream("ffv1", frame_rate, pix_fmt="gray", color_range=FULL_RANGE)

        def write_frame(hole_mask: Array) -> None:
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(hole_mask) * np.uint8(255), "gray")
            frame.pts, frame.time_base = next(indices), 1 / frame_rate
            if not frame.pts:
                stream.codec_context.height, stream.codec_context.width = hole_mask.shape
            container.mux(stream.encode(frame))

        yield write_frame
        container.mux(stream.encode())
