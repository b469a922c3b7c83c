"""Fill the hole in an image, or in a video's raw frames, on a Triton server."""

import argparse
import math
import secrets
import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps
from tritonclient.grpc import InferenceServerClient, InferInput
from tritonclient.utils import InferenceServerException

Pixels = NDArray[np.uint8]
RAW_SUFFIXES = (".rgb", ".nv12")


def read_image(path: Path, mode: str) -> Pixels:
    try:
        with Image.open(path) as image:
            if image.mode.startswith(("I", "F")):  # Pillow would clip these to 255
                raise ValueError(f"{path} has more than 8 bits per pixel: convert it to 8")
            return np.asarray(ImageOps.exif_transpose(image).convert(mode))
    except (OSError, Image.DecompressionBombError) as error:
        raise ValueError(f"cannot read {path}: {error}") from error


def read_mask(path: Path) -> Pixels:
    """Return [H,W,1] pixels: 1 where the file is above its background or, if lossy, above half of its contrast."""
    colors, alpha = np.dsplit(read_image(path, "RGBA"), [3])
    if alpha.min() < 255:
        raise ValueError(f"{path} has transparency: draw the hole in white on opaque black")
    levels = colors.max(2, keepdims=True)
    low, high = int(levels.min()), int(levels.max())
    if low == high:
        raise ValueError(f"{path} {'is all hole' if high else 'has no hole'}: draw it in white on black")
    with Image.open(path) as image:
        is_lossy = image.format in ("JPEG", "WEBP", "AVIF")  # so its low levels are ringing
    return (levels > ((low + high) // 2 if is_lossy else low)).astype(np.uint8)


def read_raw_frames(path: Path, shape: list[int]) -> Pixels:
    """Map a file of frames that each have `shape`."""
    frame_count, remainder = divmod(byte_count := path.stat().st_size, math.prod(shape))
    if remainder or not frame_count:
        raise ValueError(f"{path} has {byte_count} bytes, but must hold whole frames of {math.prod(shape)}")
    return np.memmap(path, np.uint8, "r", shape=(frame_count, *shape))


class RemoteModel:
    """A model that `inpaintrt package` wrote. `timeout` is in seconds per request."""

    def __init__(self, client: InferenceServerClient, name: str, timeout: float) -> None:
        self.client, self.name, self.timeout = client, name, timeout
        config = client.get_model_config(name, client_timeout=timeout).config
        if not all(key in config.parameters for key in ("min_size", "max_size")):
            raise ValueError(f"{name} has no min_size and max_size in its config, so inpaintrt did not package it")
        self.size_limits = [config.parameters[key].string_value for key in ("min_size", "max_size")]
        dims = {tensor.name: list(tensor.dims) for tensor in config.input}
        self.frame_shape = dims["image"] if config.max_batch_size else dims["image"][1:]  # -1 for a dynamic axis
        self.is_nv12, self.has_mask = len(self.frame_shape) == 2, "mask" in dims
        self.has_state = config.HasField("sequence_batching")

    def check_inputs(self, frames: Pixels, mask: Pixels | None) -> None:
        size = frames.shape[2], frames.shape[1] * 2 // 3 if self.is_nv12 else frames.shape[1]
        if (mask is not None) != self.has_mask:
            raise ValueError(f"{self.name} {'needs a mask' if self.has_mask else 'has a fixed mask: give no mask'}")
        if mask is not None and mask.shape[1::-1] != size:
            raise ValueError("the mask is {}x{}, but the image is {}x{}".format(*mask.shape[1::-1], *size))
        min_size, max_size = (map(int, limit.split("x")) for limit in self.size_limits)
        if not all(low <= side <= high for low, side, high in zip(min_size, size, max_size, strict=True)):
            limits = " to ".join(dict.fromkeys(self.size_limits))
            raise ValueError(
                f"the image is {size[0]}x{size[1]}, but {self.name} takes {limits}: "
                f"crop or resize it, or run inpaintrt package with --frame {size[0]}x{size[1]}"
            )

    def fill_frames(self, frames: Pixels, mask: Pixels | None) -> Iterator[Pixels]:
        """Yield each of one video's frames, filled. The server keeps a stream graph's state under the sequence's ID.

        Args:
            frames: RGB [T,H,W,3], or NV12 [T,H*3/2,W].
            mask: [H,W,1] and non-zero in the hole, or None for a fixed-mask graph.
        """
        self.check_inputs(frames, mask)
        sequence_id, last_index = secrets.randbits(62) + 1, len(frames) - 1
        for index, frame in enumerate(frames):
            inputs = [
                InferInput(name, [1, *pixels.shape], "UINT8").set_data_from_numpy(pixels[None])
                for name, pixels in {"image": frame, "mask": mask}.items()
                if pixels is not None
            ]
            sequence = {"sequence_id": sequence_id, "sequence_start": index == 0, "sequence_end": index == last_index}
            options = sequence if self.has_state else {}
            yield self.client.infer(self.name, inputs, client_timeout=self.timeout, **options).as_numpy("output")[0]


def fill_file(model: RemoteModel, input_path: Path, mask_path: Path | None, output_path: Path) -> None:
    is_raw = input_path.suffix in RAW_SUFFIXES
    if output_path.suffix != (suffix := input_path.suffix if is_raw else ".png"):
        raise ValueError(f"{output_path} must end in {suffix}")
    if (suffix == ".nv12") != model.is_nv12:
        raise ValueError(f"{model.name} takes {'raw .nv12' if model.is_nv12 else 'RGB'} frames, unlike {input_path}")
    if is_raw and -1 in model.frame_shape:
        raise ValueError(f"raw frames need a fixed size, which {model.name} lacks: run inpaintrt package with --frame")
    frames = read_raw_frames(input_path, model.frame_shape) if is_raw else read_image(input_path, "RGB")[None]
    mask = read_mask(mask_path) if mask_path else None
    if output_path.exists() and any(map(output_path.samefile, filter(None, (input_path, mask_path)))):
        raise ValueError(f"{output_path} is an input: name another output")

    outputs = model.fill_frames(frames, mask)
    first_output = next(outputs)  # so that a refused request leaves an earlier output file as it was
    if not is_raw:
        Image.fromarray(first_output).save(output_path)
        return
    with output_path.open("wb") as file:
        file.write(first_output.tobytes())
        file.writelines(output.tobytes() for output in outputs)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("image", type=Path, help="an image, or raw frames in a .rgb or .nv12 file")
    parser.add_argument("mask", type=Path, nargs="?", help="white in the hole; none for a fixed-mask graph")
    parser.add_argument("output", type=Path, help="a PNG file, or raw frames")
    parser.add_argument("--url", default="127.0.0.1:8001", help="the server's gRPC address (default: %(default)s)")
    parser.add_argument("--model", default="inpaint", help="the model's name (default: %(default)s)")
    parser.add_argument("--timeout", type=float, default=60, help="seconds per request (default: %(default)s)")
    arguments = parser.parse_intermixed_args()
    try:
        with InferenceServerClient(arguments.url) as client:
            model = RemoteModel(client, arguments.model, arguments.timeout)
            fill_file(model, arguments.image, arguments.mask, arguments.output)
    except InferenceServerException as error:
        print(f"error: the request to {arguments.url} failed: {error.message()}", file=sys.stderr)
    except (OSError, ValueError) as error:
        print(f"error: {error}", file=sys.stderr)
    else:
        return 0
    return 2


if __name__ == "__main__":
    sys.exit(main())
