"""Fill the hole in an image on a Triton server. The mask is white in the hole and black elsewhere."""

import argparse
import sys
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps
from tritonclient.grpc import InferenceServerClient, InferInput
from tritonclient.utils import InferenceServerException

Pixels = NDArray[np.uint8]


def read_image(path: Path, mode: str) -> Pixels:
    try:
        with Image.open(path) as image:
            if image.mode.startswith(("I", "F")):  # Pillow would clip these to 255
                raise ValueError(f"{path} has more than 8 bits per pixel: convert it to 8")
            return np.asarray(ImageOps.exif_transpose(image).convert(mode))
    except (OSError, Image.DecompressionBombError) as error:
        raise ValueError(f"cannot read {path}: {error}") from error


def read_mask(path: Path) -> Pixels:
    """Return [H,W,1] pixels: 1 where the file's grey level is at least 128, and 0 elsewhere."""
    grey, alpha = np.dsplit(read_image(path, "LA"), 2)
    if alpha.min() < 255:
        raise ValueError(f"{path} has transparency: draw the hole in white on opaque black")
    if (hole := grey >= 128).all() or not hole.any():
        raise ValueError(f"{path} {'is all hole' if hole.any() else 'has no hole'}: draw it in white on black")
    return hole.astype(np.uint8)


def fill_hole(client: InferenceServerClient, model: str, image: Pixels, mask: Pixels, timeout: float) -> Pixels:
    """Return the filled `image`, which is RGB [H,W,3]. `mask` is [H,W,1], and non-zero in the hole."""
    size, mask_size = image.shape[1::-1], mask.shape[1::-1]
    if mask_size != size:
        raise ValueError("the mask is {}x{}, but the image is {}x{}".format(*mask_size, *size))
    parameters = client.get_model_config(model, client_timeout=timeout).config.parameters
    if not all(key in parameters for key in ("min_size", "max_size")):
        raise ValueError(f"{model} has no min_size and max_size in its config, so inpaintrt did not package it")
    limits = [parameters[key].string_value for key in ("min_size", "max_size")]
    min_size, max_size = (map(int, limit.split("x")) for limit in limits)
    if not all(low <= side <= high for low, side, high in zip(min_size, size, max_size, strict=True)):
        raise ValueError(
            f"the image is {size[0]}x{size[1]}, but {model} takes {' to '.join(dict.fromkeys(limits))}: "
            f"crop or resize it, or run inpaintrt package with --frame {size[0]}x{size[1]}"
        )

    inputs = []
    for name, pixels in {"image": image, "mask": mask}.items():
        inputs.append(tensor := InferInput(name, [1, *pixels.shape], "UINT8"))
        tensor.set_data_from_numpy(pixels[None])
    return client.infer(model, inputs, client_timeout=timeout).as_numpy("output")[0]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("image", "mask", "output"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--url", default="127.0.0.1:8001", help="the server's gRPC address (default: %(default)s)")
    parser.add_argument("--model", default="inpaint", help="the model's name (default: %(default)s)")
    parser.add_argument("--timeout", type=float, default=60, help="seconds per request (default: %(default)s)")
    arguments = parser.parse_args()
    try:
        if arguments.output.suffix != ".png":
            raise ValueError(f"{arguments.output} must end in .png")
        image, mask = read_image(arguments.image, "RGB"), read_mask(arguments.mask)
        if arguments.output.exists() and any(map(arguments.output.samefile, (arguments.image, arguments.mask))):
            raise ValueError(f"{arguments.output} is an input: name another output")
        with InferenceServerClient(arguments.url) as client:
            output = fill_hole(client, arguments.model, image, mask, arguments.timeout)
        Image.fromarray(output).save(arguments.output)
    except InferenceServerException as error:
        print(f"error: the request to {arguments.url} failed: {error.message()}", file=sys.stderr)
    except (OSError, ValueError) as error:
        print(f"error: {error}", file=sys.stderr)
    else:
        return 0
    return 2


if __name__ == "__main__":
    sys.exit(main())
